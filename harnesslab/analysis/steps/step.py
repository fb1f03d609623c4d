"""One step's results, and what is said about them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from harnesslab.analysis.kinds import sheets
from harnesslab.analysis.kinds.confusion import Confusion
from harnesslab.analysis.kinds.mistakes import COLUMNS, Mistakes
from harnesslab.analysis.origins import Origin, source_of
from harnesslab.analysis.steps.assumed import Assumed
from harnesslab.analysis.steps.diagnosis import Diagnosis
from harnesslab.analysis.steps.repeats import Repeats
from harnesslab.analysis.steps.retry_tests import Basis
from harnesslab.stats.change import Change
from harnesslab.stats.difference import Conclusion
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.estimate import Estimate, as_dict
from harnesslab.stats.quantities import OUTCOMES
from harnesslab.views.formats import dollars, full, joined, percent, plural
from harnesslab.views.sheet import Cell, Displayed, Sheet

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
_HEADINGS = {
    "accuracy": ("accuracy", "Right first time"),
    "recall": ("recall", "Mistakes caught"),
    "false_alarm": ("false alarms", "Right but rejected"),
    "retry_accuracy": ("retry accuracy", "Fixed by a retry"),
    "correct": ("ends correct", "After any retries"),
}
HEADINGS = {rate: f"{name.capitalize()}\n{meaning.lower()}" for rate, (name, meaning) in _HEADINGS.items()}
_REJECTERS = {"exception": "an exception", "vote": "a split vote", "handoff": "a hand-off"}
_CHANGES = {
    "accuracy": "accuracy {}",
    "errors_removed": "{} of its errors removed",
    "recall": "recall {}",
    "misses_caught": "{} of its misses caught",
    "false_alarm": "false alarms {}",
    "retry_accuracy": "retry accuracy {}",
    "fallback": "a fallback of accuracy {}",
}


class Fates(NamedTuple):
    """What becomes of a step's mistakes."""

    survived: Estimate | None = None
    caught_later: Estimate | None = None
    delivered: Estimate | None = None
    impact: Estimate | None = None


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class StepResult(Displayed):
    """A step's rates, each an `Estimate`, or None where it was not measured.

    They cover the cases that reach the step on the right route, and that it should not hand to a person.

    Attributes
    ----------
    reached, is_conditional
        The share of tasks that run it, and whether some go on without it.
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
    survived, caught_later, delivered
        In whole tasks, the shares of its own accepted mistakes whose task ended correct, went to a person,
        and ended silently wrong.
    impact
        The gain in correct tasks if the step were always right, from its patched reruns. Whole tasks with no
        reruns give only an association, and steps alone a range from the best case to the product.
    rejections, flaws
        Counts of first attempts, by what rejected them and by what was amiss with the reply.
    mistakes
        Its wrong first attempts, a row for each `kind`, with their `count`, an `example` and the `group`.
    by_field
        For outputs that are records, the first attempts in which each field is right.
    confusion
        For outputs that are labels, which was taken for which, with each one's precision and recall.
    crashes
        Counts of the attempts that raised an exception, by its type.
    repeated_calls
        For each first attempt that asked the model again by itself, how often it did.
    is_code
        Whether its first attempts are known to have made no metered model call.
    diagnosis
        Whether retries work, why not, and what to do. None for an assumed step.
    repeats
        How the same case fares from one episode to the next. None for an assumed or ungraded step.
    change
        In a what-if, what was changed about this step.
    """

    name: str
    data: Episodes | Assumed
    has_check: bool
    _reached: Callable[[], Estimate] = lambda: Estimate.exact(1.0)
    _fates: Callable[[], Fates] = Fates
    is_conditional: bool = False
    left_out: Sequence[str] = ()
    """Sentences on the episodes that are in the task's figures, and not in these rates."""
    cases: int = 0
    episodes: int = 0
    errors: int = 0
    accuracy: Estimate | None = None
    recall: Estimate | None = None
    false_alarm: Estimate | None = None
    check_recall: Estimate | None = None
    pass_rate: Estimate | None = None
    retry_accuracy: Estimate | None = None
    retry_pass_rate: Estimate | None = None
    blind_accuracy: Estimate | None = None
    correct: Estimate | None = None
    silent_wrong: Estimate | None = None
    escalated: Estimate | None = None
    rejections: Mapping[str, int] = field(default_factory=dict)
    flaws: Mapping[str, int] = field(default_factory=dict)
    crashes: Mapping[str, int] = field(default_factory=dict)
    repeated_calls: Sequence[int] = ()
    is_code: bool = False
    diagnosis: Diagnosis | None = None
    repeats: Repeats | None = None
    change: Change | None = None

    @cached_property
    def reached(self) -> Estimate:
        return self._reached()

    @cached_property
    def fates(self) -> Fates:
        return self._fates()

    @property
    def survived(self) -> Estimate | None:
        return self.fates.survived

    @property
    def caught_later(self) -> Estimate | None:
        return self.fates.caught_later

    @property
    def delivered(self) -> Estimate | None:
        return self.fates.delivered

    @property
    def impact(self) -> Estimate | None:
        return self.fates.impact

    @property
    def kinds(self) -> Mistakes | None:
        """What `mistakes`, `by_field` and `confusion` come from. None where there are no graded attempts."""
        return self.diagnosis.mistakes if self.diagnosis and self.accuracy else None

    @property
    def mistakes(self) -> pd.DataFrame:
        return self.kinds.frame if self.kinds else pd.DataFrame(columns=COLUMNS)

    @property
    def by_field(self) -> dict[str, Estimate]:
        return {name: self.kinds.of_field(name) for name in self.kinds.fields} if self.kinds else {}

    @cached_property
    def confusion(self) -> Confusion | None:
        return Confusion.of(self.kinds) if self.kinds else None

    def fields_and_labels(self, *, case_text: bool = True) -> list[Sheet]:
        if not (kinds := self.kinds):
            return []
        tables = sheets.fields_sheets(kinds, case_text=case_text)
        if self.confusion and case_text and kinds.count:
            tables.append(replace(self.confusion.describe(), source=""))
        return tables

    def how_it_fails(self) -> list[Sheet]:
        """Its kinds of mistake, its fields and its labels, as far as it has any."""
        by_kind = [sheets.kinds_sheet(self.kinds)] if self.kinds and self.kinds.are_known else []
        return by_kind + self.fields_and_labels()

    @property
    def retry_verdict(self) -> Conclusion | None:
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
            **({"reached": self.reached.to_dict()} if self.is_conditional else {}),
            "pass_hat_k": {str(k): chance.to_dict() for k, chance in self.pass_hat_k.items()},
            "pass_at_k": {str(k): chance.to_dict() for k, chance in self.pass_at_k.items()},
            "mistakes": self.kinds and self.kinds.by_group,
            "diagnosis": self.diagnosis and self.diagnosis.to_dict(),
            "repeats": self.repeats and self.repeats.to_dict(),
        }

    @property
    def heading(self) -> str:
        """Its name, and on a second line its size."""
        facts = ["assumed" if isinstance(self.data, Assumed) else plural(self.cases, "case")]
        if self.errors:
            facts.append(f"{self.errors:,} unknown")
        if self.is_conditional and self.reached.value is not None:
            facts.append(f"in {percent(self.reached.value)} of tasks")
        return f"{self.name}\n{', '.join(facts)}"

    def on_rejections(self) -> list[str]:
        remarks = []
        only_hands_off = (
            isinstance(self.data, Episodes) and self.data.is_watched and "check" not in self.rejections
        )
        if self.pass_rate and not (self.accuracy or only_hands_off):
            again = f" Retries that pass: {full(self.retry_pass_rate)}." if self.retry_pass_rate else ""
            remarks.append(f"First attempts that pass the check: {full(self.pass_rate)}.{again}")
        if set(self.rejections) == {"handoff"}:
            remarks.append(f"It handed off {plural(self.rejections['handoff'], 'task')} without need.")
        elif set(self.rejections) - {"check"}:
            by = ", ".join(
                f"{count:,} by {_REJECTERS.get(name, f'the {name}')}"
                for name, count in self.rejections.items()
            )
            remarks.append(
                f"Rejected first attempts: {by}. The check's own recall: {full(self.check_recall)}."
            )
        if self.repeated_calls:
            remarks.append(
                f"In {len(self.repeated_calls):,} of {self.episodes:,} first attempts it asked the model "
                f"again by itself, with {plural(sum(self.repeated_calls), 'repeated call')}. If those are a "
                "library's retries, its accuracy is that after them: name the validator as a check in "
                "hl.observe."
            )
        if self.flaws:
            remarks.append(f"First replies: {', '.join(f'{n:,} {flaw}' for flaw, n in self.flaws.items())}.")
        return remarks

    def on_repeats(self) -> list[str]:
        return self.repeats.sentences() if self.repeats and self.episodes > self.cases else []

    def remarks(self) -> list[str]:
        """What the table of rates leaves out."""
        remarks = [*self.left_out, *self.on_rejections()]
        if self.kinds and set(self.kinds.by_group) - {"other"}:
            remarks.append(sheets.summary(self.kinds))
        if self.retry_verdict in ("worse", "better"):
            remarks.append(f"Retries do {self.retry_verdict} than first attempts.")
            if self.retry_basis == "pass rate":
                rate = full(self.retry_pass_rate)
                remarks.append(f"Some have no grade, so this goes by how often they pass the check: {rate}.")
        if self.diagnosis and self.diagnosis.findings:
            remarks.append(self.diagnosis.advice())
        elif self.blind_accuracy:
            remarks.append(f"Fixed when asked again without feedback: {full(self.blind_accuracy)}.")
        return remarks + self.on_repeats()

    @property
    def source(self) -> str:
        replies = source_of(self.data) if isinstance(self.data, Episodes) else Origin("assumed").sentence
        return joined(what_if_sentence({self.name: self.change} if self.change else {}), replies)

    def rate_lines(self) -> list[str]:
        is_assumed = isinstance(self.data, Assumed)
        failed = isinstance(self.data, Episodes) and self.data.attempts.errored.any()
        unknown = plural(self.errors, "error") if failed or not self.errors else f"{self.errors:,} unknown"
        facts = (
            ["assumed"]
            if is_assumed
            else [plural(self.cases, "case"), plural(self.episodes, "episode"), unknown]
        )
        if not self.has_check:
            facts.append("no check")
        if self.cases and not self.accuracy:
            facts.append("not graded")
        lines = [f"{self.name}: {', '.join(facts)}"]
        if self.is_conditional:
            lines.append(f"  {'reached':<18}{full(self.reached)}")
        if self.accuracy:
            shown = _HEADINGS if self.has_check else ("accuracy", "correct")
            lines += [f"  {_HEADINGS[name][0]:<18}{full(getattr(self, name))}" for name in shown]
        chances = [
            "?" if each.value is None else percent(each.value, 1) for each in self.pass_hat_k.values()
        ][:10]
        if len(chances) > 1:
            lines.append(f"  {f'pass^1..{len(chances)}':<18}{', '.join(chances)}")
        return lines + [f"  {remark}" for remark in self.remarks()]

    def lines(self) -> list[str]:
        return [*self.rate_lines(), self.source]

    def describe(self) -> Sheet:
        return replace(rates_table([self], self.source), more=self.how_it_fails())

    def __repr__(self) -> str:
        return f"StepResult({self.name!r}, accuracy {full(self.accuracy)}; {self.errors} errors)"


def rates_table(steps: Sequence[StepResult], source: str = "") -> Sheet:
    rows: dict[str, list[Cell]] = {}
    for step in steps:
        check: list[Cell] = [step.recall, step.false_alarm, step.retry_accuracy]
        rows[step.heading] = [
            step.accuracy or ("not graded" if step.cases else "no case"),
            *(check if step.has_check else ["no check", "", ""]),
            step.correct,
        ]
    notes = [f"{step.name}: {' '.join(remarks)}" for step in steps if (remarks := step.remarks())]
    return Sheet("", source, ["Step", *HEADINGS.values()], rows, notes)


def _changed(name: str, value: float) -> str:
    if name == "retries":
        return f"retries {value}"
    if name == "fallback_cost":
        return f"at {dollars(value)}"
    return "no fallback" if value is False else _CHANGES[name].format(percent(value, 1).replace(".0%", "%"))


def what_if_sentence(changes: Mapping[str, Change]) -> str:
    steps = [
        f"“{name}” with {', '.join(_changed(*item) for item in change.to_dict().items())}"
        for name, change in changes.items()
    ]
    return f"A what-if, not a measurement: {'; '.join(steps)}." if steps else ""
