"""Several variants of a task: which is best, and how sure that is."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from harnesslab.analysis import wording
from harnesslab.analysis.compare import kinds
from harnesslab.analysis.compare.comparison import Comparison, corrected_note, quantities_of
from harnesslab.analysis.compare.variants import like_for_like, on_cases
from harnesslab.analysis.task import SCHEMA, Task, side_by_side
from harnesslab.data.cases import REPORT, TUNE
from harnesslab.errors import InputError, choices
from harnesslab.stats.costs import Costs
from harnesslab.stats.difference import Conclusion, holm_verdicts
from harnesslab.stats.quantities import NAMES
from harnesslab.views import charts
from harnesslab.views.formats import joined, listed
from harnesslab.views.sheet import Cell, Displayed, Sheet


def _part(tasks: Mapping[str, Task], tag: str) -> dict[str, Task] | None:
    """The tasks on the cases with that tag, if each has some."""
    kept = {}
    for name, task in tasks.items():
        tagged = task.cases_tagged(tag)
        kept[name] = [sample.cases.intersection(tagged) for sample in task.flow.samples]
        if task.base or not (kept[name] and all(map(len, kept[name]))):
            return None
    return {name: on_cases(task, kept[name]) for name, task in tasks.items()}


def _alike_for(tasks: Mapping[str, Task], costs: Costs | None) -> Costs | None:
    """Calls count for all variants or for none, or one with no price would seem the cheaper for it."""
    is_part_priced = not all(task.is_cost_known for task in tasks.values())
    return replace(costs, call=0) if costs and is_part_priced else costs


def _best(tasks: Mapping[str, Task], costs: Costs | None) -> str:
    """By the saving or the gain over the first, which pairs cases; then by the fewest silent errors."""
    baseline = next(iter(tasks.values()))

    def merit(name: str) -> tuple[float, float]:
        change = Comparison.of(baseline, tasks[name], costs)
        gained, silent = (
            (gain.low + gain.high) / 2 if gain.value is None else round(gain.value, 12)
            for gain in (change.saving or change.correct, change.silent_wrong)
        )
        return gained, -silent

    return max(tasks, key=merit)


@dataclass(frozen=True, repr=False, eq=False)
class Contest(Displayed):
    """What `compare` returns for named variants. `contest["large"]` compares one with the first.

    Attributes
    ----------
    tasks
        The variants. If they ran on both parts of a `split`, only on the part to report on.
    best
        The best guess, by money or else by correct tasks; chosen on the part to tune on, if there are both.
    is_held_out
        Whether `best` was chosen on other cases than it is scored on.
    """

    tasks: Mapping[str, Task]
    best: str
    is_held_out: bool
    costs: Costs | None = None

    @classmethod
    def of(cls, tasks: Mapping[str, Task], costs: Costs | None = None) -> "Contest":
        if len(tasks) < 2:
            raise InputError("compare takes two or more variants, as in compare(before, after).")
        tasks = dict(zip(tasks, like_for_like(list(tasks.values())), strict=True))
        costs = _alike_for(tasks, costs)
        tune, report = _part(tasks, TUNE), _part(tasks, REPORT)
        if tune and report:
            return cls(report, _best(tune, costs), is_held_out=True, costs=costs)
        # One challenger that ran on the part to report on alone was chosen elsewhere.
        return cls(tasks, _best(tasks, costs), is_held_out=bool(report) and len(tasks) == 2, costs=costs)

    def priced(self, costs: Costs) -> "Contest":
        """The same, judged by money. A choice that was made on other cases stands."""
        if self.is_held_out:
            return replace(self, costs=_alike_for(self.tasks, costs))
        return Contest.of(self.tasks, costs)

    @cached_property
    def comparisons(self) -> dict[str, Comparison]:
        (first, baseline), *others = self.tasks.items()
        return {
            name: replace(Comparison.of(baseline, task, self.costs), names=(first, name))
            for name, task in others
        }

    @cached_property
    def verdicts(self) -> dict[str, Conclusion]:
        """Each variant against the first, with Holm's correction for their number."""
        return holm_verdicts(self.comparisons)

    @cached_property
    def leads(self) -> dict[str, Comparison]:
        """The best guess minus each other variant."""
        best = self.tasks[self.best]
        return {
            name: Comparison.of(task, best, self.costs)
            for name, task in self.tasks.items()
            if name != self.best
        }

    @property
    def rivals(self) -> list[str]:
        """The variants that the best guess does not clearly beat."""
        return [name for name, lead in self.leads.items() if lead.verdict != "better"]

    @property
    def is_optimistic(self) -> bool:
        """Whether the best guess is a challenger that was chosen on the cases that it is scored on."""
        return (
            not self.is_held_out and self.best != next(iter(self.tasks)) and bool(self.tasks[self.best].cases)
        )

    @property
    def winner(self) -> str | None:
        return None if self.rivals else self.best

    @property
    def cases_needed(self) -> int | None:
        """Roughly the cases in all that would name a winner. None if there is one, or more would not."""
        leads = [self.leads[name] for name in self.rivals]
        needed = [
            lead.cases_needed if ((lead.saving or lead.correct).value or 0) > 0 else None for lead in leads
        ]
        return None if None in needed else max(filter(None, needed), default=None)

    def __getitem__(self, name: str) -> Comparison:
        if name not in self.comparisons:
            raise InputError(f"{name!r} is not compared with the first. {choices(name, self.comparisons)}")
        return self.comparisons[name]

    @property
    def frame(self) -> pd.DataFrame:
        """Each variant's difference from the first, with a row for each quantity."""
        rows = [
            {"variant": variant, "quantity": name, **change.to_dict(), "verdict": self.verdicts[variant]}
            for variant, comparison in self.comparisons.items()
            for name in NAMES.values()
            if (change := getattr(comparison, name))
        ]
        return pd.DataFrame(rows).set_index(["variant", "quantity"])

    def plot(self) -> "charts.Chart":
        """A chart of each variant's three outcomes."""
        return side_by_side(self.tasks)

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            **{name: getattr(self, name) for name in ("best", "winner", "cases_needed")},
            "held_out": self.is_held_out,
            "variants": {
                name: comparison.to_dict() | {"verdict": self.verdicts[name]}
                for name, comparison in self.comparisons.items()
            },
        }

    @property
    def conclusion(self) -> str:
        if self.winner:
            why = "costs clearly less in all" if self.costs else "gets clearly more tasks correct"
            return f"“{self.winner}” wins: it {why} than each of the others."
        rivals = listed(f"“{name}”" for name in self.rivals)
        sentences = [
            f"Cannot tell yet. The best guess is “{self.best}”, but it does not clearly beat {rivals}."
        ]
        if self.cases_needed:
            sentences.append(f"About {self.cases_needed:,} cases in all would settle it.")
        safer = [
            name
            for name in self.rivals
            if self.leads[name].corrected_for(len(self.leads)).silent_wrong.low > 0
        ]
        if safer and not self.costs:
            sentences.append(
                f"Clearly fewer tasks are silently wrong with {listed(f'“{name}”' for name in safer)}."
            )
        return joined(*sentences)

    def describe(self, *, case_text: bool = True) -> Sheet:
        baseline, quantities = next(iter(self.tasks)), quantities_of(self.tasks.values())
        columns = ["Variant", *map(str.capitalize, quantities.values())]
        values: dict[str, list[Cell]] = {
            name: [getattr(task, quantity) for quantity in quantities] for name, task in self.tasks.items()
        }
        timed = (
            ["Latency\np50", "Latency\np95"]
            if all(task.shown_latency for task in self.tasks.values())
            else []
        )
        for name, task in self.tasks.items():
            values[name] += [task.latency.p50, task.latency.p95] if timed and task.latency else []
        changed = quantities | ({"saving": "saved a task"} if self.costs else {})
        changes: dict[str, list[Cell]] = {
            name: [
                *change.cells(changed, self.verdicts[name], len(self.comparisons)),
                "{:,} / {:,}".format(*change.moved) if change.is_paired else "not paired",
                change.conclusion(self.verdicts[name], len(self.comparisons)),
            ]
            for name, change in self.comparisons.items()
        }
        gaps = wording.named_gaps(self.tasks)
        notes = wording.on_costs(self.costs, is_cost_known="cost" in quantities)
        notes += [
            f"{name}: {slow}" for name, change in self.comparisons.items() if (slow := change.on_latency())
        ]
        for name, change in self.comparisons.items():
            gaps += [f"{name}: {gap}" for gap in change.mismatches(case_text=case_text)]
        if len(changes) > 1:
            notes.append(corrected_note("variants"))
        if self.is_held_out:
            notes.append(f"“{self.best}” was chosen on other cases than these.")
        elif self.is_optimistic:
            gaps.append(
                f"The figures of “{self.best}” are optimistic, because the same cases chose it. "
                "Measure the variants on both parts of hl.golden.split(golden)."
            )
        basis = joined(*dict.fromkeys(change.basis for change in self.comparisons.values()))
        against = Sheet(
            f"Against “{baseline}”",
            basis,
            ["Variant", *map(str.capitalize, changed.values()), "Cases fixed / broken", "Verdict"],
            changes,
            notes,
        )
        more = [against, *kinds.sheets(self.tasks, case_text=case_text)]
        return Sheet(
            self.conclusion,
            wording.source(*self.tasks.values()),
            [*columns, *timed],
            values,
            gaps=gaps,
            more=more,
        )
