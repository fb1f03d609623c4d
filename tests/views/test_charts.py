"""What the charts draw, against the estimates that they stand for."""

import re
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import LineCollection

import harnesslab as hl
from harnesslab import lab
from support import chromium_page

STEPS = ("read", "route", "reply")
LABELS = {"correct": "correct", "silent_wrong": "silently wrong", "escalated": "sent to a person"}


def simulated(seed=0, accuracies=(0.9, 0.7, 0.8), retries=1, mode="isolated", cost=0.002):
    rng, rows = np.random.default_rng(seed), []
    for case in range(150):
        for step, accuracy in zip(STEPS, accuracies, strict=False):
            for attempt in range(1, retries + 2):
                is_right = rng.random() < accuracy / attempt
                is_accepted = rng.random() > (0.03 if is_right else 0.6)
                rows.append((step, f"c{case}", attempt, is_right, is_accepted))
                if is_accepted:
                    break
            if mode == "end_to_end" and not is_accepted:
                break
    frame = pd.DataFrame(rows, columns=["step", "case", "attempt", "correct", "check_passed"])
    return hl.read_attempts(frame.assign(mode=mode, cost=cost, max_attempts=retries + 1))


def so_far(attempts):
    """The task as if it ended after each step."""
    frame = attempts.frame
    return [hl.compose(hl.read_attempts(frame[frame["step"].isin(STEPS[:count])])) for count in (1, 2, 3)]


def close_to(expected, tolerance=1e-6):
    return pytest.approx(np.array(expected, dtype=float), abs=tolerance)


def values(estimates, scale=100):
    return [scale * estimate.value for estimate in estimates]


def limits(estimates, scale=100):
    return [(scale * estimate.low, scale * estimate.high) for estimate in estimates]


def axes_of(figure):
    """The chart's axes, on which larger values must lie further to the right."""
    [axes] = figure.axes
    assert not axes.xaxis_inverted()
    assert axes.get_xscale() == axes.get_yscale() == "linear"
    return axes


def labelled(axes, label):
    """The one thing drawn whose entry in the legend starts with `label`."""
    [artist] = [
        artist
        for artist, text in zip(*axes.get_legend_handles_labels(), strict=True)
        if text.startswith(label)
    ]
    return artist


def from_the_top(axes, items):
    """The contents of (y, content) pairs in the order in which a reader sees them."""
    return [
        content for _, content in sorted(items, key=lambda item: -axes.transData.transform((0, item[0]))[1])
    ]


def row_names(axes):
    names = [label.get_text() for label in axes.get_yticklabels()]
    return from_the_top(axes, zip(axes.get_yticks(), names, strict=True))


def bars(axes, label):
    """Where each bar starts and ends, by the name of its row, from the top."""
    names = [label.get_text() for label in axes.get_yticklabels()]
    spans = []
    for bar in labelled(axes, label):
        middle, span = bar.get_center()[1], (bar.get_x(), bar.get_x() + bar.get_width())
        assert is_visible(axes.get_xlim(), span) and is_visible(axes.get_ylim(), [middle])
        spans.append((middle, (names[np.abs(axes.get_yticks() - middle).argmin()], span)))
    return dict(from_the_top(axes, spans))


def is_visible(axis_limits, coordinates):
    return min(axis_limits) - 1e-9 <= np.min(coordinates) and np.max(coordinates) <= max(axis_limits) + 1e-9


def segments(axes):
    return [
        line
        for lines in axes.collections
        if isinstance(lines, LineCollection)
        for line in lines.get_segments()
    ]


def whiskers(axes):
    """The ends of each horizontal whisker, from the top. Each must lie on a bar."""
    middles = [bar.get_center()[1] for bar in axes.patches]
    for line in segments(axes):
        assert line[0, 1] == line[1, 1] and np.isclose(line[0, 1], middles).any()
        assert is_visible(axes.get_xlim(), line[:, 0])
    return np.array(from_the_top(axes, [(line[0, 1], line[:, 0]) for line in segments(axes)]))


def upright_whiskers(axes):
    """Each as its x, its lower end and its upper end, from the left."""
    return np.array(sorted((line[0, 0], line[0, 1], line[1, 1]) for line in segments(axes)))


def captions(axes):
    return from_the_top(axes, [(text.xy[1], text.get_text()) for text in axes.texts])


def points(axes, label):
    drawn = labelled(axes, label).get_xydata()
    assert not axes.yaxis_inverted()
    assert is_visible(axes.get_xlim(), drawn[:, 0]) and is_visible(axes.get_ylim(), drawn[:, 1])
    return drawn


def edges(band):
    """A band's lower and upper edge at each x, from the left."""
    corners = pd.DataFrame(band.get_paths()[0].vertices, columns=["x", "y"])
    return corners.groupby("x")["y"].agg(["min", "max"]).to_numpy()


def percent_in(caption):
    return float(caption.partition("%")[0])


@pytest.mark.parametrize("mode", ["isolated", "end_to_end"])
def test_the_task_s_chart_stacks_the_failures_after_each_step(mode):
    attempts = simulated(mode=mode)
    axes, tasks = axes_of(hl.compose(attempts).plot()), so_far(attempts)
    silent, escalated = bars(axes, "silently wrong"), bars(axes, "sent to a person")
    assert row_names(axes) == list(silent) == list(escalated) == [f"after {step}" for step in STEPS]
    for name, task in zip(silent, tasks, strict=True):
        assert silent[name] == close_to([0, 1000 * task.silent_wrong.value])
        assert escalated[name] == close_to([silent[name][1], 1000 * (1 - task.correct.value)])
    correct = [task.correct for task in tasks]
    assert whiskers(axes) == close_to(1000 - np.array(limits(correct, 1000))[:, ::-1])
    assert list(map(percent_in, captions(axes))) == close_to(values(correct), 0.5)
    assert "1,000 tasks" in axes.get_xlabel()


def test_assumed_steps_have_bars_and_no_whiskers():
    axes = axes_of(hl.compose([hl.Assumed(0.9, recall=0.3, name="a"), hl.Assumed(0.5, name="b")]).plot())
    assert list(bars(axes, "silently wrong").values()) == close_to([(0, 70), (0, 520)])
    assert list(bars(axes, "sent to a person").values()) == close_to([(70, 100), (520, 550)])
    assert not segments(axes)


def assert_side_by_side(figure, tasks):
    axes = axes_of(figure)
    assert row_names(axes) == list(tasks)
    for outcome, label in LABELS.items():
        drawn = bars(axes, label)
        assert list(drawn) == list(tasks)
        assert list(drawn.values()) == close_to(
            [(0, 100 * getattr(task, outcome).value) for task in tasks.values()]
        )
    estimates = [getattr(task, outcome) for task in tasks.values() for outcome in LABELS]
    lengths = from_the_top(axes, [(bar.get_center()[1], bar.get_width()) for bar in axes.patches])
    assert lengths == close_to(values(estimates))
    assert whiskers(axes) == close_to(limits(estimates))
    assert list(map(percent_in, captions(axes))) == close_to(values(estimates), 0.5)
    assert axes.get_xlim() == (0, 100)


@pytest.mark.parametrize(
    "chart", [lab.side_by_side, lambda tasks: hl.compare(tasks).plot()], ids=["lab", "contest"]
)
def test_variants_stand_side_by_side(chart):
    accuracies = {"now": 0.8, "large": 0.95, "cheap": 0.6}
    tasks = {name: hl.compose(simulated(accuracies=[accuracy] * 2)) for name, accuracy in accuracies.items()}
    assert_side_by_side(chart(tasks), tasks)


def test_the_prediction_stands_above_the_whole_runs():
    predicted, observed = (
        hl.compose(simulated()),
        hl.compose(simulated(1, (0.9, 0.5, 0.8), mode="end_to_end")),
    )
    tasks = {"predicted from steps": predicted, "whole runs": observed}
    assert_side_by_side(hl.validate(predicted, observed).plot(), tasks)


def test_the_retry_curve_has_what_was_run_and_a_bracket_beyond():
    diagnosis = hl.compose(simulated(retries=2))["route"].diagnosis
    axes, curve = axes_of(diagnosis.plot()), diagnosis.curve
    observed = [curve.observed[k] for k in (1, 2, 3)]
    assert points(axes, "observed") == close_to(np.column_stack([(1, 2, 3), values(observed)]))
    assert upright_whiskers(axes) == close_to(np.column_stack([(1, 2, 3), limits(observed)]))
    assert points(axes, "if retries") == close_to([(k, 100 * curve.independent(k)) for k in range(1, 7)])
    brackets = [curve.bracket(k) for k in range(3, 7)]
    assert edges(labelled(axes, "not run")) == close_to([values(bracket) for bracket in brackets])
    ranges = [(100 * flat.low, 100 * rising.high) for flat, rising in brackets]
    assert edges(labelled(axes, "range of that bracket")) == close_to(ranges)
    assert "Attempts" in axes.get_xlabel() and "route" in axes.get_ylabel()


@pytest.mark.parametrize(
    ("goal", "scale", "unit"),
    [
        ({}, 100, "points"),
        ({"by": "silent_wrong"}, 100, "points"),
        ({"silent_cost": 1, "escalation_cost": 9}, 1, "dollars"),
    ],
    ids=["correct", "silent_wrong", "money"],
)
def test_the_ranking_has_the_best_fix_at_the_top(goal, scale, unit):
    ranking = hl.compose(simulated(accuracies=(0.9, 0.7))).rank_fixes(**goal)
    axes, fixes = axes_of(ranking.plot()), list(ranking)
    names, known, untried = row_names(axes), bars(axes, "gain"), bars(axes, "worst case")
    assert len(known) + len(untried) == len(fixes) == 6
    for name, fix in zip(names, fixes, strict=True):
        assert name.startswith(f"{fix.step}: ") and fix.kind in name
        if fix.gain.value is None:
            assert untried[name][0] == 0 and scale * fix.gain.low <= untried[name][1] <= scale * fix.gain.high
        else:
            assert known[name] == close_to([0, scale * fix.gain.value])
    lengths = [(known | untried)[name][1] for name in names]
    assert all(above >= below - 1e-6 for above, below in pairwise(lengths))
    assert whiskers(axes) == close_to(limits([fix.gain for fix in fixes], scale))
    assert unit in axes.get_xlabel()


@pytest.mark.slow
def test_break_even_lines_run_from_today_s_recall_to_a_perfect_one():
    task = hl.compose(simulated(accuracies=(0.9, 0.7)))
    result = task.break_even("route")
    axes, recalls = axes_of(result.plot()), np.linspace(task["route"].recall.value, 1, 6)
    labels = {"correct": "as many correct", "silent_wrong": "as few silent"}
    for (outcome, label), band in zip(labels.items(), axes.collections, strict=True):
        accuracies = [result.at(recall, outcome) for recall in recalls]
        assert points(axes, label) == close_to(np.column_stack([100 * recalls, values(accuracies)]))
        assert edges(band) == close_to(limits(accuracies))
    assert "Recall" in axes.get_xlabel() and "Accuracy" in axes.get_ylabel()


@pytest.mark.parametrize(
    ("cost", "price", "scale", "unit"), [(0.002, "cost", 1000, "Dollars"), (None, "calls", 1, "calls")]
)
def test_the_frontier_marks_the_target_and_the_cheapest_policy(cost, price, scale, unit):
    frontier = hl.plan.cheapest(simulated(accuracies=(0.9, 0.7), retries=2, cost=cost), target=0.52)
    axes, policies = axes_of(frontier.plot()), frontier.policies
    prices = values([getattr(policy, price) for policy in policies], scale)
    correct = [policy.correct for policy in policies]
    assert len(policies) > 2
    assert points(axes, "best at each price") == close_to(np.column_stack([prices, values(correct)]))
    assert upright_whiskers(axes) == close_to(np.column_stack([prices, limits(correct)]))
    assert labelled(axes, "target").get_ydata() == close_to([52, 52])
    cheapest = scale * getattr(frontier.cheapest, price).value, 100 * frontier.cheapest.correct.value
    assert points(axes, "cheapest") == close_to([cheapest])
    assert unit in axes.get_xlabel()


def spans(container, selectors):
    """Where a browser draws each part, as shares of the container's width."""
    whole = container.bounding_box()
    parts = [container.locator(selector).bounding_box() for selector in selectors]
    return (np.array([(part["x"], part["x"] + part["width"]) for part in parts]) - whole["x"]) / whole[
        "width"
    ]


@pytest.mark.slow
def test_the_report_s_bars_are_drawn_to_scale(tmp_path):
    attempts = simulated()
    task, tasks = hl.compose(attempts), so_far(attempts)
    with chromium_page() as page:
        page.set_content(hl.report(task, tmp_path / "report.html").read_text("utf-8"))
        ends = np.cumsum([0, *values([getattr(task, outcome) for outcome in LABELS], 1)])
        headline = spans(page.locator(".bar").first, [f".{outcome}" for outcome in LABELS])
        assert headline == close_to(list(pairwise(ends)), 0.005)

        boxes = page.locator(".flow .box").all()
        assert all(above.bounding_box()["y"] < below.bounding_box()["y"] for above, below in pairwise(boxes))
        full_bar = float(re.search(r"A full bar is ([\d,]+)", page.inner_text("body"))[1].replace(",", ""))
        lost = -np.diff([1, *(part.correct.value for part in tasks)])
        for step, box, share in zip(STEPS, boxes, lost, strict=True):
            assert box.locator("b").first.inner_text() == step
            limits = re.search(r"could be ([\d.]+) to ([\d.]+)", box.inner_text()).groups()
            filled, whisker = full_bar / 1000 * spans(box.locator(".track"), [".filled", ".whisker"])
            assert filled == close_to([0, share], 0.003)
            assert whisker == close_to([float(limit) / 1000 for limit in limits], 0.007)
