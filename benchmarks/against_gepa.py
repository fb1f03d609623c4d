"""`improve` beside GEPA alone, on one step with a live model. Both tune and are scored on the same cases.

GEPA gets the feedback that it gets inside `improve`, and all the calls that `improve` may spend on a step.
"""

import argparse

import harnesslab as hl
from harnesslab import lab
from harnesslab.improving.bench import Bench
from harnesslab.improving.goal import Goal
from harnesslab.improving.race import Course
from harnesslab.improving.rewriting import rewritten

CALLS, CONCURRENCY = 200, 1


def gepa_alone(step: hl.Step, golden: str, model: hl.Model, store: str) -> str:
    tuning, held_out = hl.golden.split(golden)
    bench = Bench(model, store, CONCURRENCY, lab.Allowance(None), None, seed=0)
    seen = bench.run(step, tuning)[1][step.name]
    patch = rewritten(Course(bench, Goal(), step.name, seen, CALLS), step, seen, None, CALLS)
    before, after = (
        bench.run(each, held_out)[0] for each in (step, patch.applied_to(step) if patch else step)
    )
    return f"{patch and patch.diff}\n{hl.compare(before, after)}\n{len(bench.asked):,} different requests"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("pipeline", "golden", "model", "base_url", "store"):
        parser.add_argument(name)
    parser.add_argument("--only", choices=["improve", "gepa"])
    options = parser.parse_args()
    step, model = (
        lab.load(options.pipeline),
        hl.OpenAIModel(options.model, base_url=options.base_url, temperature=0.3),
    )
    assert isinstance(step, hl.Step)
    if options.only != "gepa":
        print(
            hl.improve(
                step,
                options.golden,
                model=model,
                store=options.store,
                calls_a_step=CALLS,
                concurrency=CONCURRENCY,
            )
        )
    if options.only != "improve":
        print(gepa_alone(step, options.golden, model, options.store))


if __name__ == "__main__":
    main()
