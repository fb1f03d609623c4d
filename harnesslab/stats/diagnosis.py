"""Whether a step's retries work as its first attempts do, and if not, why.

Hard inputs, and a model that repeats a mistake when it is shown it, give the same poor retries and
need opposite remedies. Only a blind retry, which sends the first request again, tells them apart.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from harnesslab.stats.curve import Curve
from harnesslab.stats.display import Displayed, views
from harnesslab.stats.episodes import Episodes, Turn
from harnesslab.stats.estimate import Estimate, Precision, as_dict
from harnesslab.stats.outcomes import CORRECT, Mask
from harnesslab.stats.rates import Share, after_catch, gap, lacks_grades, rate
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


@dataclass(frozen=True)
class Fork:
    """The retry and a blind one from the same failed attempts: how often only one of them succeeded."""

    basis: Basis
    pairs: int
    retry_only: int
    blind_only: int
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

    def _basis(self, *turns: Turn) -> Basis | None:
        first = self.data.first
        shares = [after_catch(first, turn) for turn in turns]
        is_selected = first.is_graded_by_verdict or any(lacks_grades(first, turn) for turn in turns)
        if all(share.known.any() for share in shares) and not is_selected:
            return "accuracy"
        is_wanted = all((share.given == 1).any() for share in shares) or np.isnan(first.right).all()
        is_checked = self.data.has_check and all((~np.isnan(turn.passed)).any() for turn in turns)
        return "pass rate" if is_wanted and is_checked else None

    def _share(self, turn: Turn, basis: Basis) -> Share:
        by_check = Share(turn.passed, turn.made.astype(float))
        return after_catch(self.data.first, turn) if basis == "accuracy" else by_check

    def _contrast(self, turn: Turn, among: Mask) -> Contrast | None:
        if (basis := self._basis(turn)) is None:
            return None
        data, second = self.data, self._share(turn, basis)
        first = Share(data.first.right if basis == "accuracy" else data.first.passed, among.astype(float))
        one, other = rate(data, second, self.precision), rate(data, first, self.precision)
        assert one and other
        cases = len(np.unique(data.case[second.known]))
        return Contrast(basis, one, other, gap(data, second, first, self.precision), cases)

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
        first, second = self.blind.first, self.blind.second
        return self._valid(
            fisher_above(first.count or 0, first.total or 0, second.count or 0, second.total or 0)
        )

    @cached_property
    def fork(self) -> Fork | None:
        data, blind = self.data, self._blind[0]
        retry = replace(data.retry, made=data.retry.made & blind.made)
        if data.arm == "blind" or not retry.made.any() or (basis := self._basis(retry, blind)) is None:
            return None
        one, other = self._share(retry, basis), self._share(blind, basis)
        if not (both := one.known & other.known).any():
            return None
        gains = (one.event - other.event)[both]
        p = self._valid(sign_flip(np.bincount(data.case[both], gains).astype(float)))
        return Fork(basis, len(gains), int((gains > 0).sum()), int((gains < 0).sum()), p)

    @cached_property
    def findings(self) -> list[Finding]:
        """What holds beyond chance, with Holm's correction for making two tests. Several can hold at once."""
        tests: dict[Finding, float] = {}
        if self.fork:
            hurts = self.fork.blind_only > self.fork.retry_only
            tests["repeats_mistake" if hurts else "feedback_helps"] = self.fork.p
        elif self.data.arm != "blind" and self.retry_verdict == "better":
            tests["feedback_helps"] = 0.0  # Asking again unchanged would not beat a first attempt.
        if self.hard_inputs_p is not None:
            tests["hard_inputs"] = self.hard_inputs_p
        adjusted = holm(list(tests.values()))
        return [name for name, p in zip(tests, adjusted, strict=True) if p < 1 - self.precision.level]

    @property
    def verdict(self) -> Finding | Literal["cannot_tell"]:
        """The finding to act on first. `cannot_tell` does not mean that retries are independent."""
        return self.findings[0] if self.findings else "cannot_tell"

    @cached_property
    def hard_cases(self) -> list[str]:
        """The cases with two or more graded attempts, blind ones included, and none of them right."""
        data = self.data
        turns = [data.first, data.retry, *[data.blind] * (data.arm != "blind")]
        wrong = sum(turn.right == 0 for turn in turns)
        right = sum(turn.right == 1 for turn in turns) + (data.possible[:, CORRECT] & ~data.unresolved)
        return list(data.cases[(np.bincount(data.case, wrong) > 1) & (np.bincount(data.case, right) == 0)])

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
