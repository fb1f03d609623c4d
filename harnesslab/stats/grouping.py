"""Which measured steps share their cases."""

from collections.abc import Mapping
from functools import reduce

import pandas as pd

from harnesslab.errors import InputError
from harnesslab.stats.chain import Group, on_common_cases
from harnesslab.stats.episodes import Episodes


def _overlap(one: Episodes, other: Episodes) -> bool:
    return one.cases.equals(other.cases) or bool(one.cases.isin(other.cases).any())


def grouped(steps: Mapping[int, Episodes], shared_cases: bool, notes: list[str]) -> list[Group]:
    """Groups of the steps whose case ids overlap, each on its common cases."""
    families: list[dict[int, Episodes]] = []
    for position, step in steps.items():
        kin = [
            one for one in families if shared_cases and any(_overlap(step, other) for other in one.values())
        ]
        merged = {n: member for family in kin for n, member in family.items()} | {position: step}
        families = [one for one in families if not any(one is other for other in kin)] + [
            dict(sorted(merged.items()))
        ]

    groups = []
    for family in families:
        common = reduce(pd.Index.intersection, (step.cases for step in family.values()))
        names = ", ".join(step.name for step in family.values())
        if common.empty:
            raise InputError(
                f"The steps {names} share some case ids, but no case is in them all. "
                "If the ids are unrelated, use shared_cases=False, or --separate-cases."
            )
        if any(len(step.cases) > len(common) for step in family.values()):
            common = common.sort_values()
            notes.append(
                f"The cases of {names} overlap in part. The task's numbers use the {len(common):,} "
                "that they have in common; each step's own numbers use all of its cases."
            )
        groups.append(on_common_cases(family, common))
    return groups
