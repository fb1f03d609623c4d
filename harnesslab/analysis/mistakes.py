"""What is known of a task's mistakes and their fates, in words."""

from harnesslab.analysis.designs.followed import Followed
from harnesslab.analysis.reliability import Reliability
from harnesslab.views import formats
from harnesslab.views.formats import full, listed, plural
from harnesslab.views.sheet import Cell, Sheet


def bracket(task: Reliability) -> list[str]:
    """The product with its condition, and the best case beside it."""
    if not task.is_product or task.best_case is None or task.correct.value is None:
        return []
    product = f"If every mistake spoils the task, {formats.value(task.correct)} end correct"
    if task.best_case.value is not None and task.best_case.value - task.correct.value < 1e-9:
        return [f"{product}. That is the best case too: no mistake was seen that a later step could survive."]
    return [f"{product}; at best, if later steps survive all that they can, {full(task.best_case)}."]


def fates(task: Reliability) -> Sheet | None:
    """What became of each step's mistakes in whole tasks."""
    steps = [step for step in task.steps if any(step.fates)] if len(task.parts) > 1 else []
    if not steps:
        return None
    rows: dict[str, list[Cell]] = {}
    for step in steps:
        if step.delivered:
            rows[step.name] = [*step.fates[:-1], step.impact or "not known"]
        else:
            rows[f"{step.name}\n(passed on no mistake of its own)"] = ["", "", "", step.impact or "not known"]
    notes = [
        "The shares are of the wrong outputs that a step passed on, in tasks that were right until then."
    ]
    fatal = (step for step in task.steps[:-1] if step.survived and not step.survived.value)
    if early := [f"“{step.name}”" for step in fatal if step.name in task.results]:
        notes.append(f"A task is judged by {listed(early)} too, so a mistake there cannot be survived.")
    if any(step.impact and step.impact.method == "association" for step in steps):
        last = "Association\nwith failed tasks"
        notes.append(
            "The association is how many more tasks would end correct if those in which the step was wrong "
            "did as well as the others. It is not what a fix would gain: it also blames a step for hard "
            "cases, and for mistakes that it was handed."
        )
    else:
        last = "Impact\nif always right"
        notes.append(
            "The impact is the gain in correct tasks when the step's wrong output was replaced by the right "
            "one, and the rest of the task ran again. It assumes that the step's check accepts that output. "
            "Impacts need not add up: a task can need two fixes."
        )
    return Sheet(
        "", "", ["What becomes of its mistakes", "Survived", "Caught later", "Delivered", last], rows, notes
    )


def final_answers_only(task: Reliability) -> str:
    graded = [step for step in task.steps if step.accuracy]
    if not (task.is_end_to_end and len(graded) == 1 < len(task.parts)) or task.correct.value in (None, 1):
        return ""
    return (
        f"Only “{graded[0].name}” is graded, so its rates include the mistakes that it was handed, and no "
        "step can be blamed. hl.labels.sample_failures makes a workbook for marking where failures began."
    )


def unlike_golden(task: Reliability) -> list[str]:
    """The steps that do clearly worse on real inputs that were graded right than on the golden ones."""
    design = task.design
    if not (isinstance(design, Followed) and design.alone):
        return []
    return [
        f"“{name}” failed in {plural(count, 'whole task')} whose earlier steps were graded right, although "
        "it is right there on the golden answers. Their real outputs differ from those in a way that matters."
        for position, name in enumerate(task.parts)
        if (count := design.failures_on_real_inputs(position))
    ]
