"""From a labelled sample to attempts whose estimates stand for all the tasks."""

from collections.abc import Sequence
from os import PathLike

import pandas as pd

from harnesslab.data.attempts import Attempts
from harnesslab.errors import InputError
from harnesslab.files.label_sheet import Label, reached, read_sheet
from harnesslab.labels.sampling import fingerprint, in_one_mode, pools, unlabelled

_IDENTITY = ["case", "step", "repeat", "visit", "attempt"]


def rows_of(attempts: Attempts, labels: Sequence[Label], name: object) -> tuple[pd.Index, "pd.Series[str]"]:
    """Each label's row, and each case's pool. Refuses labels that were drawn from other attempts."""
    steps = list(dict.fromkeys(label.step for label in labels))
    is_open, frame = unlabelled(attempts, steps), attempts.frame
    pool = pools(frame, is_open, by_check=labels[0].pool != "all")
    rows, sizes = frame[is_open], pool.value_counts()
    keys = [label.key for label in labels]
    positions = pd.MultiIndex.from_frame(rows[_IDENTITY]).get_indexer(pd.MultiIndex.from_tuples(keys))
    for label, row in zip(labels, positions, strict=True):
        if row < 0 or fingerprint(rows["output"].iloc[row]) != label.fingerprint:
            raise InputError(f"{label.where}: these attempts do not hold the output that was labelled.")
        if (pool[label.case], sizes[pool[label.case]]) != (label.pool, label.pool_size):
            raise InputError(
                f"{name} was drawn from other attempts: {label.pool_size:,} tasks ({label.pool}), and here "
                f"there are {sizes.get(label.pool, 0):,}. Use the log as it was, or draw a new sample."
            )
    return rows.index[positions], pool


def strata_of(
    pool: "pd.Series[str]", kinds: Sequence["pd.Series[str]"], labelled: pd.Index
) -> "pd.Series[str]":
    """Split each pool further by what is known of every case, where that leaves no part unlabelled."""
    strata = pool
    for kind in kinds:
        finer = strata + kind[strata.index]
        is_covered = finer.isin(finer[labelled]).groupby(strata).transform("all")
        strata = finer.where(is_covered, strata)
    return strata


def apply(attempts: Attempts, path: str | PathLike[str]) -> Attempts:
    """The attempts with the labels of a `sample` as their truth, weighted to stand for all the tasks.

    A judge's verdicts move to the column `judged`, and the estimates are then corrected for its errors.
    Labelling may stop anywhere. A task that was skipped on the way counts as unknown. Of several modes,
    only the one that was sampled is returned.
    """
    attempts, labels = in_one_mode(attempts), read_sheet(path)
    rows, pool = rows_of(attempts, labels, path)
    frame = attempts.frame.copy()
    is_open = unlabelled(attempts, list(dict.fromkeys(label.step for label in labels)))
    cases = pd.Index(dict.fromkeys(label.case for label in reached(labels)))
    for name in set(pool) - set(pool[cases]):
        among = "" if name == "all" else f" among those {name}"
        raise InputError(f"{path}: no task is labelled yet{among}.")

    frame["judged"] = frame["correct"].where(is_open)
    by_case = frame["case"]
    doubted = (~frame["judged"].fillna(True)).groupby(by_case).any().map({True: ", judged wrong", False: ""})
    stopped = (~frame["check_passed"].fillna(True)).groupby(by_case).any().map({True: ", caught", False: ""})
    strata = strata_of(pool, [doubted, stopped], cases)
    weights = strata.map(strata.value_counts() / strata[cases].value_counts()) * strata.index.isin(cases)
    # In whole runs a case has one weight. Alone, a step that was graded in full keeps all its cases.
    is_weighted = is_open.groupby(frame["step"]).transform("any") | (frame["mode"] != "isolated")
    frame["weight"] = by_case.map(weights).fillna(1.0).where(is_weighted)
    frame["stratum"] = by_case.map(strata).fillna("graded").where(is_weighted)

    is_replaced = by_case.isin(cases) & is_open
    frame.loc[is_replaced, ["correct", "truth_from"]] = None
    for row, label in zip(rows, labels, strict=True):
        if label.correct is not None and label.case in cases:
            frame.loc[row, ["correct", "truth_from", "error"]] = [label.correct, "label", None]
            frame.loc[row, "expected"] = label.expected or frame.loc[row, "expected"]
    return Attempts.of(frame)
