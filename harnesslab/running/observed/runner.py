"""The runs of observed code on one case: as it is, with earlier steps' golden answers, and patched."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from typing import Any

from harnesslab.data.attempts import END_TO_END, ISOLATED, PATCHED
from harnesslab.data.cases import as_cell
from harnesslab.data.keys import keys_in, remember
from harnesslab.data.values import plain
from harnesslab.harness.attempt import Job
from harnesslab.harness.episode import Episode
from harnesslab.harness.inputs import EVERYTHING
from harnesslab.harness.step import Step
from harnesslab.models.base import Truth
from harnesslab.models.replay import NotRecorded
from harnesslab.running.calls.gateway import Gateway
from harnesslab.running.case_runs import CaseRuns, GradedEpisode, Run
from harnesslab.running.modes import Modes
from harnesslab.running.observed.app import Observed
from harnesslab.running.observed.calls import RESULT
from harnesslab.running.observed.findings import Findings
from harnesslab.running.observed.graded import Graded
from harnesslab.running.observed.handles import hints_of
from harnesslab.running.observed.objects import is_data
from harnesslab.running.observed.played import Played, answer_of
from harnesslab.running.observed.scripts import Rerun
from harnesslab.running.observed.session import Session
from harnesslab.running.observed.settling import settled
from harnesslab.running.observed.trace import Trace
from harnesslab.running.observed.visits import depth_of, list_in
from harnesslab.running.observed.wiring import Wiring
from harnesslab.running.rows import Row, input_shown, patched_row, skipped_row
from harnesslab.running.runner import OnEpisode, Runner

_NO_POLICY = {"max_attempts": None, "on_fail": None}
"""The code's policy shows only in what it does."""


class ObservedRunner(Runner):
    def __init__(
        self,
        app: Observed,
        cases: Sequence[CaseRuns],
        gateway: Gateway,
        modes: Modes,
        *,
        blind: bool,
        on_episode: OnEpisode | None,
    ) -> None:
        super().__init__(app, cases, gateway, modes, blind=blind, on_episode=on_episode)
        self._app, self._session = app, Session(app, gateway)
        self._results = self._wiring = Wiring(app, set(self._examples))
        self._graded = {step.name: self._graded_of(step, cases) for step in app.steps}
        self._going_on = {step.name: replace(step, on_fail="continue") for step in app.steps}
        self._findings = Findings(app, self._graded, set(self._examples))
        self._endings: dict[str, Counter[str]] = defaultdict(Counter)
        """What followed each step's last rejections."""
        self._keys: set[str] = set()

    def _graded_of(self, step: Step, cases: Sequence[CaseRuns]) -> Graded:
        role = next((role for role in self._app.roles if role.is_step and role.name == step.name), None)
        answers = [answer_of(self._app, runs, step.name) for runs in cases]
        has_update = bool(role.node) if role else self._app.handle.is_graph
        annotation = hints_of(role.function).get("return", Any) if role and not has_update else Any
        return Graded(
            step, [each for each in answers if each is not None], has_update=has_update, annotation=annotation
        )

    def opened(self) -> AbstractAsyncContextManager[None]:
        return self._session.opened()

    @property
    def steps(self) -> list[Step]:
        return [self._app[name] for name in self._wiring.order if self._findings.has_rows(name)]

    @property
    def notes(self) -> list[str]:
        return self._findings.notes(is_alone=self.modes.alone)

    def names_read(self, step: str) -> set[str]:
        return {EVERYTHING, *self._wiring.builds_on[step]}

    def require_fair(self, rows: Sequence[Row], *, is_complete: bool) -> None:
        self._findings.require_sound(rows, is_complete=is_complete)
        super().require_fair([row for row in rows if not row["skipped"]], is_complete=is_complete)

    async def _play(self, runs: CaseRuns, repeat: int, script: Rerun) -> Played:
        inputs = self._app.handle.inputs_of(runs.case)
        trace = await self._session.play(runs.case.id, repeat, inputs, script.rewound())
        played = Played(self._app, self._graded, runs, trace)
        self._findings.add(played)
        return played

    async def repeat(self, runs: CaseRuns, repeat: int, modes: Modes) -> bool:
        with self.gateway.sharing(runs.case.id, repeat):
            try:
                played = await self._play(runs, repeat, Rerun()) if modes.whole else None
                whole = await self._task(Run(runs, repeat, END_TO_END), played) if played else None
            except NotRecorded:
                if not modes.alone:
                    raise
                played = whole = None
            alone = await self._alone(Run(runs, repeat, ISOLATED), played, whole) if modes.alone else None
            for name in list(whole.steps_to_patch(alone)) if whole and modes.patched else ():
                assert whole and played
                await self._patched(whole, played, name)
        return bool(whole) or not modes.whole

    def _note_first_run(self, run: Run, played: Played) -> None:
        rejected = [name for name in played.calls if played.attempts(name)[-1][-1].rejected_by]
        self._wiring.add(played.calls, played.outputs, dict(run.of.case.inputs), rejected)
        crash = played.crash
        if isinstance(crash, Exception) and run.repeat == 1 and run.of.case.id in self._first_cases:
            self._note_crash(self._app[played.culprit or RESULT], crash)

    def _job(self, run: Run, played: Played, name: str, visit: int, *, escalates: bool) -> Job:
        calls, case = played.visits[name][visit].calls, run.of.case
        given = {
            key: value
            for key, value in calls[0].arguments.items()
            if is_data(value) and key not in ("self", "cls")
        }
        if played.visits[name][visit].fans_out:
            items = [tries[0] for tries in played.visits[name][visit].items]
            varying = {key for key in given if len({call.shapes.get(key) for call in items}) > 1}
            given |= {key: [call.arguments.get(key) for call in items] for key in varying}
        if new := {
            key for value in given.values() if not isinstance(value, str) for key in keys_in(plain(value))
        } | set(keys_in(given)):
            self._keys |= new
            remember(self, self._keys)
        step, truth = (
            (self._app[name] if escalates else self._going_on[name]),
            Truth(None) if name in run.task.labels else None,
        )
        return Job(
            self.gateway,
            step,
            {**case.inputs, **given},
            case.id,
            run.repeat,
            truth,
            calls[0].read & given.keys(),
        )

    async def _visit(
        self, run: Run, played: Played, name: str, visit: int, *, escalates: bool
    ) -> GradedEpisode:
        episode = Episode(
            self._job(run, played, name, visit, escalates=escalates), played.attempts(name)[visit]
        )
        rows = await self._graded_rows(run, episode)
        for row in rows:
            row |= {"visit": visit + 1} | _NO_POLICY
        if episode.last.output is None and name not in run.task.labels:
            rows[-1]["output"] = None  # There is nothing to label.
        if episode.last.rejected_by:
            rows[-1]["on_fail"] = "escalate" if escalates else "continue"
        return GradedEpisode(episode, rows)

    async def _task(self, run: Run, played: Played) -> Run:
        """The rows of a whole task or of a patched rerun."""
        runs, is_clean, start = run.of, True, len(run.of.rows)
        if run.mode == END_TO_END:
            self._note_first_run(run, played)
        for name, visits in played.visits.items():
            if name == run.patched or (name == RESULT and played.culprit and played.was_cut_short):
                continue
            for visit in range(len(visits)):
                ends_it = (
                    visit == len(visits) - 1 and not played.is_finished and name in (played.culprit, RESULT)
                )
                graded = run.episodes[name] = await self._visit(run, played, name, visit, escalates=ends_it)
                cells = {
                    "follows_mistake": not is_clean,
                    "is_echo": name == RESULT and bool(played.culprit),
                    "gave_way_to": played.after(name) if graded.episode.last.rejected_by else (),
                }
                runs.rows += [row | cells for row in graded.rows]
                if run.mode == END_TO_END and graded.episode.last.rejected_by == "check":
                    self._endings[name][graded.rows[-1]["on_fail"]] += 1
            is_clean &= not run.episodes[name].has_failed
        self._skip_the_rest(run, [*played.calls], is_finished=played.is_finished)
        if run.mode == END_TO_END:
            first, case = runs.rows[start], runs.case
            if not played.was_cut_short:  # Steps may overlap, and other code runs between them.
                first["task_seconds"] = round(played.trace.seconds, 6)
                excess = played.trace.stopwatch.excess(is_shared=self.gateway.concurrency > 1)
                first["excess_seconds"] = round(excess, 6)
            if not is_clean:  # Somebody may look for where this task went wrong.
                first["input"] = input_shown(next(iter(run.episodes.values())).episode, is_whole=True)
            if played.outputs.keys() - run.task.labels.keys() - {RESULT}:  # Somebody may label those.
                first["golden_case"] = as_cell(case, run.task.labels)
        return run

    def _skip_the_rest(self, run: Run, ran: Sequence[str], *, is_finished: bool) -> None:
        rest = [step for step in self._app.steps if step.name not in ran]
        run.of.rows += [
            skipped_row(step, run.of.case.id, run.repeat) | run.cells | _NO_POLICY for step in rest
        ]
        if is_finished:  # A list with no item needs no call.
            run.task.skipped = tuple(
                step.name for step in rest if run.task.labels.get(step.name) not in ([], "[]")
            )

    def _may_stop(self, run: Run, trace: Trace) -> bool:
        """Whether the steps under measurement are through, and one has not given its golden answer."""
        calls = {
            name: calls for name, calls in trace.calls.items() if name != RESULT and name not in run.episodes
        }
        for name, made in calls.items():
            last = made[-1]
            _, answer = list_in(answer_of(self._app, run.of, name), last)
            is_unchecked = self._app[name].check and not any(each.verdict for each in last.judgements)
            has_more_items = depth_of(answer) > 0 and len(made) < len(answer)
            if any(call.ended is None for call in made) or last.is_rejected or is_unchecked or has_more_items:
                return False
        played = Played(self._app, self._graded, run.of, trace)
        return any(played.standing_in(name) and not played.is_as_golden(name) for name in calls)

    async def _alone(self, run: Run, played: Played | None, whole: Run | None) -> Run:
        """Each run measures the steps that come to it on right inputs, and the next run has their answers."""
        runs = run.of
        script = Rerun(lambda trace: not runs.case.should_escalate and self._may_stop(run, trace))
        if played is None:
            self._note_first_run(run, played := await self._play(runs, run.repeat, script))
        while (
            not await self._take_steps(run, played, script, is_shared=bool(whole))
            and RESULT not in run.episodes
        ):
            played, whole = await self._play(runs, run.repeat, script), None
        is_through = RESULT in run.episodes or (runs.case.should_escalate and not played.was_cut_short)
        unknown = [] if is_through else [name for name in run.task.labels if name not in run.episodes]
        for name in unknown:
            row = skipped_row(self._app[name], runs.case.id, run.repeat) | run.cells
            runs.rows.append(row | _NO_POLICY | {"skipped": False, "calls": None, "cost": None})
        self._findings.unmeasured.update(unknown)
        self._findings.add_alone({name: graded.is_right for name, graded in run.episodes.items()})
        self._skip_the_rest(run, [*run.episodes, *unknown], is_finished=played.is_finished and is_through)
        return run

    async def _take_steps(self, run: Run, played: Played, script: Rerun, *, is_shared: bool) -> bool:
        """Take the steps that this run has measured alone. Returns whether another run would show no more."""
        astray, has_answers, follows = list[str](), False, run.of.case.should_escalate
        for name, calls in played.calls.items():
            if name in run.episodes or (name == RESULT and (played.culprit or played.has_refused_answer)):
                continue
            if not follows and any(
                call.precedes(calls[0]) for other in astray for call in played.calls[other]
            ):
                astray.append(name)
                continue
            is_last = len(played.visits[name]) == 1 and not played.is_finished
            escalates = is_last and (name in (played.culprit, RESULT) or bool(played.handoff))
            graded = run.episodes[name] = await self._visit(run, played, name, 0, escalates=escalates)
            run.of.rows += [row | {"reused": row["calls"]} if is_shared else row for row in graded.rows]
            if self.on_episode:
                await self.on_episode(graded.episode, graded.is_right, run.task.labels.get(name))
            if name == RESULT or follows:
                continue
            if values := played.standing_in(name):
                script.answer(name, values)
                is_off = not played.is_as_golden(name)
                has_answers |= is_off
            else:
                script.repeat(name, calls)
                is_off = graded.is_right is False or name == played.culprit
                self._findings.watched[name] += played.answer(name) is not None
            if is_off:
                astray.append(name)
                if not values:
                    self._findings.blocked.add(name)
                    return True
        return follows or not has_answers

    async def _patched(self, whole: Run, played: Played, name: str) -> None:
        """Run the task again as it went up to that step, which gives its golden answer."""
        runs, script, first = whole.of, Rerun(), played.calls[name][0]
        values = [] if name == RESULT else played.standing_in(name)
        if values is None:
            return
        for step in played.calls.keys() - {RESULT}:
            before = [
                call for call in played.calls[step] if not (first.precedes(call) or first.is_inside(call))
            ]
            script.repeat(step, before)
        script.answer(name, values)
        again = None if name == RESULT else await self._play(runs, whole.repeat, script)
        if again and again.has_refused_answer:
            self._findings.watched[name] += 1
            return
        rerun = Run(runs, whole.repeat, PATCHED, name)
        row = patched_row(self._app[name], runs.case.id, whole.repeat, whole.task.labels[name])
        runs.rows.append(row | rerun.cells | _NO_POLICY)
        if again:
            self._wiring.add_patched(name, played.calls, again.calls)
            await self._task(rerun, again)

    def _is_misrouted(self, runs: CaseRuns, step: Step) -> bool:
        return False  # That is known only once the results are.

    def settled_rows(self, runs: CaseRuns) -> list[Row]:
        usual = {
            name: max(["escalate", "continue"], key=self._endings[name].__getitem__)
            if self._endings[name] or self._app[RESULT].handoffs
            else "continue"
            for name in self._app.upstream
        }
        return self._with_results(runs, settled(runs, self._wiring, usual))
