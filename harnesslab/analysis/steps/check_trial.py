"""Several checks, scored on the same first attempts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from harnesslab.analysis.kinds.mistakes import Mistakes
from harnesslab.analysis.kinds.sheets import kinds_sheet
from harnesslab.analysis.origins import source_of
from harnesslab.analysis.steps.rates import Share, rate
from harnesslab.data.attempts import Attempts
from harnesslab.errors import InputError, require_known, require_share
from harnesslab.stats.arrays import Array, Mask
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.estimate import Estimate
from harnesslab.stats.rows import Table
from harnesslab.stats.sample import Precision
from harnesslab.views.formats import plural
from harnesslab.views.sheet import Cell, Displayed, Sheet, clipped

CURRENT = "current"
"""The name under which a step's own check is scored."""
MOST_CHECKS = 20
_SCORES = ["Mistakes caught", "False alarms", "Newly rejected"]


@dataclass(frozen=True, repr=False, eq=False)
class Scored(Displayed):
    """Checks that all have to pass, after the step's schema.

    Attributes
    ----------
    recall, false_alarm
        None if no attempt was wrong, or none right.
    newly_rejected
        First attempts that the current check accepts. Their retries are what measuring would cost.
    """

    names: tuple[str, ...]
    recall: Estimate | None
    false_alarm: Estimate | None
    newly_rejected: int
    is_chosen: bool
    _source: str
    _gaps: list[str]

    @property
    def cells(self) -> list[Cell]:
        return [self.recall, self.false_alarm, f"{self.newly_rejected:,}"]

    def describe(self) -> Sheet:
        names, lead, gaps = " + ".join(self.names) or "no check", "", self._gaps
        if self.is_chosen:
            lead = f"The best subset: {names}."
            gaps = ["These scores are optimistic, because the same attempts chose the checks.", *gaps]
        return Sheet(lead, self._source, ["Checks", *_SCORES], {names: self.cells}, gaps=gaps)


@dataclass(frozen=True, repr=False, eq=False)
class CheckTrial(Displayed):
    """What `try_checks` returns. `trial["a"]` scores one check, and `trial["a", "current"]` two together.

    Attributes
    ----------
    rejects
        A column for each check and a row for each of the `attempts`: 1, 0, or NaN for no verdict.
    crashes
        The first exception of each check that raised any.
    """

    attempts: Attempts
    rejects: pd.DataFrame
    crashes: Mapping[str, str]

    @cached_property
    def _step(self) -> Episodes:
        return Episodes.read(self.attempts.frame["step"].iloc[0], Table(self.attempts.frame))

    @cached_property
    def _source(self) -> str:
        return source_of(self._step)

    @cached_property
    def _gaps(self) -> list[str]:
        gaps = [f"“{name}” crashed: {clipped(error)}" for name, error in self.crashes.items()]
        unknown = self.rejects.isna().sum()
        gaps += [f"“{name}” has no verdict on {plural(n, 'attempt')}." for name, n in unknown.items() if n]
        return [" ".join(gaps)] if gaps else []

    def _together(self, names: tuple[str, ...]) -> Array:
        verdicts = self.rejects[list(names)].to_numpy()
        by_schema = self.attempts.frame["rejected_by"].fillna("check").to_numpy() != "check"
        return np.where((verdicts == 1).any(axis=1) | by_schema, 1, verdicts.sum(axis=1))

    def _scored(self, names: tuple[str, ...], *, is_chosen: bool = False) -> Scored:
        rejected, right = self._together(names), self._step.first.right
        recall, false_alarm = (  # Where a check crashed is no random sample of the attempts.
            rate(
                self._step,
                Share(rejected, given),
                Precision(),
                bounds_only=bool(np.isnan(rejected[given == 1]).any()),
            )
            for given in (1 - right, right)
        )
        new = int(np.sum((rejected == 1) & (self.rejects[CURRENT] != 1)))
        return Scored(names, recall, false_alarm, new, is_chosen, self._source, self._gaps)

    def __getitem__(self, names: str | tuple[str, ...]) -> Scored:
        listed = (names,) if isinstance(names, str) else tuple(names)
        for name in listed:
            require_known("check", name, self.rejects.columns)
        return self._scored(listed)

    def adds(self, name: str) -> tuple[int, int]:
        """The mistakes that only this check catches, and the false alarms that only it raises."""
        others = tuple(self.rejects.columns.drop(self[name].names[0]))
        alone = (self.rejects[name] == 1) & (self._together(others) != 1)
        mistakes, alarms = (int(np.sum(alone & (self._step.first.right == grade))) for grade in (0, 1))
        return mistakes, alarms

    @cached_property
    def _missed(self) -> Mistakes:
        return Mistakes(self._step, Precision(), among=self._together(tuple(self.rejects.columns)) != 1)

    @cached_property
    def missed(self) -> pd.DataFrame:
        """The mistakes that no check rejects: each one's `kind`, with a row for each `field` and `way`."""
        return self._missed.differences

    def best(self, max_false_alarm: float) -> Scored:
        """The checks that catch most together, with at most that share of false alarms on these attempts.

        Of equals, those with fewer false alarms win, then fewer checks. A crash counts against a check.
        """
        require_share("max_false_alarm", max_false_alarm)
        names, right, rejects = list(self.rejects.columns), self._step.first.right, self.rejects.to_numpy()
        by_schema = self._together(()) == 1

        def stopped(chosen: Mask, verdicts: Mask) -> Array:
            """For every subset, as the bits of its index, how many of the chosen attempts it rejects."""
            codes = verdicts[chosen & ~by_schema] @ 2 ** np.arange(len(names))
            passing = np.bincount(codes, minlength=2 ** len(names)).reshape([2] * len(names))
            for axis in range(len(names)):  # Now each counts the attempts that no check outside it rejects.
                passing = passing.cumsum(axis)
            return np.asarray(chosen.sum() - passing.ravel()[::-1])

        caught, alarms = stopped(right == 0, rejects == 1), stopped(right == 1, rejects != 0)
        subsets = np.flatnonzero(alarms <= max_false_alarm * np.sum(right == 1) + 1e-9)
        if not len(subsets):
            raise InputError(f"The step's schema alone raises more false alarms than {max_false_alarm:g}.")
        best = subsets[np.lexsort([np.bitwise_count(subsets), alarms[subsets], -caught[subsets]])[0]]
        return self._scored(tuple(name for n, name in enumerate(names) if best >> n & 1), is_chosen=True)

    @property
    def frame(self) -> pd.DataFrame:
        """A row for each check."""
        rows = {}
        for name in self.rejects.columns:
            scored, (mistakes, alarms) = self[name], self.adds(name)
            rows[name] = {
                "recall": scored.recall and scored.recall.value,
                "false_alarm": scored.false_alarm and scored.false_alarm.value,
                "own_catches": mistakes,
                "own_false_alarms": alarms,
                "newly_rejected": scored.newly_rejected,
            }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("check")

    def _missed_sheet(self) -> Sheet:
        lead = f"Missed by every check: {plural(self._missed.count, 'mistake')}."
        return replace(kinds_sheet(self._missed), lead=lead)

    def describe(self) -> Sheet:
        rows: dict[str, list[Cell]] = {
            name: [*self[name].cells, *(f"{count:,}" for count in self.adds(name))]
            for name in self.rejects.columns
        }
        wrong = int((self._step.first.right == 0).sum())
        attempts = plural(len(self.rejects), "first attempt")
        lead = f"{plural(len(rows), 'check')} on {attempts}, {wrong:,} of them wrong."
        notes = ["Only newly rejected attempts need new calls, for their retries."]
        if schema := int((self._together(()) == 1).sum()):
            notes.append(
                f"Every row includes {plural(schema, 'attempt')} rejected before any check, as by the schema."
            )
        columns = ["Check", *_SCORES, "Catches that no other makes", "False alarms of its own"]
        return Sheet(
            lead, self._source, columns, rows, notes, self._gaps, [self._missed_sheet()] if wrong else []
        )
