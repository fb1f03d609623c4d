"""Which label a step takes for which."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from harnesslab.analysis.kinds.fault import Seen
from harnesslab.analysis.kinds.mistakes import Mistakes
from harnesslab.analysis.kinds.sheets import on_form
from harnesslab.analysis.kinds.wrapping import label_in, spelt_alike
from harnesslab.analysis.origins import source_of
from harnesslab.stats.arrays import Array
from harnesslab.stats.estimate import Estimate
from harnesslab.views.formats import plural
from harnesslab.views.sheet import Cell, Displayed, Sheet

NO_LABEL = "(none of these)"
LABELS_SHOWN = 8


@dataclass(frozen=True, repr=False, eq=False)
class Confusion(Displayed):
    """Of first attempts. A label counts as given even if the output has more in it.

    Attributes
    ----------
    matrix
        Unweighted counts, with a row for each expected label and a column for each that was given.
    recall, precision
        By label: how often it is given where it is expected, and expected where it is given. A label that
        is never given has a precision of None.
    """

    _mistakes: Mistakes
    _expected: Array
    _given: Array
    """For each episode, the label's position, or NaN if that is not known."""

    @classmethod
    def of(cls, mistakes: Mistakes) -> "Confusion | None":
        """None unless the step's answers are labels."""
        if not (labels := mistakes.labels):
            return None
        seen, position = mistakes.first[0], {name: n for n, name in enumerate(labels)}

        def expected(row: Seen) -> int | None:
            answer = row.expected or (row.output if row.right else None)
            label = answer and label_in(answer, labels, is_whole=False)
            return position[spelt_alike(label)] if label else None

        # The grader may take "yes" for "true". A wrong "yes" is then that label too.
        meanings: dict[str, set[int | None]] = defaultdict(set)
        for row in (row for row in seen if row.right and row.output):
            meanings[spelt_alike(row.output or "")].add(expected(row))

        def given(n: int) -> int | None:
            row, fault = seen[n], mistakes.faults[n]
            said = spelt_alike(row.output or "")
            if row.right:  # Within a tolerance, it may be another label than the expected one.
                return position.get(said, expected(row))
            if fault and fault.group == "form":
                return expected(row)
            if not fault or not (row.output or row.flaw or row.rejected_by not in (None, "check")):
                return None
            label = label_in(row.output or "", labels, is_whole=not row.flaw)
            meant = meanings.get(said, set())
            place = (
                position[spelt_alike(label)]
                if label
                else next(iter(meant))
                if len(meant) == 1
                else len(labels)
            )
            return len(labels) if place == expected(row) else place

        return cls(mistakes, mistakes.each(lambda n: expected(seen[n])), mistakes.each(given))

    @property
    def labels(self) -> list[str]:
        return list(self._mistakes.labels.values())

    @cached_property
    def matrix(self) -> pd.DataFrame:
        labels, known = self.labels, ~np.isnan(self._expected + self._given)
        counts = np.zeros((len(labels), len(labels) + 1), int)
        np.add.at(counts, (self._expected[known].astype(int), self._given[known].astype(int)), 1)
        matrix = pd.DataFrame(counts, pd.Index(labels, name="expected"), [*labels, NO_LABEL])
        return (matrix if counts[:, -1].any() else matrix.iloc[:, :-1]).rename_axis(columns="given")

    def _shares(self, event: Array, given: Array) -> dict[str, Estimate | None]:
        def is_at(places: Array, n: int) -> Array:
            return np.where(np.isnan(places), np.nan, places == n)

        return {
            label: self._mistakes.share(is_at(event, n), is_at(given, n)) if (given == n).any() else None
            for n, label in enumerate(self.labels)
        }

    @cached_property
    def recall(self) -> dict[str, Estimate | None]:
        return self._shares(self._given, self._expected)

    @cached_property
    def precision(self) -> dict[str, Estimate | None]:
        return self._shares(self._expected, self._given)

    def describe(self) -> Sheet:
        step, matrix, labels = self._mistakes.step, self.matrix, self.labels
        notes, columns = on_form(self._mistakes, "label"), list(matrix.columns)
        if len(labels) > LABELS_SHOWN:
            notes.append(f"These are the {LABELS_SHOWN} of {len(labels)} labels that are missed most often.")
            missed = matrix.sum(axis=1) - np.diag(matrix)
            labels, columns = list(missed.nlargest(LABELS_SHOWN).index), []
        if unknown := len(step) - int(matrix.to_numpy().sum()):
            notes.append(f"The ranges allow for {plural(unknown, 'first attempt')} with an unknown label.")
        rows: dict[str, list[Cell]] = {
            label: [
                *(f"{count:,}" for count in matrix.loc[label][columns]),
                self.recall[label],
                self.precision[label] or "never given",
            ]
            for label in labels
        }
        headings = [f"Gave {name}" if name == NO_LABEL else f"Gave “{name}”" for name in columns]
        headings += ["Label recall\nfound", "Label precision\nright when given"]
        return Sheet(f"{step.name}: each label", source_of(step), ["Expected", *headings], rows, notes)
