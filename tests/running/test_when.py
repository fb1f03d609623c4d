"""Steps that run only for some cases."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import harnesslab as hl
from support import measure

ROUTE = hl.Step("route", lambda inputs: inputs["guess"])
REFUND = hl.Step("refund", lambda inputs: "money", when=lambda inputs: inputs["route"] == "refund")
ANSWER = hl.Step("answer", lambda inputs: "words", when=lambda inputs: inputs["route"] == "answer")
JOIN = hl.Step("reply", lambda inputs: inputs["refund"] or inputs["answer"])
BRANCHES = hl.Pipeline([ROUTE, REFUND, ANSWER])
OUTPUTS = {"refund": "money", "answer": "words"}


def ticket(id, route, guess=None, **more):
    return hl.Case(id, {"guess": guess or route}, {"route": route, route: OUTPUTS[route], **more})


def tickets(**more):
    """One in five goes the wrong way."""
    routes = [("refund", None), ("refund", None), ("answer", None), ("answer", None), ("refund", "answer")]
    return [
        ticket(f"t{n}", route, guess, **dict.fromkeys(more, OUTPUTS[route]))
        for n, (route, guess) in enumerate(routes)
    ]


def cells(attempts, case, *columns):
    rows = attempts.frame[attempts.frame["case"] == case].set_index("step")[list(columns)]
    return {step: row.tolist() for step, row in rows.astype(object).where(rows.notna(), None).iterrows()}


def test_a_wrong_route_fails_the_result_that_ran_and_the_one_that_did_not():
    attempts = measure(BRANCHES, tickets(), end_to_end=True)
    columns = "skipped", "misrouted", "correct", "result"
    assert cells(attempts, "t0", *columns) == {
        "route": [False, False, True, False],
        "refund": [False, False, True, True],
        "answer": [True, False, None, False],
    }
    assert cells(attempts, "t4", *columns) == {
        "route": [False, False, False, False],
        "refund": [True, True, False, True],
        "answer": [False, True, False, True],
    }
    assert cells(attempts, "t0", "attempt", "calls", "cost", "check_passed")["answer"] == [1, 0, 0, None]
    hl.write_attempts(attempts, "a.csv")
    assert hl.read_attempts("a.csv").frame.equals(attempts.frame)


def test_alone_the_route_is_the_golden_one():
    spaced = hl.Case("t4", {"guess": "answer"}, {"route": "refund ", "refund": "money"})
    attempts = measure(BRANCHES, [*tickets()[:4], spaced], end_to_end=False)
    assert cells(attempts, "t4", "skipped", "misrouted", "correct") == {
        "route": [False, False, False],
        "refund": [False, False, True],
        "answer": [True, False, None],
    }


@pytest.mark.parametrize("end_to_end", [False, True])
def test_a_step_joins_the_branches(end_to_end):
    attempts = measure(hl.Pipeline([*BRANCHES.steps, JOIN]), tickets(reply=True), end_to_end=end_to_end)
    replies = attempts.frame[attempts.frame["step"] == "reply"]
    assert replies["correct"].tolist() == [True] * 4 + [not end_to_end]
    if end_to_end:
        assert set(attempts.frame["step"][attempts.frame["result"]]) == {"reply"}
        wrong_way = cells(attempts, "t4", "misrouted", "correct")
        assert (wrong_way["refund"], wrong_way["answer"]) == ([False, None], [True, None])


@pytest.mark.parametrize("results", [None, ["refund", "answer"]])
def test_one_final_answer_goes_to_the_branch_that_ran(results):
    cases = [replace(case, expected=OUTPUTS[case.expected["route"]]) for case in tickets()]
    cases.append(hl.Case("t5", {"guess": "nonsense"}, "words"))
    frame = measure(hl.Pipeline(BRANCHES.steps, results=results), cases, end_to_end=True).frame
    judged = frame[frame["result"]].sort_values("case")
    assert judged["correct"].tolist() == [True] * 4 + [False] * 2
    assert judged["step"].tolist()[:5] == ["refund", "refund", "answer", "answer", "answer"]


def test_a_file_leaves_skipped_steps_blank_and_a_cell_gets_its_step_s_type():
    Path("a.csv").write_text("id,n,expected.big,expected.half\na,8,True,4\nb,1,False,\n")
    big = hl.Step("big", lambda inputs: int(inputs["n"]) > 5)
    half = hl.Step("half", lambda inputs: int(inputs["n"]) // 2, when=lambda inputs: inputs["big"])
    frame = measure(hl.Pipeline([big, half]), "a.csv").only("isolated").frame
    assert (frame["skipped"].tolist(), frame["correct"].sum()) == ([False] * 3 + [True], 3)


async def later(inputs):
    return True


@pytest.mark.parametrize("end_to_end", [False, True])
@pytest.mark.parametrize(
    ("when", "cause"),
    [
        (lambda inputs: inputs["answer"] is None, "'answer', a step that does not come before it"),
        (lambda inputs: inputs.get("answer") is None, "'answer', a step that does not come before it"),
        (lambda inputs: inputs["rout"] == "refund", "no input and no earlier step. Did you mean 'route'"),
        (lambda inputs: inputs.get("rout") == "refund", "no input and no earlier step"),
        (lambda inputs: later(inputs), "returns a coroutine"),
        (lambda inputs: inputs["route"], "returned 'refund', not True or False"),
        (lambda inputs: inputs["guess"] > 1, "raised TypeError"),
    ],
)
def test_an_impossible_condition_is_refused_before_any_call(when, cause, end_to_end):
    model = hl.testing.ScriptedModel("refund")
    pipeline = hl.Pipeline([hl.Step("route", hl.Prompt("{guess}")), replace(REFUND, when=when), ANSWER])
    with pytest.raises(hl.InputError, match=cause):
        measure(pipeline, tickets(), model=model, end_to_end=end_to_end)
    assert not model.calls


def test_what_a_step_refuses_as_its_condition():
    for when, cause in [(later, "cannot be async"), (True, r"function of \(inputs\)")]:
        with pytest.raises(hl.InputError, match=cause):
            replace(REFUND, when=when)


def test_alone_a_step_that_others_build_on_needs_its_answer():
    cases = [*tickets(reply=True), hl.Case("x", {"guess": "refund"}, {"route": "refund", "reply": "money"})]
    with pytest.raises(hl.InputError, match="'x' has no expected answer for step 'refund'"):
        measure(hl.Pipeline([*BRANCHES.steps, JOIN]), cases)


def test_a_condition_that_raises_on_a_real_output_escalates_the_case():
    pipeline = hl.Pipeline([ROUTE, replace(REFUND, retries=2, when=lambda i: i["route"][0] == "r"), ANSWER])
    cases = [*tickets(), replace(ticket("x", "refund"), inputs={"guess": ""})]
    rows = cells(measure(pipeline, cases, end_to_end=True), "x", "rejected_by", "correct", "reason")
    assert list(rows) == ["route", "refund"]
    assert rows["refund"] == ["exception", False, "its `when` raised IndexError: string index out of range"]
    assert hl.run(pipeline, {"guess": ""}).escalation.step == "refund"


def test_one_real_task_and_its_restart():
    pipeline, task = hl.Pipeline([*BRANCHES.steps, JOIN]), {"guess": "answer"}
    outputs = {"route": "answer", "refund": None, "answer": "words", "reply": "words"}
    run = hl.run(pipeline, task, workspace="work")
    assert (run.outputs, run.attempts.frame["skipped"].tolist()) == (outputs, [False, True, False, False])
    assert hl.run(pipeline, task, workspace="work", restart="reply").outputs == outputs
    changed = hl.Pipeline([ROUTE, replace(REFUND, when=lambda inputs: True), ANSWER, JOIN])
    with pytest.raises(hl.InputError, match="'refund': its `when` does not give what it gave"):
        hl.run(changed, task, workspace="work", restart="reply")


def test_the_set_up_holds_the_condition_and_what_it_reads():
    def setup(when):
        frame = measure(hl.Pipeline([ROUTE, replace(REFUND, when=when), ANSWER]), tickets()).frame
        return json.loads(frame["setup"].dropna().iloc[1])

    first = setup(lambda inputs: inputs["route"] in {"refund", "a"})
    assert first["builds_on"] == ["route"]
    assert first["policy_hash"] != setup(lambda inputs: inputs["route"] in {"refund", "b"})["policy_hash"]


def prompted():
    return hl.Pipeline(replace(step, run=hl.Prompt(f"{step.name} {{guess}}")) for step in BRANCHES.steps)


def test_a_dry_run_counts_only_the_steps_that_run(server):
    assert hl.plan.dry_run(prompted(), tickets(), model=server.model(), end_to_end=False).calls == (10, 10)
    assert hl.plan.dry_run(prompted(), tickets(), model=server.model()).calls == (10, 35)
    final_only = [replace(case, expected="words") for case in tickets()]
    planned = hl.plan.dry_run(prompted(), final_only, model=server.model(), end_to_end=True)
    assert (planned.calls, planned.unknown) == ((5, 5), ["refund", "answer"])


def test_a_simulated_model_answers_on_the_wrong_branch_too():
    other = {"refund": "answer", "answer": "refund"}
    model = hl.testing.SimulatedModel(0, wrong=lambda expected: other.get(expected, "no"))
    frame = measure(prompted(), tickets(), model=model, end_to_end=True).frame
    assert frame["misrouted"].tolist() == [False] * 5 + [True] * 10


def test_checks_are_tried_only_on_the_cases_that_reach_the_step():
    def is_money(output, inputs):
        return output == "money"

    trial = hl.checks.try_checks(BRANCHES, tickets(), is_money, step="refund")
    assert trial.attempts.frame["case"].tolist() == ["t0", "t1", "t4"]
    spots = hl.checks.blind_spots(BRANCHES, tickets(), step="refund", check=is_money)
    assert set(spots.left_out) == {"t2", "t3"}


def test_a_golden_route_in_another_letter_case_is_refused():
    route = hl.Step("route", lambda inputs: "refund", grade=hl.graders.text)
    refund = hl.Step("refund", lambda inputs: "ok", when=lambda inputs: inputs["route"] == "refund")
    cases = [hl.Case("a", {"text": "x"}, {"route": "Refund", "refund": "ok"})]
    with pytest.raises(hl.InputError, match="'Refund', and would run it on 'refund'"):
        hl.measure(hl.Pipeline([route, refund]), cases, progress=False)


@pytest.mark.parametrize("end_to_end", [False, True])
@pytest.mark.parametrize(
    ("answer", "count", "message"),
    [
        ("N/A", 1, "Leave the answer blank"),
        ("ok", 10, "For a cascade"),
        ("hl.ESCALATE", 1, "should_escalate"),
    ],
)
def test_answers_that_no_pipeline_could_give_are_refused(answer, count, message, end_to_end):
    route = hl.Step("route", lambda inputs: pytest.fail("A step ran."))
    refund = hl.Step("refund", lambda inputs: "ok", when=lambda inputs: inputs["route"] == "refund")
    cases = [hl.Case(n, {"text": "x"}, {"route": "tech", "refund": answer}) for n in range(count)]
    with pytest.raises(hl.InputError, match=message):
        hl.measure(hl.Pipeline([route, refund]), cases, end_to_end=end_to_end, progress=False)


def test_a_skipped_prompt_is_no_plain_code(server):
    steps = [
        hl.Step("a", hl.Prompt("{text}")),
        hl.Step("b", hl.Prompt("{a}"), when=lambda inputs: inputs["a"] == "x"),
    ]
    cases = [hl.Case(1, {"text": "x"}, {"a": "x", "b": "x"}), hl.Case(2, {"text": "y"}, {"a": "y"})]
    task = hl.compose(measure(hl.Pipeline(steps), cases, model=server.model()))
    assert [origin.source for origin in task.origins] == ["live"]
