"""Coverage and first fixes on branches, cascades, logs, loops, hand-offs and numbered sets, by simulation.

It exits 1 if a target is missed.
"""

import sys
from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

import harnesslab as hl
import routes
from routes import Shape
from simulation import as_attempts
from trials import Job, command_line, misses, precision, study

MOST_MISSES = 0.07
RUNS = 200
Sets = Sequence[tuple[float, int]]
"""Each step's error rate and cases. The first step errs most."""

SHAPES = {
    "branches": [
        shape
        for whole, alone, step in (
            (routes.router_followed, routes.router, "refund"),
            (routes.optional_step, routes.optional_step, "look up"),
        )
        for shape in (
            Shape(whole, 100, "end_to_end", step),
            Shape(whole, 100, None, step, has_skipped_rows=False),
            Shape(alone, 100, "isolated", step),
        )
    ],
    "cascade": [Shape(routes.cascade, 100, reached="large")],
    "logs": [Shape(routes.log, 200, loses_first_row=True), Shape(routes.untidy_log, 200)],
    "loop": [Shape(routes.loop, 60, reached="send")],
    "hand_offs": [Shape(routes.hand_offs, 100, "end_to_end"), Shape(routes.hand_offs, 40, "isolated")],
}
NUMBERED: list[Sets] = [((0.2, 500), (0.075, 100)), ((0.18, 300), (0.13, 300), (0.09, 300))]
RANKED = [Shape(routes.router, 200, "isolated"), Shape(routes.optional_step, 200, "isolated")]


def read(shape: Shape, rng: np.random.Generator) -> tuple[hl.Task, bool]:
    """The task, and whether its table was refused as ambiguous and then read as the refusal advises."""
    columns, options = shape.columns(rng.random(shape.cases)), precision(rng)
    try:
        return hl.compose(as_attempts(columns), **options), False
    except hl.InputError as refusal:
        if shape.mode is not None or "mode='end_to_end'" not in str(refusal):
            raise
    columns["mode"][:] = "end_to_end"
    return hl.compose(as_attempts(columns), **options), True


def shape_misses(shape: Shape, rng: np.random.Generator) -> dict[str, bool]:
    task, _ = read(shape, rng)
    missed = {name: misses(getattr(task, name), truth) for name, truth in shape.truth.items()}
    if shape.reached:
        missed["reached"] = misses(task[shape.reached].reached, shape.share_reaching(shape.reached))
    return missed


def print_refusals() -> None:
    rng = np.random.default_rng(0)
    for shape in (shape for family in SHAPES.values() for shape in family if shape.mode is None):
        refused = sum(read(shape, rng)[1] for _ in range(RUNS))
        print(f"Refused with the way out in {refused} of {RUNS} runs: {shape}", flush=True)


def numbered_sets(sets: Sets, rng: np.random.Generator) -> list[dict[str, Any]]:
    """Unrelated golden sets, each numbered from 1 with its hard cases last."""
    return [
        {
            "step": np.full(cases, f"s{j}", dtype=object),
            "case": np.arange(1, cases + 1).astype(str),
            "correct": rng.random(cases) >= 4 * errors * np.sort(rng.random(cases)) ** 3,
        }
        for j, (errors, cases) in enumerate(sets)
    ]


def numbered_misses(sets: Sets, rng: np.random.Generator) -> dict[str, bool]:
    task = hl.compose([as_attempts(table) for table in numbered_sets(sets, rng)], **precision(rng))
    return {"correct": misses(task.correct, prod(1 - errors for errors, _ in sets))}


def chain_like(shape: Shape) -> Shape:
    """The straight chain in which each step's prompt fix truly gains what it does in this shape."""
    steps = [row.step for row in shape.routes[0].rows]
    gains, correct = np.array([shape.share_spoilt_only_by(step) for step in steps]), 1.0
    for _ in range(100):  # A step's gain is the task's chance of correct, times the step's odds of a mistake.
        accuracies = correct / (correct + gains)
        correct = float(accuracies.prod())
    return Shape(partial(routes.chain, dict(zip(steps, accuracies, strict=True))), shape.cases, "isolated")


def _ranks_first(step: str, parts: Sequence[hl.Attempts]) -> bool:
    first = hl.compose(parts).rank_fixes().first
    return (first.step, first.kind) == (step, "prompt")


def first_fix(shape: Shape, rng: np.random.Generator) -> list[bool]:
    """Whether the best fix is ranked first, in the shape and in its chain, on the same random numbers."""
    best = max((row.step for row in shape.routes[0].rows), key=shape.share_spoilt_only_by)
    quantiles = rng.random(shape.cases)
    return [_ranks_first(best, [as_attempts(each.columns(quantiles))]) for each in (shape, chain_like(shape))]


def numbered_first_fix(sets: Sets, rng: np.random.Generator) -> list[bool]:
    """The chain has the same results, under ids that no two steps share."""
    numbered = numbered_sets(sets, rng)
    named = [table | {"case": table["step"] + "-" + table["case"]} for table in numbered]
    return [_ranks_first("s0", [as_attempts(table) for table in tables]) for tables in (numbered, named)]


def ranks_as_chains_do() -> bool:
    rng, is_met = np.random.default_rng(0), True
    trials = [partial(first_fix, shape) for shape in RANKED]
    trials += [partial(numbered_first_fix, sets) for sets in NUMBERED]
    for trial in trials:
        in_shape, in_chain = np.sum([trial(rng) for _ in range(RUNS)], axis=0)
        print(f"Right fix first in {in_shape} of {RUNS} runs, and {in_chain} in a chain: {trial.args[0]}")
        is_met &= bool(in_shape >= in_chain)
    return is_met


def main() -> int:
    jobs = {
        family: [Job(shape_misses, (shape,), MOST_MISSES) for shape in shapes]
        for family, shapes in SHAPES.items()
    }
    jobs["numbered"] = [Job(numbered_misses, (sets,), MOST_MISSES) for sets in NUMBERED]
    options = command_line(__doc__, [*jobs, "refusals", "first_fix"])
    targets_met = [study(jobs, options)]
    if "refusals" in options.families:
        print_refusals()
    if "first_fix" in options.families:
        targets_met.append(ranks_as_chains_do())
    return int(not all(targets_met))


if __name__ == "__main__":
    sys.exit(main())
