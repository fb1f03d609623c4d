"""Pipelines that are no straight chain, as lists of every route that a task can take, with its chance."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from simulation import Array, Columns, case_ids


class Row(NamedTuple):
    step: str
    correct: bool | None
    check_passed: bool | None = None
    skipped: bool = False
    misrouted: bool = False
    should_escalate: bool = False
    visit: int = 1


class Route(NamedTuple):
    """`ending` is one of the three outcomes, or "rightly_escalated"."""

    chance: float
    rows: Sequence[Row]
    ending: str

    @property
    def mistakes(self) -> list[str]:
        return [row.step for row in self.rows if row.correct is False]


def _either(chance: float) -> list[tuple[bool, float]]:
    return [(True, chance), (False, 1 - chance)]


def _answered(*grades: bool) -> str:
    return "correct" if all(grades) else "silent_wrong"


def _checked(accuracy: float, recall: float, false_alarm: float) -> Iterator[tuple[bool, bool, float]]:
    """Whether an output is right, whether it is accepted, and the chance of both."""
    for is_right, chance in _either(accuracy):
        for is_accepted, verdict_chance in _either(1 - (false_alarm if is_right else recall)):
            yield is_right, is_accepted, chance * verdict_chance


def chain(accuracies: dict[str, float]) -> Iterator[Route]:
    for choices in product(*map(_either, accuracies.values())):
        grades, chances = zip(*choices, strict=True)
        yield Route(prod(chances), list(map(Row, accuracies, grades)), _answered(*grades))


def router(*, follows_mistakes: bool = False) -> Iterator[Route]:
    """A wrong route leads to the other branch in a whole task, but not where steps are measured alone."""
    for needed, other, share, accuracy in (("refund", "tech", 0.15, 0.75), ("tech", "refund", 0.85, 0.93)):
        for route in chain({"route": 0.98, needed: accuracy}):
            first, branch = route.rows
            rows = [branch, Row(other, None, skipped=True)]
            if follows_mistakes and not first.correct:
                rows = [Row(needed, None, skipped=True), Row(other, False, misrouted=True)]
            yield Route(share * route.chance, [first, *sorted(rows)], route.ending)


def router_followed() -> Iterator[Route]:
    return router(follows_mistakes=True)


def optional_step() -> Iterator[Route]:
    for route in chain({"read": 0.93, "look up": 0.75, "reply": 0.97}):
        yield route._replace(chance=0.15 * route.chance)
    for chance, (first, last), ending in chain({"read": 0.93, "reply": 0.97}):
        yield Route(0.85 * chance, [first, Row("look up", None, skipped=True), last], ending)


def cascade() -> Iterator[Route]:
    for is_right, is_accepted, chance in _checked(0.7, 0.93, 0.02):
        small = Row("small", is_right, is_accepted)
        if is_accepted:
            yield Route(chance, [small], _answered(is_right))
        else:
            for large in chain({"large": 0.9}):
                yield Route(chance * large.chance, [small, *large.rows], large.ending)


def log(stops: float = 1, cut_short: float = 0) -> Iterator[Route]:
    """That share of the failed tasks end at their first mistake, and `cut_short` of the others early."""
    for chance, rows, ending in chain({"read": 0.85, "decide": 0.85, "reply": 0.85}):
        grades = [row.correct for row in rows]
        share, kept = (cut_short, 2) if all(grades) else (stops, grades.index(False) + 1)
        yield Route(chance * share, rows[:kept], ending)
        yield Route(chance * (1 - share), rows, ending)


def untidy_log() -> Iterator[Route]:
    return log(stops=0.5, cut_short=0.01)


def loop(visit: int = 1) -> Iterator[Route]:
    """A review sends a draft back at most twice, and then to a person."""
    for is_right, is_accepted, chance in _checked(0.7, 0.8, 0.1):
        rows = [Row("draft", is_right, visit=visit), Row("review", True, is_accepted, visit=visit)]
        if is_accepted:
            for sent in chain({"send": 0.97}):
                ending = _answered(is_right, not sent.mistakes)
                yield Route(chance * sent.chance, [*rows, *sent.rows], ending)
        elif visit == 3:
            yield Route(chance, rows, "escalated")
        else:
            for later in loop(visit + 1):
                yield Route(chance * later.chance, [*rows, *later.rows], later.ending)


def hand_offs() -> Iterator[Route]:
    """15% of the cases need a person, and the second step sends 80% of those to one."""
    for is_sent, chance in _either(0.8):
        rows = [Row("classify", None), Row("read", False, not is_sent)]
        marked = [row._replace(should_escalate=True) for row in rows]
        yield Route(0.15 * chance, marked, "rightly_escalated" if is_sent else "silent_wrong")
    for first, (is_right, is_accepted, chance) in product(
        chain({"classify": 0.95}), _checked(0.9, 0.5, 0.02)
    ):
        ending = _answered(is_right, not first.mistakes) if is_accepted else "escalated"
        yield Route(0.85 * first.chance * chance, [*first.rows, Row("read", is_right, is_accepted)], ending)


@dataclass(frozen=True, repr=False)
class Shape:
    """A pipeline and the table that it leaves. `reached` names the step whose share of tasks is studied."""

    pipeline: Callable[[], Iterator[Route]]
    cases: int
    mode: str | None = None
    reached: str | None = None
    has_skipped_rows: bool = True
    loses_first_row: bool = False

    def __repr__(self) -> str:
        words = [self.pipeline.__name__, f"{self.cases} cases", self.mode or "no mode"]
        if not self.has_skipped_rows:
            words.append("no skipped rows")
        if self.loses_first_row:
            words.append("first row lost")
        return ", ".join(words)

    @cached_property
    def routes(self) -> list[Route]:
        """Those with a single mistake come first, so that a chain can have its own on the same cases."""
        return sorted(self.pipeline(), key=lambda route: (len(route.mistakes) != 1, route.mistakes))

    def mean(self, quantity: Callable[[Route], float]) -> float:
        return sum(route.chance * quantity(route) for route in self.routes)

    def share(self, *endings: str) -> float:
        return self.mean(lambda route: route.ending in endings)

    @cached_property
    def truth(self) -> dict[str, float]:
        truth = {name: self.share(name) for name in ("silent_wrong", "escalated", "rightly_escalated")}
        calls = self.mean(lambda route: sum(not row.skipped for row in route.rows))
        return {"correct": self.share("correct", "rightly_escalated"), **truth, "calls": calls}

    def share_reaching(self, step: str) -> float:
        return self.mean(lambda route: any(row.step == step and not row.skipped for row in route.rows))

    def share_spoilt_only_by(self, step: str) -> float:
        return self.mean(lambda route: route.mistakes == [step])

    def columns(self, quantiles: Array) -> Columns:
        """The rows of one task for each of these numbers from 0 to 1, which choose its route."""
        taken = np.searchsorted(np.cumsum([route.chance for route in self.routes]), quantiles)
        rows = [
            (*row, case, self.mode)
            for case, number in zip(case_ids(0, len(taken)), taken, strict=True)
            for row in self.routes[number].rows
            if self.has_skipped_rows or not row.skipped
        ]
        table = np.array(rows[1:] if self.loses_first_row else rows, dtype=object)
        columns = dict(zip([*Row._fields, "case", "mode"], table.T, strict=True))
        return columns | {"calls": np.where(columns["skipped"], 0, np.nan)}
