"""From attempts and assumed steps to a task."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any

import pandas as pd

from harnesslab.analysis.cases.mix import Mix, to_mix
from harnesslab.analysis.designs.modes import TableLayout, layout_of
from harnesslab.analysis.designs.steps_alone import grouped
from harnesslab.analysis.designs.whole_tasks import Runs
from harnesslab.analysis.origins import is_logged, origins
from harnesslab.analysis.steps.assumed import Assumed
from harnesslab.analysis.steps.step import assumed_step, measured_step
from harnesslab.analysis.task import Task
from harnesslab.data.attempts import COLUMNS, Attempts
from harnesslab.errors import InputError, require_known
from harnesslab.stats.episodes import Episodes, episodes_of
from harnesslab.stats.estimate import Precision
from harnesslab.stats.flow import Chain, on_paper

Part = Attempts | Assumed
Parts = Part | Iterable[Part]


def compose(
    parts: Parts,
    *,
    shared_cases: bool = True,
    variant: str | None = None,
    mix: Mix | None = None,
    level: float = 0.95,
    draws: int = 3999,
    seed: int = 0,
) -> Task:
    """Each step's rates, and the outcomes of the whole task.

    Steps that were measured alone are multiplied, which assumes that a wrong step spoils the task
    and that no later check catches it. Tasks that were run end to end are counted.

    Parameters
    ----------
    parts
        Attempts, or a list of attempts and `Assumed` steps in the task's order.
    shared_cases
        Steps with the same case ids are multiplied case by case, so hard cases that fail several
        steps count once. False says that the ids are unrelated.
    variant
        The one to use, if the attempts hold several.
    mix
        Each tag's share of production, such as `{"hard": 0.1}`, where the golden set has another.
        Cases with none of these tags share the rest.
    level, draws, seed
        The intervals' coverage, and the number and seed of the draws behind them.

    Examples
    --------
    >>> task = compose([Assumed(0.95, recall=0.7, retries=1)] * 5)
    >>> round(task.correct.value, 4), round(task.silent_wrong.value, 4)
    (0.919, 0.0749)
    """
    precision = Precision(level, draws, seed)
    steps, tables, layouts, absent = _steps(parts, variant, shared_cases)
    measured = {n: step for n, (_, step) in enumerate(steps) if isinstance(step, Episodes)}
    paper = [on_paper(n, step) for n, (_, step) in enumerate(steps) if isinstance(step, Assumed)]
    attempts = Attempts(pd.concat(tables, ignore_index=True)) if tables else None
    notes = [layout.note for layout in layouts if layout.note]
    runs = None
    if any(layout.is_whole_tasks for layout in layouts):
        if paper or len(tables) > 1:
            reason = notes[0] if notes else "Attempts that were run end_to_end are a whole task."
            raise InputError(f"{reason} Compose them by themselves.")
        runs = Runs(list(measured.values()))
        notes += [_judged_by(runs)] if len(steps) > 1 else []
    groups = [runs.group()] if runs else grouped(measured, shared_cases)
    if mix is not None:
        if attempts is None:
            raise InputError("mix weights measured cases, and assumed steps have none.")
        measured, runs, groups = to_mix(mix, measured, attempts.frame, runs, groups)
        shares = ", ".join(f"{100 * share:g}% {tag}" for tag, share in mix.items())
        notes.append(f"Cases are weighted to production's mix: {shares}. The counts shown are unweighted.")
    groups += paper
    groups.sort(key=lambda group: group.links[0].position)
    if len(steps) > 1 and not runs:
        notes.append(
            "This is a prediction from single steps. It assumes that a wrong step spoils the task and that "
            "no later check catches it. Only a run from end to end can test that."
        )
    if len(groups) > 1:
        notes.append("Steps that do not have the same cases are assumed to fail independently.")

    results = [
        assumed_step(name, step, precision)
        if isinstance(step, Assumed)
        else measured_step(
            measured[n],
            precision,
            needs_truth=not runs or runs.is_graded[n] or runs.is_result[n],
            is_alone=not runs or n == 0,
        )
        for n, (name, step) in enumerate(steps)
    ]
    notes += [f"The variant {variant!r} has no step {name!r}, which others have." for name in absent]
    if attempts:
        notes += _caveats(attempts)
    sources = origins([step.attempts for step in measured.values()], any_assumed=len(measured) < len(steps))
    task = Task(
        results, Chain(groups, precision), attempts, sources, notes, runs, dict(mix or {}), shared_cases
    )
    logged = [table[found] for table in tables if (found := is_logged(table)).any()]
    if not logged or any(origin.source == "logged failures" for origin in sources):
        return task
    regressions = [Attempts(table.assign(mode="end_to_end" if runs else "isolated")) for table in logged]
    return replace(task, logged=compose(regressions, shared_cases=shared_cases, **asdict(precision)))


def variants_in(parts: Sequence[Part]) -> list[str]:
    frames = (part.frame for part in parts if isinstance(part, Attempts))
    return list(dict.fromkeys(name for frame in frames for name in frame["variant"].dropna().unique()))


def as_parts(parts: Parts) -> list[Part]:
    is_one = isinstance(parts, Part | str | pd.DataFrame) or not isinstance(parts, Iterable)
    listed: list[Any] = list(parts) if isinstance(parts, Iterable) and not is_one else [parts]
    if not listed or not all(isinstance(part, Part) for part in listed):
        raise InputError(
            "compose takes attempts from measure or read_attempts, Assumed steps, or a list of these."
        )
    return listed


def _steps(
    parts: Parts, variant: str | None, shared_cases: bool
) -> tuple[list[tuple[str, Episodes | Assumed]], list[pd.DataFrame], list[TableLayout], list[str]]:
    """The named steps in order, each table's rows and layout, and the steps that the variant lacks."""
    listed = as_parts(parts)
    known = variants_in(listed)
    if variant is not None:
        require_known("variant", variant, known)

    steps: dict[str, Episodes | Assumed] = {}
    tables: list[pd.DataFrame] = []
    layouts: list[TableLayout] = []
    variants: dict[str, set[str]] = {}

    def unique(name: str) -> str:
        return name if name not in steps else f"{name} ({len(steps) + 1})"

    for part in listed:
        if isinstance(part, Assumed):
            steps[unique(part.name or f"step {len(steps) + 1}")] = part
        elif isinstance(part, Attempts):
            table = part.frame
            if variant is not None:
                table = table[table["variant"].isna() | (table["variant"] == variant)]
            if table.empty:
                continue
            for name in table["step"].unique():
                found = variants.setdefault(name, set())
                found |= set(table["variant"].dropna().unique())
                if len(found) > 1:
                    raise InputError(
                        f"The attempts hold several variants: {', '.join(sorted(found))}. "
                        "Pick one with variant=NAME, or --variant NAME."
                    )
            if table["mode"].nunique(dropna=False) > 1:
                raise InputError(
                    "The attempts mix isolated and end_to_end rows. Compose each mode by itself."
                )
            counted = table
            if (logged := is_logged(table)).any():
                counted = table[~logged | logged.groupby(table["step"]).transform("all")]
            layouts.append(layout_of(counted, may_be_log=shared_cases))
            renamed = {}
            for name in layouts[-1].steps:
                renamed[name] = unique(name)
                steps[renamed[name]] = episodes_of(renamed[name], counted[counted["step"] == name])
            tables.append(table.assign(step=table["step"].replace(renamed)))
    everywhere = (
        name for part in listed if isinstance(part, Attempts) for name in part.frame["step"].unique()
    )
    absent = [name for name in dict.fromkeys(everywhere) if name not in steps]
    return list(steps.items()), tables, layouts, absent


def _judged_by(runs: Runs) -> str:
    results = ", ".join(
        step.name for step, is_result in zip(runs.steps, runs.is_result, strict=True) if is_result
    )
    return f"Whole tasks were counted. One is correct if it is not escalated and is right in: {results}."


def _caveats(attempts: Attempts) -> list[str]:
    frame = attempts.frame
    notes: list[str] = list(frame["note"].dropna().unique())
    if attempts.partial:
        notes.append(
            "The run is partial: it reached its spending limit. The finished cases are a random sample."
        )
    if frame["sequential"].any():
        notes.append(
            "The run could stop as soon as its result was clear. Its ranges allow for that, and are wider. "
            "Its values may lean away from the target."
        )
    if frame["stratum"].notna().any():
        notes.append(
            f"The labelled cases are weighted to stand for all {frame['case'].nunique():,}. "
            "The counts shown are unweighted."
        )
    elif frame["weight"].notna().any():
        notes.append("Cases are weighted by the table's weight column; the counts shown are unweighted.")
    if unused := [name for name in frame.columns if name not in COLUMNS]:
        notes.append(f"These columns were not used: {', '.join(map(str, unused[:20]))}.")
    notes.append("The ranges cover chance in the choice of cases, but not a golden set unlike production.")
    return notes
