"""`improve` beside GEPA alone, on one step with a live model. Both tune and are scored on the same cases.

GEPA gets the feedback that it gets inside `improve`, and all the calls that `improve` may search with.
"""

import argparse

import harnesslab as hl
from harnesslab import lab
from harnesslab.improving.bench import Bench
from harnesslab.improving.goal import Goal
from harnesslab.improving.race import Course
from harnesslab.improving.rewriting import rewritten

CONCURRENCY = 1
"""A local server then reads each new instruction once, and not once for each of its slots."""


def gepa_alone(step: hl.Step, golden: str, model: hl.Model, store: str, calls: int) -> str:
    tuning, held_out = hl.golden.split(golden)
    bench = Bench(model, store, CONCURRENCY, lab.Allowance(None), None, seed=0)
    seen, before = bench.run(step, tuning)[1][step.name], bench.run(step, held_out)[0]
    measured = len(bench.asked)
    patch = rewritten(Course(bench, Goal(), step.name, seen, calls), step, seen, None, calls)
    after = bench.run(patch.applied_to(step) if patch else step, held_out)[0]
    return f"{patch and patch.diff}\n{hl.compare(before, after)}\n{len(bench.asked) - measured:,} calls"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("pipeline", "golden", "model", "base_url", "store"):
        parser.add_argument(name)
    parser.add_argument("--only", choices=["improve", "gepa"])
    parser.add_argument("--calls", type=int, default=400)
    options = parser.parse_args()
    step = lab.load(options.pipeline)
    assert isinstance(step, hl.Step)
    model = hl.OpenAIModel(options.model, base_url=options.base_url, temperature=0.3)
    if options.only != "gepa":
        running = {"model": model, "store": options.store, "concurrency": CONCURRENCY}
        hl.measure(step, options.golden, progress=False, **running)
        better = hl.improve(step, options.golden, calls_a_step=options.calls, **running)
        print(better, better.tried.to_string(), sep="\n")
    if options.only != "improve":
        print(gepa_alone(step, options.golden, model, options.store, options.calls))


if __name__ == "__main__":
    main()
