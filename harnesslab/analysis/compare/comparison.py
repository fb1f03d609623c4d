"""Two variants of a task, side by side."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd

from harnesslab.analysis import wording
from harnesslab.analysis.compare import kinds, pairs
from harnesslab.analysis.compare.variants import like_for_like, on_cases, only_step
from harnesslab.analysis.steps.assumed import Assumed
from harnesslab.analysis.task import SCHEMA, Task
from harnesslab.data.cases import TUNE
from harnesslab.errors import InputError
from harnesslab.stats.difference import Conclusion, Difference, holm_verdicts
from harnesslab.stats.estimate import Estimate
from harnesslab.stats.quantities import Quantities
from harnesslab.views.formats import QUANTITY_NAMES, full, joined, listed, p_value, plural
from harnesslab.views.sheet import Cell, Displayed, Sheet

_CONCLUSIONS: dict[Conclusion, str] = {"better": "Better", "worse": "Worse", "cannot_tell": "Cannot tell yet"}


def _on_common_cases(before: Task, after: Task) -> tuple[Task, Task]:
    """Both on the cases that they share, if those are at least half of the smaller set."""
    firsts, seconds = before.flow.samples, after.flow.samples
    if len(firsts) != len(seconds) or before.base or after.base:
        return before, after
    # Cases that were drawn for labelling twice, or until two runs stopped, are a sample of neither side.
    if any(
        step.is_labelled_sample or step.sample.is_sequential for step in (*before.measured, *after.measured)
    ):
        return before, after
    if all(first.cases.equals(second.cases) for first, second in zip(firsts, seconds, strict=True)):
        return before, after
    common = [first.cases.intersection(second.cases) for first, second in zip(firsts, seconds, strict=True)]
    if all(
        2 * len(shared) >= min(map(len, both)) for shared, *both in zip(common, firsts, seconds, strict=True)
    ):
        with suppress(InputError):  # The common cases lack a tag of the mix.
            return on_cases(before, common), on_cases(after, common)
    return before, after


def _are_alike(first: Task, second: Task) -> bool:
    """Whether they were composed from the same attempts and assumptions, in the same way."""

    def making(task: Task) -> list[object]:
        steps = [(name, part if isinstance(part, Assumed) else None) for name, part in task.parts.items()]
        return [steps, task.results, task.mix, task.shared_cases, task.precision]

    if first is second or making(first) != making(second) or not (first.attempts and second.attempts):
        return first is second
    varying = ["reused", "seconds", "setup"]
    return first.attempts.frame.drop(columns=varying).equals(second.attempts.frame.drop(columns=varying))


def corrected_note(compared: str) -> str:
    return f"The verdicts allow for the number of {compared}, and so does a range where that decides."


def quantities_of(sides: Iterable[Quantities]) -> dict[str, str]:
    """The names and labels of the quantities that all of them have."""
    sides, names = list(sides), dict(QUANTITY_NAMES)
    if any(side.has_hand_offs for side in sides):
        names["rightly_escalated"] = "rightly sent to a person"
    if all(side.is_cost_known for side in sides):
        names["cost"] = "cost a task"
    return names


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Displayed, Difference):
    """What `compare` returns for two variants. `.correct` and the rest are after minus before.

    Attributes
    ----------
    before, after
        The tasks, on their common cases if they were paired.
    """

    before: Task
    after: Task
    _given: tuple[Task, Task]

    @classmethod
    def of(cls, before: Task, after: Task) -> "Comparison":
        given = before, after
        if (before.base or after.base) and _are_alike(base := before.unchanged(), after.unchanged()):
            if after.unchanged() is not base:  # The same changes, made to the very same task.
                after = reduce(lambda task, change: task.changed(*change), after.changes.items(), base)
            return cls(
                before.design.changeable().flow, after.design.changeable().flow, True, before, after, given
            )
        before, after = _on_common_cases(*like_for_like(given))
        return cls(before.flow, after.flow, False, before, after, given)

    @cached_property
    def unmatched(self) -> dict[str, list[str]]:
        """The ids of the cases that only "before" has, and only "after"."""
        before, after = (
            {case for sample in task.flow.samples for case in sample.cases.tolist()} for task in self._given
        )
        return {"before": sorted(before - after), "after": sorted(after - before)}

    @property
    def _mixes_step_rates(self) -> bool:
        """Whether one side's steps were measured alone, and the other's only with what they inherited."""
        tasks = self.before, self.after
        return (
            all(len(task.parts) > 1 for task in tasks)
            and len({task.design.alone is None for task in tasks}) > 1
        )

    @cached_property
    def steps(self) -> dict[str, "Comparison"]:
        """The same for each graded step that both have, by itself."""
        if self.before.base or self.after.base or self._mixes_step_rates:
            return {}
        shared = (name for name in self.after.parts if name in self.before.parts)
        return {
            name: Comparison.of(only_step(self.before, name), only_step(self.after, name))
            for name in shared
            if all(task[name].correct for task in (self.before, self.after))
        }

    @cached_property
    def step_verdicts(self) -> dict[str, Conclusion]:
        """With Holm's correction for the number of steps that differ on any case."""
        verdicts = holm_verdicts({name: step for name, step in self.steps.items() if not step.is_identical})
        return {name: verdicts.get(name, "cannot_tell") for name in self.steps}

    @cached_property
    def fixed(self) -> pd.DataFrame:
        """The cases that end correct more often after, with both outputs of the step that had failed."""
        return (
            pairs.improved_cases({"before": self.before, "after": self.after})
            if self.is_paired
            else pairs.no_cases()
        )

    @cached_property
    def broken(self) -> pd.DataFrame:
        """The cases that end correct less often after, with both outputs of the step that now fails."""
        return (
            pairs.improved_cases({"after": self.after, "before": self.before})
            if self.is_paired
            else pairs.no_cases()
        )

    @cached_property
    def mistakes(self) -> pd.DataFrame:
        """For each step and kind of mistake, the count `before` and `after`."""
        return kinds.counts({"before": self.before, "after": self.after})

    @property
    def moved(self) -> tuple[int, int]:
        """How many cases were fixed, and how many broken."""
        if not self.is_paired:
            return 0, 0
        fixed, broken = pairs.improved(self.before, self.after), pairs.improved(self.after, self.before)
        return sum(map(np.count_nonzero, fixed)), sum(map(np.count_nonzero, broken))

    @property
    def new_calls(self) -> int | None:
        """The model calls behind `after` whose replies were not those of `before`. None for a what-if."""
        if self.after.base or not (self.before.attempts and self.after.attempts):
            return None
        return pairs.new_calls(self.before.attempts, self.after.attempts)

    @property
    def is_tuned(self) -> bool:
        """Whether any of the cases are from the part that `split` set aside for tuning."""
        return any(len(task.cases_tagged(TUNE)) for task in (self.before, self.after))

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "verdict": self.verdict,
            "paired": self.is_paired,
            **super().to_dict(),
            "p_value": self.p_value,
            "cases_needed": self.cases_needed,
            "tuned": self.is_tuned,
            "fixed": self.fixed["case"].tolist(),
            "broken": self.broken["case"].tolist(),
            "unmatched": self.unmatched,
            "steps": {
                name: {"verdict": self.step_verdicts[name], **Quantities.to_dict(step)}
                for name, step in self.steps.items()
            },
        }

    def conclusion(self, verdict: Conclusion | None = None, tests: int = 1) -> str:
        """A verdict goes by correct tasks. Where it is open, a clear change in silent errors is named."""
        verdict = verdict or self.verdict
        if verdict != "cannot_tell" or not self.silent_wrong.excludes(0):
            return _CONCLUSIONS[verdict]
        corrected = self.corrected_for(tests)
        if not corrected.silent_wrong.excludes(0):
            return _CONCLUSIONS[verdict]
        if corrected.is_clear:
            return "A trade-off"
        return "More silent errors" if corrected.silent_wrong.low > 0 else "Fewer silent errors"

    def cells(self, quantities: Iterable[str], verdict: Conclusion, tests: int) -> list[Cell]:
        """Its changes beside a verdict among several. A range that seems to settle an open one is widened."""

        def cell(name: str) -> Cell:
            estimate: Estimate = getattr(self, name)
            if verdict == "cannot_tell" and name in ("correct", "silent_wrong") and estimate.excludes(0):
                estimate = getattr(self.corrected_for(tests), name)
            return estimate

        return list(map(cell, quantities))

    @property
    def basis(self) -> str:
        if self.is_what_if or not (self.before.cases or self.after.cases):
            return ""
        how = f"case by case, on {wording.size(self.after)}" if self.is_paired else "as independent samples"
        if (
            self.before.is_product
            and self.after.is_product
            and any(task.is_end_to_end for task in self._given)
        ):
            return f"Compared {how}. One side has no whole tasks, so both are the products of their steps."
        return f"Compared {how}."

    def _settling(self) -> str:
        if self.verdict != "cannot_tell":
            return ""
        if self.is_clear:
            return "Silent errors move along with the correct tasks, so it depends on what they cost you."
        if self.cases_needed:
            needed = f"{self.cases_needed:,} cases in all"
            if self.after.clusters:
                clusters = math.ceil(self.cases_needed * self.after.clusters / self.after.cases)
                needed += f", from {clusters:,} clusters,"
            return f"If the change in correct tasks is real, about {needed} would show it."
        if self.correct.value is None or self.before.errors or self.after.errors:
            return "More cases would not settle it: too much is unknown about these."
        return "There is no sign of a change in correct tasks."

    def mismatches(self, *, case_text: bool) -> list[str]:
        if self.is_what_if or not (self.before.cases and self.after.cases):
            return []
        fate = "Left out, since only" if self.is_paired else "Not paired, since only"
        mismatches = [
            f"{fate} “{side}” has them: {plural(len(ids), 'case')}{f': {listed(ids)}' if case_text else ''}."
            for side, ids in self.unmatched.items()
            if ids
        ]
        if self._mixes_step_rates and (self.before.is_product or self.after.is_product):
            mismatches.append(
                "One side is counted from whole tasks and the other multiplies its steps, which alone can "
                "move the figures. Measure both in the same way."
            )
        samples = zip(self.first.samples, self.second.samples, strict=False)
        if any(a.cases.equals(b.cases) and not np.allclose(a.weights, b.weights) for a, b in samples):
            mismatches.append(
                "The same cases have other weights on each side, which alone can move the figures."
            )
        return mismatches

    def _by_step(self) -> list[Sheet]:
        moved: Mapping[str, Comparison] = {
            name: step for name, step in self.steps.items() if not step.is_identical
        }
        if len(self.after.parts) == 1 or not moved:
            return []
        quantities = quantities_of(moved.values())
        rows: dict[str, list[Cell]] = {
            name: [
                *step.cells(quantities, self.step_verdicts[name], len(moved)),
                step.conclusion(self.step_verdicts[name], len(moved)),
            ]
            for name, step in moved.items()
        }
        same = [name for name in self.steps if name not in moved]
        notes = [f"The same outcome on every case: {listed(same)}."] if same else []
        if len(moved) > 1:
            notes.append(corrected_note("steps"))
        return [
            Sheet(
                "The change in each step",
                "",
                ["Step", *map(str.capitalize, quantities.values()), "Verdict"],
                rows,
                notes,
            )
        ]

    def describe(self, *, case_text: bool = True, with_cases: bool = True) -> Sheet:
        sides = (self.before, self.after, self)
        rows: dict[str, list[Cell]] = {
            label: [getattr(side, name) for side in sides] for name, label in quantities_of(sides).items()
        }
        lead = f"{self.conclusion()}: correct {full(self.correct)}, silently wrong {full(self.silent_wrong)}."
        gaps = wording.named_gaps({"Before": self.before, "After": self.after}) + self.mismatches(
            case_text=case_text
        )
        if self.is_tuned:
            gaps.append(
                "Scored on cases that were set aside for tuning, so the tuned variant looks too good."
            )
        notes, more = [], self._by_step()
        more += kinds.sheets({"Before": self.before, "After": self.after}, case_text=case_text)
        if self.p_value is not None:
            notes.append(f"Correct tasks, by the sign-flip test: {p_value(self.p_value)}.")
        if any(moved := self.moved):
            notes.append(f"Cases fixed: {moved[0]:,}; broken: {moved[1]:,}.")
            if with_cases:
                titled = {"Fixed": self.fixed, "Broken": self.broken}
                more += [pairs.cases_sheet(title, cases) for title, cases in titled.items() if len(cases)]
        source = joined(wording.source(self.before, self.after), self.basis)
        return Sheet(
            joined(lead, self._settling()),
            source,
            ["Task", "Before", "After", "Change"],
            rows,
            notes,
            gaps,
            more,
        )

    def __repr__(self) -> str:
        return f"Comparison({self.verdict}: correct {full(self.correct)})"
