"""Several saved runs on one page: a history, or a sweep."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from harnesslab.analysis.compare.contest import Contest
from harnesslab.lab.history import PastRun, Summary
from harnesslab.views import comparison, origins, plots, sentences
from harnesslab.views.numbers import plural
from harnesslab.views.pages import render
from harnesslab.views.sheet import Cell, Sheet

Panel = tuple[plots.Chart | None, Sheet]
CHARTED = 16
_COLUMNS = [*map(str.capitalize, sentences.OUTCOMES.values()), "Cases"]


def _cells(summary: Summary) -> list[Cell]:
    task = summary.task
    said = [
        f"{task.cases:,}",
        plural(task.errors, "error") * bool(task.errors),
        "partial" * summary.partial,
        "a what-if" * summary.is_what_if,
        *dict.fromkeys(origin.source for origin in summary.origins if origin.source not in ("live", "code")),
    ]
    return [*(getattr(task, name).estimate() for name in sentences.OUTCOMES), "\n".join(filter(None, said))]


def _source(summaries: Sequence[Summary]) -> str:
    """Without the days, of which there may be many."""
    undated = {
        replace(one, first_day=None, last_day=None, reused=0): 1 for own in summaries for one in own.origins
    }
    return origins.described(undated)


def _history_chart(runs: Sequence[PastRun], marks: Mapping[int, str]) -> plots.Chart:
    (figure, axes), places = plots.line_chart(), range(len(runs))
    for (name, label), marker, shift in zip(sentences.OUTCOMES.items(), "os^", (0, -0.04, 0.04), strict=True):
        saved, colour = [getattr(run.summary.task, name) for run in runs], plots.STYLES[name][0]
        values, at = (
            [float("nan") if one.value is None else 100 * one.value for one in saved],
            [n + shift for n in places],
        )
        axes.plot(at, values, marker=marker, color=colour, label=label, clip_on=False)
        axes.vlines(
            at, [100 * one.low for one in saved], [100 * one.high for one in saved], color=colour, alpha=0.6
        )
    for n, text in marks.items():
        axes.axvline(n - 0.5, color=plots.INK, linestyle=":", linewidth=1)
        axes.text(n - 0.5, 50, text, rotation=90, ha="right", va="center", fontsize=9, color=plots.INK)
    shown = places[:: -(-len(runs) // 7)]
    axes.set_xticks(shown, [f"{runs[n].started:%Y-%m-%d\n%H:%M}" for n in shown], fontsize=9)
    axes.set(ylim=(0, 100), xlim=(-0.5, len(runs) - 0.5), ylabel="Share of tasks, %")
    plots.finish(
        axes,
        "y",
        f"Runs in order, with their ranges; times are UTC. {_source([one.summary for one in runs])}",
    )
    plots.legend_above(axes)
    return figure


def history(name: str, runs: Sequence[PastRun]) -> Panel:
    changed = [{}, *(run.since(earlier) for earlier, run in pairwise(runs))]
    rows: dict[str, list[Cell]] = {
        f"{run.started:%Y-%m-%d %H:%M}\n{run.folder}": [
            *_cells(run.summary),
            sentences.what_changed(found, len(run.steps)),
        ]
        for run, found in zip(runs, changed, strict=True)
    }
    notes = ["Runs on different golden sets are not comparable."] * any(
        "golden set" in one for one in changed
    )
    if not all(run.steps and all(one.setup for one in run.steps.values()) for run in runs):
        notes.append(
            "Some runs did not record their golden set and prompts, so those may have changed unmarked."
        )
    marks = {n: f"new {', '.join(found)}" for n, found in enumerate(changed) if found}
    lead, source = f"{name}: {plural(len(runs), 'run')}", _source([run.summary for run in runs])
    return _history_chart(runs, marks), Sheet(lead, source, ["Run", *_COLUMNS, "Changed"], rows, notes)


def sweep(
    finished: Mapping[str, Summary | None], failed: Mapping[str, str], contest: Contest | None
) -> Panel:
    """`finished` has None for a run that saved no summary, and `failed` each other run's last message."""
    gaps = [f"{name}: this run failed. {message}" for name, message in failed.items()]
    gaps += [f"{name}: this run saved no summary." for name, one in finished.items() if one is None]
    if contest:
        sheet = comparison.of_contest(contest, case_text=False)
        chart = plots.side_by_side(contest.tasks) if len(contest.tasks) <= CHARTED else None
        return chart, replace(sheet, gaps=[*gaps, *sheet.gaps])
    saved = {name: one for name, one in finished.items() if one}
    lead = f"{len(finished):,} of {plural(len(finished) + len(failed), 'run')} finished."
    notes = ["There is no verdict, since that takes two or more runs of measured steps."] * bool(saved)
    rows = {name: _cells(one) for name, one in saved.items()}
    return None, Sheet(lead, _source(list(saved.values())), ["Run", *_COLUMNS], rows, notes, gaps)


def page(title: str, panels: Sequence[Panel], links: Mapping[str, str]) -> str:
    drawn = [(chart and base64.b64encode(chart.encoded("svg")).decode(), sheet) for chart, sheet in panels]
    return render("runs.html", title=title, panels=drawn, links=links)
