"""What becomes of one step's mistakes, and what they cost the task."""

from functools import cache

import numpy as np

from harnesslab.analysis.designs.followed import Followed
from harnesslab.analysis.designs.task_grid import UNKNOWN
from harnesslab.analysis.designs.whole_tasks import WholeTasks
from harnesslab.analysis.steps.step import Fates
from harnesslab.stats.arrays import CALLS, CORRECT, ESCALATED, SILENT, Array, Mask, ratio
from harnesslab.stats.columns import Columns
from harnesslab.stats.estimate import OPPOSITE, Estimate, Side, Weights, estimate
from harnesslab.stats.outcomes import adverse
from harnesslab.stats.sequel import Sequel, Unknowns


class Association(Estimate):
    """It stands in for an impact where no task was run again, and says so."""

    def __repr__(self) -> str:
        return f"{super().__repr__()}, as an association only"


def _ended_wrong(whole: WholeTasks, place: int) -> Mask:
    """The tasks in which the step's last output was wrong, accepted or not."""
    is_wrong = whole.by_task([step.last.right == 0 for step in whole.episodes], False)[place]
    return np.asarray(is_wrong & whole.ran_as_it_should(place) & ~whole.superseded[place])


def _fates_in(whole: WholeTasks, place: int) -> Fates:
    """How the tasks ended in which the step was the first to pass on a wrong output."""
    is_mistake = (whole.states[place] == SILENT) & whole.ran_as_it_should(place)
    is_mistake &= ~whole.follows_mistake(place) & (
        ~whole.should_escalate | whole.episodes[place].can_escalate
    )
    if not is_mistake.any():
        return Fates()
    endings = np.where(whole.is_rightly_escalated, ESCALATED, whole.endings)
    survived, delivered, caught = (
        whole.share(np.where(whole.endings == UNKNOWN, np.nan, endings == ending), is_mistake)
        for ending in (CORRECT, SILENT, ESCALATED)
    )
    return Fates(survived, caught, delivered)


def _patched_impact(whole: WholeTasks, place: int, sequel: Sequel) -> Estimate:
    """The mean gain of the step's patched reruns, over all tasks.

    The lower limit counts only the mistakes that it made on right inputs. The upper one also counts those
    after an earlier mistake, where it fails on right inputs too.
    """
    step, worth = sequel.step, sequel.worth(CORRECT, sequel.is_ordinary)
    is_wrong = _ended_wrong(whole, place)
    # Where the check has rejected a right output, it would reject the golden answer too.
    is_wrong[sequel.task_of] &= (
        np.bincount(step.episode, (step.attempts.right == 1) & (step.passed == 0)) == 0
    )
    # In a task that needs a person, a step with no answer is right by handing it over.
    missed_hand_off = is_wrong & sequel.is_own & ~(sequel.is_ordinary | sequel.has_rerun) & step.can_escalate

    @cache
    def gains(unknowns: Unknowns, side: Side | None) -> Columns:
        as_run, if_right = ((worth * ending[:CALLS]).sum(axis=0) for ending in sequel.endings(unknowns))
        lower, upper = (
            np.where(is_wrong & sequel.is_fixable(upper=upper), if_right - as_run, 0)
            for upper in (False, True)
        )
        lower, upper = (np.where(missed_hand_off, 1 - as_run, reading) for reading in (lower, upper))
        upper = np.where(sequel.escaped >= 0, as_run, upper)
        if side == "high":  # A step with no verdict may have been wrong, and have spoiled its task.
            upper = np.where(sequel.states == UNKNOWN, 1 - as_run, upper)
            lower = np.where(sequel.states == UNKNOWN, 1 - as_run, lower)
        # A rerun can do worse only where a mistake can be survived.
        pseudo = [0, 1, -1] if (is_wrong & whole.tasks.possible[CORRECT]).any() else [0, 1]
        by_case = sequel.tasks.by_case(np.array([lower, upper]))
        return Columns(sequel.tasks.sample, by_case, [pseudo] * 2, family=sequel)

    def gain(weights: Weights) -> Array:
        lower, upper = weights.mean(gains(sequel.unknowns(weights), weights.side))
        return np.asarray(lower + sequel.own_share(weights) * (upper - lower))

    return estimate(gain, [whole.sample], whole.precision, "difference")


def _association(whole: WholeTasks, place: int) -> Estimate | None:
    """P(wrong) x [P(task correct | right) - P(task correct | wrong)]. It blames a step for hard cases."""
    is_wrong = _ended_wrong(whole, place) & ~whole.should_escalate
    is_right = whole.by_task([step.last.right == 1 for step in whole.episodes], False)[place]
    is_right &= whole.ran_as_it_should(place) & ~whole.should_escalate
    if not (is_wrong.any() and is_right.any()):
        return None

    @cache
    def columns(side: Side | None) -> Columns:
        if_right, if_wrong = (
            whole.tasks.imputed(adverse(CORRECT, way))[CORRECT] for way in (side, OPPOSITE[side])
        )
        counts = np.array([is_right * if_right, is_right, is_wrong * if_wrong, is_wrong])
        pseudo = [[1, 0, 0, 0], [1, 1, 0, 0], [0, 0, 1, 0], [0, 0, 1, 1]]
        return Columns(whole.tasks.sample, whole.tasks.by_case(counts), pseudo)

    def gap(weights: Weights) -> Array:
        right_and_correct, right, wrong_and_correct, wrong = weights.mean(columns(weights.side))
        return np.asarray(wrong * ratio(right_and_correct, right) - wrong_and_correct)

    result = estimate(gap, [whole.sample], whole.precision, "difference")
    return Association(
        result.value, lambda: (result.low, result.high), "association", result.level, result.unit
    )


def fates_of(design: WholeTasks | Followed, position: int) -> Fates:
    """Nothing unless the step is graded, and more than the final answer is: that alone blames nobody."""
    graded = {n for n, step in design.steps.items() if step.is_graded}
    if position not in graded or (len(graded) == 1 and not design.alone):
        return Fates()
    if isinstance(design, WholeTasks):
        return _fates_in(design, position)._replace(impact=_association(design, position))
    if (place := design.place(position)) is None:
        return Fates()
    sequel = design.sequel(position) if design.can_change(position) else None
    impact = _patched_impact(design.whole, place, sequel) if sequel else None
    return _fates_in(design.whole, place)._replace(impact=impact)
