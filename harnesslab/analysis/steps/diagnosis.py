"""The tests of a step's retries as advice, with its evidence."""

from functools import cached_property
from typing import Any

from harnesslab.analysis.origins import source_of
from harnesslab.analysis.steps.curve import Curve
from harnesslab.analysis.steps.retry_tests import Contrast, Finding, RetryTests
from harnesslab.stats.estimate import as_dict
from harnesslab.views import charts
from harnesslab.views.formats import full, listed, p_value, plural, span
from harnesslab.views.sheet import Cell, Displayed, Sheet

_ANSWERS = {"worse": "yes, worse", "better": "yes, better", "cannot_tell": "cannot tell"}


def _beside_first(contrast: Contrast) -> str:
    verb = "are right" if contrast.basis == "accuracy" else "pass the check"
    second, first = (
        span(rate) if rate.value is None else full(rate) for rate in (contrast.second, contrast.first)
    )
    return f"{second} {verb}, against {first} of first attempts"


class Diagnosis(Displayed, RetryTests):
    """Whether a step's retries work, why not, and what to do. `verdict` is the short answer."""

    @cached_property
    def curve(self) -> Curve:
        """Success against the number of attempts."""
        return Curve(self.step, self.precision)

    def plot(self, more: int = 3) -> "charts.Chart":
        """Success against attempts: observed, as independence predicts, and a bracket for `more` of them."""
        return self.curve.plot(more)

    @property
    def _remedy(self) -> str:
        """What sets the step's retry apart from a blind one."""
        return "fallback" if self.step.arm == "fallback" else "feedback"

    def _on_form(self) -> str:
        assert self.form
        (count, total), mistakes = self.faults_of_form, self.mistakes
        right = mistakes.by_group.get("form", 0)
        action = (
            "Its replies keep failing before they can be graded, so it is not known whether their answers "
            "are right. Read some of them, then constrain the form or raise max_tokens."
        )
        if right and 2 * right >= mistakes.count:
            action = (
                f"The form is at fault: {right:,} of {plural(mistakes.count, 'mistake')} are right apart "
                "from it. Constrain it with structured output or examples, or read the answer with `parse`."
            )
        return (
            f"{action} Of {plural(total, 'failed attempt')} that were asked again unchanged, {count:,} had "
            f"the wrong form or were cut off. On that second try, {_beside_first(self.form)}."
        )

    def _advice_on(self, finding: Finding, with_ids: bool) -> str:
        if finding == "wrong_form":
            return self._on_form()
        if finding == "hard_inputs":
            assert self.blind
            action = "Some inputs are hard: fix their data, or send such cases to a person."
            if not self.is_alone:
                action = (
                    "Some inputs are hard, or an earlier step spoiled them: "
                    "measure the step alone to see which."
                )
            named = f" Never right: {listed(self.hard_cases)}." if with_ids and self.hard_cases else ""
            evidence = f"Of failed attempts that are asked again unchanged, {_beside_first(self.blind)}."
            aside = " That leaves out faults of form." if self.faults_of_form[0] else ""
            return f"{action} {evidence}{aside}{named}"
        fork, remedy = self.fork, self._remedy
        assert fork
        verb = {"accuracy": "was right", "success": "was right and accepted"}.get(
            fork.basis, "passed the check"
        )
        evidence = (
            f"After {plural(fork.pairs, 'failed attempt')}, only the retry with the {remedy} {verb} "
            f"{plural(fork.retry_only, 'time')}, and only the blind one {plural(fork.blind_only, 'time')}."
        )
        if finding == "feedback_helps":
            return f"The {remedy} helps: keep it. {evidence}"
        cause = (
            "The model repeats its mistake"
            if remedy == "feedback"
            else "The fallback is worse than asking again"
        )
        return f'{cause}: retry blind, with retry="blind". {evidence}'

    def advice(self, *, with_ids: bool = True) -> str:
        if self.findings:
            return " ".join(self._advice_on(finding, with_ids) for finding in self.findings)
        if not (contrast := self.retry or self.form or self.blind):
            wrong = self.step.first.right == 0
            if self.step.has_check and wrong.any() and (self.step.first.passed[wrong] == 1).all():
                mistakes = plural(int(wrong.sum()), "mistake")
                return f"The data cannot tell yet: the check caught none of {mistakes}, so none was retried."
            return "The data cannot tell yet: no mistake was followed by a second attempt with a verdict."
        question = "whether retries do as well as first attempts"
        if self.retry_verdict in ("worse", "better"):
            question = f"why retries do {self.retry_verdict}"
        was_blind = self.blind or self.faults_of_form[1]
        needed = "More failing cases would tell." if was_blind else "Measure with blind=True to learn more."
        return (
            f"The data cannot tell yet {question}. Of the second attempts on "
            f"{plural(contrast.cases, 'failing case')}, {_beside_first(contrast)}. {needed}"
        )

    def describe(self) -> Sheet:
        rows: dict[str, list[Cell]] = {}
        notes = []
        if retry := self.retry:
            answer = _ANSWERS[self.retry_verdict or "cannot_tell"]
            rows["Do retries differ from first attempts?"] = [
                retry.second,
                retry.first,
                full(retry.difference),
                answer,
            ]
        questions: dict[Finding, tuple[Contrast | None, str]] = {
            "wrong_form": (self.form, "Do failures, mostly of form, come back when asked again blind?"),
            "hard_inputs": (self.blind, "Do failed cases stay hard when asked again blind?"),
        }
        for name, (test, question) in questions.items():
            if test:
                answer = "yes" if name in self.findings else "cannot tell"
                rows[question] = [test.second, test.first, p_value(self.p_values[name]), answer]
        if self.blind and self.faults_of_form[0]:
            notes.append("The question of hard cases leaves out the attempts with a fault of form.")
        if (blind := self.form or self.blind) and self.uses_repeats:
            notes.append("There were no blind retries, so each case's next repeat stands in for one.")
        if fork := self.fork:
            finding: Finding = "feedback_helps" if fork.helps else "repeats_mistake"
            effect = "it helps" if fork.helps else "it hurts"
            counts = f"{fork.retry_only:,} only with it, {fork.blind_only:,} only without"
            evidence = f"{counts}; {p_value(self.p_values[finding])}"
            answer = effect if finding in self.findings else "cannot tell"
            rows[f"Does the {self._remedy} help or hurt?"] = ["", "", evidence, answer]
        if any(test and test.basis == "pass rate" for test in (retry, blind, self.blind, fork)):
            notes.append(
                "Where second attempts lack grades, this goes by whether they pass the check. "
                "A retry can pass and still be wrong."
            )
        columns = ["Question", "Second attempts", "First attempts", "Evidence", "Answer"]
        return Sheet(f"{self.step.name}: {self.advice()}", source_of(self.step), columns, rows, notes)

    def to_dict(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "findings": self.findings,
            "retry_minus_first": as_dict(self.retry.difference if self.retry else None),
            "hard_inputs_p": self.hard_inputs_p,
            "fork": self.fork and vars(self.fork).copy(),
            "hard_cases": len(self.hard_cases),
        }
