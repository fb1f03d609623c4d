"""Checks that every golden answer passes, found with no model call."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any, NamedTuple

from harnesslab import checks
from harnesslab.data.parsing import as_number
from harnesslab.data.values import as_text, plain
from harnesslab.graders import dates
from harnesslab.graders.paths import data_of, leaves, lists_in
from harnesslab.harness.inputs import Inputs
from harnesslab.improving.answers import Named
from harnesslab.improving.goal import Goal
from harnesslab.improving.patch import Value

FEWEST, MOST_VALUES, MOST_FIELDS, MOST_CHECKS = 10, 30, 50, 4
_SCALE, _MOST_WORDS = 10, 6
"""A label is a whole number up to the first, or a text of up to that many words."""
_MOSTLY = 0.98
"""A golden set may have a slip in it."""


class Output(NamedTuple):
    """An output with its step's inputs."""

    value: Any
    inputs: Mapping[str, Any]


def _call(name: str, *arguments: Any, **options: Any) -> Value:
    values = [each if isinstance(each, Value) else Value.of(each) for each in arguments]
    code = ", ".join(
        [*(each.code for each in values), *(f"{key}={value!r}" for key, value in options.items())]
    )
    return Value(
        getattr(checks, name)(*(each.value for each in values), **options), f"hl.checks.{name}({code})"
    )


def _at(path: str, check: Value) -> Value:
    return _call("at", path, check) if path else check


def all_of(parts: Sequence[Value]) -> Value:
    return parts[0] if len(parts) == 1 else _call("all_of", *parts)


def described(checks: Sequence[Value]) -> str:
    return "the check " + " and ".join(check.code.replace("hl.checks.", "") for check in checks)


def caution_on(step: str, checks: Sequence[Value]) -> str:
    if not any(re.search(r"\.(one_of|between|matches)\(", check.code) for check in checks):
        return ""
    return (
        f"The new check of “{step}” rejects values that are unlike those of the golden set. Widen it if "
        "others can occur."
    )


def closed_set(values: Iterable[Any]) -> list[Any] | None:
    """The different values, if new cases are unlikely to have others.

    By Good and Turing, the share that was seen only once is about the chance of a new one.
    """
    counts = Counter(values)
    once = sum(count == 1 for count in counts.values())
    is_closed = counts.total() >= FEWEST and len(counts) <= MOST_VALUES and once <= 0.05 * counts.total()
    return sorted(counts, key=as_text) if is_closed else None


def _kind(character: str) -> str:
    if character.isdigit():
        return r"\d"
    return (
        "[A-Z]" if "A" <= character <= "Z" else "[a-z]" if "a" <= character <= "z" else re.escape(character)
    )


def _pattern(texts: Sequence[str]) -> str | None:
    """That of codes which all have the same kinds of character in the same order."""
    runs = [[(kind, len(list(run))) for kind, run in groupby(map(_kind, text))] for text in texts]
    if len({tuple(kind for kind, _ in each) for each in runs}) > 1 or r"\d" not in dict(runs[0]):
        return None
    lengths = [{length for _, length in column} for column in zip(*runs, strict=True)]
    return "".join(
        kind + ("+" if len(seen) > 1 else "" if seen == {1} else f"{{{min(seen)}}}")
        for (kind, _), seen in zip(runs[0], lengths, strict=True)
    )


def _is_label(value: Any) -> bool:
    """Dates, amounts and sentences go on changing, however few a golden set has."""
    if (number := as_number(value)) is not None:
        return number in range(-_SCALE, _SCALE + 1)
    return len(str(value).split()) <= _MOST_WORDS and not dates.interpretations(value)


def _of_values(values: Sequence[Any], texts: Sequence[str], named: Iterable[str]) -> Iterator[Value]:
    """`texts` are the names of the inputs in which a value may be found."""
    if (allowed := closed_set(values)) and all(map(_is_label, allowed)):
        yield _call("one_of", sorted({*allowed, *named}, key=as_text))
    numbers = [float(number) for value in values if (number := as_number(value)) is not None]
    if len(numbers) == len(values):
        low, high = min(numbers), max(numbers)
        if low < high:
            yield _call("between", max(2 * low - high, 0) if low >= 0 else 2 * low - high, 2 * high - low)
        yield from (_call("figures_from", name) for name in texts)
    elif all(isinstance(value, str) for value in values):
        if pattern := _pattern(values):
            yield _call("matches", pattern)
        yield from (_call("found_in", name) for name in texts)


def _suggested(right: Sequence[Output], named: Named) -> Iterator[Value]:
    by_path: dict[str, list[Any]] = defaultdict(list)
    for each in right:
        for path, value in leaves(data_of(each.value)):
            by_path[path].append(value)
    fields = {path: values for path, values in by_path.items() if len(values) >= FEWEST}
    fields = dict(sorted(fields.items(), key=lambda item: -len(item[1]))[:MOST_FIELDS])
    inputs = plain(dict(right[0].inputs))
    for path, values in fields.items():
        offered = named.get(path.removesuffix("[]"), ())
        yield from (_at(path, check) for check in _of_values(values, list(inputs), offered))
    amounts = [path for path, values in fields.items() if None not in map(as_number, values)]
    for path in (path for path in amounts if "[]" in path):
        yield from (_call("adds_up", path, to=total) for total in amounts if "[]" not in total)
        yield from (_call("adds_up", path, found_in=name) for name in inputs)
    for path in dict.fromkeys(path for each in right for path in lists_in(data_of(each.value))):
        yield _at(path, _call("no_repeats"))
        yield from (_at(path, _call("same_count", source)) for source in lists_in(inputs))


def rejects(check: Value, output: Output) -> bool:
    with suppress(Exception):  # One that cannot judge every output is of no use.
        return not check.value(output.value, Inputs(output.inputs))
    return True


def mined(
    golden: Sequence[Output],
    right: Sequence[Output],
    wrong: Sequence[Output],
    goal: Goal,
    named: Named | None = None,
) -> list[Value]:
    """The few that pass the `golden` answers, and together do best on the `right` and `wrong` outputs."""
    if len(golden) < FEWEST or not wrong:
        return []
    catches = [
        (check, caught)
        for check in _suggested(golden, named or {})
        if (caught := {n for n, output in enumerate(wrong) if rejects(check, output)})
        and sum(not rejects(check, answer) for answer in golden) >= _MOSTLY * len(golden)
    ]
    scored = [
        (check, caught, {n for n, each in enumerate(right) if rejects(check, each)})
        for check, caught in catches
    ]
    chosen, caught, alarms = list[Value](), set[int](), set[int]()
    while scored and len(chosen) < MOST_CHECKS:
        gains = [
            len(more - caught) * (goal.silent - goal.escalated) - len(raised - alarms) * goal.escalated
            for _, more, raised in scored
        ]
        if max(gains) <= 0:
            break
        check, more, raised = scored.pop(gains.index(max(gains)))
        chosen, caught, alarms = [*chosen, check], caught | more, alarms | raised
    return chosen
