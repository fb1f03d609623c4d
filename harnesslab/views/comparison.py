"""Sheets for variants: two side by side, and a contest of several."""

from collections.abc import Mapping
from itertools import takewhile
from operator import eq

import numpy as np
import pandas as pd

from harnesslab.analysis.compare.comparison import Comparison
from harnesslab.analysis.compare.contest import Contest
from harnesslab.analysis.task import Task
from harnesslab.stats.difference import Difference, Verdict
from harnesslab.views import origins, sentences
from harnesslab.views.numbers import full, listed, p_value, plural
from harnesslab.views.sheet import CELL_SHOWN, Cell, Sheet, clipped

CASES_SHOWN = 8
_VERDICTS: dict[Verdict, str] = {"better": "Better", "worse": "Worse", "cannot_tell": "Cannot tell yet"}


def said(verdict: Verdict, change: Difference, looks: int = 1) -> str:
    """A verdict goes by correct tasks. Where it is open, a clear change in silent errors is named."""
    if verdict != "cannot_tell" or not change.silent_wrong.excludes(0):
        return _VERDICTS[verdict]
    strict = change.stricter(looks)
    if not strict.silent_wrong.excludes(0):
        return _VERDICTS[verdict]
    return (
        "A trade-off"
        if strict.is_clear
        else f"{'More' if strict.silent_wrong.low > 0 else 'Fewer'} silent errors"
    )


def _quantities(*sides: Task | Difference) -> dict[str, str]:
    return sentences.QUANTITIES | ({"cost": "cost a task"} if all(side.cost for side in sides) else {})


def how(result: Comparison) -> str:
    if result.joint or not (result.before.cases or result.after.cases):
        return ""
    if not result.is_paired:
        return "Compared as independent samples."
    return f"Compared case by case, on {plural(result.after.cases, 'case')}."


def _settling(result: Comparison) -> str:
    if result.verdict != "cannot_tell":
        return ""
    if result.is_clear:
        return "Silent errors move along with the correct tasks, so it depends on what they cost you."
    if result.cases_needed:
        needed = f"{result.cases_needed:,} cases in all"
        return f"If the change in correct tasks is real, about {needed} would show it."
    if result.correct.value is None or result.before.errors or result.after.errors:
        return "More cases would not settle it: too much is unknown about these."
    return "There is no sign of a change in correct tasks."


def unmatched(result: Comparison, case_text: bool = True) -> list[str]:
    if result.joint or not (result.before.cases and result.after.cases):
        return []
    fate = "Left out, since only" if result.is_paired else "Not paired, since only"
    found = [
        f"{fate} “{side}” has them: {plural(len(ids), 'case')}" + f": {listed(ids)}" * case_text + "."
        for side, ids in result.unmatched.items()
        if ids
    ]
    groups = zip(result.first.measured, result.second.measured, strict=False)
    if any(a.cases.equals(b.cases) and not np.allclose(a.weights, b.weights) for a, b in groups):
        found.append("The same cases have other weights on each side, which alone can move the figures.")
    return found


def _where_they_part(before: object, after: object) -> list[str]:
    """Both outputs as cells. Where their long shared opening would fill the cells, it is left out."""
    if isinstance(before, str) and isinstance(after, str) and before != after:
        shared = sum(takewhile(bool, map(eq, before, after)))
        if shared > CELL_SHOWN / 2 and max(len(before), len(after)) > CELL_SHOWN:
            before, after = (f"\u2026{text[shared - CELL_SHOWN // 4 :]}" for text in (before, after))
    return [clipped(before), clipped(after)]


def _cases(title: str, frame: pd.DataFrame) -> Sheet:
    rows: dict[str, list[Cell]] = {
        row["case"]: [
            clipped(row["step"]),
            *_where_they_part(row["before_output"], row["after_output"]),
            clipped(row["expected"]),
        ]
        for row in frame.head(CASES_SHOWN).to_dict("records")
    }
    more = f" These are the first {len(rows)}." * (len(frame) > len(rows))
    lead = f"{title}: {plural(len(frame), 'case')}.{more}"
    return Sheet(lead, "", ["Case", "Step", "Before", "After", "Expected"], rows, is_text=True)


def _steps(result: Comparison) -> list[Sheet]:
    moved = {name: step for name, step in result.steps.items() if not step.is_identical}
    if len(result.after.steps) == 1 or not moved:
        return []
    names = _quantities(*moved.values())
    rows: dict[str, list[Cell]] = {
        name: [*(getattr(step, one) for one in names), said(result.step_verdicts[name], step, len(moved))]
        for name, step in moved.items()
    }
    same = [name for name in result.steps if name not in moved]
    notes = [f"The same outcome on every case: {listed(same)}."] * bool(same)
    return [
        Sheet(
            "The change in each step",
            "",
            ["Step", *map(str.capitalize, names.values()), "Verdict"],
            rows,
            notes,
        )
    ]


def of_comparison(result: Comparison, *, case_text: bool = True) -> Sheet:
    sides = (result.before, result.after, result)
    rows: dict[str, list[Cell]] = {
        label: [getattr(side, name) for side in sides] for name, label in _quantities(*sides).items()
    }
    lead = (
        f"{said(result.verdict, result)}: correct {full(result.correct)}, "
        f"silently wrong {full(result.silent_wrong)}. {_settling(result)}"
    )
    gaps = sentences.named_gaps({"Before": result.before, "After": result.after}) + unmatched(
        result, case_text
    )
    if result.is_tuned:
        gaps.append("Scored on cases that were set aside for tuning, so the tuned variant looks too good.")
    notes = []
    if result.p_value is not None:
        notes.append(f"Correct tasks, by the sign-flip test: {p_value(result.p_value)}.")
    moved = [
        _cases(title, one) for title, one in (("Fixed", result.fixed), ("Broken", result.broken)) if len(one)
    ]
    if moved:
        notes.append(f"Cases fixed: {len(result.fixed):,}; broken: {len(result.broken):,}.")
    source = f"{origins.sources([result.before, result.after])} {how(result)}"
    return Sheet(
        lead.strip(),
        source.strip(),
        ["Task", "Before", "After", "Change"],
        rows,
        notes,
        gaps,
        [*_steps(result), *moved],
    )


def _outcome(result: Contest) -> str:
    if result.winner:
        return f"“{result.winner}” wins: it clearly beats each of the others."
    more = f" About {result.cases_needed:,} cases in all would settle it." if result.cases_needed else ""
    rivals = listed(f"“{name}”" for name in result.rivals)
    safer = [
        name for name in result.rivals if result.leads[name].stricter(len(result.leads)).silent_wrong.low > 0
    ]
    more += f" Clearly fewer silent errors come from {listed(f'“{name}”' for name in safer)}." * bool(safer)
    return f"Cannot tell yet. The best guess is “{result.best}”, but it does not clearly beat {rivals}.{more}"


def of_contest(result: Contest, *, case_text: bool = True) -> Sheet:
    baseline, names = next(iter(result.tasks)), _quantities(*result.tasks.values())
    columns = list(map(str.capitalize, names.values()))
    own: dict[str, list[Cell]] = {
        name: [getattr(task, one) for one in names] for name, task in result.tasks.items()
    }
    changes: dict[str, list[Cell]] = {
        name: [
            *(getattr(change, one) for one in names),
            f"{len(change.fixed):,} / {len(change.broken):,}" if change.is_paired else "not paired",
            said(result.verdicts[name], change, len(result.comparisons)),
        ]
        for name, change in result.comparisons.items()
    }
    gaps = sentences.named_gaps(result.tasks)
    gaps += [
        f"{name}: {gap}"
        for name, change in result.comparisons.items()
        for gap in unmatched(change, case_text)
    ]
    notes = ["The verdicts are corrected for the number of variants."] * (len(changes) > 1)
    if result.is_held_out:
        notes.append(f"“{result.best}” was chosen on other cases than these.")
    elif result.best != baseline and result.tasks[result.best].cases:
        gaps.append(
            f"“{result.best}” is scored on the cases that chose it, so its figures lean high. "
            "Measure the variants on both parts of hl.golden.split(golden)."
        )
    basis = " ".join(dict.fromkeys(map(how, result.comparisons.values())))
    against = Sheet(
        f"Against “{baseline}”",
        basis,
        ["Variant", *columns, "Cases fixed / broken", "Verdict"],
        changes,
        notes,
    )
    source = origins.sources(result.tasks.values())
    return Sheet(_outcome(result), source, ["Variant", *columns], own, gaps=gaps, more=[against])


def of_tasks(tasks: Mapping[str, Task]) -> Sheet:
    rows = {name: [getattr(task, one) for one in sentences.QUANTITIES] for name, task in tasks.items()}
    columns = ["", *map(str.capitalize, sentences.QUANTITIES.values())]
    return Sheet("", origins.sources(tasks.values()), columns, rows, sentences.named_gaps(tasks))
