"""Branches, loops, clusters and hand-offs in tables, traces and workbooks."""

from dataclasses import replace
from pathlib import Path

import pytest

import harnesslab as hl
from harnesslab.files.label_sheet import read_sheet, save_label
from otlp import chat, evaluated, otlp, span, write
from support import table


def read(text, **options):
    Path("a.csv").write_text(text.replace(" ", "\n"))
    return hl.read_attempts("a.csv", **options)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("case,step,correct a,x,0 a,x,1", "line 3: .*through a loop in `visit`"),
        ("case,visit,correct a,1,0 a,3,1", "line 3: an earlier visit of this step is missing"),
        ("case,visit,correct,mode a,1,0,isolated a,2,1,isolated", "line 3: .*alone has one visit"),
        ("case,visit,correct a,May,1", "line 2: visit 'May' .*rename it"),
        ("case,visit,skipped,correct a,1,1, a,2,0,1", "line 2: this step is skipped, but"),
        ("case,step,cluster,correct a,x,d1,1 a,y,d2,1", "line 3: case 'a' is in two clusters, 'd1' and 'd2'"),
        ("case,step,should_escalate,correct a,x,1,0 a,y,0,0", "line 3: case 'a' has should_escalate true"),
    ],
)
def test_an_impossible_table_is_refused(text, cause):
    with pytest.raises(hl.InputError, match=cause):
        read(text)


def test_what_describes_a_case_holds_for_all_its_rows():
    text = "case,step,cluster,should_escalate,correct a,x,,,0 a,y,Doc,yes,0 b,x,doc,,1 c,x,7,,1 c,y,7.0,,1"
    frame = read(text).frame
    assert frame["cluster"].tolist() == ["Doc"] * 3 + ["7"] * 2
    assert frame["should_escalate"].tolist() == [True] * 2 + [False] * 3


def test_in_format_1_the_new_names_are_a_user_s_own_columns():
    text = "case,correct,cluster,visit,skipped,harnesslab_format a,1,'=k,May,1,1"
    attempts = read(text)
    hl.write_attempts(attempts, "b.csv")
    for frame in (attempts.frame, hl.read_attempts("b.csv").frame):
        assert frame.loc[0, ["extra.cluster", "extra.visit", "visit", "skipped"]].tolist() == [
            "=k",
            "May",
            1,
            False,
        ]
        assert frame["cluster"].isna().all()
    assert read(text, columns={"cluster": "cluster"}).frame["cluster"].tolist() == ["=k"]


def traces(*paths):
    """A path is its steps, each with one call and perhaps a verdict, and then the whole trace's score."""
    spans = []
    for number, path in enumerate(paths):
        *steps, score = path.split()
        spans.append(evaluated(span(f"t{number}", 1), ok=score))
        for position, (name, _, verdict) in enumerate((step.partition(":") for step in steps), start=1):
            step = span(f"t{number}", 2 * position, 1, name)
            spans += [evaluated(step, valid=verdict) if verdict else step]
            spans += [chat(f"t{number}", 2 * position + 1, 2 * position)]
    return write("a.json", otlp(*spans))


@pytest.mark.parametrize(
    "paths",
    [
        ["route refund pay pass", "route answer pass", "route answer fail", "route pass"],
        ["small:pass pass", "small:fail large pass", "small:pass pass", "small:fail large fail"],
        ["draft review pass", "draft review draft review pass", "draft review pass", "draft review fail"],
        ["a:pass send pass", "a:fail send pass", "a:fail a:pass send pass", "a:pass send fail"],
    ],
    ids=["branches", "cascade", "loop", "check that only logs"],
)
def test_a_trace_s_calls_cost_and_score_are_those_of_the_log(paths):
    steps = [step.partition(":")[0] for path in paths for step in path.split()[:-1]]
    check = "valid" if ":" in paths[0] else None
    task = hl.compose(hl.read_attempts(traces(*paths), truth="ok", check=check, steps=steps))
    calls = sum(len(path.split()) - 1 for path in paths) / 4
    assert [task.calls.value, task.cost.value] == pytest.approx([calls, calls * 0.00021])
    assert (task.correct.value, task.escalated.value) == (0.75, 0)


def test_only_a_call_after_a_rejection_is_a_retry():
    log = traces("draft:fail draft:pass review draft:fail search draft:pass review pass")
    frame = hl.read_attempts(log, check="valid", steps=["draft", "review", "search"]).frame
    drafts = frame[frame["step"] == "draft"]
    assert drafts[["visit", "attempt"]].to_numpy().tolist() == [[1, 1], [1, 2], [2, 1], [2, 2]]


def test_a_workbook_keeps_visits_clusters_and_hand_offs():
    log = table(
        ("a", "draft", 1, "d1", 0, 0, "q1", "first", None),
        ("a", "draft", 2, "d1", 0, 0, "q1", "second", None),
        ("a", "polish", 1, "d1", 0, 1, None, None, None),
        ("b", "draft", 1, "d2", 1, 0, "q2", "third", None),
        columns="case step visit cluster should_escalate skipped input output correct",
    )
    path = hl.labels.sample(log, "labels.xlsx")
    for label in read_sheet(path):
        right = label.output == "second"
        save_label(path, replace(label, correct=right))
    labelled = hl.labels.apply(log, path)
    assert labelled.frame["correct"].dropna().tolist() == [False, True, False]
    assert labelled.frame["cluster"].equals(log.frame["cluster"])
    cases = sorted(hl.read_golden(path), key=lambda case: case.id)
    assert [(case.cluster, case.expected) for case in cases] == [("d1", "second"), ("d2", hl.ESCALATE)]
    for _ in range(2):
        hl.labels.from_failures(labelled, "cases.jsonl")
    saved = [(case.cluster, case.expected) for case in hl.read_golden("cases.jsonl")]
    assert saved == [("d1", {"draft": "second"}), ("d2", hl.ESCALATE)]
