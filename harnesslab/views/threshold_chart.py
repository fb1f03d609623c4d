"""The chart of a threshold's trade-off."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from harnesslab.views import charts
from harnesslab.views.charts import BLUE, INK, RED, percents


class Point(NamedTuple):
    """The shares at one threshold."""

    escalated: float
    silent: float
    most_silent: float


def trade_off(
    points: Sequence[Point], chosen: Point, threshold: float, cap: float | None, level: str, caption: str
) -> charts.Chart:
    """The points go from the lowest threshold to the strictest."""
    figure, axes = charts.blank_chart()
    escalated, silent, most = map(percents, zip(*points, strict=True))
    axes.plot(escalated, silent, color=BLUE, drawstyle="steps-post", label="on these cases")
    axes.fill_between(
        escalated, silent, most, step="post", color=BLUE, alpha=0.16, lw=0, label=f"up to the {level} limit"
    )
    if cap is not None:
        axes.axhline(100 * cap, color=RED, linestyle="--", label="cap")
    x, y, _ = percents(chosen)
    axes.plot(x, y, "*", color=INK, markersize=15, clip_on=False, label=f"chosen: threshold={threshold!r}")
    axes.set_ylim(bottom=0)
    axes.set_xlabel("Sent to a person, %", color=INK)
    axes.set_ylabel("Silently wrong, %", color=INK)
    charts.finish(axes, "y", caption)
    charts.legend_above(axes, columns=2)
    return figure
