"""The table of attempts, which runs and imports fill and every statistic reads."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import pandas as pd

from harnesslab.data import cells
from harnesslab.errors import InputError, choices, require_known

ISOLATED, END_TO_END, PATCHED = MODES = ("isolated", "end_to_end", "patched")
"""A step alone on right inputs; a whole task; and its rerun with one step's golden answer put in."""
# Each column's parser, its type, and its value where it is absent or blank.
COLUMNS: dict[str, tuple[Callable[[Any], Any], str, Any]] = {
    "variant": (cells.as_name, "str", None),
    "step": (cells.as_name, "str", "task"),
    "case": (cells.as_name, "str", None),
    "repeat": (cells.as_whole(0), "Int64", 1),
    "visit": (cells.as_whole(1), "Int64", 1),
    "attempt": (cells.as_whole(1), "Int64", 1),
    "arm": (cells.as_word("feedback", "blind", "fallback"), "str", None),
    "correct": (cells.as_truth, "boolean", None),
    "check_passed": (cells.as_truth, "boolean", None),
    "check_score": (cells.as_score, "float64", None),
    "fatal": (cells.as_truth, "boolean", False),
    "skipped": (cells.as_truth, "boolean", False),
    "misrouted": (cells.as_truth, "boolean", False),
    "should_escalate": (cells.as_truth, "boolean", False),
    "error": (cells.as_error, "str", None),
    "rejected_by": (cells.as_word("check", "schema", "exception", "budget", "vote", "handoff"), "str", None),
    "flaw": (cells.as_name, "str", None),
    "reason": (cells.as_written, "str", None),
    "output": (cells.as_written, "str", None),
    "expected": (cells.as_written, "str", None),
    "fields": (cells.as_written, "str", None),
    "input": (cells.as_written, "str", None),
    "transcript": (cells.as_written, "str", None),
    "golden_case": (cells.as_written, "str", None),
    "input_files": (cells.as_written, "str", None),
    "max_attempts": (cells.as_whole(1), "Int64", None),
    "on_fail": (cells.as_word("escalate", "continue"), "str", "escalate"),
    "probe": (cells.as_truth, "boolean", False),
    "mode": (cells.as_word(*MODES), "str", None),
    "patched": (cells.as_name, "str", None),
    "result": (cells.as_truth, "boolean", None),
    "partial": (cells.as_truth, "boolean", False),
    "sequential": (cells.as_truth, "boolean", False),
    "weight": (cells.as_number, "float64", None),
    "stratum": (cells.as_name, "str", None),
    "cluster": (cells.as_cluster, "str", None),
    "tags": (cells.as_written, "str", None),
    "truth_from": (cells.as_word("grader", "label", "judge"), "str", None),
    "judged": (cells.as_truth, "boolean", None),
    "source": (cells.as_name, "str", "imported"),
    "calls": (cells.as_number, "float64", None),
    "reused": (cells.as_number, "float64", None),
    "repeated_calls": (cells.as_number, "float64", None),
    "input_tokens": (cells.as_whole(0), "Int64", None),
    "output_tokens": (cells.as_whole(0), "Int64", None),
    "cost": (cells.as_number, "float64", None),
    "seconds": (cells.as_number, "float64", None),
    "task_seconds": (cells.as_number, "float64", None),
    "excess_seconds": (cells.as_number, "float64", None),
    "model": (cells.as_name, "str", None),
    "replied_at": (cells.as_name, "str", None),
    "setup": (cells.as_written, "str", None),
    "note": (cells.as_written, "str", None),
}
EPISODE = ["variant", "step", "case", "repeat", "visit"]
ADDED_IN_FORMAT_2 = ("visit", "skipped", "misrouted", "should_escalate", "cluster", "patched")
_STEP_IN_TASK = ["variant", "step", "case", "repeat", "mode", "patched"]
_RENAME = "If the column means something else, rename it."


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

        @cache  # Copies of a column of text share their memory.
        def filled(dtype: str, default: Any) -> pd.Series[Any]:
            return pd.Series(default, index=table.index, dtype=dtype)

        columns = {
            name: _column(table, name, refuse) if name in table else filled(dtype, default).copy()
            for name, (_, dtype, default) in COLUMNS.items()
        }
        frame = pd.DataFrame(columns, copy=False)
        if "cluster" in table:
            first_spelling = frame["cluster"].groupby(frame["cluster"].str.casefold()).transform("first")
            frame["cluster"] = _of_the_case(first_spelling, frame["case"], refuse)
        if "should_escalate" in table:
            stated = _parsed(table, "should_escalate", refuse)
            frame["should_escalate"] = _of_the_case(stated, frame["case"], refuse).fillna(False)
        if frame["patched"].notna().any() or (frame["mode"] == PATCHED).any():
            frame["mode"] = _modes_of_reruns(frame, refuse)
        _require_episodes(frame, refuse)
        if (frame["visit"] > 1).any():
            _require_visits(frame, refuse)
        if (skipped := frame["skipped"]).any():
            _require_skipped_alone(frame, refuse)
            for name in ("calls", "cost") if frame["cost"].notna().any() else ("calls",):
                frame.loc[skipped & frame[name].isna(), name] = 0.0
        return cls(pd.concat([frame, table.drop(columns=list(COLUMNS), errors="ignore")], axis=1))

    @property
    def partial(self) -> bool:
        """Whether a spending limit ended the run before its last case."""
        return bool(self.frame["partial"].any())

    @property
    def modes(self) -> list[str]:
        """Those of "isolated", "end_to_end" and "patched" that its rows have."""
        stated = set(self.frame["mode"].array.unique())
        return [mode for mode in MODES if mode in stated]

    def only(self, mode: str) -> Attempts:
        """The rows of one mode: "isolated" for the steps alone, or "end_to_end" for the whole tasks."""
        if mode not in self.modes:
            known = ", ".join(self.modes) or "no mode"
            raise InputError(f"These attempts have no rows of mode {mode!r}. They have: {known}.")
        return Attempts(self.frame[self.frame["mode"] == mode].reset_index(drop=True))

    def of_steps(self) -> Attempts:
        """Of several modes, the one that shows the steps' own mistakes best: alone, or else whole tasks."""
        return self.only(modes[0]) if len(modes := self.modes) > 1 else self

    def without_copies(self) -> pd.DataFrame:
        """The rows, with an attempt that several modes share only once."""
        if len(self.modes) < 2:
            return self.frame
        same = [*EPISODE, "attempt", "probe", "output", "input_tokens", "cost", "replied_at"]
        originals_first = self.frame.sort_values("reused", kind="stable")
        return originals_first.drop_duplicates(same).sort_index()

    def failures(self, step: str | None = None) -> pd.DataFrame:
        """Every attempt that was wrong, was rejected or has no verdict, for one step or for all.

        Where the steps were measured alone, these are their own failures, and none that they inherited.
        """
        frame = self.of_steps().frame
        frame = frame[~frame["probe"]]
        if step is not None:
            require_known("step", step, frame["step"].unique())
            frame = frame[frame["step"] == step]
        failed = ~frame["correct"].fillna(True) | ~frame["check_passed"].fillna(True) | frame["error"].notna()
        is_stopped = frame["should_escalate"] & ~frame["check_passed"].fillna(True)
        failed &= ~(is_stopped & ~frame.duplicated(_STEP_IN_TASK, keep="last"))  # A hand-off that was right.
        texts = ["output", "expected", "reason", "error", "input"]
        shown = ["step", "case", "repeat", "attempt", "correct", "check_passed", *texts]
        return frame.loc[failed, shown].reset_index(drop=True)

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


def _parsed(table: pd.DataFrame, name: str, refuse: Refuse, if_blank: Any = None) -> pd.Series[Any]:
    parse, dtype, _ = COLUMNS[name]
    codes, distinct = pd.factorize(table[name])
    values = []
    for code, value in enumerate(distinct.tolist()):
        try:
            values.append(parse(value))
        except ValueError as error:
            advice = f" {_RENAME}" if name in ADDED_IN_FORMAT_2 else ""
            refuse(pd.Series(codes == code), f"{name} {str(value)[:60]!r} {error}.{advice}")
    typed = pd.Series([if_blank if value is None else value for value in (*values, None)], dtype=dtype)
    return pd.Series(typed.array.take(codes), name=name, copy=False)


def _column(table: pd.DataFrame, name: str, refuse: Refuse) -> pd.Series[Any]:
    default = COLUMNS[name][2]
    if name not in ("case", "step", "variant"):
        return _parsed(table, name, refuse, default)
    column = _parsed(table, name, refuse)
    if name == "case" or (name == "step" and column.notna().any()):
        refuse(column.isna(), f"{name} is blank.")
    if name in ("variant", "step"):
        first = column.groupby(column.str.casefold()).transform("first")
        refuse(column.notna() & (column != first), f"this {name} is also written in another letter case.")
    return column if default is None else column.fillna(default)


def _of_the_case(column: pd.Series[Any], cases: pd.Series[str], refuse: Refuse) -> pd.Series[Any]:
    """A column that describes the case, on all its rows. A blank takes the value of the others."""
    if column.isna().all():
        return column
    first = column.groupby(cases).transform("first")
    differs = column.notna() & (column != first)
    if differs.any():
        row = differs[differs].index.min()
        cause = (
            f"is in two clusters, {first[row]!r} and {column[row]!r}. A case belongs to one"
            if column.name == "cluster"
            else f"has {column.name} true in one row and false in another. It holds for the whole case"
        )
        refuse(differs, f"case {cases[row]!r} {cause}. {_RENAME}")
    return first


def _modes_of_reruns(frame: pd.DataFrame, refuse: Refuse) -> pd.Series[str]:
    """A row that names a patched step is of a rerun, and every row of a rerun names one."""
    is_named = frame["patched"].notna()
    refuse(
        is_named & ~frame["patched"].isin(frame["step"].unique()),
        f"patched must name the step whose golden answer was put in, and this is no step. {_RENAME}",
    )
    modes = frame["mode"].mask(is_named & frame["mode"].isna(), PATCHED)
    refuse(is_named & (modes != PATCHED), "it names a patched step, so its mode must be patched.")
    refuse(
        ~is_named & (modes == PATCHED),
        "its mode is patched, so the column patched must name the step whose golden answer was put in.",
    )
    return modes


def _require_visits(frame: pd.DataFrame, refuse: Refuse) -> None:
    visits = frame["visit"]
    refuse(
        (visits > 1) & (frame["mode"] == "isolated"),
        "a step that is measured alone has one visit. Loops need mode end_to_end; number independent "
        "runs in `repeat`.",
    )
    in_turn = frame.groupby(_STEP_IN_TASK, dropna=False, sort=False)["visit"].rank(method="dense")
    refuse(
        visits != in_turn,
        "an earlier visit of this step is missing from the task. Each step's visits count 1, 2, 3, "
        f"with no gaps. {_RENAME}",
    )


def _require_skipped_alone(frame: pd.DataFrame, refuse: Refuse) -> None:
    refuse(
        frame["skipped"] & frame.duplicated(_STEP_IN_TASK, keep=False),
        "this step is skipped, but has another attempt or visit in the same task. Mark it as skipped "
        "only where it never ran.",
    )


def _require_episodes(frame: pd.DataFrame, refuse: Refuse) -> None:
    """Refuse rows that do not line up as a first attempt and its retries."""
    has_variant = frame["variant"].notna()
    refuse(~has_variant & has_variant.groupby(frame["step"]).transform("any"), "variant is blank.")
    episode = frame.groupby([*EPISODE, "mode", "patched"], dropna=False, sort=False).ngroup()
    rows = frame[["attempt", "arm", "probe", "check_passed", "error", "max_attempts"]].assign(episode=episode)
    refuse(
        rows.duplicated(["episode", "attempt", "arm", "probe"]),
        "an earlier row has the same variant, step, case, repeat and attempt. If the case was run "
        "more than once, number the runs in a column `repeat`; number retries in `attempt`, and a "
        "step's passes through a loop in `visit`.",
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
        "tries are independent runs, number them in `repeat` and not in `attempt`. Passes through a "
        "loop go in `visit`.",
    )
