"""The policies for one step that its measurements can vouch for."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import pandas as pd

from harnesslab.analysis.steps.assumed import Assumed
from harnesslab.data.values import comparable, digest, trimmed
from harnesslab.stats.change import Change
from harnesslab.stats.episodes import Lean, among
from harnesslab.stats.fixes.scenario import Changed
from harnesslab.stats.flow import on_paper
from harnesslab.stats.interval import Array
from harnesslab.stats.outcomes import CALLS, CORRECT, ESCALATED, SILENT
from harnesslab.stats.paths import REJECTED, Paths, Reading

MOST_VOTES = 9
AS_RUN = "as run"
Vectors = Callable[[Lean | None], Array]


@dataclass(frozen=True)
class Setting:
    """A step's policy. `fallback` names a variant, or is "as run" for the step's own.

    A vote is of attempts as they were measured, each of which may have been a vote itself.
    """

    variant: str
    retries: int = 0
    votes: int = 1
    fallback: str | None = None


@dataclass(frozen=True, eq=False)
class Option:
    """A setting, with its outcome vector on each case and its phantoms."""

    setting: Setting
    vectors: Vectors
    kinds: Array
    is_as_run: bool = False


def _kinds(least: Array, most: Array, can_escalate: bool) -> Array:
    rows = [
        (CORRECT, least),
        (SILENT, least),
        (SILENT, most),
        *[(ESCALATED, most)] * can_escalate,
        (CORRECT, most),
    ]
    return np.array([[*np.eye(3)[outcome], *spent] for outcome, spent in rows])


def _cut(step: Changed, lean: Lean | None) -> Array:
    """The episodes as they would have ended with fewer attempts."""
    data, reading = step.paths.step, Reading(lean)
    as_run = data.by_case(data.leaning(lean))[among(data, step.paths.cases)]
    return step.applied(as_run, reading, CORRECT)


def _then(step: Changed, other: Option, lean: Lean | None) -> Array:
    """The same, but what is still rejected gets the other variant's first attempt at that very case."""
    reading = Reading(lean)
    is_left = step.paths.attempts[step.change.retries or 0, :, :, REJECTED].sum(axis=1)
    left = step.paths.shares(reading) * is_left
    found = _cut(step, lean) + left.sum(axis=1, keepdims=True) * other.vectors(lean)
    found[:, :CALLS] -= left @ step.table(reading, CORRECT)[:, :CALLS]
    return np.asarray(found)


def _answer(output: str) -> str:
    """Equal for outputs that the runner's vote takes as equal."""
    with suppress(ValueError, RecursionError):
        if output.startswith(("{", "[")):
            return digest(comparable(json.loads(output)))
    return trimmed(output)


def _voted(paths: Paths, votes: int, lean: Lean | None) -> Array:
    """The majority of that many first attempts, drawn from each case's own repeats.

    An answer wins only with equal outputs. With no outputs in the table, all wrong answers count as one.
    With a `lean`, an attempt with no verdict votes for that outcome; without, it is left out.
    """
    from scipy.stats import hypergeom

    step = paths.step
    first = step.attempts.drop_duplicates(["case_number", "repeat"])
    rows = pd.DataFrame({"case": step.case, "right": step.first.right, "passed": step.first.passed})
    rows["output"] = first["output"].fillna("").map(cache(_answer)).to_numpy()
    is_known = rows.notna().all(axis=1)
    won = rows[is_known].groupby(["case", "right", "output"])["passed"].agg(["size", "sum"]).reset_index()
    if lean and lean[0] != ESCALATED:
        lost = rows[~is_known].groupby("case").size().rename("size").reset_index()
        lost = lost.assign(right=float(lean[0] == CORRECT), sum=lost["size"], output="")
        won = won.sort_values("size", ascending=False)
        won["output"] = won["output"].where(won.duplicated(["case", "right"]), "")  # They join the leader.
        won = pd.concat([won, lost]).groupby(["case", "right", "output"]).sum().reset_index()
    repeats = np.bincount(step.case, is_known | bool(lean)).astype(int)
    escalates, has_enough = bool((first["on_fail"] == "escalate").all()), repeats >= votes
    chance = hypergeom.sf(votes // 2, np.maximum(repeats, votes)[won["case"]], won["size"], votes)
    kept = chance * (won["sum"] / won["size"] if escalates else 1)
    correct, silent = (np.bincount(won["case"], kept * (won["right"] == one), len(repeats)) for one in (1, 0))
    rest = np.maximum(1 - correct - silent, 0)
    found = np.column_stack([correct, silent + rest * (not escalates), rest * escalates])
    found[~has_enough] = np.average(found[has_enough], 0, step.weights[has_enough])
    spent = votes * step.by_case(first[["calls", "cost"]].to_numpy(float))
    return np.hstack([found, spent])[among(step, paths.cases)]


def measured_options(variants: Mapping[str, Paths]) -> Iterator[Option]:
    """No retry beyond those that were run, and no vote of more than a case's repeats."""
    cuts: dict[tuple[str, int], tuple[Changed, Option]] = {}
    for name, paths in variants.items():
        data, spent = paths.step, np.cumsum(paths.spend, axis=0)
        for retries in range(paths.retries + 1):
            step = Changed(paths, Change(retries=retries, fallback=False))
            kinds = _kinds(spent[0], spent[retries], data.can_escalate)
            is_as_run = retries == paths.retries and not paths.has_fallback
            cuts[name, retries] = (
                step,
                Option(Setting(name, retries), cache(partial(_cut, step)), kinds, is_as_run),
            )
            yield cuts[name, retries][1]
        if paths.has_fallback:
            setting = Setting(name, paths.retries, fallback=AS_RUN)
            yield Option(setting, cache(partial(_cut, Changed(paths))), data.kinds, is_as_run=True)
        graded = np.bincount(data.case, ~np.isnan(data.first.right + data.first.passed))
        for votes in range(3, 1 + min(MOST_VOTES, np.bincount(data.case).min(), int(graded.max())), 2):
            kinds = _kinds(votes * spent[0], votes * spent[0], can_escalate=True)
            yield Option(Setting(name, votes=votes), cache(partial(_voted, paths, votes)), kinds)
    for (name, _), (step, own) in cuts.items():
        for other, paths in variants.items():
            # Variants that differ only in their check share their first replies, and are no fallback.
            is_same = np.array_equal(paths.step.first.right, variants[name].step.first.right, equal_nan=True)
            if step.paths.step.has_check and not is_same:
                last = cuts[other, 0][1]
                most = own.kinds[-1, CALLS:] + last.kinds[0, CALLS:]
                kinds = _kinds(own.kinds[0, CALLS:], most, step.paths.step.can_escalate)
                yield Option(replace(own.setting, fallback=other), cache(partial(_then, step, last)), kinds)


def paper_options(variants: Mapping[str, Assumed]) -> Iterator[Option]:
    """Up to the assumed retries. A fallback is credited only where a step assumes its own."""
    for name, step in variants.items():
        found = {Setting(name, n): replace(step, retries=n, fallback=None) for n in range(step.retries + 1)}
        if step.fallback is not None:
            found |= {
                Setting(name, n, fallback=AS_RUN): replace(step, retries=n) for n in range(step.retries + 1)
            }
        for setting, one in found.items():
            [link] = on_paper(0, one).links
            yield Option(setting, link.vectors, link.kinds, one == step)
