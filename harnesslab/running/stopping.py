"""Ending a measurement as soon as its result is clearly above or below a target."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from harnesslab.data.attempts import END_TO_END, ISOLATED
from harnesslab.data.cases import LOGGED, Case
from harnesslab.data.values import digest
from harnesslab.errors import InputError, choices, require_share
from harnesslab.running.rows import Row
from harnesslab.stats.exact import is_above

StopAt = float | Mapping[str, float]


def _is_logged(case: Case) -> bool:
    return LOGGED in map(str.casefold, case.tags)


def _is_correct(
    last: Sequence[Row], steps: int, answered: Collection[str], *, should_escalate: bool
) -> bool | None:
    """Whether a case ended correct, from each step's last row. None if an error hides that.

    It must agree with `compose`, which works on a whole table and is too slow to ask after each case.
    """
    if any(row["check_passed"] is False and row["on_fail"] == "escalate" for row in last):
        return should_escalate
    if should_escalate:
        has_broken_off = any(row["error"] and not row["error"].startswith("grader") for row in last)
        return None if has_broken_off else False
    judged = (
        row
        for row in last
        if (row["mode"] == ISOLATED and (row["step"] in answered or row["misrouted"])) or row["result"]
    )
    results = [row for row in judged if row["misrouted"] or not row["skipped"]]
    if not results and len(last) == steps and any(row["skipped"] for row in last):
        results = [row for row in last if not row["skipped"]][-1:]  # A route with no result step.
    if any(row["correct"] is False and not row["error"] for row in results):
        return False
    is_known = len(last) == steps and not any(row["error"] for row in last)
    return True if is_known and all(row["correct"] for row in results) else None


class Stopping:
    """Takes finished cases in their random order. An unknown outcome counts against either verdict.

    A target for the task goes by whole tasks, if those are run.
    It judges only between clusters. A cluster adds its counts divided by the size of the largest, so
    that it never adds more than one case would.
    """

    def __init__(self, stop_at: StopAt, steps: Sequence[str], *, repeats: int, has_steps_alone: bool) -> None:
        if repeats > 1:
            raise InputError("stop_at judges one episode a case, so it needs repeats=1.")
        self.targets: dict[tuple[str, ...], float]
        if not isinstance(stop_at, Mapping):
            self.targets = {tuple(steps): stop_at}
        elif stop_at and has_steps_alone:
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
        self._is_by_step = isinstance(stop_at, Mapping)
        self._left: Counter[object] = Counter()
        self._largest = 1

    def in_order(self, cases: Sequence[Case], seed: int) -> list[Case]:
        """The cases, with each cluster's together. They must be added in this order."""
        self._left = Counter(case.unit for case in cases)
        self._largest = max(Counter(case.unit for case in cases if not _is_logged(case)).values(), default=1)
        return sorted(cases, key=lambda case: digest([seed, case.unit]))

    def add(self, case: Case, rows: Sequence[Row], answered: Collection[str]) -> None:
        """`answered` are the steps that have an answer in this case."""
        self.cases += 1
        self._left[case.unit] -= 1
        has_whole_task = any(row["mode"] == END_TO_END for row in rows)
        mode = END_TO_END if has_whole_task and not self._is_by_step else ISOLATED
        last = {row["step"]: row for row in rows if row["mode"] == mode and not row["probe"]}
        for names, counts in () if _is_logged(case) else self._counts.items():
            counted = [last[name] for name in names if name in last]
            if not self._is_by_step:
                counts[_is_correct(counted, len(names), answered, should_escalate=case.should_escalate)] += 1
            elif not (counted[0]["skipped"] or counted[0]["misrouted"] or case.should_escalate):
                counts[_is_correct(counted, 1, answered, should_escalate=False)] += 1
        if not self._left[case.unit]:
            self._judge()

    def _judge(self) -> None:
        verdicts = []
        for names, target in self.targets.items():
            right, wrong, unknown = (count / self._largest for count in self._counts[names].values())
            subject = names[0] if len(names) == 1 else "the task"
            if is_above(target, right, wrong + unknown):
                verdicts.append(f"{subject} is clearly above {100 * target:g}%")
            elif is_above(1 - target, wrong, right + unknown):
                verdicts.append(f"{subject} is clearly below {100 * target:g}%")
        if len(verdicts) == len(self.targets):
            self.verdict = ", and ".join(verdicts)
