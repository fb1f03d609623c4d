"""Charts of what to change."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from harnesslab.views import charts
from harnesslab.views.charts import BLUE, GREY, INK, RED, limits, percents
from harnesslab.views.formats import Estimated, span, value


def gains(fixes: Mapping[str, tuple[float, Estimated]], goal: str, caption: str) -> charts.Chart:
    """Each fix has its worst case and its gain. The two are equal where the gain has a value."""
    worst_cases, estimates = zip(*fixes.values(), strict=True)
    scale, unit = (1, "dollars") if estimates[0].unit == "dollars" else (100, "points")
    figure, axes = charts.bar_chart(list(fixes), caption, per_row=0.3)
    for is_known, label in ((True, "gain"), (False, "worst case: depends on retries never run")):
        if rows := [row for row, gain in enumerate(estimates) if (gain.value is not None) == is_known]:
            widths = [scale * worst_cases[row] for row in rows]
            axes.barh(rows, widths, 0.62, color=BLUE if is_known else "white", edgecolor=BLUE, label=label)
    charts.whiskers(axes, range(len(fixes)), *limits(estimates, scale), label="range")
    for row, gain in enumerate(estimates):
        charts.beside(axes, row, span(gain) if gain.value is None else value(gain))
    axes.set_xlabel(f"{goal}, in {unit}", color=INK)
    charts.legend_above(axes)
    return figure


def break_even(step: str, curves: Sequence[Mapping[float, Estimated]], caption: str) -> charts.Chart:
    """The curves map recall to the accuracy that gives as many correct tasks, and as few silent errors."""
    figure, axes = charts.blank_chart()
    styles = ("as many correct tasks", BLUE, "o-"), ("as few silent errors", RED, "s--")
    for curve, (label, colour, line) in zip(curves, styles, strict=True):
        recalls, (lows, highs), band = percents(curve), limits(curve.values()), f"range for {label}"
        if curve[max(curve)].value is None:
            band = f"{label}: range only, as no catch was retried"
        else:
            accuracies = percents(accuracy.value for accuracy in curve.values())
            axes.plot(recalls, accuracies, line, color=colour, markersize=4, label=label)
        if lows != highs:
            axes.fill_between(recalls, lows, highs, color=colour, alpha=0.14, linewidth=0, label=band)
    axes.annotate("the prompt wins above a line", (0.02, 0.88), xycoords="axes fraction", color=GREY)
    axes.annotate("the check wins below it", (0.98, 0.07), xycoords="axes fraction", color=GREY, ha="right")
    axes.set_xlabel(f"Recall of a better check for “{step[:32]}”, %", color=INK, parse_math=False)
    axes.set_ylabel("Accuracy that a prompt needs, %", color=INK)
    charts.finish(axes, "y", caption)
    charts.legend_above(axes, columns=2)
    return figure


def frontier(
    prices: Sequence[Estimated],
    correct: Sequence[Estimated],
    target: float,
    cheapest: int | None,
    caption: str,
) -> charts.Chart:
    """Policies, the cheapest first. `cheapest` is the position of the first that clearly meets the target."""
    (figure, axes), is_dollars = charts.blank_chart(), prices[0].unit == "dollars"
    xs = [(1000 if is_dollars else 1) * (price.value or 0) for price in prices]
    ys = [100 * (share.value or 0) for share in correct]
    axes.plot(xs, ys, "o-", color=BLUE, drawstyle="steps-post", markersize=4, label="best at each price")
    some = slice(None, None, -math.ceil(len(xs) / 20))
    lows, highs = limits(correct[some])
    if lows != highs:
        axes.vlines(xs[some], lows, highs, color=BLUE, alpha=0.45, label="range")
    axes.axhline(100 * target, color=RED, linestyle="--", label="target")
    if cheapest is not None:
        axes.plot(
            xs[cheapest], ys[cheapest], "*", color=INK, markersize=15, label="cheapest that clearly meets it"
        )
    axes.set_xlabel("Dollars for 1,000 tasks" if is_dollars else "Model calls a task", color=INK)
    axes.set_ylabel("Correct tasks, %", color=INK)
    charts.finish(axes, "y", caption)
    charts.legend_above(axes, columns=4)
    return figure
