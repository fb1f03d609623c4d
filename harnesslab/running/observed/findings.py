"""What a measurement of observed code shows about the way in which it was watched."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations

from harnesslab.errors import InputError
from harnesslab.running.observed.app import Observed
from harnesslab.running.observed.calls import RESULT, Role
from harnesslab.running.observed.graded import Graded
from harnesslab.running.observed.played import Played
from harnesslab.running.rows import Row
from harnesslab.views.formats import listed, plural

_ENOUGH_TO_TELL = 3


def _quoted(names: list[str]) -> str:
    return listed(f"“{name}”" for name in names)


class Findings:
    """`answered` are the steps that have a golden answer in some case.

    Attributes
    ----------
    watched, blocked, unmeasured
        By step, the tasks in which its answer could not stand in; the steps after whose mistakes that ended
        the measurement of steps alone; and by step, the tasks in which it was therefore not measured alone.
    """

    def __init__(self, app: Observed, graded: Mapping[str, Graded], answered: set[str]) -> None:
        self._app, self._graded, self._answered = app, graded, answered
        self.watched, self.blocked, self.unmeasured = Counter[str](), set[str](), Counter[str]()
        self._reached, self._with_output = {RESULT}, set[str]()
        self._checks_called, self._by_conduct = set[Role](), set[str]()
        self._conduct: dict[Role, Counter[tuple[bool, str]]] = defaultdict(Counter)
        """For each check, whether it seemed to accept, and what the code did next."""
        self._alone: dict[tuple[str, str], Counter[tuple[bool, bool]]] = defaultdict(Counter)
        """For a step and a later one, whether each was right alone."""
        self._crash: BaseException | None = None

    def add(self, played: Played) -> None:
        self._reached |= played.calls.keys()
        self._checks_called |= played.trace.checks_called
        self._with_output |= {name for name, output in played.outputs.items() if output is not None}
        self._crash = self._crash or played.crash
        for name, calls in played.calls.items():
            is_telling = not (played.visits[name][0].fans_out or played.was_cut_short)
            for call in calls:
                is_last = call is calls[-1]
                for check in call.later_judgements:
                    if check.is_read_from_conduct:
                        self._by_conduct.add(check.role.name)
                    if is_telling and not (call.source or call.is_golden):
                        is_over = played.handoff and played.after(name) == [RESULT]
                        then = "again" if not is_last else "person" if is_over else "on"
                        self._conduct[check.role][
                            check.is_read_from_conduct or bool(check.verdict), then
                        ] += 1

    def add_alone(self, grades: Mapping[str, bool | None]) -> None:
        known = [(name, grade) for name, grade in grades.items() if grade is not None]
        for (earlier, was_right), (later, is_right) in combinations(known, 2):
            self._alone[earlier, later][was_right, is_right] += 1

    def _is_misread(self, role: Role, rows: Sequence[Row]) -> bool:
        """Whether the code, or the grades, show that a check's yes means no."""
        did = self._conduct[role]
        if not did[False, "on"] or did[False, "again"] or did[False, "person"]:
            return False
        firsts = [row for row in rows if row["step"] in role.checked and row["attempt"] == 1]
        pairs = Counter(
            (row["correct"], row["check_passed"]) for row in firsts if row["rejected_by"] in (None, "check")
        )
        is_contrary = min(pairs[True, False], pairs[False, True]) > 4 * (
            pairs[True, True] + pairs[False, False]
        )
        is_ending = did[True, "person"] >= _ENOUGH_TO_TELL and not did[True, "on"]
        return did[True, "again"] >= _ENOUGH_TO_TELL or is_ending or is_contrary

    def has_rows(self, step: str) -> bool:
        return step in self._reached or step in self._answered

    def require_sound(self, rows: Sequence[Row], *, is_complete: bool) -> None:
        """Refuse numbers that would describe the watching, and not the code."""
        for role in (role for role in self._app.roles if role.is_named and is_complete):
            is_reached = role.name in self._reached if role.is_step else role in self._checks_called
            if not (is_reached or role.is_handoff):
                crash = f" Some tasks raised {self._crash!r:.200}." if self._crash else ""
                raise InputError(
                    f"The {'step' if role.is_step else 'check'} {role.name!r} was never called.{crash} "
                    "Either no case takes its branch, or the code calls another function: one that was "
                    "defined again since, another object's method, or one in another process. Add a case "
                    "that reaches it, or leave it out."
                )
        for name in sorted((self._answered & self._reached) - self._with_output):
            if is_complete and not self._crash and (name != RESULT or not self._app[RESULT].handoffs):
                raise InputError(f"{name!r} has expected answers, but never returned anything to grade.")
        for name in (
            name for name in self._answered & self._with_output if not self._graded[name].has_fitted
        ):
            own = [
                row
                for row in rows
                if row["step"] == name and row["correct"] is not None and row.get("expected")
            ]
            if len(own) >= _ENOUGH_TO_TELL and not any(row["correct"] for row in rows if row["step"] == name):
                raise InputError(
                    f"No output of {name!r} is the kind of thing that its answers are, such as "
                    f"{own[0]['output']!r:.80} for {own[0]['expected']!r:.80}. Give whole answers, or a "
                    f"grader that picks the part that matters: grade={{{name!r}: function}}."
                )
        for role in self._conduct:
            if role.check and not role.check.accepts and self._is_misread(role, rows):
                raise InputError(
                    f"The check {role.name!r} seems to be read the wrong way round: the code goes on with "
                    "the outputs that it seems to reject. Say how to read what it returns, as in "
                    f"accepts={{{role.checked[0]!r}: lambda problems: not problems}}."
                )

    def notes(self, *, is_alone: bool) -> list[str]:
        notes, steps = [], [name for name in self._app.upstream if name != RESULT]
        if watched := [name for name in steps if self.watched[name]]:
            tasks = plural(max(self.watched.values()), "task")
            notes.append(
                f"In up to {tasks}, a golden answer could not stand in for what {_quoted(watched)} returned, "
                "so it was only watched there, and its mistakes were not patched."
            )
        if unmeasured := [name for name in self._app.upstream if self.unmeasured[name]]:
            cause = (
                f"after a mistake of {_quoted(sorted(self.blocked))}"
                if self.blocked
                else "on the golden answers"
            )
            tasks = plural(max(self.unmeasured.values()), "task")
            notes.append(
                f"In up to {tasks}, the code could not be brought to {_quoted(unmeasured)} {cause}. How that "
                "does alone is unknown there."
            )
        if is_alone and (ungraded := [name for name in steps if name in self._reached - self._answered]):
            notes.append(
                f"With no golden answers, {_quoted(ungraded)} could only be watched. Its real outputs went "
                "on, and any mistakes in them count against the steps after it."
            )
        for (earlier, later), both in self._alone.items():
            is_tied = both[False, False] >= 2 * _ENOUGH_TO_TELL and not both[False, True]
            if is_tied and both[True, True] > 2 * both[True, False] and not self.watched[earlier]:
                notes.append(
                    f"“{later}” failed in all {both[False, False]:,} tasks in which “{earlier}” did, even on "
                    "its golden answer. Either those cases are hard for both, or the code passes the real "
                    f"output on by another way, and the impact of “{earlier}” is then understated."
                )
        if unreached := [name for name in steps if name not in self._reached]:
            notes.append(f"No case reached {_quoted(unreached)}.")
        if self._by_conduct:
            notes.append(
                f"What {_quoted(sorted(self._by_conduct))} returns is no yes or no. It counts as a rejection "
                "where the code then called the step again or handed the task over, which misses one that "
                "the code overrules. accepts= says how to read it."
            )
        for name, graded in self._graded.items():
            if keys := [str(key) for key in graded.keys.found if key != name and graded.keys.had_choice]:
                notes.append(f"“{name}” is graded by its key {_quoted(keys)}.")
        return notes
