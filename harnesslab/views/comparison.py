"""A comparison of two variants, in words."""

from harnesslab.stats.compare import Comparison
from harnesslab.views import sentences
from harnesslab.views.numbers import full


def conclusion(result: Comparison) -> str:
    verdict = {"better": "Better", "worse": "Worse", "cannot_tell": "Neither clearly better nor worse"}[
        result.verdict
    ]
    return f"{verdict}: correct {full(result.correct)}, silently wrong {full(result.silent_wrong)}."


def sources(result: Comparison) -> str:
    how = "Compared case by case." if result.is_paired else "Compared as independent samples."
    return f"{sentences.sources([result.before, result.after])} {how}"


def gaps(result: Comparison) -> list[str]:
    return sentences.named_gaps({"Before": result.before, "After": result.after})


def lines(result: Comparison) -> list[str]:
    rows = sentences.beside({"before": result.before, "after": result.after})
    return [sources(result), *gaps(result), *rows, conclusion(result)]
