"""Each kind of result as one line, as text and as notebook HTML."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from harnesslab.analysis.cases.correlation import Correlation
from harnesslab.analysis.cases.tags import Slices
from harnesslab.analysis.compare.comparison import Comparison
from harnesslab.analysis.compare.contest import Contest
from harnesslab.analysis.compare.gate import Gate
from harnesslab.analysis.compare.validate import Validation
from harnesslab.analysis.fixes.break_even import BreakEven
from harnesslab.analysis.fixes.ranking import Ranking
from harnesslab.analysis.steps.blind_spots import BlindSpots
from harnesslab.analysis.steps.check_trial import CheckTrial, Scored
from harnesslab.analysis.steps.curve import Curve
from harnesslab.analysis.steps.diagnosis import Diagnosis
from harnesslab.analysis.steps.judges import Agreement
from harnesslab.analysis.steps.repeats import Repeats
from harnesslab.analysis.steps.step import StepResult
from harnesslab.analysis.task import Task
from harnesslab.data.attempts import Attempts
from harnesslab.golden.findings import Health
from harnesslab.plan.allocation import NextCalls
from harnesslab.plan.frontier import Frontier
from harnesslab.plan.targets import Nines
from harnesslab.stats.display import Displayed
from harnesslab.stats.estimate import Estimate
from harnesslab.views import (
    checks,
    comparison,
    fixes,
    gate,
    origins,
    planning,
    retries,
    sheet,
    slices,
    text,
    truth,
    validation,
)
from harnesslab.views.numbers import full

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from harnesslab.views.browser import Browser
    from harnesslab.views.explorer import Explorer


@dataclass(frozen=True, repr=False, eq=False)
class Table(Displayed):
    """The outcomes and calls of several tasks, by name."""

    tasks: Mapping[str, Task]


_SHEETS: dict[type, Callable[[Any], sheet.Sheet]] = {
    Comparison: comparison.of_comparison,
    Contest: comparison.of_contest,
    Health: truth.of_health,
    Agreement: lambda result: truth.of_agreements([result]),
    Gate: gate.of_gate,
    Ranking: fixes.of_ranking,
    BreakEven: fixes.of_break_even,
    Frontier: fixes.of_frontier,
    CheckTrial: checks.of_trial,
    Scored: checks.of_scored,
    BlindSpots: checks.of_blind_spots,
    Diagnosis: retries.of_diagnosis,
    Repeats: retries.of_repeats,
    Slices: slices.of_tags,
    Correlation: slices.of_correlation,
    Nines: planning.of_nines,
    NextCalls: planning.of_next_calls,
    Table: lambda table: comparison.of_tasks(table.tasks),
}


def as_line(result: Displayed) -> str:
    match result:
        case Task():
            sources = ", ".join(
                ["what-if"] * bool(result.base) + [origin.source for origin in result.origins]
            )
            errors = f"; {result.errors} errors" * bool(result.errors)
            return f"Task(correct {full(result.correct)}{errors}; {sources})"
        case Validation():
            return f"Validation({result.verdict}: correct {full(result.difference.correct)})"
        case Comparison():
            return f"Comparison({result.verdict}: correct {full(result.correct)})"
        case StepResult():
            return f"StepResult({result.name!r}, accuracy {full(result.accuracy)}; {result.errors} errors)"
        case _:
            return as_text(result)


def as_text(result: Displayed) -> str:
    match result:
        case Task():
            return text.page(text.task_lines(result))
        case Validation():
            return text.page(validation.lines(result))
        case StepResult():
            return text.page([*text.step_lines(result), origins.step_source(result)])
        case Estimate():
            return full(result)
        case _:
            return text.page(_SHEETS[type(result)](result).lines())


def as_html(result: Displayed) -> str:
    from harnesslab.views.pages import render

    shown = _SHEETS[type(result)](result) if type(result) in _SHEETS else result
    return render("notebook.html", result=shown, kind=type(shown).__name__)


def losses(task: Task) -> "Figure":
    from harnesslab.views import plots

    return plots.losses(task)


def retry_curve(curve: Curve, more: int) -> "Figure":
    from harnesslab.views import plots

    return plots.retry_curve(curve, more)


def side_by_side(tasks: Mapping[str, Task]) -> "Figure":
    """A chart of the three outcomes of several tasks, by name."""
    from harnesslab.views import plots

    return plots.side_by_side(tasks)


def fix_chart(result: Ranking | BreakEven | Frontier) -> "Figure":
    from harnesslab.views import fix_plots

    if isinstance(result, Ranking):
        return fix_plots.gains(result)
    return fix_plots.break_even(result) if isinstance(result, BreakEven) else fix_plots.frontier(result)


def explorer(task: Task) -> "Explorer":
    from harnesslab.views.explorer import Explorer

    return Explorer(task)


def browser(task: Task, attempts: Attempts) -> "Browser":
    from harnesslab.views.browser import Browser

    return Browser(task, attempts)
