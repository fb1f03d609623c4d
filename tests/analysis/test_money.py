"""Judging a trade of silent errors for escalations by what it saves, and the gate's other bars."""

import numpy as np
import pytest
from click.testing import CliRunner

import harnesslab as hl
from harnesslab.cli import main
from support import scored, table

CHEAP_PEOPLE, EXPENSIVE_PEOPLE = ({"silent_cost": 50, "escalation_cost": cost} for cost in (2, 45))


def outcomes(right, passed, prefix="c", cost=0.01):
    rows = ((f"{prefix}{n}", *row, cost) for n, row in enumerate(zip(right, passed, strict=True)))
    return table(*rows, columns="case correct check_passed cost")


# Of 400 tasks 80 are wrong. The new check stops 60 of those, and 40 right ones.
RIGHT = np.arange(400) >= 80
UNCHECKED, CHECKED = outcomes(RIGHT, [True] * 400), outcomes(RIGHT, [not 20 <= n < 120 for n in range(400)])


@pytest.mark.parametrize(("costs", "verdict"), [(CHEAP_PEOPLE, "better"), (EXPENSIVE_PEOPLE, "worse")])
def test_the_same_check_is_judged_by_the_prices(costs, verdict):
    saving = (60 * 50 - 100 * costs["escalation_cost"]) / 400
    change = hl.compare(UNCHECKED, CHECKED, **costs)
    assert (change.saving.value, change.verdict) == (pytest.approx(saving), verdict)
    assert change.total_costs()[0].value == pytest.approx(0.2 * 50 + 0.01)
    assert hl.compare(UNCHECKED, CHECKED).verdict == "cannot_tell"
    contest = hl.compare({"off": UNCHECKED, "on": CHECKED}, **costs)
    assert contest.winner == ("on" if saving > 0 else "off") and "costs clearly less" in contest.conclusion
    assert hl.testing.gate(CHECKED, baseline=UNCHECKED, **costs).status == ("met" if saving > 0 else "missed")
    assert hl.testing.gate(CHECKED, baseline=UNCHECKED).status == "missed"
    page = hl.report(hl.compose(CHECKED), "r.html", baseline=UNCHECKED, **costs).read_text("utf-8")
    first_page = page.partition("</header>")[0]
    assert f"<dd>{verdict.capitalize()}: " in first_page and "Total cost" in first_page


def test_a_task_that_rightly_goes_to_a_person_costs_their_time_too():
    rows = [(n, True, True, False) for n in range(30)] + [(n, None, False, True) for n in range(30, 40)]
    task = hl.compose(table(*rows, columns="case correct check_passed should_escalate"))
    change = hl.compare(task, task, silent_cost=100, escalation_cost=8)
    assert change.total_costs()[0].value == pytest.approx(2) and "cost is not known" in " ".join(
        str(change).split()
    )


@pytest.mark.slow
@pytest.mark.parametrize("prefix", ["c", "other"], ids=["paired", "independent"])
def test_the_saving_s_interval_covers(prefix):
    rng, truth, held = np.random.default_rng(1), 0.1 * 0.8 * 48 - 0.9 * 0.1 * 2, []
    for _ in range(60):
        right = rng.random(80) < 0.9
        again = right if prefix == "c" else rng.random(80) < 0.9
        after = outcomes(again, rng.random(80) > np.where(again, 0.1, 0.8), prefix)
        before = hl.compose(outcomes(right, [True] * 80), draws=399)
        held.append(not hl.compare(before, after, **CHEAP_PEOPLE).saving.excludes(truth))
    assert np.mean(held) >= 0.92


def test_one_cost_alone_is_refused():
    with pytest.raises(hl.InputError, match="both"):
        hl.compare(UNCHECKED, CHECKED, silent_cost=3)


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ("--max-escalated 0.4", 0),
        ("--max-escalated 0.1", 1),
        ("--max-escalated 0.25", 3),
        ("--max-escalated 0.25 --allow-undecided", 0),
        ("--max-escalated 0.1 --allow-undecided", 1),
        ("--max-cost 0.02", 0),
        ("--max-cost 0.005", 1),
        ("--max-p95 9 --allow-undecided", 3),  # Nothing was timed, and more cases would not help.
        ("--max-cost -1", 2),
        ("--baseline before.csv", 1),
        ("--baseline before.csv --silent-cost 50 --escalation-cost 2", 0),
    ],
)
def test_the_gate_s_flags(flags, code):
    hl.write_attempts(UNCHECKED, "before.csv")
    hl.write_attempts(CHECKED, "after.csv")
    assert CliRunner().invoke(main, ["gate", "after.csv", *flags.split()]).exit_code == code


def test_an_unknown_cost_clears_no_bar():
    result = hl.testing.gate(scored(9, 10), max_cost=100, allow_undecided=True)
    assert not result and "Give the model a price" in " ".join(str(result).split())


def test_a_rerun_of_the_same_pipeline_is_seldom_red_and_says_what_it_could_have_missed():
    rng = np.random.default_rng(0)

    def run():
        return outcomes(rng.random(100) < 0.9, [True] * 100)

    results = [hl.testing.gate(run(), baseline=run(), allow_undecided=True) for _ in range(40)]
    assert sum(not result for result in results) <= 3
    undecided = next(result for result in results if result.status == "undecided")
    assert f"a fall of up to {-100 * undecided.change.correct.low:.0f} points could" in undecided.markdown()


def test_a_call_with_no_price_never_makes_a_variant_seem_cheaper():
    better, best = (np.arange(400) >= wrong for wrong in (20, 0))
    unpriced = outcomes(better, [True] * 400, cost=6).frame
    unpriced.loc[0, "cost"] = None
    variants = {
        "now": UNCHECKED,
        "unpriced": hl.Attempts(unpriced),
        "big": outcomes(best, [True] * 400, cost=6),
    }
    contest = hl.compare(variants, **CHEAP_PEOPLE)
    assert (contest.best, contest["big"].saving.value) == ("big", pytest.approx(10))
    assert not hl.testing.gate(variants["unpriced"], baseline=UNCHECKED, allow_undecided=True, **CHEAP_PEOPLE)


def test_an_outage_is_not_allowed_as_undecided():
    rows = [(0, True, None), *((n, None, "HTTP 500") for n in range(1, 50))]
    result = hl.testing.gate(
        table(*rows, columns="case correct error"), min_correct=0.9, allow_undecided=True
    )
    assert (result.status, result.exit_code) == ("undecided", 3)


def test_a_report_prices_a_held_out_contest_by_the_same_rule():
    def held_out(right, cost):
        tags = np.where(np.arange(400) % 2, "split:tune", "split:report")
        return hl.Attempts(outcomes(right, [True] * 400, cost=cost).frame.assign(tags=tags))

    variants = {
        "now": held_out(RIGHT, 0.01),
        "unpriced": held_out(RIGHT, None),
        "big": held_out([True] * 400, 6),
    }
    contest = hl.compare(variants)
    page = hl.report(contest.tasks["now"], "r.html", comparisons={"Which?": contest}, **CHEAP_PEOPLE)
    assert contest.is_held_out and '"Saved a task">$10.0' in page.read_text("utf-8")
