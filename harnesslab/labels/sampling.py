"""Drawing the tasks to label."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import pandas as pd

from harnesslab.data.attempts import Attempts
from harnesslab.data.disk import expanded
from harnesslab.data.values import digest
from harnesslab.errors import InputError, require_count, require_known, require_share
from harnesslab.files.label_sheet import Label, read_sheet, write_sheet

Steps = str | Sequence[str] | None


def require_attempts(attempts: Attempts) -> None:
    if not isinstance(attempts, Attempts):
        raise InputError("Labels are for attempts, as from hl.read_attempts or hl.measure.")
    if attempts.frame["variant"].nunique() > 1:
        raise InputError("These attempts hold several variants. Label each by itself.")


def in_one_mode(attempts: Attempts) -> Attempts:
    """Of several modes, the steps alone are labelled; or if there are none, the whole tasks."""
    require_attempts(attempts)
    return attempts.of_steps()


def unlabelled(attempts: Attempts, steps: Steps) -> "pd.Series[bool]":
    """The attempts of those steps that have no grade, or only a judge's."""
    frame = attempts.frame
    if frame["weight"].notna().any():
        raise InputError("These attempts are weighted already. Use them as they were read or measured.")
    known = list(frame["step"].unique())
    names = known if steps is None else [steps] if isinstance(steps, str) else list(steps)
    for name in names:
        require_known("step", name, known)
    is_answered = frame["error"].isna() | frame["error"].str.startswith("grader")
    is_open = frame["correct"].isna() | (frame["truth_from"] == "judge")
    to_label = is_open & is_answered & ~frame["probe"] & ~frame["skipped"] & frame["step"].isin(names)
    if not to_label.any():
        raise InputError("Every output has a grade already. To label a log afresh, read it with no truth.")
    if frame["output"][to_label].isna().all():
        raise InputError("These attempts hold no outputs to label. They need a column `output`.")
    return to_label


def with_inputs(rows: pd.DataFrame) -> pd.DataFrame:
    """A row that lacks its input gets that of another attempt of its step, or else its task's.

    It never gets a later step's, which can hold outputs that this step did not see.
    """
    inputs = rows["input"].fillna(
        rows.groupby(["case", "step", "repeat", "visit"])["input"].transform("first")
    )
    in_order = inputs.iloc[pd.factorize(rows["step"])[0].argsort(kind="stable")]
    is_earliest = in_order.notna().groupby(rows["case"]).cumsum() == 1
    return rows.assign(input=inputs.fillna(in_order.where(is_earliest).groupby(rows["case"]).ffill()))


def pools(frame: pd.DataFrame, is_open: "pd.Series[bool]", *, by_check: bool) -> "pd.Series[str]":
    """For each case with something to label, what it is drawn from."""
    is_rejected = (~frame["check_passed"].fillna(True) & ~frame["probe"]).groupby(frame["case"]).any()
    names = {True: "rejected", False: "accepted"} if by_check else {True: "all", False: "all"}
    return is_rejected[is_open.groupby(frame["case"]).any()].map(names)


def fingerprint(output: object) -> str:
    return "#" + digest(output if isinstance(output, str) else "")[:10]


def _drawn(pool: "pd.Series[str]", count: int, rejected: float | None, seed: int) -> list[str]:
    """The cases, with the pools taking turns so that a labeller may stop anywhere."""
    shares = {"all": 1.0, "rejected": rejected or 0.0, "accepted": 1 - (rejected or 0.0)}
    turns = [
        (rank / shares[str(name)], digest([seed, case]), case)
        for name, members in pool.groupby(pool)
        for rank, case in enumerate(sorted(members.index, key=lambda case: digest([seed, "order", case])))
    ]
    return [case for *_, case in sorted(turns)[:count]]


def sample(
    attempts: Attempts,
    path: str | PathLike[str],
    tasks: int = 100,
    *,
    rejected: float | None = None,
    steps: Steps = None,
    seed: int = 0,
) -> Path:
    """Write a workbook of whole tasks, drawn at random, for a colleague to label.

    Parameters
    ----------
    rejected
        The share of the sample to draw from tasks in which a check rejected something. Such a sample
        measures the check better, and cannot become a golden set.
    steps
        The steps whose outputs are to be labelled. The default is all that lack a grade, apart from the
        "result" of observed code.
    """
    require_count("tasks", tasks, 2)
    if rejected is not None:
        require_share("rejected", rejected)
        if rejected in (0, 1):
            raise InputError("rejected must be above 0 and below 1, so that both kinds are labelled.")
    require_attempts(attempts)
    golden_cases = attempts.frame.groupby("case")["golden_case"].first().dropna()
    attempts = in_one_mode(attempts)
    is_open, frame = unlabelled(attempts, steps), attempts.frame
    if len(golden_cases):  # What observed code returns is mostly its last step's output once more.
        is_open &= frame["output"].notna() & ((frame["step"] != "result") | (steps is not None))
    pool = pools(frame, is_open, by_check=rejected is not None)
    if pool.nunique() == 1:
        pool = pools(frame, is_open, by_check=False)
    order, sizes = (
        {case: n + 1 for n, case in enumerate(_drawn(pool, tasks, rejected, seed))},
        pool.value_counts(),
    )
    rows = with_inputs(frame[frame["case"].isin(order)])
    rows = rows[is_open[rows.index]].fillna({"input": "", "output": "", "cluster": ""})
    labels = [
        Label(
            task=order[row["case"]],
            **{name: row[name] for name in ("case", "step", "repeat", "attempt", "input", "output")},
            **{name: row[name] for name in ("visit", "cluster", "should_escalate")},
            golden_case=golden_cases.get(row["case"], ""),
            pool=pool[row["case"]],
            pool_size=int(sizes[pool[row["case"]]]),
            fingerprint=fingerprint(row["output"]),
        )
        for row in rows.to_dict("records")
    ]
    labels.sort(key=lambda label: label.task)
    if expanded(path).is_file() and _identity(read_sheet(path)) == _identity(labels):
        return expanded(path)  # The cell was run again, and the file may have labels by now.
    return write_sheet(expanded(path), labels)


def _identity(labels: Sequence[Label]) -> set[tuple[object, ...]]:
    return {
        (label.task, label.case, label.step, label.fingerprint, label.pool, label.pool_size)
        for label in labels
    }
