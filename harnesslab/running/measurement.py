"""One measurement under way: its queue of cases, and when it ends."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from harnesslab.data.attempts import END_TO_END, ISOLATED
from harnesslab.data.cases import Case
from harnesslab.harness.attempt import together
from harnesslab.harness.pipeline import Pipeline
from harnesslab.running.calls.gateway import Gateway
from harnesslab.running.calls.spending import CapReached
from harnesslab.running.case_runs import CaseRuns
from harnesslab.running.modes import NOT_RECORDED, STEPS_ALONE, Modes
from harnesslab.running.observed.runner import ObservedRunner
from harnesslab.running.rows import Row
from harnesslab.running.runner import OnEpisode, Runner
from harnesslab.running.stopping import Stopping


class Measurement:
    def __init__(
        self,
        pipeline: Pipeline,
        cases: Sequence[Case],
        gateway: Gateway,
        *,
        repeats: int,
        modes: Modes = STEPS_ALONE,
        blind: bool = False,
        stopping: Stopping | None = None,
        on_episode: OnEpisode | None = None,
    ) -> None:
        self.pipeline, self.gateway, self.repeats, self.modes = pipeline, gateway, repeats, modes
        self.stopping, self._stopping_at_start, self.done = stopping, deepcopy(stopping), 0
        self.capped: CapReached | None = None
        self._cases = [CaseRuns.of(case, pipeline, modes, repeats) for case in cases]
        kind: Any = ObservedRunner if pipeline.is_observed else Runner
        self.runner: Runner = kind(pipeline, self._cases, gateway, modes, blind=blind, on_episode=on_episode)

    async def run(self, concurrency: int) -> None:
        queue = ((runs, n + 1) for runs in self._cases for n in range(self.repeats))

        async def worker() -> None:
            for runs, repeat in queue:
                try:
                    if not await self.runner.repeat(runs, repeat, self.modes):
                        self.modes, self.stopping = NOT_RECORDED, deepcopy(self._stopping_at_start)
                except CapReached as cap:  # Other cases may need no more calls, and still finish.
                    self.capped = cap
                    return
                runs.left -= 1
                self.done += not runs.left
                if self._is_settled() or self.capped:
                    return

        async with self.runner.opened(), self.gateway.opened():
            await together(worker() for _ in range(concurrency))
        if not self.gateway.is_replaying:  # A replay shows what the run found.
            mode = ISOLATED if self.modes.alone else END_TO_END
            rows = [row for runs in self._cases for row in runs.rows if row["mode"] == mode]
            self.runner.require_fair(rows, is_complete=self.done == len(self._cases))

    def _rows(self, runs: CaseRuns) -> list[Row]:
        rows = self.runner.settled_rows(runs)
        return rows if self.modes.whole else [row for row in rows if row["mode"] == ISOLATED]

    def _is_settled(self) -> bool:
        """Judge the cases in their random order, and not as they finish: the easy ones finish first."""
        if not (stopping := self.stopping):
            return False
        while not stopping.verdict and stopping.cases < len(self._cases):
            if (runs := self._cases[stopping.cases]).left:
                break
            stopping.add(runs.case, self._rows(runs), runs.labels)
        return bool(stopping.verdict)

    def take_rows(self) -> list[Row]:
        """Hand over the rows of the cases before the first unfinished one.

        Later cases may have finished too, but quick cases are the easy ones, so they are left out.
        """
        unfinished = next((n for n, runs in enumerate(self._cases) if runs.left), len(self._cases))
        count = self.stopping.cases if self.stopping and self.stopping.verdict else unfinished
        finished, self._cases = self._cases[:count], []
        rows, steps = list[Row](), {step.name for step in self.runner.steps}
        for runs in finished:
            rows += [row for row in self._rows(runs) if row["step"] in steps]
            runs.rows.clear()
        return rows
