"""Several variants of a task: which is best, and how sure that is."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from harnesslab.analysis.compare.comparison import Comparison
from harnesslab.analysis.compare.variants import composed_on
from harnesslab.analysis.task import SCHEMA, Task
from harnesslab.data.cases import REPORT, TUNE
from harnesslab.errors import InputError, choices
from harnesslab.stats.difference import Verdict, holm_verdicts
from harnesslab.stats.display import Displayed, views
from harnesslab.stats.flow import NAMES

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _part(tasks: Mapping[str, Task], tag: str) -> dict[str, Task] | None:
    """The tasks on the cases with that tag, if each has some."""
    kept = {
        name: [group.cases.intersection(task.cases_tagged(tag)) for group in task.chain.measured]
        for name, task in tasks.items()
    }
    if not all(cases and all(map(len, cases)) for cases in kept.values()):
        return None
    return {name: composed_on(task, kept[name]) for name, task in tasks.items()}


def _best(tasks: Mapping[str, Task]) -> str:
    """By the gain over the first, which pairs cases; then by the fewest silent errors."""
    baseline = next(iter(tasks.values()))

    def merit(name: str) -> tuple[float, float]:
        change = Comparison.of(baseline, tasks[name])
        correct, silent = (
            (one.low + one.high) / 2 if one.value is None else round(one.value, 12)
            for one in (change.correct, change.silent_wrong)
        )
        return correct, -silent

    return max(tasks, key=merit)


@dataclass(frozen=True, repr=False, eq=False)
class Contest(Displayed):
    """What `compare` returns for named variants. `contest["large"]` compares one with the first.

    Attributes
    ----------
    tasks
        The variants. If they ran on both parts of a `split`, only on the part to report on.
    best
        The best guess, by correct tasks; chosen on the part to tune on, if there are both.
    is_held_out
        Whether `best` was chosen on other cases than it is scored on.
    """

    tasks: Mapping[str, Task]
    best: str
    is_held_out: bool

    @classmethod
    def of(cls, tasks: Mapping[str, Task]) -> "Contest":
        if len(tasks) < 2:
            raise InputError("compare takes two or more variants, as in compare(before, after).")
        tune, report = (
            None if any(t.base for t in tasks.values()) else _part(tasks, tag) for tag in (TUNE, REPORT)
        )
        if tune and report:
            return cls(report, _best(tune), is_held_out=True)
        # One challenger that ran on the part to report on alone was chosen elsewhere.
        return cls(tasks, _best(tasks), is_held_out=bool(report) and len(tasks) == 2)

    @cached_property
    def comparisons(self) -> dict[str, Comparison]:
        (_, baseline), *others = self.tasks.items()
        return {name: Comparison.of(baseline, task) for name, task in others}

    @cached_property
    def verdicts(self) -> dict[str, Verdict]:
        """Each variant against the first, with Holm's correction for their number."""
        return holm_verdicts(self.comparisons)

    @cached_property
    def leads(self) -> dict[str, Comparison]:
        """The best guess minus each other variant."""
        best = self.tasks[self.best]
        return {name: Comparison.of(task, best) for name, task in self.tasks.items() if name != self.best}

    @property
    def rivals(self) -> list[str]:
        """The variants that the best guess does not clearly beat."""
        return [name for name, lead in self.leads.items() if lead.verdict != "better"]

    @property
    def winner(self) -> str | None:
        return None if self.rivals else self.best

    @property
    def cases_needed(self) -> int | None:
        """Roughly the cases in all that would name a winner. None if there is one, or more would not."""
        leads = [self.leads[name] for name in self.rivals]
        needed = [lead.cases_needed if (lead.correct.value or 0) > 0 else None for lead in leads]
        return None if None in needed else max(filter(None, needed), default=None)

    def __getitem__(self, name: str) -> Comparison:
        if name not in self.comparisons:
            raise InputError(f"{name!r} is not compared with the first. {choices(name, self.comparisons)}")
        return self.comparisons[name]

    @property
    def frame(self) -> pd.DataFrame:
        """Each variant's difference from the first, with a row for each quantity."""
        rows = [
            {"variant": variant, "quantity": name, **one.to_dict(), "verdict": self.verdicts[variant]}
            for variant, comparison in self.comparisons.items()
            for name in NAMES.values()
            if (one := getattr(comparison, name))
        ]
        return pd.DataFrame(rows).set_index(["variant", "quantity"])

    def plot(self) -> "Figure":
        """A chart of each variant's three outcomes."""
        figure: Figure = views().side_by_side(self.tasks)
        return figure

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            **{name: getattr(self, name) for name in ("best", "winner", "cases_needed")},
            "held_out": self.is_held_out,
            "variants": {
                name: one.to_dict() | {"verdict": self.verdicts[name]}
                for name, one in self.comparisons.items()
            },
        }
