"""The reliability of a whole task."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from harnesslab.analysis.cases.correlation import Correlation
from harnesslab.analysis.cases.tags import Slices, tags_of
from harnesslab.analysis.designs.whole_tasks import UNKNOWN, Runs
from harnesslab.analysis.fixes.break_even import BreakEven
from harnesslab.analysis.fixes.ranking import Ranking, goal_of
from harnesslab.analysis.origins import Origin
from harnesslab.analysis.steps.assumed import Assumed
from harnesslab.analysis.steps.judges import Agreement
from harnesslab.analysis.steps.repeats import Repeats
from harnesslab.analysis.steps.step import RATES, StepResult
from harnesslab.data.attempts import Attempts
from harnesslab.errors import InputError, require_known
from harnesslab.stats.display import Displayed, views
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.estimate import Estimate
from harnesslab.stats.fixes.scenario import Scenario
from harnesslab.stats.fixes.what_if import what_if
from harnesslab.stats.flow import NAMES, OUTCOMES, Chain, on_common_cases
from harnesslab.stats.paths import Paths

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
    shared_cases: bool = True
    base: "Task | None" = None
    """For a what-if, the task as it is. `attempts` are that task's."""
    logged: "Task | None" = None
    """The same for the cases that were added for having failed, which are in none of the other figures."""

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
        return min((len(group.cases) for group in self.chain.measured), default=0)

    @property
    def variant(self) -> str | None:
        return next(iter(self.attempts.frame["variant"].dropna()), None) if self.attempts else None

    def cases_tagged(self, tag: str) -> list[str]:
        if self.attempts is None:
            return []
        tags = tags_of([self.attempts.frame])
        return list(tags["case"][tags["key"] == tag])

    @property
    def known_cost(self) -> float | None:
        """US dollars over all the attempts whose cost is known, probes aside."""
        if self.attempts is None or self.base:
            return None
        costs = self.attempts.frame["cost"][~self.attempts.frame["probe"]].dropna()
        return round(float(costs.sum()), 12) if (costs > 0).any() or self.cost else None

    @cached_property
    def correct_bounds(self) -> tuple[float, float] | None:
        """Where `correct` lies whatever the dependence, if independence had to be assumed (Frechet)."""
        values = [replace(self.chain, groups=[group]).correct.value for group in self.chain.groups]
        known = [value for value in values if value is not None]
        if len(values) == 1 or len(known) < len(values):
            return None
        return max(0.0, 1 - sum(1 - value for value in known)), min(known)

    @cached_property
    def after(self) -> dict[str, Chain]:
        """The outcomes if the task ended with each step."""
        return {
            step.name: replace(self.chain, groups=[self.runs.group(count)])
            if self.runs
            else self.chain.before(count)
            for count, step in enumerate(self.steps, start=1)
        }

    @cached_property
    def so_far(self) -> dict[str, Chain | None]:
        """The same, but in whole runs a mistake still counts after a step that did not use it.

        There it is None after a step that was not graded, since nobody knows its mistakes.
        """
        if not self.runs:
            return dict(self.after)
        return {
            step.name: replace(self.chain, groups=[group])
            if step.accuracy or step is self.steps[-1]
            else None
            for step, group in zip(self.steps, self.runs.so_far(), strict=True)
        }

    @property
    def measured(self) -> dict[int, Episodes]:
        """The episodes of each measured step, by its position. A what-if has none of its own."""
        steps = () if self.base else self.steps
        return {n: step.data for n, step in enumerate(steps) if isinstance(step.data, Episodes)}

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
        is_shared = not (self.runs or self.base) and any(len(group.links) > 1 for group in self.chain.groups)
        return Correlation(self.chain, self.measured) if is_shared else None

    @cached_property
    def judges(self) -> dict[str, Agreement]:
        """For each step whose judge was checked against labels, how well the two agree."""
        if self.attempts is None or not any(origin.source == "corrected judge" for origin in self.origins):
            return {}
        steps = self.attempts.frame.groupby("step", sort=False)
        found = {str(name): Agreement.of(str(name), rows, self.chain.precision) for name, rows in steps}
        return {name: one for name, one in found.items() if one}

    def __getitem__(self, name: str) -> StepResult:
        steps = {step.name: step for step in self.steps}
        require_known("step", name, steps)
        return steps[name]

    @property
    def frame(self) -> pd.DataFrame:
        """Every estimate as a row, unrounded. The task's own have no step."""
        found = [(step.name, name, getattr(step, name)) for step in self.steps for name in RATES + OUTCOMES]
        found += [("", name, getattr(self, name)) for name in NAMES.values()]
        rows = [{"step": step, "quantity": name, **one.to_dict()} for step, name, one in found if one]
        return pd.DataFrame(rows).set_index(["step", "quantity"])

    def failures(self, step: str | None = None) -> pd.DataFrame:
        """Every attempt that was wrong, was rejected or has no verdict, for one step or for all."""
        return self._cases_run().failures(step)

    def _cases_run(self) -> Attempts:
        if self.attempts is None:
            raise InputError("A task of assumed steps has no cases.")
        return self.attempts

    def steps_alone(self) -> Chain:
        """The chain as a product of its steps, which is what can be changed."""
        if not self.runs:
            return self.chain
        if len(self.steps) > 1:
            raise InputError(
                "Whole runs do not show what later steps would do if an earlier one went otherwise. "
                "Measure each step alone, without end_to_end, and compose those attempts."
            )
        return Chain([on_common_cases(self.measured, self.measured[0].cases)], self.chain.precision)

    @cached_property
    def scenario(self) -> Scenario:
        if isinstance(self.chain, Scenario):
            return self.chain
        return Scenario.of(self.steps_alone(), {n: Paths.of(step) for n, step in self.measured.items()})

    def retries(self, step: str) -> int:
        """How many the step's policy allows, a fallback aside."""
        result = self[step]
        if isinstance(result.data, Assumed):
            return result.data.retries
        own = self.scenario.steps[self.steps.index(result)]
        return own.paths.retries if own.change.retries is None else own.change.retries

    def what_if(self, step: str, **changes: float) -> "Task":
        """The task as it would be with one step changed. `compare(task, changed)` gives the gain.

        Where the result depends on retries that were never run, it has limits and no value.

        Parameters
        ----------
        accuracy, recall, false_alarm
            New rates for first attempts. The check changes alike for retries.
        errors_removed, misses_caught
            The same as shares: of the wrong first attempts, and of the mistakes that get past the check.
        retries, retry_accuracy
            Their number; and an accuracy to assume for them, in place of the measured one.
        fallback, fallback_cost
            The accuracy of one last attempt, or False for none; and its cost in dollars.

        Examples
        --------
        >>> from harnesslab import Assumed, compose
        >>> task = compose([Assumed(0.95, recall=0.5, retries=1, name="route")])
        >>> print(task.what_if("route", recall=0.9).correct)
        99.28%
        """
        return what_if(self, step, changes)

    def rank_fixes(
        self,
        *,
        errors_removed: float = 0.5,
        misses_caught: float = 0.5,
        by: Literal["correct", "silent_wrong"] | None = None,
        silent_cost: float | None = None,
        escalation_cost: float | None = None,
        call_cost: float | None = None,
        volume: int = 1000,
    ) -> Ranking:
        """Every step's prompt fix, check fix and extra retry, ordered by their gain at the task.

        Parameters
        ----------
        errors_removed, misses_caught
            The assumed size of a prompt fix and of a check fix, as in `what_if`.
        by
            More correct tasks, which is the default, or fewer silently wrong ones.
        silent_cost, escalation_cost, call_cost
            With these, the gain is the dollars saved on `volume` tasks. Without `call_cost`, calls
            cost what was measured.
        """
        costs = {"silent_cost": silent_cost, "escalation_cost": escalation_cost, "call_cost": call_cost}
        return Ranking.of(self, goal_of(self, by, volume, **costs), errors_removed, misses_caught)

    def break_even(self, step: str) -> BreakEven:
        """For each recall that the step's check could reach, the prompt accuracy that is worth as much."""
        return BreakEven.of(self, step)

    def explore(self) -> Any:
        """Sliders for each step, with the task's outcomes and cost following them."""
        return views().explorer(self)

    def browse(self) -> Any:
        """The failures one by one: the request, the output against the expected one, and each verdict."""
        return views().browser(self.base or self, self._cases_run())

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
            "judges": {name: one.to_dict() for name, one in self.judges.items()},
            "logged_failures": self.logged and {"cases": self.logged.cases, **self.logged.chain.to_dict()},
            "mix": self.mix,
            "end_to_end": self.runs is not None,
            "partial": bool(self.attempts and self.attempts.partial),
            "origins": [origin.to_dict() for origin in self.origins],
            "notes": list(self.notes),
        }
