"""Finding where failures begin when only the final answers are known: a person marks a sample of them."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from harnesslab.analysis.compose import compose
from harnesslab.analysis.designs.whole_tasks import WholeTasks
from harnesslab.analysis.origins import source_of
from harnesslab.analysis.steps.first_wrong_step import FirstWrongStep, failed_tasks
from harnesslab.data.attempts import Attempts
from harnesslab.data.disk import expanded
from harnesslab.data.values import digest
from harnesslab.errors import InputError, require_count
from harnesslab.files.failure_sheet import MARK, FailedTask, Mark, read_marks, write_failures
from harnesslab.labels.sampling import fingerprint, require_attempts
from harnesslab.stats.arrays import ESCALATED, SILENT
from harnesslab.stats.sample import Precision

Row = Mapping[Any, Any]
Key = tuple[str, int]
"""A task's case and repeat."""
_NOT_RECORDED = "[not recorded]"
_ENDINGS = {SILENT: "silently wrong", ESCALATED: "sent to a person without need"}
_TEXTS = ["input", "output", "expected", "reason", "error"]


def _output_shown(row: Row) -> str:
    if row["skipped"]:
        return "[skipped]"
    remarks = [f"[error: {row['error']}]"] if row["error"] else []
    if row["is_rejected"]:
        remarks.append(f"[rejected: {row['reason']}]" if row["reason"] else "[rejected]")
    return "\n".join(filter(None, [row["output"], *remarks])) or "[no output]"


def _visits_shown(visits: Sequence[Row]) -> str:
    if len(visits) == 1:
        return _output_shown(visits[0])
    return "\n\n".join(f"[visit {row['visit']}]\n{_output_shown(row)}" for row in visits)


def _input_shown(rows: Sequence[Row]) -> str:
    """That of the first step that ran; or failing that, of the earliest that has one."""
    ran = [row for row in rows if not row["skipped"]]
    for row in (row for row in ran if row["input"]):
        is_first = row["step"] == ran[0]["step"]
        return str(row["input"]) if is_first else f"[as “{row['step']}” saw it]\n{row['input']}"
    return _NOT_RECORDED


class _Failures:
    """The whole tasks of some attempts that did not end correct."""

    def __init__(self, attempts: Attempts) -> None:
        require_attempts(attempts)
        if attempts.modes and "end_to_end" not in attempts.modes:
            raise InputError(
                "These attempts hold no whole tasks, so no failure can be followed through the steps. "
                "Measure with end_to_end=True."
            )
        frame = (attempts.only("end_to_end") if attempts.modes else attempts).frame
        self.frame = frame.assign(mode=frame["mode"].fillna("end_to_end"))
        design = compose(Attempts(self.frame)).design
        assert isinstance(design, WholeTasks)
        self.design, self.steps = design, [step.name for step in design.episodes]
        failed = failed_tasks(design.tasks)
        keys = zip(design.sample.cases[design.case[failed]], design.repeat[failed].tolist(), strict=True)
        self.positions: dict[Key, int] = dict(zip(keys, failed.tolist(), strict=True))
        """Each failed task's place among all tasks."""

    def _expected(self, position: int, rows: Sequence[Row]) -> str:
        if self.design.should_escalate[position]:
            return "[it should go to a person]"
        is_result = dict(zip(self.steps, self.design.is_result[:, position], strict=True))
        answers = {row["step"]: row["expected"] for row in rows if is_result[row["step"]] and row["expected"]}
        if len(self.design.results) == 1:
            return str(next(iter(answers.values()), _NOT_RECORDED))
        return "\n".join(f"{step}: {answer}" for step, answer in answers.items()) or _NOT_RECORDED

    def _task(self, key: Key, rows: Sequence[Row]) -> FailedTask:
        """A step's output is that of its last attempt, on each visit."""
        rows = sorted(rows, key=lambda row: (self.steps.index(row["step"]), row["visit"], row["attempt"]))
        last = {(row["step"], row["visit"]): row for row in rows}
        by_step: dict[str, list[Row]] = {}
        for (step, _), row in last.items():
            by_step.setdefault(step, []).append(row)
        position = self.positions[key]
        return FailedTask(
            *key,
            fingerprint=fingerprint(digest([key, sorted([*at, row["output"]] for at, row in last.items())])),
            input=_input_shown(rows),
            outputs={step: _visits_shown(visits) for step, visits in by_step.items()},
            expected=self._expected(position, rows),
            ending=_ENDINGS.get(self.design.endings[position], "failed"),
        )

    def shown(self, keys: Iterable[Key]) -> list[FailedTask]:
        by_task: dict[Key, list[Row]] = {key: [] for key in keys}
        is_chosen = pd.MultiIndex.from_frame(self.frame[["case", "repeat"]]).isin(list(by_task))
        rows = self.frame[is_chosen & ~self.frame["probe"]].fillna(dict.fromkeys(_TEXTS, ""))
        for row in rows.assign(is_rejected=~rows["check_passed"].fillna(True)).to_dict("records"):
            by_task[row["case"], row["repeat"]].append(row)
        return [self._task(key, rows) for key, rows in by_task.items()]

    def of_marks(self, marks: Sequence[Mark]) -> list[FailedTask]:
        """Each mark's task. Refuses marks that were made on other attempts."""
        advice = "Use the attempts as they were, or draw a new sample."
        for mark in marks:
            if mark.failed != len(self.positions):
                raise InputError(
                    f"{mark.where}: this was drawn from other attempts, with {mark.failed:,} failed tasks. "
                    f"Here there are {len(self.positions):,}. {advice}"
                )
            if (mark.case, mark.repeat) not in self.positions:
                raise InputError(
                    f"{mark.where}: this was drawn from other attempts. Here, case {mark.case!r} has no "
                    f"failed task as repeat {mark.repeat}. {advice}"
                )
        tasks = self.shown((mark.case, mark.repeat) for mark in marks)
        for mark, task in zip(marks, tasks, strict=True):
            if mark.fingerprint != task.fingerprint:
                raise InputError(
                    f"{mark.where}: this was drawn from other attempts. Here, case {mark.case!r} has other "
                    f"outputs. {advice}"
                )
        return tasks


def sample_failures(attempts: Attempts, path: str | PathLike[str], tasks: int = 100, seed: int = 0) -> Path:
    """Write a workbook of failed tasks, drawn at random, in which a person marks the first wrong step.

    A task has failed if it was silently wrong, or was sent to a person without need. `first_wrong_step`
    reads the marks. A file that exists is never overwritten.

    Parameters
    ----------
    attempts
        Whole tasks, with a grade for the final output. Of several modes, the rows of `end_to_end` are
        used. A table that states no mode is read as whole tasks.
    tasks
        The most to draw. Each repeat of a case is a task.
    """
    require_count("tasks", tasks, 1)
    require_count("seed", seed, 0)
    failures, file = _Failures(attempts), expanded(path)
    if not failures.positions:
        advice = (
            " Some have no final grade: see hl.labels.sample." if failures.design.tasks.has_unknowns else ""
        )
        raise InputError(f"No task is known to have failed, so there is nothing to mark.{advice}")
    if failures.frame["output"].isna().all():
        raise InputError("These attempts hold no outputs to mark. They need a column `output`.")
    drawn = sorted(failures.positions, key=lambda key: digest([int(seed), "failures", key]))[:tasks]
    with suppress(InputError):
        if (
            file.is_file()
            and [(task.case, task.repeat) for task in failures.of_marks(read_marks(file))] == drawn
        ):
            return file  # The cell was run again, and the file may have marks by now.
    return write_failures(file, failures.steps, failures.shown(drawn), len(failures.positions))


def first_wrong_step(attempts: Attempts, path: str | PathLike[str], *, level: float = 0.95) -> FirstWrongStep:
    """Each step's share of the failures, from the marks in a workbook of `sample_failures`.

    Marking may stop anywhere. “Cannot tell”, a task that was left blank on the way, and a task with no
    known ending are unknown: the values leave them out, and the limits allow for any answer. Where a
    failure began is not what a fix would gain, since a later step may fail as well.

    Parameters
    ----------
    attempts
        Those that the sample was drawn from.
    path
        The workbook, or a copy that was saved as CSV.
    level
        The intervals' coverage.
    """
    failures, marks = _Failures(attempts), read_marks(expanded(path))
    tasks = failures.of_marks(marks)
    reached = max((n for n, mark in enumerate(marks, start=1) if mark.text), default=0)
    if not reached:
        raise InputError(f"{path}: no task is marked yet, under “{MARK}”.")
    steps: dict[int, str | None] = {}
    for mark, task in zip(marks[:reached], tasks, strict=False):
        step = steps[failures.positions[task.case, task.repeat]] = mark.step_among(failures.steps)
        if step is not None and step not in task.outputs:
            raise InputError(f"{mark.where}: {step!r} is marked, but this task did not run it.")
    return FirstWrongStep(
        failures.steps,
        failures.design.tasks,
        steps,
        left_blank=sum(not mark.text for mark in marks[:reached]),
        origin=source_of(*failures.design.measured),
        precision=Precision(level),
    )
