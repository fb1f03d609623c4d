"""Pipelines whose later steps survive or catch mistakes: coverage, and the step that is ranked first.

The tables are made as a default `measure` makes them. The truth is counted in two million simulated tasks,
apart from the library. It exits 1 if a target is missed.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

import harnesslab as hl
from simulation import OUTCOMES, Array, Columns, Mask, as_attempts, case_ids
from trials import Job, command_line, misses, precision, study

MOST_MISSES, MOST_WRONG = 0.07, 0.05
TASKS_FOR_TRUTH = 2_000_000


class Luck(NamedTuple):
    """By step and case: its own error on a right input and on a wrong one, and whether it survives that."""

    errs: Mask
    errs_on_wrong_input: Mask
    survives: Mask
    is_noticed: Mask
    """By case: whether the final check would reject a wrong output."""


@dataclass(frozen=True)
class Chain:
    """Each step reads the one before, and the task is judged by the last.

    Attributes
    ----------
    errors, harmless
        Each step's error rate on right inputs; and for all but the last, the share that the next survives.
    recall
        Of a check on the last step, which catches inherited mistakes too. It has no retry.
    is_noisy
        Whether a step's own errors are drawn anew on another input, and do not go with the case.
    hard
        The share of cases on which every step errs three times as often as on the others.
    """

    errors: tuple[float, ...]
    harmless: tuple[float, ...]
    cases: int = 300
    recall: float = 0
    is_noisy: bool = False
    hard: float = 0

    def luck(self, count: int, rng: np.random.Generator) -> Luck:
        shape = len(self.errors), count
        difficulty = np.where(rng.random(count) < self.hard, 3, 1) / (1 + 2 * self.hard)
        rates = np.array(self.errors)[:, None] * difficulty
        errs = rng.random(shape) < rates
        again = rng.random(shape) < rates if self.is_noisy else errs
        survives = rng.random(shape) < np.array([1, *self.harmless])[:, None]
        return Luck(errs, again, survives, rng.random(count) < self.recall)

    def wrong(self, luck: Luck, patched: int | None = None) -> Mask:
        """By step and case, whether its output in a whole task is wrong."""
        outputs = [np.zeros(len(luck.is_noticed), bool)]
        for j in range(len(self.errors)):
            is_wrong = np.where(outputs[-1], luck.errs_on_wrong_input[j] | ~luck.survives[j], luck.errs[j])
            outputs.append(is_wrong & (j != patched))
        return np.array(outputs[1:])

    def outcomes(self, luck: Luck) -> Array:
        is_wrong = self.wrong(luck)[-1]
        return np.asarray(np.mean([~is_wrong, is_wrong & ~luck.is_noticed, is_wrong & luck.is_noticed], 1))

    def _rows(self, luck: Luck, j: int, wrong: Mask, kept: Mask, mode: str, patched: int | None) -> Columns:
        count, is_last = int(kept.sum()), j == len(self.errors) - 1
        passed = ~(wrong & luck.is_noticed)[kept] if is_last and self.recall else np.full(count, None)
        same = {"step": f"s{j}", "mode": mode, "patched": None if patched is None else f"s{patched}"}
        return {
            **{name: np.full(count, value, dtype=object) for name, value in same.items()},
            "case": case_ids(0, self.cases)[kept],
            "correct": ~wrong[kept],
            "check_passed": passed,
            "result": np.full(count, is_last),
        }

    def attempts(self, rng: np.random.Generator) -> hl.Attempts:
        luck, steps, every = self.luck(self.cases, rng), range(len(self.errors)), np.ones(self.cases, bool)
        whole = self.wrong(luck)
        parts = [self._rows(luck, j, luck.errs[j], every, "isolated", None) for j in steps]
        parts += [self._rows(luck, j, whole[j], every, "end_to_end", None) for j in steps]
        for j in steps:
            is_patched, rerun = whole[j] & (~whole[:j].any(axis=0) | luck.errs[j]), self.wrong(luck, j)
            parts += [self._rows(luck, k, rerun[k], is_patched, "patched", j) for k in steps[j:]]
        return as_attempts(*parts)


@cache
def truth(chain: Chain, removed: tuple[float, ...] = (), caught: float = 0) -> Array:
    """The three outcomes, with those shares of each step's own errors removed, and of the misses caught."""
    rng = np.random.default_rng(0)
    luck = chain.luck(TASKS_FOR_TRUTH, rng)
    shares = np.pad(removed, (0, len(chain.errors) - len(removed)))
    stays = rng.random(luck.errs.shape) >= shares[:, None]
    is_noticed = luck.is_noticed | (rng.random(TASKS_FOR_TRUTH) < caught)
    return chain.outcomes(
        Luck(luck.errs & stays, luck.errs_on_wrong_input & stays, luck.survives, is_noticed)
    )


def true_impact(chain: Chain, j: int) -> float:
    return float(truth(chain, (*[0] * j, 1))[0] - truth(chain)[0])


def coverage(chain: Chain, rng: np.random.Generator) -> dict[str, bool]:
    task = hl.compose(chain.attempts(rng), **precision(rng))
    missed = {
        name: misses(getattr(task, name), true) for name, true in zip(OUTCOMES, truth(chain), strict=True)
    }
    for j, step in enumerate(task.steps):
        missed[f"impact of step {j + 1}"] = misses(step.impact, true_impact(chain, j))
    return missed


def what_ifs(chain: Chain, rng: np.random.Generator) -> dict[str, bool]:
    """A better first prompt, a better last check, a worse first step, and every fix at once."""
    task, names = (
        hl.compose(chain.attempts(rng), **precision(rng)),
        [f"s{j}" for j in range(len(chain.errors))],
    )
    all_at_once = task.what_if(names[-1], misses_caught=0.5)
    for name in names:
        all_at_once = all_at_once.what_if(name, errors_removed=0.5)
    worse = replace(chain, errors=(0.5, *chain.errors[1:]))
    changes = {
        "prompt fix": (task.what_if(names[0], errors_removed=0.5), truth(chain, (0.5,))),
        "check fix": (task.what_if(names[-1], misses_caught=0.5), truth(chain, (), 0.5)),
        "lower accuracy": (task.what_if(names[0], accuracy=0.5), truth(worse)),
        "all fixes": (all_at_once, truth(chain, (0.5,) * len(names), 0.5)),
    }
    return {
        f"{name}, {OUTCOMES[n]}": misses(
            getattr(hl.compare(task, changed), OUTCOMES[n]), true[n] - truth(chain)[n]
        )
        for name, (changed, true) in changes.items()
        for n in (0, 1)
    }


def _best_step(chain: Chain) -> str:
    return f"s{np.argmax([true_impact(chain, j) for j in range(len(chain.errors))])}"


def ranking(chain: Chain, rng: np.random.Generator) -> dict[str, bool]:
    task = hl.compose(chain.attempts(rng), **precision(rng))
    return {"wrong first step": task.rank_fixes().first.step != _best_step(chain)}


def rivals(chain: Chain, runs: int = 200) -> str:
    """How often the product, and the association in a log, rank the right step first."""
    rng, by_product, by_association = np.random.default_rng(1), 0, 0
    for _ in range(runs):
        attempts = chain.attempts(rng)
        by_product += hl.compose([attempts]).rank_fixes().first.step == _best_step(chain)
        logged = hl.compose(attempts.only("end_to_end")).steps
        associations = {step.name: step.impact.value or 0 for step in logged if step.impact}
        by_association += max(associations, key=associations.__getitem__) == _best_step(chain)
    return f"{chain}\n    product {by_product / runs:.0%}, association {by_association / runs:.0%}"


HARMLESS = ((0, 0), (0.6, 0.4), (0.85, 0.6))
RANKED = [Chain(errors, harmless) for errors in ((0.3, 0.1, 0.2), (0.3, 0.25, 0.05)) for harmless in HARMLESS]


def families() -> dict[str, Iterator[Job]]:
    three = [
        Chain((0.25, 0.15, 0.1), (share, share), cases, recall, is_noisy)
        for share, (cases, recall, is_noisy) in product(
            (0, 0.3, 0.6, 0.9), ((300, 0, False), (300, 0.85, True), (50, 0.85, False), (1000, 0, True))
        )
    ]
    others = [Chain((0.2, 0.1), (0.8,)), Chain((0.2, 0.15, 0.1), (0.6, 0.6), hard=0.2)]
    changed = [chain for chain in three if chain.cases == 300 and chain.harmless[0] in (0, 0.6)] + others[1:]
    return {
        "coverage": (Job(coverage, (chain,), MOST_MISSES) for chain in three + others),
        "what_ifs": (Job(what_ifs, (chain,), MOST_MISSES) for chain in changed),
        "ranking": (Job(ranking, (chain,), MOST_WRONG) for chain in RANKED),
    }


def main() -> int:
    options = command_line(__doc__, [*families(), "rivals"])
    is_met = study(families(), options)
    for chain in RANKED if "rivals" in options.families else ():
        print(rivals(chain), flush=True)
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
