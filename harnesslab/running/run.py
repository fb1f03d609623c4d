"""Doing one real task with the same steps that are measured."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

from harnesslab.data.attempts import Attempts
from harnesslab.data.cases import id_from
from harnesslab.data.cells import encodable
from harnesslab.data.disk import expanded
from harnesslab.data.encoded import shown
from harnesslab.data.keys import known_keys, without
from harnesslab.errors import InputError, RunStopped, require_count
from harnesslab.harness.attempt import Job
from harnesslab.harness.episode import run_episode
from harnesslab.harness.pipeline import Pipeline, as_pipeline
from harnesslab.harness.step import Step
from harnesslab.harness.walk import failed_when, turn_of, walk
from harnesslab.models.base import Model
from harnesslab.running.blocking import block_on
from harnesslab.running.calls.gateway import Gateway
from harnesslab.running.rows import Row, frame_of, row_of, skipped_row
from harnesslab.running.workspace import Workspace


@dataclass(frozen=True)
class Escalation:
    """What the person who takes over needs: the step, its last output, and why that was rejected."""

    step: str
    rejected_by: str
    reason: str
    output: Any


@dataclass(frozen=True)
class Run:
    """One task's result. `outputs` holds those of the steps before any `escalation`; None if skipped."""

    id: str
    outputs: dict[str, Any]
    escalation: Escalation | None
    attempts: Attempts


def _require_routes(pipeline: Pipeline, inputs: Mapping[str, Any]) -> None:
    """Try each `when` before any step has run, as far as it gets without their outputs."""
    for step in pipeline.steps:
        turn = turn_of(pipeline, step, inputs, dict.fromkeys(pipeline.upstream))
        if turn.failure and turn.read <= inputs.keys():
            raise failed_when(turn, "the task")


def _with_skipped(
    pipeline: Pipeline, kept: Sequence[Step], inputs: Mapping[str, Any], outputs: dict[str, Any]
) -> dict[str, Any]:
    """The saved outputs, and None for the steps that were skipped. The route must still be the same."""
    for step in kept:
        turn = turn_of(pipeline, step, inputs, outputs)
        if turn.failure or turn.is_skipped == (step.name in outputs):
            raise InputError(
                f"Step {step.name!r}: its `when` does not give what it gave in the saved run. "
                "Restart from there."
            )
        outputs.setdefault(step.name, None)
    return outputs


def run(
    work: Step | Pipeline,
    inputs: Mapping[str, Any],
    *,
    model: Model | str | None = None,
    id: str | None = None,
    workspace: str | PathLike[str] | None = None,
    restart: str | None = None,
    concurrency: int = 8,
) -> Run:
    """Run a pipeline on one input, for real: side effects happen, and nothing is graded.

    A provider that stays down, or a check that crashes, raises `RunStopped`.

    Parameters
    ----------
    id
        Names the task, and so sets its idempotency keys. The default is derived from the inputs.
    workspace
        A folder for each step's output and each live reply. Running the same task again reuses
        the replies, and so resumes it.
    restart
        The step to start from, with new replies. Earlier steps keep their saved outputs.
    concurrency
        The most model calls under way at once, in steps that fan out or vote.

    Examples
    --------
    >>> words = Step("words", lambda inputs: inputs["text"].split())
    >>> count = Step("count", lambda inputs: len(inputs["words"]))
    >>> run(Pipeline([words, count]), {"text": "one two"}).outputs["count"]
    2
    """
    require_count("concurrency", concurrency, 1)
    pipeline = as_pipeline(work)
    if not isinstance(inputs, Mapping):
        raise InputError(f"inputs must map names to values, such as {{'text': ...}}, not be {inputs!r:.60}.")
    pipeline.require_inputs(inputs, "the task")
    pipeline.require_values(inputs, "the task")
    _require_routes(pipeline, inputs)
    task = id_from(inputs) if id is None else str(id).strip()
    if not task:
        raise InputError("The task's id is blank.")
    folder = None if workspace is None else expanded(workspace)
    saved = Workspace(folder, task, inputs) if folder else None
    start = 0 if restart is None else list(pipeline.upstream).index(pipeline[restart].name)
    if restart and not saved:
        raise InputError("restart needs the workspace= of the earlier run.")
    outputs = saved.keep(list(pipeline.steps[:start]), is_restart=bool(restart)) if saved else {}
    outputs = _with_skipped(pipeline, pipeline.steps[:start], inputs, outputs)
    store = folder / "store.sqlite" if folder else None
    gateway = Gateway(model, store, concurrency=concurrency, measuring=False, fresh=restart is not None)
    gateway.prepare(pipeline.steps[start:])
    rows: list[Row] = []

    async def steps() -> Escalation | None:
        async with gateway.opened():
            for turn in walk(pipeline, inputs, outputs):
                step = turn.step
                if turn.is_skipped:
                    rows.append(skipped_row(step, task, 1))
                    continue
                job = Job(gateway, step, turn.inputs, task, when_failure=turn.failure)
                episode = await run_episode(job)
                last = episode.last
                if last.error:
                    raise RunStopped(f"Task {task!r} stopped at step {step.name!r}: {last.error}.")
                rows.extend(row_of(episode, attempt) for attempt in episode.attempts)
                if saved:
                    saved.save(step, last.output, job.read, accepted=episode.passes_on)
                if not episode.passes_on:
                    return Escalation(step.name, str(last.rejected_by), last.reason, last.output)
                outputs[step.name] = last.output
        return None

    escalation = block_on(steps)
    frame = frame_of([row | {"correct": None, "mode": "end_to_end"} for row in rows], pipeline.steps)
    frame.loc[frame["skipped"].astype(bool).idxmin(), "input"] = encodable(
        without(known_keys(), shown(inputs))
    )
    return Run(task, outputs, escalation, Attempts.of(frame))
