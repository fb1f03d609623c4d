"""Refusing a share of 0% or 100% that comes from a check or grader which is understood on one side only."""

from collections.abc import Sequence

from harnesslab.errors import InputError
from harnesslab.graders.judge import UnclearReply
from harnesslab.harness.attempt import UNGRADED
from harnesslab.harness.step import Step
from harnesslab.harness.verdict import NotAVerdict
from harnesslab.running.rows import Row


def require_both_verdicts(step: Step, rows: Sequence[Row]) -> None:
    checked = [row["check_passed"] for row in rows if row["rejected_by"] in (None, "check")]
    graded = [row["correct"] for row in rows if not row["flaw"] and row["rejected_by"] not in UNGRADED]
    for role, results in (("check", checked), ("grader", graded)):
        verdicts = [result for result in results if result is not None]
        if len(set(verdicts)) != 1:
            continue
        others = f"the other outputs all {'pass' if verdicts[0] else 'fail'}, so their share would mislead"
        if returned := _errors(rows, role, NotAVerdict):
            raise InputError(
                f"Step {step.name!r}: its {role} gave no verdict on {len(returned):,} of its calls, and "
                f"{others}. In one, {returned[0]}. Make it return True or False in every branch."
            )
        if len(unclear := _errors(rows, role, UnclearReply)) > len(verdicts):
            raise InputError(
                f"Step {step.name!r}: {len(unclear):,} of its judge's replies have no verdict, and {others}. "
                f"In one, {unclear[0]}. Give the Judge a model that follows its instructions, or more "
                "max_tokens."
            )


def _errors(rows: Sequence[Row], role: str, kind: type[Exception]) -> list[str]:
    """The messages with which the check or the grader raised that exception."""
    prefix = f"{role} crashed: {kind.__name__}: "
    return [row["error"].removeprefix(prefix) for row in rows if (row["error"] or "").startswith(prefix)]
