"""Cases whose right ending is a person."""

import pandas as pd
import pytest

import harnesslab as hl


def reading(sent=18, step="read", ids="c"):
    """20 of 100 cases need a person, and `sent` get one. Of the others 4 are wrong and 2 wrongly rejected."""
    rows = [
        {"case": f"{ids}{n}", "should_escalate": True, "correct": False, "check_passed": n >= sent}
        for n in range(20)
    ]
    rows += [{"case": f"{ids}{n}", "correct": n >= 24, "check_passed": n < 98} for n in range(20, 100)]
    return pd.DataFrame(rows).assign(step=step)


def values(task):
    names = ("correct", "silent_wrong", "escalated", "rightly_escalated", "workload")
    return [getattr(task, name).value for name in names]


@pytest.mark.parametrize("mode", ["isolated", "end_to_end"])
def test_a_rightful_hand_off_is_correct_and_is_work_for_people(mode, tmp_path):
    task = hl.compose(hl.read_attempts(reading(), mode=mode))
    assert values(task) == pytest.approx([0.92, 0.06, 0.02, 0.18, 0.2])
    assert (task.rightly_escalated.low, task.rightly_escalated.high) == pytest.approx(
        (0.1103, 0.2695), abs=1e-4
    )
    assert (task["read"].false_alarm.count, task["read"].false_alarm.total) == (2, 76)
    assert "People handle about 200 in all" in hl.report(task, tmp_path / "report.html").read_text("utf-8")
    assert len(task.failures()) == 2 + 4 + 2
    assert "In all, people handle" in str(task)


def test_removing_a_rightful_hand_off_is_worse():
    with_it, without = (hl.read_attempts(reading(sent)) for sent in (20, 0))
    change = hl.compare(with_it, without)
    assert (change.verdict, change.correct.value, len(change.broken)) == ("worse", pytest.approx(-0.2), 20)
    assert hl.compose(with_it).what_if("read", recall=0, false_alarm=0).correct.value == pytest.approx(0.76)


def test_a_better_prompt_does_not_answer_what_needs_a_person():
    task = hl.compose(hl.read_attempts(reading()))
    assert values(task.what_if("read", accuracy=1))[1::2] == pytest.approx([0.02, 0.18])
    assert values(task.what_if("read", false_alarm=0)) == pytest.approx([0.94, 0.06, 0, 0.18, 0.18])
    by_money = task.rank_fixes(silent_cost=10, escalation_cost=1, call_cost=0, volume=100)
    assert by_money["read", "check"].gain.value == pytest.approx(3 * (10 - 1))


@pytest.mark.parametrize("mode", ["isolated", "end_to_end"])
def test_any_step_may_hand_off_and_none_has_failed_before_that(mode):
    second = reading()
    first = second.assign(
        step="classify",
        check_passed=None,
        correct=second["should_escalate"].isna().where(lambda right: right),
    )
    task = hl.compose(hl.read_attempts(pd.concat([first, second]), mode=mode))
    assert values(task) == pytest.approx([0.92, 0.06, 0.02, 0.18, 0.2])
    assert (task.after["classify"].correct.value, task["classify"].accuracy.total, task.errors) == (1, 80, 0)


def test_later_steps_cannot_spoil_a_task_that_was_handed_off():
    task = hl.compose([hl.read_attempts(reading()), hl.Assumed(0.5, recall=0.5)])
    answered = 0.74 + 0.04
    expected = [0.18 + 0.74 * 0.5 + 0.02 * 0.25, 0.02 * 0.75 + answered * 0.75 - 0.37, 0.02 + answered * 0.25]
    assert values(task)[:3] == pytest.approx(expected)


@pytest.mark.parametrize("mode", ["isolated", "end_to_end"])
def test_an_error_on_such_a_case_counts_against_each_limit(mode):
    def task(**first_case):
        frame = reading().astype({"check_passed": object, "correct": object})
        frame.loc[0, list(first_case)] = list(first_case.values())
        return hl.compose(hl.read_attempts(frame, mode=mode))

    unknown = task(error="timeout", check_passed=None, correct=None)
    sent, answered = task(check_passed=False), task(check_passed=True)
    assert (unknown.correct.value, unknown.errors) == (pytest.approx(0.91 + 0.01 * 17 / 19), 1)
    assert (unknown.correct.low, unknown.correct.high) == (answered.correct.low, sent.correct.high)
    assert (unknown.silent_wrong.low, unknown.silent_wrong.high) == (
        sent.silent_wrong.low,
        answered.silent_wrong.high,
    )


def test_with_no_such_case_none_is_rightly_escalated():
    task = hl.compose(hl.read_attempts(reading().drop(columns="should_escalate")))
    assert (task.rightly_escalated.value, task.rightly_escalated.high) == (0, 0)
    assert task.workload.value == task.escalated.value == pytest.approx(0.2)


@pytest.mark.parametrize("end_to_end", [False, True])
def test_a_wrong_route_loses_the_hand_off_and_is_the_router_s_mistake(end_to_end):
    def approve(inputs):
        raise PermissionError("needs approval")

    steps = [
        hl.Step("route", lambda inputs: "tech" if inputs["n"] < 3 else "refund"),
        hl.Step(
            "refund", approve, when=lambda inputs: inputs["route"] == "refund", escalates_on=PermissionError
        ),
        hl.Step("tech", lambda inputs: "restart", when=lambda inputs: inputs["route"] == "tech"),
    ]
    cases = [hl.Case(f"c{n}", {"n": n}, {"route": "refund", "refund": hl.ESCALATE}) for n in range(10)]
    task = hl.compose(hl.measure(hl.Pipeline(steps), cases, end_to_end=end_to_end, progress=False))
    assert values(task) == pytest.approx([0.7, 0.3, 0, 0.7, 0.7])
    assert (task["route"].accuracy.count, task["route"].accuracy.total) == (7, 10)


@pytest.mark.parametrize("mode", ["isolated", "end_to_end"])
def test_a_missed_hand_off_fails_at_the_last_step_that_could_have_made_it(mode):
    read = reading()
    reply = read[read["check_passed"] | (mode == "isolated")].assign(
        step="reply", check_passed=None, correct=True
    )
    task = hl.compose(hl.read_attempts(pd.concat([read, reply]), mode=mode))
    assert task.so_far["read"].silent_wrong.value == task.silent_wrong.value == pytest.approx(0.06)
    assert hl.plan.failures(task, 1000).loc["workload", "value"] == pytest.approx(200)
