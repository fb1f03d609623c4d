"""Weights that turn the golden set's mix of tags into production's (post-stratification)."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from harnesslab.analysis.cases.tags import tags_of
from harnesslab.analysis.designs.design import Design, Group
from harnesslab.data.values import fold
from harnesslab.errors import InputError, choices, require_share
from harnesslab.stats.arrays import Array, Index
from harnesslab.stats.sample import Sample

Mix = Mapping[str, float]


def _mixed(sample: Sample, tags: pd.DataFrame, mix: Mix, where: str) -> tuple[Array, Index]:
    """Each case's weight, scaled so that its part of the mix has its share; and that part."""
    cases = sample.cases
    part, tags = np.full(len(cases), len(mix)), tags[tags["case"].isin(cases)]
    for n, (tag, share) in enumerate(mix.items()):
        require_share(f"The share of {tag!r} in mix", share)
        has_tag = cases.isin(tags["case"][tags["key"] == fold(tag)])
        if share and not has_tag.any():
            raise InputError(f"No case of {where} has the tag {tag!r}. {choices(tag, tags['name'].unique())}")
        if (twice := has_tag & (part < len(mix))).any():
            raise InputError(
                f"Case {cases[twice][0]!r} has the tags {list(mix)[part[twice][0]]!r} and {tag!r}. "
                "The tags in mix must not overlap."
            )
        part[has_tag] = n
    total, others = sum(mix.values()), cases[part == len(mix)]
    if total > 1.011 or (total < 0.989 and others.empty):  # Thirds may be written as 0.33.
        raise InputError(f"The shares in mix add up to {total:g}, and not to 1.")
    if total > 1 - 1e-9 and len(others):
        raise InputError(
            f"The shares in mix leave nothing for the {len(others):,} cases with none of its tags, such as "
            f"{others[0]!r}. Give their tags a share, which may be 0."
        )
    shares = np.array([*mix.values(), max(0.0, 1 - total)])
    return sample.weights * shares[part] / np.bincount(part, sample.weights)[part] * len(cases), part


def with_mix(design: Design, mix: Mix) -> Design:
    """A step that was measured alone gets the mix on its own cases. In whole tasks, only the tasks do."""
    if not design.groups:
        raise InputError("mix weights measured cases, and assumed steps have none.")
    if not isinstance(mix, Mapping) or not mix or len({fold(tag) for tag in mix}) < len(mix):
        raise InputError(f"mix must give each tag one share, as in {{'hard': 0.1}}, not {mix!r}.")

    def weighted(group: Group, shared: Sample) -> Group:
        tags, names, steps = tags_of(group.values()), ", ".join(step.name for step in group.values()), {}
        shared_weights, shared_parts = _mixed(shared, tags, mix, names)
        for position, step in group.items():
            if len(step.sample) > len(shared):  # Another step has only a labelled sample of its cases.
                weights, parts = _mixed(step.sample, tags, mix, step.name)
            else:
                place = shared.cases.get_indexer(step.sample.cases)
                weights, parts = shared_weights[place], shared_parts[place]
            if not weights.any():
                raise InputError(f"Step {step.name!r}: every case has weight 0.")
            steps[position] = step.reweighted(weights, parts)
        return steps

    mixed = design.mapped(weighted)
    assert mixed is not None
    return mixed
