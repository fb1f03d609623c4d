"""The steps by which a task is judged. By default that follows from what each step read."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Protocol

from harnesslab.graders.common import needs_answer
from harnesslab.harness.episode import Episode
from harnesslab.harness.inputs import EVERYTHING
from harnesslab.harness.pipeline import Pipeline
from harnesslab.harness.walk import Turn


@dataclass(slots=True)
class TaskReads:
    """One task's answers, and what each step that had its turn read in it."""

    labels: dict[str, Any]
    should_escalate: bool
    read: dict[str, set[str]] = field(default_factory=dict)
    skipped: tuple[str, ...] = ()

    def move_final_answer(self, last_listed: str, last_run: str) -> None:
        labels = dict(self.labels)
        labels[last_run] = labels.pop(last_listed)
        self.labels = labels


class ResultsOf(Protocol):
    def of(self, task: TaskReads) -> set[str]:
        """The steps that the task is judged by."""


class Results:
    """Gathers what the steps read over a run. `graded` are those that have an answer in some case."""

    def __init__(self, pipeline: Pipeline, graded: set[str]) -> None:
        self.pipeline, self.graded = pipeline, graded or {pipeline.steps[-1].name}
        self.read: dict[str, set[str]] = defaultdict(set)
        self.read_by_when: dict[str, set[str]] = defaultdict(set)
        self._always_read: dict[str, set[str]] = {}

    def add_turn(self, task: TaskReads, turn: Turn) -> None:
        self.read_by_when[turn.step.name] |= turn.read
        if turn.is_skipped:
            task.read[turn.step.name] = set()
            task.skipped += (turn.step.name,)

    def add_episode(self, task: TaskReads, episode: Episode) -> None:
        name, read = episode.job.step.name, episode.job.read
        task.read[name] = read
        self.read[name] |= read
        if episode.passes_on:
            self._always_read[name] = self._always_read.get(name, read) & read

    def of(self, task: TaskReads) -> set[str]:
        """The graded steps that no step with an expected answer built on in this task.

        Where the task broke off, the remaining steps count as reading what they read in every other task.
        A skipped step counts as read by a step that reads it in any task.
        """
        if self.pipeline.results is not None:
            return set(self.pipeline.results)
        graded = self.graded.union(task.labels)
        answered = graded if task.should_escalate else task.labels
        used: set[str] = set()
        for step in reversed(self.pipeline.steps):
            name = step.name
            # A grader that goes by the step's inputs cannot tell that it survived a mistake in them.
            if not (name in answered and needs_answer(step.grade)) and name not in used:
                continue
            names = self._always_read.get(name, self.read[name]).union(task.read.get(name, ()))
            if EVERYTHING in names:  # Taking all the inputs at once does not show that it builds on any one.
                names = set()
            names |= self.read_by_when[name] | self.read[name].intersection(task.skipped)
            used |= names & self.pipeline.upstream[name]
        return graded - used
