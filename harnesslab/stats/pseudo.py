"""Choosing the pseudo-observation for a limit: the unseen case that would move a statistic most."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from harnesslab.stats.arrays import Array
from harnesslab.stats.columns import Columns
from harnesslab.stats.sample import Twin

FEW_LABELS = 10
"""A stratum with fewer could agree by chance and show no spread, so it gets a pseudo-observation too."""
_TRIAL_WEIGHT = 3.7
"""A pseudo-observation's weight, in cases, at a 95% limit. The least favourable one is chosen at it."""


class Pseudo(NamedTuple):
    """A pseudo-observation: one of a family's extremes, which is clean in the other families; or a twin."""

    family: Hashable
    extreme: int = 0
    twin: Twin | None = None

    def in_columns(self, columns: Columns) -> Array:
        if self.twin:
            return columns.of_twin(self.twin)
        return columns.pseudo[:, [self.extreme if self.family is columns.family else 0]]


Place = tuple[int, int]
"""A stream and one of its strata. A stream is a set of paired samples, which share their random weights."""


class Candidates:
    """Every pseudo-observation that could be added, in every place. Each is tried as one weighting."""

    def __init__(self, used: Sequence[Columns]) -> None:
        families = list({columns.family: columns for columns in used}.values())
        by_key: dict[Hashable, list[Columns]] = {}
        is_one_sample = all(columns.sample is used[0].sample for columns in families)
        for columns in families:
            by_key.setdefault(None if is_one_sample else columns.sample.key, []).append(columns)
        self.streams = list(by_key.values())
        self.stream = {columns.family: n for n, paired in enumerate(self.streams) for columns in paired}
        self.spans: dict[tuple[Hashable, int], slice] = {}
        self.count = 1  # The first weighting has no pseudo-observation.
        for columns in families:
            for stratum in range(len(columns.sample.stratum_sizes)):
                start, self.count = self.count, self.count + columns.pseudo.shape[1]
                self.spans[columns.family, stratum] = slice(start, self.count)
        twins = dict.fromkeys(
            (self.stream[columns.family], twin) for columns in used for twin in columns.twins
        )
        self.twins = {twin: n for n, twin in enumerate(twins, start=self.count)}
        self.count += len(twins)
        self._means: dict[Columns, Array] = {}

    def mean(self, columns: Columns) -> Array:
        """The means with each candidate in turn."""
        if columns not in self._means:
            weighing, observed = columns.sample.weighing(None), columns.stratum_means(None)
            weight, stream = _TRIAL_WEIGHT * weighing.pseudo, self.stream[columns.family]
            pull = weighing.share * weight / (weight + weighing.total)
            means = self._means[columns] = columns.observed_mean().repeat(self.count, axis=1)
            for other in self.streams[stream]:
                rows = columns.pseudo if other.family is columns.family else columns.pseudo[:, :1]
                for stratum, stratum_mean in enumerate(observed):
                    means[:, self.spans[other.family, stratum]] += pull[stratum] * (rows - stratum_mean)
            for (twin_stream, twin), n in self.twins.items():
                if twin_stream == stream:
                    moved = columns.of_twin(twin) - observed[twin.stratum]
                    means[:, [n]] += twin.weight * pull[twin.stratum] * moved
        return self._means[columns]

    def chosen(self, tried: Array) -> dict[Place, Pseudo]:
        """What to add, given how unfavourable each trial was.

        That is the worst single failure, or a clean case in every stream if those do more together. Each
        stratum with few labels also gets its worst.
        """
        pulls = np.nan_to_num(tried - tried[0])
        worst: dict[Place, tuple[float, Pseudo]] = {}
        clean: dict[int, tuple[float, int]] = {}
        small = []

        def offer(place: Place, pull: float, pseudo: Pseudo) -> None:
            if place not in worst or pull > worst[place][0]:
                worst[place] = pull, pseudo

        for n, paired in enumerate(self.streams):
            for columns in paired[::-1]:
                strata = columns.sample.strata
                for stratum, size in enumerate(columns.sample.stratum_sizes):
                    pull = pulls[self.spans[columns.family, stratum]]
                    if (
                        strata
                        and len(columns.needs_rejection)
                        and strata.names[stratum] not in strata.with_rejections
                    ):
                        pull = np.where(columns.needs_rejection, -np.inf, pull)
                    clean[n] = max(clean.get(n, (0.0, -1)), (float(pull[0]), stratum))
                    offer((n, stratum), float(pull.max()), Pseudo(columns.family, int(pull.argmax())))
                    if strata and size < FEW_LABELS:
                        small.append((n, stratum))
        for (n, twin), trial in self.twins.items():
            offer((n, twin.stratum), float(pulls[trial]), Pseudo(None, twin=twin))
        added = {place: worst[place][1] for place in small if worst[place][0] > 0}
        place = max(worst, key=lambda place: worst[place][0])
        if sum(pull for pull, _ in clean.values()) >= worst[place][0]:
            return {(n, stratum): Pseudo(None) for n, (_, stratum) in clean.items()} | added
        return added | {place: worst[place][1]}
