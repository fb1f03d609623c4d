"""What two variants did on the same case."""

import pandas as pd

from harnesslab.analysis.task import Task
from harnesslab.data.attempts import Attempts
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.interval import SIDES
from harnesslab.stats.outcomes import CORRECT

_SHOWN = ["case", "step", "before", "after", "before_output", "after_output", "expected"]


def _last_attempts(step: Episodes, cases: pd.Index) -> pd.DataFrame:
    rows = step.attempts.drop_duplicates(["case_number", "repeat"], keep="last")
    is_right = step.possible[:, CORRECT]
    shown = rows[["case", "output", "expected"]].assign(step=step.name, is_right=is_right)
    stopped = ~rows["check_passed"].fillna(True) & ~is_right
    shown["output"] = shown["output"].fillna("").mask(stopped, shown["output"].fillna("") + " (rejected)")
    return shown[shown["case"].isin(cases)]


def _outputs(worse: list[Episodes], better: list[Episodes], cases: pd.Index) -> pd.DataFrame:
    """For each case, the first step that failed on the worse side, with an output from each side.

    If the better side has no such step, its last step's output stands beside it.
    """
    failed, right = (pd.concat(_last_attempts(step, cases) for step in side) for side in (worse, better))
    failed = failed.sort_values("is_right", kind="stable").drop_duplicates("case").set_index("case")
    right = right.sort_values("is_right", kind="stable")
    is_same_step = right["step"].to_numpy() == failed["step"].reindex(right["case"]).to_numpy()
    right = pd.concat([right, right[is_same_step]]).drop_duplicates("case", keep="last").set_index("case")
    return failed.assign(better=right["output"]).rename(columns={"output": "worse"}).reindex(cases)


def moved_cases(before: Task, after: Task, *, is_paired: bool) -> pd.DataFrame:
    """The cases whose share of correct episodes rose or fell, however their errors are read."""
    found = [pd.DataFrame(columns=_SHOWN)]
    tasks = {"before": before, "after": after}
    for n in range(len(before.chain.measured) * is_paired):
        shares, steps = {}, {}
        for name, task in tasks.items():
            group = task.chain.measured[n]
            g, blocks = task.chain.groups.index(group), task.chain.model(CORRECT)[1]
            shares[name] = [blocks(side)[g].rows[:, 0] for side in SIDES]
            steps[name] = [task.measured[link.position] for link in group.links]
        for worse, better in (("before", "after"), ("after", "before")):
            if (moved := shares[better][0] > shares[worse][1] + 1e-9).any():
                rows = _outputs(steps[worse], steps[better], group.cases[moved])
                rows[worse], rows[better] = shares[worse][1][moved], shares[better][0][moved]
                renamed = {"worse": f"{worse}_output", "better": f"{better}_output"}
                found.append(rows.rename(columns=renamed).rename_axis("case").reset_index()[_SHOWN])
    return pd.concat(found[1:] or found, ignore_index=True)


def new_calls(before: Attempts, after: Attempts) -> int:
    """An attempt is not new if the same one was answered in the same second, and as quickly."""
    same = ["step", "case", "repeat", "attempt", "probe", "replied_at", "seconds", "output"]
    known = before.frame.loc[before.frame["replied_at"].notna(), same].drop_duplicates()
    rows = after.frame[[*same, "calls"]].merge(known, how="left", indicator=True)
    return round(float(rows["calls"].fillna(1)[rows["_merge"] == "left_only"].sum()))
