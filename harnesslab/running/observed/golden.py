"""A golden set for observed code."""

from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from os import PathLike
from typing import Any

import pandas as pd

from harnesslab.data.cases import ANY_STEP, Case, is_blank
from harnesslab.data.values import spelling
from harnesslab.errors import InputError, choices
from harnesslab.files.golden import Golden, as_cases, read_cases
from harnesslab.graders.common import needs_answer
from harnesslab.running.observed.app import Observed
from harnesslab.running.observed.calls import RESULT


def _by_step(case: Case, app: Observed) -> Case:
    """With the columns `expected.<step>.<key>` gathered into one answer for that step."""
    if not isinstance(case.expected, Mapping):
        return case
    if not case.expected:
        return replace(case, expected=None)
    answers: dict[Any, Any] = {}
    for name, answer in case.expected.items():
        step, _, key = str(name).partition(".")
        if key and spelling(step, app.upstream) and not spelling(str(name), app.upstream):
            answers.setdefault(step, {})[key] = answer
        else:
            answers[name] = answer
    spare = [str(name) for name in answers if name != ANY_STEP and not spelling(str(name), app.upstream)]
    is_by_step = len(spare) < len(answers)
    for name in spare:
        if is_by_step or get_close_matches(name, list(app.upstream)[:-1], 1, cutoff=0.85):
            raise InputError(
                f"Case {case.id!r} has an expected answer {name!r}, which names no step. "
                f"{choices(name, app.upstream)} The final answer goes under expected.{RESULT}."
            )
    return replace(case, expected=answers)


def observed_cases(app: Observed, golden: Golden) -> list[Case]:
    """The cases, if they have the inputs that the code takes. They may have no answers at all."""
    if isinstance(golden, str | PathLike | pd.DataFrame):
        golden = read_cases(golden, None, "expected", None, None, needs_answers=False, final=RESULT)
    cases = [_by_step(case, app) for case in as_cases(golden, needs_answers=False)]
    is_judged = any(not needs_answer(step.grade) for step in app.steps)
    if not (is_judged or all(is_blank(case.expected) for case in cases)):
        as_cases(cases)
    for case in cases:
        app.handle.inputs_of(case)
    return cases
