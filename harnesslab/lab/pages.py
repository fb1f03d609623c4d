"""Several saved runs on one page: a history, or a sweep."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from harnesslab.analysis.compare.contest import Contest
from harnesslab.analysis.origins import described
from harnesslab.lab.history import PastRun, Summary
from harnesslab.views import charts
from harnesslab.views.formats import OUTCOME_NAMES, plural, what_changed
from harnesslab.views.html import render
from harnesslab.views.sheet import Cell, Sheet

Panel = tuple["charts.Chart | None", Sheet]
CHARTED = 16
_COLUMNS = [*map(str.capitalize, OUTCOME_NAMES.values()), "Cases"]


def _cells(summary: Summary) -> list[Cell]:
    task = summary.task
    facts = [f"{task.cases:,}"]
    if task.errors:
        facts.append(plural(task.errors, "error"))
    if summary.partial:
        facts.append("partial")
    if summary.is_what_if:
        facts.append("a what-if")
    facts += dict.fromkeys(
        origin.source for origin in summary.origins if origin.source not in ("live", "code")
    )
    return [task.correct, task.silent_wrong, task.escalated, "\n".join(facts)]


def _source(summaries: Sequence[Summary]) -> str:
    """Without the days, of which there may be many."""
    origins = (origin for summary in summaries for origin in summary.origins)
    return described(replace(origin, first_day=None, last_day=None, reused=0) for origin in origins)


def history(name: str, runs: Sequence[PastRun]) -> Panel:
    changes = [{}, *(run.since(earlier) for earlier, run in pairwise(runs))]
    rows: dict[str, list[Cell]] = {
        f"{run.started:%Y-%m-%d %H:%M}\n{run.folder}": [
            *_cells(run.summary),
            what_changed(changed, len(run.steps)),
        ]
        for run, changed in zip(runs, changes, strict=True)
    }
    notes = []
    if any("golden set" in changed for changed in changes):
        notes.append("Runs on different golden sets are not comparable.")
    if not all(run.steps and all(step.setup for step in run.steps.values()) for run in runs):
        notes.append(
            "Some runs did not record their golden set and prompts, so those may have changed unmarked."
        )
    source = _source([run.summary for run in runs])
    chart = charts.history(
        [(f"{run.started:%Y-%m-%d\n%H:%M}", run.summary.task) for run in runs],
        {place: f"new {', '.join(changed)}" for place, changed in enumerate(changes) if changed},
        f"Runs in order, with their ranges; times are UTC. {source}",
    )
    return chart, Sheet(
        f"{name}: {plural(len(runs), 'run')}", source, ["Run", *_COLUMNS, "Changed"], rows, notes
    )


def sweep(
    finished: Mapping[str, Summary | None], failed: Mapping[str, str], contest: Contest | None
) -> Panel:
    """`finished` has None for a run that saved no summary, and `failed` each other run's last message."""
    gaps = [f"{name}: this run failed. {message}" for name, message in failed.items()]
    gaps += [f"{name}: this run saved no summary." for name, summary in finished.items() if summary is None]
    if contest:
        sheet = contest.describe(case_text=False)
        return contest.plot() if len(contest.tasks) <= CHARTED else None, replace(
            sheet, gaps=[*gaps, *sheet.gaps]
        )
    saved = {name: summary for name, summary in finished.items() if summary}
    lead = f"{len(finished):,} of {plural(len(finished) + len(failed), 'run')} finished."
    notes = ["There is no verdict, since that takes two or more runs of measured steps."] if saved else []
    rows = {name: _cells(summary) for name, summary in saved.items()}
    return None, Sheet(lead, _source(list(saved.values())), ["Run", *_COLUMNS], rows, notes, gaps)


def page(title: str, panels: Sequence[Panel], links: Mapping[str, str]) -> str:
    drawn = [(chart and base64.b64encode(chart.encoded("svg")).decode(), sheet) for chart, sheet in panels]
    return render("runs.html", title=title, panels=drawn, links=links)
