"""What a report is about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol, runtime_checkable

from harnesslab.analysis.compare.comparison import Comparison
from harnesslab.analysis.compare.contest import Contest
from harnesslab.analysis.compare.validate import Validation
from harnesslab.analysis.fixes.ranking import Ranking, goal_of
from harnesslab.analysis.task import Task
from harnesslab.data.provenance import Record, Setup, records_of
from harnesslab.stats.costs import Costs
from harnesslab.views.failures import Marked
from harnesslab.views.sheet import Sheet


@runtime_checkable
class Improved(Protocol):
    """What the report needs of the result of `improve`."""

    @property
    def fixes(self) -> Sequence[Any]: ...
    @property
    def comparison(self) -> Comparison | None: ...
    @property
    def conclusion(self) -> str: ...
    def findings(self, *, case_text: bool) -> list[Sheet]: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class Subject:
    """The arguments of `report`."""

    task: Task
    title: str
    given_description: str | None
    target: float | None
    volume: int
    costs: Costs | None
    validation: Validation | None
    baseline: Comparison | None
    comparisons: Mapping[str, Comparison | Contest]
    improvement: Improved | None
    case_text: bool
    parameters: Mapping[str, Any]

    @cached_property
    def ranking(self) -> Ranking | None:
        """None without grades, and for whole runs with no reruns unless a prediction of them holds."""
        task = self.task
        if not task.can_rank_fixes:
            if not self.validation or self.validation.differing:
                return None
            task = self.validation.predicted
        goal = goal_of(None, self.volume, self.costs, is_cost_known=task.is_cost_known)
        return None if task.correct.value is None else Ranking.of(task, goal, 0.5, 0.5)

    @cached_property
    def records(self) -> dict[str, Record]:
        return records_of(self.task.attempts)

    @cached_property
    def _setups(self) -> dict[str, Setup]:
        """None without `case_text`, since a docstring may be a prompt."""
        return {name: each.setup for name, each in self.records.items() if each.setup and self.case_text}

    @property
    def description(self) -> str:
        stored = (setup.pipeline_description for setup in self._setups.values())
        return self.given_description or next(filter(None, stored), "")

    def description_of(self, step: str) -> str:
        return (self._setups[step].description if step in self._setups else None) or ""


class Entry(NamedTuple):
    """A headed list of labelled texts, which are shown exactly as they are."""

    title: str
    facts: Mapping[str, str | Marked]
    lead: str = ""


@dataclass(frozen=True)
class Section:
    title: str
    intro: str = ""
    sheets: Sequence[Sheet] = ()
    entries: Sequence[Entry] = ()
    points: Mapping[str, Sequence[str]] = field(default_factory=dict)
    has_flow: bool = False
