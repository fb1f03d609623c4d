"""What a measurement runs for each case: its steps alone, the whole task, and patched reruns."""

from typing import NamedTuple

from harnesslab.data.cases import Case
from harnesslab.files.golden import Golden
from harnesslab.harness.pipeline import Pipeline
from harnesslab.running.answers import cases_in, has_final_answer_only, labels_of, require_usable
from harnesslab.running.observed.app import Observed
from harnesslab.running.observed.golden import observed_cases
from harnesslab.views.formats import listed


class Modes(NamedTuple):
    """`note` says why the default gives less than all three."""

    alone: bool = False
    whole: bool = False
    patched: bool = False
    note: str | None = None


STEPS_ALONE = Modes(alone=True)
NOT_RECORDED = Modes(
    alone=True,
    note="Only the steps were measured, each alone: the recording lacks replies that whole tasks need.",
)


def _answered(pipeline: Pipeline, cases: list[Case]) -> set[str]:
    return {name for case in cases for name, label in labels_of(case, pipeline).items() if label is not None}


def _default_modes(pipeline: Pipeline, cases: list[Case]) -> Modes:
    has_side_effects = any(step.side_effects for step in pipeline.steps)
    ordinary = [case for case in cases if not case.should_escalate]
    if ordinary and all(has_final_answer_only(case, pipeline) for case in ordinary):
        return Modes(whole=True)
    answered = _answered(pipeline, cases)
    unanswered = [step.name for step in pipeline.steps[:-1] if not step.when and step.name not in answered]
    if ordinary and unanswered:
        names = listed(f"“{name}”" for name in unanswered)
        note = f"The steps were not measured alone, since the golden set has no answers for {names}."
        can_patch = any(step.name in answered for step in pipeline.steps[:-1])
        return Modes(whole=True, patched=can_patch and not has_side_effects, note=note)
    if has_side_effects:
        note = "Only the steps were measured, each alone, since whole tasks would repeat their side effects."
        return Modes(alone=True, note=note)
    return Modes(alone=True, whole=True, patched=True)


def planned(pipeline: Pipeline, golden: Golden, end_to_end: bool | None) -> tuple[Modes, list[Case]]:
    """The modes that `end_to_end` asks for, and the cases if they have the answers that those need."""
    if isinstance(pipeline, Observed):
        cases = observed_cases(pipeline, golden)
        if end_to_end is not None:
            return Modes(alone=not end_to_end, whole=end_to_end), cases
        has_steps = bool(_answered(pipeline, cases) - {pipeline.steps[-1].name})
        return Modes(alone=has_steps, whole=True, patched=has_steps), cases
    is_default = end_to_end is None and len(pipeline.steps) > 1
    cases = cases_in(pipeline, golden, end_to_end=is_default or bool(end_to_end))
    modes = (
        _default_modes(pipeline, cases) if is_default else Modes(alone=not end_to_end, whole=bool(end_to_end))
    )
    require_usable(pipeline, cases, golden, end_to_end=not modes.alone)
    return modes, cases
