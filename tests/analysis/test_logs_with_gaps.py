"""Composing logs in which some cases lack some steps."""

import json

import pandas as pd
import pytest

import harnesslab as hl
from support import command


def log(rows, columns="case step correct", **options):
    return hl.read_attempts(pd.DataFrame(rows, columns=columns.split()), **options)


def stopping_log():
    return [
        row
        for n in range(1000)
        for row in ([(n, "a", False)] if n < 300 else [(n, "a", True), (n, "b", True)])
    ]


@pytest.mark.parametrize("arrange", [list, reversed, lambda rows: [rows[-1], *rows[:-1]]])
def test_a_stray_row_does_not_hide_the_tasks_that_stopped(arrange):
    attempts = log(list(arrange([*stopping_log(), ("stray", "b", True)])))
    task = hl.compose(attempts)
    assert (task.correct.value, task.cases) == (pytest.approx(701 / 1001), 1001)
    assert [step.name for step in task.steps] == ["a", "b"]
    assert hl.testing.gate(attempts, min_correct=0.99).status == "missed"


def test_a_log_that_stops_at_only_some_failures_is_read_as_whole_tasks():
    rows = [*stopping_log(), *((n, "b", True) for n in range(150)), ("cut short", "a", True)]
    assert hl.compose(log(rows)).correct.value == pytest.approx(701 / 1001)


OPTIONAL_STEP = [(n, "answer", True) for n in range(100)] + [(n, "extra", n < 10) for n in range(20)]


def test_an_optional_step_needs_a_mode():
    with pytest.raises(hl.InputError, match=r"partly different cases.*end_to_end.*isolated"):
        hl.compose(log(OPTIONAL_STEP))
    whole = hl.compose(log(OPTIONAL_STEP, mode="end_to_end"))
    assert (whole.correct.value, whole.cases, whole.errors) == (0.9, 100, 0)

    pd.DataFrame(OPTIONAL_STEP, columns=["case", "step", "correct"]).to_csv("log.csv", index=False)
    assert command("analyze", "log.csv").exit_code == 2
    done = command("analyze", "log.csv", "--mode", "end_to_end", "--json")
    assert json.loads(done.stdout)["task"]["correct"]["value"] == 0.9


def test_steps_measured_alone_keep_all_their_cases():
    rows = [(n, "a", n < 400) for n in range(500)] + [(n, "b", n % 10 > 0) for n in range(100)]
    assert hl.compose(log(rows, mode="isolated")).correct.value == pytest.approx(0.8 * 0.9)


def test_a_rejection_that_another_step_follows_is_no_escalation():
    rows = [(n, "small", n < 80, n < 80) for n in range(100)]
    rows += [(n, "large", n < 95, None) for n in range(80, 100)]
    for mode in (None, "end_to_end"):
        task = hl.compose(log(rows, "case step correct check_passed", mode=mode))
        assert [task.correct.value, task.escalated.value, task.calls.value] == pytest.approx([0.95, 0, 1.2])


def test_a_task_that_ran_no_result_is_unknown():
    rows = [(n, "a", None) for n in range(20)] + [(n, "b", True) for n in range(10)]
    task = hl.compose(log(rows, mode="end_to_end"))
    assert (task.errors, task.correct.low < 0.5) == (10, True)


def test_a_mistake_is_excused_only_in_the_tasks_where_it_is_no_result():
    rows = [(n, "extract", n % 2 == 1, n != 0) for n in range(100)] + [
        (n, "note", True, True) for n in range(100)
    ]
    assert hl.compose(log(rows, "case step correct result", mode="end_to_end")).correct.value == 0.51
