"""What is known about one step."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from harnesslab.stats.assumed import Assumed
from harnesslab.stats.chain import Chain, on_common_cases, on_paper
from harnesslab.stats.display import Displayed
from harnesslab.stats.episodes import Episodes, Turn
from harnesslab.stats.estimate import Estimate, Precision, as_dict
from harnesslab.stats.interval import Array
from harnesslab.stats.outcomes import CORRECT, ESCALATED, SILENT
from harnesslab.stats.rates import Share, gap, over_repeats, rate

RetryVerdict = Literal["worse", "better", "cannot_tell"]
RATES = (
    "accuracy",
    "recall",
    "false_alarm",
    "check_recall",
    "retry_accuracy",
    "retry_pass_rate",
    "blind_accuracy",
)


@dataclass(frozen=True, repr=False, eq=False)
class StepResult(Displayed):
    """A step's rates, each an `Estimate`, or None where it was not measured.

    Attributes
    ----------
    cases, episodes, errors
        How many there were. `errors` are the episodes that lack a verdict on their outcome or an attempt.
    accuracy
        First attempts that are right.
    recall, false_alarm
        Wrong and right first attempts that are rejected.
    check_recall
        Recall among the wrong first attempts that reached the check, past the schema.
    retry_accuracy, blind_accuracy
        The first retry's and the blind retry's accuracy, after a wrong and rejected first attempt.
    retry_pass_rate
        First retries that are accepted, right or not.
    correct, silent_wrong, escalated
        How episodes end.
    rejections, flaws
        Counts of first attempts, by what rejected them and by what was amiss with the reply.
    """

    name: str
    cases: int
    episodes: int
    errors: int
    has_check: bool
    accuracy: Estimate | None
    recall: Estimate | None
    false_alarm: Estimate | None
    check_recall: Estimate | None
    retry_accuracy: Estimate | None
    retry_pass_rate: Estimate | None
    blind_accuracy: Estimate | None
    correct: Estimate | None
    silent_wrong: Estimate | None
    escalated: Estimate
    rejections: dict[str, int]
    flaws: dict[str, int]
    data: Episodes | Assumed
    precision: Precision

    @cached_property
    def retry_basis(self) -> Literal["accuracy", "pass rate"] | None:
        """What `retry_verdict` compares: accuracy, or the check's pass rate if retries lack grades."""
        if isinstance(self.data, Assumed) or self.retry_pass_rate is None:
            return None
        if self.retry_accuracy is not None and self.retry_accuracy.value is not None:
            return "accuracy"
        return "pass rate" if self.retry_accuracy or not self.accuracy else None

    @cached_property
    def retry_verdict(self) -> RetryVerdict | None:
        """Whether retries do worse or better than first attempts, beyond chance."""
        if isinstance(self.data, Assumed) or self.retry_basis is None:
            return None
        first, retry, everywhere = self.data.first, self.data.retry, np.ones(self.episodes)
        if self.retry_basis == "accuracy":
            shares = _after_catch(first, retry), Share(first.right, everywhere)
        else:
            shares = Share(retry.passed, retry.made.astype(float)), Share(first.passed, everywhere)
        low, high = gap(self.data, *shares, self.precision)
        return "worse" if high < 0 else "better" if low > 0 else "cannot_tell"

    @cached_property
    def pass_hat_k(self) -> dict[int, Estimate]:
        """The chance that all of k episodes of a case are correct, for k up to the fewest repeats."""
        return self._over_repeats(every=True)

    @cached_property
    def pass_at_k(self) -> dict[int, Estimate]:
        """The chance that at least one of k episodes of a case is correct."""
        return self._over_repeats(every=False)

    def _over_repeats(self, *, every: bool) -> dict[int, Estimate]:
        if self.correct is None:
            return {}
        more = {} if isinstance(self.data, Assumed) else over_repeats(self.data, self.precision, every=every)
        return more | {1: self.correct}

    def to_dict(self) -> dict[str, Any]:
        names = ("name", "cases", "episodes", "errors", "retry_verdict", "retry_basis", "rejections", "flaws")
        return {
            **{name: getattr(self, name) for name in names},
            "assumed": isinstance(self.data, Assumed),
            **{
                name: as_dict(getattr(self, name))
                for name in (*RATES, "correct", "silent_wrong", "escalated")
            },
            "pass_hat_k": {str(k): one.to_dict() for k, one in self.pass_hat_k.items()},
            "pass_at_k": {str(k): one.to_dict() for k, one in self.pass_at_k.items()},
        }


def _after_catch(first: Turn, retry: Turn) -> Share:
    return Share(retry.right, np.where(retry.made, 1 - first.right, 0.0))


def _graded_by_verdict(first: Turn) -> bool:
    """Whether the check's verdict mostly decided which attempts have a grade. Those are then no sample."""
    sides = [np.isnan(first.right[first.passed == verdict]) for verdict in (0, 1)]
    return all(map(len, sides)) and bool(abs(sides[0].mean() - sides[1].mean()) > 0.5)


def assumed_step(name: str, step: Assumed, precision: Precision) -> StepResult:
    chain, exact = Chain([on_paper(0, step)], precision), Estimate.exact
    return StepResult(
        name=name,
        cases=0,
        episodes=0,
        errors=0,
        has_check=bool(step.recall or step.false_alarm),
        accuracy=exact(step.accuracy),
        recall=exact(step.recall),
        false_alarm=exact(step.false_alarm),
        check_recall=None,
        retry_accuracy=exact(step.on_retry) if step.retries else None,
        retry_pass_rate=exact(1 - step.rejected(step.on_retry)) if step.retries else None,
        blind_accuracy=None,
        correct=chain.correct,
        silent_wrong=chain.silent_wrong,
        escalated=chain.escalated,
        rejections={},
        flaws={},
        data=step,
        precision=precision,
    )


def measured_step(step: Episodes, precision: Precision, *, needs_truth: bool = True) -> StepResult:
    """`needs_truth` is False for a step of a whole run that has no answers to be graded by."""
    first, chain = step.first, Chain([on_common_cases({0: step}, step.cases)], precision)
    first_rows = step.attempts.drop_duplicates(["case_number", "repeat"])
    rejected_by = first_rows["rejected_by"].fillna("check")

    is_selected = _graded_by_verdict(first)
    lacks_verdict = step.unresolved | first.lost | step.retry.lost

    def rejected(given: Array) -> Estimate | None:
        found = rate(step, Share(1 - first.passed, given), precision, bounds_only=is_selected)
        if found is None or step.has_check:
            return found
        return replace(Estimate.exact(0.0), count=0, total=found.total)

    def after_catch(retry: Turn) -> Estimate | None:
        # Logs tend to grade a retry only if it passed, so the graded ones are no sample of them all.
        share = _after_catch(first, retry)
        selected = (share.given == 1) & np.isnan(retry.right) & ~retry.lost
        return rate(step, share, precision, bounds_only=bool(selected.any()))

    def outcome(which: int) -> Estimate:
        count, total = int((step.possible[:, which] & ~step.unresolved).sum()), int((~step.unresolved).sum())
        return replace(chain.estimate(which), count=count, total=total)

    is_graded = not np.isnan(first.right).all()
    return StepResult(
        name=step.name,
        cases=len(step.cases),
        episodes=len(step.case),
        errors=int(lacks_verdict.sum() if needs_truth else step.attempts["error"].notna().sum()),
        has_check=step.has_check,
        accuracy=rate(step, Share(first.right, np.ones(len(step.case))), precision, bounds_only=is_selected)
        if is_graded
        else None,
        recall=rejected(1 - first.right),
        false_alarm=rejected(first.right),
        check_recall=rejected(np.where(rejected_by == "check", 1 - first.right, 0.0)),
        retry_accuracy=after_catch(step.retry),
        retry_pass_rate=rate(step, Share(step.retry.passed, step.retry.made.astype(float)), precision),
        blind_accuracy=after_catch(step.blind),
        correct=outcome(CORRECT) if needs_truth else None,
        silent_wrong=outcome(SILENT) if needs_truth else None,
        escalated=outcome(ESCALATED),
        rejections={str(by): int(n) for by, n in rejected_by[first.passed == 0].value_counts().items()},
        flaws={str(flaw): int(n) for flaw, n in first_rows["flaw"].value_counts().items()},
        data=step,
        precision=precision,
    )
