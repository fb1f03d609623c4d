"""Results for each tag, so that the average hides no weak slice."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from harnesslab.analysis.designs.whole_tasks import Runs
from harnesslab.data.cases import split_tags
from harnesslab.data.values import fold
from harnesslab.errors import InputError, choices
from harnesslab.stats.difference import Difference
from harnesslab.stats.display import Displayed
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.estimate import Estimate, as_dict
from harnesslab.stats.flow import OUTCOMES, Chain, Group, on_common_cases

MOST_TAGS = 50
UNTAGGED = "(no tag)"


def tags_of(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """One row for each `case` and tag: its `key`, which ignores letter case, and its `name` as written."""
    rows = pd.concat(
        [table.loc[table["tags"].notna(), ["case", "tags"]].drop_duplicates() for table in tables]
    )
    split = [(cell, fold(name), name) for cell in rows["tags"].unique() for name in split_tags(cell)]
    found = rows.merge(pd.DataFrame(split, columns=["tags", "key", "name"], dtype="str"))
    return found[["case", "key", "name"]].sort_values("name").drop_duplicates(["case", "key"])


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
        for group in self.chain.measured:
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

    def _only(self, group: Group, cases: "pd.Series[str]", *, rest: bool = False) -> Group | None:
        """The group on these cases, or on all the others. Only they stand in for their unknown outcomes."""
        weights = group.weights * (group.cases.isin(cases) != rest)
        if weights.any() and group.has_unknowns:
            steps = {link.position: self.steps[link.position] for link in group.links}
            steps = {n: step.within(step.cases.isin(cases).astype(np.intp)) for n, step in steps.items()}
            is_whole = group.unit_case is not None
            group = Runs(list(steps.values())).group() if is_whole else on_common_cases(steps, group.cases)
        return replace(group, weights=weights) if weights.any() else None

    def _cases(self, group: Group, tag: str) -> "pd.Series[str]":
        return self._tags[group]["case"][self._tags[group]["key"] == fold(tag)]

    def _chain(self, tag: str, *, rest: bool = False) -> Chain | None:
        groups = [
            self._only(one, self._cases(one, tag), rest=rest) if one.is_measured else one
            for one in self.chain.groups
        ]
        return Chain(list(filter(None, groups)), self.chain.precision) if all(groups) else None

    def __getitem__(self, tag: str) -> Slice:
        if fold(tag) not in map(fold, self.tags):
            raise InputError(f"No case has the tag {tag!r}. {choices(tag, self.tags)}")
        steps = {}
        for group in self._tags:
            for position, step in ((link.position, self.steps[link.position]) for link in group.links):
                if not np.isnan(step.first.right).all():
                    own = self._only(on_common_cases({position: step}, step.cases), self._cases(group, tag))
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
        """The tags that are clearly below the other cases, corrected for their number (Bonferroni)."""
        average, looks, found = self.chain.correct.value, len(self.shown), []
        for tag, one in self.shown.items():
            if average is not None and one.correct and one.correct.high < average:
                own, rest = self._chain(tag), self._chain(tag, rest=True)
                if own and rest and Difference(rest.stricter(looks), own.stricter(looks)).correct.high < 0:
                    found.append(tag)
        return found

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
