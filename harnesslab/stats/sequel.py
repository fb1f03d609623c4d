"""What follows one step in each whole task: as it ran, and with the step's golden answer put in.

A change to the step moves some of its episodes between three endings. Each of those has a known sequel:
the task as it ran, its patched rerun, or an escalation. Only a new mistake has none, and it fares like the
step's observed mistakes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from harnesslab.stats import exact
from harnesslab.stats.arrays import CALLS, CORRECT, COST, ESCALATED, SILENT, Array, Index, Mask
from harnesslab.stats.cache import Cache
from harnesslab.stats.columns import Columns
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.estimate import Weights
from harnesslab.stats.flow import Flow
from harnesslab.stats.outcomes import ORDERS, Order, Outcomes
from harnesslab.stats.paths import RIGHT, Imputation, Paths
from harnesslab.stats.policy import FLAT_COST, OUTLOOKS, ChangedStep
from harnesslab.stats.quantities import Chances


class Reruns(NamedTuple):
    """Some patched reruns of one step, and the task of each. They spend only what follows the step."""

    endings: Outcomes
    task: Index


class Unknowns(NamedTuple):
    """How to read the tasks and reruns whose ending is not known, and the reruns that were never made."""

    tasks: Order | None = None
    reruns: Order | None = None
    missing: int = SILENT


@dataclass(frozen=True, eq=False)
class Sequel:
    """Arrays lie by task.

    Attributes
    ----------
    counted, tasks
        The whole tasks as a flow, and how each ended. Those that should be escalated are not yet judged.
    step, task_of
        The step's episodes in them, and the task of each.
    states, later
        How the step ended, or -1; and the calls and cost of the steps after it.
    is_own
        Where it failed on right inputs.
    may_be_own
        Where it failed after an earlier mistake, but might have failed anyway.
    escaped
        How it failed alone, where it was right after an earlier mistake; or -1. Such failures are luck, and
        stand for as many in other tasks that look inherited and are its own.
    own_shares
        The share of those two kinds that a fix would save, since the step copes with the earlier mistake.
        0 and 1 if nothing shows that.
    can_survive, can_be_caught
        Whether a task can end correct, and whether it can be escalated, after a mistake of the step.
    """

    counted: Flow
    tasks: Outcomes
    step: Episodes
    task_of: Index
    states: Index
    later: Array
    reruns: Sequence[Reruns]
    is_own: Mask
    may_be_own: Mask
    escaped: Index
    own_shares: tuple[float, ...]
    can_survive: bool
    can_be_caught: bool
    _cached: Cache = field(default_factory=Cache, init=False)

    @cached_property
    def is_ordinary(self) -> Mask:
        should = self.tasks.sample.should_escalate
        return np.ones(len(self.states), bool) if should is None else ~should[self.tasks.case]

    @cached_property
    def _has_failed(self) -> Mask:
        return np.isin(self.states, (SILENT, ESCALATED))

    @cached_property
    def has_rerun(self) -> Mask:
        return np.isin(
            np.arange(len(self.states)), np.concatenate([[], *(each.task for each in self.reruns)])
        )

    @cached_property
    def lacks_rerun(self) -> Mask:
        return self.is_own & self.is_ordinary & ~self.has_rerun

    def is_fixable(self, *, upper: bool) -> Mask:
        """The failures that a better step would avoid, on the lower or on the upper reading."""
        fixable = (self.is_own & self.has_rerun) | self.lacks_rerun
        return fixable | (self.may_be_own & self.has_rerun) if upper else fixable

    def own_share(self, weights: Weights) -> float:
        """Where between the two readings. Each limit takes the less favourable one."""
        if not ((self.may_be_own & self.has_rerun) | (self.escaped >= 0)).any():
            return 0.0
        return weights.assume(
            ("inherited mistakes", self.step), (0.0, 1.0) if weights.side else self.own_shares
        )

    def unknowns(self, weights: Weights) -> Unknowns:
        unknowns = Unknowns(self.counted.imputation(weights).order)
        if weights.side and any(each.endings.has_unknowns for each in self.reruns):
            unknowns = unknowns._replace(reruns=weights.assume(("unknown reruns", self.step), ORDERS))
        if self.lacks_rerun.any():
            unknowns = unknowns._replace(missing=weights.assume(("missing reruns", self.step), OUTLOOKS))
        return unknowns

    def endings(self, unknowns: Unknowns) -> tuple[Array, Array]:
        """The five quantities of what follows the step: as it ran, and if it passes on a right output."""
        as_run = np.vstack([self.tasks.imputed(unknowns.tasks)[:CALLS], self.later])
        if_right = np.where(self.states == CORRECT, as_run, np.nan)
        for endings, task in self.reruns:
            if_right[:, task] = endings.imputed(unknowns.reruns)
        weights = ~np.isnan(if_right) * self.tasks.weights * self.is_ordinary
        totals = weights.sum(axis=1)
        usual = np.divide(
            np.nansum(if_right * weights, axis=1), totals, out=np.eye(5)[CORRECT], where=totals > 0
        )
        if_right[:CALLS, self.lacks_rerun] = np.eye(3)[:, [unknowns.missing]]
        return as_run, np.where(np.isnan(if_right), usual[:, None], if_right)

    def worth(self, quantity: int, is_ordinary: Mask) -> Array:
        """What each of the three endings of those tasks adds to a quantity."""
        if quantity >= CALLS:
            return np.zeros((3, len(is_ordinary)))
        ordinary, (correct, _, escalated) = is_ordinary.astype(float), np.eye(3)[:, :, None]
        answered = 1 - escalated
        return self.counted.share(
            Chances(ordinary * correct, ordinary * answered, answered, ordinary), quantity
        )

    @cached_property
    def fates(self) -> list[Array]:
        """The chances that a new mistake is survived, delivered or caught; then those with each at a limit.

        They are those of the step's own accepted mistakes, in the tasks that would otherwise end correct.
        """
        as_run, if_right = self.endings(Unknowns())
        is_alike = self.is_own & self.is_ordinary & (self.states == SILENT) & (if_right[CORRECT] == 1)
        is_alike &= ~self.tasks.is_unknown
        usual = np.eye(3)[SILENT]
        if is_alike.any():
            usual = np.average(as_run[:CALLS, is_alike], axis=1, weights=self.tasks.weights[is_alike])
        count, fates = len(np.unique(self.tasks.sample.cluster[self.tasks.case[is_alike]])), [usual]
        for fate in np.flatnonzero([self.can_survive, True, self.can_be_caught]):
            if usual[fate] < 1:
                others = exact.clopper_pearson(
                    count * (1 - usual[fate]), count * usual[fate], self.counted.precision.level
                )
                kept = float(others) / (1 - usual[fate])
                fates.append(kept * usual + (1 - kept) * np.eye(3)[fate])
            if 0 < usual[fate] < 1:
                least = exact.clopper_pearson(
                    count * usual[fate], count * (1 - usual[fate]), self.counted.precision.level
                )
                kept = (1 - float(least)) / (1 - usual[fate])
                fates.append(kept * usual + (1 - kept) * np.eye(3)[fate])
        return fates

    @cached_property
    def _added_spending(self) -> list[Array]:
        """What the later steps spend more after an accepted mistake; and then that at its two limits."""
        as_run, if_right = self.endings(Unknowns())
        is_mistake = self.is_own & self.has_rerun & (self.states == SILENT)
        if not is_mistake.any():
            return [np.zeros(5)]
        added = np.nan_to_num(as_run - if_right)[:, is_mistake]
        mean = np.average(added, axis=1, weights=self.tasks.weights[is_mistake])
        reach = 2 * added.std(axis=1) / np.sqrt(max(added.shape[1] - 1, 1))
        return [mean, mean - reach, mean + reach]

    def _new_mistake(self, quantity: int, weights: Weights) -> tuple[float, float]:
        """The factors of what a new mistake adds if it is delivered, and if it is caught."""
        options = self._added_spending if quantity >= CALLS else self.fates
        question = "new mistakes", self.step, quantity >= CALLS
        chosen = options[weights.assume(question, range(len(options))) if weights.side else 0]
        return (chosen[quantity], 0.0) if quantity >= CALLS else (chosen[SILENT], chosen[ESCALATED])

    def effect(self, step: ChangedStep, quantity: int, weights: Weights) -> Array:
        """What the change adds to a quantity of the task. `step` holds the rates that it starts from."""
        lower = self._effect(step, quantity, weights, upper=False)
        if share := self.own_share(weights):
            return lower + share * (self._effect(step, quantity, weights, upper=True) - lower)
        return lower

    def _effect(self, step: ChangedStep, quantity: int, weights: Weights, *, upper: bool) -> Array:
        unknowns, paths = self.unknowns(weights), self._paths(upper)
        step = self._cached((step, upper), lambda: replace(step, applied_to=paths))
        order = None
        if weights.side and step.paths.episodes.outcomes.has_unknowns:
            order = weights.assume(("unknown episodes", self.step), ORDERS)
        outlook = weights.assume(("attempts never made", step.paths), OUTLOOKS)
        needed = step.quantities_for([CORRECT, quantity] if quantity >= CALLS else [CORRECT])
        if weights.side:
            shares = weights.mean(self._rates(step.paths, order))
            table = np.stack(
                np.broadcast_arrays(*step.drawn(shares, outlook, needed, self.counted.precision)), 1
            )
        else:
            table = step.observed(Imputation(order), outlook)[needed, :, None]
        moved = dict(zip(needed, table - step.as_run[needed, :, None], strict=True))
        correct, (delivered, caught) = moved[CORRECT], self._new_mistake(quantity, weights)
        columns = self._cached(
            (step.paths, quantity, upper, unknowns), lambda: self._slopes(step, quantity, upper, unknowns)
        )
        if_right, if_escalated, if_delivered, if_caught, size, taken = weights.mean(columns).reshape(
            6, len(paths.listed), -1
        )
        effect = correct * if_right + moved[ESCALATED] * if_escalated
        effect = effect - (correct + moved[ESCALATED]) * (delivered * if_delivered + caught * if_caught)
        if quantity >= CALLS:
            effect = effect + moved[quantity] * size + moved.get(FLAT_COST, 0) * taken
        return np.asarray(effect.sum(axis=0))

    def _paths(self, upper: bool) -> Paths:
        cannot_be_right = (self._has_failed & ~self.is_fixable(upper=upper))[self.task_of]
        return self._cached(("paths", upper), lambda: Paths(self.step, self.step.sample, cannot_be_right))

    @cached_property
    def _failing_paths(self) -> dict[int, int]:
        """By outcome, a path whose attempts are all wrong."""
        failing = [(n, path) for n, path in enumerate(self._paths(True).extremes) if RIGHT not in path.grades]
        return {path.outcome: n for n, path in reversed(failing)}

    def _pseudo_paths(self) -> Index:
        """The step's path in each pseudo-observation. The last is a survived mistake, if any was seen."""
        paths = np.arange(len(self._paths(False).extremes))
        has_survived = ((self.states == SILENT) & self.tasks.possible[CORRECT] & self.is_ordinary).any()
        return np.append(paths, 1) if has_survived else paths

    def _rates(self, paths: Paths, order: Order | None) -> Columns:
        """The shares of those paths. On the tasks' own cases, they share their pseudo-observations."""

        def make() -> Columns:
            shares, units = paths.shares(Imputation(order)), np.eye(len(paths.listed))
            if (
                paths.sample.cases.equals(self.tasks.sample.cases)
                and paths.extremes == self._paths(False).extremes
            ):
                return Columns(self.tasks.sample, shares, units[:, self._pseudo_paths()], family=self)
            return Columns(paths.sample, shares, units[:, : len(paths.extremes)], family=paths)

        return self._cached(("rates", paths, order), make)

    def _slopes(self, step: ChangedStep, quantity: int, upper: bool, unknowns: Unknowns) -> Columns:
        """Six blocks of columns, each with one column a path.

        They are what the quantity gains if a silent mistake becomes a right output, and an escalation; what
        a new mistake adds if it is delivered, and if it is caught; the episode's size; and the path's share.
        """
        paths, (as_run, if_right) = self._paths(upper), self.endings(unknowns)

        def slopes(as_run: Array, if_right: Array, is_silent: Mask, is_ordinary: Mask, size: Array) -> Array:
            worth = self.worth(quantity, is_ordinary)
            right, wrong = (
                ending[quantity] if quantity >= CALLS else (worth * ending[:CALLS]).sum(axis=0)
                for ending in (if_right, np.where(is_silent, as_run, if_right))
            )
            delivered = ~is_silent * if_right[CORRECT] * (worth[SILENT] - worth[CORRECT])
            if quantity >= CALLS:
                delivered = np.where(is_silent, 0.0, 1.0)
            caught = ~is_silent * (worth[ESCALATED] - (worth * if_right[:CALLS]).sum(axis=0))
            return np.array(
                [right - wrong, worth[ESCALATED] - wrong, delivered, caught, size, np.ones(len(size))]
            )

        taken = np.zeros((len(paths.listed), len(self.states)))
        taken[:, self.task_of] = paths.by_episode(Imputation(unknowns.tasks))
        taken *= self.states >= 0
        size = np.ones(len(self.states))
        if quantity >= CALLS:
            size[self.task_of], usual = self.step.outcomes.values[quantity], step.as_run[quantity] @ taken
            size = np.divide(size, usual, out=np.ones_like(usual), where=usual > 0)
        by_task = slopes(as_run, if_right, self.states == SILENT, self.is_ordinary, size)
        by_case = [self.tasks.by_case(taken * slope) for slope in by_task]
        for state, path in self._failing_paths.items() if upper and quantity < CALLS else ():
            # An escaped failure gains what it would have lost. Checks already count the tasks it stands for.
            lost = self.tasks.by_case((self.escaped == state) * (by_task[:2] * [[0], [1]] - by_task[2]))
            by_case[0][path] += lost[0]
            by_case[1][path] += lost[1] if state == ESCALATED else 0

        picks = self._pseudo_paths()
        has_survived = np.arange(len(picks)) >= len(paths.extremes)
        spending = np.average(if_right[CALLS:], axis=1, weights=self.tasks.weights)[:, None].repeat(
            len(picks), 1
        )
        pseudo = slopes(
            np.vstack([np.eye(3)[:, np.where(has_survived, CORRECT, SILENT)], spending]),
            np.vstack([np.eye(3)[:, np.where(has_survived, SILENT, CORRECT)], spending]),
            np.array([paths.listed[pick].outcome == SILENT for pick in picks]),
            np.ones(len(picks), bool),
            paths.pseudo_sizes[picks] if quantity == COST else np.ones(len(picks)),
        )
        pseudo_paths = np.eye(len(paths.listed))[:, picks]
        return Columns(
            self.tasks.sample,
            np.vstack(by_case),
            np.vstack([pseudo_paths * slope for slope in pseudo]),
            family=self,
        )
