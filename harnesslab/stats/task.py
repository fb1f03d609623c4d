"""The reliability of a whole task."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from harnesslab.attempts import Attempts
from harnesslab.errors import InputError, choices
from harnesslab.stats.chain import Chain
from harnesslab.stats.dependence import Correlation
from harnesslab.stats.display import Displayed, views
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.estimate import Estimate
from harnesslab.stats.origin import Origin
from harnesslab.stats.outcomes import CORRECT
from harnesslab.stats.repeats import Repeats
from harnesslab.stats.runs import UNKNOWN, Runs
from harnesslab.stats.step import RATES, StepResult
from harnesslab.stats.tags import Slices

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SCHEMA = 1


@dataclass(frozen=True, repr=False, eq=False)
class Task(Displayed):
    """What `compose` returns. `task["route"]` is the result of one step.

    Attributes
    ----------
    correct, silent_wrong, escalated
        How tasks end. The three values add up to 1.
    calls, cost
        Model calls and US dollars a task. `cost` is None if any call's cost is unknown.
    notes
        The assumptions behind these numbers, in plain sentences.
    """

    steps: Sequence[StepResult]
    chain: Chain
    attempts: Attempts | None
    origins: Sequence[Origin]
    notes: Sequence[str]
    runs: Runs | None = None
    """The tasks themselves, if they were run end to end."""
    mix: dict[str, float] = field(default_factory=dict)

    @property
    def correct(self) -> Estimate:
        return self.chain.correct

    @property
    def silent_wrong(self) -> Estimate:
        return self.chain.silent_wrong

    @property
    def escalated(self) -> Estimate:
        return self.chain.escalated

    @property
    def calls(self) -> Estimate:
        return self.chain.calls

    @property
    def cost(self) -> Estimate | None:
        return self.chain.cost

    @property
    def errors(self) -> int:
        """Episodes with no verdict; or end to end, tasks."""
        return (
            int((self.runs.endings == UNKNOWN).sum())
            if self.runs
            else sum(step.errors for step in self.steps)
        )

    @property
    def cases(self) -> int:
        """The cases behind the task's numbers: with separate golden sets, those of the smallest."""
        return min((len(group.cases) for group in self.chain.groups if group.is_measured), default=0)

    @property
    def known_cost(self) -> float | None:
        """US dollars over all the attempts whose cost is known, probes aside."""
        if self.attempts is None:
            return None
        costs = self.attempts.frame["cost"][~self.attempts.frame["probe"]].dropna()
        return round(float(costs.sum()), 12) if (costs > 0).any() or self.cost else None

    @cached_property
    def correct_bounds(self) -> tuple[float, float] | None:
        """Where `correct` lies whatever the dependence, if independence had to be assumed (Frechet)."""
        values = [Chain([group], self.chain.precision).estimate(CORRECT).value for group in self.chain.groups]
        known = [value for value in values if value is not None]
        if len(values) == 1 or len(known) < len(values):
            return None
        return max(0.0, 1 - sum(1 - value for value in known)), min(known)

    @cached_property
    def after(self) -> dict[str, Chain]:
        """The outcomes so far, after each step."""
        found = {}
        for count, step in enumerate(self.steps, start=1):
            groups = (
                [self.runs.group(count)] if self.runs else [one.before(count) for one in self.chain.groups]
            )
            found[step.name] = Chain([group for group in groups if group.links], self.chain.precision)
        return found

    @property
    def measured(self) -> dict[int, Episodes]:
        """The episodes of each measured step, by its position."""
        return {n: step.data for n, step in enumerate(self.steps) if isinstance(step.data, Episodes)}

    @cached_property
    def by_tag(self) -> Slices:
        """The results for each tag, so that the average hides no weak slice."""
        return Slices(self.chain, self.measured)

    @cached_property
    def repeats(self) -> Repeats | None:
        """pass^k and the flaky cases of whole tasks. None unless they were run end to end, and repeated."""
        if self.runs is None or len(self.runs.keys) == self.cases:
            return None
        return Repeats(self.runs.as_one_step(), self.chain.precision)

    @cached_property
    def correlation(self) -> Correlation | None:
        """Which steps fail on the same cases, and the effect on the task.

        None unless steps were measured alone on shared cases: in a whole run, one error feeds the next.
        """
        is_shared = not self.runs and any(len(group.links) > 1 for group in self.chain.groups)
        return Correlation(self.chain, self.measured) if is_shared else None

    def __getitem__(self, name: str) -> StepResult:
        steps = {step.name: step for step in self.steps}
        if name not in steps:
            raise InputError(f"There is no step {name!r}. {choices(name, steps)}")
        return steps[name]

    @property
    def frame(self) -> pd.DataFrame:
        """Every estimate as a row, unrounded. The task's own have no step."""
        names = (*RATES, "correct", "silent_wrong", "escalated")
        found = [(step.name, name, getattr(step, name)) for step in self.steps for name in names]
        found += [("", name, getattr(self, name)) for name in (*names[-3:], "calls", "cost")]
        rows = [{"step": step, "quantity": name, **one.to_dict()} for step, name, one in found if one]
        return pd.DataFrame(rows).set_index(["step", "quantity"])

    def failures(self, step: str | None = None) -> pd.DataFrame:
        """Every attempt that was wrong, was rejected or has no verdict, for one step or for all."""
        if self.attempts is None:
            raise InputError("A task of assumed steps has no cases.")
        return self.attempts.failures(step)

    def plot(self) -> "Figure":
        """A chart of where reliability is lost, step by step."""
        figure: Figure = views().losses(self)
        return figure

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "level": self.chain.precision.level,
            "steps": [step.to_dict() for step in self.steps],
            "task": {
                **self.chain.to_dict(),
                "known_cost": self.known_cost,
                "cases": self.cases,
                "errors": self.errors,
                "correct_bounds": self.correct_bounds and list(self.correct_bounds),
            },
            "tags": self.by_tag.to_dict(),
            "mix": self.mix,
            "end_to_end": self.runs is not None,
            "partial": bool(self.attempts and self.attempts.partial),
            "origins": [asdict(origin) | {"models": list(origin.models)} for origin in self.origins],
            "notes": list(self.notes),
        }
