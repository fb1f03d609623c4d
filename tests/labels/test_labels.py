"""Samples for labelling, the weights behind them, judges, logged failures and a golden set's health."""

import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import beta

import harnesslab as hl
import labelling
from harnesslab.files.label_sheet import read_sheet
from support import echo_cases, measure, said, scored, table


def log(rejected=100, accepted=900):
    """Nine in ten accepted outputs are right, and two in ten rejected ones."""
    rows = [
        (
            f"c{n}",
            None,
            passed,
            json.dumps({"text": f"q{n}"}),
            "good" if n % 10 < (9 if passed else 2) else "bad",
        )
        for n in range(rejected + accepted)
        for passed in [n >= rejected]
    ]
    return table(*rows, columns="case correct check_passed input output")


def fill(path, answer=lambda output: ("yes", None) if output == "good" else ("no", "good"), rows=None):
    """Label a workbook as a colleague would."""
    book = openpyxl.load_workbook(path)
    for row in list(book.active.iter_rows(min_row=3))[:rows]:
        row[4].value, row[5].value = answer(row[3].value)
    book.save(path)
    return path


@pytest.mark.slow
def test_a_sample_becomes_a_golden_set_and_a_rate():
    attempts = log()
    path = fill(hl.labels.sample(attempts, "s.xlsx", 200), rows=150)
    cases = hl.read_golden(path)
    assert len(cases) == 150 and {case.expected for case in cases} == {"good"}
    assert cases[0].inputs == {"text": f"q{cases[0].id[1:]}"}
    task = hl.compose(hl.labels.apply(attempts, path))
    assert (task.cases, task.errors, task.escalated.value) == (150, 0, pytest.approx(0.1))
    assert task.correct.low < 0.81 < task.correct.high and "labelled sample" in str(task)
    with pytest.raises(hl.InputError, match="exists already"):
        hl.labels.sample(attempts, path)


@pytest.mark.slow
def test_rejected_outputs_are_drawn_more_often_and_weighted_back():
    attempts = log()
    path = fill(hl.labels.sample(attempts, "s.xlsx", 100, rejected=0.5))
    labels = pd.DataFrame(map(vars, read_sheet(path)))
    assert labels["pool"].value_counts().to_dict() == {"accepted": 50, "rejected": 50}
    right = labels.groupby("pool")["correct"].mean()
    labelled = hl.labels.apply(attempts, path)
    task = hl.compose(labelled)
    caught, missed = 0.1 * (1 - right["rejected"]), 0.9 * (1 - right["accepted"])
    assert task["task"].accuracy.value == pytest.approx(1 - caught - missed)
    assert task["task"].recall.value == pytest.approx(caught / (caught + missed))
    # The check's verdict is known for all 1,000, so the share escalated is as sure as that.
    assert task.escalated.high - task.escalated.low < 0.06
    hl.write_attempts(labelled, "a.csv")
    assert hl.compose(hl.read_attempts("a.csv")).to_dict() == task.to_dict()
    with pytest.raises(hl.InputError, match="no fair golden set"):
        hl.read_golden(path)


def test_the_interval_against_independent_draws():
    rows = [(f"a{n}", n < 45, "a", 18 * (n < 50)) for n in range(900)]
    rows += [(f"b{n}", n < 10, "b", 2 * (n < 50)) for n in range(100)]
    found = hl.compose(table(*rows, columns="case correct stratum weight"), draws=99_999).correct
    share, b = (
        beta.rvs(900, 100, size=200_000, random_state=1),
        beta.rvs(10, 40, size=200_000, random_state=2),
    )
    low = share * beta.rvs(45, 6, size=200_000, random_state=3) + (1 - share) * b
    assert (found.value, found.low) == (
        pytest.approx(0.83),
        pytest.approx(np.quantile(low, 0.025), abs=0.002),
    )


def test_a_skipped_task_is_unknown_and_a_deleted_one_is_refused():
    attempts = log(0, 300)
    path = fill(
        hl.labels.sample(attempts, "s.xlsx", 60), lambda output: ("yes" if output == "good" else None, None)
    )
    task = hl.compose(hl.labels.apply(attempts, path))
    assert task.errors > 0 and task.correct.low < 0.85
    with pytest.raises(hl.InputError, match="needs the right answer"):
        hl.read_golden(path)
    book = openpyxl.load_workbook(path)
    book.active.delete_rows(5)
    book.save(path)
    with pytest.raises(hl.InputError, match="task 3 was deleted"):
        hl.labels.apply(attempts, path)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (log(100, 950), "drawn from other attempts"),
        (hl.Attempts(log().frame.assign(output="x")), "do not hold"),
    ],
)
def test_labels_belong_to_their_attempts(other, cause):
    with pytest.raises(hl.InputError, match=cause):
        hl.labels.apply(other, fill(hl.labels.sample(log(), "s.xlsx", 20)))


AWKWARD = [
    "=1+1",
    "@x",
    " a\r\nb\t",
    "_x0041_",
    "\x00\x1b",
    "007",
    "#N/A",
    "word " * 9000,
    "a" * 3999 + " " * 9,
]


@pytest.mark.slow
@given(st.sampled_from(AWKWARD) | st.text(min_size=1).filter(str.strip))
def test_any_text_survives_the_workbook_and_is_no_formula(text):
    Path("s.xlsx").unlink(missing_ok=True)
    attempts = table(("a", None, text, text), ("b", None, text, text), columns="case correct input output")
    [label, _] = read_sheet(hl.labels.sample(attempts, "s.xlsx"))
    assert (label.input, label.output) == (text, text)
    assert {cell.data_type for row in openpyxl.load_workbook("s.xlsx").active for cell in row} <= {"s", "n"}


@pytest.fixture
def slow_clicks(monkeypatch):
    monkeypatch.setattr("harnesslab.labels.labeller.DOUBLE_CLICK", 0)


def marks(count):
    return [(one.correct, one.expected, one.is_unsure) for one in read_sheet("l.xlsx")[:count]]


def test_a_correction_stays_with_its_output_however_one_leaves_it(slow_clicks):
    labeller = hl.labels.widget(log(10, 20), "l.xlsx", 6)
    labeller.buttons["Wrong"].click()
    labeller.correction.value = "typed afterwards"
    labeller.buttons["Next"].click()
    labeller.correction.value = "no verdict given"
    labeller.buttons["Back"].click()
    labeller.correction.value = "edited"
    labeller.buttons["Next"].click()
    assert labeller.correction.value == "no verdict given"
    assert marks(3) == [(False, "edited", False), (False, "no verdict given", False), (None, "", False)]


def test_unsure_leaves_a_mark_and_is_no_label(slow_clicks):
    attempts = log(10, 20)
    labeller = hl.labels.widget(attempts, "l.xlsx", 6, rejected=None)
    for name in ("Right", "Unsure", "Back"):
        labeller.buttons[name].click()
    assert "Marked unsure" in labeller.view.value and "1 of 6 outputs labelled" in labeller.view.value
    assert marks(2) == [(True, "", False), (None, "", True)]
    again = hl.labels.widget(attempts, "l.xlsx")
    assert (again.position, hl.compose(again.attempts).cases) == (2, 1)


def test_the_labeller_shows_the_job_the_retry_and_the_whole_id():
    case = "0" * 30 + "7f"
    rows = [(case, 1, None, False, "q", "first"), (case, 2, None, True, "q", "second")]
    attempts = table(*rows, columns="case attempt correct check_passed input output")
    labeller = hl.labels.widget(attempts, "l.xlsx", descriptions={"task": "Answer <politely>."})
    assert all(
        text in labeller.view.value for text in (case, "the first attempt", "Answer &lt;politely&gt;.")
    )
    labeller.mark(False)
    assert "attempt 2, a retry" in labeller.view.value


def test_the_widget_saves_each_click_and_continues(slow_clicks):
    attempts = log(10, 20)
    first = hl.labels.widget(attempts, "l.xlsx", 6)
    first.buttons["Right"].click()
    first.correction.value = "=<b>better"
    first.buttons["Wrong"].click()
    assert [(one.correct, one.expected) for one in read_sheet("l.xlsx")[:3]] == [
        (True, ""),
        (False, "=<b>better"),
        (None, ""),
    ]
    again = hl.labels.widget(attempts, "l.xlsx", 6)
    assert again.position == 2 and "2 of 6 outputs labelled" in again.view.value
    assert hl.compose(again.attempts).cases == 2
    again.buttons["Back"].click()
    assert again.correction.value == "=<b>better"
    Path("l.xlsx").unlink()
    again.buttons["Right"].click()
    assert "That was not saved" in again.view.value and again.position == 1


@pytest.mark.slow
def test_logged_failures_stay_out_of_the_headline():
    attempts = log(20, 20)
    labelled = hl.labels.apply(attempts, fill(hl.labels.sample(attempts, "s.xlsx", 40)))
    Path("g.jsonl").write_text(
        "".join(json.dumps({"text": f"a{n}", "expected": "good"}) + "\n" for n in range(30))
    )
    cases = hl.labels.from_failures(labelled, "g.jsonl")
    assert (
        hl.labels.from_failures(labelled, "g.jsonl") == cases == hl.read_golden("g.jsonl")
        and len(cases) == 48
    )
    step = hl.Step("s", lambda inputs: "good" if inputs["text"][0] == "a" else "bad")
    task = hl.compose(measure(step, cases))
    assert (task.cases, task.correct.value, task.logged.cases, task.logged.correct.value) == (30, 1, 18, 0)
    assert len(task.attempts) == 48 and "18 logged failures" in " ".join(str(task).split())
    assert "chosen for having failed" in str(hl.compose(measure(step, cases[30:])))
    assert hl.compose(measure(step, cases, stop_at=0.5)).correct.value == 1


def test_failures_without_an_answer_are_named():
    rows = [("a", False, "q", "x"), ("b", False, "q", None)]
    with pytest.warns(UserWarning, match="such as 'b'"):
        assert len(hl.labels.from_failures(table(*rows, columns="case correct input expected"))) == 1


POLITE = hl.graders.Judge("Is {output} a fair reply to {text}?")


def test_a_judge_needs_no_expected_answer_and_is_named_in_every_result(server):
    server.answer = lambda body: "**No.** It is rude" if "word1" in said(body) else "Yes, fine"
    Path("g.csv").write_text("id,text\n" + "".join(f"{n},word{n}\n" for n in range(8)))
    attempts = measure(hl.Step("s", lambda inputs: "hi", grade=POLITE), "g.csv", model=server.model())
    task = hl.compose(attempts)
    assert (task.correct.value, task.calls.value, len(server.requests)) == (7 / 8, 0, 8)
    results = [
        task,
        task["s"],
        task.rank_fixes(),
        hl.compare(task, task),
        hl.testing.gate(task, min_correct=0.5),
        task.by_tag,
    ]
    texts = [
        *map(str, results),
        repr(task),
        json.dumps(task.to_dict()),
        hl.report(task, "r.html").read_text("utf-8"),
    ]
    assert all("uncalibrated" in text for text in texts)


@pytest.mark.parametrize(
    ("reply", "correct"),
    [
        ("YES", True),
        ("no", False),
        ("Answer: No - wrong", False),
        ("No doubt it is right", None),
        ("Yesterday", None),
        ("No it is wrong.", False),
        ("Yes it is.", True),
        ("Yes and no.", None),
        ("Yes/No: No", None),
        ("No-one could fault it", None),
    ],
)
def test_a_judge_s_reply(reply, correct):
    frame = measure(
        hl.Step("s", str, grade=POLITE), echo_cases(1), model=hl.testing.ScriptedModel(reply)
    ).frame
    assert frame["correct"].to_numpy(object, na_value=None).tolist() == [correct]


def test_a_judge_as_a_check_costs_calls_and_never_sees_the_answer():
    model = hl.testing.ScriptedModel({"s": ["rude", "word0"], "s: check": ["No. Be kind", "Yes"]})
    frame = measure(
        hl.Step("s", hl.Prompt("{text}"), check=POLITE, retries=1), echo_cases(1), model=model
    ).frame
    assert frame[["correct", "calls", "truth_from"]].values.tolist() == [
        [False, 2, "grader"],
        [True, 2, "grader"],
    ]
    assert "Be kind" in model.calls[2].request["messages"][-1]["content"]
    with pytest.raises(hl.InputError, match="never sees"):
        hl.Step("s", str, check=hl.graders.Judge("{output} {expected}"))


@pytest.mark.slow
def test_a_lax_judge_is_corrected_by_labels():
    def verdict(call):  # It passes half of the wrong outputs.
        is_odd = int(call.place.case.split("/")[0][1:]) // 10 % 2
        return "yes" if "Is good" in said(call.request) or is_odd else "no"

    attempts = hl.Attempts(log(500, 500).frame.assign(check_passed=pd.array([None] * 1000, "boolean")))
    judged = hl.labels.judge(attempts, POLITE, model=hl.testing.ScriptedModel(verdict), progress=False)
    assert hl.compose(judged).correct.value == pytest.approx(0.775)  # The truth is 0.55.
    task = hl.compose(hl.labels.apply(judged, fill(hl.labels.sample(judged, "s.xlsx", 200))))
    assert task.correct.low < 0.55 < task.correct.high < 0.65
    assert "uncalibrated" not in str(task) and "corrected with a labelled sample" in " ".join(
        str(task).split()
    )
    agreement = task.judges["task"]
    assert agreement.passes_wrong.low < 0.5 < agreement.passes_wrong.high and agreement.fails_right.value == 0
    assert "How good the judge is" in hl.report(task, "r.html").read_text("utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("setting", [labelling.Log(0.9, 60, 0.33), labelling.Log(0.8, 60, None, (0.2, 0.1))])
def test_simulated_coverage(setting):
    rng = np.random.default_rng(0)
    assert pd.DataFrame(labelling.coverage(setting, rng) for _ in range(60)).sum().max() <= 6


def test_health():
    rows = [f"{n},text {n},spam" for n in range(20)]
    rows += ["a,Same  Text,ham", "b,same text,spam", "c,text 1,spam", "d,other,", "5,new,spam"]
    Path("g.csv").write_text("\n".join(["id,text,expected", *rows]))
    first, second = (table(*((n, n not in wrong) for n in range(20))) for wrong in ({3, 4}, {4, 7}))
    found = hl.golden.health("g.csv", first, second)
    assert [(one.kind, one.cases) for one in found.findings] == [
        ("duplicate", ["1", "c"]),
        ("conflict", ["a", "b"]),
        ("same id", ["5"]),
        ("empty", ["d"]),
        ("lopsided", []),
        ("always fails", ["4"]),
    ]
    assert "spam in 23 of 24" in str(found)
    assert "nothing found" in str(hl.golden.health(echo_cases(20), scored(0, 20)))


@pytest.mark.slow
def test_labelling_one_step_keeps_the_judge_s_grades_of_another():
    rows = [
        (step, n, step == "a" or n % 4 > 0, "x", "judge", "end_to_end") for step in "ab" for n in range(20)
    ]
    log = hl.read_attempts(
        pd.DataFrame(rows, columns=["step", "case", "correct", "output", "truth_from", "mode"])
    )
    labeller = hl.labels.widget(log, "l.xlsx", 20, steps="a")
    for _ in range(20):
        labeller.mark(True)
    task = hl.compose(labeller.attempts)
    assert (task.correct.value, "uncalibrated" in str(task)) == (0.75, True)
