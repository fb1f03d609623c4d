"""The attempts table as arrays. No other part of the engine knows its columns."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from harnesslab.errors import InputError
from harnesslab.stats.arrays import Array, Index, Mask, ratio, sum_by
from harnesslab.stats.sample import Sample, Strata

ARMS = ("blind", "fallback", "feedback")


class Rows(NamedTuple):
    """One entry for each attempt. Grades, verdicts and `result` are 1, 0 or NaN."""

    row: Index
    """Its position in the table."""
    case: Index
    repeat: Index
    visit: Index
    attempt: Index
    arm: Index
    """Its position in ARMS, or -1."""
    right: Array
    passed: Array
    errored: Mask
    check_crashed: Mask
    grader_crashed: Mask
    fatal: Mask
    escalates: Mask
    max_attempts: Array
    probe: Mask
    skipped: Mask
    misrouted: Mask
    result: Array
    weight: Array
    calls: Array
    cost: Array

    def take(self, chosen: Mask | Index) -> "Rows":
        index = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        return Rows(*(column[index] for column in self))  # type: ignore[arg-type]

    @property
    def is_first(self) -> Mask:
        """For sorted rows, whether each begins an episode."""
        return np.append(True, (np.diff(self.case) | np.diff(self.repeat) | np.diff(self.visit)) != 0)

    @property
    def is_last(self) -> Mask:
        return np.append(self.is_first[1:], True)


def _with_failed_calls(cost: Array, calls: Array, step: Index, errored: Mask) -> Array:
    """A failed call has no bill. It counts as its step's mean call, so that the others' cost stays known."""
    is_known = ~np.isnan(cost)
    if not (unbilled := errored & ~is_known).any():
        return cost
    spent, made = sum_by(step, np.where(is_known, [cost, calls], 0), step.max() + 1)
    return np.where(unbilled, calls * ratio(spent, made)[step], cost)


class Table:
    """An attempts table of one variant, with its `steps` in order of appearance and its `cases` sorted."""

    def __init__(self, frame: pd.DataFrame) -> None:
        def numbers(name: str) -> Array:
            return np.asarray(frame[name].array.to_numpy(float, na_value=np.nan))

        self.frame = frame
        self.step, steps = pd.factorize(frame["step"])
        self.steps: list[str] = steps.tolist()
        case, self.cases = pd.factorize(frame["case"], sort=True)
        error, errors = pd.factorize(frame["error"].array)
        arm, arms = pd.factorize(frame["arm"].array)
        self.stratum, self.stratum_names = pd.factorize(frame["stratum"].array, sort=True)
        self.clusters: pd.Index | None = None
        if (is_named := frame["cluster"].notna().to_numpy()).any():
            self.clusters = pd.Index(
                frame["cluster"][is_named].groupby(case[is_named]).first().reindex(range(len(self.cases)))
            )
        self.should_escalate = np.bincount(case, numbers("should_escalate") == 1) > 0
        self.is_sequential = numbers("sequential") == 1
        self._names_check = np.array([*("check" in text.casefold() for text in errors), False])[error]
        calls = np.nan_to_num(numbers("calls"), nan=1.0)
        self.rows = Rows(
            row=np.arange(len(frame)),
            case=case,
            repeat=numbers("repeat").astype(np.intp),
            visit=numbers("visit").astype(np.intp),
            attempt=numbers("attempt").astype(np.intp),
            arm=np.array([*map(ARMS.index, arms), -1])[arm],
            right=numbers("correct"),
            passed=numbers("check_passed"),
            errored=error >= 0,
            check_crashed=np.array([*(text.startswith("check") for text in errors), False])[error],
            grader_crashed=np.array([*(text.startswith("grader") for text in errors), False])[error],
            fatal=numbers("fatal") == 1,
            escalates=np.asarray(frame["on_fail"].array == "escalate", dtype=bool),
            max_attempts=numbers("max_attempts"),
            probe=numbers("probe") == 1,
            skipped=numbers("skipped") == 1,
            misrouted=numbers("misrouted") == 1,
            result=numbers("result"),
            weight=numbers("weight"),
            calls=calls,
            cost=_with_failed_calls(numbers("cost"), calls, self.step, error >= 0),
        )

    def sampled(self, name: str, rows: Rows) -> tuple[Sample, Rows]:
        """The cases of a step that stand for the population; and their rows, with `case` among those."""
        count = len(self.cases)
        in_step = np.bincount(rows.case, minlength=count) > 0
        weights = in_step.astype(float)
        if (has_weight := ~np.isnan(rows.weight)).any():
            weights = 1.0 * (
                np.bincount(rows.case, ~np.isnan(rows.right) | rows.errored | rows.skipped, count) > 0
            )
            weights[rows.case[has_weight]] = rows.weight[has_weight]
            if (differs := has_weight & (weights[rows.case] != rows.weight)).any():
                case = self.cases[rows.case[differs].min()]
                raise InputError(f"Step {name!r}: the rows of case {case!r} differ in weight.")
            if not weights.any():
                raise InputError(f"Step {name!r}: every case has weight 0.")
        if rows.probe.all():
            raise InputError(f"Step {name!r} has only probes, and no attempt that counts.")
        kept = (weights > 0) & (np.bincount(rows.case, ~rows.probe, count) > 0)
        is_sequential = bool(self.is_sequential[rows.row].any())
        should = self.should_escalate if self.should_escalate.any() else None
        sample = Sample(
            self.cases, weights, None, is_sequential, clusters=self.clusters, should_escalate=should
        )
        strata = (
            None if is_sequential or self.clusters is not None else self._strata(rows, in_step, kept, weights)
        )
        if not kept.all():
            sample, rows = sample.subset(kept), rows.take(kept[rows.case])
            rows = rows._replace(case=(np.cumsum(kept) - 1)[rows.case])
        return replace(sample, strata=strata), rows

    def rejecting_strata(self, rows: Rows) -> frozenset[str] | None:
        """The strata in which any case, labelled or not, had a rejection. None if the table does not say."""
        strata = np.unique(self.stratum[rows.row[(rows.passed == 0) | rows.errored]])
        return None if -1 in strata else frozenset(self.stratum_names[strata])

    def _strata(self, rows: Rows, in_step: Mask, kept: Mask, weights: Array) -> Strata | None:
        """Those of the labelled cases, if each stratum's weights are equal and add up to its cases."""
        if (self.stratum[rows.row] < 0).any():
            return None
        stratum = np.zeros(len(self.cases), np.intp)
        stratum[rows.case] = self.stratum[rows.row]
        codes, of_case, labelled = np.unique(stratum[kept], return_inverse=True, return_counts=True)
        sizes = np.bincount(stratum[in_step])[codes]
        is_fair = np.allclose(weights[kept], (sizes / labelled)[of_case]) and sizes.sum() == in_step.sum()
        if not is_fair or len(codes) == 1:
            return None
        return Strata(list(self.stratum_names[codes]), of_case, self.rejecting_strata(rows) or frozenset())

    def counted(self, rows: Rows, has_check: bool) -> Rows:
        """The attempts that count, in order. Other tools' habits of logging errors are undone here."""
        order = np.lexsort([rows.attempt, rows.visit, rows.repeat, rows.case])
        rows = rows.take(order[~rows.probe[order]])
        if not rows.errored.any():
            return rows
        is_last, is_graded = rows.is_last, ~np.isnan(rows.right)
        # An "error" that was graded, rejected and retried is the reason for a rejection.
        is_reason = rows.errored & ~is_last & is_graded & (rows.passed == 0)
        # A failed call is often scored as 0. But the grade stands where only the check crashed.
        only_check = (self._names_check[rows.row] | ((rows.right == 1) & has_check)) & np.isnan(rows.passed)
        is_void = rows.errored & ~is_reason & is_graded & ~only_check
        right, passed = (np.where(is_void, np.nan, column) for column in (rows.right, rows.passed))
        # A failed send may be listed before the one that was answered. That is no retry.
        is_failed_send = ~is_last & rows.errored & np.isnan(right) & np.isnan(passed)
        return rows._replace(right=right, passed=passed, errored=rows.errored & ~is_reason).take(
            ~is_failed_send
        )
