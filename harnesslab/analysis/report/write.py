"""Writing the report: one file that needs no network and no knowledge of statistics."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from harnesslab.analysis.compare.comparison import Comparison
from harnesslab.analysis.compare.contest import Contest
from harnesslab.analysis.compare.validate import Validation
from harnesslab.analysis.compare.variants import composed_alike
from harnesslab.analysis.compose import Parts
from harnesslab.analysis.report.headline import headline
from harnesslab.analysis.report.sections import sections
from harnesslab.analysis.report.subject import Subject
from harnesslab.analysis.report.word import word
from harnesslab.analysis.task import Task
from harnesslab.errors import InputError, require_count, require_share
from harnesslab.views.html import render, write_page


def _face(task: Task) -> list[object]:
    return [task.cases, task.correct.value, *(step.name for step in task.steps)]


def report(
    task: Task,
    path: str | PathLike[str],
    *,
    target: float | None = None,
    volume: int = 1000,
    title: str = "Reliability report",
    validation: Validation | None = None,
    baseline: Parts | Task | None = None,
    comparisons: Mapping[str, Comparison | Contest] | None = None,
    case_text: bool = True,
    parameters: Mapping[str, Any] | None = None,
) -> Path:
    """Write a task's report as self-contained HTML, or for a path in .docx as Word. Returns the path.

    Parameters
    ----------
    target
        The share of tasks that must end correct, such as 0.98.
    volume
        The number of tasks that outcomes are counted in, such as a day's.
    validation
        From `validate`, where the task is either its prediction or its whole runs.
    baseline
        An earlier task, or its attempts, to show the change since.
    comparisons
        Results of `compare`, by the heading that each gets.
    case_text
        False leaves out the cases' texts, ids and tags, and the prompts.
    parameters
        Whatever else the reader needs to repeat the run, as JSON values.
    """
    if not isinstance(task, Task):
        raise InputError("report takes a task: pass the attempts to hl.compose first.")
    require_goal(target, volume)
    if not isinstance(validation, Validation | None):
        raise InputError("validation takes the result of hl.validate(steps, whole).")
    if validation and not (
        _face(task) == _face(validation.observed)
        or _face(task.predicted or task) == _face(validation.predicted)
    ):
        raise InputError("The task is neither the prediction nor the whole runs of this validation.")
    comparisons = {} if comparisons is None else comparisons
    if not isinstance(comparisons, Mapping) or not all(
        isinstance(result, Comparison | Contest) for result in comparisons.values()
    ):
        raise InputError('comparisons takes headings and results, as in {"A new prompt": hl.compare(a, b)}.')
    if (suffix := Path(path).suffix.lower()) in (".pdf", ".doc"):
        raise InputError(f"{path}: a report is .html or .docx. For a PDF, print the HTML from a browser.")
    change = None if baseline is None else Comparison.of(*composed_alike(baseline, task))
    subject = Subject(
        task, title, target, volume, validation, change, comparisons, case_text, parameters or {}
    )
    if suffix == ".docx":
        return write_page(path, word(subject, headline(subject), sections(subject)))
    page = render(
        "report.html",
        title=title,
        volume=volume,
        headline=headline(subject),
        task=task.flow,
        so_far=task.so_far,
        has_ranges=bool(task.cases),
        sections=sections(subject),
    )
    return write_page(path, page)


def require_goal(target: float | None, volume: int) -> None:
    require_count("volume", volume, 1)
    if target is not None:
        require_share("target", target)
