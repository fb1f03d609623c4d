"""The numbers of a whole task. `Task` adds what a user can do with them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import pandas as pd

from harnesslab.analysis.cases.correlation import Correlation
from harnesslab.analysis.cases.tags import Slices, tags_of
from harnesslab.analysis.designs.best_case import if_only_results_count
from harnesslab.analysis.designs.design import Design
from harnesslab.analysis.designs.followed import Followed
from harnesslab.analysis.designs.steps_alone import StepsAlone
from harnesslab.analysis.designs.whole_tasks import WholeTasks
from harnesslab.analysis.latency import Latency
from harnesslab.analysis.origins import Origin, origins_of
from harnesslab.analysis.steps.assumed import Assumed
from harnesslab.analysis.steps.estimating import assumed_step, changed_step, measured_step
from harnesslab.analysis.steps.fates import fates_of
from harnesslab.analysis.steps.judges import Agreement
from harnesslab.analysis.steps.repeats import Repeats
from harnesslab.analysis.steps.step import RATES, Fates, StepResult
from harnesslab.data.attempts import ISOLATED, Attempts
from harnesslab.errors import InputError, require_known
from harnesslab.stats.change import Change
from harnesslab.stats.cohort import Node
from harnesslab.stats.difference import Difference
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.estimate import Estimate
from harnesslab.stats.flow import Flow
from harnesslab.stats.paths import Paths
from harnesslab.stats.quantities import OUTCOMES, Quantities
from harnesslab.stats.sample import Precision


@dataclass(frozen=True, repr=False, eq=False)
class Reliability(Quantities):
    """Everything is computed when it is first asked for.

    Attributes
    ----------
    parts
        Each step by name, in order: its episodes, or its assumed rates.
    design
        How they were measured, and so how they make a task.
    reading_notes
        What had to be inferred in reading the attempts.
    base, changes
        For a what-if: the task as it is, whose `attempts` these are, and what is changed about its steps.
    logged
        The same for the cases that were added for having failed, which are in none of the other figures.
    named_results
        The steps that `compose` was told to judge a task by.
    """

    parts: Mapping[str, Episodes | Assumed]
    design: Design
    attempts: Attempts | None
    reading_notes: Sequence[str] = ()
    mix: dict[str, float] = field(default_factory=dict)
    shared_cases: bool = True
    base: Self | None = None
    changes: Mapping[str, Change] = field(default_factory=dict)
    logged: Self | None = None
    named_results: Sequence[str] | None = None

    @property
    def flow(self) -> Flow:
        return self.design.flow

    @property
    def precision(self) -> Precision:
        return self.flow.precision

    def estimate(self, quantity: int) -> Estimate:
        return self.flow.estimate(quantity)

    @property
    def has_hand_offs(self) -> bool:
        return self.flow.has_hand_offs

    @property
    def is_cost_known(self) -> bool:
        return self.flow.is_cost_known

    @cached_property
    def _results(self) -> dict[str, StepResult]:
        return {}

    def __getitem__(self, name: str) -> StepResult:
        if name not in self._results:
            position = self.position(name)
            self._results[name] = replace(
                self._result(position, name),
                _reached=partial(self.design.reached, position),
                _fates=partial(self._fates, position, name),
                is_conditional=self.design.is_conditional(position),
            )
        return self._results[name]

    def _result(self, position: int, name: str) -> StepResult:
        part, change = self.parts[name], self.changes.get(name)
        if isinstance(part, Assumed):
            return assumed_step(name, part, change)
        if self.base:
            return changed_step(self.base[name], change, self.precision) if change else self.base[name]
        needs_truth, is_alone = self.design.needs_truth(position), self.design.is_alone(position)
        return measured_step(part, self.precision, needs_truth=needs_truth, is_alone=is_alone)

    def _fates(self, position: int, name: str) -> Fates:
        if self.base:
            return Fates()
        if self.whole_tasks is None or len(self.parts) == 1:
            return Fates(impact=self._predicted_impact(name))
        return fates_of(self.design if isinstance(self.design, Followed) else self.whole_tasks, position)

    def _predicted_impact(self, step: str) -> Estimate | None:
        """The value is the product's, and the range holds under both readings."""
        if self[step].accuracy is None or not self.design.can_change(self.position(step)):
            return None
        change = Change(errors_removed=1)
        gains = [
            Difference(task.design.changeable().flow, task.changed(step, change).flow, True).correct
            for task in self.readings
        ]
        return replace(
            gains[0], _limits=lambda: (min(each.low for each in gains), max(each.high for each in gains))
        )

    @cached_property
    def predicted(self) -> Self | None:
        """The product of the steps alone, in which every mistake spoils the task. None without them."""
        alone = self.design.alone
        if alone is None or alone is self.design:
            return self if alone else None
        attempts = self.require_attempts().only(ISOLATED)
        return replace(
            self, design=alone, attempts=attempts, base=self.base and self.base.predicted, logged=None
        )

    @cached_property
    def _best_reading(self) -> Self:
        results = [self.position(name) for name in self.named_results or ()]
        return replace(self, design=StepsAlone(if_only_results_count(self.flow, results or None)))

    @property
    def best_case(self) -> Estimate | None:
        """The share correct if only the result steps' own mistakes counted. None without steps alone."""
        return self.predicted._best_reading.correct if self.predicted else None

    @property
    def is_product(self) -> bool:
        """Whether it multiplies measured steps, and so may overstate what their mistakes cost."""
        return self.design.alone is self.design and len(self.parts) > 1 and bool(self.cases)

    @property
    def readings(self) -> list[Self]:
        """The task; and beside a product, the same with later steps surviving every mistake."""
        return [self, self._best_reading] if self.is_product else [self]

    @property
    def whole_tasks(self) -> WholeTasks | None:
        design = self.design.whole if isinstance(self.design, Followed) else self.design
        return design if isinstance(design, WholeTasks) else None

    def position(self, step: str) -> int:
        require_known("step", step, self.parts)
        return list(self.parts).index(step)

    @cached_property
    def steps(self) -> list[StepResult]:
        return [self[name] for name in self.parts]

    @property
    def measured(self) -> list[Episodes]:
        return [part for part in self.parts.values() if isinstance(part, Episodes)]

    @property
    def is_end_to_end(self) -> bool:
        """Whether its outcomes are counted from whole tasks, and not predicted."""
        return self.design.tasks is not None

    @property
    def errors(self) -> int:
        """Episodes with no verdict; or where whole tasks were run, tasks that hold one."""
        tasks = self.design.tasks
        return (
            int(tasks.is_ungraded.sum())
            if tasks
            else sum(step.errors for step in self.steps) + self.unknown_hand_offs
        )

    @property
    def unknown_hand_offs(self) -> int:
        """The episodes with no verdict in cases that should be escalated. They are in no step's errors."""
        return sum(int((step.needs_person & step.outcomes.is_unknown).sum()) for step in self.measured)

    @property
    def cases(self) -> int:
        """The cases behind the task's numbers: with separate golden sets, those of the smallest."""
        return min(map(len, self.flow.samples), default=0)

    @property
    def clusters(self) -> int | None:
        """How many the cases come from, in the golden set with the fewest. None for independent cases."""
        return min(
            (len(sample.cluster_weights) for sample in self.flow.samples if sample.is_clustered), default=None
        )

    @property
    def results(self) -> list[str]:
        """The steps that a task is judged by."""
        return self.whole_tasks.results if self.whole_tasks else list(self.parts)

    @cached_property
    def origins(self) -> Sequence[Origin]:
        if self.base:
            return self.base.origins
        return origins_of(self.measured, any_assumed=len(self.measured) < len(self.parts))

    @property
    def variant(self) -> str | None:
        return next(iter(self.attempts.frame["variant"].dropna()), None) if self.attempts else None

    def cases_tagged(self, tag: str) -> pd.Index:
        if not any(step.column("tags").notna().any() for step in self.measured):
            return pd.Index([], dtype="str")
        tags = tags_of(self.measured)
        cases: pd.Index = pd.Index(tags["case"][tags["key"] == tag])
        return cases

    @property
    def known_cost(self) -> float | None:
        """US dollars over all the attempts whose cost is known, probes aside."""
        if self.attempts is None or self.base:
            return None
        rows = self.attempts.without_copies()
        costs = rows["cost"][~rows["probe"]].dropna()
        return round(float(costs.sum()), 12) if (costs > 0).any() or self.cost else None

    @cached_property
    def latency(self) -> Latency | None:
        """The seconds that whole tasks take. None with no times, for a what-if, and for steps alone."""
        tasks = self.whole_tasks
        if tasks is None and len(self.measured) == len(self.parts) == 1:
            tasks = WholeTasks(self.measured, self.precision)
        return Latency.of(tasks) if tasks and not self.base else None

    @property
    def shown_latency(self) -> Latency | None:
        """The latency, unless a simulated model's replies make it meaningless."""
        return None if any(origin.source == "simulated" for origin in self.origins) else self.latency

    @cached_property
    def correct_bounds(self) -> tuple[float, float] | None:
        """Where `correct` lies whatever the dependence (Frechet, 1935), if independence had to be assumed."""
        flow = self.flow
        if len((flow.overlap or [flow])[0].cohorts) == 1 or flow.has_hand_offs:
            return None
        values = [Flow([cohort], self.precision, flow.changes).correct.value for cohort in flow.cohorts]
        known = [value for value in values if value is not None]
        if len(known) < len(values):
            return None
        return max(0.0, 1 - sum(1 - value for value in known)), min(known)

    @cached_property
    def after(self) -> dict[str, Flow]:
        """The outcomes if the task ended with each step."""
        return {name: self.design.after(count) for count, name in enumerate(self.parts, start=1)}

    @cached_property
    def so_far(self) -> dict[str, Flow | None]:
        """The failures by the end of each step. None after one whose mistakes nobody knows."""
        return {name: self.design.so_far(count) for count, name in enumerate(self.parts, start=1)}

    @cached_property
    def by_tag(self) -> Slices:
        """The results for each tag, so that the average hides no weak slice."""
        return Slices(self.design)

    @cached_property
    def repeats(self) -> Repeats | None:
        """pass^k and the flaky cases of whole tasks. None unless they were run end to end, and repeated."""
        tasks = self.design.tasks
        if tasks is None or len(tasks.case) == self.cases:
            return None
        return Repeats("task", tasks, list(self.design.groups[0].values()), self.precision)

    @cached_property
    def correlation(self) -> Correlation | None:
        """Which steps fail on the same cases, and the effect on the task.

        None unless steps were measured alone on shared cases: in a whole run, one error feeds the next.
        """
        return Correlation.of(self.design)

    @cached_property
    def judges(self) -> dict[str, Agreement]:
        """For each step whose judge was checked against labels, how well the two agree."""
        if self.attempts is None or Origin("corrected judge") not in self.origins:
            return {}
        steps = self.attempts.of_steps().frame.groupby("step", sort=False)
        agreements = {str(name): Agreement.of(str(name), rows, self.precision) for name, rows in steps}
        return {name: agreement for name, agreement in agreements.items() if agreement}

    @property
    def frame(self) -> pd.DataFrame:
        """Every estimate as a row, unrounded. The task's own have no step."""
        estimates = [
            (step.name, name, getattr(step, name)) for step in self.steps for name in RATES + OUTCOMES
        ]
        estimates += [(step.name, "reached", step.reached) for step in self.steps if step.is_conditional]
        if self.is_end_to_end and len(self.parts) > 1:
            estimates += [(step.name, *fate) for step in self.steps for fate in step.fates._asdict().items()]
        estimates += [("", name, getattr(self, name)) for name in self.quantity_names]
        if self.latency:
            estimates += [("", "latency_p50", self.latency.p50), ("", "latency_p95", self.latency.p95)]
        rows = [
            {"step": step, "quantity": name, **estimate.to_dict()}
            for step, name, estimate in estimates
            if estimate
        ]
        return pd.DataFrame(rows).set_index(["step", "quantity"])

    def require_attempts(self) -> Attempts:
        if self.attempts is None:
            raise InputError("A task of assumed steps has no cases.")
        return self.attempts

    def failures(self, step: str | None = None) -> pd.DataFrame:
        """Every attempt that was wrong, was rejected or has no verdict, for one step or for all."""
        return self.require_attempts().failures(step)

    def retries(self, step: str) -> int:
        """How many the step's policy allows, a fallback aside."""
        require_known("step", step, self.parts)
        if isinstance(part := self.parts[step], Assumed):
            return part.retries
        changed = self.changes.get(step, Change()).retries
        return Paths(part, part.sample).retries if changed is None else changed

    def unchanged(self) -> Self:
        """The task as it is, if this is a what-if."""
        return self.base or self

    def changed(self, step: str, change: Change) -> Self:
        """The what-if with a further change to one step."""
        position, design, part = self.position(step), self.design.changeable(), self.parts[step]
        if not change:
            return self
        if isinstance(part, Assumed):
            part = part.changed(change)
            design = StepsAlone(design.flow.replaced(position, Node.constant(part.quantities)))
            change = self.changes.get(step, Change()).then(change)
        else:
            design = design.changed(position, change)
            change = design.flow.changes[position].change if position in design.flow.changes else Change()
        changes = {
            name: each for name in self.parts if (each := change if name == step else self.changes.get(name))
        }
        return replace(
            self,
            parts={**self.parts, step: part},
            design=design,
            base=self.base or self,
            changes=changes,
        )

    def what_if(self, step: str, **changes: Any) -> Self:
        """The task as it would be with one step changed. `compare(task, changed)` gives the gain.

        Where mistakes were followed, it uses what became of them.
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
        return self.changed(step, Change.of(changes))
