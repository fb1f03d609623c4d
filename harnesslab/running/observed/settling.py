"""The rows of an observed case, once the order of the steps and the results are known."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from harnesslab.data.attempts import END_TO_END, ISOLATED
from harnesslab.running.case_runs import CaseRuns
from harnesslab.running.observed.calls import RESULT
from harnesslab.running.observed.wiring import Wiring
from harnesslab.running.rows import Row


def _with_one_ending(rows: list[Row], place: Mapping[str, int]) -> list[Row]:
    """A task that a step ended has no later rows. Where a later step has some, `result` ends it."""
    ran = [row for row in rows if not (row["skipped"] or row.get("is_echo"))]
    furthest = max((place[row["step"]] for row in ran), default=-1)
    endings = [row for row in ran if row["on_fail"] == "escalate" and row["step"] != RESULT]
    if any(place[row["step"]] < furthest or row["visit"] > 1 for row in endings) or not ran:
        for row in endings:
            row["on_fail"] = "continue"
        return rows
    if not endings and any(row.get("is_echo") for row in rows):
        return rows
    for echo in (row for row in rows if row.get("is_echo")):  # The calls between the steps were made too.
        for name in ("calls", "reused", "input_tokens", "output_tokens", "cost"):
            spent = [endings[-1][name], echo[name]]
            endings[-1][name] = None if None in spent else sum(spent)
    return [row for row in rows if place[row["step"]] <= furthest]


def _add_fallbacks(alone: list[Row], whole: list[Row], wiring: Wiring) -> None:
    """Golden answers never lead to a fallback, so it is measured where the whole task needed it."""
    for name in {row["step"] for row in alone if row["skipped"] and wiring.is_fallback(row["step"])}:
        if ran := [row for row in whole if row["step"] == name and row.get("visit") == 1]:
            alone[:] = [row for row in alone if row["step"] != name]
            alone += [row | {"mode": ISOLATED, "reused": row["calls"], "golden_case": None} for row in ran]


def settled(runs: CaseRuns, wiring: Wiring, usual_ending: Mapping[str, str]) -> list[Row]:
    """`usual_ending` is what follows each step's last rejection."""
    place = {name: n for n, name in enumerate(wiring.order)}
    by_run: dict[Any, list[Row]] = defaultdict(list)
    for row in runs.rows:
        if place[row["step"]] >= place.get(row.get("patched", ""), 0):
            by_run[row["repeat"], row["mode"], row.get("patched")].append(dict(row))
    for (repeat, mode, _), rows in by_run.items():
        if mode == ISOLATED and (whole := by_run.get((repeat, END_TO_END, None))):
            _add_fallbacks(rows, whole, wiring)
    kept = []
    for run, rows in by_run.items():
        task = runs.tasks[run]
        results = wiring.of(task)
        for row in rows if run[1] == ISOLATED else _with_one_ending(rows, place):
            name, follows_mistake = row["step"], row.pop("follows_mistake", False)
            is_unwanted = name in wiring.graded and name not in task.labels and name != RESULT
            is_astray = (name in results or follows_mistake) and not (row["skipped"] or task.should_escalate)
            row["misrouted"] = is_unwanted and is_astray and not wiring.is_fallback(name)
            row["on_fail"] = row["on_fail"] or usual_ending[name]
            row["visit"] = row.get("visit", 1)
            if any(map(wiring.is_fallback, row.pop("gave_way_to", ()))):
                row["result"] = False
            row.pop("is_echo", None)
            kept.append(row)
    return kept
