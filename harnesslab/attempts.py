"""The table of attempts, which runs and imports fill and every statistic reads."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from harnesslab.errors import InputError, choices
from harnesslab.values import fold, trimmed

_TRUTH = dict.fromkeys(["1", "true", "t", "yes", "y", "pass", "passed", "correct", "right"], True)
_TRUTH |= dict.fromkeys(["0", "false", "f", "no", "n", "fail", "failed", "incorrect", "wrong"], False)
_UNKNOWN = {"", "na", "n/a", "nan", "null", "none", "<na>"}
_AMBIGUOUS = "is ambiguous. Write numbers without a thousands separator"
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([, \u00a0']\d{3})+")


def _truth(value: Any) -> bool | None:
    word = re.sub(r"[.,]0+$", "", fold(value))
    if word not in _TRUTH and word not in _UNKNOWN:
        raise ValueError("is not true or false. Use 1 or 0, yes or no, pass or fail, or leave it blank")
    return _TRUTH.get(word)


def _number(value: Any) -> float | None:
    text = fold(value).removeprefix("$")
    if text in _UNKNOWN:
        return None
    if _THOUSANDS.fullmatch(text):
        raise ValueError(_AMBIGUOUS)
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        raise ValueError("is not a number") from None
    if not 0 <= number < np.inf:
        raise ValueError("is not a number of 0 or more")
    return number


def _whole(least: int) -> Callable[[Any], int | None]:
    def parse(value: Any) -> int | None:
        text = fold(value)
        if isinstance(value, str) and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text):
            raise ValueError(_AMBIGUOUS)
        number = _number(re.sub(r"\D", "", text) if _THOUSANDS.fullmatch(text) else text)
        if number is not None and (number % 1 or not least <= number < 2**53):
            raise ValueError(f"is not a whole number from {least} up")
        return None if number is None else int(number)

    return parse


def _word(*allowed: str) -> Callable[[Any], str | None]:
    def parse(value: Any) -> str | None:
        word = re.sub(r"[ -]", "_", fold(value))
        if word not in allowed and word not in _UNKNOWN:
            raise ValueError(f"is not one of {', '.join(allowed)}")
        return word if word in allowed else None

    return parse


def _name(value: Any) -> str | None:
    return trimmed(value) or None


def _error(value: Any) -> str | None:
    """Logs often say 'no error' with a word or a zero."""
    return None if fold(value) in _UNKNOWN | {"0", "0.0", "false", "no", "-"} else str(value)


def _text(value: Any) -> str | None:
    return str(value) or None


# Each column's parser, its type, and its value where it is absent or blank.
COLUMNS: dict[str, tuple[Callable[[Any], Any], str, Any]] = {
    "variant": (_name, "str", None),
    "step": (_name, "str", "task"),
    "case": (_name, "str", None),
    "repeat": (_whole(0), "Int64", 1),
    "attempt": (_whole(1), "Int64", 1),
    "arm": (_word("feedback", "blind", "fallback"), "str", None),
    "correct": (_truth, "boolean", None),
    "check_passed": (_truth, "boolean", None),
    "fatal": (_truth, "boolean", False),
    "error": (_error, "str", None),
    "rejected_by": (_word("check", "schema", "exception", "budget", "vote"), "str", None),
    "flaw": (_name, "str", None),
    "reason": (_text, "str", None),
    "output": (_text, "str", None),
    "expected": (_text, "str", None),
    "input": (_text, "str", None),
    "transcript": (_text, "str", None),
    "max_attempts": (_whole(1), "Int64", None),
    "on_fail": (_word("escalate", "continue"), "str", "escalate"),
    "probe": (_truth, "boolean", False),
    "mode": (_word("isolated", "end_to_end"), "str", None),
    "result": (_truth, "boolean", None),
    "partial": (_truth, "boolean", False),
    "sequential": (_truth, "boolean", False),
    "weight": (_number, "float64", None),
    "tags": (_text, "str", None),
    "truth_from": (_word("grader", "label", "judge"), "str", None),
    "source": (_name, "str", "imported"),
    "calls": (_number, "float64", None),
    "reused": (_number, "float64", None),
    "input_tokens": (_whole(0), "Int64", None),
    "output_tokens": (_whole(0), "Int64", None),
    "cost": (_number, "float64", None),
    "seconds": (_number, "float64", None),
    "model": (_name, "str", None),
    "replied_at": (_name, "str", None),
    "setup": (_text, "str", None),
}
EPISODE = ["variant", "step", "case", "repeat"]


@dataclass(frozen=True, eq=False)
class Attempts:
    """One row for every attempt, in `frame`. Made by `measure` or `read_attempts`."""

    frame: pd.DataFrame

    @classmethod
    def of(cls, table: pd.DataFrame, where: Callable[[Any], str] = "row {}".format) -> Attempts:
        """Check a table and give its columns their types. `where` names a row by its index label."""
        for name in ("case", "correct"):
            if name not in table:
                raise InputError(f"The attempts have no column {name!r}. {choices(name, table.columns)}")
        if table.empty:
            raise InputError("The table of attempts has no rows.")
        labels, table = table.index, table.reset_index(drop=True)

        def refuse(bad: pd.Series[bool], cause: str) -> None:
            if bad.any():
                raise InputError(f"{where(labels[bad[bad].index.min()])}: {cause}")

        frame = pd.DataFrame({name: _column(table, name, refuse) for name in COLUMNS}, copy=False)
        _require_episodes(frame, refuse)
        return cls(pd.concat([frame, table.drop(columns=list(COLUMNS), errors="ignore")], axis=1))

    @property
    def partial(self) -> bool:
        """Whether a spending limit ended the run before its last case."""
        return bool(self.frame["partial"].any())

    def failures(self, step: str | None = None) -> pd.DataFrame:
        """Every attempt that was wrong, was rejected or has no verdict, for one step or for all."""
        frame = self.frame[~self.frame["probe"]]
        if step is not None:
            if not (frame["step"] == step).any():
                raise InputError(f"There is no step {step!r}. {choices(step, frame['step'].unique())}")
            frame = frame[frame["step"] == step]
        failed = ~frame["correct"].fillna(True) | ~frame["check_passed"].fillna(True) | frame["error"].notna()
        shown = [
            "step",
            "case",
            "repeat",
            "attempt",
            "correct",
            "check_passed",
            "output",
            "expected",
            "reason",
        ]
        return frame.loc[failed, [*shown, "error", "input"]].reset_index(drop=True)

    def __len__(self) -> int:
        return len(self.frame)

    def __repr__(self) -> str:
        frame = self.frame
        return (
            f"Attempts({len(frame):,} rows, {frame['case'].nunique():,} cases, "
            f"steps: {', '.join(frame['step'].unique())}; {', '.join(frame['source'].unique())}"
            f"{'; partial' if self.partial else ''})"
        )


Refuse = Callable[["pd.Series[bool]", str], None]


def _column(table: pd.DataFrame, name: str, refuse: Refuse) -> pd.Series[Any]:
    parse, dtype, default = COLUMNS[name]
    if name not in table:
        return pd.Series(default, index=table.index, dtype=dtype)
    codes, distinct = pd.factorize(table[name])
    values = []
    for code, value in enumerate(distinct.tolist()):
        try:
            values.append(parse(value))
        except ValueError as error:
            refuse(pd.Series(codes == code), f"{name} {str(value)[:60]!r} {error}.")
    column = pd.Series([*values, None], dtype=dtype).iloc[codes].reset_index(drop=True)
    if name == "case" or (name == "step" and column.notna().any()):
        refuse(column.isna(), f"{name} is blank.")
    if name in ("variant", "step"):
        first = column.groupby(column.str.casefold()).transform("first")
        refuse(column.notna() & (column != first), f"this {name} is also written in another letter case.")
    return column if default is None else column.fillna(default)


def _require_episodes(frame: pd.DataFrame, refuse: Refuse) -> None:
    """Refuse rows that do not line up as a first attempt and its retries."""
    has_variant = frame["variant"].notna()
    refuse(~has_variant & has_variant.groupby(frame["step"]).transform("any"), "variant is blank.")
    episode = frame.groupby([*EPISODE, "mode"], dropna=False, sort=False).ngroup()
    rows = frame[["attempt", "arm", "probe", "check_passed", "error", "max_attempts"]].assign(episode=episode)
    refuse(
        rows.duplicated(["episode", "attempt", "arm", "probe"]),
        "an earlier row has the same variant, step, case, repeat and attempt. If the case was run "
        "more than once, number the runs in a column `repeat`; number retries in `attempt`.",
    )
    rows = rows[~rows["probe"]].sort_values(["episode", "attempt"], kind="stable")
    refuse(
        rows.duplicated(["episode", "attempt"]),
        "this attempt is there in two arms. Mark the one that does not count with probe=1.",
    )
    refuse(
        rows["attempt"] != rows.groupby("episode").cumcount() + 1,
        "an earlier attempt of this case is missing. Attempts count 1, 2, 3, with no gaps.",
    )
    refuse((rows["attempt"] > rows["max_attempts"]).fillna(False), "attempt is above max_attempts.")
    checked = frame["check_passed"].notna().groupby(frame["step"]).transform("any")
    accepted = rows["check_passed"].fillna(~checked) & rows["error"].isna()
    refuse(
        accepted & rows.duplicated("episode", keep="last"),
        "this attempt has a retry, but no check rejected it. Give its check_passed as 0, or if the "
        "tries are independent runs, number them in `repeat` and not in `attempt`.",
    )
