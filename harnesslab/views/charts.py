"""Charts of outcomes, and the parts that all charts share."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from harnesslab.views.formats import COLOURS, OUTCOME_NAMES, Estimated, ThreeOutcomes, span, value

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from harnesslab.views.figure import Chart as Chart

INK, GREY, BLUE, RED = "#1c2733", "#5b6773", COLOURS["correct"], COLOURS["silent_wrong"]
STYLES = {"correct": (BLUE, ""), "silent_wrong": (RED, "///"), "escalated": (COLOURS["escalated"], "")}


def blank_chart(height: float = 4.2) -> tuple[Chart, Axes]:
    from harnesslab.views.figure import Chart

    figure = Chart(figsize=(7.6, height), layout="constrained")
    return figure, figure.subplots()


def bar_chart(names: list[str], caption: str, per_row: float = 0.5) -> tuple[Chart, Axes]:
    """Empty axes with one row for each name, and the source of the numbers below them."""
    figure, axes = blank_chart(1.7 + per_row * len(names))
    shown = [textwrap.fill(name, 33, max_lines=round(4 * per_row), placeholder="\u2026") for name in names]
    axes.set_yticks(range(len(names)), shown, parse_math=False, color=INK, fontsize=11)
    axes.set_ylim(len(names) - 0.4, -0.6)
    finish(axes, "x", caption)
    return figure, axes


def finish(axes: Axes, grid: Literal["x", "y"], caption: str) -> None:
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.grid(axis=grid, color="#e3e7eb")
    axes.set_axisbelow(True)
    axes.figure.supxlabel(caption, fontsize=8, color=GREY, parse_math=False, wrap=True)


def legend_above(axes: Axes, columns: int = 3) -> None:
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, frameon=False, borderaxespad=0.2)


def limits(estimates: Iterable[Estimated], scale: float = 100) -> tuple[list[float], list[float]]:
    pairs = [(scale * estimate.low, scale * estimate.high) for estimate in estimates]
    return [low for low, _ in pairs], [high for _, high in pairs]


def percents(shares: Iterable[float | None]) -> list[float]:
    return [math.nan if share is None else 100 * share for share in shares]


def whiskers(
    axes: Axes, rows: Sequence[float], lows: list[float], highs: list[float], label: str = ""
) -> None:
    if lows != highs:  # Assumed rates have no range.
        axes.hlines(rows, lows, highs, color=INK, linewidth=1.2, label=label)
        axes.scatter([*lows, *highs], [*rows, *rows], marker="|", color=INK, linewidths=1.2, clip_on=False)


def beside(axes: Axes, row: float, text: str) -> None:
    axes.annotate(
        text, (1.02, row), xycoords=("axes fraction", "data"), va="center", color=INK, parse_math=False
    )


def losses(so_far: Mapping[str, ThreeOutcomes | None], volume: int, caption: str) -> Chart:
    """The tasks that have failed so far, after each step. None is for a step that was not graded."""
    figure, axes = bar_chart([f"after {name}" for name in so_far], caption)
    known = {row: outcomes for row, outcomes in enumerate(so_far.values()) if outcomes}
    rows, left = list(known), [0.0] * len(known)
    for outcome in ("silent_wrong", "escalated"):
        widths = [volume * (getattr(outcomes, outcome).value or 0) for outcomes in known.values()]
        colour, hatch = STYLES[outcome]
        axes.barh(
            rows,
            widths,
            0.62,
            left,
            color=colour,
            hatch=hatch,
            edgecolor="white",
            label=OUTCOME_NAMES[outcome],
        )
        left = [start + width for start, width in zip(left, widths, strict=True)]
    lows = [volume * (1 - outcomes.correct.high) for outcomes in known.values()]
    highs = [volume * (1 - outcomes.correct.low) for outcomes in known.values()]
    whiskers(axes, rows, lows, highs, label="range of the total")
    for row, outcomes in enumerate(so_far.values()):
        if outcomes is None:
            beside(axes, row, "not graded")
        else:
            beside(
                axes,
                row,
                "range only" if outcomes.correct.value is None else f"{value(outcomes.correct)} correct",
            )
    axes.set_xlim(0, min(volume, 1.03 * max(highs)) or 1)
    axes.set_xlabel(f"Failed so far, of {volume:,} tasks", color=INK)
    legend_above(axes)
    return figure


def side_by_side(tasks: Mapping[str, ThreeOutcomes], caption: str) -> Chart:
    """The three outcomes of several tasks, with their ranges."""
    figure, axes = bar_chart(list(tasks), caption, per_row=1.0)
    for offset, (outcome, label) in zip((-0.27, 0, 0.27), OUTCOME_NAMES.items(), strict=True):
        shares = [getattr(task, outcome) for task in tasks.values()]
        rows, (colour, hatch) = [row + offset for row in range(len(tasks))], STYLES[outcome]
        widths = [100 * (share.value or 0) for share in shares]
        axes.barh(rows, widths, 0.25, color=colour, hatch=hatch, edgecolor="white", label=label)
        whiskers(axes, rows, *limits(shares))
        for row, share in zip(rows, shares, strict=True):
            beside(axes, row, f"{value(share)}  ({span(share)})" if span(share) else value(share))
    axes.set_xlim(0, 100)
    axes.set_xlabel("Share of tasks, %", color=INK)
    legend_above(axes)
    return figure


def retry_curve(
    step: str,
    observed: Sequence[Estimated],
    independent: Sequence[float | None],
    brackets: Sequence[tuple[Estimated, Estimated]],
    caption: str,
) -> Chart:
    """Success against attempts, from 1. The `brackets` begin at the last attempt that was observed."""
    (figure, axes), tried = blank_chart(), range(1, len(observed) + 1)
    axes.plot(
        tried, percents(share.value for share in observed), "o-", color=BLUE, label="observed, with its range"
    )
    axes.vlines(tried, *limits(observed), color=BLUE)
    every, label = range(1, len(independent) + 1), "if retries were independent"
    axes.plot(every, percents(independent), "s--", color=GREY, markersize=4, label=label, zorder=1)
    if len(brackets) > 1:
        beyond, (flat, rising) = every[len(observed) - 1 :], zip(*brackets, strict=True)
        least, most = (percents(share.value for share in edge) for edge in (flat, rising))
        label = "not run: from no more gain to the last recovery rate"
        axes.fill_between(beyond, least, most, color=BLUE, alpha=0.45, label=label)
        label = "range of that bracket"
        axes.fill_between(
            beyond, limits(flat)[0], limits(rising)[1], color=BLUE, alpha=0.12, linewidth=0, label=label
        )
    axes.set_ylim(top=min(axes.get_ylim()[1], 100.8))
    axes.locator_params("x", integer=True)
    axes.set_xlabel("Attempts allowed", color=INK)
    axes.set_ylabel(f"{step[:32]}: right and accepted, %", color=INK, parse_math=False)
    finish(axes, "y", caption)
    legend_above(axes, columns=2)
    return figure


def history(runs: Sequence[tuple[str, ThreeOutcomes]], marks: Mapping[int, str], caption: str) -> Chart:
    """The outcomes of runs in order, each with its label. A mark stands before the run that it names."""
    (figure, axes), places = blank_chart(), range(len(runs))
    for (outcome, label), marker, shift in zip(OUTCOME_NAMES.items(), "os^", (0, -0.04, 0.04), strict=True):
        shares, colour = [getattr(outcomes, outcome) for _, outcomes in runs], STYLES[outcome][0]
        at = [place + shift for place in places]
        axes.plot(
            at,
            percents(share.value for share in shares),
            marker=marker,
            color=colour,
            label=label,
            clip_on=False,
        )
        axes.vlines(at, *limits(shares), color=colour, alpha=0.6)
    for place, text in marks.items():
        axes.axvline(place - 0.5, color=INK, linestyle=":", linewidth=1)
        axes.text(place - 0.5, 50, text, rotation=90, ha="right", va="center", fontsize=9, color=INK)
    shown = places[:: math.ceil(len(runs) / 7)]
    axes.set_xticks(shown, [runs[place][0] for place in shown], fontsize=9)
    axes.set(ylim=(0, 100), xlim=(-0.5, len(runs) - 0.5), ylabel="Share of tasks, %")
    finish(axes, "y", caption)
    legend_above(axes)
    return figure
