"""Branches, loops and cascades, against counts made by hand."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import harnesslab as hl
from harnesslab.cli import main


def routed(*, skip_rows=True):
    """100 tickets. The router is wrong on 4; of 20 refunds 8 are wrong, and of 80 faults 10."""
    rows = []
    for n in range(100):
        branch, other = ("refund", "tech") if n < 20 else ("tech", "refund")
        is_wrong = n < 8 or 20 <= n < 30
        by_step = {branch: {"correct": not is_wrong, "calls": 2 if n < 20 else 1, "cost": 0.01}}
        by_step[other] = {"skipped": True} if skip_rows else None
        rows.append({"step": "route", "case": f"t{n}", "correct": n < 96, "calls": 1, "cost": 0.001})
        rows += [
            {"step": step, "case": f"t{n}", **by_step[step]} for step in ("refund", "tech") if by_step[step]
        ]
    return pd.DataFrame(rows)


@pytest.mark.parametrize(
    ("mode", "skip_rows"), [(None, True), ("isolated", True), ("end_to_end", True), ("end_to_end", False)]
)
def test_a_task_is_judged_by_the_branch_that_it_takes(mode, skip_rows):
    task = hl.compose(hl.read_attempts(routed(skip_rows=skip_rows), mode=mode))
    assert (task.correct.value, task.calls.value, task.cost.value) == pytest.approx((0.78, 2.2, 0.011))
    assert (task.correct.low, task.correct.high) == pytest.approx((0.6861, 0.8567), abs=1e-4)
    refund = task["refund"]
    assert (refund.cases, refund.accuracy.count, refund.accuracy.total) == (20, 12, 20)
    assert (refund.reached.value, refund.reached.low) == pytest.approx((0.2, 0.1267), abs=1e-4)
    assert task["route"].reached.value == 1
    assert "in 20% of tasks" in task._repr_html_() and "Model calls a task" in str(task)
    assert task.to_dict()["steps"][1]["reached"]["value"] == pytest.approx(0.2)


@pytest.mark.parametrize("mode", [None, "isolated"])
def test_branches_with_no_skipped_rows_are_never_multiplied_as_a_chain(mode):
    with pytest.raises(hl.InputError, match="skipped=1"):
        hl.compose(hl.read_attempts(routed(skip_rows=False), mode=mode))


def test_fixes_are_weighed_by_the_share_that_reaches_a_step():
    task = hl.compose(hl.read_attempts(routed(), mode="isolated"))
    ranking = task.rank_fixes()
    gains = {step: ranking[step, "prompt"].gain.value for step in ("route", "refund", "tech")}
    assert gains == pytest.approx({"route": 0.02, "refund": 0.04, "tech": 0.05})
    assert "“tech”: it ends correct" in str(task)
    perfect = task.what_if("refund", accuracy=1)
    assert (perfect.correct.value, perfect["refund"].reached.value) == pytest.approx((0.86, 0.2))
    checked = task.what_if("refund", recall=1, retries=1, retry_accuracy=1)
    assert (checked.correct.value, checked.calls.value) == pytest.approx((0.86, 2.2 + 0.08 * 2))
    assert hl.plan.cheapest(task, 0.5).cheapest.cost.value == pytest.approx(0.011)


def test_an_escalation_keeps_tasks_from_later_steps():
    frame = routed()
    frame["check_passed"] = np.where(frame["step"] == "route", ~frame["case"].isin(["t0", "t1"]), None)
    assert hl.compose(hl.read_attempts(frame, mode="isolated"))["refund"].reached.value == pytest.approx(0.18)


def test_a_wrong_route_is_not_the_branch_s_mistake():
    frame = routed()
    sent_wrong = (frame["step"] == "tech") & frame["case"].isin(["t96", "t97", "t98", "t99"])
    frame.loc[sent_wrong, ["correct", "misrouted"]] = False, True
    task = hl.compose(hl.read_attempts(frame, mode="end_to_end"), results=["refund", "tech"])
    assert task.correct.value == pytest.approx(0.78)
    assert (task["tech"].accuracy.count, task["tech"].accuracy.total) == (66, 76)
    assert task.design.first_failures()["route"] == pytest.approx(4 / 22)
    assert "4 tasks that took a wrong route" in str(task)


@pytest.mark.parametrize("mode", ["isolated", "end_to_end"])
def test_a_step_that_no_case_reaches(mode, tmp_path):
    frame = routed()
    task = hl.compose(hl.read_attempts(frame[frame["case"].str[1:].astype(int) >= 20], mode=mode))
    assert (task.correct.value, task["refund"].reached.value) == pytest.approx((66 / 80, 0))
    assert task["refund"].accuracy is None and task["refund"].reached.high > 0.04
    assert "nan" not in (str(task) + json.dumps(task.to_dict())).lower()
    assert "no case" in hl.report(task, tmp_path / "report.html").read_text("utf-8")
    assert hl.compare(task, task).verdict == "cannot_tell"


def test_assumed_branches_exclude_each_other():
    refund = hl.Assumed(0.6, recall=0.5, reached=0.3, cost=1, name="refund")
    task = hl.compose([hl.Assumed(0.9, cost=0), refund, hl.Assumed(0.8, reached=0.7, cost=2)])
    assert task.correct.value == pytest.approx(0.9 * (0.3 * 0.6 + 0.7 * 0.8))
    assert (task.escalated.value, task.calls.value, task.cost.value) == pytest.approx((0.06, 2, 1.7))
    assert [step.reached.value for step in task.steps] == pytest.approx([1, 0.3, 0.7])
    assert task.rank_fixes()["refund", "prompt"].gain.value == pytest.approx(0.9 * 0.3 * 0.2)
    assert hl.plan.cheapest(task, 0.5).cheapest.correct.value == pytest.approx(task.correct.value)


def cascade(*, skip_rows):
    """The small model is rejected on 30 of 100 and silently wrong on 2. The large one fixes 27."""
    rows = []
    for n in range(100):
        rows.append({"step": "small", "case": n, "correct": n >= 32, "check_passed": n >= 30})
        if n < 30 or skip_rows:
            rows.append({"step": "large", "case": n} | ({"correct": n >= 3} if n < 30 else {"skipped": True}))
    return pd.DataFrame(rows)


@pytest.mark.parametrize("skip_rows", [True, False])
def test_a_cascade_is_read_as_whole_tasks(skip_rows):
    task = hl.compose(hl.read_attempts(cascade(skip_rows=skip_rows)))
    assert (task.correct.value, task.escalated.value, task.calls.value) == pytest.approx((0.95, 0, 1.3))
    assert task["large"].reached.value == pytest.approx(0.3)
    assert "broke off" not in str(task)
    assert "small: sent to a person" not in hl.report(task, "report.html").read_text("utf-8")


LOOP = pd.DataFrame(
    [
        ("a", "draft", 1, True, True),
        ("a", "review", 1, True, True),
        ("a", "send", 1, True, None),
        ("b", "draft", 1, False, True),
        ("b", "review", 1, True, False),
        ("b", "draft", 2, True, True),
        ("b", "review", 2, True, True),
        ("b", "send", 1, True, None),
        ("c", "draft", 1, True, True),
        ("c", "review", 1, True, False),
        ("c", "draft", 2, False, True),
        ("c", "review", 2, True, True),
        ("c", "send", 1, True, None),
        ("d", "draft", 1, False, True),
        ("d", "review", 1, True, False),
        ("d", "draft", 2, False, False),
    ],
    columns=["case", "step", "visit", "correct", "check_passed"],
).assign(cost=0.5, tags=lambda rows: np.where(rows["case"] < "c", "easy", "hard"))


@pytest.mark.parametrize("order", [["case"], ["visit", "case"]])
def test_a_loop_is_judged_on_its_last_visit_and_costs_all_of_them(order, tmp_path):
    task = hl.compose(hl.read_attempts(LOOP.sort_values(order, kind="stable")))
    assert (task.correct.value, task.silent_wrong.value, task.escalated.value) == (0.5, 0.25, 0.25)
    assert (task.calls.value, task.cost.value) == (len(LOOP) / 4, len(LOOP) / 8)
    assert (task["draft"].accuracy.count, task["draft"].accuracy.total) == (2, 4)
    assert (task.by_tag["easy"].correct.value, task.by_tag["hard"].correct.value) == (1, 0)
    assert "last visit" in hl.report(task, tmp_path / "report.html").read_text("utf-8")
    worse = LOOP.assign(correct=LOOP["correct"] & (LOOP["visit"] == 1))
    assert hl.compare(task, hl.read_attempts(worse)).broken["case"].tolist() == ["b"]


def test_results_name_the_steps_that_a_task_is_judged_by(tmp_path):
    task = hl.compose(hl.read_attempts(LOOP), results=["send"])
    assert (task.correct.value, task.results) == (0.75, ["send"])
    assert "judged by “send”" in str(task)
    LOOP.to_csv(file := tmp_path / "log.csv", index=False)
    printed = CliRunner().invoke(main, ["analyze", str(file), "--result", "send", "--json"]).output
    assert json.loads(printed)["task"]["correct"]["value"] == 0.75
    with pytest.raises(hl.InputError, match="sned"):
        hl.compose(hl.read_attempts(LOOP), results=["sned"])
    alone = hl.compose(hl.read_attempts(routed(), mode="isolated"), results=["tech"])
    assert alone.correct.value < alone.best_case.value


def test_a_route_that_needs_no_result_is_judged_by_its_router():
    frame = routed()
    task = hl.compose(hl.read_attempts(frame[frame["step"] != "tech"]), results=["refund"])
    assert (task.correct.value, task.errors) == (pytest.approx(0.88), 0)


@pytest.mark.parametrize("seed", range(8))
def test_any_log_of_branches_and_loops_keeps_its_calls_and_cost(seed):
    rng, rows = np.random.default_rng(seed), []
    for case in range(30):
        visits = dict.fromkeys("abcd", 0)
        for step in ["a", *rng.choice(list("abcd"), rng.integers(6))]:
            visits[step] += 1
            rows.append((case, step, visits[step], rng.random() < 0.8, rng.random() < 0.8, rng.random()))
    log = pd.DataFrame(rows, columns=["case", "step", "visit", "correct", "check_passed", "cost"])
    task = hl.compose(hl.read_attempts(log))
    assert (task.calls.value, task.cost.value) == pytest.approx((len(log) / 30, log["cost"].sum() / 30))
    assert task.correct.value + task.silent_wrong.value + task.escalated.value == pytest.approx(1)
    for step in task.steps:
        assert step.reached.value == pytest.approx(log[log["step"] == step.name]["case"].nunique() / 30)


def whole(text, **options):
    rows = [row.split() for row in text.split(";")]
    log = pd.DataFrame(rows, columns=["case", "step", "visit", "correct", "check_passed"]).replace("-", None)
    return hl.compose(hl.read_attempts(log, mode="end_to_end"), **options)


def test_the_order_of_a_task_s_rows_says_what_followed_a_rejection():
    revised = "a draft 1 1 -; a review 1 - 1; b draft 1 0 -; b review 1 - 0; b draft 2 1 -"
    assert whole(revised, results=["draft"]).correct.value == 1
    assert whole("x a 1 1 1; x b 1 1 1; y b 1 1 1; y a 1 0 0").escalated.value == 0.5
    assert whole("x a 1 0 0; x b 1 1 1; y b 1 0 0; y a 1 1 1").correct.value == 1


def test_an_ungraded_branch_after_a_wrong_route_borrows_no_successes():
    tasks = [f"{n} route 1 1 -; {n} a 1 1 -" for n in range(8)] + ["8 route 1 0 -; 8 a 1 - -"]
    task = whole(";".join(tasks), results=["a"])
    assert task.correct.value is None and task.correct.low < 0.6


def test_two_branches_are_no_sign_that_tasks_broke_off():
    assert "broke off" not in str(hl.compose(hl.read_attempts(routed(skip_rows=False), mode="end_to_end")))


def test_the_range_allows_that_an_assumed_branch_excludes_a_measured_one():
    number = np.arange(4000)
    log = pd.DataFrame({"case": number, "skipped": number % 2 == 0, "correct": number % 10 < 6})
    log["correct"] = log["correct"].where(~log["skipped"])
    task = hl.compose([hl.read_attempts(log), hl.Assumed(0.6, reached=0.5)])
    assert task.correct.low < 0.6 < task.correct.high and "optimistic" in str(task)
