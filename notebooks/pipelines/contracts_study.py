"""What the contracts notebook reads from its attempts."""

import json
from collections import Counter
from collections.abc import Mapping
from itertools import compress
from typing import Any

import pandas as pd

import harnesslab as hl
from contracts import NARROW, SUPERVISOR, same_redline
from contracts_at_once import PARTS

FAULTS = [
    "not JSON, or cut off",
    "left out a part",
    "wrong kind, side or deadline",
    "skipped a risky clause",
    "changed a safe clause",
    "wrong redline",
]


def tokens(attempts: hl.Attempts) -> pd.DataFrame:
    """The supervisor's tokens and the narrow phases'. A phase's total is unknown if any of its counts is."""
    rows = attempts.frame[attempts.frame["step"].isin(SUPERVISOR + NARROW)]
    who = rows["step"].isin(SUPERVISOR).map({True: "supervisor", False: "narrow phases"}).rename("who")
    used = (rows["input_tokens"] + rows["output_tokens"]).groupby(who).sum(skipna=False)
    return pd.DataFrame({"tokens": used, "share": (used / used.sum(skipna=False)).round(2)})


def first_finished(attempts: hl.Attempts, cases: list[hl.Case]) -> hl.Case:
    finished = set(attempts.frame["case"][attempts.frame["step"] == "summary"])
    return next((case for case in cases if case.id in finished), cases[0])


def _faults(output: str, wanted: Mapping[str, Any]) -> list[str]:
    if not output:
        return [FAULTS[0]]
    given = json.loads(output)
    if not (set(PARTS) <= given.keys() and isinstance(given["redlines"], dict)):
        return [FAULTS[1]]
    ours, theirs = given["redlines"], wanted["redlines"]
    shown = [
        any(given[name] != wanted[name] for name in PARTS[:-1]),
        theirs.keys() - ours.keys(),
        ours.keys() - theirs.keys(),
        any(not same_redline(ours[number], theirs[number]) for number in ours.keys() & theirs.keys()),
    ]
    return list(compress(FAULTS[2:], shown))


def faults(tasks: Mapping[str, hl.Task]) -> pd.DataFrame:
    """How many of each variant's reviews have each fault. One may have several."""
    counts = {}
    for name, task in tasks.items():
        wrong = task.failures()
        wrong = wrong[(wrong["step"] == "summary") & wrong["error"].isna()]
        outputs = wrong["output"].where(wrong["check_passed"].fillna(True)).fillna("")
        by_output = map(_faults, outputs, map(json.loads, wrong["expected"]))
        counts[name] = Counter(fault for faults in by_output for fault in faults)
    return pd.DataFrame({name: [tally[fault] for fault in FAULTS] for name, tally in counts.items()}, FAULTS)
