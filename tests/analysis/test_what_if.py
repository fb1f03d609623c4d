"""What-ifs against closed forms, and against really running the changed step."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import harnesslab as hl
from analysis_speed import simulated
from harnesslab.stats.change import Change
from harnesslab.stats.difference import Difference
from harnesslab.stats.policy import ChangedStep
from harnesslab.stats.quantities import OUTCOMES
from simulation import Setting
from support import scored, table, textbook

STEP = hl.Assumed(0.8, recall=0.5, false_alarm=0.25, retries=1, retry_accuracy=0.5, cost=0.01)
QUANTITIES = (*OUTCOMES, "calls", "cost")


def values(task, names=QUANTITIES):
    return [getattr(task, name).value for name in names]


@pytest.fixture(scope="module")
def task():
    return hl.compose(textbook(STEP, 1600))


@pytest.mark.parametrize(
    "change",
    [
        {"accuracy": 0.97},
        {"accuracy": 0.3},
        {"recall": 0.9},
        {"recall": 0},
        {"recall": 1},
        {"false_alarm": 0},
        {"false_alarm": 0.6},
        {"retries": 0},
        {"retries": 3, "retry_accuracy": 0.7},
        {"fallback": 0.9, "fallback_cost": 0.2},
        {
            "accuracy": 0.9,
            "recall": 0.7,
            "false_alarm": 0.02,
            "retries": 0,
            "fallback": 0.5,
            "fallback_cost": 0,
        },
    ],
    ids=str,
)
def test_attempts_that_follow_the_closed_form_keep_to_it(task, change):
    expected = hl.compose([replace(STEP, **change)])
    assert values(task.what_if("task", **change)) == pytest.approx(values(expected))
    assert values(hl.compose([STEP]).what_if("step 1", **change)) == pytest.approx(values(expected))


def test_a_fallback_on_paper():
    step = hl.Assumed(0.8, recall=0.5, fallback=0.9, cost=1, fallback_cost=10)
    assert values(hl.compose([step])) == pytest.approx([0.89, 0.105, 0.005, 1.1, 2])


def test_the_paper_question():
    task = hl.compose([hl.Assumed(0.95, recall=0.5, retries=1, name="s")])
    failing = [
        1 - one.correct.value
        for one in (task, task.what_if("s", accuracy=0.97), task.what_if("s", recall=0.9))
    ]
    assert failing == pytest.approx([0.02625, 0.01545, 0.00725])


@pytest.mark.parametrize(("retry_accuracy", "winner"), [(0.6, "prompt"), (0.7, "check")])
def test_on_paper_the_winner_turns_at_a_retry_accuracy_of_two_thirds(retry_accuracy, winner):
    task = hl.compose([hl.Assumed(0.95, recall=0.5, retries=1, retry_accuracy=retry_accuracy)])
    sizes = {"errors_removed": 0.4, "misses_caught": 0.8}
    assert task.rank_fixes(**sizes).winner.kind == winner
    assert task.rank_fixes(**sizes, by="silent_wrong").winner.kind == "check"


def random_attempts(seed, steps=2, lose=0.0):
    rng = np.random.default_rng(seed)
    policy = str(rng.choice(["no check", "retry", "false alarms", "check only", "fallback"]))
    setting = Setting(steps, 0.7, 12, int(rng.integers(1, 3)), 0.5, policy, sets="shared")
    frame = pd.concat((pd.DataFrame(sample.columns()) for sample in setting.sample(rng)), ignore_index=True)
    frame["cost"], frame["on_fail"] = rng.random(len(frame)), rng.choice(["escalate", "continue"])
    is_lost = ~frame.duplicated(["step", "case", "repeat"], keep="last") & (rng.random(len(frame)) < lose)
    frame = frame.astype({"correct": object, "check_passed": object}).assign(error=None)
    frame.loc[is_lost, ["correct", "check_passed", "error"]] = None, None, "timeout"
    return hl.read_attempts(frame)


@pytest.mark.slow
@given(st.integers(0, 10**6), st.sampled_from([0, 0.15]), st.booleans())
@example(1600, 0.15, False)
def test_changing_nothing_changes_nothing(seed, lose, shared):
    task = hl.compose(random_attempts(seed, lose=lose), shared_cases=shared, draws=199)
    same = task.what_if("s0", retries=task.retries("s0")).what_if("s1", retries=task.retries("s1"))
    assert values(same) == pytest.approx(values(task))
    gain = hl.compare(task, same).correct
    assert (gain.low, gain.high) == pytest.approx((0, 0), abs=1e-9)

    # The same the long way round, which needs every outcome to have a value.
    changes = {
        n: ChangedStep(node.paths, Change(retries=node.paths.retries)) for n, node in task.flow.nodes.items()
    }
    worked_out = replace(task.flow, changes=changes)
    assert values(worked_out) == pytest.approx(values(task)) or task.correct.value is None
    gain = Difference(task.flow, worked_out, is_what_if=True).correct
    assert (gain.low, gain.high) == pytest.approx((0, 0), abs=1e-9)


@pytest.mark.slow
@given(st.integers(0, 10**6), st.floats(0, 1), st.floats(0, 1), st.floats(0, 1), st.integers(0, 4))
def test_any_change_gives_chances_that_add_up(seed, accuracy, recall, false_alarm, retries):
    rates = {"accuracy": accuracy, "recall": recall, "false_alarm": false_alarm, "retries": retries}
    changed = hl.compose(random_attempts(seed, lose=0.1), draws=199).what_if("s1", **rates)
    estimates = [getattr(changed, name) for name in OUTCOMES]
    assert all(0 <= one.low <= one.high <= 1 for one in estimates)
    assert sum(one.low for one in estimates) <= 1 + 1e-9 <= sum(one.high for one in estimates) + 2e-9
    if None not in values(changed, OUTCOMES):
        assert sum(values(changed, OUTCOMES)) == pytest.approx(1)


@pytest.mark.slow
@given(st.integers(0, 10**6))
def test_fewer_retries_are_the_same_attempts_cut_short(seed):
    attempts = random_attempts(seed)
    cut = hl.compose(hl.read_attempts(attempts.frame.query("attempt == 1").assign(max_attempts=1)))
    changed = hl.compose(attempts).what_if("s0", retries=0).what_if("s1", retries=0)
    assert values(changed, QUANTITIES[:4]) == pytest.approx(values(cut, QUANTITIES[:4]))


def test_a_fix_gains_nothing_on_cases_that_another_step_fails_too():
    both = [scored(80, 100, "a"), scored(80, 100, "b")]
    assert hl.compose(both).what_if("a", accuracy=1).correct.value == pytest.approx(0.8)
    assert hl.compose(both).what_if("a", accuracy=1).what_if(
        "b", accuracy=0.9
    ).correct.value == pytest.approx(0.9)
    assert hl.compose(both, shared_cases=False).what_if("a", accuracy=0.9).correct.value == pytest.approx(
        0.72
    )


def test_an_assumed_accuracy_has_no_noise_of_its_own():
    changed = hl.compose(scored(16, 20)).what_if("task", accuracy=0.9).correct
    assert (changed.low, changed.high) == pytest.approx((0.9, 0.9))


def test_retries_that_were_never_run_give_bounds_and_no_value():
    rows = [(n, n >= 200, True, 2) for n in range(1000)]
    task = hl.compose(table(*rows, columns="case correct check_passed max_attempts"))
    changed = task.what_if("task", recall=0.5)
    assert changed.correct.value is None
    assert 0.76 < changed.correct.low < 0.8 and 0.9 < changed.correct.high < 0.93
    assert task.what_if("task", recall=0.5, retry_accuracy=0.6).correct.value == pytest.approx(0.86)
    assert task.what_if("task", recall=0.5, retries=0).escalated.value == pytest.approx(0.1)


def test_more_retries_get_no_sure_credit_where_the_rest_may_always_fail():
    rows = [(n, 1, n >= 100, n >= 100) for n in range(1000)] + [(n, 2, n >= 50, n >= 50) for n in range(100)]
    task = hl.compose(table(*rows, columns="case attempt correct check_passed"))
    gain = hl.compare(task, task.what_if("task", retries=3)).correct
    assert (gain.value, gain.low) == (None, 0)
    assert 0.05 * (1 - 0.5**2) < gain.high < 0.06


def test_a_fatal_verdict_is_not_retried_and_a_logging_check_escalates_nothing():
    rows = [(n, n > 1, n > 1, n == 0) for n in range(10)]
    fatal = hl.compose(table(*rows, columns="case correct check_passed fatal"))
    assert fatal.what_if("task", retries=1, retry_accuracy=1).correct.value == pytest.approx(0.9)
    logging = hl.compose(
        table(*((*row[:3], "continue") for row in rows), columns="case correct check_passed on_fail")
    )
    assert logging.what_if("task", retries=1, retry_accuracy=0.5).silent_wrong.value == pytest.approx(0.1)


def test_rejections_with_no_grade_may_be_false_alarms():
    rows = [(n, None if n < 20 else True, n >= 20) for n in range(100)]
    gain = hl.compose(table(*rows, columns="case correct check_passed")).rank_fixes()["task", "prompt"].gain
    assert gain.value is None and gain.low <= 0 and gain.high > 0.1


def test_changes_to_one_step_add_up(task):
    twice = task.what_if("task", errors_removed=0.5).what_if("task", errors_removed=0.5, recall=0.9)
    assert values(twice) == pytest.approx(values(task.what_if("task", accuracy=0.95, recall=0.9)))
    assert twice.what_if("task", accuracy=0.7)["task"].accuracy.value == 0.7
    assert task.what_if("task", fallback=0.9).cost is None
    assert values(task.what_if("task", fallback=0.9).what_if("task", fallback=False)) == pytest.approx(
        values(task)
    )


def test_a_what_if_says_so_wherever_it_appears(task, tmp_path):
    changed = task.what_if("task", recall=0.9)
    views = [str(changed), changed._repr_html_(), str(changed["task"]), str(hl.compare(task, changed))]
    views += [hl.report(changed, tmp_path / "r.html").read_text("utf-8"), repr(changed)]
    assert all("what-if" in view for view in views)
    summary = changed.to_dict()
    assert (summary["steps"][0]["what_if"], summary["tags"]) == ({"recall": 0.9}, {})
    assert task["task"].recall.value == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("step", "change", "message"),
    [
        ("tusk", {"recall": 1}, "Did you mean 'task'"),
        ("task", {"recal": 1}, "Did you mean 'recall'"),
        ("task", {"recall": 90}, "from 0 to 1"),
        ("task", {"retries": 1.5}, "whole number"),
        ("task", {"retries": 10**6}, "at most 100"),
        ("task", {"fallback": True}, "its accuracy"),
        ("task", {"fallback_cost": 1}, "needs fallback"),
    ],
)
def test_bad_changes(task, step, change, message):
    with pytest.raises(hl.InputError, match=message):
        task.what_if(step, **change)


def test_whole_runs_of_several_steps_are_refused():
    rows = [("end_to_end", step, n, True) for step, n in product("ab", range(5))]
    with pytest.raises(hl.InputError, match="measure without end_to_end"):
        hl.compose(table(*rows, columns="mode step case correct")).rank_fixes()
    one = hl.compose(table(*rows[:5], columns="mode step case correct"))
    assert one.what_if("a", accuracy=0.5).correct.value == pytest.approx(0.5)


def test_merging_the_cases_of_a_large_set_keeps_its_figures(monkeypatch):
    attempts = simulated(2, 3000)

    def figures():
        task = hl.compose(attempts)
        changed = task.what_if("s1", recall=0.95)
        estimates = [
            changed.correct,
            changed.cost,
            changed["s1"].correct,
            hl.compare(task, changed).silent_wrong,
        ]
        return [one.value for one in estimates], [one.high - one.low for one in estimates]

    each_case = figures()
    monkeypatch.setattr("harnesslab.stats.sample.MOST_UNITS", 600)
    merged = figures()
    assert merged[0] == pytest.approx(each_case[0]) and merged[1] == pytest.approx(each_case[1], rel=0.07)


def test_a_what_if_is_paired_with_its_attempts_however_they_were_composed():
    attempts = textbook(hl.Assumed(0.8, recall=0.5, retries=1, retry_accuracy=0.5), 200)
    task = hl.compose(attempts)
    changed = task.what_if("task", misses_caught=0.5)
    expected = hl.compare(task, changed).correct.to_dict()
    assert hl.compare(attempts, changed).correct.to_dict() == expected and expected["low"] > 0


def test_a_log_with_no_grades_still_gives_what_needs_none():
    rows = [(case, 1, case > 2) for case in range(10)] + [(case, 2, True) for case in range(3)]
    log = pd.DataFrame(rows, columns=["case", "attempt", "check_passed"]).assign(correct=None, cost=0.01)
    changed = hl.compose(hl.read_attempts(log)).what_if("task", retries=0)
    assert (changed.escalated.value, changed.calls.value, changed.cost.value) == pytest.approx((0.3, 1, 0.01))
    assert changed.correct.value is None
