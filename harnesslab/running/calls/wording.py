"""The wording of each step's requests, which shows an edited prompt wherever its text is kept."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from harnesslab.data.encoded import without_files
from harnesslab.data.provenance import Sent
from harnesslab.data.values import digest
from harnesslab.models.base import Call

CASES_WATCHED = 20
_TEXT_FIELDS = ("system", "instructions", "input", "prompt")


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(part)


class Wording:
    """It keeps the texts of the first attempts at the `cases` that it is given."""

    def __init__(self) -> None:
        self.cases: Collection[str] = ()
        self._texts: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))

    def note(self, call: Call) -> None:
        place = call.place
        if place.case in self.cases and place.repeat == place.attempt == 1:
            for name, value in without_files(call.request)[0].items():
                if name in _TEXT_FIELDS or not isinstance(value, str):  # Not the model's name.
                    self._texts[place.step][place.case].update(_texts(value))

    def of(self, step: str) -> Sent | None:
        if not (by_case := list(self._texts[step].values())):
            return None
        words = [{word for text in texts for word in re.findall(r"\w+|\S", text)} for texts in by_case]
        return Sent(
            words=digest(sorted(set.intersection(*words)))[:12],
            cases=sorted(digest(sorted(texts))[:8] for texts in by_case),
        )
