"""The rows of a trace's spans as retries and visits, and what followed a rejection."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import groupby, pairwise

from harnesslab.files.logs.entries import JsonObject


def _has_failed(row: JsonObject) -> bool:
    return row["check_passed"] is False or bool(row.get("error"))


def _number(task: Sequence[JsonObject]) -> list[JsonObject]:
    """A span after its step failed or was rejected is a retry, and any other a new visit.

    Returns the rows that end a visit.
    """
    latest: dict[str, JsonObject] = {}
    visits: Counter[str] = Counter()
    for row in task:
        before = latest.get(row["step"])
        attempt = before["attempt"] + 1 if before and _has_failed(before) else 1
        visits[row["step"]] += attempt == 1
        row |= {"visit": visits[row["step"]], "attempt": attempt, "on_fail": "escalate"}
        latest[row["step"]] = row
    return [row for row in task if row is latest[row["step"]] or not _has_failed(row)]


def with_visits(rows: list[JsonObject], named_steps: Collection[str]) -> list[JsonObject]:
    """Each trace's rows are together, and in the order in which they ran."""
    checked = {row["step"] for row in rows if row["check_passed"] is not None}
    tasks = [list(task) for _, task in groupby(rows, lambda row: row["case"])]
    for row, following in (pair for task in tasks for pair in pairwise(task)):
        # A named step with no check that runs again at once was rejected by a check that is not logged.
        is_unchecked = row["step"] in named_steps and row["step"] not in checked
        if is_unchecked and following["step"] == row["step"] and not row.get("error"):
            row["check_passed"] = False
    endings = [_number(task) for task in tasks]
    after_passing: dict[str, set[str | None]] = defaultdict(set)
    for task in tasks:
        for row, step in zip(task, [*(row["step"] for row in task[1:]), None], strict=True):
            if not _has_failed(row):
                after_passing[row["step"]].add(step)
    for task, last_rows in zip(tasks, endings, strict=True):
        for row, following in pairwise(last_rows):
            # A step that runs only after a rejection takes over, as in a cascade. If the usual one
            # follows, the check only logged.
            usual = after_passing[row["step"]]
            if row["check_passed"] is False and (not usual or following["step"] in usual):
                for attempt in task:
                    if (attempt["step"], attempt["visit"]) == (row["step"], row["visit"]):
                        attempt["on_fail"] = "continue"
    for step in {row["step"] for row in rows if row["attempt"] > 1} - checked:
        for row in rows:
            if row["step"] == step and not _has_failed(row):
                row["check_passed"] = True
    return rows
