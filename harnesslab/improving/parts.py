"""The cases that choose the fixes, and those that prove them."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace

from harnesslab.data.cases import Case, id_from
from harnesslab.errors import InputError
from harnesslab.files.golden import Golden
from harnesslab.golden import split
from harnesslab.harness.pipeline import Pipeline
from harnesslab.running.modes import planned

MOST_TUNING = 150


def usable(pipeline: Pipeline, golden: Golden) -> tuple[list[Case], bool | None]:
    """The cases, and the `end_to_end` to measure them with: True if some lack an answer of a step."""
    try:
        return planned(pipeline, golden, None)[1], None
    except InputError:
        return planned(pipeline, golden, True)[1], True


def _content(case: Case) -> str:
    """The same for cases with the same inputs."""
    with suppress(InputError):
        return id_from(case.inputs)
    return case.id


def _with_copies_clustered(cases: list[Case]) -> list[Case]:
    """Cases with the same inputs are one cluster, together with the clusters that they were in."""
    from scipy.cluster.hierarchy import DisjointSet

    contents = list(map(_content, cases))
    names = [case.cluster or content for case, content in zip(cases, contents, strict=True)]
    joined, copies = DisjointSet([*names, *contents]), Counter(contents)
    for name, content in zip(names, contents, strict=True):
        joined.merge(name, content)
    first = {joined[name]: name for name in sorted(names, reverse=True)}
    return [
        replace(case, cluster=first[joined[content]]) if case.cluster or copies[content] > 1 else case
        for case, content in zip(cases, contents, strict=True)
    ]


def parts(pipeline: Pipeline, golden: Golden, tuning: Golden | None) -> tuple[list[Case], list[Case]]:
    """The tuning cases, and the held-out ones. No inputs are in both."""
    given = usable(pipeline, golden)[0]
    cases = _with_copies_clustered(given)
    if len({case.unit for case in cases}) < 2:
        raise InputError(
            "A fix has to be proved on other cases than chose it, so one is not enough. Cases that share a "
            "cluster or their inputs count as one."
        )
    if tuning is None:
        return split(cases, min(0.5, MOST_TUNING / len(cases)))
    own = usable(pipeline, tuning)[0]
    known = {*map(_content, own), *(case.unit for case in own if case.cluster)}
    for case in (case for case in given if {_content(case), case.unit if case.cluster else ""} & known):
        raise InputError(
            f"Case {case.id!r}, or its cluster, is among the tuning cases too, so a fix would be scored on "
            "what chose it. Keep the two apart, or leave tuning= out."
        )
    return own, cases
