"""Charts of what to change."""

import math

from harnesslab.analysis.fixes.break_even import BreakEven
from harnesslab.analysis.fixes.ranking import Ranking
from harnesslab.plan.frontier import Frontier
from harnesslab.views import fixes
from harnesslab.views.numbers import span, value
from harnesslab.views.origins import source, sources
from harnesslab.views.plots import (
    GREY,
    INK,
    STYLES,
    Chart,
    bar_chart,
    beside,
    finish,
    legend_above,
    line_chart,
    whiskers,
)

FIXES_SHOWN = 15
BLUE, RED = STYLES["correct"][0], STYLES["silent_wrong"][0]


def gains(ranking: Ranking) -> Chart:
    shown, scale = ranking.fixes[:FIXES_SHOWN], 1 if ranking.first.goal.by == "money" else 100
    figure, axes = bar_chart(list(map(fixes.label, shown)), source(ranking.task), per_row=0.3)
    for is_known, label in ((True, "gain"), (False, "worst case: depends on retries never run")):
        if rows := [n for n, fix in enumerate(shown) if (fix.gain.value is not None) == is_known]:
            widths = [scale * shown[n].guess for n in rows]
            axes.barh(rows, widths, 0.62, color=BLUE if is_known else "white", edgecolor=BLUE, label=label)
    if ranking.task.cases:
        lows, highs = ([scale * getattr(fix.gain, side) for fix in shown] for side in ("low", "high"))
        whiskers(axes, range(len(shown)), lows, highs, label="range")
    for row, fix in enumerate(shown):
        beside(axes, row, span(fix.gain) if fix.gain.value is None else value(fix.gain))
    axes.set_xlabel(f"{fixes.goal(ranking)}, in {'dollars' if scale == 1 else 'points'}", color=INK)
    legend_above(axes)
    return figure


def break_even(result: BreakEven) -> Chart:
    figure, axes = line_chart()
    styles = {
        "correct": ("as many correct tasks", BLUE, "o-"),
        "silent_wrong": ("as few silent errors", RED, "s--"),
    }
    for outcome, curve in result.curves.items():
        (label, colour, line), recalls = styles[outcome], [100 * recall for recall in curve]
        values = [math.nan if one.value is None else 100 * one.value for one in curve.values()]
        is_open = curve[max(curve)].value is None
        if not is_open:
            axes.plot(recalls, values, line, color=colour, markersize=4, label=label)
        if result.task[result.step].cases:
            lows, highs = ([100 * getattr(one, side) for one in curve.values()] for side in ("low", "high"))
            said = f"{label}: range only, as no catch was retried" * is_open
            axes.fill_between(recalls, lows, highs, color=colour, alpha=0.14, linewidth=0, label=said)
    axes.annotate("the prompt wins above a line", (0.02, 0.88), xycoords="axes fraction", color=GREY)
    axes.annotate("the check wins below it", (0.98, 0.07), xycoords="axes fraction", color=GREY, ha="right")
    axes.set_xlabel(f"Recall of a better check for “{result.step[:32]}”, %", color=INK, parse_math=False)
    axes.set_ylabel("Accuracy that a prompt needs, %", color=INK)
    finish(axes, "y", source(result.task))
    legend_above(axes, columns=2)
    return figure


def frontier(result: Frontier) -> Chart:
    figure, axes = line_chart()
    scale = 1000 if result.by == "cost" else 1
    prices = [scale * getattr(one, result.by).value for one in result.policies]
    correct = [100 * (one.correct.value or 0) for one in result.policies]
    axes.plot(
        prices, correct, "o-", color=BLUE, drawstyle="steps-post", markersize=4, label="best at each price"
    )
    if any(task.cases for task in result.tasks.values()):
        some = slice(None, None, -math.ceil(len(prices) / 20))
        lows, highs = (
            [100 * getattr(one.correct, side) for one in result.policies[some]] for side in ("low", "high")
        )
        axes.vlines(prices[some], lows, highs, color=BLUE, alpha=0.45, label="range")
    axes.axhline(100 * result.target, color=RED, linestyle="--", label="target")
    if result.cheapest:
        n = result.policies.index(result.cheapest)
        axes.plot(
            prices[n], correct[n], "*", color=INK, markersize=15, label="cheapest that clearly meets it"
        )
    axes.set_xlabel("Dollars for 1,000 tasks" if result.by == "cost" else "Model calls a task", color=INK)
    axes.set_ylabel("Correct tasks, %", color=INK)
    finish(axes, "y", sources(result.tasks.values()))
    legend_above(axes, columns=4)
    return figure
