"""One step's attempts, gathered into episodes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from harnesslab.errors import InputError
from harnesslab.stats.interval import Array, Block, Strata
from harnesslab.stats.outcomes import (
    CALLS,
    CORRECT,
    ESCALATED,
    SILENT,
    Endings,
    History,
    Index,
    Mask,
    estimated,
    mean_by,
    positions,
)

Lean = tuple[int, int, int]
"""An order of the three outcomes. An unknown outcome is read as the first that it could be."""
MOST_UNSEEN_ATTEMPTS = 100
"""A larger `max_attempts`, as in a log that means "no limit", is read as this unless an episode made more."""
_READ = [
    "case",
    "repeat",
    "attempt",
    "arm",
    "correct",
    "check_passed",
    "fatal",
    "error",
    "rejected_by",
    "flaw",
]
_READ += ["max_attempts", "on_fail", "probe", "result", "sequential", "weight", "stratum", "tags"]
_READ += [
    "reason",
    "output",
    "expected",
    "source",
    "calls",
    "reused",
    "cost",
    "model",
    "replied_at",
    "truth_from",
    "judged",
]


@dataclass(frozen=True)
class Turn:
    """One kind of attempt, such as the first retry, in each episode. Values are 1, 0 or NaN."""

    made: Mask
    right: Array
    passed: Array
    lost: Mask
    """Where an error, and not a gap in the labels, is why something is unknown."""

    @classmethod
    def of(cls, count: int, episode: Index, right: Array, passed: Array, lost: Mask) -> "Turn":
        turn = cls(
            np.zeros(count, bool), np.full(count, np.nan), np.full(count, np.nan), np.zeros(count, bool)
        )
        turn.made[episode], turn.right[episode], turn.passed[episode], turn.lost[episode] = (
            True,
            right,
            passed,
            lost,
        )
        return turn

    @property
    def is_graded_by_verdict(self) -> bool:
        """Whether the check's verdict mostly decided which attempts have a grade, so they are no sample."""
        sides = [np.isnan(self.right[self.passed == verdict]) for verdict in (0, 1)]
        return all(map(len, sides)) and bool(abs(sides[0].mean() - sides[1].mean()) > 0.5)


@dataclass(frozen=True, eq=False)
class Episodes:
    """Arrays with one entry for each episode, sorted by case and repeat."""

    name: str
    attempts: pd.DataFrame
    cases: pd.Index
    weights: Array
    """One for each case."""
    case: Index
    repeat: Index
    first: Turn
    retry: Turn
    blind: Turn
    possible: Mask
    """Which of the three outcomes the episode may have had."""
    vectors: Array
    has_check: bool
    max_attempts: int
    can_escalate: bool
    spend: Array
    """The calls and cost of an average attempt."""
    arm: str | None = None
    """What kind of retry comes first, if the table says."""
    is_sequential: bool = False
    parts: Index | None = None
    """For each case, the kind of case that alone can stand in for it."""
    strata: Strata | None = None
    with_rejections: frozenset[str] | None = None
    """The strata in which any case, sampled or not, had a rejection. None if the table does not say."""

    @cached_property
    def unresolved(self) -> Mask:
        return np.asarray(self.possible.sum(axis=1) > 1)

    @cached_property
    def keys(self) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([self.cases[self.case], self.repeat])

    def leaning(self, lean: Lean | None) -> Array:
        """The outcome vectors, with unknown outcomes estimated (None) or read in one direction."""
        if lean is None or not self.unresolved.any():
            return self.vectors
        chosen = np.array(lean)[self.possible[:, lean].argmax(axis=1)]
        return np.column_stack([np.eye(3)[chosen], self.vectors[:, CALLS:]])

    def by_case(self, values: Array) -> Array:
        return values if len(values) == len(self.cases) else mean_by(self.case, values, len(self.cases))

    def within(self, parts: Index) -> "Episodes":
        """The same, with each unknown outcome filled in from the cases of its own part only."""
        vectors = self.vectors.copy() if self.unresolved.any() else self.vectors
        for part in np.unique(parts[self.case[self.unresolved]]):
            rows = self.attempts[parts[self.attempts["case_number"]] == part]
            own = parts[self.case] == part
            vectors[own & self.unresolved] = episodes_of(self.name, rows).vectors[self.unresolved[own]]
        return replace(self, vectors=vectors, parts=parts)

    def block(self, values: Array, phantoms: ArrayLike, needs_rejection: Sequence[bool] = ()) -> Block:
        """The cases, from columns with a value for each episode."""
        strata = self.strata and replace(self.strata, needs_rejection=needs_rejection)
        rows, phantoms = self.by_case(values), np.array(phantoms, dtype=float)
        return Block(rows, phantoms, self.weights, self.is_sequential, strata=strata)

    @cached_property
    def position(self) -> Index:
        """How many episodes of the same case come before each one."""
        return positions(self.case)

    @cached_property
    def kinds(self) -> Array:
        """The outcome vectors of a clean case, then of each bad one that the policy can produce."""
        kinds = [(CORRECT, 1), (SILENT, 1)]
        if self.can_escalate:
            kinds.append((ESCALATED, self.max_attempts))
        if self.has_check and self.max_attempts > 1:
            kinds += [(SILENT, self.max_attempts), (CORRECT, self.max_attempts)]
        outcomes, attempts = np.array(kinds).T
        return np.hstack([np.eye(3)[outcomes], np.outer(attempts, self.spend)])


def strata_of(sampled: Episodes, steps: Iterable[Episodes], cases: pd.Index) -> Strata | None:
    """The strata of one step, for a group of steps on the same cases."""
    if sampled.strata is None or not sampled.cases.equals(cases):
        return None
    names = sampled.strata.names
    found = (frozenset(names) if step.with_rejections is None else step.with_rejections for step in steps)
    return Strata(names, frozenset[str]().union(*found))


def among(step: Episodes, cases: pd.Index) -> Index | slice:
    """Where those cases are among the step's."""
    return slice(None) if step.cases.equals(cases) else step.cases.get_indexer(cases)


def _numbers(rows: pd.DataFrame, column: str) -> Array:
    return np.array(rows[column].to_numpy(dtype=float, na_value=np.nan))


def _sampled(name: str, rows: pd.DataFrame) -> tuple[pd.DataFrame, Array | None]:
    """The rows of the cases that stand for the population, and those cases' weights in id order."""
    if rows["weight"].isna().all():
        return rows, None
    by_case = rows.groupby("case")
    if (differing := by_case["weight"].nunique() > 1).any():
        raise InputError(f"Step {name!r}: the rows of case {differing.idxmax()!r} differ in weight.")
    is_sampled = by_case["correct"].count() + by_case["error"].count() > 0
    weights = by_case["weight"].max().fillna(is_sampled.astype(float))
    weights = weights[weights > 0]
    if weights.empty:
        raise InputError(f"Step {name!r}: every case has weight 0.")
    return rows[rows["case"].isin(weights.index)], weights.to_numpy(dtype=float)


def _with_rejections(table: pd.DataFrame) -> frozenset[str] | None:
    names = table["stratum"][~table["check_passed"].fillna(True) | table["error"].notna()]
    return None if names.isna().any() else frozenset(names)


def _strata(table: pd.DataFrame) -> Strata | None:
    """Those of the sampled cases, as long as each stratum's weights are equal and add up to its cases."""
    if table["stratum"].isna().any() or table["sequential"].any():
        return None
    cases = table.groupby("case")[["stratum", "weight"]].first()
    sampled = cases[cases["weight"] > 0]
    fair = sampled["stratum"].map(cases["stratum"].value_counts() / sampled["stratum"].value_counts())
    is_fair = np.allclose(sampled["weight"], fair) and np.isclose(sampled["weight"].sum(), len(cases))
    if not is_fair or sampled["stratum"].nunique() == 1:
        return None
    return Strata(sampled["stratum"].to_numpy(str), _with_rejections(table) or frozenset())


def _counted(rows: pd.DataFrame, has_check: bool) -> pd.DataFrame:
    """The attempts that count, in order, with `case_number`; other tools' habits are undone here."""
    rows = rows.assign(case_number=pd.factorize(rows["case"], sort=True)[0], calls=rows["calls"].fillna(1.0))
    rows = rows.sort_values(["case_number", "repeat", "attempt"])
    if (errored := rows["error"].notna()).any():
        is_last = ~rows.duplicated(["case_number", "repeat"], keep="last")
        # An "error" that was graded, rejected and retried is the reason for a rejection.
        is_reason = errored & ~is_last & rows["correct"].notna() & ~rows["check_passed"].fillna(True)
        # A failed call is often scored as 0. But the grade stands where only the check crashed.
        is_check = rows["error"].str.contains("check", case=False) | (
            rows["correct"].fillna(False) & has_check
        )
        void = errored & ~is_reason & rows["correct"].notna() & ~(is_check & rows["check_passed"].isna())
        rows.loc[is_reason, "error"] = None
        rows.loc[void, ["correct", "check_passed"]] = pd.NA
        # A failed send may be listed before the one that was answered. That is no retry.
        rows = rows[is_last | ~(errored & rows["correct"].isna() & rows["check_passed"].isna())]
    return rows


def episodes_of(name: str, table: pd.DataFrame) -> Episodes:
    """Read the rows of one step, in one variant and mode."""
    strata, with_rejections = _strata(table), _with_rejections(table)
    table, weights = _sampled(name, table[_READ])
    rows = table[~table["probe"]]
    if rows.empty:
        raise InputError(f"Step {name!r} has only probes, and no attempt that counts.")
    has_check = bool(
        rows["check_passed"].notna().any() or rows["error"].dropna().str.startswith("check").any()
    )
    rows = _counted(rows, has_check)

    case, repeat = (rows[column].to_numpy(dtype=np.intp) for column in ("case_number", "repeat"))
    changes = (np.diff(case) != 0) | (np.diff(repeat) != 0)
    is_first, is_last = np.append(True, changes), np.append(changes, True)
    episode = np.cumsum(is_first) - 1
    count, case, repeat = int(episode[-1]) + 1, case[is_first], repeat[is_first]
    cases = pd.Index(rows["case"][is_first].unique())
    weights = np.ones(len(cases)) if weights is None else weights
    number = positions(episode) + 1
    right, errored = _numbers(rows, "correct"), rows["error"].notna().to_numpy()
    passed = np.where(is_last, _numbers(rows, "check_passed"), 0.0) if has_check else np.ones(len(rows))

    allowed = _numbers(rows, "max_attempts")[is_last]
    may_retry = (_numbers(rows, "attempt")[is_last] < allowed) & (_numbers(rows, "fatal")[is_last] == 0)
    cut_short = (passed[is_last] == 0) & may_retry  # Its next attempt is due, and wholly unknown.
    ends = Endings(
        number=number[is_last] + cut_short,
        right=np.where(cut_short, np.nan, right[is_last]),
        passed=np.where(cut_short, np.nan, passed[is_last]),
        may_retry=may_retry,
        escalates=(rows["on_fail"] == "escalate").to_numpy()[is_last],
    )
    spent = np.column_stack(
        [np.bincount(episode, _numbers(rows, name)) for name in ("calls", "cost")]
    ).astype(float)

    def turn(chosen: Mask) -> Turn:
        return Turn.of(count, episode[chosen], right[chosen], passed[chosen], errored[chosen])

    retry, blind = turn(number == 2), turn((number == 2) & (rows["arm"] == "blind").to_numpy())
    retry.made[cut_short & (ends.number == 2)] = retry.lost[cut_short & (ends.number == 2)] = True
    if len(probes := table[table["probe"] & (table["arm"] == "blind") & (table["attempt"] == 2)]):
        keys = pd.MultiIndex.from_arrays([cases[case], repeat])
        found = keys.get_indexer(pd.MultiIndex.from_frame(probes[["case", "repeat"]]))
        probes, found = probes[found >= 0], found[found >= 0]
        lost = probes["error"].notna().to_numpy()
        grades, verdicts = (
            np.where(lost, np.nan, _numbers(probes, one)) for one in ("correct", "check_passed")
        )
        blind = Turn.of(count, found, grades, verdicts, lost)

    return Episodes(
        name=name,
        attempts=rows,
        cases=cases,
        weights=weights,
        case=case,
        repeat=repeat,
        first=turn(number == 1),
        retry=retry,
        blind=blind,
        possible=ends.possible(),
        vectors=estimated(History(episode, number, right, passed), ends, spent, case, weights),
        has_check=has_check,
        max_attempts=int(max(ends.number.max(), min(np.nan_to_num(allowed).max(), MOST_UNSEEN_ATTEMPTS))),
        can_escalate=has_check and bool(ends.escalates.any()),
        spend=np.array([rows["calls"].mean(), rows["cost"].mean()]),
        arm=next(iter(rows["arm"][number == 2].mode()), None),
        is_sequential=bool(rows["sequential"].any()),
        strata=strata,
        with_rejections=with_rejections,
    )
