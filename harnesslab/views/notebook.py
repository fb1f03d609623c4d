"""Each kind of result as one line, as text and as notebook HTML."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from harnesslab.stats.compare import Comparison
from harnesslab.stats.estimate import Estimate
from harnesslab.stats.step import StepResult
from harnesslab.stats.task import Task
from harnesslab.stats.validate import Validation
from harnesslab.views import comparison, text, validation
from harnesslab.views.numbers import full

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Result = Estimate | StepResult | Task | Validation | Comparison


def as_line(result: Result) -> str:
    match result:
        case Task():
            sources = ", ".join(origin.source for origin in result.origins)
            errors = f"; {result.errors} errors" * bool(result.errors)
            return f"Task(correct {full(result.correct)}{errors}; {sources})"
        case Validation():
            return f"Validation({result.verdict}: correct {full(result.difference.correct)})"
        case Comparison():
            return f"Comparison({result.verdict}: correct {full(result.correct)})"
        case StepResult():
            return f"StepResult({result.name!r}, accuracy {full(result.accuracy)}; {result.errors} errors)"
        case Estimate():
            return full(result)


def as_text(result: Result) -> str:
    match result:
        case Task():
            return text.page(text.task_lines(result))
        case Validation():
            return text.page(validation.lines(result))
        case Comparison():
            return text.page(comparison.lines(result))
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


def side_by_side(tasks: Mapping[str, Task]) -> "Figure":
    """A chart of the three outcomes of several tasks, by name."""
    from harnesslab.views import plots

    return plots.side_by_side(tasks)
