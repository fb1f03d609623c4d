"""The outputs that a validator rejected inside a step, before a library asked the model again."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from harnesslab.data.parsing import structure
from harnesslab.data.values import as_text, fold
from harnesslab.harness.exact import exact
from harnesslab.running.asked_again import data_in
from harnesslab.running.observed.calls import Call
from harnesslab.running.observed.objects import Path, fields_of, is_data
from harnesslab.running.observed.updates import is_same_kind
from harnesslab.running.observed.verdicts import UNKNOWN


def _in_sight(call: Call, checks: Sequence[Call]) -> dict[Path, Any]:
    """What the last of those checks was given and the reply before it, and the fields of both."""
    check, found = checks[-1], dict[Path, Any]()
    is_whole = sum(each.role is check.role for each in checks) == 1  # And not one element of many.
    wholes = {(check.role.name, name): value for name, value in check.arguments.items() if is_whole}
    if check.heard:
        wholes["reply", ""] = data_in(call.replies[check.heard - 1])
    for place, value in wholes.items():
        if is_data(value) and type(value).__name__ != "RunContext":
            found |= {place: value} | {(*place, key): part for key, part in (fields_of(value) or {}).items()}
    return found


class Validated:
    """A validator may see one field, and the step return another. An accepted call shows what is what."""

    def __init__(self, is_an_answer: Callable[[Any], bool]) -> None:
        self._is_an_answer = is_an_answer
        self._place: Path | None = None
        """Where the step's output is in sight. Empty if it is nowhere, and None until a call has shown it."""

    def learn(self, call: Call, checks: Sequence[Call], output: Any) -> None:
        if self._place:
            return
        amended = {id(value): check.returned for check in checks for value in check.arguments.values()}
        places = (
            place
            for place, value in _in_sight(call, checks).items()
            if exact(value, output) or exact(amended.get(id(value), value), output)
        )
        self._place = next(places, ())

    def output(self, call: Call, checks: Sequence[Call], answer: Any) -> Any:
        """What the step would have returned if those checks had accepted it; or UNKNOWN."""
        in_sight = _in_sight(call, checks)
        if self._place is not None:
            return in_sight.get(self._place, UNKNOWN)
        if isinstance(wanted := structure(answer), Mapping):
            wholes = (
                value for value in in_sight.values() if wanted.keys() <= (fields_of(value) or {}).keys()
            )
            return next(wholes, UNKNOWN)
        alike = {fold(as_text(value)): value for value in in_sight.values() if is_same_kind(value, answer)}
        likely = [value for value in alike.values() if len(alike) == 1 or self._is_an_answer(value)]
        return likely[0] if len(likely) == 1 else UNKNOWN
