"""Weights that turn the golden set's mix of tags into production's."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from harnesslab.analysis.cases.tags import tags_of
from harnesslab.analysis.designs.whole_tasks import Runs
from harnesslab.data.values import fold
from harnesslab.errors import InputError, choices, require_share
from harnesslab.stats.episodes import Episodes, episodes_of
from harnesslab.stats.flow import Group, on_common_cases
from harnesslab.stats.interval import Array

Mix = Mapping[str, float]


def _mixed(cases: pd.Index, weights: Array, tags: pd.DataFrame, mix: Mix, where: str) -> pd.DataFrame:
    """Each case's `part` of the mix, and its `weight`, scaled so that the part has its share."""
    if not isinstance(mix, Mapping) or not mix or len({fold(tag) for tag in mix}) < len(mix):
        raise InputError(f"mix must give each tag one share, as in {{'hard': 0.1}}, not {mix!r}.")
    part, tags = np.full(len(cases), len(mix)), tags[tags["case"].isin(cases)]
    for n, (tag, share) in enumerate(mix.items()):
        require_share(f"The share of {tag!r} in mix", share)
        has = cases.isin(tags["case"][tags["key"] == fold(tag)])
        if share and not has.any():
            raise InputError(f"No case of {where} has the tag {tag!r}. {choices(tag, tags['name'].unique())}")
        if (twice := has & (part < len(mix))).any():
            raise InputError(
                f"Case {cases[twice][0]!r} has the tags {list(mix)[part[twice][0]]!r} and {tag!r}. "
                "The tags in mix must not overlap."
            )
        part[has] = n
    total, others = sum(mix.values()), cases[part == len(mix)]
    if total > 1.011 or (total < 0.989 and others.empty):  # Thirds may be written as 0.33.
        raise InputError(f"The shares in mix add up to {total:g}, and not to 1.")
    if total > 1 - 1e-9 and len(others):
        raise InputError(
            f"The shares in mix leave nothing for the {len(others):,} cases with none of its tags, such as "
            f"{others[0]!r}. Give their tags a share, which may be 0."
        )
    shares = np.array([*mix.values(), max(0.0, 1 - total)])
    scaled = weights * shares[part] / np.bincount(part, weights)[part] * len(cases)
    return pd.DataFrame({"part": part, "weight": scaled}, cases)


def _weighted(name: str, table: pd.DataFrame, mixed: pd.DataFrame) -> Episodes:
    rows = table[table["step"] == name]
    step = episodes_of(name, rows.assign(weight=mixed["weight"].reindex(rows["case"], fill_value=0.0).array))
    return step.within(mixed["part"].reindex(step.cases).to_numpy(np.intp))


def to_mix(
    mix: Mix, steps: dict[int, Episodes], table: pd.DataFrame, runs: Runs | None, groups: list[Group]
) -> tuple[dict[int, Episodes], Runs | None, list[Group]]:
    """The same steps, runs and groups, with their cases weighted.

    A step that was measured alone gets the mix on its own cases. In whole runs, only the tasks do.
    """
    found, weighted = {}, []
    for group in groups:
        own = {link.position: steps[link.position] for link in group.links}
        tags, names = tags_of(step.attempts for step in own.values()), ", ".join(s.name for s in own.values())
        common = _mixed(group.cases, group.weights, tags, mix, names)
        for n, step in own.items():
            found[n] = _weighted(
                step.name, table, common if runs else _mixed(step.cases, step.weights, tags, mix, step.name)
            )
        if not runs:
            weights = common["weight"][common["weight"] > 0]
            weighted.append(
                replace(
                    on_common_cases({n: found[n] for n in own}, weights.index), weights=weights.to_numpy()
                )
            )
    found = dict(sorted(found.items()))
    runs = runs and Runs(list(found.values()))
    return found, runs, [runs.group()] if runs else weighted
