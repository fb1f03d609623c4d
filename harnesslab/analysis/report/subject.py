"""What a report is about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from harnesslab.analysis.compare.comparison import Comparison
from harnesslab.analysis.compare.contest import Contest
from harnesslab.analysis.compare.validate import Validation
from harnesslab.analysis.fixes.ranking import Ranking
from harnesslab.analysis.task import Task
from harnesslab.data.provenance import Record, records_of
from harnesslab.views.sheet import Sheet


@dataclass(frozen=True, eq=False)
class Subject:
    """The arguments of `report`."""

    task: Task
    title: str
    target: float | None
    volume: int
    validation: Validation | None
    baseline: Comparison | None
    comparisons: Mapping[str, Comparison | Contest]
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
        return None if task.correct.value is None else task.rank_fixes()

    @cached_property
    def records(self) -> dict[str, Record]:
        return records_of(self.task.attempts)


@dataclass(frozen=True)
class Section:
    """`entries` are headed lists of labelled texts, which are shown exactly as they are."""

    title: str
    intro: str = ""
    sheets: Sequence[Sheet] = ()
    entries: Sequence[tuple[str, Mapping[str, str]]] = ()
    points: Mapping[str, Sequence[str]] = field(default_factory=dict)
    has_chart: bool = False
