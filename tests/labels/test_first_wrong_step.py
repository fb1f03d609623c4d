"""The workbook of failed tasks, and each step's share of the failures. All marks here are scripted."""

import csv
from collections import Counter
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.stats import beta, binomtest

import harnesslab as hl
from harnesslab.analysis.steps.first_wrong_step import FirstWrongStep, failed_tasks
from harnesslab.stats.outcomes import Outcomes
from harnesslab.stats.sample import Precision, Sample
from support import measure, table

STEPS = ["read", "plan", "write"]
MARK = "first wrong step"
BLAMED = ["read"] * 24 + ["plan"] * 12 + ["write"] * 4 + [None] * 20


def log(blamed=BLAMED, steps=STEPS, **columns):
    """A task for each entry, whose outputs are bad from that step on. Only the last step has a grade."""
    rows = []
    for n, first in enumerate(blamed):
        for position, step in enumerate(steps):
            is_bad = first in steps[: position + 1]
            row = {"case": f"c{n}", "step": step, "output": "bad" if is_bad else "good"}
            if position == 0:
                row["input"] = f"question {n}"
            if step == steps[-1]:
                row |= {"correct": None if first == "?" else not is_bad, "expected": "good"}
            rows.append(row | {name: values[n] for name, values in columns.items()})
    return hl.read_attempts(pd.DataFrame(rows), mode="end_to_end")


def rows_in(path):
    header, *rows = openpyxl.load_workbook(path).active.iter_rows(min_row=2, values_only=True)
    return [dict(zip(header, row, strict=True)) for row in rows]


def first_bad(row):
    return next(header.partition(". ")[2] for header, text in row.items() if text == "bad")


def marked(path, choose=first_bad):
    book = openpyxl.load_workbook(path)
    for line, row in enumerate(rows_in(path), start=3):
        book.active.cell(line, 2).value = choose(row)
    book.save(path)
    return path


def result_of(attempts, choose=first_bad, **options):
    path = marked(hl.labels.sample_failures(attempts, "f.xlsx", **options), choose)
    return hl.labels.first_wrong_step(attempts, path)


def limits(hits, total, level=0.95):
    return tuple(binomtest(hits, total).proportion_ci(level))


def words(result):
    return " ".join(str(result).split())


def test_the_shares_are_those_of_the_marks():
    result = result_of(log())
    for step, hits in zip(STEPS, (24, 12, 4), strict=True):
        share = result[step]
        assert (share.count, share.total) == (hits, 40)
        assert (share.value, share.low, share.high) == pytest.approx((hits / 40, *limits(hits, 40)))
    assert result.frame["value"].to_dict() == pytest.approx({"read": 0.6, "plan": 0.3, "write": 0.1})
    for text in (words(result), result._repr_html_()):
        assert "From 40 marked tasks of 40 failed" in text and "not what a fix would gain" in text
    narrower = hl.labels.first_wrong_step(log(), "f.xlsx", level=0.8)["read"]
    assert (narrower.low, narrower.high) == pytest.approx(limits(24, 40, 0.8))
    with pytest.raises(hl.InputError, match="Did you mean 'read'"):
        result["reed"]


def test_the_sample_is_of_failed_tasks_and_follows_the_seed():
    first, other = (
        [row["case"] for row in rows_in(hl.labels.sample_failures(log(), f"{seed}.xlsx", 15, seed))]
        for seed in (0, 1)
    )
    assert len(set(first)) == 15 and first != other
    assert {*first, *other} <= {f"c{n}" for n in range(40)}
    backwards = hl.Attempts(log().frame.sort_values("case", ascending=False, kind="stable"))
    assert [row["case"] for row in rows_in(hl.labels.sample_failures(backwards, "b.xlsx", 15))] == first


def test_a_measured_task_is_shown_whole():
    def is_short(output, inputs):
        return hl.Verdict(len(output) < 6, "too long")

    steps = [
        hl.Step("input", lambda inputs: inputs["text"].strip("!"), check=is_short, retries=1),
        hl.Step("extra", lambda inputs: "more", when=lambda inputs: False),
        hl.Step("shout", lambda inputs: inputs["input"].upper()),
    ]
    answers = {"fine": "FINE", "hi!": "HI!", "too long": "TOO LONG", "help": hl.ESCALATE}
    answers["help me please"] = hl.ESCALATE
    cases = [hl.Case(text, {"text": text}, answer) for text, answer in answers.items()]
    attempts = measure(hl.Pipeline(steps), cases, end_to_end=True)
    rows = {
        row["case"]: list(row.values())[2:8] for row in rows_in(hl.labels.sample_failures(attempts, "f.xlsx"))
    }
    assert rows.keys() == {"hi!", "too long", "help"}
    assert rows["hi!"] == ["hi!", "hi", "[skipped]", "HI", "HI!", "silently wrong"]
    assert rows["help"][3:] == ["HELP", "[it should go to a person]", "silently wrong"]
    assert rows["too long"][:4] == ["too long", "too long\n[rejected: too long]", "[not run]", "[not run]"]
    assert rows["too long"][5] == "sent to a person without need"
    with pytest.raises(hl.InputError, match="'shout' is marked, but this task did not run it"):
        hl.labels.first_wrong_step(attempts, marked("f.xlsx", lambda row: "shout"))
    result = hl.labels.first_wrong_step(attempts, marked("f.xlsx", lambda row: "input"))
    assert (result["input"].value, result["shout"].value) == (1, 0) and result["shout"].high > 0.5


def test_a_log_with_visits_and_gaps():
    attempts = table(
        ("a", "draft", 1, None, "one", None),
        ("a", "draft", 2, None, "two", None),
        ("a", "send", 1, "two", None, False),
        columns="case step visit input output correct",
    )
    [row] = rows_in(hl.labels.sample_failures(attempts, "f.xlsx"))
    assert list(row.values())[2:6] == [
        "[as “send” saw it]\ntwo",
        "[visit 1]\none\n\n[visit 2]\ntwo",
        "[no output]",
        "[not recorded]",
    ]


@pytest.mark.parametrize("unknown", ["Cannot tell", None])
def test_an_unknown_mark_widens_the_limits(unknown):
    result = result_of(log(), lambda row: unknown if row["task"] <= 10 else first_bad(row))
    hits = sum(row[MARK] == "read" for row in rows_in("f.xlsx"))
    share = result["read"]
    assert (share.value, share.low, share.high) == pytest.approx(
        (hits / 30, limits(hits, 40)[0], limits(hits + 10, 40)[1])
    )
    assert "Unknown: 10 tasks" in words(result) and result.marked == (40 if unknown else 30)


def test_with_no_step_marked_there_are_only_limits():
    share = result_of(log(), lambda row: "cannot tell")["read"]
    assert (share.value, share.low, share.high) == (None, 0, 1)
    with pytest.raises(hl.InputError, match="no task is marked yet"):
        result_of(log(), lambda row: None)


def test_a_task_with_no_known_ending_may_have_failed_anywhere():
    result = result_of(log(BLAMED + ["?"] * 8))
    share = result["read"]
    assert (share.value, share.low, share.high) == pytest.approx((0.6, limits(24, 48)[0], limits(32, 48)[1]))
    assert "8 tasks with no known ending" in words(result)


def test_unknown_endings_count_in_proportion_to_all_failures():
    """They are a fifth of the tasks that may have failed, however few of the others are marked."""
    share = result_of(log(["read"] * 400 + ["?"] * 100), tasks=100)["plan"]
    assert share.value == 0 and 0.2 < share.high < limits(25, 125)[1]


def test_marking_may_stop_and_the_rows_may_be_sorted_retyped_and_saved_as_csv():
    result = result_of(log(), lambda row: first_bad(row) if row["task"] <= 12 else None)
    rows = rows_in("f.xlsx")
    hits = sum(row[MARK] == "read" for row in rows)
    assert (result["read"].low, result["read"].high) == pytest.approx(limits(hits, 12))
    assert "From 12 marked tasks of 40 failed" in words(result) and "Unknown" not in words(result)
    typed = {"read": " READ ", "plan": "2. Plan", "write": "Write", None: ""}
    with Path("f.csv").open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, [*rows[0], "my notes"], delimiter=";")
        writer.writeheader()
        writer.writerows(row | {MARK: typed[row[MARK]]} for row in sorted(rows, key=lambda row: row["case"]))
    assert hl.labels.first_wrong_step(log(), "f.csv").frame.equals(result.frame)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda sheet: sheet.delete_rows(5), "task 3 was deleted"),
        (lambda sheet: sheet.delete_rows(12), "task 10 was deleted"),
        (lambda sheet: sheet.append([cell.value for cell in sheet[4]]), "row 13: this task is there twice"),
        (lambda sheet: sheet.cell(4, 2, "reed"), "row 4: 'reed' .* is no step. Did you mean 'read'"),
        (lambda sheet: sheet.cell(4, 1, "two"), "row 4: task 'two' is not a whole number"),
        (lambda sheet: sheet.delete_cols(2), "has lost its column 'first wrong step'"),
        (lambda sheet: sheet.cell(3, sheet.max_column, "2"), "needs a newer harnesslab"),
    ],
)
def test_a_spoiled_workbook_is_refused(change, cause):
    book = openpyxl.load_workbook(marked(hl.labels.sample_failures(log(), "f.xlsx", 10)))
    change(book.active)
    book.save("f.xlsx")
    with pytest.raises(hl.InputError, match=cause):
        hl.labels.first_wrong_step(log(), "f.xlsx")


@pytest.mark.parametrize("blamed", [[*BLAMED, "read"], BLAMED[::-1], ["write"] * 40])
def test_marks_belong_to_their_attempts(blamed):
    result_of(log())
    with pytest.raises(hl.InputError, match="drawn from other attempts"):
        hl.labels.first_wrong_step(log(blamed), "f.xlsx")


def test_marks_hold_for_the_attempts_as_saved():
    result = result_of(log())
    hl.write_attempts(log(), "attempts.csv")
    assert hl.labels.first_wrong_step(hl.read_attempts("attempts.csv"), "f.xlsx").frame.equals(result.frame)


def test_a_file_is_never_overwritten_nor_taken_for_another_kind():
    path = marked(hl.labels.sample_failures(log(), "f.xlsx", 10))
    labels = hl.labels.sample(log(), "labels.xlsx", 10)
    before = path.read_bytes(), labels.read_bytes()
    assert hl.labels.sample_failures(log(), path, 10) == path
    for arguments in [(log(), path, 11), (log(["write"] * 40), path, 10), (log(), labels, 10)]:
        with pytest.raises(hl.InputError, match="exists already"):
            hl.labels.sample_failures(*arguments)
    assert (path.read_bytes(), labels.read_bytes()) == before
    with pytest.raises(hl.InputError, match=r"not a sample from hl\.labels\.sample_failures"):
        hl.labels.first_wrong_step(log(), labels)
    with pytest.raises(hl.InputError, match=r"not a sample from hl\.labels\.sample,"):
        hl.labels.apply(log(), path)


def test_text_stays_text_and_any_name_is_in_the_drop_down():
    steps, text = ["=1+1", 'a, "b"'], "=SUM(A1)" + "x" * 5000
    attempts = log(steps, steps, input=[text, text])
    book = openpyxl.load_workbook(hl.labels.sample_failures(attempts, "f.xlsx"))
    assert {cell.data_type for sheet in book for row in sheet for cell in row} <= {"s", "n"}
    assert [row["input"] + row["input 2"] for row in rows_in("f.xlsx")] == [text, text]
    [drop_down] = book.active.data_validations.dataValidation
    assert (str(drop_down.sqref), drop_down.formula1) == ("B3:B4", "Choices!$A$1:$A$3")
    assert [cell.value for cell in book["Choices"]["A"]] == [*steps, "cannot tell"]
    assert result_of(attempts, lambda row: steps[1])[steps[1]].count == 2
    plain = openpyxl.load_workbook(hl.labels.sample_failures(log(), "plain.xlsx", 2)).active
    assert plain.data_validations.dataValidation[0].formula1 == '"read,plan,write,cannot tell"'


@pytest.mark.parametrize(
    ("attempts", "cause"),
    [
        (lambda: log([None] * 3), "No task is known to have failed"),
        (lambda: log(["?"] * 3), "no final grade"),
        (lambda: log(output=[None] * 60), "no outputs"),
        (lambda: log(variant=["a", "b"] * 30), "several variants"),
        (lambda: log(["a"], ["a", "Cannot tell"]), "Rename it"),
        (lambda: hl.Attempts(log().frame.assign(mode="isolated")), "no whole tasks"),
        (lambda: hl.compose(log()), "Labels are for attempts"),
    ],
)
def test_attempts_that_cannot_be_marked(attempts, cause):
    with pytest.raises(hl.InputError, match=cause):
        hl.labels.sample_failures(attempts(), "f.xlsx")


@pytest.mark.parametrize(
    "columns",
    [
        {"cluster": [f"d{n // 4}" for n in range(60)]},
        {"case": [f"c{n // 4}" for n in range(60)], "repeat": [n % 4 + 1 for n in range(60)]},
    ],
)
def test_four_tasks_that_fail_alike_count_as_one(columns):
    share = result_of(log(**columns))["read"]
    assert (share.value, share.count, share.total) == (pytest.approx(0.6), 24, 40)
    assert (share.low, share.high) == pytest.approx(limits(6, 10), abs=0.015)  # The draws have noise.


def test_weights_against_the_beta_distribution():
    result = result_of(log(weight=[1] * 24 + [3] * 36))
    share = result["read"]
    # The 24 hits weigh 1 each. The 16 misses weigh 3, as does the pseudo-observation.
    unweighted = beta.ppf(0.025, 24, 17)
    low = unweighted / (unweighted + 3 * (1 - unweighted))
    assert (share.value, share.low) == (pytest.approx(24 / 72), pytest.approx(low, abs=0.01))
    assert "weighted to stand for all tasks" in words(result)


@pytest.mark.slow
@pytest.mark.parametrize(("repeats", "cluster", "heavy"), [(1, 1, 1), (4, 1, 1), (1, 6, 1), (2, 1, 4)])
def test_simulated_coverage(repeats, cluster, heavy):
    """Failures lean to one step within a case or cluster, and only those at “read” can be hard to tell."""
    rng, cases, misses = np.random.default_rng(0), 180, Counter()
    case = np.arange(cases).repeat(repeats)
    is_heavy = np.arange(cases) % 2 == 0
    sample = Sample(
        pd.RangeIndex(cases), np.where(is_heavy, heavy, 1.0), clusters=pd.Index(np.arange(cases) // cluster)
    )
    truth = (heavy * 0.5 * 0.5 + 0.5) / (heavy + 1)
    for _ in range(200):
        leaning = rng.beta(0.5, 0.5, cases // cluster).repeat(cluster) * np.where(is_heavy, 0.5, 1)
        is_read, fails = rng.random(len(case)) < leaning[case], rng.random(len(case)) < 0.4
        possible = np.array([~fails, fails, np.zeros_like(fails)])
        tasks = Outcomes(sample, case, np.ones_like(case), possible, 1.0 * possible, np.zeros_like(fails))
        drawn = rng.permutation(failed_tasks(tasks))[:50]
        for kind, hard in (("clear", 0), ("hard", 0.4)):
            marks = {n: (None if rng.random() < hard else "read") if is_read[n] else "plan" for n in drawn}
            result = FirstWrongStep(["read"], tasks, marks, 0, "", Precision(draws=399))
            misses[kind] += result["read"].excludes(truth)
    assert max(misses.values()) <= 14  # Of 200, at least 93% are covered.
