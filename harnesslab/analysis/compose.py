"""From attempts and assumed steps to a task."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from harnesslab.analysis.cases.mix import Mix, with_mix
from harnesslab.analysis.designs.design import Design
from harnesslab.analysis.designs.followed import Followed
from harnesslab.analysis.designs.modes import layout_of, require_no_hidden_branches
from harnesslab.analysis.designs.reruns import require_reruns_fit
from harnesslab.analysis.designs.steps_alone import StepsAlone
from harnesslab.analysis.designs.whole_tasks import WholeTasks
from harnesslab.analysis.origins import is_logged
from harnesslab.analysis.steps.assumed import Assumed
from harnesslab.analysis.task import Task
from harnesslab.data.attempts import END_TO_END, ISOLATED, PATCHED, Attempts
from harnesslab.data.provenance import setup_in
from harnesslab.errors import InputError, require_known
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.rows import Table
from harnesslab.stats.sample import Precision

Part = Attempts | Assumed
Parts = Part | Iterable[Part]


def compose(
    parts: Parts,
    *,
    results: Sequence[str] | None = None,
    shared_cases: bool | None = None,
    variant: str | None = None,
    mix: Mix | None = None,
    level: float = 0.95,
    draws: int = 3999,
    seed: int = 0,
) -> Task:
    """Each step's rates, and the outcomes of the whole task.

    Whole tasks are counted. With only steps that were measured alone, those are multiplied, which assumes
    that a wrong step spoils the task and that no later check catches it.

    Parameters
    ----------
    parts
        Attempts, or a list of attempts and `Assumed` steps in the task's order. Of attempts that have both,
        a list uses the steps alone and not the whole tasks.
    results
        The steps that a whole task is judged by. The default is those that the table marks as results,
        or else every graded step. For steps alone they set `best_case`, by default to the last step.
    shared_cases
        Steps with the same case ids are multiplied case by case, so hard cases that fail several
        steps count once. False says that the ids are unrelated. So does the default, of ids that are
        only the row numbers of different golden sets; True says that even those are shared.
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
    precision, listed = Precision(level, draws, seed), as_parts(parts)
    if variant is not None:
        require_known("variant", variant, variants_in(listed))
    names = None if results is None else [results] if isinstance(results, str) else list(results)
    if isinstance(parts, Attempts):
        parts = parts if names is None else _judged_by(parts, names)
        is_followed = len(parts.modes) > 1 or PATCHED in parts.modes
        task = (_followed if is_followed else _composed)(parts, shared_cases, variant, precision)
    else:
        alone = [part.of_steps() if isinstance(part, Attempts) else part for part in listed]
        if names is not None and len(alone) == 1 and isinstance(alone[0], Attempts):
            alone = [_judged_by(alone[0], names)]
        task = _composed(alone, shared_cases, variant, precision)
        _require_results(names, task.parts)
    if mix is None:
        return replace(task, named_results=names)
    design = with_mix(task.design, mix)
    steps = {**task.parts, **{step.name: step for step in design.steps.values()}}
    return replace(task, parts=steps, design=design, mix=dict(mix), named_results=names)


def _composed(parts: Parts, shared_cases: bool | None, variant: str | None, precision: Precision) -> Task:
    """Of parts that each have one mode."""
    read = _Steps(shared_cases)
    for part in as_parts(parts):
        if isinstance(part, Assumed):
            read.steps[read.unique(part.name or f"step {len(read.steps) + 1}")] = part
        else:
            read.add(part.frame, variant)
    design = read.design(precision)
    steps = read.steps | {step.name: step for step in design.steps.values()}
    notes = read.notes + [
        f"The variant {variant!r} has no step {name!r}, which others have."
        for name in read.left_out
        if name not in steps
    ]
    attempts = None
    if read.tables:
        attempts = Attempts(pd.concat(read.tables, ignore_index=True))
    logged = None
    if read.logged:
        mode = END_TO_END if read.are_whole_tasks else ISOLATED
        regressions = [Attempts(table.assign(mode=mode)) for table in read.logged]
        logged = _composed(regressions, shared_cases, None, precision)
    return Task(steps, design, attempts, notes, shared_cases=shared_cases is not False, logged=logged)


def _followed(
    attempts: Attempts, shared_cases: bool | None, variant: str | None, precision: Precision
) -> Task:
    """Whole tasks with their steps alone, their patched reruns, or both."""
    frame = attempts.frame
    if variant is not None:
        attempts = Attempts(frame := frame[frame["variant"].isna() | (frame["variant"] == variant)])
    _require_one_mode_a_row(frame)
    if attempts.modes in ([ISOLATED], [END_TO_END]):
        return _composed(attempts, shared_cases, None, precision)
    if END_TO_END not in attempts.modes:
        raise InputError("Patched reruns need the whole tasks that they patch, with the mode end_to_end.")
    _require_one_variant(set(frame["variant"].array.dropna().unique()))
    whole = _composed(attempts.only(END_TO_END), shared_cases, None, precision)
    assert isinstance(whole.design, WholeTasks)
    names = list(dict.fromkeys([*whole.parts, *frame["step"].unique()]))
    require_reruns_fit(frame, names)
    alone = None
    if ISOLATED in attempts.modes:
        alone = _composed(_steps_alone(attempts, names), shared_cases, None, precision).design
    assert isinstance(alone, StepsAlone | None)
    patched = Table(attempts.only(PATCHED).frame) if PATCHED in attempts.modes else None
    design = Followed(names, whole.design, lambda: alone, patched)
    steps = {step.name: step for step in design.steps.values()}
    return replace(whole, parts=steps, design=design, attempts=Attempts(frame.reset_index(drop=True)))


def _steps_alone(attempts: Attempts, names: Sequence[str]) -> Attempts:
    """In that order. The first step always has right inputs, so its rows in whole tasks can stand in."""
    frame = attempts.frame
    is_alone = frame["mode"] == ISOLATED
    if not (frame["step"][is_alone] == names[0]).any():
        is_alone |= (frame["mode"] == END_TO_END) & (frame["step"] == names[0]) & (frame["visit"] == 1)
    frame = frame[is_alone].assign(mode=ISOLATED)
    if missing := [name for name in names if name not in set(frame["step"].unique())]:
        raise InputError(
            f"Some steps were measured alone, but not {missing[0]!r}. Add its rows of mode isolated, or "
            "compose attempts.only('end_to_end')."
        )
    order = frame["step"].map({name: position for position, name in enumerate(names)}).argsort(kind="stable")
    return Attempts(frame.iloc[order].reset_index(drop=True))


def _require_one_mode_a_row(frame: pd.DataFrame) -> None:
    if 0 < frame["mode"].count() < len(frame):
        raise InputError("Some attempts have a mode and some have none. Give each isolated or end_to_end.")


def _require_one_variant(variants: set[str]) -> None:
    if len(variants) > 1:
        raise InputError(
            f"The attempts hold several variants: {', '.join(sorted(variants))}. "
            "Pick one with variant=NAME, or --variant NAME."
        )


def _require_results(names: Sequence[str] | None, steps: Iterable[str]) -> None:
    if names == []:
        raise InputError("results must name at least one step.")
    for name in names or ():
        require_known("step", name, steps)


def _judged_by(attempts: Attempts, names: Sequence[str]) -> Attempts:
    """Naming results also says that a table with no mode holds whole tasks."""
    frame = attempts.frame
    _require_results(names, frame["step"].unique())
    is_result = frame["step"].isin(names).astype("boolean")
    return Attempts(frame.assign(result=is_result, mode=frame["mode"].fillna(END_TO_END)))


def _with_numbering(step: Episodes, table: int) -> Episodes:
    """Say whose rows its case ids count, if they run from 0 or 1 with no gap."""
    cases = step.sample.cases
    if cases[0] not in ("0", "1") or not cases.isin(np.arange(len(cases) + 1).astype(str)).all():
        return step
    setup = setup_in(step.column("setup").dropna().unique().tolist())
    return replace(step, numbered_in=(setup and setup.golden.hash) or f"table {table}")


def variants_in(parts: Sequence[Part]) -> list[str]:
    frames = (part.frame for part in parts if isinstance(part, Attempts))
    return list(dict.fromkeys(name for frame in frames for name in frame["variant"].dropna().unique()))


def as_parts(parts: Parts) -> list[Part]:
    is_single = isinstance(parts, Part | str | pd.DataFrame) or not isinstance(parts, Iterable)
    listed: list[Any] = list(parts) if isinstance(parts, Iterable) and not is_single else [parts]
    if not listed or not all(isinstance(part, Part) for part in listed):
        raise InputError(
            "compose takes attempts from measure or read_attempts, Assumed steps, or a list of these."
        )
    return listed


@dataclass
class _Steps:
    """The steps of the parts that have been read so far, by name and in order."""

    shared_cases: bool | None
    steps: dict[str, Episodes | Assumed] = field(default_factory=dict)
    tables: list[pd.DataFrame] = field(default_factory=list)
    logged: list[pd.DataFrame] = field(default_factory=list)
    """The rows of cases that were chosen for having failed, where a step has others too."""
    are_whole_tasks: bool = False
    notes: list[str] = field(default_factory=list)
    left_out: dict[str, None] = field(default_factory=dict)
    """The steps of other variants."""
    variants: dict[str, set[str]] = field(default_factory=dict)

    def unique(self, name: str) -> str:
        return name if name not in self.steps else f"{name} ({len(self.steps) + 1})"

    def add(self, frame: pd.DataFrame, variant: str | None) -> None:
        if variant is not None:
            is_chosen = frame["variant"].isna() | (frame["variant"] == variant)
            self.left_out |= dict.fromkeys(frame["step"][~is_chosen].unique())
            if (frame := frame[is_chosen]).empty:
                return
        modes = frame["mode"].array.unique()
        counted, chosen_for_failing = frame, is_logged(frame)
        if chosen_for_failing.any():
            counted = frame[~chosen_for_failing | chosen_for_failing.groupby(frame["step"]).transform("all")]
        table, variants = Table(counted), set(frame["variant"].array.dropna().unique())
        for name in table.steps:
            self.variants[name] = self.variants.get(name, set()) | variants
            _require_one_variant(self.variants[name])
        _require_one_mode_a_row(frame)

        layout = layout_of(
            table, None if pd.isna(modes[0]) else modes[0], may_be_log=self.shared_cases is not False
        )
        self.are_whole_tasks |= layout.is_whole_tasks
        if layout.is_whole_tasks and pd.isna(modes[0]):
            frame = frame.assign(mode="end_to_end")
        self.notes += filter(None, [layout.note])
        renamed = {}
        for step in layout.order:
            name = renamed[table.steps[step]] = self.unique(table.steps[step])
            self.steps[name] = Episodes.read(name, table, table.step == step)
        if any(old != new for old, new in renamed.items()):
            frame = frame.assign(step=frame["step"].replace(renamed))
        self.tables.append(frame)
        if len(counted) < len(frame):
            self.logged.append(frame[chosen_for_failing])

    @property
    def _has_several_sources(self) -> bool:
        return len(self.tables) > 1 or any(table["setup"].count() > 1 for table in self.tables)

    def _steps_alone(self, measured: Sequence[Episodes], precision: Precision) -> StepsAlone:
        steps, is_shared = dict(self.steps), self.shared_cases is not False
        if is_shared:
            require_no_hidden_branches(measured)
        if self.shared_cases is None and self._has_several_sources:
            tables = {id(step.frame): n for n, step in enumerate(measured)}
            steps |= {step.name: _with_numbering(step, tables[id(step.frame)]) for step in measured}
        return StepsAlone.of(dict(enumerate(steps.values())), is_shared, precision)

    def design(self, precision: Precision) -> Design:
        measured = [step for step in self.steps.values() if isinstance(step, Episodes)]
        if not self.are_whole_tasks:
            return self._steps_alone(measured, precision)
        if len(self.tables) > 1 or len(measured) < len(self.steps):
            reason = self.notes[0] if self.notes else "Attempts that were run end_to_end are a whole task."
            raise InputError(f"{reason} Compose them by themselves.")
        return WholeTasks(measured, precision)
