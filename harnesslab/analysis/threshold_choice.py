"""A chosen threshold, with what it does and what is promised of it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from harnesslab.analysis.origins import source_of
from harnesslab.analysis.steps.rates import Share, share_of
from harnesslab.data.attempts import ISOLATED
from harnesslab.stats.arrays import Array
from harnesslab.stats.columns import Columns
from harnesslab.stats.cuts import Cuts
from harnesslab.stats.estimate import Estimate, Side, Weights, estimate
from harnesslab.stats.sample import Precision
from harnesslab.views import charts, threshold_chart
from harnesslab.views.formats import OUTCOME_NAMES, dollars, joined, plural
from harnesslab.views.sheet import Displayed, Sheet

CUTS_CHARTED = 80


def _precision(level: float) -> Precision:
    return Precision(level, max(Precision.draws, round(40 / (1 - level))))


def _percent(share: float) -> str:
    return f"{100 * share:g}%"


@dataclass(frozen=True)
class Goal:
    """A cap on silent errors; or the prices of a silent error and of an escalation; or both."""

    max_silent: float | None
    prices: tuple[float, float] | None
    level: float

    def most(self, cuts: Cuts, event: Array) -> float:
        """The one-sided upper limit of a share, with the unknown counted in. Simply, Clopper-Pearson's."""
        # A confidence sequence may spend all its error on one side.
        level = self.level if cuts.step.sample.is_sequential else 2 * self.level - 1
        return share_of(cuts.step.outcomes, Share.of_all(event), _precision(level)).high


@dataclass(frozen=True, eq=False, repr=False)
class ThresholdChoice(Displayed):
    """A `threshold` for a step, and how its first attempts end under it, on the cases that chose it.

    The threshold is infinity if nothing is to be accepted, and minus infinity if every score is. A rate has
    bounds only where a missing score or grade leaves it open.
    """

    threshold: float
    _cuts: Cuts
    _goal: Goal

    def _rate(self, event: Array) -> Estimate:
        outcomes, precision = self._cuts.step.outcomes, _precision(self._goal.level)
        return share_of(outcomes, Share.of_all(event), precision, bounds_only=bool(np.isnan(event).any()))

    @cached_property
    def correct(self) -> Estimate:
        return self._rate(self._cuts.at(self.threshold).correct)

    @cached_property
    def silent_wrong(self) -> Estimate:
        return self._rate(self._cuts.at(self.threshold).silent_wrong)

    @cached_property
    def escalated(self) -> Estimate:
        return self._rate(self._cuts.at(self.threshold).escalated)

    @cached_property
    def cost(self) -> Estimate | None:
        """Dollars of silent errors and escalations for each task, if prices were given."""
        if not (prices := self._goal.prices):
            return None
        step, endings = self._cuts.step, self._cuts.at(self.threshold)

        @cache
        def columns(side: Side | None) -> Columns:
            events = np.array([endings.silent_wrong, endings.rejected])
            costs = np.array(prices)[:, None] * (
                np.nan_to_num(events, nan=side == "high") if side else events
            )
            return Columns(step.sample, step.outcomes.by_case(costs.max(axis=0)[None]), [[0, *prices]])

        def mean(weights: Weights) -> Array:
            return np.asarray(weights.mean(columns(weights.side))[0])

        return estimate(mean, [step.sample], _precision(self._goal.level), "dollars")

    @cached_property
    def cases_needed(self) -> int | None:
        """If even no silent error among these cases would not show the cap, about how many would."""
        cuts, goal, sample = self._cuts, self._goal, self._cuts.step.sample
        if goal.max_silent is None or goal.most(cuts, np.zeros(len(cuts.step))) <= goal.max_silent:
            return None
        if sample.is_sequential:  # The number for a run of fixed size, which is the one to make.
            sample = replace(sample, is_sequential=False)
            cuts = replace(cuts, step=replace(cuts.step, sample=sample))
        most = min(goal.most(cuts, np.zeros(len(cuts.step))), 1 - 1e-12)
        return math.ceil(len(sample) * math.log1p(-most) / math.log1p(-goal.max_silent) - 1e-9)

    def _lead(self) -> str:
        goal, name = self._goal, self._cuts.step.name
        accepted = {math.inf: "nothing", -math.inf: "every score"}.get(
            self.threshold, f"scores of {self.threshold!r} and up"
        )
        promise = cheapest = ""
        if goal.max_silent is not None:
            cap, level = _percent(goal.max_silent), _percent(goal.level)
            if self.threshold < math.inf:
                promise = f"With {level} confidence, at most {cap} of first attempts are accepted and wrong."
            elif self.cases_needed or not goal.prices:
                promise = f"No threshold is shown to keep silent errors within {cap} at {level} confidence."
        if goal.prices and not self.cases_needed:
            silent, escalation = map(dollars, goal.prices)
            cheapest = (
                f"{'Of the thresholds that meet the cap, that' if goal.max_silent else 'That'} costs least "
                f"here, at {silent} a silent error and {escalation} an escalation."
            )
        return joined(f"“{name}”: accept {accepted}.", promise, cheapest)

    def _gaps(self) -> Iterator[str]:
        cuts, step, sample = self._cuts, self._cuts.step, self._cuts.step.sample
        if needed := self.cases_needed:
            yield (
                f"Too few cases: it takes {'' if sample.is_simple else 'about '}{needed:,} with no silent "
                f"error{', in a run without stop_at' if sample.is_sequential else ''}, and there "
                f"{'is' if len(sample) == 1 else 'are'} {len(sample):,}."
                + (" The new ones must come from new clusters." if sample.is_clustered else "")
            )
        if unscored := int(cuts.lacks_score.sum()):
            yield (
                f"No score for {plural(unscored, 'attempt')}. Those not known to be right count as silent "
                "errors at every threshold, unless check_passed says that they were rejected."
            )
        if ungraded := int((np.isnan(cuts.right) & ~cuts.is_barred & ~cuts.lacks_score).sum()):
            yield f"No grade for {plural(ungraded, 'attempt')}, which the choice takes to be wrong."
        if step.max_attempts > 1:
            yield (
                f"The step makes up to {step.max_attempts} attempts, and all of this covers only the first. "
                "Each retry or fallback is another chance for a silent error: leave them out, or measure the "
                "step with this threshold on new cases."
            )
        if not step.attempts.escalates.all():
            yield "The step passes rejected outputs on. All of this holds only with on_fail='escalate'."

    def _notes(self) -> Iterator[str]:
        step = self._cuts.step
        if self.threshold < math.inf:
            yield (
                "These cases chose the threshold, so the rates are a little optimistic. "
                + (
                    "The cap allows for that, if new cases are like them and the score was fixed beforehand."
                    if self._goal.max_silent
                    else "Nothing is guaranteed: confirm them on other cases."
                )
            )
            if self._goal.max_silent and self.silent_wrong.high > self._goal.max_silent:
                yield "The range of silent errors is two-sided, so it can end above the one-sided cap."
        if (step.column("mode") == ISOLATED).any():
            yield "This is the step alone, on right inputs. Other steps' mistakes are not in it."
        elif step.column("mode").notna().any():
            yield "This is the step's first visit in the tasks that rightly reach it, and not the whole task."
        if step.column("partial").any():
            yield "A spending limit ended the run before its last case."

    def _source(self) -> str:
        sample = self._cuts.step.sample
        clusters = f" in {plural(len(sample.cluster_weights), 'cluster')}" if sample.is_clustered else ""
        return joined(f"Chosen on {plural(len(sample), 'case')}{clusters}.", source_of(self._cuts.step))

    def describe(self) -> Sheet:
        rows = {name.capitalize(): [getattr(self, outcome)] for outcome, name in OUTCOME_NAMES.items()}
        if (should := self._cuts.step.sample.should_escalate) is not None and should.any():
            rows["Sent to a person without need"] = rows.pop("Sent to a person")
            rows["Sent to a person in all"] = [self._rate(self._cuts.at(self.threshold).rejected)]
        rows |= {"Cost a task": [self.cost]} if self.cost else {}
        columns = ["First attempts", "At this threshold"]
        return Sheet(self._lead(), self._source(), columns, rows, list(self._notes()), list(self._gaps()))

    def plot(self) -> "charts.Chart":
        """Silent errors against escalations, as the threshold rises. What is unknown counts as both."""
        cuts, weights = self._cuts, self._cuts.step.outcomes.weights

        def point(cut: float) -> threshold_chart.Point:
            endings = cuts.at(cut)
            events = np.nan_to_num([endings.rejected, endings.silent_wrong], nan=1)
            rejected, silent = np.average(events, axis=1, weights=weights)
            return threshold_chart.Point(rejected, silent, self._goal.most(cuts, endings.silent_wrong))

        # The strictest cuts are all drawn, since they lie furthest apart.
        places = np.geomspace(1, len(cuts.candidates), CUTS_CHARTED).round().astype(int)
        shown = sorted({*cuts.candidates[-places], self.threshold})
        return threshold_chart.trade_off(
            list(map(point, shown)),
            point(self.threshold),
            self.threshold,
            self._goal.max_silent,
            _percent(self._goal.level),
            f"First attempts of “{cuts.step.name}”. {self._source()}",
        )
