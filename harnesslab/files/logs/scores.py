"""Which score is the truth and which is the check, and the rows that follow from that."""

import operator
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from harnesslab.data import cells
from harnesslab.data.values import fold, spelling
from harnesslab.errors import InputError, choices
from harnesslab.files.logs.entries import Entry, JsonObject, Score
from harnesslab.files.logs.tasks import with_visits

_TESTS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_RULE = re.compile(r"(.+?)\s*(>=|<=|==|>|<)\s*(.+)")


@dataclass(frozen=True)
class ScoreRule:
    """A score's name, and what counts as a pass if its values do not say so.

    Examples
    --------
    >>> ScoreRule.of("toxicity < 0.5").passes("0,2"), ScoreRule.of("tone == polite").passes("Rude")
    (True, False)
    """

    name: str
    test: str | None = None
    bar: str = ""

    @classmethod
    def of(cls, text: str, threshold: float | None = None) -> "ScoreRule":
        match = _RULE.fullmatch(text.strip())
        if match and threshold is not None:
            raise InputError(f"{text!r} has its own threshold. Leave out the other.")
        rule = (
            cls(*match.groups())
            if match
            else cls(text.strip(), None if threshold is None else ">=", str(threshold))
        )
        if rule.test in _TESTS and not re.fullmatch(r"-?\d*[.,]?\d+", rule.bar):
            raise InputError(f"The threshold of {rule.name!r} must be a number, not {rule.bar!r}.")
        return rule

    def passes(self, value: Any, label: Any = None, number: Any = None) -> bool | None:
        if self.test == "==" and _word(self.bar) in {
            _word(held) for held in (value, label, number) if held is not None
        }:
            return True
        if cells.is_unknown(value):
            return None
        if self.test not in _TESTS:
            return False if self.test else cells.as_truth(value)
        value = value if number is None else number
        number = float(value) if isinstance(value, bool) else cells.as_signed(value)
        return bool(_TESTS[self.test](number, float(self.bar.replace(",", "."))))

    def require_a_match(self, verdicts: Iterable[bool | None], values: Iterable[Any]) -> None:
        """A word that no row has is far more often misspelt than a result."""
        if self.test == "==" and not any(verdicts):
            seen = ", ".join(list(dict.fromkeys(str(value)[:40] for value in values))[:10])
            raise InputError(f"{self.name} is never {self.bar!r}. Its values are: {seen}")


def _word(value: Any) -> str | bool | None:
    with suppress(ValueError):
        return fold(value) if cells.is_unknown(value) else cells.as_truth(value)
    return fold(value).removesuffix(".0")


def _verdict(rule: ScoreRule | None, scores: dict[str, Score], case: object) -> tuple[bool | None, Score]:
    name = rule and spelling(rule.name, scores)
    if not rule or not name:
        return None, Score(None)
    score = scores[name]
    try:
        return rule.passes(score.value, score.label, score.number), score
    except ValueError as error:
        raise InputError(f"case {case}: {name} {str(score.value)[:60]!r} {error}") from None


def _place_scores(entries: Sequence[Entry], truth: ScoreRule | None, check: ScoreRule | None) -> set[str]:
    """Give a trace's scores to its last step, where tasks can end at that step. Returns those steps.

    They cannot if other traces go on from it to a new step, and none that stopped there passed.
    """
    go_on = set()
    for _, task in groupby(entries, lambda entry: entry.cells["case"]):
        by_step = {entry.cells.get("step"): entry for entry in task}
        for step, entry in list(by_step.items())[:-1]:
            if _verdict(check, entry.scores, entry.cells["case"])[0] is not False:
                go_on.add(step)
    endings = set()
    for entry in entries:
        verdicts = {_verdict(rule, entry.unplaced, entry.cells["case"])[0] for rule in (truth, check)} - {
            None
        }
        if verdicts and (all(verdicts) or entry.cells["step"] not in go_on):
            endings.add(entry.cells["step"])
    for entry in entries:
        if entry.unplaced and entry.cells["step"] in endings:
            entry.scores, entry.unplaced = entry.unplaced | entry.scores, {}
    return endings


def _mark_results(rows: Sequence[JsonObject], endings: Collection[str]) -> None:
    """A step that has a grade only where it ends the task is no result where the task went on."""
    graded = {row["step"] for row in rows if row["correct"] is not None}
    for _, group in groupby(rows, lambda row: row["case"]):
        task = list(group)
        judged = {task[-1]["step"], *(row["step"] for row in task if row["correct"] is not None)}
        for row in task:
            row["result"] = row["step"] in graded and (row["step"] in judged or row["step"] not in endings)


def rows_of(
    entries: Sequence[Entry],
    truth: ScoreRule | None,
    check: ScoreRule | None,
    *,
    infers: bool,
    named_steps: Collection[str],
) -> list[JsonObject]:
    """If it `infers` the truth, that is the one score that is not the check."""
    names = list(dict.fromkeys(name for entry in entries for name in entry.scores | entry.unplaced))
    for rule in (truth, check):
        if rule and rule.name and not spelling(rule.name, names):
            raise InputError(f"there is no score {rule.name!r}. {choices(rule.name, names)[:-1]}")
    others = [name for name in names if not check or fold(name) != fold(check.name)]
    if truth and not truth.name:
        kinds = ({score.value for name, score in entry.scores.items() if name in others} for entry in entries)
        if len(others) == 2 and others[1] == "success" and all(len(kind) < 2 for kind in kinds):
            others.pop()  # promptfoo's verdict, where it only repeats the one score.
        if len(others) > 1 and infers:
            raise InputError(
                f"there are several scores: {', '.join(others[:30])}. Say which is the truth with "
                "truth= or --truth, which may be 'none'; and any check with check= or --check"
            )
        truth = ScoreRule(others[0], truth.test, truth.bar) if others and infers else None
    unused = [name for name in others if not truth or fold(name) != fold(truth.name)]
    endings = _place_scores(entries, truth, check)
    rows: list[JsonObject] = []
    for entry in entries:
        case = entry.cells["case"]
        (correct, grade), (passed, verdict) = (_verdict(rule, entry.scores, case) for rule in (truth, check))
        is_open = passed is not False and not entry.cells.get("error")
        if is_open and any(_verdict(rule, entry.unplaced, case)[0] is not None for rule in (truth, check)):
            raise InputError(
                f"trace {case} has a score of its own, and ends at {entry.cells['step']!r} where others go "
                "on. To count each trace as one step, use only scores of the whole trace, and name no steps"
            )
        rows.append(
            entry.cells
            | {
                "correct": correct,
                "truth_from": None if correct is None else grade.by,
                "check_passed": passed,
            }
            | {"reason": verdict.reason if passed is False else None}
            | {f"score.{name}": entry.scores[name].value for name in unused if name in entry.scores}
        )
    for rule, column in ((truth, "correct"), (check, "check_passed")):
        if rule and rule.test == "==":
            scores = (_verdict(rule, entry.scores, "")[1] for entry in entries)
            rule.require_a_match(
                (row[column] for row in rows), (score.label or score.value for score in scores)
            )
    if endings and truth:
        _mark_results(rows, endings)
    return with_visits(rows, named_steps) if any(row.get("step") for row in rows) else rows
