"""What two variants did on the same case."""

from collections.abc import Iterable
from itertools import takewhile
from operator import eq

import pandas as pd

from harnesslab.analysis.task import Task
from harnesslab.data.attempts import Attempts
from harnesslab.stats.arrays import CORRECT, Mask
from harnesslab.stats.episodes import Episodes
from harnesslab.views.formats import plural
from harnesslab.views.sheet import CELL_SHOWN, Cell, Sheet, clipped

CASES_SHOWN = 8
_COLUMNS = ["case", "step", "before", "after", "before_output", "after_output", "expected"]


def _last_attempts(steps: Iterable[Episodes], cases: pd.Index) -> pd.DataFrame:
    """Of each episode of those cases, those that did not end correct first."""
    tables = []
    for step in (step.last_visits for step in steps):
        is_wanted = (cases.get_indexer(step.sample.cases) >= 0)[step.case]
        is_wanted &= ~(step.skipped & step.outcomes.possible[CORRECT])
        chosen = step.is_last & is_wanted[step.episode]
        is_right = step.outcomes.possible[CORRECT, is_wanted]
        output = step.column("output", chosen).fillna("").mask(step.skipped[is_wanted], "(skipped)")
        output = output.mask((step.attempts.passed[chosen] == 0) & ~is_right, output + " (rejected)")
        columns = {name: step.column(name, chosen) for name in ("case", "expected")}
        tables.append(pd.DataFrame(columns | {"output": output, "step": step.name, "is_right": is_right}))
    return pd.concat(tables).sort_values("is_right", kind="stable")


def _outputs(worse: Iterable[Episodes], better: Iterable[Episodes], cases: pd.Index) -> pd.DataFrame:
    """For each case, the first step that failed on the worse side, with an output from each side.

    If the better side has no such step, its last step's output stands beside it.
    """
    failed, right = (
        _last_attempts(worse, cases).drop_duplicates("case").set_index("case"),
        _last_attempts(better, cases),
    )
    is_same_step = right["step"].to_numpy() == failed["step"].reindex(right["case"]).to_numpy()
    right = pd.concat([right, right[is_same_step]]).drop_duplicates("case", keep="last").set_index("case")
    return failed.assign(better=right["output"]).rename(columns={"output": "worse"}).reindex(cases)


def improved(worse: Task, better: Task) -> list[Mask]:
    """In each of their golden sets, the cases that end correct more often, however their errors are read."""
    return [
        better.flow.by_case(CORRECT, "low", high) > worse.flow.by_case(CORRECT, "high", low) + 1e-9
        for low, high in zip(worse.flow.measured, better.flow.measured, strict=True)
    ]


def improved_cases(tasks: dict[str, Task]) -> pd.DataFrame:
    """The same as a table. `tasks` has the worse side first, under "before" or "after"."""
    (worse_name, worse), (better_name, better) = tasks.items()
    tables = []
    for n, moved in enumerate(improved(worse, better)):
        if moved.any():
            failing, passing = (task.design.groups[n].values() for task in (worse, better))
            rows = _outputs(failing, passing, worse.flow.samples[n].cases[moved])
            rows[worse_name] = worse.flow.by_case(CORRECT, "high", worse.flow.measured[n])[moved]
            rows[better_name] = better.flow.by_case(CORRECT, "low", better.flow.measured[n])[moved]
            renamed = {"worse": f"{worse_name}_output", "better": f"{better_name}_output"}
            tables.append(rows.rename(columns=renamed).rename_axis("case").reset_index()[_COLUMNS])
    return pd.concat(tables, ignore_index=True) if tables else no_cases()


def no_cases() -> pd.DataFrame:
    return pd.DataFrame(columns=_COLUMNS)


def new_calls(before: Attempts, after: Attempts) -> int:
    """An attempt is not new if the same one was answered at the same time, and either side reused it."""
    same = ["step", "case", "repeat", "visit", "attempt", "probe", "replied_at", "output"]
    answered = before.frame.loc[before.frame["replied_at"].notna(), [*same, "reused"]]
    known = answered.sort_values("reused").drop_duplicates(same).rename(columns={"reused": "reused_before"})
    made = after.without_copies()
    rows = made.loc[~made["skipped"], [*same, "calls", "reused", "source"]]
    rows = rows.merge(known, how="left", indicator=True)
    was_reused = (rows["reused"] > 0) | (rows["reused_before"] > 0) | (rows["source"] != "live")
    return round(float(rows["calls"].fillna(1)[(rows["_merge"] == "left_only") | ~was_reused].sum()))


def _where_they_part(before: object, after: object) -> list[str]:
    """Both outputs as cells. Where their long shared opening would fill the cells, it is left out."""
    if isinstance(before, str) and isinstance(after, str) and before != after:
        shared = sum(takewhile(bool, map(eq, before, after)))
        if shared > CELL_SHOWN / 2 and max(len(before), len(after)) > CELL_SHOWN:
            before, after = (f"\u2026{text[shared - CELL_SHOWN // 4 :]}" for text in (before, after))
    return [clipped(before), clipped(after)]


def cases_sheet(title: str, cases: pd.DataFrame, sides: tuple[str, str]) -> Sheet:
    rows: dict[str, list[Cell]] = {
        row["case"]: [
            clipped(row["step"]),
            *_where_they_part(row["before_output"], row["after_output"]),
            clipped(row["expected"]),
        ]
        for row in cases.head(CASES_SHOWN).to_dict("records")
    }
    more = f" These are the first {len(rows)}." if len(cases) > len(rows) else ""
    lead = f"{title}: {plural(len(cases), 'case')}.{more}"
    return Sheet(lead, "", ["Case", "Step", *sides, "Expected"], rows, is_text=True)
