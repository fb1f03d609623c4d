"""The runs of one case in a measurement, and what they share."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from harnesslab.data.attempts import PATCHED
from harnesslab.data.cases import ESCALATE, Case
from harnesslab.harness.episode import Episode
from harnesslab.harness.pipeline import Pipeline
from harnesslab.harness.walk import Turn
from harnesslab.running.answers import labels_of
from harnesslab.running.modes import Modes
from harnesslab.running.results import TaskReads
from harnesslab.running.rows import Row
from harnesslab.running.typed import golden_output


@dataclass(slots=True)
class CaseRuns:
    """A case with its answers and its rows so far. `left` counts its unfinished repeats."""

    case: Case
    labels: dict[str, Any]
    golden: dict[str, Any]
    """The answers that later steps can be given."""
    left: int
    rows: list[Row] = field(default_factory=list)
    tasks: dict[tuple[int, str, str | None], TaskReads] = field(default_factory=dict)
    """By repeat, mode and patched step."""

    @classmethod
    def of(cls, case: Case, pipeline: Pipeline, modes: Modes, repeats: int) -> "CaseRuns":
        labels = labels_of(case, pipeline)
        golden = {
            step.name: golden_output(step, labels[step.name], case, pipeline)
            for step in (
                pipeline.steps[:-1] if (modes.alone or modes.patched) and not pipeline.is_observed else ()
            )
            if labels.get(step.name, ESCALATE) is not ESCALATE
            and (labels[step.name] is not None or (modes.alone and not case.should_escalate))
        }
        return cls(case, labels, golden, repeats)


class GradedEpisode(NamedTuple):
    """An episode with its rows."""

    episode: Episode
    rows: list[Row]

    @property
    def is_right(self) -> bool | None:
        correct: bool | None = self.rows[-1]["correct"]
        return correct

    @property
    def has_failed(self) -> bool:
        """Whether it ended wrong or escalated. After an error that is not known."""
        return self.is_right is False or not (self.episode.passes_on or self.episode.last.error)


def are_equal(first: Any, second: Any) -> bool:
    """Strictly: a step can tell 1 from True, and the order of a dict."""
    with suppress(Exception):  # Arrays, for one, have no single answer.
        return first is second or (bool(first == second) and repr(first) == repr(second))
    return False


@dataclass(slots=True)
class Run:
    """One walk through a case.

    Attributes
    ----------
    made
        By step, the episodes of all the runs of this repeat.
    outputs
        What later steps are given.
    wrong
        The steps that passed on a wrong output.
    """

    of: CaseRuns
    repeat: int
    mode: str
    patched: str | None = None
    made: dict[str, list[GradedEpisode]] = field(default_factory=dict)
    outputs: dict[str, Any] = field(default_factory=dict)
    wrong: set[str] = field(default_factory=set)
    episodes: dict[str, GradedEpisode] = field(default_factory=dict)

    def __post_init__(self) -> None:
        reads = TaskReads(self.of.labels, self.of.case.should_escalate)
        self.of.tasks[self.repeat, self.mode, self.patched] = reads

    @property
    def task(self) -> TaskReads:
        return self.of.tasks[self.repeat, self.mode, self.patched]

    @property
    def cells(self) -> Row:
        """Those that are the same in all its rows, unless one is misrouted."""
        case = self.of.case
        cells = {
            "tags": ", ".join(case.tags),
            "cluster": case.cluster,
            "should_escalate": case.should_escalate,
        }
        cells |= {"misrouted": False, "mode": self.mode}
        return cells | {"patched": self.patched} if self.patched else cells

    def shared(self, turn: Turn) -> GradedEpisode | None:
        """The episode that an earlier run made on the same inputs, as this run's."""
        for episode, rows in self.made.get(turn.step.name, ()):
            earlier: Mapping[str, Any] = episode.job.inputs
            if all(
                name in earlier and are_equal(earlier[name], turn.inputs[name])
                for name in turn.inputs.outputs
            ):
                cells = self.cells
                kept = (row for row in rows if not row["probe"])
                return GradedEpisode(
                    episode,
                    [row | cells | {"misrouted": row["misrouted"], "reused": row["calls"]} for row in kept],
                )
        return None

    def steps_to_patch(self, alone: "Run | None") -> Iterator[str]:
        """The steps of this whole task that did not pass on a right output, unless that was inherited.

        It was if an earlier step was wrong, and the step does well on golden inputs.
        """
        is_clean = True
        for name, graded in self.episodes.items():
            label, by_itself = self.task.labels.get(name), alone.episodes.get(name) if alone else None
            is_inherited = not is_clean and by_itself and not by_itself.has_failed
            if graded.has_failed and not is_inherited and label is not None and label is not ESCALATE:
                yield name
            is_clean = is_clean and graded.is_right is not False

    def with_patch(self, name: str, answer: Any) -> "Run":
        """The start of a rerun: this whole task up to that step, which gives `answer`."""
        earlier = list(self.task.read)[: list(self.task.read).index(name)]
        outputs = {step: self.outputs[step] for step in earlier} | {name: answer}
        rerun = Run(self.of, self.repeat, PATCHED, name, self.made, outputs, self.wrong.intersection(earlier))
        rerun.task.read = {step: self.task.read[step] for step in outputs}
        rerun.task.skipped = tuple(step for step in self.task.skipped if step in outputs)
        return rerun
