"""Logs with gaps, rankings and gates that could give a confident wrong answer."""

import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import harnesslab as hl
from support import command, echo_cases, measure, process, scored, table


def log(rows, columns="case step correct", **options):
    return hl.read_attempts(pd.DataFrame(rows, columns=columns.split()), **options)


def first_screen(task, **options):
    return hl.report(task, "r.html", **options).read_text("utf-8").partition("</header>")[0]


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
    with pytest.raises(hl.InputError, match="end_to_end"):
        hl.compose(log(rows, "case step correct check_passed"))
    task = hl.compose(log(rows, "case step correct check_passed", mode="end_to_end"))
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


def test_with_final_answers_alone_nobody_is_blamed():
    steps = [
        hl.Step("read", lambda inputs: inputs["n"] % 3 > 0),
        hl.Step("copy", lambda inputs: inputs["read"]),
    ]
    cases = [hl.Case(n, {"n": n}, {"copy": True}) for n in range(30)]
    task = hl.compose(measure(hl.Pipeline(steps), cases, end_to_end=True))
    page = hl.report(task, "r.html").read_text("utf-8")
    assert "cannot say where the failures began, since outputs of “read” were not graded" in page
    assert "<b>0</b> failed" not in page and "<div>not graded</div>" in page
    assert "not graded" in [text.get_text() for text in task.plot().axes[0].texts]
    assert "no check, not graded" in str(task)


def test_a_retry_that_was_never_run_is_something_to_try():
    task = hl.compose(
        table(*((n, n >= 80 or n < 30, n >= 80) for n in range(400)), columns="case correct check_passed")
    )
    ranking = task.rank_fixes()
    assert (ranking.first.kind, ranking.winner) == ("prompt", None)
    assert [fix.kind for fix in ranking.untried] == ["retry"]
    screen = first_screen(task)
    assert "<dd>A better prompt" in screen and "something to try: one more retry" in screen


def test_the_first_screen_names_a_crash():
    def read(inputs):
        return {}["total"] if inputs["n"] < 29 else inputs["n"] >= 35

    step = hl.Step("read", read, check=lambda output, inputs: inputs["n"] > 30)
    task = hl.compose(measure(step, [hl.Case(n, {"n": n}, True) for n in range(100)]))
    for text in (first_screen(task, case_text=False), " ".join(str(task).partition("\n\n")[0].split())):
        assert "KeyError in 29 attempts" in text and "a check caught 2 wrong first attempts" in text


def test_old_replies_leave_a_gate_undecided(server):
    def measured():
        return measure(
            hl.Step("echo", hl.Prompt("{text}")), echo_cases(40), model=server.model(), store="s.db"
        )

    measured()
    assert hl.testing.gate(measured(), min_correct=0.9).status == "met"
    with closing(sqlite3.connect("s.db")) as store, store:
        store.execute(
            """UPDATE replies SET record = json_set(record, '$.reply.at', '2020-01-01T00:00:00+00:00')"""
        )
    old = measured()
    assert hl.testing.gate(old, min_correct=0.9).status == "undecided"
    assert hl.testing.gate(old, min_correct=0.9, allow_stale=True).status == "met"
    hl.write_attempts(old, "old.csv")
    done = command("gate", "old.csv", "--min-correct", 0.9)
    assert done.exit_code == 3 and "--allow-stale" in done.stdout
    assert command("gate", "old.csv", "--min-correct", 0.9, "--allow-stale").exit_code == 0


def test_a_log_with_no_limit_on_attempts_works():
    rows = [("a", 1, 0, 0, 2**31 - 1), ("a", 2, 1, 1, 2**31 - 1)]
    task = hl.compose(table(*rows, columns="case attempt correct check_passed max_attempts"))
    assert task["task"].data.max_attempts == 100  # Checked first, since the report would ask for 16 GB.
    assert task.correct.value == 1 and hl.report(task, "r.html").exists()


def test_a_gate_passes_in_any_output_encoding():
    hl.write_attempts(scored(100, 100), "a.csv")
    done = process(
        "gate",
        "a.csv",
        "--min-correct",
        0.9,
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        errors="replace",
    )
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("error", "code"), [(MemoryError, 4), (BrokenPipeError, 4), (KeyboardInterrupt, 130)]
)
def test_no_crash_exits_as_a_missed_gate(monkeypatch, error, code):
    def crash(*arguments, **options):
        raise error

    hl.write_attempts(scored(100, 100), "a.csv")
    monkeypatch.setattr(hl.testing, "gate", crash)
    assert command("gate", "a.csv", "--min-correct", 0.9).exit_code == code


@pytest.mark.parametrize("name", ["cases.csv", "cases.YAML", "pipeline.py", "notes"])
def test_a_report_overwrites_no_other_kind_of_file(name):
    Path(name).write_text("id,text\n")
    task = hl.compose(scored(1, 2))
    with pytest.raises(hl.InputError, match="overwrite"):
        hl.report(task, name)
    assert Path(name).read_text() == "id,text\n"
    assert hl.report(task, "again") == hl.report(task, "again")


def test_a_gate_can_leave_out_the_cases():
    for name, right in (("before.csv", True), ("now.csv", False)):
        rows = [("patient-7", right, "secret-tag"), (f"only-{right}", True, None), ("b", True, None)]
        hl.write_attempts(table(*rows, columns="case correct tags"), name)
    gate = ["gate", "now.csv", "--baseline", "before.csv", "--markdown", "pr.md", "--no-case-text"]
    text = command(*gate).stdout + command(*gate, "--json").stdout + Path("pr.md").read_text("utf-8")
    assert "Broken: 1 case." in text
    assert not any(secret in text for secret in ("patient-7", "only-", "secret-tag"))
