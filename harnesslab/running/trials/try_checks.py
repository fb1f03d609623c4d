"""Scoring new checks on the replies that are already stored."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from harnesslab.analysis.steps.check_trial import CURRENT, MOST_CHECKS, CheckTrial
from harnesslab.data.attempts import Attempts
from harnesslab.data.keys import redacted
from harnesslab.errors import InputError, require_count
from harnesslab.files.golden import Golden
from harnesslab.harness.attempt import decide
from harnesslab.harness.episode import Episode
from harnesslab.harness.inputs import Inputs, copied
from harnesslab.harness.pipeline import Pipeline, as_pipeline
from harnesslab.harness.step import Step
from harnesslab.harness.verdict import Check
from harnesslab.models.base import Model
from harnesslab.running.answers import labels_of
from harnesslab.running.blocking import block_on
from harnesslab.running.calls.gateway import Gateway
from harnesslab.running.calls.store import default_store
from harnesslab.running.measure import harmless
from harnesslab.running.measurement import Measurement
from harnesslab.running.modes import planned
from harnesslab.running.rows import frame_of

Checks = Check | Sequence[Check] | Mapping[str, Check]
_CONCURRENCY = 8


def named(functions: Callable[..., Any] | Sequence[Any] | Mapping[str, Any], what: str) -> dict[str, Any]:
    """Functions by the names that they were given, or else by their own."""
    if isinstance(functions, Mapping):
        by_name = {str(name): function for name, function in functions.items()}
    else:
        listed = list(functions) if isinstance(functions, Sequence) else [functions]
        by_name = {getattr(function, "__name__", what): function for function in listed}
        if len(by_name) < len(listed):
            raise InputError(f"Two {what}s have the same name. Name them, as in {{'strict': function}}.")
    for name, function in by_name.items():
        if not callable(function):
            raise InputError(f"The {what} {name!r} is not a function: it is {function!r:.60}.")
    return by_name


def _first_attempts(pipeline: Pipeline, target: Step) -> Pipeline:
    """The step, and those that give its inputs their types, with no retries."""
    needed = pipeline.upstream[target.name] | {target.name}
    return Pipeline(
        replace(harmless(step), retries=0, fallback=None, needs=sorted(pipeline.upstream[step.name]))
        for step in pipeline.steps
        if step.name in needed
    )


def try_checks(
    work: Step | Pipeline,
    golden: Golden,
    checks: Checks,
    *,
    step: str | None = None,
    model: Model | str | None = None,
    repeats: int = 1,
    store: str | PathLike[str] | None = None,
) -> CheckTrial:
    """Score checks on the first attempts that `measure` stored, beside the step's own. No model is called.

    Parameters
    ----------
    work, golden, model, repeats, store
        As they were given to `measure`. A reply that is not stored is an error.
    checks
        One check, a list, or a mapping from names to checks.
    step
        The step to try them on, if `work` has several.
    """
    require_count("repeats", repeats, 1)
    whole = as_pipeline(work, may_be_observed=True)
    target, candidates = whole.only(step), named(checks, "check")
    if CURRENT in candidates or not 0 < len(candidates) < MOST_CHECKS:
        raise InputError(f"Give 1 to {MOST_CHECKS - 1} checks, none of them named {CURRENT!r}.")
    for check in candidates.values():
        replace(target, check=check)  # Refuses what no step would take.
    pipeline = whole if whole.is_observed else _first_attempts(whole, target)
    is_result = whole.may_be_result(target.name)
    cases = [
        case
        for case in planned(pipeline, golden, False)[1]
        if is_result or not case.should_escalate or target.name in labels_of(case, pipeline)
    ]
    gateway = Gateway(model, store or default_store(), concurrency=_CONCURRENCY, measuring=True, is_free=True)
    rejects: dict[tuple[str, int], dict[str, float]] = {}
    crashes: dict[tuple[str, int, str], str] = {}

    async def score(episode: Episode, correct: bool | None, expected: Any) -> None:
        job, attempt = episode.job, episode.attempts[0]
        if job.step.name != target.name:
            return
        rejected = rejects[job.case, job.repeat] = {
            CURRENT: np.nan if attempt.error else bool(attempt.rejected_by)
        }
        is_checked = (
            attempt.rejected_by in (None, "check")
            and attempt.has_output
            and (attempt.error or "check").startswith("check")
        )
        for name, check in candidates.items():
            rejected[name] = rejected[CURRENT]
            if is_checked:
                place = replace(attempt.place, step=f"{target.name}: check")
                verdict, _ = await decide(gateway, place, check, copied(attempt.output), Inputs(job.inputs))
                rejected[name] = np.nan if isinstance(verdict, str) else not verdict
                if isinstance(verdict, str):
                    crashes[job.case, job.repeat, name] = redacted(verdict)

    run = Measurement(pipeline, cases, gateway, repeats=repeats, on_episode=score)
    block_on(lambda: run.run(_CONCURRENCY))
    firsts = (row for row in run.take_rows() if row["step"] == target.name and row["attempt"] == 1)
    rows = [row | {"max_attempts": 1} for row in firsts]
    if not (rows := [row for row in rows if not (row["skipped"] or row["misrouted"])]):
        raise InputError(f"No case of the golden set reaches step {target.name!r}.")
    unseen = dict.fromkeys([CURRENT, *candidates], np.nan)
    episodes: list[Any] = [(row["case"], row["repeat"]) for row in rows]
    rejects = {episode: rejects.get(episode, unseen) for episode in episodes}
    return CheckTrial(
        Attempts.of(frame_of(rows, [target])),
        pd.DataFrame([rejected for _, rejected in sorted(rejects.items())], dtype=float),
        {name: text for (_, _, name), text in sorted(crashes.items(), reverse=True)},
    )
