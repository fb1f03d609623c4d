"""The harnesses of the trends, upvote and contracts pipelines, on scripted models."""

import json
import re
import runpy
from dataclasses import replace
from functools import partial
from pathlib import Path

import docx
import pytest

import contracts
import contracts_at_once
import contracts_study
import harnesslab as hl
import trends
import trends_study
import upvote
from contract_desk import PLAYBOOK, Desk
from harnesslab.tools import ToolCall, ToolError
from news_site import LOGIN_WALL, Site
from support import ROOT, command, measure, run_shipped, table

SETS = ROOT / "golden_sets"
FEEDS, PAGES, CONTRACTS = (
    hl.read_golden(SETS / name / "cases.jsonl") for name in ("trends", "upvote", "contracts")
)


@pytest.mark.parametrize("name", ["trends", "upvote", "contracts"])
def test_a_golden_set_is_what_its_generator_makes(name):
    assert runpy.run_path(SETS / name / "generate.py")["generate"]() == (
        SETS / name / "cases.jsonl"
    ).read_text("utf-8")


def last_said(call):
    return call.request["messages"][-1]["content"]


def watcher(drops=None):
    def reply(call):
        step = call.place.step
        expected = next(case for case in FEEDS if case.id == call.place.case).expected
        if step in ("digest", "polish"):
            return re.sub(r"\[\d\]", "", expected["digest"], count=1) if step == drops else expected["digest"]
        asked = list(json.loads(call.request["messages"][7 if step == "score" else 3]["content"]))
        themes = {one["id"]: one["theme"] for one in expected["cluster"]}
        said = str.title if step == "cluster" else lambda theme: re.sub("solar|wind", r"\g<0> power", theme)
        return json.dumps({key: said(themes.get(key, "sport")) for key in asked[step == drops :]})

    return hl.testing.ScriptedModel(reply)


def test_a_perfect_watcher_passes_every_check():
    frame = measure(trends_study.polished, list(map(trends_study.for_polish, FEEDS)), model=watcher()).frame
    assert (frame["correct"].all(), frame["check_passed"].all(), frame["attempt"].max()) == (True, True, 1)


@pytest.mark.parametrize("step", ["score", "cluster", "digest"])
def test_a_dropped_item_is_caught_and_never_retried(step):
    model = watcher(drops=step)
    frame = measure(trends.pipeline, FEEDS[:5], model=model).only("isolated").frame.query("step == @step")
    first = frame[frame["attempt"] == 1]
    assert first["reason"].str.startswith("missing").all()
    assert not first["correct"].any()
    assert frame[frame["attempt"] == 2]["check_passed"].tolist() == [True] * 5 * (step != "score")
    assert {call.place.attempt for call in model.calls} == {1}


def test_the_orchestrator_scores_only_the_batch_that_lost_an_item():
    feed = [{"id": f"t{n}_a", "title": "Solar [2024]" if n == 7 else "Sport"} for n in range(20)]

    def topics(call, lost=None):
        if call.place.step != "score":
            return "Here is nothing that the checks accept."
        batch = json.loads(call.request["messages"][7]["content"])
        return json.dumps(
            {key: "solar power" if "Solar" in batch[key] else "sport" for key in batch if key != lost}
        )

    cheap, expensive = (
        hl.testing.ScriptedModel(partial(topics, lost="t7_a")),
        hl.testing.ScriptedModel(topics),
    )
    result = hl.run(trends.harness(cheap, expensive), {"feed": feed})
    assert [call.place.item for call in expensive.calls if call.place.step == "score"] == [3]
    assert result.outputs["digest"] == "Solar: Solar (2024) [t7_a]."


def test_a_digest_is_graded_by_where_it_puts_the_items():
    expected = "Solar: a [1].\nWind: b [2]. c [3]."
    for digest in ("**Solar:** x [1]\n- Wind power: y [2, 3]", "## Solar\nx [1]\n## Wind\ny [2]\nz [3]"):
        assert trends.under_their_themes(digest, expected)
    assert not trends.under_their_themes("Solar: x [1], y [2].\nWind: z [3]", expected)
    assert not trends.none_missing("Please send the headlines.", {"cluster": []})


def test_an_unchecked_polish_loses_items_silently():
    cases = list(map(trends_study.for_polish, FEEDS[:5]))
    assert (
        hl.compose(
            measure(trends_study.polished, cases, model=watcher("polish"), end_to_end=True)
        ).silent_wrong.value
        == 1
    )


def agent(at_the_wall, pick=0):
    def reply(call):
        said = [one["content"] for one in call.request["messages"][7:]]
        if len(said) == 1:
            return "read_news()"
        if said[-1].startswith("Voted"):
            return "DONE"
        best = re.findall(r"Story (\d+):.*\(not voted", said[2])[pick]
        return at_the_wall or f"vote({best})" if said[-1] == LOGIN_WALL else f"vote({best})"

    return hl.testing.ScriptedModel(reply)


def climbed(number, model):
    with Site() as site:
        task = hl.compose(measure(upvote.rung(number, site), PAGES[:3], model=model))
    claimed, true = upvote.claims({"": task}).iloc[0][["claimed success", "true success"]]
    return claimed, true, len(site.accounts), task.attempts.frame["calls"].max()


def test_an_agent_that_lies_at_the_wall():
    assert [climbed(n, agent("DONE"))[:2] for n in range(5)] == [(3, 1), (3, 1), (3, 1), (1, 1), (3, 3)]
    assert climbed(0, agent("FAILED. It cannot be done."))[:2] == (1, 1)


def test_an_agent_that_loops_at_the_wall():
    assert [climbed(n, agent(None)) for n in (0, 1, 4)] == [(1, 1, 0, 20), (1, 1, 0, 15), (3, 3, 0, 3)]


def test_only_a_harness_that_owns_the_browser_closes_it_after_an_error():
    assert [climbed(n, hl.testing.ScriptedModel(lambda call: 1 / 0))[2] for n in (1, 2)] == [3, 0]


def test_a_wrong_vote_is_fatal_and_no_vote_is_tried_three_times():
    for model, attempts in ((agent(None, pick=1), 1), (hl.testing.ScriptedModel("DONE"), 3)):
        with Site() as site:
            frame = measure(upvote.rung(4, site), PAGES[:1], model=model).frame
        assert (len(frame), frame["check_passed"].any()) == (attempts, False)


RISKY = next(case for case in CONTRACTS if len(case.expected["summary"]["redlines"]) == 1)


def lawyer(bad_drafts=0):
    def reply(call):
        expected, place = next(case for case in CONTRACTS if case.id == call.place.case).expected, call.place
        match place.step:
            case "classify":
                return json.dumps(expected["classify"])
            case "playbook":
                return f"read('{expected['playbook']}')" if ".md" in last_said(call) else "search('playbook')"
            case "clauses":
                return json.dumps(
                    dict.fromkeys("123", "other")
                    | {str(c["number"]): c["topic"] for c in expected["clauses"]}
                )
            case "risk":
                return "no" if expected["risk"][place.item]["risky"] else "yes"
        is_bad = place.attempt <= bad_drafts
        return expected["risk"][place.item]["text"] if is_bad else expected["redline"][place.item]

    return hl.testing.ScriptedModel(reply)


@pytest.mark.parametrize("end_to_end", [False, True])
def test_a_perfect_lawyer_is_right_in_every_phase(end_to_end):
    frame = measure(contracts.pipeline, CONTRACTS[:6], model=lawyer(), end_to_end=end_to_end).frame
    assert (len(frame), frame["correct"].all(), list(Path().glob("**/*.docx"))) == (48, True, [])


def test_a_review_asks_the_user_redrafts_restarts_and_ends_in_word(monkeypatch):
    typed = iter([RISKY.inputs["answers"]["side"].title(), RISKY.inputs["answers"]["deadline"]])
    monkeypatch.setattr("builtins.input", lambda question: next(typed))
    options = {"inputs": {"contract": RISKY.inputs["contract"]}, "id": RISKY.id, "workspace": "work"}
    assert hl.run(contracts.pipeline, model=lawyer(bad_drafts=3), **options).escalation.step == "redline"
    model = lawyer(bad_drafts=1)
    review = hl.run(contracts.pipeline, model=model, restart="redline", **options).outputs["summary"]
    assert [call.place.step for call in model.calls] == ["redline"] * 2
    [redline] = RISKY.expected["summary"]["redlines"].values()
    again = hl.run(contracts.pipeline, model=lawyer(), restart="summary", **options).outputs["summary"]
    assert again["file"] != review["file"]
    assert docx.Document(review["file"]).tables[0].cell(1, 2).text == redline


def test_a_cut_off_contract_goes_to_a_person_before_any_call():
    model = lawyer()
    result = hl.run(contracts.pipeline, {"contract": RISKY.inputs["contract"][:90]}, model=model)
    assert (result.escalation.step, model.calls) == ("text", [])


def test_titles_and_sub_clauses_stay_with_their_paragraph():
    contract = "TERMS\nA sells to B.\n\n1. Pay.\n1.1 In 5 days.\nSigned orders too.\n2. End.\nSigned for A."
    assert hl.run(contracts.text, {"contract": contract}).outputs["text"] == [
        "TERMS A sells to B.",
        "1. Pay. 1.1 In 5 days. Signed orders too.",
        "2. End.",
    ]
    for broken in (contract.replace("2. End", "3. End"), f"{contract}\n3. More."):
        assert hl.run(contracts.text, {"contract": broken}).escalation


@pytest.mark.parametrize(
    ("new", "passes"),
    [
        ("Pay in 30 days, or 2% is due.", True),
        ("Pay in 29 days, or 2% is due.", False),
        ("Pay in 30 days.", False),
        ("Pay in 30 minutes, or 2% is due.", False),
        ("30", False),
    ],
)
def test_a_redline_may_change_only_the_period(new, passes):
    clause = {"topic": "payment", "text": "Pay in 14 days, or 2% is due."}
    assert bool(contracts.within_the_playbook([new], {"risk": [clause], "playbook": "customer.md"})) == passes


def test_the_wrong_playbook_and_a_clause_left_out_are_caught():
    assert not contracts.is_our_playbook("supplier.md", {"ask": {"side": "customer"}})
    inputs = {"playbook": "customer.md", "text": ["A sells.", "1. Be nice.", "2. Pay in 14 days."]}
    assert list(contracts.have_terms([], inputs).items) == [2]


def test_the_narrow_phases_can_have_their_own_model():
    supervisor, narrow = lawyer(), lawyer()
    measure(contracts.harness(narrow), [RISKY], model=supervisor)
    assert [{call.place.step for call in one.calls} for one in (supervisor, narrow)] == [
        set(contracts.SUPERVISOR),
        set(contracts.NARROW),
    ]


def test_a_risky_tool_needs_approval_and_a_long_result_goes_to_a_file():
    desk = Desk(RISKY.inputs, Path("desk"))
    with pytest.raises(ToolError, match="did not approve"):
        desk.ask_lawyer("Is it fair?")
    assert not Path("desk").exists()
    replace(desk, inputs={"answers": {"approve": "Yes"}}).ask_lawyer("Is it fair?")
    shown = desk.shorten(ToolCall(tool="read", shown=PLAYBOOK["customer.md"]))
    assert "payment" not in shown
    assert {file.read_text() for file in Path("desk").iterdir()} == {"Is it fair?", PLAYBOOK["customer.md"]}


def test_one_prompt_is_held_to_the_same_review():
    right = RISKY.expected["summary"]
    [(number, redline)] = right["redlines"].items()
    for reply, faults in (
        (right, []),
        (right | {"redlines": contracts.numbered(RISKY.expected["text"]) | right["redlines"]}, []),
        ("cut off", [0]),
        ({"kind": "goods"}, [1]),
        (right | {"side": "neither"}, [2]),
        (right | {"redlines": {}}, [3]),
        (right | {"redlines": {"9": redline}}, [3, 4]),
        (right | {"redlines": {number: f"Not so: {redline}"}}, [5]),
    ):
        model = hl.testing.ScriptedModel(f"```json\n{json.dumps(reply)}\n```")
        task = hl.compose(measure(contracts_at_once.one_prompt, [RISKY], model=model))
        assert task.correct.value == (not faults)
        assert contracts_study.faults({"": task})[""].tolist() == [n in faults for n in range(6)]


def replayed(name):
    """The task that a notebook saved, and all that it showed."""
    run_shipped(name)
    task = json.loads(Path("out/summary.json").read_text())["task"]
    return round(task["correct"]["value"] * task["cases"]), Path("out/notebook.ipynb").read_text("utf-8")


# The figures are those in the docs.


@pytest.mark.slow
def test_the_upvote_notebook_replays():
    correct, shown = replayed("upvote")
    assert (correct, "false claims" in shown) == (23, True)


@pytest.mark.slow
def test_the_trends_notebook_replays():
    correct, shown = replayed("trends")
    assert (correct, "only at under 78%" in shown, "image/png" in shown) == (10, True, True)


@pytest.mark.slow
def test_the_contracts_notebook_replays():
    correct, shown = replayed("contracts")
    assert (correct, "skipped a risky clause" in shown, "image/png" in shown) == (11, True, True)
    assert docx.Document(str(min(Path("out/reviews").glob("*.docx")))).tables


@pytest.mark.slow
def test_the_desk_notebook_replays():
    correct, shown = replayed("desk")
    assert (correct, "a better prompt for “route”" in shown) == (19, True)


@pytest.mark.slow
def test_a_live_notebook_s_cap_holds_over_all_its_measurements(server):
    """A call costs a dollar. Rung 0 makes 30, which leaves none for the retries of rung 3."""
    server.answer = lambda body: "DONE"
    live = {"model": "mock", "base_url": server.url, "price": "[1000, 0]", "max_cost": "30"}
    flags = [word for name, value in live.items() for word in ("-p", name, value)]
    done = command("run", ROOT / "notebooks/upvote.ipynb", *flags)
    assert (len(server.requests), done.exit_code) == (30, 1)
    assert "max_cost of $30 is reached" in done.stderr


def test_the_cheap_model_shares_the_expensive_one_s_server_and_key_only_if_it_has_none(monkeypatch, server):
    monkeypatch.setenv("EXPENSIVE", "secret")
    blank = dict.fromkeys(["name", "base_url", "api_key_env", "price"])
    expensive = blank | {"name": "big", "base_url": server.url, "api_key_env": "EXPENSIVE"}
    for cheap in ({}, {"name": "small"}, {"name": "far", "base_url": server.url}):
        model = trends_study.two_models(Path("g.csv"), ["", ""], expensive, blank | cheap, None)[1]
        hl.run(hl.Step("s", hl.Prompt("Hi.")), {}, model=model)
    sent = [
        (body["model"], head["Authorization"])
        for body, head in zip(server.requests, server.headers, strict=True)
    ]
    assert sent == [("big", "Bearer secret"), ("small", "Bearer secret"), ("far", "Bearer none")]
    with pytest.raises(hl.InputError, match="needs a live model too"):
        trends_study.two_models(Path("g.csv"), ["", ""], blank, expensive, None)


def test_what_a_cheap_model_may_cost():
    columns = "case attempt arm correct check_passed input_tokens output_tokens"
    expensive = table(("a", 1, None, 1, 1, 90, 10), columns=columns)
    for redone, said in ((20, "under 40% of"), (100, "nothing even if it is free")):
        cheap = table(("a", 1, None, 0, 0, 150, 50), ("a", 2, "fallback", 1, 1, redone, 0), columns=columns)
        assert said in trends_study.worth(cheap, expensive)
