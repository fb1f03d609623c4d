"""Choosing the threshold of a check that gives a score."""

import math
from bisect import bisect_left

import numpy as np

from harnesslab.analysis.origins import is_logged
from harnesslab.analysis.threshold_choice import Goal, ThresholdChoice
from harnesslab.data.attempts import PATCHED, Attempts
from harnesslab.errors import InputError, require_known, require_share
from harnesslab.stats.costs import Costs
from harnesslab.stats.cuts import Cuts
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.rows import Table


def threshold(
    attempts: Attempts,
    *,
    max_silent: float | None = None,
    silent_cost: float | None = None,
    escalation_cost: float | None = None,
    step: str | None = None,
    variant: str | None = None,
    level: float = 0.95,
) -> ThresholdChoice:
    """The `threshold=` for a step, from its first attempts' `check_score`. No model is called.

    Parameters
    ----------
    attempts
        Of several modes, the steps alone are used. For whole tasks, give `attempts.only("end_to_end")`.
    max_silent
        The most that may be accepted and wrong, as a share of all the step's first attempts. The lowest
        threshold that shows this is chosen, or infinity if there is none. Retries are not covered.
    silent_cost, escalation_cost
        Dollars for each. The cheapest threshold is chosen, among those that meet `max_silent` if it is given.
    step, variant
        The one to use, if several have scores.
    level
        The confidence with which `max_silent` holds, and the coverage of the intervals.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"case": range(100), "check_score": range(100)})
    >>> choice = threshold(Attempts.of(table.assign(correct=table["case"] >= 20)), max_silent=0.05)
    >>> choice.threshold, choice.silent_wrong.count, choice.escalated.count
    (18.01, 1, 19)
    """
    goal, cuts = _goal(max_silent, silent_cost, escalation_cost, level), _cuts(attempts, step, variant)
    candidates, best = cuts.candidates, 0
    if (cap := goal.max_silent) is not None:
        # Silent errors only fall as the cut rises, so searching among the cuts needs no correction.
        best = bisect_left(
            candidates[:-1], True, key=lambda cut: goal.most(cuts, cuts.at(cut).silent_wrong) <= cap
        )
    if goal.prices:
        costs = cuts.worst_costs(*goal.prices)[best:]
        best += int(np.flatnonzero(np.isclose(costs, costs.min(), rtol=1e-12, atol=0))[-1])
    return ThresholdChoice(cuts.threshold(float(candidates[best])), cuts, goal)


def _goal(
    max_silent: float | None, silent_cost: float | None, escalation_cost: float | None, level: float
) -> Goal:
    require_share("level", level)
    if not 0.75 <= level <= 0.9999:
        raise InputError(f"level must be from 0.75 to 0.9999, such as 0.95, not {level!r}.")
    if max_silent is not None:
        require_share("max_silent", max_silent)
        if not 0 < max_silent < 1:
            raise InputError(f"max_silent must be above 0 and below 1, such as 0.05, not {max_silent!r}.")
    costs = Costs.of(silent_cost, escalation_cost)
    if costs is None and max_silent is None:
        raise InputError("Give max_silent, such as 0.05, or silent_cost and escalation_cost.")
    return Goal(max_silent, (costs.silent, costs.escalation) if costs else None, level)


def _cuts(attempts: Attempts, step: str | None, variant: str | None) -> Cuts:
    if not isinstance(attempts, Attempts):
        raise InputError("threshold takes attempts from measure or read_attempts.")
    frame = attempts.frame[attempts.frame["mode"] != PATCHED]
    if variant is not None:
        require_known("variant", variant, frame["variant"].dropna().unique())
        frame = frame[frame["variant"].isna() | (frame["variant"] == variant)]
    if step is not None:
        require_known("step", step, frame["step"].unique())
        frame = frame[frame["step"] == step]
    names = frame["step"][frame["check_score"].notna()].unique()
    if len(names) > 1:
        raise InputError(f"Several steps have scores: {', '.join(names)}. Pick one with step=NAME.")
    frame = frame[frame["step"].isin(names)]
    if len(variants := frame["variant"].dropna().unique()) > 1:
        raise InputError(f"Several variants have scores: {', '.join(variants)}. Pick one with variant=NAME.")
    if 0 < frame["mode"].count() < len(frame):
        raise InputError("Some attempts have a mode and some have none. Give each isolated or end_to_end.")
    frame = Attempts(frame).of_steps().frame
    if len(frame) and (frame := frame[~is_logged(frame)]).empty:
        raise InputError("These cases were all chosen for having failed, so they cannot set a threshold.")
    if frame.empty or not (cuts := Cuts.of(Episodes.read(names[0], Table(frame)))):
        raise InputError(
            f"No first attempt{f' of {step!r}' if step else ''} has a check_score. Measure the step with a "
            "check that gives a score and threshold=-math.inf, or import a table with that column."
        )
    if all(map(math.isnan, cuts.right[~cuts.is_barred])):
        raise InputError(f"The scored attempts of {names[0]!r} have no grades. Label some of them first.")
    return cuts
