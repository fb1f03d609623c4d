"""Whether a step's retries work as its first attempts do, and if not, why.

Hard inputs, and a model that repeats a mistake when it is shown it, give the same poor retries and
need opposite remedies. Only a blind retry, which sends the first request again, tells them apart.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from harnesslab.analysis.steps.curve import Curve
from harnesslab.analysis.steps.rates import Gap, Share, after_catch, lacks_grades, rate
from harnesslab.stats.display import Displayed, views
from harnesslab.stats.episodes import Episodes, Turn
from harnesslab.stats.estimate import Estimate, Precision, as_dict
from harnesslab.stats.interval import SIDES, Block, p_beyond_zero
from harnesslab.stats.outcomes import Mask
from harnesslab.stats.sequence import after_stop
from harnesslab.stats.significance import fisher_above, holm, sign_flip

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Basis = Literal["accuracy", "pass rate"]
RetryVerdict = Literal["worse", "better", "cannot_tell"]
Finding = Literal["repeats_mistake", "feedback_helps", "hard_inputs"]


@dataclass(frozen=True)
class Contrast:
    """Second attempts beside first ones, by their accuracy; or where they lack grades, by their pass rate."""

    basis: Basis
    second: Estimate
    first: Estimate
    difference: Estimate
    cases: int
    """Those behind `second`."""
    gap: Gap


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
class Diagnosis(Displayed):
    """Three tests of a step's retries. Each is None where the data for it is missing.

    Attributes
    ----------
    retry
        Is a retry as good as a first attempt? `retry_verdict` is the answer.
    blind, hard_inputs_p
        Do failed cases stay hard when they are asked again unchanged?
    fork
        Does the feedback help or hurt?
    """

    data: Episodes
    precision: Precision
    is_alone: bool = True
    """Whether every repeat of a case gave the step the same inputs."""

    @cached_property
    def uses_repeats(self) -> bool:
        """With no blind retries, a case's next repeat stands in for one: it is the same request."""
        return self.is_alone and not self.data.blind.made.any() and bool(self.data.position.any())

    @cached_property
    def _blind(self) -> tuple[Turn, Mask]:
        """The blind retries, and the episodes whose first attempts they are set against."""
        data, first = self.data, self.data.first
        if not self.uses_repeats:
            return data.blind, first.made
        leads = data.position % 2 == 0
        failed = first.passed == 0 if data.has_check else first.right == 0
        at = np.flatnonzero((leads & failed)[:-1] & (np.diff(data.case) == 0))
        return Turn.of(len(leads), at, first.right[at + 1], first.passed[at + 1], first.lost[at + 1]), leads

    def _measured(self, basis: Basis, second: Share, first: Share, *, is_selected: bool) -> Contrast:
        data, gap = self.data, Gap(self.data, second, first, self.precision)
        one = rate(data, second, self.precision, bounds_only=is_selected)
        other = rate(data, first, self.precision, bounds_only=is_selected and data.first.is_graded_by_verdict)
        assert one and other
        cases = len(np.unique(data.case[second.given == 1]))
        return Contrast(basis, one, other, gap.estimate(bounds_only=is_selected), cases, gap)

    def _contrast(self, turn: Turn, among: Mask) -> Contrast | None:
        first, everywhere = self.data.first, among.astype(float)
        mended = after_catch(first, turn)
        if mended.known.any():
            is_selected = first.is_graded_by_verdict or lacks_grades(first, turn)
            found = self._measured(
                "accuracy", mended, Share(first.right, everywhere), is_selected=is_selected
            )
            if not is_selected or found.difference.excludes(0):  # Its bounds may decide.
                return found
        passed = Share(turn.passed, turn.made.astype(float))
        if self.data.has_check and (mended.given != 0).any() and passed.known.any():
            return self._measured("pass rate", passed, Share(first.passed, everywhere), is_selected=False)
        return None

    def _valid(self, p: float) -> float:
        return after_stop(p, len(self.data.cases), self.precision.level) if self.data.is_sequential else p

    @cached_property
    def retry(self) -> Contrast | None:
        return self._contrast(self.data.retry, self.data.first.made)

    @cached_property
    def retry_verdict(self) -> RetryVerdict | None:
        if self.retry is None:
            return None
        difference = self.retry.difference
        return "worse" if difference.high < 0 else "better" if difference.low > 0 else "cannot_tell"

    @cached_property
    def blind(self) -> Contrast | None:
        return self._contrast(*self._blind)

    @cached_property
    def hard_inputs_p(self) -> float | None:
        """Fisher's one-sided test. If no input is harder than another, all these attempts are alike."""
        if self.blind is None:
            return None
        if np.ptp(self.data.weights) or self.blind.second.value is None:
            return self.blind.gap.p_below_zero()
        return self._valid(fisher_above(*self.blind.gap.first.counts, *self.blind.gap.retry.counts))

    @cached_property
    def fork(self) -> Fork | None:
        data, first, retry, blind = self.data, self.data.first, self.data.retry, self._blind[0]
        forked = retry.made & blind.made & (first.right != 1) & ~retry.lost & ~blind.lost
        if data.arm == "blind" or not forked.any():
            return None
        right = np.array([retry.right[forked], blind.right[forked]])
        passed = np.array([retry.passed[forked], blind.passed[forked]])
        basis: Basis | Literal["success"] = "accuracy"
        if np.isnan(right).any():
            is_graded = 2 * np.isnan(right[passed == 1]).sum() <= (passed == 1).sum()
            basis, right = (
                ("success", np.where(passed == 0, 0, right)) if is_graded else ("pass rate", passed)
            )
        gains = np.nan_to_num(right[0] - right[1])
        by_case = np.bincount(data.case[forked], gains, len(data.cases)).astype(float)
        helps = bool(data.weights @ by_case > 0)
        if np.ptp(data.weights):
            rows = (by_case / np.bincount(data.case))[:, None]
            block = Block(rows, np.array([[1.0], [-1]]), data.weights, data.is_sequential)
            one_sided = p_beyond_zero(
                lambda means: means[0][..., 0], [block], SIDES[not helps], self.precision
            )
            p = min(1.0, 2 * one_sided)
        else:
            p = self._valid(sign_flip(by_case))
        return Fork(basis, len(gains), int((gains > 0).sum()), int((gains < 0).sum()), helps, p)

    @cached_property
    def p_values(self) -> dict[Finding, float]:
        """Of the findings that the data leans to, with Holm's correction for making two tests."""
        tests: dict[Finding, float] = {}
        if self.fork:
            tests["feedback_helps" if self.fork.helps else "repeats_mistake"] = self.fork.p
        if self.hard_inputs_p is not None:
            tests["hard_inputs"] = self.hard_inputs_p
        return dict(zip(tests, holm(list(tests.values())), strict=True))

    @property
    def findings(self) -> list[Finding]:
        """What holds beyond chance, the surest first."""
        found = (name for name, p in self.p_values.items() if p < 1 - self.precision.level)
        return sorted(found, key=self.p_values.__getitem__)

    @property
    def verdict(self) -> Finding | Literal["cannot_tell"]:
        """The surest finding. `cannot_tell` does not mean that retries are independent."""
        return self.findings[0] if self.findings else "cannot_tell"

    @cached_property
    def hard_cases(self) -> list[str]:
        """The cases with two or more graded attempts, blind ones included, and none of them right."""
        data, rows = self.data, self.data.attempts
        probed = data.blind.made & (data.arm != "blind")
        case = np.append(rows["case_number"], data.case[probed])
        grades = np.append(rows["correct"].to_numpy(float, na_value=np.nan), data.blind.right[probed])
        return list(data.cases[(np.bincount(case, grades == 0) > 1) & (np.bincount(case, grades == 1) == 0)])

    @cached_property
    def curve(self) -> Curve:
        """Success against the number of attempts."""
        return Curve(self.data, self.precision)

    def plot(self, more: int = 3) -> "Figure":
        """Success against attempts: observed, as independence predicts, and a bracket for `more` of them."""
        figure: Figure = views().retry_curve(self.curve, more)
        return figure

    def to_dict(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "findings": self.findings,
            "retry_minus_first": as_dict(self.retry.difference if self.retry else None),
            "hard_inputs_p": self.hard_inputs_p,
            "fork": self.fork and vars(self.fork).copy(),
            "hard_cases": len(self.hard_cases),
        }
