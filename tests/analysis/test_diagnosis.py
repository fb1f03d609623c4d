"""Retry diagnosis, on simulated models whose faults are known."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, fisher_exact

import harnesslab as hl
from harnesslab.stats.exact import sign_flip
from support import echo_cases, measure, outside, said, table

FORKED = "case attempt arm probe correct check_passed"


def forked(first_right, outcomes, alarms=0):
    """`outcomes` counts the failed cases by whether their (feedback, blind) retries are right."""
    rows = [(f"ok{n}", 1, None, 0, 1, 1) for n in range(first_right)]
    pairs = [(0, *pair) for pair, count in outcomes.items() for _ in range(count)] + [(1, 0, 1)] * alarms
    for n, (first, retry, blind) in enumerate(pairs):
        rows += [(f"c{n:02}", 1, None, 0, first, 0), (f"c{n:02}", 2, "feedback", 0, retry, retry)]
        rows += [(f"c{n:02}", 2, "blind", 1, blind, blind)]
    return hl.compose(table(*rows, columns=FORKED)).steps[0].diagnosis


def flat(result):
    return " ".join(str(result).split())


@pytest.mark.parametrize(
    ("outcomes", "findings", "advice"),
    [
        ({(0, 0): 18, (1, 1): 2}, ["hard_inputs"], "send such cases to a person"),
        ({(0, 0): 3, (0, 1): 14, (1, 1): 3}, ["repeats_mistake"], "retry blind"),
        ({(1, 0): 15, (0, 0): 4, (1, 1): 1}, ["hard_inputs", "feedback_helps"], "The feedback helps"),
        ({(1, 1): 13, (0, 1): 3, (1, 0): 3, (0, 0): 1}, [], "cannot tell yet"),
    ],
)
def test_each_cause_gets_its_advice(outcomes, findings, advice):
    found = forked(80, outcomes)
    assert (found.findings, found.verdict) == (findings, [*findings, "cannot_tell"][0])
    assert advice in flat(found)
    assert "independent" not in flat(found)
    assert len(found.hard_cases) == outcomes[0, 0]


def test_the_tests_agree_with_scipy_and_leave_false_alarms_out():
    found = forked(76, {(0, 1): 7, (1, 0): 1, (0, 0): 10, (1, 1): 2}, alarms=4)
    assert found.hard_inputs_p == pytest.approx(
        fisher_exact([[80, 20], [9, 11]], alternative="greater").pvalue
    )
    assert (found.fork.pairs, found.fork.p) == (20, pytest.approx(binomtest(1, 8).pvalue))
    assert found.retry.difference.value == pytest.approx(3 / 20 - 0.8)


@given(st.lists(st.integers(-4, 4), max_size=8))
def test_the_sign_flip_test_equals_an_enumeration(differences):
    sums = [abs(np.dot(signs, differences)) for signs in product((1, -1), repeat=len(differences))]
    wanted = np.mean(np.array(sums) >= abs(sum(differences)))
    assert sign_flip(np.array(differences, dtype=float)) == pytest.approx(wanted)


def test_many_repeats_of_one_case_are_one_piece_of_evidence_on_feedback():
    rows = [
        ("a", repeat, *row)
        for repeat in range(30)
        for row in [(1, None, 0, 0, 0), (2, "feedback", 0, 1, 1), (2, "blind", 1, 0, 0)]
    ]
    found = hl.compose(table(*rows, columns=FORKED.replace("case", "case repeat"))).steps[0].diagnosis
    assert (found.fork.retry_only, found.fork.p) == (30, 1)


def test_a_model_that_clings_to_its_answer_is_found_through_the_real_runner(server):
    seen = set()

    def answer(body):
        text, is_new = said(body), said(body) not in seen
        seen.add(text)
        return "no" if len(body["messages"]) > 1 or (is_new and text.endswith(("1", "2"))) else text

    server.answer = answer
    step = hl.Step("s", hl.Prompt("{text}"), check=lambda output, inputs: output != "no", retries=1)
    task = hl.compose(measure(step, echo_cases(50), model=server.model(), blind=True))
    assert (
        task["s"].diagnosis.verdict == task.to_dict()["steps"][0]["diagnosis"]["verdict"] == "repeats_mistake"
    )
    assert "retry blind" in flat(task)


def simulated(cases=300, repeats=1, retries=2, **model):
    step = hl.Step(
        "s", hl.Prompt("{text}"), check=lambda o, i: o[:3] != "not", retries=retries, retry="blind"
    )
    model = hl.testing.SimulatedModel(0.7, **model)
    return hl.compose(measure(step, echo_cases(cases), model=model, repeats=repeats))["s"].diagnosis


@pytest.mark.parametrize(("always_fail", "verdict"), [(0, "cannot_tell"), (0.2, "hard_inputs")])
def test_planted_hard_cases_and_the_curve(always_fail, verdict):
    found = simulated(always_fail=always_fail)
    assert (found.verdict, found.fork, "Simulated" in str(found)) == (verdict, None, True)

    def truth(attempts):
        return (1 - always_fail) * (1 - (1 - 0.7 / (1 - always_fail)) ** attempts)

    assert not any(one.excludes(truth(k)) for k, one in found.curve.observed.items())
    least, most = found.curve.bracket(6)
    assert least.low < truth(6) < most.high
    assert found.curve.observed[3].excludes(found.curve.independent(3)) == bool(always_fail)


def test_the_bracket_goes_on_at_the_last_recovery_rate():
    curve = forked(80, {(1, 1): 5, (0, 0): 15}).curve
    assert [one.value for one in curve.observed.values()] == [0.8, 0.85]
    assert [one.value for one in curve.bracket(4)] == pytest.approx([0.85, 1 - 0.2 * 0.75**3])
    assert curve.independent(4) == pytest.approx(1 - 0.2**4)
    # No recovery in 3 does not show that there is none to come.
    assert forked(7, {(0, 0): 3}).curve.bracket(5)[1].high > 0.95


def test_the_chart_shows_the_curve_and_its_source():
    found = simulated(40)
    figure = found.plot(more=2)
    observed, hoped = figure.axes[0].lines
    assert list(observed.get_ydata()) == [100 * one.value for one in found.curve.observed.values()]
    assert (list(hoped.get_xdata()), "Simulated" in figure.get_supxlabel()) == ([1, 2, 3, 4, 5], True)


@pytest.mark.parametrize(
    ("columns", "rows"),
    [
        ("case correct", [("a", 1), ("b", 0)]),
        ("case correct check_passed", [("a", 1, 1), ("b", 1, 1)]),
        ("case correct check_passed max_attempts", [("a", 1, 1, 2), ("b", 0, 0, 2)]),
        ("case correct", [("a", None)]),
    ],
)
def test_with_no_retry_to_go_by_it_says_so(columns, rows):
    found = hl.compose(table(*rows, columns=columns)).steps[0].diagnosis
    assert (found.verdict, "cannot tell yet" in flat(found)) == ("cannot_tell", True)
    assert found.plot().encoded("png")


def test_repeats_stand_in_for_blind_retries_unless_upstream_outputs_vary():
    rows = pd.DataFrame(product("ab", range(40), (1, 2)), columns=["step", "case", "repeat"])
    rows["correct"] = rows["case"] >= 10
    alone, whole = (
        hl.compose(hl.read_attempts(rows.assign(mode=mode))) for mode in ("isolated", "end_to_end")
    )
    assert (alone["b"].diagnosis.verdict, alone["b"].diagnosis.blind.second.total) == ("hard_inputs", 10)
    assert whole["b"].diagnosis.blind is None


def test_humaneval_s_retries_are_judged_by_the_check_and_its_inputs_are_hard():
    found = hl.compose(hl.read_attempts(outside("humaneval_retries/attempts.csv"))).steps[0].diagnosis
    assert (found.retry.basis, found.retry.first.count, found.retry.second.count) == ("pass rate", 636, 38)
    assert "hard_inputs" in found.findings
    assert [found.curve.observed[k].value for k in (1, 11)] == pytest.approx([607 / 820, 665 / 820])


def test_good_retries_alone_do_not_show_that_the_feedback_helps():
    rows = [(n, 1, n >= 200, 1) for n in range(440)] + [(n, 1, 0, 0) for n in range(440, 500)]
    rows += [(n, 2, n < 482, 1) for n in range(440, 500)]
    found = hl.compose(table(*rows, columns="case attempt correct check_passed")).steps[0].diagnosis
    assert (found.retry_verdict, found.verdict, "blind=True" in flat(found)) == (
        "better",
        "cannot_tell",
        True,
    )


def test_weights_that_undo_a_lopsided_sample_undo_its_findings():
    # Independent attempts at 80%. All the cases whose retry failed were labelled, and a tenth of the rest.
    rows = [(f"ok{n}", 1, None, 0, 1, 1, 10) for n in range(400)]
    for retry, count, weight in ((1, 80, 10), (0, 200, 1)):
        for case, blind in ((f"c{retry}-{n}", n % 5 > 0) for n in range(count)):
            rows += [(case, 1, None, 0, 0, 0, weight), (case, 2, "feedback", 0, retry, retry, weight)]
            rows += [(case, 2, "blind", 1, blind, blind, weight)]
    assert hl.compose(table(*rows, columns=f"{FORKED} weight")).steps[0].diagnosis.findings == []
    unweighted = table(*(row[:-1] for row in rows), columns=FORKED)
    assert hl.compose(unweighted).steps[0].diagnosis.verdict == "repeats_mistake"


def test_one_missing_grade_does_not_let_passing_the_check_count_as_success():
    frame = forked(140, {(0, 1): 36, (0, 0): 24}).step.frame.query("~probe")
    blind = frame[frame["attempt"] == 2].assign(arm="blind", probe=True)
    blind["correct"] = blind["check_passed"] = np.arange(60) < 36
    frame = frame.assign(check_passed=frame["check_passed"] | (frame["attempt"] == 2))
    frame.loc[blind.index[0], ["correct", "check_passed"]] = pd.NA, False
    found = hl.compose(hl.read_attempts(pd.concat([frame, blind]))).steps[0].diagnosis
    assert (found.verdict, found.fork.basis, found.retry_verdict) == ("repeats_mistake", "success", "worse")


def test_a_log_that_grades_only_last_attempts_goes_by_the_check():
    rows = [(n, 1, 1, 1) for n in range(200)] + [(n, 1, None, 0) for n in range(200, 300)]
    rows += [(n, 2, n < 210, n < 210) for n in range(200, 300)]
    step = hl.compose(table(*rows, columns="case attempt correct check_passed")).steps[0]
    assert (step.retry_verdict, step.retry_basis) == ("worse", "pass rate")


def test_a_probe_that_timed_out_is_not_a_wrong_answer():
    rows = [
        ("a", 1, None, 0, 0, 0, None),
        ("a", 2, "feedback", 0, 1, 1, None),
        ("a", 2, "blind", 1, 0, 0, "timeout"),
    ]
    step = hl.compose(table(*rows, columns=f"{FORKED} error")).steps[0]
    assert (step.blind_accuracy.total, step.diagnosis.fork) == (0, None)


def test_fatal_rejections_are_never_retried_on_paper():
    rows = [(n, 1, n < 64, n < 64, 64 <= n < 84) for n in range(100)]
    rows += [(n, 2, n < 96, n < 96, 0) for n in range(84, 100)]
    curve = (
        hl.compose(table(*rows, columns="case attempt correct check_passed fatal")).steps[0].diagnosis.curve
    )
    assert [curve.independent(2), curve.bracket(50)[1].value] == pytest.approx([0.64 * 1.16, 0.8])
