"""The search for one step's best prompt fix, its best check fix, and the best check for that prompt."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from harnesslab import checks
from harnesslab.data.values import plain
from harnesslab.errors import InputError
from harnesslab.harness.prompt import Prompt
from harnesslab.harness.step import Step
from harnesslab.improving import prompts
from harnesslab.improving.answers import Named, golden_outputs
from harnesslab.improving.bench import ByCase, Seen
from harnesslab.improving.goal import Goal
from harnesslab.improving.mining import Output, all_of, caution_on, described, mined, rejects
from harnesslab.improving.patch import Patch, Value
from harnesslab.improving.race import Course, Entry
from harnesslab.models.base import Model
from harnesslab.models.replay import NotRecorded
from harnesslab.stats.arrays import CORRECT, ESCALATED, SILENT
from harnesslab.views.sheet import clipped

WORTH_A_TRY = 0.05
"""With a smaller share of failures, no further calls are spent on a step."""
_ROUNDS, _FEWEST_TO_REWRITE = 2, 60


def _share(seen: ByCase, *endings: int) -> float:
    return sum(each.ending in endings for each in seen.values()) / max(len(seen), 1)


def _output(seen: Seen) -> Output:
    return Output(seen.episode.last.output, seen.episode.job.inputs)


def mined_checks(step: Step, seen: ByCase, goal: Goal, named: Named | None = None) -> list[Value]:
    """Where a step's answers are not outputs, as for a grader of facts, its right outputs serve."""
    right, wrong = (
        [_output(each) for each in seen.values() if each.ending == ending and each.episode.passes_on]
        for ending in (CORRECT, SILENT)
    )
    golden = [
        Output(value, seen[case].episode.job.inputs) for case, value in golden_outputs(step, seen).items()
    ]
    return mined(golden or right, right, wrong, goal, named)


def guard_for(step: Step, seen: ByCase, goal: Goal) -> Entry | None:
    """For observed code: the mined checks, whose rejections would go to a person."""
    if not (added := mined_checks(step, seen, goal)):
        return None
    check, passed_on = all_of(added), [each for each in seen.values() if each.episode.passes_on]
    names = [
        name for name in passed_on[0].episode.job.inputs if re.search(rf"'{re.escape(name)}['.]", check.code)
    ]
    inputs = ", ".join(f"{name!r}: {name if name.isidentifier() else '...'}" for name in names)
    like = clipped(repr(plain(max(passed_on, key=lambda each: each.ending == CORRECT).episode.last.output)))
    setup = (
        f"# Where the output of {step.name!r} goes on: after any retries, vote or loop, and only if no\n"
        f"# check of your own has rejected it. `output` is the part that is graded, such as {like}\n"
        f"inputs = {{{inputs}}}"
    )
    patch = Patch(
        step,
        "check",
        described(added),
        {"check": check},
        setup,
        is_observed=True,
        caution=caution_on(step.name, added),
    )
    stopped = [each.ending for each in passed_on if rejects(check, _output(each))]
    return Entry(patch, seen, fixed=stopped.count(SILENT), broken=stopped.count(CORRECT), fate="chosen")


class Search:
    """`reserve` is the calls that must be left for the held-out cases."""

    def __init__(
        self, course: Course, rewriter: Model | Literal[False] | None, reserve: float, named: Named
    ) -> None:
        self._course, self._rewriter, self._reserve, self._named = course, rewriter, reserve, named

    def _can_afford(self, calls: int, what: str) -> bool:
        if self._course.calls_left < calls:
            return False
        if not (has_room := self._course.bench.has_room(calls + self._reserve)):
            self._course.notes.append(f"The caps left no room to try {what} for “{self._course.name}”.")
        return has_room

    def prompt_fixes(self, step: Step, seen: ByCase) -> tuple[list[Patch], ByCase]:
        """Each builds on the one before. With them come the episodes of the step that has them all."""
        chosen: list[Patch] = []
        for number in range(_ROUNDS + 1):
            if _share(seen, SILENT, ESCALATED) < (WORTH_A_TRY if chosen else 1e-9):
                break
            if number < _ROUNDS:
                taken = [
                    entry.patch.changes.keys()
                    for entry in self._course.entries
                    if entry.fate != "chosen" and not entry.fixed
                ]
                taken += [patch.changes.keys() for patch in chosen]
                is_open = len(chosen) == number and (
                    not number or self._can_afford(_FEWEST_TO_REWRITE, "a second prompt fix")
                )
                patches = [
                    each
                    for each in prompts.candidates(step, seen, self._named)
                    if is_open and each.changes.keys() not in taken
                ]
            else:
                patches = list(self._rewritten(step, seen))
            if winner := self._course.race(patches, seen):
                chosen.append(winner.patch)
                step, seen = winner.patch.applied_to(step), self._course.finish(winner, seen)
        return chosen, seen

    def _rewritten(self, step: Step, seen: ByCase) -> Iterator[Patch]:
        calls = self._course.calls_left // 2
        if self._rewriter is False or not isinstance(step.run, Prompt) or calls < _FEWEST_TO_REWRITE:
            return
        if len(seen) >= 6 and self._can_afford(calls, "new instructions"):
            from harnesslab.improving.rewriting import rewritten

            try:
                yield from filter(
                    None, [rewritten(self._course, step, seen, self._rewriter or step.model, calls)]
                )
            except NotRecorded:
                raise
            except InputError as error:
                self._course.notes.append(
                    f"The instructions of “{step.name}” could not be rewritten: {error}"
                )

    def check_fixes(self, step: Step, seen: ByCase) -> list[Patch]:
        chosen: list[Patch] = []
        for candidates in (self._with_checks, self._with_threshold, self._with_retries):
            if winner := self._course.race(candidates(step, seen), seen, stages=[None]):
                chosen.append(winner.patch)
                step, seen = winner.patch.applied_to(step), winner.seen
        return chosen

    @staticmethod
    def _after_own(step: Step, added: list[Value]) -> Value:
        return all_of([Value(step.check, "step.check"), *added] if step.check else added)

    def _with_checks(self, step: Step, seen: ByCase) -> Iterator[Patch]:
        if added := mined_checks(step, seen, self._course.goal, self._named):
            changes = {"check": self._after_own(step, added)}
            yield Patch(step, "check", described(added), changes, caution=caution_on(step.name, added))

    def _with_threshold(self, step: Step, seen: ByCase) -> Iterator[Patch]:
        """Log-probabilities have to be asked for, so this takes a call for each case."""
        is_promising = step.threshold is None and _share(seen, SILENT) >= WORTH_A_TRY
        if not (
            is_promising and isinstance(step.run, Prompt) and self._can_afford(2 * len(seen), "a threshold")
        ):
            return
        check, course = (
            self._after_own(step, [Value(checks.confidence, "hl.checks.confidence")]),
            self._course,
        )
        scoring = replace(
            step, check=check.value, threshold=-math.inf, retries=0, fallback=None, when=None, needs=None
        )
        with suppress(InputError):  # The model gives no log-probabilities.
            cases = [course.cases[case] for case in seen]
            course.bench.run(scoring, cases[:1])
            attempts, _ = course.bench.run(scoring, cases)
            cut = checks.threshold(
                attempts, silent_cost=course.goal.silent, escalation_cost=course.goal.escalated
            ).threshold
            if math.isfinite(cut) and (attempts.frame["check_score"] < cut).any():
                changes = {"check": check, "threshold": Value.of(cut)}
                yield Patch(step, "check", f"a confidence of at least {cut:.3g}", changes)

    def _with_retries(self, step: Step, seen: ByCase) -> Iterator[Patch]:
        escalated = sum(each.ending == ESCALATED and not each.episode.last.fatal for each in seen.values())
        if not escalated or step.side_effects or not self._can_afford(2 * escalated, "other retries"):
            return
        for retry in ("feedback", "blind"):
            retries = step.retries + 1 if retry == step.retry else max(step.retries, 1)
            description = f"{retries} {retry} {'retry' if retries == 1 else 'retries'}"
            yield Patch(step, "check", description, {"retries": Value.of(retries), "retry": Value.of(retry)})
