import json
from math import comb

import pandas as pd
import pytest

import harnesslab as hl
from support import outside, scored, table

EPISODES = "case attempt correct check_passed max_attempts"


def values(task):
    return [task.correct.value, task.silent_wrong.value, task.escalated.value]


def test_episodes_are_counted():
    rows = [(n, 1, 1, 1, 2) for n in range(5)]
    rows += [("missed", 1, 0, 1, 2), ("alarm", 1, 1, 0, 2), ("alarm", 2, 1, 1, 2)]
    for case, right, passed in (("mended", 1, 1), ("slipped", 0, 1), ("stuck", 0, 0)):
        rows += [(case, 1, 0, 0, 2), (case, 2, right, passed, 2)]
    task = hl.compose(table(*rows, columns=EPISODES))
    step = task["task"]
    assert values(task) == pytest.approx([0.7, 0.2, 0.1])
    rates = (step.accuracy, step.recall, step.false_alarm, step.retry_accuracy, step.retry_pass_rate)
    assert [(one.count, one.total) for one in rates] == [(6, 10), (3, 4), (1, 6), (1, 3), (3, 4)]
    assert [one.value for one in rates] == pytest.approx([0.6, 0.75, 1 / 6, 1 / 3, 0.75])
    assert (task.calls.value, task.cost, task.known_cost) == (1.4, None, None)


def test_nothing_failed_so_recall_is_not_measured():
    task = hl.compose(table(*((n, 1, 1) for n in range(30)), columns="case correct check_passed"))
    assert task.correct.low < 0.9
    assert task.escalated.high > 0.1
    assert task.to_dict()["steps"][0]["recall"] is None
    assert "not measured" in str(task)


@pytest.mark.parametrize("logged_as", [None, 0])
def test_timeouts_are_neither_right_nor_wrong(logged_as):
    rows = [(n, n < 12, None) for n in range(15)] + [(n, logged_as, "timeout") for n in range(15, 20)]
    task = hl.compose(table(*rows, columns="case correct error"))
    assert (task.correct.value, task["task"].accuracy.total, task.errors) == (0.8, 15, 5)
    assert task.correct.low == hl.compose(scored(12, 20)).correct.low
    assert task.correct.high == hl.compose(scored(17, 20)).correct.high
    assert "15 of 20 graded; 5 errors" in str(task)


def test_a_lost_retry_is_filled_in_from_other_rejections():
    rows = [(n, 1, 1, 1, 2) for n in range(6)] + [(case, 1, 0, 0, 2) for case in "abcd"]
    rows += [("a", 2, 1, 1, 2), ("b", 2, 0, 0, 2)]
    task = hl.compose(table(*rows, columns=EPISODES))
    assert values(task) == pytest.approx([0.8, 0, 0.2])  # Dropping the two would give 7 of 8.
    assert (task.errors, task["task"].accuracy.value, task.calls.value) == (2, 0.6, 1.4)


def test_with_nothing_to_fill_in_from_there_are_only_bounds():
    task = hl.compose(table(("a", 1, 1, 1, 2), ("b", 1, 0, 0, 2), columns=EPISODES))
    assert task.correct.value is None
    assert (task.correct.low < 0.1, task.correct.high) == (True, 1)
    json.dumps(task.to_dict(), allow_nan=False)


def test_without_a_policy_the_last_row_ends_the_episode():
    task = hl.compose(table(("a", 1, 1), ("b", 0, 0), columns="case correct check_passed"))
    assert (values(task), task.errors) == ([0.5, 0, 0.5], 0)


def test_a_check_that_only_logs_protects_nobody():
    rows = [("a", 0, 0, "continue"), ("b", 1, 0, "continue")]
    task = hl.compose(table(*rows, columns="case correct check_passed on_fail"))
    assert (values(task), task.escalated.high, task["task"].recall.value) == ([0.5, 0.5, 0], 0, 1)


def test_a_failed_send_in_a_log_is_not_a_retry():
    rows = [("a", 1, None, None, "429"), ("a", 2, 1, 1, None), ("b", 1, 1, 1, None)]
    step = hl.compose(table(*rows, columns="case attempt correct check_passed error")).steps[0]
    assert (step.accuracy.count, step.errors, step.retry_pass_rate) == (2, 0, None)


def test_probes_are_no_part_of_outcomes_or_spending():
    rows = [("a", 1, None, 0, 0, 0, 1), ("a", 2, "feedback", 0, 0, 0, 1), ("a", 2, "blind", 1, 1, 1, 50)]
    task = hl.compose(table(*rows, columns="case attempt arm probe correct check_passed cost"))
    assert (values(task), task.calls.value, task.cost.value) == ([0, 0, 1], 2, 2)
    assert (task["task"].retry_accuracy.value, task["task"].blind_accuracy.value) == (0, 1)


def test_shared_cases_are_multiplied_case_by_case():
    steps = [scored(8, 10, name) for name in "ab"]
    shared, separate = hl.compose(steps), hl.compose(steps, shared_cases=False)
    assert (shared.correct.value, shared.correct_bounds) == (0.8, None)
    assert separate.correct.value == pytest.approx(0.64)
    assert separate.correct_bounds == pytest.approx((0.6, 0.8))
    assert "independently" in str(separate)
    assert hl.compose([steps[0], scored(8, 10, "b", prefix="other")]).correct.value == pytest.approx(0.64)


def test_sets_that_overlap_in_part_use_every_case():
    task = hl.compose([scored(15, 20, "a"), scored(5, 10, "b")])
    assert (task.correct.value, task["a"].cases) == (0.75 * 0.5, 20)


def test_a_log_that_stops_at_failures_keeps_those_tasks():
    first = [("a", n, n < 6, n < 8 or None) if n < 8 else ("a", n, 0, 0) for n in range(10)]
    second = [("b", n, n != 0, 1) for n in range(8)]
    task = hl.compose(table(*first, *second, columns="step case correct check_passed"))
    assert values(task) == pytest.approx([0.5, 0.3, 0.2])
    assert task.calls.value == 1.8


def test_an_escalation_saves_the_later_steps_calls_in_any_grouping():
    columns = "step case correct check_passed cost"
    first = table(("a", 1, 1, 1, 1), ("a", 2, 0, 0, 1), columns=columns)
    third = table(("c", 1, 1, 1, 100), ("c", 2, 1, 1, 900), columns=columns)
    second = table(("b", "x", 1, 1, 10), ("b", "y", 0, 0, 10), columns=columns)
    assert hl.compose([first, second, third], shared_cases=True).cost.value == 1 + 0.5 * 10 + 0.5 * 0.5 * 100
    mixed = hl.compose([first, hl.Assumed(0.5, recall=1), third], shared_cases=True)
    assert (mixed.calls.value, mixed.correct.value, mixed.cost) == (1.75, 0.25, None)


def test_one_unknown_cost_makes_the_task_s_unknown():
    summary = hl.compose(table(("a", 1, 0.5), ("b", 1, None), columns="case correct cost")).to_dict()["task"]
    assert (summary["cost"], summary["known_cost"]) == (None, 0.5)


def test_weights_stand_for_cases_left_unlabelled():
    rows = [("a", 1, 9), ("b", 0, 1), *((n, None, None) for n in range(8))]
    task = hl.compose(table(*rows, columns="case correct weight"))
    assert (task.correct.value, task["task"].accuracy.value, task.errors) == (0.9, 0.9, 0)


def test_variants_and_modes_are_never_pooled():
    both = table(("old", "a", 0), ("new", "a", 1), columns="variant case correct")
    with pytest.raises(hl.InputError, match="several variants: new, old"):
        hl.compose(both)
    with pytest.raises(hl.InputError, match="Did you mean 'new'"):
        hl.compose(both, variant="neww")
    assert hl.compose(both, variant="new").correct.value == 1
    task = hl.compose(table(("isolated", "a", 0), ("end_to_end", "a", 1), columns="mode case correct"))
    assert (task.predicted.correct.value, task.correct.value) == (0, 1)
    with pytest.raises(hl.InputError, match="some have none"):
        hl.compose(table((None, "a", 0), ("end_to_end", "a", 1), columns="mode case correct"))


@pytest.mark.parametrize("bad", [[], "results.csv", pd.DataFrame(), [0.95], None])
def test_compose_says_what_it_takes(bad):
    with pytest.raises(hl.InputError, match="compose takes"):
        hl.compose(bad)


def test_pass_k_follows_its_formula_with_unequal_repeats():
    cases = {"a": (3, 4), "b": (1, 3), "c": (5, 5)}
    rows = [(case, n, n < x) for case, (x, total) in cases.items() for n in range(total)]
    step = hl.compose(table(*rows, columns="case repeat correct")).steps[0]
    assert list(step.pass_hat_k) == [1, 2, 3]
    for k in (1, 2, 3):
        assert step.pass_hat_k[k].value == pytest.approx(
            sum(comb(x, k) / comb(r, k) for x, r in cases.values()) / 3
        )
        assert step.pass_at_k[k].value == pytest.approx(
            1 - sum(comb(r - x, k) / comb(r, k) for x, r in cases.values()) / 3
        )


@pytest.mark.parametrize(
    ("first", "mended", "verdict"), [(160, 4, "worse"), (160, 32, "cannot_tell"), (40, 150, "better")]
)
def test_retry_verdict(first, mended, verdict):
    rows = [(n, 1, n < first, n < first, 2) for n in range(200)]
    rows += [(n, 2, n < first + mended, 1, 2) for n in range(first, 200)]
    assert hl.compose(table(*rows, columns=EPISODES)).steps[0].retry_verdict == verdict


def test_published_pass_k_of_tau_bench():
    names = {"case": "task_id", "repeat": "trial", "correct": "reward"}
    step = hl.compose(hl.read_attempts(outside("tau_bench_airline/trials.csv"), columns=names)).steps[0]
    assert [round(one.value, 3) for one in step.pass_hat_k.values()] == [0.42, 0.273, 0.22, 0.2]


def test_humaneval_retries_with_ungraded_middle_attempts():
    task = hl.compose(hl.read_attempts(outside("humaneval_retries/attempts.csv")))
    step = task.steps[0]
    assert values(task) == pytest.approx([665 / 820, 41 / 820, 114 / 820])
    rates = [step.accuracy, step.recall, step.false_alarm, step.retry_pass_rate]
    assert [one.value for one in rates] == pytest.approx([617 / 820, 174 / 203, 10 / 617, 38 / 184])
    assert (round(task.calls.value, 3), step.errors) == (2.583, 0)
    assert (step.retry_accuracy.value, step.retry_verdict, step.retry_basis) == (None, "worse", "pass rate")
    # The accuracy that its authors published ignores the last verdict.
    ignoring = hl.compose(hl.read_attempts(task.attempts.frame.assign(on_fail="continue")))
    assert round(ignoring.correct.value, 4) == 0.8207


def test_one_lost_row_does_not_hide_a_log_s_escalations():
    rows = [("a", n, n < 70, n < 70) for n in range(100)] + [("b", n, 1, 1) for n in range(1, 70)]
    task = hl.compose(table(*rows, columns="step case correct check_passed"))
    assert (values(task), task.errors) == (pytest.approx([0.7, 0, 0.3]), 0)


def test_an_error_column_that_holds_a_rejection_s_reason():
    rows = [("a", 1, 1, 1, None), ("b", 1, 0, 0, "ValidationError"), ("b", 2, 1, 1, None)]
    task = hl.compose(table(*rows, columns="case attempt correct check_passed error"))
    assert (task["task"].accuracy.value, task.calls.value, task.errors) == (0.5, 1.5, 0)


def test_timeouts_scored_as_zero_in_a_log_with_a_check():
    rows = [(n, n < 12, 1, None) for n in range(15)] + [(n, 0, None, "timeout") for n in range(15, 20)]
    task = hl.compose(table(*rows, columns="case correct check_passed error"))
    assert (task["task"].accuracy.value, task.correct.value, task.errors) == (0.8, 0.8, 5)


def test_a_variant_that_lacks_a_step_says_so():
    rows = [("v1", "a", "c", 1), ("v2", "a", "c", 1), ("v1", "b", "c", 0)]
    task = hl.compose(table(*rows, columns="variant step case correct"), variant="v2")
    assert "The variant 'v2' has no step 'b', which others have." in task.notes


def test_in_whole_runs_the_failures_so_far_never_fall():
    grades = {"kept": (0, 1, 0), "repaired": (0, 1, 1), "late": (1, 1, 0), "clean": (1, 1, 1)}
    rows = [
        (case, step, right, "end_to_end", step == "c")
        for case, own in grades.items()
        for step, right in zip("abc", own, strict=True)
    ]
    task = hl.compose(table(*rows, columns="case step correct mode result"))
    assert [chain.silent_wrong.value for chain in task.so_far.values()] == [0.25, 0.25, 0.5]


def test_failures_so_far_leave_open_a_mistake_whose_task_has_no_known_end():
    rows = [(n, "a", n > 9, None, False) for n in range(40)]
    rows += [
        (n, "b", None, "provider failed", True) if n < 10 else (n, "b", True, None, True) for n in range(40)
    ]
    task = hl.compose(
        table(*((*row, "end_to_end") for row in rows), columns="case step correct error result mode")
    )
    assert task.so_far["a"].silent_wrong.low == 0 < 0.25 < task.so_far["a"].silent_wrong.high


def test_a_log_with_no_limit_on_attempts_works():
    rows = [("a", 1, 0, 0, 2**31 - 1), ("a", 2, 1, 1, 2**31 - 1)]
    task = hl.compose(table(*rows, columns="case attempt correct check_passed max_attempts"))
    assert task["task"].data.max_attempts == 100  # Checked first, since the report would ask for 16 GB.
    assert task.correct.value == 1 and hl.report(task, "r.html").exists()
