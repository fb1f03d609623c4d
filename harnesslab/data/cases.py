"""One whole task with its known answer."""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from functools import lru_cache
from typing import Any

from harnesslab.data.cells import as_cluster, encodable
from harnesslab.data.media import by_content
from harnesslab.data.values import Opaque, digest, fold, plain, trimmed
from harnesslab.errors import InputError

TUNE, REPORT = "split:tune", "split:report"
"""The tags that `split` gives to its two parts."""
LOGGED = "logged:failure"
"""The tag of a case that was chosen for having failed. `compose` keeps it out of the rates."""


class _Ending(Enum):
    ESCALATE = "hl.ESCALATE"

    def __repr__(self) -> str:
        return self.value


ESCALATE = _Ending.ESCALATE
"""In place of an answer: the right ending is a person."""
ANY_STEP = "*"
"""Beside the answers of some steps, `{"*": ESCALATE}` leaves open which step hands the case over."""


@dataclass(frozen=True)
class Case:
    """One task of a golden set.

    Parameters
    ----------
    id
        Unique within the set. It is kept as text.
    inputs
        What the steps are given, by name.
    expected
        The right answer. For a pipeline, a mapping from step names to answers. `hl.ESCALATE`, as
        the whole answer or as a step's, says that the right ending is a person.
    tags
        Labels that are copied to the case's attempts.
    cluster
        What it shares with related cases, such as a document or a customer. It is kept as text.
    note
        What a result should say about how the case was read, such as a guessed encoding.
    """

    id: str
    inputs: Mapping[str, Any]
    expected: Any
    tags: tuple[str, ...] = ()
    cluster: str | None = field(default=None, repr=False, kw_only=True)
    note: str | None = field(default=None, repr=False, compare=False, kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.inputs, Mapping):
            raise InputError(
                f"Case {self.id!r}: inputs must map names to values, such as {{'text': ...}}, "
                f"not be a {type(self.inputs).__name__}."
            )
        object.__setattr__(self, "id", encodable(trimmed(self.id)))
        object.__setattr__(self, "tags", (self.tags,) if isinstance(self.tags, str) else tuple(self.tags))
        cluster: object = self.cluster
        if isinstance(cluster, Collection) and not isinstance(cluster, str):
            raise InputError(
                f"Case {self.id!r}: a case is in one cluster, so that must be a name, not {cluster!r:.60}."
            )
        object.__setattr__(self, "cluster", None if is_blank(cluster) else as_cluster(cluster))

    @property
    def should_escalate(self) -> bool:
        answers = self.expected.values() if isinstance(self.expected, Mapping) else [self.expected]
        return any(answer is ESCALATE for answer in answers)

    @property
    def unit(self) -> str | tuple[str, str]:
        """The same for the cases of one cluster, in any letter case. A case with none is its own."""
        return self.id if self.cluster is None else ("cluster", fold(self.cluster))


def escalating(answers: Any) -> Any:
    """The `expected` of a case that should be escalated, with any answers that it has for steps."""
    return {**answers, ANY_STEP: ESCALATE} if isinstance(answers, Mapping) and answers else ESCALATE


@lru_cache(1024)
def split_tags(text: str) -> tuple[str, ...]:
    """The tags in a cell: separated by commas, semicolons or bars, or written as a list.

    Examples
    --------
    >>> split_tags("hard; long"), split_tags('["hard", "long"]')
    (('hard', 'long'), ('hard', 'long'))
    """
    if listed := re.fullmatch(r"\s*\[(.*)\]\s*", text):
        text = re.sub(r"""(^|,)\s*["']|["']\s*(?=,|$)""", r"\1", listed[1])
    return tuple(filter(None, map(trimmed, re.split("[,;|]", text))))


def is_blank(answer: Any) -> bool:
    is_nan = isinstance(answer, float) and answer != answer
    return answer is None or is_nan or (isinstance(answer, str) and not answer.strip())


def inputs_from(text: str) -> dict[str, Any]:
    """A logged input as a case's inputs: the fields of a JSON object, or else one named `input`."""
    with suppress(ValueError, RecursionError):
        if isinstance(data := json.loads(text), dict) and data:
            return data
    return {"input": text}


def as_cell(case: Case, answers: Mapping[str, Any]) -> str:
    """The case as JSON, with its `answers` by step. Inputs that JSON cannot hold, such as files, are null."""
    inputs = None
    with suppress(Opaque):
        inputs = plain(case.inputs, strict=True)
        if inputs != {name: plain(by_content(value)) for name, value in case.inputs.items()}:
            inputs = None
    known = {step: answer for step, answer in answers.items() if answer not in (None, ESCALATE)}
    return json.dumps({"inputs": inputs, "expected": plain(known), "tags": case.tags}, ensure_ascii=False)


def id_from(inputs: Mapping[str, Any]) -> str:
    """An id that stays the same when rows or columns are reordered. A file counts by its content."""
    try:
        names = sorted(inputs, key=fold)
        values = [[fold(name), plain(by_content(inputs[name]), strict=True)] for name in names]
    except Opaque as error:
        raise InputError(f"An id cannot be derived from the inputs, because {error}. Give an id.") from None
    return digest(values)[:16]
