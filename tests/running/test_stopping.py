"""Stopping early, and the intervals after it."""

import asyncio

import numpy as np
import pytest
from scipy.special import beta
from scipy.stats import binom

import harnesslab as hl
from harnesslab.stats import exact
from support import echo_cases, measure, said, scored

ECHO = hl.Step("echo", hl.Prompt("{text}"))


@pytest.mark.parametrize(("right", "total"), [(45, 50), (53, 53), (3, 10)])
def test_the_limit_solves_the_mixture_s_equation(right, total):
    low = exact.sequence_limit(right, total - right, 0.95)
    ratio = beta(right + 0.5, total - right + 0.5) / (
        beta(0.5, 0.5) * low**right * (1 - low) ** (total - right)
    )
    assert (ratio, low < right / total) == (pytest.approx(20), True)


def test_looking_after_every_case_seldom_misleads():
    hits, cases = np.cumsum(np.random.default_rng(0).random((1000, 500)) < 0.9, axis=1), np.arange(1, 501)
    misled = exact.is_above(0.9, hits, cases - hits) | exact.is_above(0.1, cases - hits, hits)
    fixed = (hits < binom.ppf(0.025, cases, 0.9)) | (hits > binom.ppf(0.975, cases, 0.9))
    assert misled.any(axis=1).mean() < 0.05 < 0.2 < fixed.any(axis=1).mean()


@pytest.mark.slow
def test_a_clear_step_stops_the_calls_and_its_file_keeps_the_sequence(server, capsys):
    attempts = hl.measure(ECHO, echo_cases(400), model=server.model(), stop_at=0.9, concurrency=1)
    assert len(attempts) == len(server.requests) == 53
    assert "echo is clearly above 90%" in capsys.readouterr().err
    task = hl.compose(attempts)
    assert 0.9 <= task.correct.low == pytest.approx(task["echo"].accuracy.low)
    assert task.correct.low < hl.compose(scored(53, 53)).correct.low - 0.02
    assert (task.correct.method, task.escalated.high, attempts.partial) == ("confidence sequence", 0, False)
    assert "stopping early" in str(task).partition("\n\n")[0]
    hl.write_attempts(attempts, "attempts.csv")
    assert hl.compose(hl.read_attempts("attempts.csv")).to_dict() == task.to_dict()


def test_quick_successes_do_not_decide():
    async def run(inputs):
        is_wrong = inputs["text"][-1] in "123"
        await asyncio.sleep(0.02 * is_wrong)
        return "no" if is_wrong else inputs["text"]

    one, many = (measure(hl.Step("s", run), echo_cases(300), stop_at=0.9, concurrency=n) for n in (1, 200))
    assert list(one.frame["case"]) == list(many.frame["case"])
    assert hl.compose(many).correct.high < 0.9


def test_errors_support_neither_verdict(server):
    server.answer = lambda body: (
        said(body) if said(body)[-1] in "01234" else (400, {"error": {"code": "context_length_exceeded"}}, {})
    )
    attempts = measure(ECHO, echo_cases(80), model=server.model(), stop_at=0.75)
    assert len(attempts) == 80
    assert hl.compose(attempts).correct.method == "confidence sequence"  # It could have stopped.


def pipeline():
    steps = [hl.Step(name, hl.Prompt("{text}"), check=lambda o, i: o != "not word7") for name in "ab"]
    cases = [hl.Case(case.id, case.inputs, dict.fromkeys("ab", case.expected)) for case in echo_cases(600)]
    return hl.Pipeline(steps), cases


@pytest.mark.parametrize("end_to_end", [False, True])
def test_a_pipeline_stops_at_the_first_case_at_which_its_task_is_clear(end_to_end):
    (work, cases), model = pipeline(), hl.testing.SimulatedModel(0.85)
    attempts = measure(work, cases, model=model, stop_at=0.85, end_to_end=end_to_end)
    task = hl.compose(attempts)
    right = round(task.correct.value * task.cases)
    assert (task.cases < 600, task.correct.high < 0.85) == (True, True)
    assert not exact.is_above(0.15, task.cases - right - 1, right)


def test_named_steps_must_all_be_clear():
    work, cases = pipeline()
    task = hl.compose(
        measure(
            work, cases, model=hl.testing.SimulatedModel({"a": 1, "b": 0.5}), stop_at={"a": 0.9, "b": 0.9}
        )
    )
    assert (task.cases, task["b"].correct.high < 0.9) == (53, True)


def test_composing_and_comparing_a_stopped_run_stay_wider():
    stopped = measure(ECHO, echo_cases(400), model=hl.testing.SimulatedModel(0.7), stop_at=0.9)
    fixed = hl.read_attempts(stopped.frame.assign(sequential=False))
    for use in (
        lambda one: hl.compose([one, hl.Assumed(0.9)]),
        lambda one: hl.compare(scored(50, 100, prefix="x"), one),
    ):
        wide, narrow = use(stopped).correct, use(fixed).correct
        assert wide.low < narrow.low < narrow.high < wide.high


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stop_at": 90}, "from 0 to 1"),
        ({"stop_at": {"eco": 0.9}}, "Did you mean"),
        ({"stop_at": 0.9, "repeats": 2}, "repeats=1"),
    ],
)
def test_a_bad_target_is_refused_before_any_call(server, options, message):
    with pytest.raises(hl.InputError, match=message):
        measure(ECHO, echo_cases(3), model=server.model(), **options)
    assert not server.requests


@pytest.mark.parametrize("on_fail", ["escalate", "continue"])
@pytest.mark.parametrize("results", [["a", "b"], ["b"]])
def test_a_stop_counts_tasks_as_the_analysis_does(monkeypatch, on_fail, results):
    def check(output, inputs):
        return "rejected" not in output

    def step(name):
        return hl.Step(name, lambda inputs: inputs[f"{name} says"], check=check, grade=grade, on_fail=on_fail)

    grade = hl.graders.contains
    endings = [f"{truth} {end}" for truth in ("right", "wrong") for end in ("accepted", "rejected")]
    cases = [
        hl.Case(f"{a}, {b}", {"a says": a, "b says": b}, {"a": "right", "b": "right"})
        for a in endings
        for b in endings
    ]
    asked = []
    monkeypatch.setattr("harnesslab.running.stopping.is_above", lambda target, *counts: asked.append(counts))
    pipeline = hl.Pipeline([step("a"), step("b")], results=results)
    task = hl.compose(measure(pipeline, cases, end_to_end=True, stop_at=0.5))
    (right, _), (_, not_wrong) = asked[-2:]
    assert right == not_wrong == pytest.approx(task.correct.value * len(cases))
