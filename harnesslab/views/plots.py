"""Charts. They use matplotlib without pyplot, so they leave the user's figures and backend alone."""

import io
import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from harnesslab.analysis.steps.curve import Curve
from harnesslab.analysis.task import Task
from harnesslab.errors import require_count
from harnesslab.views.numbers import span, value
from harnesslab.views.origins import source, source_of, sources
from harnesslab.views.sentences import OUTCOMES

INK, GREY = "#1c2733", "#5b6773"
STYLES = {"correct": ("#2a6fb0", ""), "silent_wrong": ("#c2412d", "///"), "escalated": ("#f0c05a", "")}


class Chart(Figure):
    """A figure that shows itself in a notebook."""

    def encoded(self, kind: str) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format=kind, dpi=110, metadata={"Date": None} if kind == "svg" else None)
        return buffer.getvalue()

    def _repr_png_(self) -> bytes:
        return self.encoded("png")


def bar_chart(names: list[str], caption: str, per_row: float = 0.5) -> tuple[Chart, Axes]:
    """Empty axes with one row for each name, and the source of the numbers below them."""
    figure = Chart(figsize=(7.6, 1.7 + per_row * len(names)), layout="constrained")
    axes = figure.subplots()
    shown = [textwrap.fill(name, 33, max_lines=round(4 * per_row), placeholder="\u2026") for name in names]
    axes.set_yticks(range(len(names)), shown, parse_math=False, color=INK, fontsize=11)
    axes.set_ylim(len(names) - 0.4, -0.6)
    finish(axes, "x", caption)
    return figure, axes


def line_chart() -> tuple[Chart, Axes]:
    figure = Chart(figsize=(7.6, 4.2), layout="constrained")
    return figure, figure.subplots()


def finish(axes: Axes, grid: Literal["x", "y"], caption: str) -> None:
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.grid(axis=grid, color="#e3e7eb")
    axes.set_axisbelow(True)
    axes.figure.supxlabel(caption, fontsize=8, color=GREY, parse_math=False, wrap=True)


def legend_above(axes: Axes, columns: int = 3) -> None:
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, frameon=False, borderaxespad=0.2)


def whiskers(
    axes: Axes, rows: Sequence[float], lows: list[float], highs: list[float], label: str = ""
) -> None:
    axes.hlines(rows, lows, highs, color=INK, linewidth=1.2, label=label)
    axes.scatter([*lows, *highs], [*rows, *rows], marker="|", color=INK, linewidths=1.2, clip_on=False)


def beside(axes: Axes, row: float, text: str) -> None:
    axes.annotate(
        text, (1.02, row), xycoords=("axes fraction", "data"), va="center", color=INK, parse_math=False
    )


def losses(task: Task, volume: int = 1000) -> Chart:
    """The tasks that have failed so far, after each step."""
    figure, axes = bar_chart([f"after {name}" for name in task.so_far], source(task))
    known = {row: chain for row, chain in enumerate(task.so_far.values()) if chain}
    rows, chains, left = list(known), list(known.values()), [0.0] * len(known)
    for outcome in ("silent_wrong", "escalated"):
        widths = [volume * (getattr(chain, outcome).value or 0) for chain in chains]
        colour, hatch = STYLES[outcome]
        axes.barh(
            rows, widths, 0.62, left, color=colour, hatch=hatch, edgecolor="white", label=OUTCOMES[outcome]
        )
        left = [a + b for a, b in zip(left, widths, strict=True)]
    lows = [volume * (1 - chain.correct.high) for chain in chains]
    highs = [volume * (1 - chain.correct.low) for chain in chains]
    if task.cases:
        whiskers(axes, rows, lows, highs, label="range of the total")
    for row, so_far in enumerate(task.so_far.values()):
        if so_far is None:
            beside(axes, row, "not graded")
        else:
            beside(
                axes,
                row,
                "range only" if so_far.correct.value is None else f"{value(so_far.correct)} correct",
            )
    axes.set_xlim(0, min(volume, 1.03 * max(highs)) or 1)
    axes.set_xlabel(f"Failed so far, of {volume:,} tasks", color=INK)
    legend_above(axes)
    return figure


def side_by_side(tasks: Mapping[str, Task]) -> Chart:
    """The three outcomes of several tasks, with their ranges."""
    figure, axes = bar_chart(list(tasks), sources(tasks.values()), per_row=1.0)
    for offset, (outcome, label) in zip((-0.27, 0, 0.27), OUTCOMES.items(), strict=True):
        estimates = [getattr(task, outcome) for task in tasks.values()]
        rows, (colour, hatch) = [row + offset for row in range(len(tasks))], STYLES[outcome]
        widths = [100 * (one.value or 0) for one in estimates]
        axes.barh(rows, widths, 0.25, color=colour, hatch=hatch, edgecolor="white", label=label)
        if any(task.cases for task in tasks.values()):
            whiskers(axes, rows, [100 * one.low for one in estimates], [100 * one.high for one in estimates])
        for row, one in zip(rows, estimates, strict=True):
            beside(axes, row, f"{value(one)}  ({span(one)})" if span(one) else value(one))
    axes.set_xlim(0, 100)
    axes.set_xlabel("Share of tasks, %", color=INK)
    legend_above(axes)
    return figure


def retry_curve(curve: Curve, more: int) -> Chart:
    """Success against attempts: observed, as independence predicts, and the bracket beyond what was run."""
    require_count("more", more, 0)
    (figure, axes), (blue, _), made = line_chart(), STYLES["correct"], len(curve.observed)
    tried, beyond = list(curve.observed), list(range(made, made + more + 1))

    def percents(shares: Iterable[float | None]) -> list[float]:
        return [math.nan if share is None else 100 * share for share in shares]

    observed = curve.observed.values()
    axes.plot(
        tried, percents(one.value for one in observed), "o-", color=blue, label="observed, with its range"
    )
    axes.vlines(
        tried, percents(one.low for one in observed), percents(one.high for one in observed), color=blue
    )
    every = range(1, made + more + 1)
    hoped = percents(map(curve.independent, every))
    axes.plot(every, hoped, "s--", color=GREY, markersize=4, label="if retries were independent", zorder=1)
    if more:
        flat, going_on = zip(*map(curve.bracket, beyond), strict=True)
        label = "not run: from no more gain to the last recovery rate"
        least, most = (percents(one.value for one in side) for side in (flat, going_on))
        axes.fill_between(beyond, least, most, color=blue, alpha=0.45, label=label)
        ends = percents(one.low for one in flat), percents(one.high for one in going_on)
        axes.fill_between(beyond, *ends, color=blue, alpha=0.12, linewidth=0, label="range of that bracket")
    axes.set_ylim(top=min(axes.get_ylim()[1], 100.8))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_xlabel("Attempts allowed", color=INK)
    axes.set_ylabel(f"{curve.data.name[:32]}: right and accepted, %", color=INK, parse_math=False)
    finish(axes, "y", source_of([curve.data]))
    legend_above(axes, columns=2)
    return figure
