"""`improve` on scripted models, whose faults are planted so that one kind of fix mends each."""

import json
import math
import re
from dataclasses import replace

import numpy as np
import pytest
from pydantic import BaseModel

import harnesslab as hl
import improving
from harnesslab.improving.parts import parts
from harnesslab.running.fingerprint import described
from support import completion, failure, measure

pytestmark = pytest.mark.slow
TEAMS = ["billing", "shipping", "returns"]
TICKETS = [hl.Case(f"t{n}", {"text": f"ticket {n}"}, TEAMS[n % 3]) for n in range(120)]
ROUTE = hl.Step("route", hl.Prompt("{text}", system="Name the team.", max_tokens=5))


def number_in(request):
    return int(re.findall(r"ticket (\d+)", json.dumps(request["messages"]))[-1])


def improve(work, cases=TICKETS, **options):
    return hl.improve(work, cases, **{"rewriter": False, "progress": False} | options)


def scripted(reply):
    return hl.testing.ScriptedModel(lambda call: reply(number_in(call.request), call))


def pasted(step, fixes):
    names = {"step": step}
    for fix in fixes:
        exec(fix.python, names)
    return names["step"]


class Total(BaseModel):
    total: int


def chatty(body):
    """It adds a note to half of its replies, unless the server holds it to a schema."""
    n = number_in(body)
    return json.dumps({"total": n}) + ("" if n % 2 or "response_format" in body else "\nHope that helps!")


SUMS = [hl.Case(f"t{n}", {"text": f"ticket {n}"}, {"total": n}) for n in range(120)]
EXTRACT = hl.Step("extract", hl.Prompt("{text}", output=Total))


def test_a_note_after_the_answer_is_mended_by_the_schema(server):
    server.answer = chatty
    better = improve(EXTRACT, SUMS, model=server.model(price=hl.Price(1, 1)))
    assert [(fix.step, fix.kind, fix.diff.splitlines()[-1]) for fix in better.fixes] == [
        ("extract", "prompt", "+structured_output=True")
    ]
    held_out = hl.golden.split(SUMS).report
    assert better.comparison.after.correct.value == 1 and better.comparison.after.cases == len(held_out)
    assert (better.calls, better.cost) == (
        len(server.requests),
        pytest.approx(0.0011 * len(server.requests), rel=0.5),
    )
    assert described(pasted(EXTRACT, better.fixes).run) == described(better.pipeline.run)
    assert "The prompt fix won" in str(better) and "structured_output=True" in better._repr_html_()


def test_it_obeys_a_cap_and_resumes_to_the_same_result(server):
    server.answer = chatty
    capped = improve(EXTRACT, SUMS, model=server.model(), max_calls=100)
    assert (len(server.requests), capped.pipeline, capped.fixes, capped.comparison) == (
        100,
        EXTRACT,
        [],
        None,
    )
    assert "max_calls of 100" in capped.conclusion
    resumed = improve(EXTRACT, SUMS, model=server.model())
    assert resumed.winner == "prompt" and resumed.calls == len(server.requests) - 100
    again = improve(EXTRACT, SUMS, model=server.model())
    assert (again.calls, again.tried.equals(resumed.tried), again.winner) == (0, True, "prompt")


def test_a_reply_that_is_cut_off_gets_a_longer_limit(server):
    def answer(body):
        n = number_in(body)
        return completion("Let me th", "length") if n % 2 and body["max_tokens"] < 50 else TEAMS[n % 3]

    server.answer = answer
    better = improve(ROUTE, model=server.model())
    assert [fix.description for fix in better.fixes] == ["a limit of 105 tokens"]


def test_labels_are_enforced_and_the_pasted_code_does_the_same():
    def reply(n, call):
        if call.request.get("structured_output"):
            return json.dumps({"label": TEAMS[n % 3]})
        return TEAMS[n % 3] + " (I think)" * (n % 2)

    step = replace(ROUTE, grade=hl.graders.exact)
    better = improve(step, model=(model := scripted(reply)))
    assert [fix.description for fix in better.fixes] == ["the reply held to 3 labels"]
    assert measure(pasted(step, better.fixes), TICKETS, model=model).frame["correct"].all()


def test_examples_come_from_the_tuning_cases_only_and_clusters_stay_whole():
    def reply(n, call):
        return TEAMS[n % 3] if n % 2 or len(call.request["messages"]) > 4 else TEAMS[(n + 1) % 3]

    cases = [replace(case, cluster=n // 3) for n, case in enumerate(TICKETS)]
    better = improve(ROUTE, cases, model=scripted(reply))
    tuning = {case.inputs["text"]: case.expected for case in hl.golden.split(cases).tune}
    examples = better.pipeline.run.examples
    assert len(examples) == 8 and all(tuning[question] == answer for question, answer in examples)
    assert pasted(ROUTE, better.fixes).run.examples == examples
    assert better.comparison.after.clusters * 3 == better.comparison.after.cases


def copies_the_form_of_its_examples(n, call, otherwise):
    """Given examples it is always right, and writes as they do."""
    shown = [message["content"] for message in call.request["messages"] if message["role"] == "assistant"]
    return re.sub("|".join(TEAMS), TEAMS[n % 3], shown[0]) if shown else otherwise


@pytest.mark.parametrize("grade", [hl.graders.any_of, lambda output, expected: output in expected])
def test_an_example_shows_one_of_the_accepted_answers(grade):
    cases = [replace(case, expected=[case.expected, "triage"]) for case in TICKETS]
    model = scripted(lambda n, call: copies_the_form_of_its_examples(n, call, TEAMS[(n + n % 2) % 3]))
    better = improve(replace(ROUTE, grade=grade), cases, model=model)
    assert {answer for _, answer in better.pipeline.run.examples} == set(TEAMS)
    assert better.comparison.after.correct.value == 1


@pytest.mark.parametrize(
    ("grade", "facts"),
    [
        (hl.graders.contains, lambda team: team),
        (hl.graders.contains, lambda team: [team, "today"]),
        (lambda output, expected: expected.split()[-1] in output, lambda team: f"Must name {team}"),
        (lambda output, expected: all(fact in output for fact in expected), lambda team: [team, "today"]),
    ],
)
def test_the_facts_that_a_grader_looks_for_are_never_taught_as_the_reply(grade, facts):
    letter = "Our {} team will write to you today."
    cases = [replace(case, expected=facts(case.expected)) for case in TICKETS]
    model = scripted(
        lambda n, call: copies_the_form_of_its_examples(n, call, letter.format(TEAMS[(n + n % 2) % 3]))
    )
    better = improve(hl.Step("reply", hl.Prompt("{text}"), grade=grade), cases, model=model)
    assert {answer for _, answer in better.pipeline.run.examples} == set(map(letter.format, TEAMS))
    assert not better.tried["candidate"].str.contains("labels").any()


def test_an_example_keeps_the_fields_that_are_not_graded():
    record = '{{"team": "{}", "reply": "Sorry."}}'
    step = hl.Step("triage", hl.Prompt("{text}", parse=json.loads), grade=hl.graders.fields())
    cases = [replace(case, expected={"team": case.expected}) for case in TICKETS]
    model = scripted(
        lambda n, call: copies_the_form_of_its_examples(n, call, record.format(TEAMS[(n + n % 2) % 3]))
    )
    examples = improve(step, cases, model=model).pipeline.run.examples
    assert {answer for _, answer in examples} == set(map(record.format, TEAMS))


def held_to_its_schema(truth):
    """It is right, but wordy for every other ticket. A schema without the truth gets its first label."""

    def reply(n, call):
        if not call.request.get("structured_output"):
            return truth(n) + " (I think)" * (n % 2)
        labels = call.request["schema"]["properties"]["label"]["enum"]
        return json.dumps({"label": truth(n) if truth(n) in labels else labels[0]})

    return scripted(reply)


def test_labels_keep_the_hand_off_and_go_through_the_parser():
    def parse(reply):
        if reply == "unsure":
            raise LookupError
        return reply.upper()

    prompt = hl.Prompt("Name the team, or say unsure.\n{text}", parse=parse)
    step = hl.Step("route", prompt, grade=hl.graders.text, escalates_on=LookupError)
    cases = [case if n % 10 else replace(case, expected=hl.ESCALATE) for n, case in enumerate(TICKETS)]
    model = held_to_its_schema(lambda n: TEAMS[n % 3] if n % 10 else "unsure")
    better = improve(step, cases, model=model)
    for fixed in (better.pipeline, pasted(step, better.fixes)):
        attempts = measure(fixed, cases, model=model)
        assert hl.compose(attempts).correct.value == 1 and "BILLING" in set(attempts.frame["output"])
    assert "Add any that the golden set lacks" in " ".join(str(better).split())


@pytest.mark.parametrize(("offer", "is_kept"), [("Name the team, or say fraud.", True), ("Name it.", False)])
def test_a_label_of_the_held_out_cases_is_kept_only_if_the_prompt_offers_it(offer, is_kept):
    cases = [replace(TICKETS[60], expected="fraud"), *TICKETS[61:]]
    step = hl.Step("route", hl.Prompt("{text}", system=offer), grade=hl.graders.exact)
    model = held_to_its_schema(lambda n: "fraud" if n == 60 else TEAMS[n % 3])
    better = improve(step, cases, tuning=TICKETS[:60], model=model)
    assert ("fraud" in better.fixes[0].python) == is_kept
    assert better.tried["candidate"].str.contains("fraud").any() == is_kept


def test_a_code_fence_is_taken_off():
    model = scripted(lambda n, call: ("```json\n%s\n```" if n % 2 else "%s") % json.dumps({"total": n}))
    step = hl.Step("extract", hl.Prompt("{text}", parse=json.loads))
    better = improve(step, SUMS, model=model)
    assert [fix.description for fix in better.fixes] == ["the reply taken out of its code fence"]
    assert measure(pasted(step, better.fixes), SUMS, model=model).frame["correct"].all()


def test_handing_everything_over_is_no_fix_even_where_it_is_cheapest():
    model = scripted(lambda n, call: "legal" if n % 20 == 0 else TEAMS[(n + (n % 4 == 1)) % 3])
    better = improve(ROUTE, model=model, silent_cost=40, escalation_cost=2)
    assert better.tried["fate"][0] == "dropped: no output was accepted" and better.winner != "prompt"
    assert "more than the $2.00 of sending every task to a person" in " ".join(str(better).split())


def test_a_mined_check_with_a_blind_retry_wins_where_no_prompt_helps():
    def reply(n, call):
        return "legal" if n % 2 and call.place.arm != "blind" else TEAMS[n % 3]

    better = improve(ROUTE, model=(model := scripted(reply)))
    assert (better.winner, better.comparison.after.correct.value) == ("check", 1)
    assert [fix.description for fix in better.fixes] == [
        "the check one_of(['billing', 'returns', 'shipping'])",
        "1 blind retry",
    ]
    assert hl.compose(measure(pasted(ROUTE, better.fixes), TICKETS, model=model)).correct.value == 1


def test_a_confidence_threshold_catches_what_nothing_else_can(server):
    def answer(body):
        n = number_in(body)
        reply = completion(TEAMS[(n + n % 2) % 3])
        if body.get("logprobs"):
            reply["choices"][0]["logprobs"] = {
                "content": [{"token": "x", "logprob": math.log(0.5 if n % 2 else 0.99)}]
            }
        return reply

    server.answer = answer
    better = improve(ROUTE, model=server.model())
    assert 0.5 < better.pipeline.threshold <= 0.99 and better.comparison.after.silent_wrong.value == 0
    assert "cuts silently wrong tasks" in better.conclusion


@pytest.mark.parametrize(("escalation_cost", "is_adopted"), [(1, True), (50, False)])
def test_with_prices_it_goes_by_money(escalation_cost, is_adopted):
    model = scripted(lambda n, call: "legal" if n % 2 else TEAMS[n % 3])
    better = improve(ROUTE, model=model, silent_cost=20, escalation_cost=escalation_cost)
    assert bool(better.fixes) == is_adopted == ("saves $" in better.conclusion)


def test_the_step_with_the_most_impact_is_improved_and_the_others_stay():
    def reply(n, call):
        if call.place.step == "hint":  # Often wrong, and nothing depends on it.
            return "wrong" if n % 2 else "hint"
        return TEAMS[n % 3] if n % 5 > 1 or len(call.request["messages"]) > 4 else TEAMS[(n + 1) % 3]

    hint = hl.Step("hint", hl.Prompt("{text}"))
    pipeline = hl.Pipeline([hint, ROUTE], results=["route"])
    cases = [replace(case, expected={"hint": "hint", "route": case.expected}) for case in TICKETS]
    better = improve(pipeline, cases, model=scripted(reply))
    assert set(better.tried["step"]) == {"route"} and better.pipeline["hint"] is hint
    assert (better.pipeline.results, better.comparison.after.correct.value) == (["route"], 1)


def test_instructions_are_rewritten_and_stay_text():
    rule = "Mind the {odd} ones'); print('x"

    def reply(call):
        if call.place.step == "route: rewriter":
            return f"```\n{rule.replace('{odd}', 'odd')}\n```"
        n = number_in(call.request)
        return TEAMS[(n + (n % 2 and "Mind" not in call.request["messages"][0]["content"])) % 3]

    better = improve(ROUTE, model=hl.testing.ScriptedModel(reply), rewriter=True)
    assert [fix.description for fix in better.fixes] == ["its instructions rewritten"]
    assert pasted(ROUTE, better.fixes).run.system == rule.replace("{odd}", "odd")


def test_a_candidate_whose_replies_have_the_wrong_form_only_loses():
    def reply(n, call):
        has_examples = len(call.request["messages"]) > 2
        return f"{TEAMS[n % 3].title()}." if has_examples else TEAMS[(n + n % 2) % 3]

    tried = improve(ROUTE, model=scripted(reply)).tried
    assert tried.loc[tried["candidate"].str.contains("examples"), "fate"].tolist() == [
        "dropped: it fixed none"
    ]


def test_observed_code_is_offered_a_check():
    def route(text):
        n = int(text.split()[1])
        return "legal" if n % 2 else TEAMS[n % 3]

    def queue(team):
        return team.upper()

    cases = [
        replace(case, expected={"route": case.expected, "queue": case.expected.upper()}) for case in TICKETS
    ]
    better = improve(hl.observe(lambda text: queue(route(text)), steps=[route, queue]), cases)
    before, after = better.comparison.before, better.comparison.after
    assert [(fix.step, fix.kind) for fix in better.fixes] == [("route", "check")]
    assert (after.silent_wrong.value, after.escalated.value) == (0, before.silent_wrong.value)
    assert hl.compose(measure(better.pipeline, cases))["route"].recall.value == 1
    with pytest.raises(KeyError, match="legal is not one of"):
        exec(better.fixes[0].python, {"output": "legal", "NeedsHuman": KeyError})


def has_examples(request):
    return len(request["messages"]) > 4


def test_a_hand_off_is_shown_as_an_example_and_a_fix_that_loses_them_is_refused():
    def reply(n, call, forgets):
        if n % 6 == 0 and not (forgets and has_examples(call.request)):
            return "unsure"
        return TEAMS[(n + (n % 2 and not has_examples(call.request))) % 3]

    prompt = hl.Prompt("{text}", system="Name the team, or say unsure.")
    step = hl.Step("route", prompt, check=hl.checks.one_of(TEAMS))
    cases = [case if n % 6 else replace(case, expected=hl.ESCALATE) for n, case in enumerate(TICKETS)]
    kept = improve(step, cases, model=scripted(lambda n, call: reply(n, call, forgets=False)))
    assert "unsure" in dict(kept.pipeline.run.examples).values()
    lost = improve(step, cases, model=scripted(lambda n, call: reply(n, call, forgets=True)))
    assert lost.contest["prompt"].correct.low > 0 and not lost.fixes and "loses hand-offs" in str(lost)


def test_a_conversation_is_never_cut_down_to_an_example():
    turns = [{"role": "assistant", "content": "Shall I pass it on?"}, {"role": "user", "content": "Yes"}]
    cases = [
        replace(case, inputs={"history": [{"role": "user", "content": case.inputs["text"]}, *turns]})
        for case in TICKETS
    ]
    step = hl.Step("route", hl.Prompt("{history}\nWhich team?"))
    better = improve(step, cases, model=scripted(lambda n, call: "legal" if n % 2 else TEAMS[n % 3]))
    assert len(better.tried) and not better.tried["candidate"].str.contains("example").any()


def test_errors_that_come_with_a_fix_are_named_in_the_conclusion(server):
    def answer(body):
        n = number_in(body)
        if has_examples(body) and n % 10 == 0:
            return failure(400, "The context is too long.", code="context_length_exceeded")
        return TEAMS[(n + (not has_examples(body) and n % 4 > 0)) % 3]

    server.answer = answer
    held_out = hl.golden.split(TICKETS).report
    failed = sum(case.id.endswith("0") for case in held_out)
    assert (
        f"{failed} of the {len(held_out)} cases ended in an error"
        in improve(ROUTE, model=server.model()).conclusion
    )


@pytest.mark.parametrize("is_part_priced", [False, True])
def test_a_call_with_no_cost_does_not_make_an_expensive_fix_look_cheap(server, is_part_priced):
    """The fix saves a $1 escalation, and adds a call of $2 or more to half of the tasks."""
    refused = int(hl.golden.split(TICKETS).report[0].id[1:])

    def answer(body):
        if (n := number_in(body)) == refused and not is_part_priced:
            return failure(400, "Filtered.", code="content_filter")
        text = (
            json.dumps({"label": TEAMS[n % 3]})
            if "response_format" in body
            else "legal"
            if n % 2
            else TEAMS[n % 3]
        )
        return "done" if body["messages"][-1]["content"].startswith("Work") else text

    server.answer = answer
    route = replace(
        ROUTE,
        check=hl.checks.one_of(TEAMS),
        model=server.model(price=None if is_part_priced else hl.Price(0, 0)),
    )
    work = hl.Step(
        "work", hl.Prompt("Work on {text} for {route}"), model=server.model(price=hl.Price(1e6, 1e6))
    )
    cases = [replace(case, expected={"route": case.expected, "work": "done"}) for case in TICKETS]
    better = improve(hl.Pipeline([route, work]), cases, silent_cost=1, escalation_cost=1)
    change = better.contest["prompt"]
    assert change.correct.low > 0 and not better.fixes and change.is_cost_known != is_part_priced


def test_a_case_that_lacks_a_steps_answer_is_kept():
    pipeline = hl.Pipeline([ROUTE, hl.Step("queue", lambda inputs: inputs["route"].upper())])
    cases = [
        replace(
            case, expected={"queue": case.expected.upper()} | ({"route": case.expected} if n % 40 else {})
        )
        for n, case in enumerate(TICKETS)
    ]
    model = scripted(lambda n, call: TEAMS[(n + (n % 2 and not has_examples(call.request))) % 3])
    after = improve(pipeline, cases, model=model).comparison.after
    assert (after.correct.value, after.cases) == (1, len(hl.golden.split(cases).report))


def test_clusters_that_share_an_input_are_split_as_one():
    cases = [replace(TICKETS[n % 60], id=n, cluster=f"customer {n // 2}") for n in range(180)]
    tuning, held_out = parts(hl.Pipeline([ROUTE]), cases, None)
    assert len(tuning) + len(held_out) == 180 and min(len(tuning), len(held_out)) > 50
    for key in (lambda case: case.inputs["text"], lambda case: int(case.id) // 2):
        assert set(map(key, tuning)).isdisjoint(map(key, held_out))


def test_tuning_cases_must_be_other_cases():
    with pytest.raises(hl.InputError, match="among the tuning cases too"):
        improve(
            ROUTE, tuning=[replace(case, id=f"copy {case.id}") for case in TICKETS[:20]], model=scripted(str)
        )


def test_copies_of_an_input_stay_on_one_side():
    def copies_its_examples(n, call):
        return TEAMS[n % 3] if json.dumps(call.request).count(f'"ticket {n}"') > 1 else TEAMS[(n + 1) % 3]

    cases = [replace(TICKETS[n % 8], id=n) for n in range(100)]
    assert not improve(ROUTE, cases, model=scripted(copies_its_examples)).fixes


def test_a_fix_keeps_the_type_of_the_output():
    def reply(n, call):
        return (
            json.dumps({"label": str(n % 3)}) if "schema" in call.request else f"{n % 3}{' or so' * (n % 2)}"
        )

    cases = [replace(case, expected=str(n % 3)) for n, case in enumerate(TICKETS)]
    better = improve(hl.Step("count", hl.Prompt("{text}", parse=int)), cases, model=scripted(reply))
    assert better.pipeline.run.parse is int


def test_a_check_is_mined_for_the_cases_that_need_a_person():
    cases = [replace(case, expected=hl.ESCALATE) if n % 2 else case for n, case in enumerate(TICKETS)]
    better = improve(ROUTE, cases, model=scripted(lambda n, call: "legal" if n % 2 else TEAMS[n % 3]))
    assert better.comparison.after.correct.value == 1


def test_what_was_not_tried_is_said(server):
    server.answer = lambda body: failure(401)
    model = scripted(lambda n, call: TEAMS[(n + n % 2) % 3])
    assert (
        "could not be rewritten" in improve(ROUTE, model=model, rewriter=server.model(api_key="k")).conclusion
    )
    assert len(server.requests) == 1
    assert (
        "no room to try new instructions"
        in improve(ROUTE, model=model, rewriter=True, max_calls=200).conclusion
    )
    assert "too few cases" in improve(ROUTE, TICKETS[:8], model=model).conclusion
    model.calls.clear()
    assert improve(ROUTE, model=model, max_calls=50).stopped and len(model.calls) == 50


def test_where_nothing_helps_it_keeps_the_pipeline():
    rng = np.random.default_rng(0)
    assert sum(improving.adoption(improving.World(0.3), rng)["adopted a fix"] for _ in range(12)) <= 1


def test_a_report_says_that_its_figures_are_from_before_the_fix(server, tmp_path):
    server.answer = chatty
    better = improve(EXTRACT, SUMS, model=server.model())
    hl.report(better.comparison.before, tmp_path / "report.html", improvement=better)
    assert "The figures below are from before the fix." in (tmp_path / "report.html").read_text()


def test_a_candidate_that_could_not_run_is_named_in_the_conclusion(server):
    server.answer = lambda body: failure(400, "No schemas.") if "response_format" in body else chatty(body)
    better = improve(EXTRACT, SUMS, model=server.model())
    assert not better.fixes and "A candidate for “extract” could not run" in better.conclusion
