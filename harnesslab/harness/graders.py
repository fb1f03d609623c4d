"""Common graders. Each compares an output with the expected answer, and returns a bool."""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, time
from decimal import Decimal
from functools import partial
from typing import Any, Literal, TypeVar

from harnesslab.data.values import as_text, comparable, digest, fold, trimmed, words_in
from harnesslab.errors import InputError, require_amount
from harnesslab.harness import amounts, dates
from harnesslab.harness.combined import Combined, Deciding, Parts, combined
from harnesslab.harness.meter import is_async
from harnesslab.harness.reading import (
    as_moment,
    as_number,
    figures,
    is_moment,
    is_null,
    is_number,
    loose_structure,
    structure,
)
from harnesslab.harness.verdict import Grader
from harnesslab.harness.words import bare, mentions

Compare = Callable[[Any, Any], bool]
Reading = TypeVar("Reading")
_BOOLS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}
_YES_OR_NO = {"yes": True, "true": True, "no": False, "false": False}
_PADDED = re.compile(r"[+-]?0\d")
_NOT_GIVEN: Any = object()


def _same_moment(given: datetime | None, wanted: datetime | None) -> bool:
    if given is None or wanted is None:
        return False
    if given.time() == wanted.time() == time() and None in (given.tzinfo, wanted.tzinfo):
        return given.date() == wanted.date()
    return given == wanted


def _same_parts(output: Any, expected: Any, same: Compare) -> bool | None:
    """Two mappings or two lists, part by part. None for anything else."""
    if isinstance(output, Mapping) and isinstance(expected, Mapping):
        given, wanted = ({str(key): part for key, part in side.items()} for side in (output, expected))
        return given.keys() == wanted.keys() and all(same(given[key], wanted[key]) for key in wanted)
    if isinstance(output, list | tuple) and isinstance(expected, list | tuple):
        return len(output) == len(expected) and all(map(same, output, expected))
    return None


def _unwrapped(value: Any) -> Any:
    """The answer in a wrapping such as {"answer": ...}."""
    data = loose_structure(value)
    return next(iter(data.values())) if isinstance(data, Mapping) and len(data) == 1 else value


def exact(output: Any, expected: Any) -> bool:
    """Equal after trimming outer white space; as numbers where `expected` is a number.

    Lists, mappings and pydantic models are compared part by part.

    Examples
    --------
    >>> exact(" 80.00 ", 80), exact("7", "007"), exact({"team": "billing"}, '{"team": "billing"}')
    (True, False, True)
    """
    if isinstance(output, str) and isinstance(expected, str):
        return trimmed(output) == trimmed(expected)
    if is_moment(output) or is_moment(expected):
        return _same_moment(as_moment(output), as_moment(expected))
    output, expected = structure(output), structure(expected)
    if isinstance(output, bool) or isinstance(expected, bool):
        given, wanted = (_BOOLS.get(fold(one)) for one in (output, expected))
        return given is wanted
    if is_number(expected) or is_number(output):
        is_code = isinstance(expected, str) and _PADDED.match(expected.strip())
        return not is_code and as_number(expected) is not None and as_number(output) == as_number(expected)
    if isinstance(output, str) and isinstance(expected, str):
        return trimmed(output) == trimmed(expected)
    same = _same_parts(output, expected, exact)
    return bool(output == expected) if same is None else same


def default_grader(output: Any, expected: Any) -> bool:
    """`exact`, for a step that has not said that the form of its output matters."""
    return exact(output, expected)


def text(output: Any, expected: Any) -> bool:
    """The same apart from letter case, spacing, punctuation and Unicode forms.

    Lists and mappings are compared part by part, and a mapping of one field can stand for its value.

    Examples
    --------
    >>> text("Billing.", "billing"), text("Oslo", {"answer": "Oslo"}), text("-1.5", "15")
    (True, True, False)
    """
    if exact(output, expected):
        return True
    given, wanted = loose_structure(output), loose_structure(expected)
    if (same := _same_parts(given, wanted, text)) is not None:
        return same
    if isinstance(given, Mapping) and len(given) == 1:
        return text(_unwrapped(given), expected)
    if isinstance(wanted, Mapping) and len(wanted) == 1:
        return text(output, _unwrapped(wanted))
    if is_null(given) or is_null(wanted):
        return is_null(given) and is_null(wanted)
    if any(isinstance(side, Mapping | list | tuple) for side in (given, wanted)):
        return False
    if not isinstance(wanted, str) and exact(bare(as_text(given)), wanted):
        return True
    if {_YES_OR_NO.get(bare(as_text(side))) for side in (given, wanted)} in ({True}, {False}):
        return True
    return any(bare(as_text(given), gap) == bare(as_text(wanted), gap) for gap in (" ", ""))


def contains(output: Any, expected: Any) -> bool:
    """The output has the expected answer in it, as whole words and read as by `text`; of a list, every part.

    Examples
    --------
    >>> contains("It is in Oslo.", "oslo"), contains("About 180", 80)
    (True, False)
    """
    wanted = loose_structure(expected)
    if is_null(wanted) or (isinstance(wanted, Mapping | list | tuple) and not wanted):
        return text(output, expected)
    if isinstance(wanted, Mapping | list | tuple):
        parts = wanted.values() if isinstance(wanted, Mapping) else wanted
        return all(contains(output, part) for part in parts)
    if is_null(output):
        return False
    said, answer = bare(words_in(output)), bare(as_text(comparable(wanted)))
    if (number := as_number(answer)) is not None and not _PADDED.match(answer):
        return number in figures(output)
    return mentions(said, answer)


def numeric(*, tolerance: float = 0.0, relative: float = 0.0) -> Compare:
    """Within `tolerance`, or within the `relative` share of the expected number. Text is read too.

    Examples
    --------
    >>> numeric(tolerance=0.01)("19.99", "20"), numeric(relative=0.05)(94, 100)
    (True, False)
    """
    if not (tolerance >= 0 and relative >= 0):
        raise InputError(f"Tolerances must be 0 or more, not {tolerance!r} and {relative!r}.")

    def grade(output: Any, expected: Any) -> bool:
        if is_null(expected):
            return is_null(output)
        given, wanted = as_number(output), as_number(expected)
        if wanted is None:
            raise ValueError(f"the expected answer {expected!r} is not a plain number such as 1250.50")
        allowed = max(Decimal(str(tolerance)), Decimal(str(relative)) * abs(wanted))
        return given is not None and abs(given - wanted) <= allowed

    return grade


def _without_guessing(
    read: Callable[[Any, Any], set[Reading]],
    setting: object,
    matches: Callable[[Reading, Reading], bool],
    kind: str,
    advice: str,
) -> Compare:
    """A grader for text that may have several readings. It raises where the verdict depends on which."""

    def grade(output: Any, expected: Any) -> bool:
        if is_null(expected):
            return is_null(output)
        wanted = read(expected, setting)
        if not wanted:
            raise ValueError(f"the expected answer {expected!r:.80} is not {kind}")
        if len(wanted) > 1:
            raise ValueError(f"the expected answer {expected!r} is ambiguous. {advice}")
        [answer] = wanted
        verdicts = {matches(given, answer) for given in read(output, setting) or read(output, None)}
        if len(verdicts) > 1:
            raise ValueError(f"the output {output!r} is ambiguous. {advice}")
        return any(verdicts)

    return grade


def date(*, day_first: bool | None = None) -> Compare:
    """The same day, in digits or with an English month. A time of day is ignored.

    `day_first` says how to read 02/01/2026. Without it there is no verdict if the expected answer is
    written so, or if the output is and could be right.

    Examples
    --------
    >>> date()("Friday, January 2nd, 2026", "2026-01-02"), date(day_first=True)("1/2/2026", "2 Jan 2026")
    (True, False)
    """
    if day_first not in (None, True, False):
        raise InputError(f"day_first must be True or False, not {day_first!r}.")
    kind = "a date" if day_first is None else f"a date with day_first={day_first}"
    advice = "Use date(day_first=True) or date(day_first=False)"
    return _without_guessing(dates.readings, day_first, dates.Day.matches, kind, advice)


def amount(*, decimal: Literal[".", ","] | None = None, tolerance: float = 0.0) -> Compare:
    """The same sum of money within `tolerance`, and the same currency where both sides name one.

    `decimal` is the decimal mark, which says how to read 1,234 and 1.234. Without it there is no
    verdict if the expected answer is written so, or if the output is and could be right.

    Examples
    --------
    >>> amount()("1.250,50 €", "EUR 1,250.50"), amount()("($80)", 80), amount(decimal=".")("1,250", 1250)
    (True, False, True)
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}.")
    require_amount("tolerance", tolerance)
    matches = partial(amounts.Amount.matches, tolerance=Decimal(str(tolerance)))
    kind = "an amount" if decimal is None else f"an amount with decimal={decimal!r}"
    advice = "Use amount(decimal='.') or amount(decimal=',')"
    return _without_guessing(amounts.readings, decimal, matches, kind, advice)


def _matches_some(grade: Grader, pairs: Sequence[tuple[Any, Any]]) -> Deciding:
    for output, expected in pairs:
        if (yield grade(output, expected)):
            return True
    return False


def accepted_answers(expected: Any) -> Sequence[Any]:
    """The answers that `any_of` reads in a list, or in a cell that has a list or bars."""
    data = loose_structure(_unwrapped(expected))
    if isinstance(data, Mapping):  # As SQuAD and TriviaQA hold them.
        data = structure(data.get("text" if "answer_start" in data else "aliases"))
    if isinstance(data, list | tuple):
        return data
    if isinstance(data, str) and "|" in data:
        return [answer.strip() for answer in data.split("|") if answer.strip()]
    return [expected]


def _any_of(parts: Parts, output: Any, expected: Any) -> Deciding:
    answers = accepted_answers(expected)
    if not answers:
        return is_null(output) or exact(output, [])
    return (yield from _matches_some(parts["each"], [(output, answer) for answer in answers]))


def any_of(output: Any, expected: Any = _NOT_GIVEN) -> Any:
    """The output is one of a list of accepted answers, by `exact`. `any_of(grader)` compares by that grader.

    Examples
    --------
    >>> any_of("lift", ["lift", "elevator"]), any_of(text)("Lift.", "lift|elevator")
    (True, True)
    """
    if expected is _NOT_GIVEN:
        return combined(_any_of, {"each": output})
    return any_of(exact)(output, expected)


def _elements(value: Any) -> dict[str, Any]:
    """The distinct elements, by their digests."""
    data = loose_structure(value)
    if isinstance(data, str):
        data = [part.strip() for part in data.split(",") if part.strip()]
    return {digest(comparable(part)): part for part in (data if isinstance(data, list | tuple) else [data])}


def _same_set(parts: Parts, output: Any, expected: Any) -> Deciding:
    grade, given, wanted = parts["each"], _elements(output), _elements(expected)
    common = given.keys() & wanted.keys() if grade is exact else set()
    given_left, wanted_left = given.keys() - common, wanted.keys() - common
    for key in sorted(given_left):
        # The likeliest partners come first, since a judge is paid for each pair.
        for partner in sorted(wanted, key=lambda other: (other != key, other not in wanted_left)):
            if (yield grade(given[key], wanted[partner])):
                wanted_left.discard(partner)
                break
        else:
            return False
    for key in sorted(wanted_left):
        if not (yield from _matches_some(grade, [(element, wanted[key]) for element in given.values()])):
            return False
    return True


def same_set(output: Any, expected: Any = _NOT_GIVEN) -> Any:
    """The same elements, in any order and any number of times. Text is a written list, or split at commas.

    Elements are compared by `exact`. `same_set(grader)` compares them by that grader.

    Examples
    --------
    >>> same_set("b, a", ["a", "b"]), same_set(["a"], ["a", "b"]), same_set(text)(["B", "A"], "a, b")
    (True, False, True)
    """
    if expected is _NOT_GIVEN:
        return combined(_same_set, {"each": output})
    return same_set(exact)(output, expected)


def _fields(graders: Parts, output: Any, expected: Any) -> Deciding:
    if is_null(expected):
        return is_null(output)
    given, wanted = structure(output), loose_structure(expected)
    if not isinstance(wanted, Mapping) or not wanted:
        raise ValueError(f"the expected answer {expected!r:.80} has no fields")
    for name in sorted(graders.keys() - wanted.keys()):
        if needs_answer(graders[name]):
            raise ValueError(f"the expected answer lacks the field {name!r}")
    by_field = dict.fromkeys(wanted, exact) | dict(graders)
    if not isinstance(given, Mapping) or by_field.keys() - given.keys():
        return False
    for name in sorted(by_field, key=lambda name: is_async(by_field[name])):  # Judges cost money.
        if not (yield by_field[name](given[name], wanted.get(name))):
            return False
    return True


def fields(**graders: Grader) -> Combined:
    """Every field of the expected answer matches, by its own grader or else by `exact`.

    Fields that only the output has are ignored, unless they have a judge that needs no answer.

    Examples
    --------
    >>> grade = fields(total=numeric(tolerance=0.5))
    >>> grade({"total": 9.9, "shop": "A", "note": ""}, {"total": 10, "shop": "A"})
    True
    """
    return combined(_fields, graders)


def is_common(grader: Grader) -> bool:
    """Whether a grader is one of this module's."""
    return getattr(grader.rule if isinstance(grader, Combined) else grader, "__module__", None) == __name__


def needs_answer(grader: Grader) -> bool:
    """All graders do but judges that are not shown the expected answer, and `all_of` such judges."""
    if isinstance(grader, Combined):
        return is_common(grader) or any(map(needs_answer, grader.parts.values()))
    return bool(getattr(grader, "needs_expected", True))


def right_output(grader: Grader, expected: Any) -> Any:
    """An expected answer as an output: where several answers are accepted, the first."""
    rule, parts = (grader.rule, grader.parts) if isinstance(grader, Combined) else (grader, {})
    if rule in (any_of, _any_of):
        return next(iter(accepted_answers(expected)), expected)
    if rule is _fields and isinstance(wanted := loose_structure(expected), Mapping):
        chosen = {name: right_output(parts.get(name, exact), value) for name, value in wanted.items()}
        if any(chosen[name] is not value for name, value in wanted.items()):
            return chosen
    return expected
