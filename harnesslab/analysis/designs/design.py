"""What a task needs to know of how it was measured."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence

from harnesslab.stats.change import Change
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.estimate import Estimate
from harnesslab.stats.flow import Flow
from harnesslab.stats.outcomes import Outcomes
from harnesslab.stats.sample import Sample

Group = Mapping[int, Episodes]
"""Measured steps that share their cases, by their position in the task."""


class Design(ABC):
    """`StepsAlone`, `WholeTasks`, or both as `Followed`. Nothing else has to ask which, except to say so."""

    @property
    def alone(self) -> "Design | None":
        """The steps measured alone or assumed, if there are any."""
        return None

    @property
    @abstractmethod
    def flow(self) -> Flow: ...

    @property
    @abstractmethod
    def groups(self) -> Sequence[Group]:
        """In the order of the flow's samples."""

    @property
    def steps(self) -> dict[int, Episodes]:
        return dict(sorted(item for group in self.groups for item in group.items()))

    @property
    def tasks(self) -> Outcomes | None:
        """How each whole task ended, if any were run."""
        return None

    @property
    def on_common_cases(self) -> "Design":
        """The same, but with golden sets that overlap in part reduced to their common cases."""
        return self

    @property
    @abstractmethod
    def notes(self) -> list[str]:
        """The assumptions behind its numbers."""

    @abstractmethod
    def mapped(self, change: Callable[[Group, Sample], Group | None]) -> "Design | None":
        """The same design with each group's steps replaced. None if a group has none left."""

    @abstractmethod
    def reached(self, position: int) -> Estimate:
        """The share of tasks that run the step."""

    @abstractmethod
    def is_conditional(self, position: int) -> bool:
        """Whether some tasks go on without the step."""

    @abstractmethod
    def changeable(self) -> "Design":
        """The task as a flow through its steps, which a what-if can change."""

    @abstractmethod
    def changed(self, position: int, change: Change) -> "Design":
        """With a further change to a measured step."""

    def can_change(self, position: int) -> bool:
        return True

    @abstractmethod
    def after(self, steps: int) -> Flow:
        """The task as if it ended with that many steps."""

    def so_far(self, steps: int) -> Flow | None:
        """The failures within that many steps. None if those are not known."""
        return self.after(steps)

    def needs_truth(self, position: int) -> bool:
        """Whether the step's missing grades leave something unknown about the task."""
        return True

    def is_alone(self, position: int) -> bool:
        """Whether every repeat of a case gave the step the same inputs."""
        return True
