"""The gate, from Python and from the command."""

import json
from pathlib import Path

import numpy as np
import pytest

import harnesslab as hl
from harnesslab.testing import assert_reliable
from support import command, scored, table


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
