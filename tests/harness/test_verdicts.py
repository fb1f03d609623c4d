"""What is not a verdict is never taken for one."""

import re

import numpy as np
import pytest

import harnesslab as hl
from harnesslab import checks, graders
from shortcuts import FAIR, equal, graded
from support import echo_cases, measure


@pytest.mark.parametrize("grade", [graders.fields(a=equal), checks.all_of(equal), FAIR])
def test_a_verdict_that_was_not_awaited_is_no_pass(grade):
    with pytest.raises(hl.InputError, match="without await"):
        graded({"a": 1}, {"a": 2}, lambda output, expected: grade(output, expected) and True)


@pytest.mark.parametrize("role", ["check", "grade"])
@pytest.mark.parametrize("nothing", [None, "too short"])
def test_no_verdict_on_every_failure_is_refused(role, nothing):
    def work(inputs):
        assert inputs["text"] != "word0"  # A crash is wrong and rejected, but that is nobody's verdict.
        return inputs["text"]

    def run(verdicts):
        step = hl.Step("s", work, **{role: lambda output, _: verdicts.get(output, True)})
        return measure(step, echo_cases(10))

    with pytest.raises(hl.InputError, match="no verdict on 1 of its calls, and the other outputs all pass"):
        run({"word1": nothing})
    assert run({"word1": nothing, "word2": False}).frame["error"].count() == 1


@pytest.mark.parametrize("score", [0.02, 1.0, np.float32(0.4), 7, float("nan")])
def test_a_score_is_refused(score):
    for grade in (
        lambda *_: score,
        lambda *_: hl.Verdict(score, "low"),
        graders.fields(a=lambda *_: score),
        checks.all_of(equal, lambda *_: score),
    ):
        with pytest.raises(hl.InputError, match="a score is not a verdict"):
            graded({"a": 1}, {"a": 1}, grade)


def test_a_verdict_takes_what_is_clear_and_no_word():
    given = [np.True_, re.match("a", "a"), re.match("a", "b"), "", hl.Verdict(False)]
    assert [hl.Verdict(passed).passed for passed in given] == [True, True, False, False, False]
    with pytest.raises(TypeError, match="'no'"):
        hl.Verdict("no")
