"""From a pipeline and its golden set to the fixes that hold up."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from os import PathLike
from typing import Literal

from harnesslab.analysis.compare.comparison import Comparison
from harnesslab.analysis.compose import compose
from harnesslab.analysis.task import Task
from harnesslab.data.cases import Case
from harnesslab.errors import InputError, require_count, require_known
from harnesslab.files.golden import Golden
from harnesslab.harness.pipeline import Pipeline, as_pipeline
from harnesslab.harness.step import Step
from harnesslab.improving.answers import Named, named_by_prompt
from harnesslab.improving.bench import Bench, ByCase
from harnesslab.improving.goal import Goal
from harnesslab.improving.improvement import Improvement
from harnesslab.improving.mining import FEWEST
from harnesslab.improving.parts import parts, usable
from harnesslab.improving.patch import Patch
from harnesslab.improving.race import Course, Entry
from harnesslab.improving.search import Search, guard_for
from harnesslab.models.base import Model
from harnesslab.models.provider_model import as_model
from harnesslab.running.answers import labels_of
from harnesslab.running.calls.spending import Allowance, CapReached
from harnesslab.running.observed.app import Observed
from harnesslab.stats.costs import Costs

MOST_STEPS = 3
Rewriter = Model | Literal[False] | None


def _weakest(task: Task, seen: Mapping[str, ByCase], cases: int) -> list[str]:
    """The steps with the most impact. Impacts hide each other, so a step's own failures count beside them."""
    losses = {}
    for step in (step for step in task.steps if step.correct and step.correct.value is not None):
        assert step.correct and step.correct.value is not None
        is_fatal = step.name in task.results or not (step.survived and step.survived.value)
        own = (1 - step.correct.value) * (step.reached.value or 0) * is_fatal
        not_handed_over = sum(
            each.should_escalate and each.episode.passes_on for each in seen.get(step.name, {}).values()
        )
        losses[step.name] = max(own, (step.impact and step.impact.value) or 0) + not_handed_over / cases
    ranked = sorted(losses, key=lambda name: -losses[name])
    return [name for name in ranked[:MOST_STEPS] if losses[name] > losses[ranked[0]] / 4]


def _with_fixes(work: Step | Pipeline, fixes: Sequence[Patch]) -> Step | Pipeline:
    if isinstance(work, Observed):
        return work.guarded({fix.step: fix.changes["check"].value for fix in fixes})
    steps = {step.name: step for step in as_pipeline(work).steps}
    for fix in fixes:
        steps[fix.step] = fix.applied_to(steps[fix.step])
    return (
        steps[work.name]
        if isinstance(work, Step)
        else Pipeline(steps.values(), results=work.results, description=work.description)
    )


@dataclass
class _Improving:
    work: Step | Pipeline
    bench: Bench
    goal: Goal
    rewriter: Rewriter
    calls_a_step: int
    progress: bool
    entries: list[Entry] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def _say(self, doing: str) -> None:
        if self.progress:
            print(f"{doing} ({self.bench.calls:,} new calls so far)", file=sys.stderr, flush=True)

    def rivals(
        self, tuning: list[Case], held_out: list[Case], steps: Sequence[str] | None
    ) -> dict[str, list[Patch]]:
        """The fixes of each kind, as the tuning cases choose them."""
        self._say(f"Measuring {len(tuning):,} tuning cases")
        pipeline = as_pipeline(self.work, may_be_observed=True)
        attempts, seen = self.bench.run(pipeline, tuning, usable(pipeline, tuning)[1])
        if not seen:  # Observed code with final answers alone.
            seen = self.bench.run(pipeline, tuning, end_to_end=False)[1]
        task, rivals = compose(attempts), {name: list[Patch]() for name in ("prompt", "check", "both")}
        reserve = 3 * len(held_out) * (task.calls.value or 0)
        if steps is None and (ungraded := [step.name for step in task.steps[:-1] if step.accuracy is None]):
            self.notes.append(f"Steps with no golden answers cannot be improved: {', '.join(ungraded)}.")
        if min(len(tuning), len(held_out)) < FEWEST:
            self.notes.append(
                f"There are too few cases: {len(tuning):,} to tune on and {len(held_out):,} held out. "
                f"Finding and proving a fix takes at least {FEWEST} of each, and mostly 50."
            )
        for name in _weakest(task, seen, len(tuning)) if steps is None else steps:
            self._say(f"Looking for fixes to “{name}”")
            episodes = {case: each for case, each in seen.get(name, {}).items() if each.ending is not None}
            if not any(each.is_right is not None for each in episodes.values()):
                self.notes.append(
                    f"Nothing was tried for “{name}”: it has no golden answers in the tuning cases, or runs "
                    "only after another step's mistake."
                )
                continue
            episodes = {
                case: each
                for case, each in episodes.items()
                if each.is_right is not None or each.should_escalate
            }
            step = pipeline[name]
            if pipeline.is_observed:
                found = self._guards(step, episodes)
            else:
                answers = (labels_of(case, pipeline).get(name) for case in held_out)
                found = self._search(step, episodes, reserve, named_by_prompt(step, answers))
            for kind, fixes in found.items():
                rivals[kind] += fixes
        if rivals["both"] in (rivals["prompt"], rivals["check"]):
            del rivals["both"]
        return {kind: fixes for kind, fixes in rivals.items() if fixes}

    def _guards(self, step: Step, seen: ByCase) -> dict[str, list[Patch]]:
        if not (entry := guard_for(step, seen, self.goal)):
            return {}
        self.entries.append(entry)
        return {"check": [entry.patch], "both": [entry.patch]}

    def _search(self, step: Step, seen: ByCase, reserve: float, named: Named) -> dict[str, list[Patch]]:
        course = Course(self.bench, self.goal, step.name, seen, self.calls_a_step)
        search, improved = Search(course, self.rewriter, reserve, named), step
        try:
            prompt_fixes, seen_with_them = search.prompt_fixes(step, seen)
            for fix in prompt_fixes:
                improved = fix.applied_to(improved)
            so_far = len(course.entries)
            on_top = search.check_fixes(improved, seen_with_them)
            for entry in course.entries[so_far:]:
                entry.follows_prompt_fix = bool(prompt_fixes)
            alone = search.check_fixes(step, seen) if prompt_fixes else on_top
        finally:
            self.entries += course.entries
            self.notes += course.notes
        return {"prompt": prompt_fixes, "check": alone, "both": [*prompt_fixes, *on_top]}

    def _task(self, work: Step | Pipeline, cases: list[Case]) -> Task:
        return compose(self.bench.run(work, cases, end_to_end=None if isinstance(work, Step) else True)[0])

    def contest(
        self, rivals: Mapping[str, list[Patch]], cases: list[Case]
    ) -> tuple[Task, dict[str, Comparison]]:
        self._say(f"Comparing on {len(cases):,} held-out cases")
        before = self._task(self.work, cases)
        tasks = {name: self._task(_with_fixes(self.work, fixes), cases) for name, fixes in rivals.items()}
        return before, {name: Comparison.of(before, task, self.goal.costs) for name, task in tasks.items()}


def _rewriter(rewriter: Model | str | bool | None) -> Rewriter:
    if rewriter is False or (rewriter is None and not find_spec("gepa")):
        return False
    if not find_spec("gepa"):
        raise InputError("Rewriting needs the package gepa. In the clone, run: pip install '.[gepa]'")
    return None if rewriter is True else as_model(rewriter)


def improve(
    work: Step | Pipeline,
    golden: Golden,
    *,
    model: Model | str | None = None,
    max_cost: float | Allowance | None = None,
    max_calls: int | None = None,
    tuning: Golden | None = None,
    steps: Sequence[str] | str | None = None,
    silent_cost: float | None = None,
    escalation_cost: float | None = None,
    rewriter: Model | str | bool | None = None,
    calls_a_step: int = 400,
    concurrency: int = 8,
    store: str | PathLike[str] | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Improvement:
    """Write fixes to the prompts and checks of the weakest steps, and keep those that hold up on other cases.

    Candidates are chosen on the tuning cases. The best prompt fix, the best check fix and both together are
    then compared once on the rest. No file is changed. For observed code there are only check fixes.

    Parameters
    ----------
    work, golden, model, concurrency, store
        As for `measure`. Half of the golden set, and at most about 150 cases, is used for tuning.
    max_cost, max_calls
        Caps on all that it newly spends. Stored replies are reused, so running it again goes on.
    tuning
        Cases of your own to tune on. All of `golden` is then held out.
    steps
        Those to improve. The default is up to three with the most impact.
    silent_cost, escalation_cost
        Dollars for each. With these, a fix must save money. Without, it must raise correct tasks, or cut
        silent errors without clearly lowering them.
    rewriter
        The model that rewrites instructions through gepa. The default is `model`, if gepa is installed.
        False leaves them as they are.
    calls_a_step
        About the most calls that candidates for one step may take on the tuning cases.
    """
    require_count("concurrency", concurrency, 1)
    require_count("calls_a_step", calls_a_step, 1)
    if max_calls is not None:
        require_count("max_calls", max_calls, 1)
    pipeline, goal = as_pipeline(work, may_be_observed=True), Goal.of(Costs.of(silent_cost, escalation_cost))
    names = [steps] if isinstance(steps, str) else steps
    for name in names or ():
        require_known("step", name, pipeline.upstream)
    tune, held_out = parts(pipeline, golden, tuning)
    allowance = max_cost if isinstance(max_cost, Allowance) else Allowance(max_cost)
    bench = Bench(model, store, concurrency, allowance, max_calls, seed)
    improving = _Improving(work, bench, goal, _rewriter(rewriter), calls_a_step, progress)
    rivals, contest, comparison, winner, stopped = {}, dict[str, Comparison](), None, None, None
    try:
        rivals = improving.rivals(tune, held_out, names)
        before, contest = improving.contest(rivals, held_out)
        proved = [name for name, change in contest.items() if goal.reason(change, len(contest))]
        winner = max(proved, key=lambda name: goal.rank(contest[name]), default=None)
        comparison = contest[winner] if winner else Comparison.of(before, before)
    except CapReached as cap:
        stopped = str(cap)
    return Improvement(
        pipeline=_with_fixes(work, rivals[winner]) if winner else work,
        fixes=rivals[winner] if winner else [],
        comparison=comparison,
        winner=winner,
        contest=contest,
        calls=bench.calls,
        cost=bench.cost,
        stopped=stopped,
        _goal=goal,
        _entries=improving.entries,
        _notes=list(dict.fromkeys(improving.notes)),
    )
