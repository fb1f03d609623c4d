"""The policies for one step that its measurements can vouch for."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np
import pandas as pd

from harnesslab.analysis.steps.assumed import Assumed
from harnesslab.data.values import comparable, digest, trimmed
from harnesslab.stats.arrays import CALLS, CORRECT, ESCALATED, SILENT, Array, Index
from harnesslab.stats.change import Change
from harnesslab.stats.cohort import Node
from harnesslab.stats.paths import REJECTED, Imputation, Paths
from harnesslab.stats.policy import ChangedStep
from harnesslab.views.formats import plural

MOST_VOTES = 9
AS_RUN = "as run"
ByCase = Callable[[Imputation], Array]


@dataclass(frozen=True)
class Setting:
    """A step's policy. `fallback` names a variant, or is "as run" for the step's own.

    A vote is of attempts as they were measured, each of which may have been a vote itself.
    """

    variant: str
    retries: int = 0
    votes: int = 1
    fallback: str | None = None

    @property
    def label(self) -> str:
        attempts = {0: "no retry", 1: "1 retry"}.get(self.retries, f"{self.retries} retries")
        if self.votes > 1:
            attempts = plural(self.votes, "vote")
        then = "then its fallback" if self.fallback == AS_RUN else self.fallback and f"then {self.fallback}"
        return ", ".join(filter(None, [self.variant, attempts, then]))


@dataclass(frozen=True, eq=False)
class Candidate:
    """A setting, with the least and the most that an episode can spend under it."""

    setting: Setting
    by_case: ByCase
    least: Array
    most: Array
    can_escalate: bool
    has_unknowns: bool = False
    is_as_run: bool = False

    @cached_property
    def node(self) -> Node:
        extremes = [(CORRECT, self.least), (SILENT, self.least), (SILENT, self.most), (CORRECT, self.most)]
        if self.can_escalate:
            extremes.insert(2, (ESCALATED, self.most))
        pseudo = np.array([[*np.eye(3)[outcome], *spent] for outcome, spent in extremes]).T
        return Node(cache(self.by_case), pseudo, self.has_unknowns)


def _still_rejected(step: ChangedStep, imputation: Imputation) -> tuple[Array, Array]:
    """For each case: its quantities without the episodes that end rejected, and the share of those."""
    ends_rejected = step.paths.attempts[step.change.retries or 0, :, :, REJECTED].sum(axis=(0, 1))
    shares = step.paths.shares(imputation) * ends_rejected[:, None]
    settled = step.by_case(imputation, CORRECT)
    settled[:CALLS] -= step.observed(imputation, CORRECT)[:CALLS] @ shares
    return settled, shares.sum(axis=0)


def _with_fallback(
    first: Callable[[Imputation], tuple[Array, Array]], last: ByCase, imputation: Imputation
) -> Array:
    """What is still rejected gets another variant's first attempt at that very case."""
    settled, rejected = first(imputation)
    return np.asarray(settled + rejected * last(imputation))


def _answer(output: str) -> str:
    """Equal for outputs that the runner's vote takes as equal."""
    with suppress(ValueError, RecursionError):
        if output.startswith(("{", "[")):
            return digest(comparable(json.loads(output)))
    return trimmed(output)


def _ballots(paths: Paths, imputation: Imputation) -> tuple[Index, ...]:
    """Of each distinct first answer to a case: the case, its grade, how often it was given and accepted.

    With no outputs in the table, all wrong answers count as one. For a limit, an attempt with no verdict
    votes for the adverse outcome, with the leading answer of that grade. For the value it is left out.
    """
    step, order = paths.episodes, imputation.order
    codes, outputs = pd.factorize(step.column("output", step.is_first).fillna(""))
    answer = pd.factorize(pd.Index(map(_answer, outputs)))[0][codes]
    is_known = ~np.isnan(step.first.right + step.first.passed)
    group = step.case * 2 + np.nan_to_num(step.first.right, nan=0).astype(np.intp)
    ballot, passed, counts = group * len(outputs) + answer, step.first.passed, is_known
    if order and order[0] != ESCALATED:
        given, times = np.unique(ballot[is_known], return_counts=True)
        leader = np.arange(2 * len(step.sample)) * len(outputs)
        by_times = given[np.argsort(times, kind="stable")]
        leader[by_times // len(outputs)] = by_times
        ballot = np.where(is_known, ballot, leader[step.case * 2 + (order[0] == CORRECT)])
        passed, counts = np.where(is_known, passed, 1), np.ones_like(is_known)
    given, index, times = np.unique(ballot[counts], return_inverse=True, return_counts=True)
    return *np.divmod(given // len(outputs), 2), times, np.bincount(index, passed[counts])


def _voted(
    paths: Paths, ballots: Callable[[Imputation], tuple[Index, ...]], votes: int, imputation: Imputation
) -> Array:
    """The majority of that many first attempts, drawn from each case's repeats without replacement."""
    from scipy.special import comb

    step, (case, right, times, accepted) = paths.episodes, ballots(imputation)
    is_cast = ~np.isnan(step.first.right + step.first.passed) | bool(imputation.order)
    repeats, escalates = np.bincount(step.case, is_cast), bool(step.attempts.escalates[step.is_first].all())
    drawn_from, majorities = np.maximum(repeats, votes)[case], np.arange(votes // 2 + 1, votes + 1)[:, None]
    wins = (comb(times, majorities) * comb(drawn_from - times, votes - majorities)).sum(axis=0) / comb(
        drawn_from, votes
    )
    delivered = wins * (accepted / times if escalates else 1)
    correct, silent = (np.bincount(case, delivered * (right == grade), len(repeats)) for grade in (1, 0))
    rest = np.maximum(1 - correct - silent, 0)
    outcomes, has_enough = (
        np.array([correct, silent + rest * (not escalates), rest * escalates]),
        repeats >= votes,
    )
    outcomes[:, ~has_enough] = np.average(
        outcomes[:, has_enough], 1, step.sample.weights[has_enough], keepdims=True
    )
    spent = votes * np.array([step.attempts.calls, step.attempts.cost])[:, step.is_first]
    return np.vstack([paths.on_sample(outcomes), paths.on_sample(spent)])


def measured_candidates(variants: Mapping[str, Paths]) -> Iterator[Candidate]:
    """No retry beyond those that were run, and no vote of more than a case's repeats."""
    shortened: dict[tuple[str, int], tuple[ChangedStep, Candidate]] = {}
    for name, paths in variants.items():
        step, spent = paths.episodes, paths.spend.cumsum(axis=1).T
        candidate = partial(
            Candidate, least=spent[0], can_escalate=step.can_escalate, has_unknowns=step.outcomes.has_unknowns
        )
        for retries in range(paths.retries + 1):
            changed = ChangedStep(paths, Change(retries=retries, fallback=False))
            by_case, is_as_run = (
                cache(partial(changed.by_case, outlook=CORRECT)),
                retries + 1 == step.max_attempts,
            )
            shortened[name, retries] = (
                changed,
                candidate(Setting(name, retries), by_case, most=spent[retries], is_as_run=is_as_run),
            )
            yield shortened[name, retries][1]
        if paths.has_fallback:
            setting = Setting(name, paths.retries, fallback=AS_RUN)
            yield candidate(setting, Node.measured(paths).by_case, most=spent[-1], is_as_run=True)
        graded = np.bincount(step.case, ~np.isnan(step.first.right + step.first.passed))
        ballots = cache(partial(_ballots, paths))
        for votes in range(3, 1 + min(MOST_VOTES, np.bincount(step.case).min(), int(graded.max())), 2):
            voted, price = partial(_voted, paths, ballots, votes), votes * spent[0]
            yield candidate(Setting(name, votes=votes), voted, least=price, most=price, can_escalate=True)
    for (name, _), (changed, first) in shortened.items():
        step, still_rejected = changed.paths.episodes, cache(partial(_still_rejected, changed))
        for other, paths in variants.items() if step.has_check else ():
            # Variants that differ only in their check share their first replies, and are no fallback.
            if other != name and not np.array_equal(
                paths.episodes.first.right, step.first.right, equal_nan=True
            ):
                last = shortened[other, 0][1]
                yield Candidate(
                    replace(first.setting, fallback=other),
                    partial(_with_fallback, still_rejected, last.by_case),
                    first.least,
                    first.most + last.least,
                    step.can_escalate,
                    first.has_unknowns or last.has_unknowns,
                )


def assumed_candidates(variants: Mapping[str, Assumed]) -> Iterator[Candidate]:
    """Up to the assumed retries. A fallback is credited only where a step assumes its own."""
    for name, step in variants.items():
        steps = {Setting(name, n): replace(step, retries=n, fallback=None) for n in range(step.retries + 1)}
        if step.fallback is not None:
            steps |= {
                Setting(name, n, fallback=AS_RUN): replace(step, retries=n) for n in range(step.retries + 1)
            }
        for setting, changed in steps.items():
            spent = changed.quantities[CALLS:, 0]
            yield Candidate(
                setting,
                Node.constant(changed.quantities).by_case,
                spent,
                spent,
                True,
                is_as_run=changed == step,
            )
