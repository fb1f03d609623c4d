"""A default measurement: steps alone, whole tasks and patched reruns, with what they share made once."""

from collections import Counter
from dataclasses import replace

import pandas as pd
import pytest

import harnesslab as hl
from support import measure, said
from worlds import link_and_sql, numbered, relay

CASES = [hl.Case(f"c{n:02}", {"n": str(n)}, {"link": "ok", "sql": "ok"}) for n in range(40)]
PROMPTS = hl.Pipeline([hl.Step("link", hl.Prompt("link {n}")), hl.Step("sql", hl.Prompt("sql {n} {link}"))])


def answer(body):
    """`link` is wrong on 10 cases, of which `sql` survives 6."""
    step, n, *link = said(body).split()
    return "bad" if (int(n) < 10 if step == "link" else link == ["bad"] and int(n) < 4) else "ok"


@pytest.fixture
def live(server):
    server.answer = answer
    return hl.OpenAIModel("m", base_url=server.url)


def test_only_mistakes_cost_extra():
    log = []
    attempts = measure(*link_and_sql(log))
    assert Counter(name for name, _ in log) == {"link": 200, "sql": 260}
    assert attempts.modes == ["isolated", "end_to_end", "patched"]
    patched = attempts.only("patched").frame
    assert patched.groupby("patched")["case"].nunique().to_dict() == {"link": 60, "sql": 30}
    assert patched.query("step == patched")["correct"].all()


def test_each_mode_is_what_it_is_by_itself():
    both, columns = measure(*link_and_sql()), ["step", "case", "correct", "output", "result"]
    for mode, end_to_end in (("isolated", False), ("end_to_end", True)):
        alone = measure(*link_and_sql(), end_to_end=end_to_end)
        assert alone.modes == [mode]
        pd.testing.assert_frame_equal(both.only(mode).frame[columns], alone.frame[columns])


def test_a_rerun_keeps_the_earlier_outputs():
    seen = []
    steps = [
        relay("a", None, wrong=[0]),
        relay("b", "a", wrong=[0]),
        hl.Step("c", lambda inputs: seen.append((inputs["a"], inputs["b"])) or "ok"),
    ]
    measure(hl.Pipeline(steps), numbered(1, "abc"))
    assert seen == [("ok", "ok"), ("bad", "bad"), ("ok", "bad"), ("bad", "ok")]


def test_an_inherited_mistake_is_not_patched():
    steps = [relay("a", None, wrong=[0]), relay("b", "a"), relay("c", "b")]
    assert set(measure(hl.Pipeline(steps), numbered(3, "abc")).frame["patched"].dropna()) == {"a"}


def test_an_equal_request_is_sent_once_even_if_fresh(server, live):
    steps = [*PROMPTS.steps[:1], hl.Step("sql", hl.Prompt("sql {n}"))]
    frame = measure(hl.Pipeline(steps), CASES, model=live, fresh=True).frame
    assert len(server.requests) == 80 == (frame["calls"] - frame["reused"]).sum()


def test_outputs_that_only_look_equal_are_not_shared():
    steps = [
        hl.Step("a", lambda _: [True], grade=lambda *_: True),
        hl.Step("b", lambda inputs: str(inputs["a"])),
    ]
    frame = measure(hl.Pipeline(steps), [hl.Case("c", {}, {"a": [1], "b": "[1]"})]).frame
    assert frame.query("step == 'b' and mode != 'patched'")["output"].tolist() == ["[1]", "[True]"]


def test_a_capped_run_holds_whole_cases_and_resumes(server, live):
    first = measure(PROMPTS, CASES, model=live, max_calls=45)
    assert first.partial and len(server.requests) == 45
    cases = first.frame.query("mode != 'patched'").groupby("case").size()
    assert set(cases) == {4} and 0 < len(cases) < 40
    task = hl.compose(measure(PROMPTS, CASES, model=live))
    assert (len(server.requests), task.correct.value, task["link"].impact.value) == (90, 0.9, 0.1)


def test_the_dry_run_brackets_the_calls(server, live):
    plan = hl.plan.dry_run(PROMPTS, CASES, model=live)
    measure(PROMPTS, CASES, model=live)
    assert plan.calls[0] == 80 < len(server.requests) <= plan.calls[1] == 80 + plan.following
    assert "follow mistakes" in str(plan)
    assert hl.plan.dry_run(PROMPTS, CASES, model=live, end_to_end=False).stored == 80


def test_an_early_stop_goes_by_whole_tasks(capsys):
    """The product is 55%, and 79% of tasks end correct."""
    attempts = hl.measure(*link_and_sql(), stop_at=0.6)
    assert "the task is clearly above 60%" in capsys.readouterr().err
    assert hl.compose(attempts).correct.low > 0.6 and attempts.frame["case"].nunique() < 200
    hl.measure(*link_and_sql(), stop_at={"sql": 0.5})
    assert "sql is clearly above 50%" in capsys.readouterr().err


def test_a_recording_of_the_steps_alone_gives_those_and_says_so(live, capsys):
    alone = measure(PROMPTS, CASES, model=live, end_to_end=False, store="store.sqlite")
    hl.testing.export_recording("store.sqlite", "recording.jsonl")
    recording = hl.testing.Replay("recording.jsonl")
    replayed = hl.measure(PROMPTS, CASES, model=recording)
    assert replayed.modes == ["isolated"] and len(replayed) == len(alone)
    assert "recording lacks" in capsys.readouterr().err and "recording lacks" in " ".join(
        hl.compose(replayed).notes
    )
    with pytest.raises(hl.InputError, match="has no reply"):
        measure(PROMPTS, CASES, model=recording, end_to_end=True)
    with pytest.raises(hl.InputError, match="has no reply"):
        measure(PROMPTS, CASES, model=recording, repeats=2)


def test_final_answers_alone_give_whole_tasks_and_blame_nobody():
    pipeline, cases = link_and_sql()
    attempts = measure(pipeline, [replace(case, expected="ok") for case in cases])
    task = hl.compose(attempts)
    assert (attempts.modes, task.correct.value, task.predicted, task.best_case) == (
        ["end_to_end"],
        0.79,
        None,
        None,
    )
    assert [step.impact for step in task.steps] == [None, None] and "sample_failures" in str(task)


def test_a_step_with_answers_is_followed_though_another_has_none():
    steps = [
        relay("a", None, wrong=range(10)),
        relay("b", "a", survives=range(4)),
        relay("c", "b", wrong=[20]),
    ]
    task = hl.compose(measure(hl.Pipeline(steps), numbered(50, "ac")))
    assert (task.predicted, task["b"].impact, task["a"].impact.value) == (None, None, pytest.approx(0.12))
    assert task["c"].impact.value is None and task["c"].impact.low == 0, (
        "it may have been handed its mistakes"
    )
    assert {fix.step for fix in task.rank_fixes()} == {"a", "c"} and task.rank_fixes().first.step == "a"
    with pytest.raises(hl.InputError, match="'b' has no golden answers"):
        task.what_if("b", accuracy=0.9)


def test_one_missing_answer_is_still_an_error():
    pipeline, cases = link_and_sql()
    with pytest.raises(hl.InputError, match="no expected answer for step 'link'"):
        measure(pipeline, [replace(cases[0], expected={"sql": "ok"}), *cases[1:]])


def test_real_side_effects_happen_once_a_case():
    log = []
    pipeline, cases = link_and_sql(log, side_effects=True)
    attempts = measure(pipeline, cases, allow_side_effects=True)
    assert (attempts.modes, len(log)) == (["isolated"], 400)
    assert "side effects" in " ".join(hl.compose(attempts).notes)


def test_a_patched_router_takes_the_right_branch():
    steps = [
        hl.Step("route", lambda inputs: "x" if inputs["n"] < 14 else "y"),
        relay("x", None, when=lambda inputs: inputs["route"] == "x"),
        relay("y", None, wrong=[10, 30], when=lambda inputs: inputs["route"] == "y"),
    ]
    routes = ["x"] * 10 + ["y"] * 30
    cases = [hl.Case(f"c{n}", {"n": n}, {"route": route, route: "ok"}) for n, route in enumerate(routes)]
    task = hl.compose(measure(hl.Pipeline(steps), cases))
    assert [step.impact.value * 40 for step in task.steps] == pytest.approx([3, 0, 1])
    assert task.what_if("route", accuracy=1).what_if("y", accuracy=1).correct.value == pytest.approx(1)


def test_all_three_modes_survive_a_file():
    attempts = measure(*link_and_sql())
    hl.write_attempts(attempts, "attempts.csv")
    assert hl.compose(hl.read_attempts("attempts.csv")).to_dict() == hl.compose(attempts).to_dict()
