"""The CPU time and peak memory of every public analysis feature, on simulated attempts. Needs Linux.

Each row runs in a process of its own, from attempts in memory to the text, HTML or picture that a user
sees. Its peak includes the tables. Only the command's rows also time the imports and the reading.
With --against, it exits 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import importlib
import io
import json
import multiprocessing
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import harnesslab as hl


class Size(NamedTuple):
    steps: int = 5
    cases: int = 200
    repeats: int = 3
    variants: int = 3
    rows: str = "^(?!followed)"
    """A pattern for the rows that run at this size."""


class Usage(NamedTuple):
    seconds: float
    megabytes: float


class Target(NamedTuple):
    speedup: float = 1
    megabytes: float = np.inf
    memory_share: float = np.inf


SIZES = {
    "usual": Size(),
    "cases": Size(cases=2000),
    "steps": Size(steps=30),
    "variants": Size(variants=20, rows="contest|cheapest|side_by_side|health"),
    "followed": Size(rows="^followed"),
    "followed-cases": Size(cases=2000, rows="^followed"),
    "followed-steps": Size(steps=30, rows="^followed"),
    "million": Size(cases=182_500, repeats=1, variants=1, rows="^report: html$"),
}
TARGETS = {
    ("usual", "report: html"): Target(3),
    ("steps", "rank_fixes: print"): Target(5),
    ("steps", "rank_fixes by money: print"): Target(5, megabytes=300),
    ("variants", "cheapest: print"): Target(3),
    ("million", "report: html"): Target(2, memory_share=0.5),
}
NOISE_SHARE, NOISE_SECONDS = 0.1, 0.02
"""How much longer a row with no target of its own may take, and still count as no slower."""


def simulated(steps: int, cases: int, repeats: int = 1, *, seed: int = 0, whole: bool = False) -> hl.Attempts:
    """Steps that are right 90% of the time, with a check, one retry, and a distinct cost for each attempt."""
    rng, frames, reached = np.random.default_rng(seed), [], np.arange(cases * repeats)
    for step in range(steps):
        waiting = reached
        for attempt in (1, 2):
            right = rng.random(len(waiting)) < 0.9
            passed = rng.random(len(waiting)) > np.where(right, 0.02, 0.8)
            case, repeat = np.divmod(waiting, repeats)
            rows = {"step": f"s{step}", "case": case, "repeat": repeat + 1, "attempt": attempt}
            rows |= {"correct": right, "check_passed": passed, "cost": rng.gamma(4, 0.001, len(case))}
            rows |= {"output": np.where(right, "yes", "no"), "tags": np.where(case % 4, "short", "long")}
            rows |= {"seconds": rng.lognormal(size=len(case)), "check_score": rng.normal(2 * right)}
            frames.append(pd.DataFrame(rows))
            waiting = waiting[~passed]
        if whole:
            reached = np.setdiff1d(reached, waiting)
    return hl.read_attempts(pd.concat(frames).assign(mode="end_to_end" if whole else "isolated"))


def followed(steps: int, cases: int, repeats: int) -> hl.Attempts:
    """The steps alone, whole tasks and patched reruns, from a simulated model."""
    names = [f"s{step}" for step in range(steps)]
    pipeline = hl.Pipeline(
        hl.Step(name, hl.Prompt(f"{{{earlier}}}"))
        for earlier, name in zip(["n", *names], names, strict=False)
    )
    golden = [hl.Case(str(n), {"n": n}, dict.fromkeys(names, f"label{n % 5}")) for n in range(cases)]
    model = hl.testing.SimulatedModel(0.7 ** (1 / steps))
    return hl.measure(pipeline, golden, model=model, repeats=repeats, progress=False)


class Tables(NamedTuple):
    variants: dict[str, hl.Attempts]
    whole: hl.Attempts | None
    golden: list[hl.Case]
    followed: hl.Attempts | None = None

    @classmethod
    def of(cls, size: Size) -> Tables:
        shape = size.steps, size.cases, size.repeats
        variants = {f"v{n}": simulated(*shape, seed=n) for n in range(size.variants)}
        if size.variants == 1:
            return cls(variants, None, [])
        golden = [hl.Case(str(n), {"text": f"text {n}"}, f"answer {n}") for n in range(size.cases)]
        return cls(
            variants,
            simulated(*shape, seed=size.variants, whole=True),
            golden,
            followed(*shape) if size.rows == "^followed" else None,
        )

    @property
    def attempts(self) -> hl.Attempts:
        return self.variants["v0"]

    def task(self, **options: Any) -> hl.Task:
        return hl.compose(self.attempts, **options)

    def tasks(self) -> dict[str, hl.Task]:
        return {name: hl.compose(attempts) for name, attempts in self.variants.items()}

    def whole_task(self) -> hl.Task:
        assert self.whole
        return hl.compose(self.whole)

    def followed_task(self) -> hl.Task:
        assert self.followed
        return hl.compose(self.followed)

    def assumed(self) -> hl.Task:
        step = hl.Assumed(0.9, recall=0.8, retries=1, cost=0.004)
        return hl.compose([step] * self.attempts.frame["step"].nunique())


def gain(task: hl.Task, *steps: str) -> object:
    changed = task
    for step in steps:
        changed = changed.what_if(step, recall=0.95)
    return hl.compare(task, changed)


def full_report(tables: Tables) -> Path:
    task = tables.task()
    validation = hl.validate(task, tables.whole_task())
    return hl.report(task, "full.html", target=0.9, validation=validation, baseline=tables.variants["v1"])


def lab() -> Any:
    return importlib.import_module("harnesslab.lab")


def draw(figure: Any) -> None:
    figure.savefig(io.BytesIO(), format="png")


VIEWS: dict[str, Callable[[Any], object]] = {
    "print": str,
    "notebook": lambda result: result._repr_html_(),
    "plot": lambda result: draw(result.plot()),
    "to_dict": lambda result: result.to_dict(),
    "frame": lambda result: result.frame,
    "widget": lambda result: result.widget,
    "figure": draw,
    "html": lambda path: path.stat(),
    "docx": lambda path: path.stat(),
}
SHOWN, PLOTTED = ("print", "notebook"), ("print", "notebook", "plot")
FEATURES: dict[str, tuple[Callable[[Tables], object], tuple[str, ...]]] = {
    "correct": (lambda tables: tables.task().correct, ("print",)),
    "task": (Tables.task, (*PLOTTED, "to_dict", "frame")),
    "task on separate cases": (lambda tables: tables.task(shared_cases=False), PLOTTED),
    "task with a mix": (lambda tables: tables.task(mix={"long": 0.1}), SHOWN),
    "whole runs": (Tables.whole_task, (*PLOTTED, "to_dict")),
    "assumed steps": (Tables.assumed, PLOTTED),
    "step": (lambda tables: tables.task()["s1"], SHOWN),
    "diagnosis": (lambda tables: tables.task()["s1"].diagnosis, PLOTTED),
    "repeats": (lambda tables: tables.task()["s1"].repeats, SHOWN),
    "by_tag": (lambda tables: tables.task().by_tag, SHOWN),
    "correlation": (lambda tables: tables.task().correlation, SHOWN),
    "what_if": (lambda tables: tables.task().what_if("s1", recall=0.95), PLOTTED),
    "gain": (lambda tables: gain(tables.task(), "s1"), SHOWN),
    "gain of three changes": (lambda tables: gain(tables.task(), "s1", "s2", "s3"), ("print",)),
    "rank_fixes": (lambda tables: tables.task().rank_fixes(), (*PLOTTED, "frame")),
    "rank_fixes by money": (
        lambda tables: tables.task().rank_fixes(silent_cost=40, escalation_cost=2),
        SHOWN,
    ),
    "break_even": (lambda tables: tables.task().break_even("s1"), PLOTTED),
    "compare": (lambda tables: hl.compare(tables.attempts, tables.variants["v1"]), SHOWN),
    "contest": (lambda tables: hl.compare(tables.variants), PLOTTED),
    "validate": (lambda tables: hl.validate(tables.attempts, tables.whole_task()), PLOTTED),
    "cheapest": (lambda tables: hl.plan.cheapest(tables.variants, target=0.85), PLOTTED),
    "next_calls": (lambda tables: hl.plan.next_calls(tables.task(), 100), SHOWN),
    "failures": (lambda tables: hl.plan.failures(tables.task(), 1000), SHOWN),
    "nines": (lambda tables: hl.plan.nines(hl.Assumed(0.95, recall=0.9, retries=1), 10), SHOWN),
    "cases_for_target": (lambda tables: hl.plan.cases_for_target(0.95, 0.98), ("print",)),
    "cases_for_recall": (lambda tables: hl.plan.cases_for_recall(0.2, 0.95), ("print",)),
    "cases_for_gain": (lambda tables: hl.plan.cases_for_gain(0.9, 0.95), ("print",)),
    "health": (lambda tables: hl.golden.health(tables.golden, *tables.variants.values()), SHOWN),
    "gate": (lambda tables: hl.testing.gate(tables.attempts, min_correct=0.85), SHOWN),
    "explore": (lambda tables: tables.task().explore(), ("widget",)),
    "browse": (lambda tables: tables.task().browse(), ("widget",)),
    "side_by_side": (lambda tables: lab().side_by_side(tables.tasks()), ("figure",)),
    "Table": (lambda tables: lab().Table(tables.tasks()), ("notebook",)),
    "report": (lambda tables: hl.report(tables.task(), "report.html", target=0.9), ("html",)),
    "report for Word": (lambda tables: hl.report(tables.task(), "report.docx", target=0.9), ("docx",)),
    "report with all sections": (full_report, ("html",)),
    "followed task": (Tables.followed_task, (*PLOTTED, "to_dict")),
    "followed rank_fixes": (lambda tables: tables.followed_task().rank_fixes(), ("print",)),
    "followed explore": (lambda tables: tables.followed_task().explore(), ("widget",)),
    "followed report": (
        lambda tables: hl.report(tables.followed_task(), "report.html", silent_cost=40, escalation_cost=2),
        ("html",),
    ),
    "followed mistakes": (lambda tables: tables.followed_task()["s1"].mistakes, ("print",)),
    "followed confusion": (lambda tables: tables.followed_task()["s1"].confusion, ("print",)),
    "latency": (lambda tables: tables.whole_task().latency, ("print",)),
    "compare by money": (
        lambda tables: hl.compare(tables.attempts, tables.variants["v1"], silent_cost=40, escalation_cost=2),
        ("print",),
    ),
    "threshold": (
        lambda tables: hl.checks.threshold(tables.attempts, step="s1", max_silent=0.05),
        ("print", "plot"),
    ),
}
COMMANDS = {
    "command: analyze": "analyze v0.csv",
    "command: analyze --json": "analyze v0.csv --json",
    "command: report": "report v0.csv -o command.html --target 0.9",
    "command: gate": "gate v0.csv --min-correct 0.85 --baseline v1.csv",
}
ROWS = [f"{feature}: {view}" for feature, (_, views) in FEATURES.items() for view in views] + list(COMMANDS)


@cache
def tables_of(size: Size) -> Tables:
    return Tables.of(size)


def measure_row(size: Size, row: str) -> Usage:
    feature, view = row.split(": ")
    tables, started = tables_of(size), time.process_time()
    VIEWS[view](FEATURES[feature][0](tables))
    return Usage(time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def serve(size: Size) -> None:
    """Measure each row named on the standard input in a fork, so that none warms another's caches."""
    for warm_up in ("report: html", "task: plot", "task: notebook", "explore: widget"):
        measure_row(Size(steps=2, cases=30), warm_up)
    tables = tables_of(size)
    if size.variants > 1:
        for name in ("v0", "v1"):
            hl.write_attempts(tables.variants[name], f"{name}.csv")
    print("ready", flush=True)
    for row in sys.stdin:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            print(json.dumps(pool.submit(measure_row, size, row.strip()).result()), flush=True)


@contextmanager
def measurer(checkout: Path, size_name: str) -> Iterator[Callable[[str], Usage]]:
    """A function that measures a row with the library in that checkout."""
    threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    environment = os.environ | threads | {"PYTHONPATH": str(checkout.resolve())}
    with tempfile.TemporaryDirectory() as folder:
        start = partial(subprocess.Popen, cwd=folder, env=environment, text=True)
        arguments = [sys.executable, str(Path(__file__).resolve()), "--serve", size_name]
        with start(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:

            def answer() -> str:
                assert server.stdout
                return str(server.stdout.readline()) or sys.exit(f"The library in {checkout} failed.")

            def measure(row: str) -> Usage:
                if row not in COMMANDS:
                    print(row, file=server.stdin, flush=True)
                    return Usage(*json.loads(answer()))
                line = [sys.executable, "-m", "harnesslab", *COMMANDS[row].split()]
                with start(line, stdout=subprocess.DEVNULL) as command:
                    _, status, usage = os.wait4(command.pid, 0)
                if os.waitstatus_to_exitcode(status) not in ((0, 1, 3) if row == "command: gate" else (0,)):
                    sys.exit(f"{row} failed in {checkout}.")
                return Usage(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)

            answer()
            yield measure


def against_target(ours: Usage, theirs: Usage, target: Target | None) -> tuple[str, bool]:
    """The target in words, and whether it is met."""
    if target is None:
        return "no slower", ours.seconds <= (1 + NOISE_SHARE) * theirs.seconds + NOISE_SECONDS
    megabytes = min(target.megabytes, target.memory_share * theirs.megabytes)
    words = f"{target.speedup:g} times faster"
    if megabytes < np.inf:
        words += f", {megabytes:,.0f} MB"
    return words, target.speedup * ours.seconds <= theirs.seconds and ours.megabytes <= megabytes


def compare_size(size_name: str, rows: list[str], other: Path | None, usual: dict[str, Usage]) -> int:
    """Print the rows at that size, with their growth from the `usual` size. Returns the targets missed."""
    size, missed = SIZES[size_name], 0
    print(
        f"\n{size_name}: {size.steps} steps, {size.cases:,} cases x {size.repeats}, {size.variants} variants"
    )
    header = f"{'':38}{'CPU s':>8}{'MB':>7}{'growth':>8}"
    print(f"{header}{'other s':>9}{'MB':>7}{'speed-up':>10}  target" if other else header, flush=True)
    with ExitStack() as stack:
        measure = stack.enter_context(measurer(Path(__file__).parents[1], size_name))
        measure_other = stack.enter_context(measurer(other, size_name)) if other else None
        for row in rows:
            ours = measure(row)
            if size_name in ("usual", "followed"):
                usual[row] = ours
            growth = f"{ours.seconds / usual[row].seconds:.1f}" if row in usual else ""
            line = f"{row:38}{ours.seconds:8.2f}{ours.megabytes:7,.0f}{growth:>8}"
            if measure_other:
                theirs = measure_other(row)
                target, is_met = against_target(ours, theirs, TARGETS.get((size_name, row)))
                line += f"{theirs.seconds:9.2f}{theirs.megabytes:7,.0f}{theirs.seconds / ours.seconds:10.1f}"
                line += f"  {target}" if is_met else f"  {target}: MISSED"
                missed += not is_met
            print(line, flush=True)
    return missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="run the same rows there too")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--rows", default="", metavar="PATTERN", help="such as 'rank_fixes|: plot'")
    parser.add_argument("--targets", action="store_true", help="only the rows with a target of their own")
    parser.add_argument("--serve", choices=SIZES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve(SIZES[options.serve])
        return 0
    if options.against and not (options.against / "harnesslab" / "__init__.py").exists():
        parser.error(f"{options.against} is not a checkout of harnesslab")
    missed = 0
    usual: dict[str, Usage] = {}
    for size_name in options.sizes:
        rows = [row for row in ROWS if re.search(options.rows, row) and re.search(SIZES[size_name].rows, row)]
        if options.targets:
            rows = [row for row in rows if (size_name, row) in TARGETS]
        if rows:
            missed += compare_size(size_name, rows, options.against, usual)
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
