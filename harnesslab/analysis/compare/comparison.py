"""Two variants of a task, side by side."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd

from harnesslab.analysis import wording
from harnesslab.analysis.compare import kinds, pairs
from harnesslab.analysis.compare.variants import like_for_like, on_cases, only_step
from harnesslab.analysis.latency import NOTICEABLE, PERCENTILES, Latency
from harnesslab.analysis.steps.assumed import Assumed
from harnesslab.analysis.task import SCHEMA, Task
from harnesslab.data.cases import TUNE
from harnesslab.errors import InputError
from harnesslab.stats.costs import Costs
from harnesslab.stats.difference import Conclusion, Difference, holm_verdicts
from harnesslab.stats.estimate import Estimate
from harnesslab.stats.quantities import Quantities
from harnesslab.views.formats import QUANTITY_NAMES, full, joined, listed, p_value, plural, value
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
    varying = ["reused", "seconds", "task_seconds", "excess_seconds", "setup"]
    return first.attempts.frame.drop(columns=varying).equals(second.attempts.frame.drop(columns=varying))


def corrected_note(compared: str) -> str:
    return f"The verdicts allow for the number of {compared}, and so does a range where that decides."


def quantities_of(sides: Iterable[Quantities]) -> dict[str, str]:
    """The names and labels of the quantities that all of them have."""
    sides, names = list(sides), dict(QUANTITY_NAMES)
    if any(side.has_hand_offs for side in sides):
        names["rightly_escalated"] = "rightly sent to a person"
    if all(side.is_cost_known for side in sides):
        names["cost"] = "model cost a task"
    return names


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Displayed, Difference):
    """What `compare` returns for two variants. `.correct` and the rest are after minus before.

    Attributes
    ----------
    before, after
        The tasks, on their common cases if they were paired.
    latency
        The change in `p50` and `p95`, if both have a latency.
    saving
        Given the costs of a silent error and of an escalation, the dollars saved on each task.
    """

    before: Task
    after: Task
    _given: tuple[Task, Task]
    names: tuple[str, str] = ("Before", "After")

    @classmethod
    def of(cls, before: Task, after: Task, costs: Costs | None = None) -> "Comparison":
        given = before, after
        if (before.base or after.base) and _are_alike(base := before.unchanged(), after.unchanged()):
            if after.unchanged() is not base:  # The same changes, made to the very same task.
                after = reduce(lambda task, change: task.changed(*change), after.changes.items(), base)
            first, second = (task.design.changeable().flow for task in (before, after))
            return cls(first, second, True, before, after, given, costs=costs)
        before, after = _on_common_cases(*like_for_like(given))
        change = cls(before.flow, after.flow, False, before, after, given, costs=costs)
        old, new = before.variant, after.variant
        return replace(change, names=(old, new)) if old and new and old != new else change

    @cached_property
    def latency(self) -> Latency | None:
        before, after = self.before.latency, self.after.latency
        return after.since(before) if before and after else None

    def on_latency(self) -> str:
        """A sentence, if the slow tasks have become clearly slower or faster, or by a factor of two."""
        before, after = self.before.shown_latency, self.after.shown_latency
        if not (before and after and self.latency):
            return ""
        least, most = sorted(side.p95.value or 0 for side in (before, after))
        is_large = most > 2 * least and not (before.may_be_inflated or after.may_be_inflated)
        if most - least < NOTICEABLE or not (is_large or self.latency.p95.excludes(0)):
            return ""
        moved = "rose" if most == after.p95.value else "fell"
        return f"The p95 latency {moved} from {value(before.p95)} to {value(after.p95)}."

    @cached_property
    def cases_needed(self) -> int | None:
        """None for a saving with errors, whose share of the range more cases do not narrow."""
        return None if self.costs and (self.before.errors or self.after.errors) else super().cases_needed

    def total_costs(self) -> list[Estimate]:
        """Given `costs`: a task's whole cost before and after, and the change."""
        if not (self.costs and self.saving):
            return []
        worth = self.costs.per_task(is_cost_known=self.is_cost_known)
        return [self.before.flow.of_sum(worth), self.after.flow.of_sum(worth), self.saving.times(-1)]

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
            "latency": self.latency and self.latency.to_dict(),
            "saving": self.saving and self.saving.to_dict(),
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
        if verdict != "cannot_tell" or self.costs or not self.silent_wrong.excludes(0):
            return _CONCLUSIONS[verdict]
        corrected = self.corrected_for(tests)
        if not corrected.silent_wrong.excludes(0):
            return _CONCLUSIONS[verdict]
        if corrected.is_clear:
            return "A trade-off"
        return "More silently wrong" if corrected.silent_wrong.low > 0 else "Fewer silently wrong"

    def cells(self, quantities: Iterable[str], verdict: Conclusion, tests: int) -> list[Cell]:
        """Its changes beside a verdict among several. A range that seems to settle an open one is widened."""
        deciding = ("saving",) if self.costs else ("correct", "silent_wrong")

        def cell(name: str) -> Cell:
            estimate: Estimate = getattr(self, name)
            if verdict == "cannot_tell" and name in deciding and estimate.excludes(0):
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
        if self.is_clear and not self.costs:
            return "Silently wrong tasks move with the correct ones, so it depends on what they cost."
        what = "cost" if self.costs else "correct tasks"
        if self.cases_needed:
            needed = f"{self.cases_needed:,} cases in all"
            if self.after.clusters:
                clusters = math.ceil(self.cases_needed * self.after.clusters / self.after.cases)
                needed += f", from {clusters:,} clusters,"
            return f"If the change in {what} is real, about {needed} would show it."
        if self.correct.value is None or self.before.errors or self.after.errors:
            return "More cases would not settle it: too much is unknown about these."
        return f"There is no sign of a change in {what}."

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
        sides, named = (
            (self.before, self.after, self),
            dict(zip(self.names, (self.before, self.after), strict=True)),
        )
        rows: dict[str, list[Cell]] = {
            label: [getattr(side, name) for side in sides] for name, label in quantities_of(sides).items()
        }
        if self.before.shown_latency and self.after.shown_latency:
            rows |= {
                f"latency, {name}": [getattr(side.latency, name) for side in sides] for name in PERCENTILES
            }
        moves = f"correct {full(self.correct)}, silently wrong {full(self.silent_wrong)}"
        if totals := self.total_costs():
            rows["total cost a task"], moves = [*totals], f"{wording.saved(totals[-1])} a task; {moves}"
        lead = f"{self.conclusion()}: {moves}."
        gaps = wording.named_gaps(named) + self.mismatches(case_text=case_text)
        if self.is_tuned:
            gaps.append(
                "Scored on cases that were set aside for tuning, so the tuned variant looks too good."
            )
        notes, more = wording.on_costs(self.costs, is_cost_known=self.is_cost_known), self._by_step()
        notes += wording.on_inflation(self.before, self.after)
        more += kinds.sheets(named, case_text=case_text)
        if self.p_value is not None:
            notes.append(f"Correct tasks, by the sign-flip test: {p_value(self.p_value)}.")
        if any(moved := self.moved):
            notes.append(f"Cases fixed: {moved[0]:,}; broken: {moved[1]:,}.")
            if with_cases:
                titled = {"Fixed": self.fixed, "Broken": self.broken}
                more += [
                    pairs.cases_sheet(title, cases, self.names)
                    for title, cases in titled.items()
                    if len(cases)
                ]
        source = joined(wording.source(self.before, self.after), self.basis)
        return Sheet(
            joined(lead, self._settling(), self.on_latency()),
            source,
            ["Task", *self.names, "Change"],
            rows,
            notes,
            gaps,
            more,
        )

    def __repr__(self) -> str:
        return f"Comparison({self.verdict}: correct {full(self.correct)})"
