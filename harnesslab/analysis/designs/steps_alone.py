"""Which measured steps share their cases."""

from collections.abc import Mapping

from harnesslab.stats.episodes import Episodes
from harnesslab.stats.flow import Group, on_common_cases


def _stands_for(sample: Episodes, step: Episodes) -> bool:
    """Whether its cases are the step's own, or a labelled sample of them."""
    is_labelled = len(sample.attempts) > 0 and sample.attempts["stratum"].notna().any()
    return sample.cases.equals(step.cases) or bool(is_labelled and sample.cases.isin(step.cases).all())


def grouped(steps: Mapping[int, Episodes], shared_cases: bool) -> list[Group]:
    """Groups of the steps that have the same cases. No case is left out to make two steps line up."""
    families: dict[int, dict[int, Episodes]] = {}
    for position, step in sorted(steps.items(), key=lambda item: len(item[1].cases)):
        kin = (first for first in families if shared_cases and _stands_for(steps[first], step))
        families.setdefault(next(kin, position), {})[position] = step
    return [on_common_cases(dict(sorted(families[n].items())), steps[n].cases) for n in sorted(families)]
