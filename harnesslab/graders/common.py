"""Common graders. Each compares an output with the expected answer, and returns a bool."""

from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from functools import partial
from typing import Any, Literal, TypeVar

from harnesslab.data.parsing import as_number, is_null, structure
from harnesslab.data.values import as_text, comparable, digest, words_in
from harnesslab.errors import InputError, require_amount
from harnesslab.graders import amounts, dates
from harnesslab.graders.combined import Combined, Components, Deciding, combined
from harnesslab.graders.parsing import figures, loose_structure
from harnesslab.graders.words import bare, mentions
from harnesslab.harness.exact import ZERO_PADDED, Compare, exact, same_parts
from harnesslab.harness.meter import is_async
from harnesslab.harness.verdict import Grader, inputs_signature

Value = TypeVar("Value")
_YES_OR_NO = {"yes": True, "true": True, "no": False, "false": False}
_NOT_GIVEN: Any = object()


def _unwrapped(value: Any) -> Any:
    """The answer in a wrapping such as {"answer": ...}."""
    data = loose_structure(value)
    return next(iter(data.values())) if isinstance(data, Mapping) and len(data) == 1 else value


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
    if (same := same_parts(given, wanted, text)) is not None:
        return same
    if isinstance(given, Mapping) and len(given) == 1:
        return text(_unwrapped(given), expected)
    if isinstance(wanted, Mapping) and len(wanted) == 1:
        return text(output, _unwrapped(wanted))
    if is_null(given) or is_null(wanted):
        return is_null(given) and is_null(wanted)
    if any(isinstance(value, Mapping | list | tuple) for value in (given, wanted)):
        return False
    if not isinstance(wanted, str) and exact(bare(as_text(given)), wanted):
        return True
    if {_YES_OR_NO.get(bare(as_text(value))) for value in (given, wanted)} in ({True}, {False}):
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
    if (number := as_number(answer)) is not None and not ZERO_PADDED.match(answer):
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
    read: Callable[[Any, Any], set[Value]],
    setting: object,
    matches: Callable[[Value, Value], bool],
    kind: str,
    advice: str,
) -> Compare:
    """A grader for text that may have several meanings. It raises where the verdict depends on which."""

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
    return _without_guessing(dates.interpretations, day_first, dates.Day.matches, kind, advice)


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
    return _without_guessing(amounts.interpretations, decimal, matches, kind, advice)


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


def _any_of(parts: Components, output: Any, expected: Any) -> Deciding:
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


def _same_set(parts: Components, output: Any, expected: Any) -> Deciding:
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


def _fields(graders: Components, output: Any, expected: Any) -> Deciding:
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

    Fields that only the output has are ignored, unless their grader needs no expected answer.

    Examples
    --------
    >>> grade = fields(total=numeric(tolerance=0.5))
    >>> grade({"total": 9.9, "shop": "A", "note": ""}, {"total": 10, "shop": "A"})
    True
    """
    return combined(_fields, graders)


def field_graders(grader: Grader) -> Components | None:
    """Those that `fields` was given, or None for any other grader."""
    return grader.parts if isinstance(grader, Combined) and grader.rule is _fields else None


def is_common(grader: Grader) -> bool:
    """Whether a grader is `exact` or one of this module's."""
    function = grader.rule if isinstance(grader, Combined) else grader
    return getattr(function, "__module__", None) in (__name__, exact.__module__)


def needs_answer(grader: Grader) -> bool:
    """All graders do but those of (output, inputs), judges that are not shown it, and `all_of` these."""
    if is_common(grader):
        return True
    if isinstance(grader, Combined):
        return any(map(needs_answer, grader.parts.values()))
    if signature := inputs_signature(grader):
        return signature.expected is not None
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
