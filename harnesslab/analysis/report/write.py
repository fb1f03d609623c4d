"""Writing the report: one file that needs no network and no knowledge of statistics."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from harnesslab.analysis.compare.comparison import Comparison
from harnesslab.analysis.compare.contest import Contest
from harnesslab.analysis.compare.validate import Validation
from harnesslab.analysis.compare.variants import composed_alike
from harnesslab.analysis.compose import Parts
from harnesslab.analysis.report.flow import Drawing
from harnesslab.analysis.report.headline import headline
from harnesslab.analysis.report.sections import sections
from harnesslab.analysis.report.subject import Improved, Subject
from harnesslab.analysis.report.word import word
from harnesslab.analysis.task import Task
from harnesslab.errors import InputError, require_count, require_known, require_share
from harnesslab.stats.costs import Costs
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
    description: str | None = None,
    silent_cost: float | None = None,
    escalation_cost: float | None = None,
    improvement: Improved | None = None,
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
    description
        What the pipeline does. The default is the one that it was measured with.
    silent_cost, escalation_cost
        Dollars for a silently wrong task, and for one that is sent to a person. With these, the report
        gives the total cost, and judges fixes and comparisons by what they save.
    improvement
        The result of `improve`, where the task is from before it. Its fix takes the assumed ones' place.
    validation
        From `validate`, where the task is either its prediction or its whole runs.
    baseline
        An earlier task, or its attempts, to show the change since.
    comparisons
        Results of `compare`, by the heading that each gets.
    case_text
        False leaves out the cases' texts, ids and tags, the prompts and the steps' descriptions.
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
    if not isinstance(improvement, Improved | None):
        raise InputError("improvement takes the result of hl.improve(pipeline, golden).")
    for fix in improvement.fixes if improvement else ():
        require_known("step", fix.step, task.parts)
    costs, change = Costs.of(silent_cost, escalation_cost), None
    if baseline is not None:
        before, after = composed_alike(baseline, task)
        change = Comparison.of(before, after, costs)
    subject = Subject(
        task=task,
        title=title,
        given_description=description,
        target=target,
        volume=volume,
        costs=costs,
        validation=validation,
        baseline=change,
        comparisons={heading: _priced(result, costs) for heading, result in comparisons.items()},
        improvement=improvement,
        case_text=case_text,
        parameters=parameters or {},
    )
    if suffix == ".docx":
        return write_page(path, word(subject, headline(subject), sections(subject)))
    drawing = Drawing(subject)
    page = render(
        "report.html",
        title=title,
        description=subject.description,
        volume=volume,
        headline=headline(subject),
        task=task.flow,
        stages=drawing.stages,
        axis=drawing.axis,
        sections=sections(subject),
    )
    return write_page(path, page)


def _priced(result: Comparison | Contest, costs: Costs | None) -> Comparison | Contest:
    """Judged by the report's costs, unless it has its own."""
    if result.costs or not costs:
        return result
    return result.priced(costs) if isinstance(result, Contest) else replace(result, costs=costs)


def require_goal(
    target: float | None, volume: int, silent_cost: float | None = None, escalation_cost: float | None = None
) -> None:
    """Refuse bad options of the report before anything is spent."""
    Costs.of(silent_cost, escalation_cost)
    require_count("volume", volume, 1)
    if target is not None:
        require_share("target", target)
