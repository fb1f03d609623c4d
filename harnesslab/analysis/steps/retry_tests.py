"""Whether a step's retries work as its first attempts do, and if not, why.

Hard inputs, and a model that repeats a mistake when it is shown it, give the same poor retries and
need opposite remedies. Only a blind retry, which sends the first request again, tells them apart.
A fault of form also comes back when it is asked for again, so the test of hard inputs leaves those out.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from harnesslab.analysis.kinds.mistakes import Mistakes
from harnesslab.analysis.steps.rates import Share, after_catch, gap, lacks_grades, rate
from harnesslab.stats.arrays import Mask, positions
from harnesslab.stats.columns import Columns
from harnesslab.stats.difference import Conclusion
from harnesslab.stats.episodes import Episodes, NthAttempt
from harnesslab.stats.estimate import Estimate, estimate, p_beyond_zero
from harnesslab.stats.exact import discounted, fisher_above, holm, sign_flip
from harnesslab.stats.sample import Precision

Basis = Literal["accuracy", "pass rate"]
Finding = Literal["repeats_mistake", "feedback_helps", "hard_inputs", "wrong_form"]


@dataclass(frozen=True)
class Contrast:
    """Second attempts beside first ones, by their accuracy; or where they lack grades, by their pass rate."""

    basis: Basis
    second: Estimate
    first: Estimate
    difference: Estimate
    cases: int
    """Those behind `second`."""
    shares: tuple[Share, Share]


@dataclass(frozen=True)
class Fork:
    """The retry and a blind one from the same failed attempts: how often only one of them succeeded.

    Where rejected attempts lack grades, `basis` is "success": right and accepted.
    """

    basis: Basis | Literal["success"]
    pairs: int
    retry_only: int
    blind_only: int
    helps: bool
    p: float


@dataclass(frozen=True, repr=False, eq=False)
class RetryTests:
    """Three tests of a step's retries. Each is None where the data for it is missing.

    Attributes
    ----------
    is_alone
        Whether every repeat of a case gave the step the same inputs.
    retry
        Is a retry as good as a first attempt? `retry_verdict` is the answer.
    blind, hard_inputs_p
        Do failed cases stay hard when they are asked again unchanged? Faults of form are left out.
    form
        The same with them, where they are at least half of the failures that were asked again.
    fork
        Does the feedback help or hurt?
    """

    step: Episodes
    precision: Precision
    is_alone: bool = True

    @cached_property
    def mistakes(self) -> Mistakes:
        return Mistakes(self.step, self.precision)

    @cached_property
    def uses_repeats(self) -> bool:
        """With no blind retries, a case's next repeat stands in for one: it is the same request."""
        return self.is_alone and not self.step.blind.made.any() and len(self.step) > len(self.step.sample)

    @cached_property
    def _blind(self) -> tuple[NthAttempt, Mask]:
        return self._blind_of(self.step)

    @cached_property
    def _of_form(self) -> tuple[Mask, Mask]:
        """The episodes whose first attempt has a fault of form, and those whose blind retry has."""
        step = self.step
        attempts, probes = (  # The marks take the place of `errored`, to be gathered into episodes with it.
            rows._replace(errored=self.mistakes.are_of_form(rows)) for rows in (step.attempts, step.probes)
        )
        marked = replace(step, attempts=attempts, probes=probes)
        return marked.first.errored, self._blind_of(marked)[0].errored

    def _blind_of(self, step: Episodes) -> tuple[NthAttempt, Mask]:
        """The blind retries, and the episodes whose first attempts they are set against."""
        first = step.first
        if not self.uses_repeats:
            return step.blind, first.made
        leads = positions(step.case) % 2 == 0
        failed = first.passed == 0 if step.has_check else first.right == 0
        at = np.flatnonzero((leads & failed)[:-1] & (np.diff(step.case) == 0))
        following = first.right[at + 1], first.passed[at + 1], first.errored[at + 1]
        return NthAttempt.of(len(step), at, *following), leads

    def _measured(self, basis: Basis, second: Share, first: Share, *, is_selected: bool) -> Contrast:
        step, precision = self.step, self.precision
        of_second = rate(step, second, precision, bounds_only=is_selected)
        of_first = rate(step, first, precision, bounds_only=is_selected and step.first.is_graded_by_verdict)
        assert of_second and of_first
        difference = estimate(
            gap(step, second, first, bounds_only=is_selected), [step.sample], precision, "difference"
        )
        cases = len(np.unique(step.case[second.given == 1]))
        return Contrast(basis, of_second, of_first, difference, cases, (second, first))

    def _contrast(self, second: NthAttempt, among: Mask) -> Contrast | None:
        first, everywhere = self.step.first, among.astype(float)
        fixed = after_catch(first, second)
        if fixed.known.any():
            is_selected = first.is_graded_by_verdict or lacks_grades(first, second)
            contrast = self._measured(
                "accuracy", fixed, Share(first.right, everywhere), is_selected=is_selected
            )
            if not is_selected or contrast.difference.excludes(0):  # Its bounds may decide.
                return contrast
        passed = Share(second.passed, second.made.astype(float))
        if self.step.has_check and (fixed.given != 0).any() and passed.known.any():
            return self._measured("pass rate", passed, Share(first.passed, everywhere), is_selected=False)
        return None

    def _allowing_for_stops(self, p: float) -> float:
        return discounted(p, self.step.sample.case_worth(self.precision.level))

    @cached_property
    def retry(self) -> Contrast | None:
        return self._contrast(self.step.retry, self.step.first.made)

    @cached_property
    def retry_verdict(self) -> Conclusion | None:
        if self.retry is None:
            return None
        if self.retry.difference.high < 0:
            return "worse"
        return "better" if self.retry.difference.low > 0 else "cannot_tell"

    @cached_property
    def blind(self) -> Contrast | None:
        blind, among = self._blind
        if not blind.made.any():
            return None
        first, second = self._of_form
        return self._contrast(blind._replace(made=blind.made & ~first & ~second), among & ~first)

    @cached_property
    def faults_of_form(self) -> tuple[int, int]:
        """How many of the failed first attempts that were asked again blind had one, and of how many."""
        asked = self._blind[0].made & (self.step.first.right != 1)
        return (int((asked & self._of_form[0]).sum()), int(asked.sum())) if asked.any() else (0, 0)

    @cached_property
    def form(self) -> Contrast | None:
        count, total = self.faults_of_form
        return self._contrast(*self._blind) if count and 2 * count >= total else None

    @cached_property
    def hard_inputs_p(self) -> float | None:
        return self._stays_failed_p(self.blind) if self.blind else None

    def _stays_failed_p(self, blind: Contrast) -> float:
        """Fisher's one-sided exact test. If no input is harder than another, all these attempts are alike."""
        second, first = blind.shares
        if not self.step.sample.is_simple or blind.second.value is None:
            return p_beyond_zero(gap(self.step, second, first), "high", self.precision)
        return self._allowing_for_stops(fisher_above(*first.counts, *second.counts))

    @cached_property
    def fork(self) -> Fork | None:
        """The sign-flip test of each case's differences, which at one repeat is McNemar's test."""
        step, sample, retry, blind = self.step, self.step.sample, self.step.retry, self._blind[0]
        forked = retry.made & blind.made & (step.first.right != 1) & ~retry.errored & ~blind.errored
        if step.arm == "blind" or not forked.any():
            return None
        succeeded = np.array([retry.right[forked], blind.right[forked]])
        passed = np.array([retry.passed[forked], blind.passed[forked]])
        basis: Basis | Literal["success"] = "accuracy"
        if np.isnan(succeeded).any():
            if 2 * np.isnan(succeeded[passed == 1]).sum() <= (passed == 1).sum():
                basis, succeeded = "success", np.where(passed == 0, 0, succeeded)
            else:
                basis, succeeded = "pass rate", passed
        gains = np.nan_to_num(succeeded[0] - succeeded[1])
        by_case = np.bincount(step.case[forked], gains, len(sample)).astype(float)
        helps = bool(sample.weights @ by_case > 0)
        if sample.is_weighted:
            columns = Columns(sample, by_case[None] / np.bincount(step.case), pseudo=[[1, -1]])
            one_sided = p_beyond_zero(
                lambda weights: weights.mean(columns)[0], "low" if helps else "high", self.precision
            )
            p = min(1.0, 2 * one_sided)
        else:
            p = self._allowing_for_stops(sign_flip(np.bincount(sample.cluster, by_case).astype(float)))
        return Fork(basis, len(gains), int((gains > 0).sum()), int((gains < 0).sum()), helps, p)

    @cached_property
    def p_values(self) -> dict[Finding, float]:
        """Of the findings that the data points to, with Holm's correction for the number of tests."""
        tests: dict[Finding, float] = {}
        if self.fork:
            tests["feedback_helps" if self.fork.helps else "repeats_mistake"] = self.fork.p
        if self.hard_inputs_p is not None:
            tests["hard_inputs"] = self.hard_inputs_p
        if self.form:
            tests["wrong_form"] = self._stays_failed_p(self.form)
        return dict(zip(tests, holm(list(tests.values())), strict=True))

    @property
    def findings(self) -> list[Finding]:
        """What holds beyond chance, the surest first."""
        significant = (name for name, p in self.p_values.items() if p < 1 - self.precision.level)
        return sorted(significant, key=self.p_values.__getitem__)

    @property
    def verdict(self) -> Finding | Literal["cannot_tell"]:
        """The surest finding. `cannot_tell` does not mean that retries are independent."""
        return self.findings[0] if self.findings else "cannot_tell"

    @cached_property
    def hard_cases(self) -> list[str]:
        """The cases with several graded attempts, blind ones included, all wrong and none for its form."""
        step = self.step
        probed = step.blind.made & (step.arm != "blind")
        case = np.append(step.attempts.case, step.case[probed])
        grades = np.append(step.attempts.right, step.blind.right[probed])
        grades[np.append(self.mistakes.are_of_form(step.attempts), self._of_form[1][probed])] = 1
        is_hard = (np.bincount(case, grades == 0) > 1) & (np.bincount(case, grades == 1) == 0)
        return list(step.sample.cases[is_hard].tolist())
