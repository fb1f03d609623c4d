"""Cases by their tags: the results of each slice, and weights that give production's mix."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from harnesslab.cases import split_tags
from harnesslab.errors import InputError, choices, require_share
from harnesslab.stats.chain import OUTCOMES, Chain, Group, on_common_cases
from harnesslab.stats.display import Displayed
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.estimate import Estimate, as_dict
from harnesslab.stats.interval import Array
from harnesslab.values import fold

MOST_TAGS = 50
UNTAGGED = "(no tag)"
Mix = Mapping[str, float]


def tags_of(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """One row for each `case` and tag: its `key`, which ignores letter case, and its `name` as written."""
    rows = pd.concat(
        [table.loc[table["tags"].notna(), ["case", "tags"]].drop_duplicates() for table in tables]
    )
    split = [(cell, fold(name), name) for cell in rows["tags"].unique() for name in split_tags(cell)]
    found = rows.merge(pd.DataFrame(split, columns=["tags", "key", "name"], dtype="str"))
    return found[["case", "key", "name"]].sort_values("name").drop_duplicates(["case", "key"])


def mixed(cases: pd.Index, weights: Array, tags: pd.DataFrame, mix: Mix, where: str) -> Array:
    """The weights, scaled so that each tag has its share. Cases with none of them share what is left."""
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
    return np.asarray(weights * shares[part] / np.bincount(part, weights)[part] * len(cases))


@dataclass(frozen=True)
class Slice:
    """The task's outcomes on the cases with one tag, and how often each step ends correct on them.

    The outcomes are None if some step was measured on no such case. With separate golden sets,
    `cases` counts those of the smallest.
    """

    cases: int
    correct: Estimate | None
    silent_wrong: Estimate | None
    escalated: Estimate | None
    steps: dict[str, Estimate | None]


@dataclass(frozen=True, repr=False, eq=False)
class Slices(Displayed):
    """Results by tag. `slices["hard"]` is one `Slice`. A case counts under each of its tags."""

    chain: Chain
    steps: Mapping[int, Episodes]
    """By their position in the task."""

    @cached_property
    def _tags(self) -> dict[Group, pd.DataFrame]:
        found = {}
        for group in (group for group in self.chain.groups if group.is_measured):
            tags = tags_of(self.steps[link.position].attempts for link in group.links)
            bare = pd.DataFrame({"case": group.cases[~group.cases.isin(tags["case"])]})
            found[group] = pd.concat([tags, bare.assign(key=UNTAGGED, name=UNTAGGED)])
        return found

    @cached_property
    def tags(self) -> list[str]:
        """Every tag, the most common first. Cases with none are listed under "(no tag)"."""
        if not any(step.attempts["tags"].notna().any() for step in self.steps.values()):
            return []
        found = pd.concat(self._tags.values()).groupby("key")["name"].agg(["size", "min"])
        return list(found.sort_values("size", ascending=False, kind="stable")["min"])

    def _only(self, group: Group, tag: str, tags: pd.DataFrame) -> Group | None:
        has = group.cases.isin(tags["case"][tags["key"] == fold(tag)])
        return replace(group, weights=group.weights * has) if has.any() else None

    def _chain(self, tag: str) -> Chain | None:
        groups = [
            self._only(one, tag, self._tags[one]) if one.is_measured else one for one in self.chain.groups
        ]
        return Chain(list(filter(None, groups)), self.chain.precision) if all(groups) else None

    def __getitem__(self, tag: str) -> Slice:
        if fold(tag) not in map(fold, self.tags):
            raise InputError(f"No case has the tag {tag!r}. {choices(tag, self.tags)}")
        steps = {}
        for group, tags in self._tags.items():
            for position, step in ((link.position, self.steps[link.position]) for link in group.links):
                if not np.isnan(step.first.right).all():
                    own = self._only(on_common_cases({0: step}, step.cases), tag, tags)
                    steps[position] = step.name, Chain([own], self.chain.precision).correct if own else None
        chain = self._chain(tag)
        counts = [np.count_nonzero(one.weights) for one in chain.groups if one.is_measured] if chain else [0]
        correct, silent_wrong, escalated = (getattr(chain, name, None) for name in OUTCOMES)
        return Slice(
            int(min(counts)), correct, silent_wrong, escalated, dict(steps[n] for n in sorted(steps))
        )

    @cached_property
    def shown(self) -> dict[str, Slice]:
        """The slices of the 50 most common tags, the weakest first."""
        found = {tag: self[tag] for tag in self.tags[:MOST_TAGS]}
        rank = {
            tag: one.correct.value if one.correct and one.correct.value is not None else 2
            for tag, one in found.items()
        }
        return {tag: found[tag] for tag in sorted(found, key=rank.__getitem__)}

    @cached_property
    def weak(self) -> list[str]:
        """The tags whose whole range lies below the average, corrected for their number (Bonferroni)."""
        if (average := self.chain.correct.value) is None:
            return []
        low = {
            tag: self._chain(tag)
            for tag, one in self.shown.items()
            if one.correct and one.correct.high < average
        }
        return [
            tag
            for tag, chain in low.items()
            if chain and chain.stricter(len(self.shown)).correct.high < average
        ]

    @property
    def frame(self) -> pd.DataFrame:
        """The task's outcomes for each tag, unrounded."""
        rows = [
            {"tag": tag, "outcome": name, "cases": one.cases, **(as_dict(getattr(one, name)) or {})}
            for tag, one in self.shown.items()
            for name in OUTCOMES
        ]
        columns = ["tag", "outcome", "cases", "value", "low", "high"]
        return pd.DataFrame(rows, columns=columns).set_index(["tag", "outcome"])

    def to_dict(self) -> dict[str, Any]:
        return {
            tag: {"cases": one.cases, "weak": tag in self.weak}
            | {name: as_dict(getattr(one, name)) for name in OUTCOMES}
            for tag, one in self.shown.items()
        }
