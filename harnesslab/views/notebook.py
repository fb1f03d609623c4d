"""Each kind of result as one line, as text and as notebook HTML."""

from typing import TYPE_CHECKING

from harnesslab.stats.estimate import Estimate
from harnesslab.stats.step import StepResult
from harnesslab.stats.task import Task
from harnesslab.views import text
from harnesslab.views.numbers import full

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Result = Estimate | StepResult | Task


def as_line(result: Result) -> str:
    match result:
        case Task():
            sources = ", ".join(origin.source for origin in result.origins)
            errors = f"; {result.errors} errors" * bool(result.errors)
            return f"Task(correct {full(result.correct)}{errors}; {sources})"
        case StepResult():
            return f"StepResult({result.name!r}, accuracy {full(result.accuracy)}; {result.errors} errors)"
        case Estimate():
            return full(result)


def as_text(result: Result) -> str:
    match result:
        case Task():
            return text.page(text.task_lines(result))
        case StepResult():
            return text.page(text.step_lines(result))
        case Estimate():
            return full(result)


def as_html(result: Result) -> str:
    from harnesslab.views.pages import render

    return render("notebook.html", result=result, kind=type(result).__name__)


def losses(task: Task) -> "Figure":
    from harnesslab.views import plots

    return plots.losses(task)
