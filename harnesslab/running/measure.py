"""Running a step or a pipeline against a golden set."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

from harnesslab.data.attempts import END_TO_END, PATCHED, Attempts
from harnesslab.data.cases import Case
from harnesslab.data.values import digest
from harnesslab.errors import InputError, RunStopped, require_count
from harnesslab.files.golden import Golden
from harnesslab.harness.pipeline import Pipeline, as_pipeline
from harnesslab.harness.step import Step
from harnesslab.models.base import Model
from harnesslab.running.blocking import block_on
from harnesslab.running.calls.gateway import Gateway
from harnesslab.running.calls.spending import Allowance
from harnesslab.running.calls.store import default_store
from harnesslab.running.calls.wording import CASES_WATCHED
from harnesslab.running.measurement import Measurement
from harnesslab.running.modes import planned
from harnesslab.running.progress import Progress
from harnesslab.running.rows import frame_of
from harnesslab.running.setups import setups_of
from harnesslab.running.stopping import StopAt, Stopping
from harnesslab.views.formats import joined


def harmless(step: Step) -> Step:
    if step.double is not None:
        fallback = step.fallback if step.fallback is None or isinstance(step.fallback, Model) else step.double
        return replace(step, run=step.double, fallback=fallback, side_effects=False)
    if step.side_effects:
        raise InputError(
            f"Step {step.name!r} has side effects. Give it a harmless double=, "
            "or measure with allow_side_effects=True."
        )
    return step


def prepared(work: Step | Pipeline, *, allow_side_effects: bool) -> Pipeline:
    pipeline = as_pipeline(work, may_be_observed=True)
    if allow_side_effects or pipeline.is_observed:
        return pipeline
    return Pipeline(map(harmless, pipeline.steps), results=pipeline.results, description=pipeline.description)


def measure(
    work: Step | Pipeline,
    golden: Golden,
    *,
    model: Model | str | None = None,
    repeats: int = 1,
    end_to_end: bool | None = None,
    blind: bool = False,
    concurrency: int = 8,
    max_cost: float | Allowance | None = None,
    max_calls: int | None = None,
    executor: Any = None,
    stop_at: StopAt | None = None,
    store: str | PathLike[str] | None = None,
    fresh: bool = False,
    variant: str | None = None,
    allow_side_effects: bool = False,
    seed: int = 0,
    progress: bool = True,
) -> Attempts:
    """Run a step or a pipeline on every case of a golden set, and return the table of attempts.

    Parameters
    ----------
    work
        A step, a pipeline, or existing code from `observe`.
    golden
        A path, a DataFrame or a list of cases. They run in a random order, set by `seed`; with
        `stop_at`, a cluster at a time.
    model
        For every step that has none of its own. Plain code needs none.
    repeats
        Independent episodes of each case.
    end_to_end
        By default each step runs alone, on golden inputs; each task runs whole, on real outputs; and
        wherever a step went wrong, the rest of the task runs again on its golden answer. What has the same
        inputs in two of these is made once. With only final answers, the default is whole tasks.
        False measures only the steps alone, and True only whole tasks.
    blind
        After a rejected first attempt, also asks again unchanged. This probe shows what the
        feedback adds, and never counts towards an outcome or the task's cost. Observed code gets none.
    concurrency
        The most cases, model calls and sync functions under way at once.
    max_cost, max_calls
        The US dollars that this call may newly spend, and the live calls that it may make. On
        reaching either, the finished cases are returned and marked as partial. Several calls
        can share one `lab.Allowance(dollars)` as their `max_cost`.
    executor
        A `concurrent.futures` executor or a Dask client, for sync steps, checks and graders that
        are heavy on CPU. Model calls and the store stay in this process.
    stop_at
        Stops as soon as the share that ends correct is clearly above or below this target. For a
        pipeline that is the task's share; `{"route": 0.95}` waits for those steps instead. Every
        later interval allows for the stop, and is wider than a fixed sample's.
    store
        The SQLite file that keeps each live reply as it arrives. Running again reuses them, so a
        stopped run resumes. The default is `.harnesslab/store.sqlite`.
    fresh
        Draws new replies even where stored ones fit.
    variant
        A name for this set-up, for the table's `variant` column.
    allow_side_effects
        Runs steps with side effects for real, and not through their doubles. Each then runs once a case,
        so the default measures only the steps alone. Observed code always runs with its doubles.

    Examples
    --------
    >>> from harnesslab import Case
    >>> shout = Step("shout", lambda inputs: inputs["text"].upper())
    >>> measure(shout, [Case("a", {"text": "hi"}, "HI")], progress=False).frame["correct"].tolist()
    [True]
    """
    require_count("repeats", repeats, 1)
    require_count("concurrency", concurrency, 1)
    if max_calls is not None:
        require_count("max_calls", max_calls, 1)
    pipeline = prepared(work, allow_side_effects=allow_side_effects)
    modes, cases = planned(pipeline, golden, end_to_end)
    stopping = None
    if stop_at is not None:
        stopping = Stopping(stop_at, list(pipeline.upstream), repeats=repeats, has_steps_alone=modes.alone)
    gateway = Gateway(
        model,
        store or default_store(),
        concurrency=concurrency,
        measuring=True,
        fresh=fresh,
        max_cost=max_cost,
        max_calls=max_calls,
        executor=executor,
    )
    cases = sorted(cases, key=lambda case: digest([seed, case.id]))
    if stopping:
        cases = stopping.in_order(cases, seed)
    run = Measurement(pipeline, cases, gateway, repeats=repeats, modes=modes, blind=blind, stopping=stopping)
    return attempts_from(run, golden, cases, concurrency, seed=seed, progress=progress, variant=variant)


def attempts_from(
    run: Measurement,
    golden: object,
    cases: Sequence[Case],
    concurrency: int,
    *,
    seed: int,
    progress: bool,
    variant: str | None = None,
) -> Attempts:
    """Run a measurement to its end."""
    gateway, is_sequential = run.gateway, run.stopping is not None
    gateway.prepare(run.pipeline.steps)
    gateway.wording.cases = {case.id for case in cases[:CASES_WATCHED]}
    display = Progress(gateway, len(cases)) if progress else None
    block_on(lambda: run.run(concurrency), lambda: display.show(run.done) if display else None)
    stopped = f"{run.capped}; run again to go on" if run.capped else ""
    settled = ""
    if run.stopping and run.stopping.verdict:
        stopped, settled = "", f"stopped, since after {run.stopping.cases:,} cases {run.stopping.verdict}"
    if display:
        display.show(run.done, last="; ".join(filter(None, [stopped or settled, run.modes.note])))
    if not (rows := run.take_rows()):
        raise RunStopped(f"No case was finished: {stopped}.")

    frame = frame_of(rows, run.runner.steps)
    rows.clear()  # A large run should not be held twice.
    frame = frame.assign(variant=variant, partial=bool(stopped))
    # A run that could have stopped, and did not, chose its size too.
    frame["sequential"] = is_sequential
    notes = frame["case"].drop_duplicates().map({case.id: case.note for case in cases}).drop_duplicates()
    frame["note"] = notes.astype("str")
    if said := joined(run.modes.note or "", *run.runner.notes):
        first = (frame["mode"] == END_TO_END).argmax()
        frame.loc[first, "note"] = joined(*frame["note"][first : first + 1].dropna(), said)
    firsts = frame[["mode", "step"]].drop_duplicates()
    frame["setup"] = firsts["step"][firsts["mode"] != PATCHED].map(setups_of(run, golden, cases, seed))
    return Attempts.of(frame)
