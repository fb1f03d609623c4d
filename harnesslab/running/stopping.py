"""Ending a measurement as soon as its result is clearly above or below a target."""

from collections.abc import Collection, Mapping, Sequence

from harnesslab.data.cases import LOGGED, split_tags
from harnesslab.errors import InputError, choices, require_share
from harnesslab.running.rows import Row
from harnesslab.stats.exact import is_above

StopAt = float | Mapping[str, float]


def _is_correct(rows: Sequence[Row], steps: Collection[str], results: Collection[str]) -> bool | None:
    """Whether a case got through `steps` with all its `results` right. None if an error hides that.

    It must agree with `compose`, which works on a whole table and is too slow to ask after each case.
    """
    last = {row["step"]: row for row in rows if not row["probe"] and row["step"] in steps}
    if any(
        (row["check_passed"] is False and row["on_fail"] == "escalate")
        or (row["correct"] is False and name in results and not row["error"])
        for name, row in last.items()
    ):
        return False
    is_known = len(last) == len(steps) and not any(row["error"] for row in last.values())
    return True if is_known and all(last[name]["correct"] for name in results if name in last) else None


class Stopping:
    """Takes finished cases in their random order. An unknown outcome counts against either verdict."""

    def __init__(self, stop_at: StopAt, steps: Sequence[str], *, repeats: int, end_to_end: bool) -> None:
        if repeats > 1:
            raise InputError("stop_at judges one episode a case, so it needs repeats=1.")
        self.targets: dict[tuple[str, ...], float]
        if not isinstance(stop_at, Mapping):
            self.targets = {tuple(steps): stop_at}
        elif stop_at and not end_to_end:
            self.targets = {(name,): target for name, target in stop_at.items()}
        else:
            raise InputError(
                "stop_at takes a target for the task, or for some steps that are measured alone."
            )
        for names, target in self.targets.items():
            require_share("stop_at", target)
            if names[0] not in steps:
                raise InputError(f"stop_at: there is no step {names[0]!r}. {choices(names[0], steps)}")
        self.cases = 0
        self.verdict = ""
        """Why the run can stop, once it can."""
        self._counts = {names: dict.fromkeys([True, False, None], 0) for names in self.targets}

    def add(self, rows: Sequence[Row], results: Collection[str]) -> None:
        self.cases += 1
        if LOGGED in split_tags(rows[0]["tags"].casefold()):
            return
        verdicts = []
        for names, target in self.targets.items():
            counts = self._counts[names]
            counts[_is_correct(rows, names, results)] += 1
            right, wrong, unknown = counts.values()
            subject = names[0] if len(names) == 1 else "the task"
            if is_above(target, right, wrong + unknown):
                verdicts.append(f"{subject} is clearly above {100 * target:g}%")
            elif is_above(1 - target, wrong, right + unknown):
                verdicts.append(f"{subject} is clearly below {100 * target:g}%")
        if len(verdicts) == len(self.targets):
            self.verdict = ", and ".join(verdicts)
