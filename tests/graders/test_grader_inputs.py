"""Graders that take the step's inputs."""

import asyncio
import operator
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context

import pytest

import harnesslab as hl
from harnesslab.checks import all_of
from harnesslab.graders import any_of, fields, same_set
from shortcuts import FAIR, graded, grades
from support import echo_cases, measure


def is_quoted(output, inputs):
    return output in inputs["text"]


async def is_quoted_async(output, inputs):
    await asyncio.sleep(0)
    return output in inputs["text"]


def is_prefix(output, expected, inputs):
    return output + expected == inputs["text"]


async def is_prefix_async(output, expected, inputs):
    await asyncio.sleep(0)
    return output + expected == inputs["text"]


class Prefix:
    def __call__(self, output, expected, inputs):
        return is_prefix(output, expected, inputs)


@pytest.mark.parametrize(
    "grade",
    [
        is_prefix,
        is_prefix_async,
        Prefix(),
        lambda got, want, given: is_prefix(got, want, given),
        lambda got, want, given, /: is_prefix(got, want, given),
        lambda output, expected, inputs=None: is_prefix(output, expected, inputs),
        lambda output, expected, *, inputs: is_prefix(output, expected, inputs),
        lambda output, expected, gap="", inputs=None: is_prefix(output + gap, expected, inputs),
        lambda output, inputs, expected: is_prefix(output, expected, inputs),
        lambda output, inputs, expected=None: is_prefix(output, expected, inputs),
        partial(lambda gap, output, expected, inputs: is_prefix(output + gap, expected, inputs), ""),
    ],
)
def test_a_grader_gets_the_answer_and_the_inputs(grade):
    assert [grades(graded(output, "llo", grade)[0]) for output in ("he", "ha")] == [[True], [False]]
    with pytest.raises(hl.InputError, match="expected"):
        graded("he", None, grade)


@pytest.mark.parametrize(
    "grade",
    [
        is_quoted,
        is_quoted_async,
        lambda output, *, inputs: is_quoted(output, inputs),
        lambda output, inputs, least=1: len(output) >= least and is_quoted(output, inputs),
        all_of(is_quoted_async, hl.checks.matches("h.")),
    ],
)
def test_a_grader_of_the_inputs_alone_needs_no_answer(grade):
    assert [grades(graded(output, None, grade)[0]) for output in ("he", "ha")] == [[True], [False]]


@pytest.mark.parametrize(
    "grade",
    [
        lambda output, expected, tolerance=0.01: abs(output - expected) <= tolerance,
        lambda *both: len(both) == 2 and both[0] == both[1],
        lambda output, expected, **more: not more and output == expected,
        operator.eq,
    ],
)
def test_other_graders_get_only_the_answer(grade):
    assert [grades(graded(output, 2, grade)[0]) for output in (2, 3)] == [[True], [False]]


@pytest.mark.parametrize(
    "grade",
    [
        None,
        "exact",
        lambda output: True,
        lambda inputs: True,
        lambda output, expected, inputs, more: True,
        lambda inputs, outputs, reference: True,
        lambda input, output, expected: True,
        lambda output, input, expected: True,
    ],
)
def test_a_function_that_would_get_the_wrong_arguments_is_refused(grade):
    with pytest.raises(hl.InputError, match=r"Step 's': grade must be .* or \(output, inputs\)"):
        hl.Step("s", str, grade=grade)


@pytest.mark.parametrize(("prefix", "quoted"), [(is_prefix, is_quoted), (is_prefix_async, is_quoted_async)])
def test_the_parts_of_a_grader_get_the_inputs(prefix, quoted):
    grade = fields(a=any_of(prefix), b=same_set(prefix), quote=all_of(quoted))
    right, expected = {"a": "he", "b": ["h", "hell"], "quote": "ell"}, {"a": "x|llo", "b": ["o", "ello"]}
    outputs = [right, right | {"a": "h"}, right | {"b": ["h"]}, right | {"quote": "elk"}]
    assert [grades(graded(output, expected, grade)[0])[0] for output in outputs] == [True] + [False] * 3


def test_beside_a_judge():
    attempts, asked = graded("he", None, all_of(is_quoted, FAIR), reply="Yes.")
    assert (grades(attempts), asked) == ([True], ["Is he fair for hello?"])
    attempts, asked = graded("ha", None, all_of(is_quoted, FAIR), reply="Yes.")
    assert (grades(attempts), asked) == ([False], [])


def test_each_part_gets_a_private_copy():
    def spoils(output, inputs):
        return inputs["Words"].pop() == "b"

    steps = [hl.Step("first", lambda inputs: 0, grade=all_of(spoils, spoils))]
    steps.append(hl.Step("count", lambda inputs: inputs["first"] + len(inputs["words"])))
    cases = [hl.Case("a", {"words": ["a", "b"]}, 2)]
    assert grades(measure(hl.Pipeline(steps), cases, end_to_end=True)) == [True, True]


def test_a_middle_step_is_graded_with_final_answers_alone():
    def doubles(output, inputs):
        return output == 2 * inputs["read"]

    steps = [
        hl.Step("read", lambda inputs: int(inputs["text"])),
        hl.Step("double", lambda inputs: 2 * inputs["read"] + (inputs["read"] < 3), grade=doubles),
        hl.Step("halve", lambda inputs: inputs["double"] // 2),
    ]
    cases = [hl.Case(n, {"text": str(n)}, n) for n in range(10)]
    task = hl.compose(measure(hl.Pipeline(steps), cases, end_to_end=True))
    assert (task["read"].accuracy, task["double"].accuracy.value, task.correct.value) == (None, 0.7, 1)


def test_a_crash_is_no_grade():
    attempts, _ = graded("he", None, lambda output, inputs: inputs["nothing"])
    assert grades(attempts) == [None] and "grader crashed: KeyError" in attempts.frame["error"][0]


def test_an_executor_is_sent_the_grader_once():
    pickled = []

    class Heavy(Prefix):
        def __reduce__(self):
            pickled.append(None)
            return Prefix, ()

    step = hl.Step("s", lambda inputs: "word", grade=any_of(Heavy()))
    cases = [hl.Case(n, {"text": f"word{n}"}, "0|1") for n in range(4)]
    with ThreadPoolExecutor(1) as executor:
        attempts = measure(step, cases, executor=executor, end_to_end=False)
    assert (grades(attempts), len(pickled)) == ([True, True, False, False], 1)


@pytest.mark.slow
def test_in_another_process():
    def elsewhere(output, inputs):
        return os.getpid() != inputs["pid"] and output == inputs["n"]

    step = hl.Step("s", lambda inputs: 1, grade=elsewhere)
    cases = [hl.Case(n, {"n": n, "pid": os.getpid()}, None) for n in range(3)]
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        assert grades(measure(step, cases, executor=executor, end_to_end=False)) == [False, True, False]


def test_checks_are_tried_against_its_grades():
    step = hl.Step("s", lambda inputs: inputs["text"].replace("1", "?"), grade=is_quoted)
    cases = [hl.Case(case.id, case.inputs, None) for case in echo_cases(4)]
    trial = hl.checks.try_checks(step, cases, {"plain": hl.checks.matches(r"\w+")})
    assert (trial["plain"].recall.count, trial["plain"].recall.total) == (1, 1)


@pytest.mark.parametrize("grade", [is_quoted, lambda output, expected, inputs: is_quoted(output, inputs)])
def test_blind_spots_keep_the_mutants_that_it_finds_wrong(grade):
    mutations = {"cut": lambda answer, inputs: answer[:3], "added": lambda answer, inputs: answer + "!"}
    spots = hl.checks.blind_spots(hl.Step("s", str, grade=grade), echo_cases(3), mutations=mutations)
    assert (spots.caught["cut"], spots.caught["added"].total) == (None, 3)


def test_blind_spots_need_an_answer_to_mutate():
    step = hl.Step("s", str, grade=lambda output, inputs: True)
    with pytest.raises(hl.InputError, match="no expected answer for 's'"):
        hl.checks.blind_spots(step, [hl.Case("a", {"text": "hi"}, None)])


def test_a_dry_run_counts_the_judge_and_runs_no_grader(server):
    seen = []
    grade = all_of(lambda output, inputs: seen.append(output), FAIR)
    steps = [hl.Step("a", hl.Prompt("{text}"), grade=grade), hl.Step("b", hl.Prompt("{a}"))]
    plan = hl.plan.dry_run(hl.Pipeline(steps), echo_cases(5), model=server.model(), end_to_end=True)
    assert (plan.calls, seen, server.requests) == ((15, 15), [], [])
