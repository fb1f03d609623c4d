"""A step's first attempts, by the kind of their mistake and by field."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from harnesslab.analysis.kinds.differences import differences
from harnesslab.analysis.kinds.fault import ANSWER, NOT_RECORDED, RAISED, Fault, Grades, Group, Seen, fault_of
from harnesslab.analysis.kinds.wrapping import is_short, label_in, spelt_alike, without_runaway
from harnesslab.analysis.steps.rates import Share, share_of
from harnesslab.data.parsing import as_number
from harnesslab.stats.arrays import Array, Index, Mask
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.estimate import Estimate
from harnesslab.stats.rows import Rows
from harnesslab.stats.sample import Precision

COLUMNS = ["kind", "count", "example", "group", "case", "expected"]
MOST_LABELS, MOST_NUMBERS = 200, 10
"""With more distinct answers than this, or more that are all numbers, they are not labels."""


def _distinct(step: Episodes, rows: Rows) -> tuple[list[Seen], Index]:
    """The distinct rows among some attempts, and which of them each attempt is."""
    cells = step.frame[["output", "expected", "fields", "rejected_by", "flaw", "reason"]].iloc[rows.row]
    raised = cells.pop("reason").where(cells["rejected_by"] == "exception")
    cells = cells.assign(raised=raised.str.extract(RAISED, expand=False) if raised.count() else None)
    cells.insert(0, "right", rows.right)
    which: Index = np.asarray(cells.groupby(list(cells.columns), dropna=False, sort=False).ngroup())
    firsts = cells.iloc[np.unique(which, return_index=True)[1]].astype(object)
    seen = (Seen(*row) for row in firsts.where(firsts.notna(), None).to_numpy())
    return [row._replace(output=row.output and without_runaway(row.output)) for row in seen], which


@dataclass(frozen=True, eq=False)
class Mistakes:
    """`among` limits the mistakes that are listed to those of some episodes."""

    step: Episodes
    precision: Precision
    among: Mask | bool = True

    @cached_property
    def first(self) -> tuple[list[Seen], Index]:
        return _distinct(self.step, self.step.attempts.take(self.step.is_first))

    def each(self, value: Callable[[int], float | None]) -> Array:
        """For each episode, a function of the number of its distinct row. None becomes NaN."""
        seen, which = self.first
        return np.array(list(map(value, range(len(seen)))), dtype=float)[which]

    def share(self, event: Array, given: Array) -> Estimate:
        """What is unknown although its attempt has a grade is no random part, so it leaves only bounds."""
        step, is_unknown = self.step, (np.isnan(event) & (given != 0)) | np.isnan(given)
        is_selected = step.first.is_graded_by_verdict or (is_unknown & ~np.isnan(step.first.right)).any()
        share = Share(event, given)
        return share_of(step.outcomes, share, self.precision, parts=step.parts, bounds_only=bool(is_selected))

    @cached_property
    def labels(self) -> dict[str, str]:
        """The expected answers, by `spelt_alike`, if they are short and each serves two cases on average."""
        seen, which = self.first
        answers = [row.expected or (row.output if row.right else None) for row in seen]
        labels: dict[str, str] = {}
        for row, answer in sorted(zip(seen, answers, strict=True), key=lambda each: not each[0].expected):
            if answer is None or (not row.expected and label_in(answer, labels, is_whole=False)):
                continue
            if not is_short(answer) or "|" in answer or len(labels) > MOST_LABELS:
                return {}
            labels.setdefault(spelt_alike(answer), answer.strip())
        cases = np.unique(self.step.case[np.array([answer is not None for answer in answers])[which]])
        most = MOST_LABELS if None in map(as_number, labels) else MOST_NUMBERS
        return dict(sorted(labels.items())) if 2 <= len(labels) <= min(most, len(cases) / 2) else {}

    @cached_property
    def _has_records(self) -> bool:
        """An expected record may also hold facts by which a grader judges a text."""
        return any(
            row.stated.keys() - {ANSWER} or (isinstance(row.wanted, dict) and row.wanted.keys() & row.record)
            for row in self.first[0]
        )

    @cached_property
    def _forgiven(self) -> set[str]:
        """In a log, the fields that differ in some right attempt. Their grader has a tolerance."""
        right = (row for row in self.first[0] if row.right and row.is_comparable and not row.stated)
        return {name for row in right for name in row.differing()}

    def _grades(self, row: Seen) -> Grades:
        """Those that the table states, or else by comparing. With none, not even the names are known."""
        if not self._has_records:
            return {}
        if stated := {name: grade for name, grade in row.stated.items() if name != ANSWER}:
            return stated
        names = row.wanted if isinstance(row.wanted, dict) else {}
        if row.right != 0:
            return dict.fromkeys(names, True if row.right else None)
        if row.output is None:
            return dict.fromkeys(names, False if row.flaw or row.rejected_by not in (None, "check") else None)
        differing = row.differing()
        doubtful = differing & self._forgiven & row.record.keys()
        if len(differing) == 1 and not (row.flaw or row.rejected_by == "schema" or row.answer != row.output):
            doubtful = set()
        return {name: None if name in doubtful else name not in differing for name in names}

    @cached_property
    def _by_row(self) -> list[Grades]:
        return list(map(self._grades, self.first[0]))

    @cached_property
    def fields(self) -> dict[str, int]:
        """How many episodes are known to expect each field."""
        counts = Counter[str]()
        for grades, count in zip(self._by_row, np.bincount(self.first[1]).tolist(), strict=True):
            counts.update(dict.fromkeys(grades, count))
        return dict(counts)

    def of_field(self, name: str) -> Estimate:
        """How often it is right, where it is expected."""
        seen, grades = self.first[0], self._by_row

        def is_expected(n: int) -> bool:
            if grades[n] or seen[n].expected:
                return name in grades[n]
            return not (seen[n].right and seen[n].record) or name in seen[n].record

        event = self.each(lambda n: grades[n].get(name, True if seen[n].right else None))
        return self.share(event, self.each(is_expected))

    def _is_of_form(self, row: Seen) -> bool:
        was_never_graded = row.rejected_by == "schema" and False not in row.stated.values()
        return was_never_graded or fault_of(row, self._grades(row), self.labels).is_of_form

    def are_of_form(self, rows: Rows) -> Mask:
        """Which of these attempts, first or not, failed in a way that says nothing against their inputs."""
        are_of_form, may_be_wrong = np.zeros(len(rows.row), bool), (rows.right != 1) & ~rows.errored
        if may_be_wrong.any():
            seen, which = _distinct(self.step, rows.take(may_be_wrong))
            are_of_form[may_be_wrong] = np.array(list(map(self._is_of_form, seen)))[which]
        return are_of_form

    @cached_property
    def faults(self) -> list[Fault | None]:
        """Of each distinct row that is wrong."""
        return [
            fault_of(row, grades, self.labels) if row.right == 0 else None
            for row, grades in zip(self.first[0], self._by_row, strict=True)
        ]

    @cached_property
    def episodes(self) -> dict[Fault, list[int]]:
        """Those of each kind, the kind with most weight first."""
        episodes: dict[Fault, list[int]] = {}
        for n in np.flatnonzero((self.step.first.right == 0) & self.among).tolist():
            if fault := self.faults[self.first[1][n]]:
                episodes.setdefault(fault, []).append(n)
        weights = self.step.outcomes.weights
        return dict(sorted(episodes.items(), key=lambda kind: (-weights[kind[1]].sum().round(9), kind[0])))

    @property
    def count(self) -> int:
        return sum(map(len, self.episodes.values()))

    @property
    def are_known(self) -> bool:
        """Whether anything is known of any mistake, except that it is one."""
        return any(fault.kind != NOT_RECORDED for fault in self.episodes)

    @cached_property
    def by_group(self) -> dict[Group, int]:
        counts = Counter[Group]()
        for fault, episodes in self.episodes.items():
            counts[fault.group] += len(episodes)
        return dict(counts.most_common())

    def of_kind(self, column: str, name: str) -> Estimate:
        """The share of first attempts with a mistake of that "kind", or of that "group"."""

        def is_one(n: int) -> bool | None:
            if (fault := self.faults[n]) is None:
                return False if self.first[0][n].right else None
            return getattr(fault, column) == name or (None if fault.kind == NOT_RECORDED else False)

        return self.share(np.where(self.among, self.each(is_one), 0.0), np.ones(len(self.step)))

    @cached_property
    def frame(self) -> pd.DataFrame:
        """A row for each kind. Its example is an output, or else why there is none."""
        step, rows = self.step, []
        for fault, episodes in self.episodes.items():
            row = self.first[0][self.first[1][n := episodes[0]]]
            reason = step.frame["reason"].iloc[step.attempts.row[step.is_first][n]]
            example = row.output or (reason if isinstance(reason, str) else "")
            if row.flaw and row.output == row.expected:  # `parse` has left out what was amiss.
                example += f" (the reply was {row.flaw})"
            case = step.sample.cases[step.case[n]]
            rows.append([fault.kind, len(episodes), example, fault.group, case, row.expected or ""])
        return pd.DataFrame(rows, columns=COLUMNS).astype({"count": int})

    @property
    def differences(self) -> pd.DataFrame:
        """A row for each field and way in which each mistake differs, apart from fields that are right."""
        step, rows = self.step, []
        for n, fault in sorted((n, fault) for fault, episodes in self.episodes.items() for n in episodes):
            row, grades = self.first[0][self.first[1][n]], self._by_row[self.first[1][n]]
            given, wanted = (row.record or row.output, row.wanted) if row.is_comparable else (None, None)
            where = step.sample.cases[step.case[n]], step.outcomes.repeat[n]
            for difference in differences(given, wanted, apart_from=list(filter(grades.get, grades))):
                rows.append([*where, fault.kind, *difference, row.output, row.expected])
        return pd.DataFrame(rows, columns=["case", "repeat", "kind", "field", "way", "output", "expected"])
