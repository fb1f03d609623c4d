"""Results for each tag, so that the average hides no weak slice."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import pandas as pd

from harnesslab.analysis.designs.design import Design, Group
from harnesslab.analysis.origins import source_of
from harnesslab.data.cases import split_tags
from harnesslab.data.values import fold
from harnesslab.errors import InputError, choices
from harnesslab.stats.difference import Difference
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.estimate import Estimate, as_dict
from harnesslab.stats.flow import Flow, step_flow
from harnesslab.stats.quantities import OUTCOMES
from harnesslab.views.formats import OUTCOME_NAMES, full
from harnesslab.views.sheet import Cell, Displayed, Sheet

MOST_TAGS = 50
UNTAGGED = "(no tag)"


def tags_of(steps: Iterable[Episodes]) -> pd.DataFrame:
    """One row for each `case` and tag: its `key`, which ignores letter case, and its `name` as written."""
    tagged = []
    for step in steps:
        has_tags = step.column("tags").notna().to_numpy()
        tagged.append(pd.DataFrame({name: step.column(name, has_tags) for name in ("case", "tags")}))
    rows = pd.concat(tagged).drop_duplicates()
    split = [(cell, fold(name), name) for cell in rows["tags"].unique() for name in split_tags(cell)]
    tags = rows.merge(pd.DataFrame(split, columns=["tags", "key", "name"], dtype="str"))
    return tags[["case", "key", "name"]].sort_values("name").drop_duplicates(["case", "key"])


@dataclass(frozen=True, eq=False)
class Slice:
    """The task's outcomes on the cases with one tag, and how often each step ends correct on them.

    The outcomes are None if some step was measured on no such case. With separate golden sets,
    `cases` counts those of the smallest.
    """

    cases: int
    correct: Estimate | None
    silent_wrong: Estimate | None
    escalated: Estimate | None
    _steps: Callable[[], dict[str, Estimate | None]]

    @cached_property
    def steps(self) -> dict[str, Estimate | None]:
        return self._steps()

    def __repr__(self) -> str:
        return f"Slice({self.cases:,} cases, correct {full(self.correct)})"


@dataclass(frozen=True, repr=False, eq=False)
class Slices(Displayed):
    """Results by tag. `slices["hard"]` is one `Slice`. A case counts under each of its tags."""

    design: Design

    @cached_property
    def _tags(self) -> dict[int, pd.DataFrame]:
        """Of each group of steps, by its first position."""
        by_group = {}
        for group, sample in zip(self.design.groups, self.design.flow.samples, strict=True):
            tags = tags_of(group.values())
            untagged = pd.DataFrame({"case": sample.cases.difference(pd.Index(tags["case"].unique()))})
            by_group[min(group)] = pd.concat([tags, untagged.assign(key=UNTAGGED, name=UNTAGGED)])
        return by_group

    @cached_property
    def tags(self) -> list[str]:
        """Every tag, the most common first. Cases with none are listed under "(no tag)"."""
        if not any(step.column("tags").notna().any() for step in self.design.steps.values()):
            return []
        counts = pd.concat(self._tags.values()).groupby("key")["name"].agg(["size", "min"])
        return list(counts.sort_values("size", ascending=False, kind="stable")["min"])

    def _subsets(self, group: Group, tag: str, *, rest: bool = False) -> Iterator[tuple[int, Episodes]]:
        """The group's steps on the cases with that tag, or on the others, if they have any."""
        tags = self._tags[min(group)]
        cases = pd.Index(tags["case"][tags["key"] == fold(tag)])
        for position, step in group.items():
            if (chosen := (cases.get_indexer(step.sample.cases) >= 0) != rest).any():
                yield position, step.subset(chosen)

    def _only(self, tag: str, *, rest: bool = False) -> Flow | None:
        design = self.design.mapped(lambda group, sample: dict(self._subsets(group, tag, rest=rest)))
        return design.flow if design else None

    @cached_property
    def _of_steps_alone(self) -> "Slices":
        return Slices(self.design.alone or self.design)

    def _by_step(self, tag: str) -> dict[str, Estimate | None]:
        correct = {
            position: step_flow(step.ordinary, self.design.flow.precision).correct.settled()
            for group in self.design.groups
            for position, step in self._subsets(group, tag)
            if step.ordinary
        }
        return {step.name: correct.get(n) for n, step in self.design.steps.items() if step.is_graded}

    def __getitem__(self, tag: str) -> Slice:
        if fold(tag) not in map(fold, self.tags):
            raise InputError(f"No case has the tag {tag!r}. {choices(tag, self.tags)}")
        flow, steps = self._only(tag), partial(self._of_steps_alone._by_step, tag)
        if flow is None:
            return Slice(0, None, None, None, steps)
        correct, silent_wrong, escalated = (getattr(flow, name).settled() for name in OUTCOMES)
        return Slice(min(map(len, flow.samples)), correct, silent_wrong, escalated, steps)

    @cached_property
    def shown(self) -> dict[str, Slice]:
        """The slices of the 50 most common tags, the weakest first."""

        def share_correct(item: tuple[str, Slice]) -> float:
            correct = item[1].correct
            return 2 if correct is None or correct.value is None else correct.value

        return dict(sorted(((tag, self[tag]) for tag in self.tags[:MOST_TAGS]), key=share_correct))

    @cached_property
    def weak(self) -> list[str]:
        """The tags that are clearly below the other cases, corrected for their number (Bonferroni)."""
        average, weak = self.design.flow.correct.value, []
        for tag, result in self.shown.items():
            if average is not None and result.correct and result.correct.high < average:
                tagged, rest = self._only(tag), self._only(tag, rest=True)
                if (
                    tagged
                    and rest
                    and Difference(rest, tagged, False).corrected_for(len(self.shown)).correct.high < 0
                ):
                    weak.append(tag)
        return weak

    @property
    def frame(self) -> pd.DataFrame:
        """The task's outcomes for each tag, unrounded."""
        rows = [
            {"tag": tag, "outcome": name, "cases": result.cases, **(as_dict(getattr(result, name)) or {})}
            for tag, result in self.shown.items()
            for name in OUTCOMES
        ]
        columns = ["tag", "outcome", "cases", "value", "low", "high"]
        return pd.DataFrame(rows, columns=columns).set_index(["tag", "outcome"])

    def to_dict(self) -> dict[str, Any]:
        return {
            tag: {"cases": result.cases, "weak": tag in self.weak}
            | {name: as_dict(getattr(result, name)) for name in OUTCOMES}
            for tag, result in self.shown.items()
        }

    @property
    def warning(self) -> str:
        weak = [f"“{tag}” {full(self.shown[tag].correct)}" for tag in self.weak]
        return f"Some cases end correct less often than the average: {', '.join(weak)}." if weak else ""

    def table(self, steps: Iterable[str] = (), source: str = "") -> Sheet:
        steps = list(steps)
        rows: dict[str, list[Cell]] = {
            tag: [
                f"{result.cases:,}",
                *(getattr(result, name) for name in OUTCOMES),
                *(result.steps[name] for name in steps),
            ]
            for tag, result in self.shown.items()
        }
        columns = [
            "Tag",
            "Cases",
            *map(str.capitalize, OUTCOME_NAMES.values()),
            *(f"{name} ends correct" for name in steps),
        ]
        notes = []
        if len(self.tags) > len(rows):
            notes.append(f"These are the {len(rows)} most common of {len(self.tags):,} tags.")
        lead = self.warning or "No tag is clearly below the average. One with few cases still may be."
        return Sheet(lead, source, columns, rows, notes)

    def describe(self) -> Sheet:
        steps = self.design.steps.values()
        if not self.tags:
            return Sheet("The cases have no tags.", source_of(*steps), [], {})
        return self.table(
            (step.name for step in steps if step.is_graded and len(steps) > 1), source_of(*steps)
        )
