"""Common checks, and two ways to test a check without calling a model."""

from harnesslab.harness.checks import (
    all_of,
    between,
    each_once,
    figures_from,
    matches,
    mentions_all,
    one_of,
    same_count,
)
from harnesslab.harness.prompt import unfenced
from harnesslab.harness.reading import figures
from harnesslab.running.mutants import blind_spots
from harnesslab.running.trial import try_checks

__all__ = [
    "all_of",
    "between",
    "blind_spots",
    "each_once",
    "figures",
    "figures_from",
    "matches",
    "mentions_all",
    "one_of",
    "same_count",
    "try_checks",
    "unfenced",
]
