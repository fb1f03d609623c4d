"""The gate, from Python and from the command."""

import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import harnesslab as hl
from harnesslab.testing import assert_reliable
from support import command, echo_cases, measure, process, scored, table


def saved(attempts, name="a.csv"):
    hl.write_attempts(attempts, name)
    return name


def failing(cases, total=400):
    return table(*((f"c{n}", n not in cases) for n in range(total)))


@pytest.mark.parametrize(
    ("bars", "code"),
    [  # Clopper-Pearson gives 88.72% to 98.36% for 95 of 100.
        ("--min-correct 0.887", 0),
        ("--min-correct 0.888", 3),
        ("--min-correct 0.983", 3),
        ("--min-correct 0.984", 1),
        ("--min-correct 0.8 --max-silent 0.113", 0),
        ("--min-correct 0.8 --max-silent 0.11", 3),
        ("--min-correct 0.9 --max-silent 0.01", 1),
        ("--min-correct 95", 2),
        ("--min-correct nan", 2),
        ("", 2),
    ],
)
def test_exit_codes(bars, code):
    assert command("gate", saved(scored(95, 100)), *bars.split()).exit_code == code


def test_errors_do_not_pass_a_gate():
    rows = [(n, n < 190, None) for n in range(200)] + [(n, None, "timeout") for n in range(200, 300)]
    done = command("gate", saved(table(*rows, columns="case correct error")), "--min-correct", 0.75)
    assert done.exit_code == 3 and "100 errors" in done.stdout


@pytest.mark.parametrize(
    ("now", "status"),
    [
        (range(40), "met"),
        (range(20), "met"),
        (range(48), "missed"),  # Two points, which only pairing can show.
        (range(40, 85), "undecided"),
    ],
)
def test_a_paired_regression(now, status):
    before = saved(failing(range(40)), "before.csv")
    done = command("gate", saved(failing(now)), "--baseline", before, "--json")
    assert json.loads(done.stdout)["status"] == status
    assert done.exit_code == {"met": 0, "missed": 1, "undecided": 3}[status]


def test_losing_a_check_is_a_regression():
    checked = table(*((f"c{n}", n >= 12, n >= 12) for n in range(400)), columns="case correct check_passed")
    assert hl.testing.gate(failing(range(12)), baseline=checked).status == "missed"


@pytest.mark.slow
def test_an_unchanged_pipeline_seldom_fails_and_one_at_the_tolerance_seldom_passes():
    rng = np.random.default_rng(0)

    def drawn(rate):
        return hl.compose(failing(set(np.flatnonzero(rng.random(150) > rate)), 150), draws=99)

    runs = [(drawn(0.9), drawn(0.9), drawn(0.85)) for _ in range(60)]
    assert sum(hl.testing.gate(same, baseline=old).status == "missed" for old, same, _ in runs) <= 5
    assert sum(hl.testing.gate(worse, baseline=old).status == "met" for old, _, worse in runs) <= 5


def test_the_markdown_keeps_a_case_id_as_text():
    name = "<b>|[x](http://a.b) @team #1\n# h"
    before, now = (table((name, right), ("b", True)) for right in (True, False))
    command("gate", saved(now), "--baseline", saved(before, "b.csv"), "--markdown", "pr.md")
    text = Path("pr.md").read_text("utf-8")
    assert text.startswith("### ? Reliability: cannot tell yet\n\n| Outcome |") and "Imported" in text
    assert r"\<b\>\|\[x\]" in text
    assert not any(live in text for live in ("@team", "#1", "http://", "\n# h"))
    assert command("gate", "a.csv", "--min-correct", 0, "--markdown", "a.csv").exit_code == 2


def test_the_assertion():
    assert_reliable(scored(95, 100), min_correct=0.85)
    assert_reliable(scored(95, 100), min_correct=0.95, allow_undecided=True)
    with pytest.raises(AssertionError, match="Cannot tell yet"):
        assert_reliable(scored(95, 100), min_correct=0.95)
    with pytest.raises(AssertionError, match=r"(?s)Failed.*at most 1%"):
        assert_reliable(scored(95, 100), max_silent=0.01, allow_undecided=True)


def test_the_cases_that_the_default_tolerance_takes():
    assert [hl.testing.gate(scored(n, n), baseline=scored(n, n)).status for n in (53, 54)] == [
        "undecided",
        "met",
    ]


@pytest.mark.slow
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


@pytest.mark.slow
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
    monkeypatch.setattr("harnesslab.analysis.compare.gate.gate", crash)
    assert command("gate", "a.csv", "--min-correct", 0.9).exit_code == code


def test_a_gate_can_leave_out_the_cases():
    for name, right in (("before.csv", True), ("now.csv", False)):
        rows = [("patient-7", right, "secret-tag"), (f"only-{right}", True, None), ("b", True, None)]
        hl.write_attempts(table(*rows, columns="case correct tags"), name)
    gate = ["gate", "now.csv", "--baseline", "before.csv", "--markdown", "pr.md", "--no-case-text"]
    text = command(*gate).stdout + command(*gate, "--json").stdout + Path("pr.md").read_text("utf-8")
    assert "Broken: 1 case." in text
    assert not any(secret in text for secret in ("patient-7", "only-", "secret-tag"))
