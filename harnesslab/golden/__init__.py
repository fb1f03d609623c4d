"""Looking after a golden set: its health, and a part of it to tune on."""

from dataclasses import replace
from os import PathLike
from typing import Literal, NamedTuple

import pandas as pd

from harnesslab.data.attempts import Attempts
from harnesslab.data.cases import REPORT, TUNE, Case
from harnesslab.data.values import digest
from harnesslab.errors import InputError, require_share
from harnesslab.files.golden import Golden, as_cases, read_cases
from harnesslab.golden.findings import Health

__all__ = ["health", "split"]


def health(
    golden: Golden,
    *attempts: Attempts,
    id: str | None = None,
    expected: str = "expected",
    cluster: str | Literal[False] | None = None,
    encoding: str | None = None,
) -> Health:
    """A golden set's duplicates, conflicts, empty or lopsided answers, and related cases.

    Given the `attempts` of several variants, also the cases that they all fail. It reads files that
    `read_golden` refuses for a blank answer or a duplicate.
    """
    if not all(isinstance(table, Attempts) for table in attempts):
        raise InputError(
            "health takes a golden set, and then attempts: hl.golden.health(golden, first, second)."
        )
    if isinstance(golden, str | PathLike | pd.DataFrame):
        golden = read_cases(golden, id, expected, cluster, encoding, needs_answers=False, is_strict=False)
    return Health.of(list(golden), attempts)


class Split(NamedTuple):
    tune: list[Case]
    report: list[Case]


def split(golden: Golden, tune: float = 0.5) -> Split:
    """A part of a golden set to tune on, with about the share `tune` of its cases, and a part to report on.

    A case's part follows from a hash of its id, so it stays when cases are added, removed or reordered.
    Each case gets the tag `split:tune` or `split:report`, and one that has either keeps it.
    A cluster stays whole: it goes by its name, or by the tag that one of its cases has.
    """
    require_share("tune", tune)
    cases = as_cases(golden, needs_answers=False)
    tagged: dict[object, bool] = {}
    for case in (case for case in cases if {TUNE, REPORT} & set(case.tags)):
        if tagged.setdefault(case.unit, TUNE in case.tags) != (TUNE in case.tags):
            raise InputError(
                f"The cluster {case.cluster!r} has cases tagged {TUNE} and cases tagged {REPORT}, so tuning "
                "would leak into the report. Give all its cases one tag, or none."
            )
    parts = Split([], [])
    for case in cases:
        if not {TUNE, REPORT} & set(case.tags):
            is_tune = tagged.get(case.unit, int(digest(["split", case.unit])[:13], 16) < tune * 16**13)
            case = replace(case, tags=(*case.tags, TUNE if is_tune else REPORT))
        (parts.tune if TUNE in case.tags else parts.report).append(case)
    if not (parts.tune and parts.report):
        raise InputError(
            f"With tune={tune:g}, all {len(parts.tune + parts.report):,} cases fall in one part."
        )
    return parts
