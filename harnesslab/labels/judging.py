"""A judge's verdicts on outputs that were logged."""

from collections.abc import Mapping
from typing import Any

from harnesslab.data.attempts import Attempts
from harnesslab.data.cases import Case, inputs_from
from harnesslab.errors import InputError, RunStopped
from harnesslab.graders.common import needs_answer
from harnesslab.graders.judge import judges_in
from harnesslab.harness.step import Step
from harnesslab.harness.verdict import Grader
from harnesslab.labels.sampling import Steps, in_one_mode, unlabelled, with_inputs
from harnesslab.running.measure import measure

_OUTPUT = "(logged output)"


def _logged(inputs: Mapping[str, Any]) -> Any:
    return inputs[_OUTPUT]


def _id_of(row: Mapping[Any, Any]) -> str:
    """It is part of the key of the judge's reply, so a first visit adds nothing."""
    names = ["case", "step", "repeat", "attempt"]
    if row["visit"] > 1:
        names.append("visit")
    return "/".join(str(row[name]) for name in names)


def judge(attempts: Attempts, by: Grader, *, steps: Steps = None, **options: Any) -> Attempts:
    """The attempts with the judge's verdict on each output that has no grade. No step is run again.

    The `options` are those of `measure`, such as `model`, `store` and `max_cost`. Of several modes, only the
    rows of the steps alone are judged and returned, or else those of the whole tasks.
    """
    if not any(judges_in(by)):
        raise InputError(
            "judge takes the attempts and an hl.graders.Judge, or a grader that has one as a part."
        )
    attempts = in_one_mode(attempts)
    is_open, frame = unlabelled(attempts, steps), attempts.frame.copy()
    rows = with_inputs(frame)[is_open]
    if needs_answer(by) and rows["expected"].isna().any():
        raise InputError("This grader needs {expected}, and some of these attempts have no such answer.")
    rows = rows.fillna({"input": "", "output": "", "expected": ""})
    cases = [
        Case(
            _id_of(row),
            {"input": row["input"], **inputs_from(row["input"]), _OUTPUT: row["output"]},
            row["expected"] or None,
        )
        for row in rows.to_dict("records")
    ]
    verdicts = measure(Step("logged", _logged, grade=by), cases, **options).frame.set_index("case")
    if verdicts["partial"].any():
        raise RunStopped(
            f"The cap was reached after {len(verdicts):,} of {len(cases):,} outputs. Run again to go on."
        )
    verdicts = verdicts.reindex([case.id for case in cases]).set_axis(rows.index)
    frame.loc[is_open, ["correct", "truth_from", "error"]] = verdicts[["correct", "truth_from", "error"]]
    return Attempts.of(frame)
