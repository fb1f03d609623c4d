"""What is known about one step."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from harnesslab.analysis.steps.assumed import Assumed
from harnesslab.analysis.steps.diagnosis import Basis, Diagnosis, RetryVerdict
from harnesslab.analysis.steps.rates import Share, after_catch, lacks_grades, rate
from harnesslab.analysis.steps.repeats import Repeats
from harnesslab.stats.change import Change
from harnesslab.stats.display import Displayed
from harnesslab.stats.episodes import Episodes, Turn
from harnesslab.stats.estimate import Estimate, Precision, as_dict
from harnesslab.stats.flow import OUTCOMES, Chain, on_common_cases, on_paper
from harnesslab.stats.interval import Array
from harnesslab.stats.outcomes import CORRECT, ESCALATED, SILENT

RATES = (
    "accuracy",
    "recall",
    "false_alarm",
    "check_recall",
    "pass_rate",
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
    pass_rate, retry_pass_rate
        First attempts, and first retries, that are accepted, right or not.
    correct, silent_wrong, escalated
        How episodes end.
    rejections, flaws
        Counts of first attempts, by what rejected them and by what was amiss with the reply.
    diagnosis
        Whether retries work, why not, and what to do. None for an assumed step.
    repeats
        How the same case fares from one episode to the next. None for an assumed or ungraded step.
    change
        In a what-if, what was changed about this step.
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
    pass_rate: Estimate | None
    retry_accuracy: Estimate | None
    retry_pass_rate: Estimate | None
    blind_accuracy: Estimate | None
    correct: Estimate | None
    silent_wrong: Estimate | None
    escalated: Estimate
    rejections: dict[str, int]
    flaws: dict[str, int]
    data: Episodes | Assumed
    diagnosis: Diagnosis | None = None
    repeats: Repeats | None = None
    change: Change | None = None

    @cached_property
    def is_code(self) -> bool:
        """Whether its first attempts are known to have made no metered model call."""
        if isinstance(self.data, Assumed):
            return False
        rows = self.data.attempts
        return bool(rows["calls"][rows["attempt"] == 1].eq(0).fillna(False).all())

    @cached_property
    def crashes(self) -> dict[str, int]:
        """The attempts that raised an exception, by its type."""
        if isinstance(self.data, Assumed) or self.change:
            return {}
        reasons = self.data.attempts["reason"][self.data.attempts["rejected_by"] == "exception"]
        types = reasons.str.extract(r"^(?:[a-z ]+: )?([A-Z_]\w*):", expand=False).fillna("an exception")
        return {str(name): int(count) for name, count in types.value_counts().items()}

    @property
    def retry_verdict(self) -> RetryVerdict | None:
        """Whether retries do worse or better than first attempts, beyond chance."""
        return self.diagnosis.retry_verdict if self.diagnosis else None

    @property
    def retry_basis(self) -> Basis | None:
        """What `retry_verdict` compares: accuracy, or the check's pass rate if retries lack grades."""
        return self.diagnosis.retry.basis if self.diagnosis and self.diagnosis.retry else None

    @cached_property
    def pass_hat_k(self) -> dict[int, Estimate]:
        """The chance that all of k episodes of a case are correct, for k up to the fewest repeats."""
        return (self.repeats.pass_hat_k if self.repeats else {}) | ({1: self.correct} if self.correct else {})

    @cached_property
    def pass_at_k(self) -> dict[int, Estimate]:
        """The chance that at least one of k episodes of a case is correct."""
        return (self.repeats.pass_at_k if self.repeats else {}) | ({1: self.correct} if self.correct else {})

    def to_dict(self) -> dict[str, Any]:
        names = ("name", "cases", "episodes", "errors", "retry_verdict", "retry_basis", "rejections", "flaws")
        return {
            **{name: getattr(self, name) for name in names},
            "assumed": isinstance(self.data, Assumed),
            **({"what_if": self.change.to_dict()} if self.change else {}),
            **{name: as_dict(getattr(self, name)) for name in RATES + OUTCOMES},
            "pass_hat_k": {str(k): one.to_dict() for k, one in self.pass_hat_k.items()},
            "pass_at_k": {str(k): one.to_dict() for k, one in self.pass_at_k.items()},
            "diagnosis": self.diagnosis and self.diagnosis.to_dict(),
            "repeats": self.repeats and self.repeats.to_dict(),
        }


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
        pass_rate=exact(1 - step.rejected(step.accuracy)),
        retry_accuracy=exact(step.on_retry) if step.retries else None,
        retry_pass_rate=exact(1 - step.rejected(step.on_retry)) if step.retries else None,
        blind_accuracy=None,
        correct=chain.correct,
        silent_wrong=chain.silent_wrong,
        escalated=chain.escalated,
        rejections={},
        flaws={},
        data=step,
    )


def measured_step(step: Episodes, precision: Precision, *, needs_truth: bool, is_alone: bool) -> StepResult:
    """In a whole run a step is not `is_alone`, and one with no answers to be graded by needs no truth."""
    first, chain = step.first, Chain([on_common_cases({0: step}, step.cases)], precision)
    first_rows = step.attempts[["case_number", "repeat", "rejected_by", "flaw"]].drop_duplicates(
        ["case_number", "repeat"]
    )
    rejected_by = first_rows["rejected_by"].fillna("check")

    is_selected = first.is_graded_by_verdict
    lacks_verdict = step.unresolved | first.lost | step.retry.lost

    def rejected(given: Array) -> Estimate | None:
        found = rate(step, Share(1 - first.passed, given, (True, False)), precision, bounds_only=is_selected)
        if found is None or step.has_check:
            return found
        return replace(Estimate.exact(0.0), count=0, total=found.total)

    def mended(retry: Turn) -> Estimate | None:
        return rate(step, after_catch(first, retry), precision, bounds_only=lacks_grades(first, retry))

    def outcome(which: int) -> Estimate:
        known = ~step.unresolved | (~step.possible[:, which] & (not is_graded))
        count, total = int((step.possible[:, which] & known).sum()), int(known.sum())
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
        pass_rate=rate(step, Share(first.passed, np.ones(len(step.case))), precision)
        if step.has_check
        else None,
        retry_accuracy=mended(step.retry),
        retry_pass_rate=rate(step, Share(step.retry.passed, step.retry.made.astype(float)), precision),
        blind_accuracy=mended(step.blind),
        correct=outcome(CORRECT) if needs_truth else None,
        silent_wrong=outcome(SILENT) if needs_truth else None,
        escalated=outcome(ESCALATED),
        rejections={str(by): int(n) for by, n in rejected_by[first.passed == 0].value_counts().items()},
        flaws={str(flaw): int(n) for flaw, n in first_rows["flaw"].value_counts().items()},
        data=step,
        diagnosis=Diagnosis(step, precision, is_alone),
        repeats=Repeats(step, precision) if needs_truth else None,
    )
