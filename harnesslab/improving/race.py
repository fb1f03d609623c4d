"""Candidates for one step, scored on its tuning cases. The hopeless ones get few."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from harnesslab.data.cases import ESCALATE, Case
from harnesslab.data.values import digest
from harnesslab.errors import InputError
from harnesslab.harness.exact import default_grader, exact
from harnesslab.harness.step import Step
from harnesslab.improving.bench import Bench, ByCase
from harnesslab.improving.goal import Goal
from harnesslab.improving.patch import Patch
from harnesslab.models.replay import NotRecorded
from harnesslab.stats.arrays import CORRECT, SILENT

STAGES = (6, 12, 24)
"""How many failing cases a candidate has had after each stage, and as many others."""


@dataclass
class Entry:
    """A candidate, and what has become of it. Its `gain` is for each case, in the goal's terms."""

    patch: Patch
    seen: ByCase = field(default_factory=dict)
    gain: float = 0.0
    fixed: int = 0
    broken: int = 0
    fate: str = "dropped: another did better"
    follows_prompt_fix: bool = False


class Course:
    """One step's tuning cases, with its golden inputs, so that no call is spent on another step."""

    def __init__(self, bench: Bench, goal: Goal, name: str, seen: ByCase, calls: int) -> None:
        self.bench, self.goal, self.entries, self.notes = bench, goal, list[Entry](), list[str]()
        self.name = name
        self._limit = len(bench.asked) + calls
        self.cases = {
            case: Case(
                case, dict(each.episode.job.inputs), {name: ESCALATE if each.should_escalate else each.answer}
            )
            for case, each in sorted(seen.items(), key=lambda item: digest([bench.seed, item[0]]))
        }

    @property
    def calls_left(self) -> int:
        return self._limit - len(self.bench.asked)

    def run(self, step: Step, cases: Iterable[str]) -> ByCase:
        if not (listed := [self.cases[case] for case in cases]):
            return {}
        # A candidate whose replies have the wrong form is worse, and says nothing against the grader.
        grade = exact if step.grade is default_grader else step.grade
        return self.bench.run(replace(step, when=None, needs=None, grade=grade), listed)[1].get(step.name, {})

    def worth(self, seen: ByCase, case: str) -> float:
        """An episode with no verdict counts as a silent error, so that failing calls gain nothing."""
        ending = seen[case].ending
        return self.goal.worth(SILENT if ending is None else ending, seen[case].cost)

    def _strata(self, base: ByCase, left_out: Iterable[str]) -> list[list[str]]:
        """The failing cases, and the others."""
        usable = [
            case
            for case in self.cases.keys() - set(left_out)
            if case in base and base[case].ending is not None
        ]
        usable.sort(key=list(self.cases).index)
        return [
            [case for case in usable if (base[case].ending == CORRECT) == is_fine]
            for is_fine in (False, True)
        ]

    def _score(self, entry: Entry, base: ByCase, strata: Sequence[Sequence[str]], size: int | None) -> bool:
        """Returns whether it works at all. One that hands everything over is no fix, at any prices."""
        new = [case for stratum in strata for case in stratum[:size] if case not in entry.seen]
        try:
            entry.seen |= self.run(entry.patch.applied_to(entry.patch.before), new)
        except NotRecorded:
            raise
        except InputError as error:  # Such as a server that takes no schema.
            entry.fate = f"could not run: {error}"
            self.notes.append(f"A candidate for “{self.name}” {entry.fate}")
            return False
        changes = [
            [self.worth(entry.seen, case) - self.worth(base, case) for case in each[:size]] for each in strata
        ]
        total = sum(map(len, strata))
        entry.gain = sum(
            len(each) / total * fmean(part) for each, part in zip(strata, changes, strict=True) if part
        )
        endings = [
            self.goal.worth(ending) - self.goal.worth(base[case].ending or CORRECT)
            for each in strata
            for case in each[:size]
            if (ending := entry.seen[case].ending) is not None
        ]
        entry.fixed, entry.broken = (
            sum(change > 0 for change in endings),
            sum(change < 0 for change in endings),
        )
        if not any(each.episode.passes_on for each in entry.seen.values()):
            entry.fate = "dropped: no output was accepted"
            return False
        if entry.gain <= 0:
            entry.fate = "dropped: it lost as much as it gained" if entry.fixed else "dropped: it fixed none"
        return True

    def race(
        self, patches: Iterable[Patch], base: ByCase, stages: Sequence[int | None] = STAGES
    ) -> Entry | None:
        """The best, if it beats the step that gave `base`. After each stage, the worse half leaves."""
        running = list(map(Entry, patches))
        self.entries += running
        strata = self._strata(base, (case for entry in running for case in entry.patch.used))
        for number, size in enumerate(stages):
            if number > 1 and (len(running) == 1 or self.calls_left <= 0):
                break
            scored = [entry for entry in running if self._score(entry, base, strata, size) and entry.fixed]
            scored.sort(key=lambda entry: -entry.gain)
            running = scored[: math.ceil(len(scored) / 2) + (not number)]
        if not running or running[0].gain <= 0:
            return None
        running[0].fate = "chosen"
        return running[0]

    def finish(self, entry: Entry, base: ByCase) -> ByCase:
        """The winner's episodes, on as many of the other cases as there are calls for."""
        rest = [case for case in self.cases if case in base and case not in entry.patch.used]
        affordable = rest[: len(entry.seen) + max(self.calls_left // 3, 0)]
        step = entry.patch.applied_to(entry.patch.before)
        seen = entry.seen | self.run(step, [case for case in affordable if case not in entry.seen])
        return {case: seen[case] for case in rest if case in seen}
