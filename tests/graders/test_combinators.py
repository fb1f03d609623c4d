"""Checks and graders that are made of others."""

import asyncio
from concurrent.futures import ProcessPoolExecutor

import pytest

import harnesslab as hl
from harnesslab import checks, graders
from harnesslab.graders import Judge
from harnesslab.plan import dry_run
from harnesslab.testing import ScriptedModel
from shortcuts import FAIR, SAME, equal, graded, grades
from support import echo_cases, measure, said


@pytest.mark.parametrize(("reply", "right"), [("No.", False), ("Yes.", True)])
@pytest.mark.parametrize(
    ("grade", "output", "expected"),
    [
        (lambda: graders.fields(why=SAME), {"why": "x", "n": 1}, {"why": "y", "n": 1}),
        (lambda: graders.fields(a=graders.fields(why=SAME)), {"a": {"why": "x"}}, '{"a": {"why": "y"}}'),
        (lambda: graders.same_set(graders.fields(why=SAME)), [{"why": "x"}], [{"why": "y"}]),
        (lambda: graders.any_of(SAME), "x", ["y"]),
        (lambda: checks.all_of(lambda *_: True, checks.all_of(SAME)), "x", "y"),
    ],
)
def test_a_judge_in_a_combinator_is_asked_about_its_part(grade, output, expected, reply, right):
    attempts, questions = graded(output, expected, grade(), reply)
    assert (grades(attempts), grades(attempts, "truth_from")) == ([right], ["judge"])
    assert questions == ["Does x mean y, for hello?"]


def test_a_judge_without_expected_needs_no_such_field_or_answer():
    attempts, questions = graded({"why": "x", "n": 1}, {"n": 1}, graders.fields(why=FAIR))
    assert (grades(attempts), questions) == ([False], ["Is x fair for hello?"])
    assert grades(graded("x", None, checks.all_of(FAIR, FAIR), "Yes")[0]) == [True]


def test_a_judge_in_a_check_rejects_and_never_sees_the_answer():
    step = hl.Step("s", lambda inputs: inputs["text"], check=checks.all_of(checks.matches(".+"), FAIR))
    attempts = measure(step, echo_cases(1), model=ScriptedModel("Verdict: no\nIt is rude."))
    assert (grades(attempts, "check_passed"), grades(attempts, "reason")) == ([False], ["It is rude."])
    with pytest.raises(hl.InputError, match="never sees"):
        hl.Step("s", str, check=checks.all_of(checks.all_of(SAME)))


def test_a_judge_s_unknown_input_is_refused_before_any_call():
    model, grade = ScriptedModel("Yes"), graders.fields(why=Judge("{output} for {txet}?"))
    with pytest.raises(hl.InputError, match="Did you mean 'text'"):
        measure(hl.Step("s", hl.Prompt("{text}"), grade=grade), echo_cases(1), model=model)
    assert model.calls == []


@pytest.mark.parametrize("part", [equal, lambda output, expected: equal(output, expected)])
def test_async_parts_are_awaited(part):
    grade = graders.fields(a=part, b=graders.same_set(part), c=graders.numeric())
    right = {"a": 1, "b": [1, 2], "c": 3}
    outputs = [right | change for change in ({"b": [2, 1]}, {"a": 2}, {"b": [1]}, {"c": 4})]
    assert [grades(graded(output, right, grade)[0])[0] for output in outputs] == [True, False, False, False]
    assert asyncio.run(grade(outputs[1], right)) is False
    assert graders.fields(a=graders.same_set)({"a": [1, 2]}, {"a": [2, 1]}) is True


@pytest.mark.slow
def test_nested_judges_with_an_executor_a_dry_run_and_mutants(server):
    server.answer = lambda body: "Yes" if said(body).startswith("Does word0 mean word0,") else "No"
    cases = [hl.Case("a", {"text": "word0"}, {"why": "word0"})]
    prompt = hl.Prompt("{text}", parse=lambda reply: {"why": "word0"})
    step = hl.Step("s", prompt, grade=graders.fields(why=SAME))
    assert dry_run(step, cases, model=server.model()).calls == (2, 2)
    with ProcessPoolExecutor(1) as executor:
        assert grades(measure(step, cases, model=server.model(), executor=executor)) == [True]
    step = hl.Step("s", hl.Prompt("{text}"), grade=SAME, check=checks.matches(r"word\d"))
    spots = checks.blind_spots(step, echo_cases(1), model=server.model())
    assert spots.missed["mutation"].tolist() == ["change a digit"]
