"""Common checks and scores, and ways to test a check or choose its threshold without calling a model.

Each function defined here returns a `check(output, inputs)` for a step. Where a check compares the
output with something, that `source` is the name of an input, a field of one such as "order.lines", or a
function of the inputs.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from typing import Any

from harnesslab.analysis.threshold import threshold
from harnesslab.data.keys import redacted
from harnesslab.data.parsing import as_number
from harnesslab.data.values import as_text, comparable, plain, words_in
from harnesslab.errors import InputError
from harnesslab.graders.combined import Combined, Components, Deciding, combined
from harnesslab.graders.parsing import figures
from harnesslab.graders.paths import data_of, values_at
from harnesslab.graders.words import folded, mentions
from harnesslab.harness.prompt import unfenced
from harnesslab.harness.scores import confidence, vote_margin
from harnesslab.harness.verdict import Check, Scored, Verdict, as_verdict
from harnesslab.running.trials.blind_spots import blind_spots
from harnesslab.running.trials.try_checks import try_checks

__all__ = [
    "adds_up",
    "all_of",
    "at",
    "between",
    "blind_spots",
    "confidence",
    "each_once",
    "figures",
    "figures_from",
    "found_in",
    "matches",
    "mentions_all",
    "no_repeats",
    "one_of",
    "same_count",
    "threshold",
    "try_checks",
    "unfenced",
    "vote_margin",
]

Source = str | Callable[[Any], Any]
SyncCheck = Callable[[Any, Any], Verdict]


def _get(source: Source, inputs: Mapping[str, Any]) -> Any:
    if not isinstance(source, str):
        return source(inputs)
    name, _, path = source.partition(".")
    return inputs[source] if source in inputs or not path else values_at(data_of(inputs[name]), path)[0]


def _listed(source: Source, inputs: Mapping[str, Any]) -> list[Any]:
    items = _get(source, inputs)
    if isinstance(items, str):
        raise TypeError(f"the check needs a list of items, but got the text {redacted(repr(items)):.60}")
    return list(items)


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    return ", ".join(listed[:10]) + (f" and {len(listed) - 10} more" if len(listed) > 10 else "")


def _same(value: Any) -> Any:
    return value


def _all_of(checks: Components, output: Any, inputs: Any) -> Deciding:
    scored = []
    for check in checks.values():
        verdict = yield check(output, inputs)
        if isinstance(verdict, Scored):
            scored.append(verdict)
        elif not verdict:
            return verdict
    return min(scored, key=lambda verdict: verdict.score) if scored else Verdict(True)


def all_of(*checks: Check) -> Combined:
    """Every check passes. The first rejection is the verdict, so later checks can rely on earlier ones.

    In a step with `threshold=`, parts may give scores. The lowest is the score, once the others have passed.
    """
    return combined(_all_of, {str(n): check for n, check in enumerate(checks)})


def one_of(allowed: Iterable[Any] | Source) -> SyncCheck:
    """The output is one of a list of values, or of those in a source.

    Examples
    --------
    >>> one_of(["billing", "sales"])("legal", {}).reason
    'legal is not one of: billing, sales'
    """
    fixed = None if isinstance(allowed, str) or callable(allowed) else list(plain(allowed))

    def check(output: Any, inputs: Any) -> Verdict:
        options = _listed(allowed, inputs) if isinstance(allowed, str) or callable(allowed) else fixed or []
        known = comparable(output) in map(comparable, options)
        return Verdict(known, f"{as_text(output)} is not one of: {_some(map(as_text, options))}")

    return check


def matches(pattern: str) -> SyncCheck:
    """The whole output matches a regular expression."""
    compiled = re.compile(pattern)
    return lambda output, inputs: Verdict(
        bool(compiled.fullmatch(as_text(output))), f"the answer must match the pattern {pattern}"
    )


def between(low: float, high: float) -> SyncCheck:
    """The output is a number from `low` to `high`."""

    def check(output: Any, inputs: Any) -> Verdict:
        number = as_number(output)
        inside = number is not None and Decimal(str(low)) <= number <= Decimal(str(high))
        return Verdict(inside, f"{as_text(output)} is not a number from {low} to {high}")

    return check


def same_count(source: Source, *, items: Callable[[Any], Any] = _same) -> SyncCheck:
    """As many items come out as went in. `items` finds the list in the output."""

    def check(output: Any, inputs: Any) -> Verdict:
        listed, wanted = items(output), len(_listed(source, inputs))
        if isinstance(listed, str):
            return Verdict(False, f"the answer must be a list of {wanted} items")
        return Verdict(len(listed) == wanted, f"there must be {wanted} items, not {len(listed)}")

    return check


def each_once(source: Source, *, items: Callable[[Any], Any] = _same) -> SyncCheck:
    """Every item that went in comes out exactly once, and nothing else. `items` lists the output's.

    Examples
    --------
    >>> each_once("ids")(["a", "a", "z"], {"ids": ["a", "b"]}).reason
    'missing: b; repeated: a; unknown: z'
    """

    def check(output: Any, inputs: Any) -> Verdict:
        listed = items(output)
        if isinstance(listed, str):
            return Verdict(False, "the answer must be a list")
        given, wanted = (
            Counter(as_text(comparable(x)) for x in xs) for xs in (listed, _listed(source, inputs))
        )
        extra = given - wanted
        faults = {
            "missing": list(wanted - given),
            "repeated": [name for name in extra if name in wanted],
            "unknown": [name for name in extra if name not in wanted],
        }
        return Verdict(
            given == wanted, "; ".join(f"{kind}: {_some(xs)}" for kind, xs in faults.items() if xs)
        )

    return check


def mentions_all(source: Source) -> SyncCheck:
    """The output names every item, as whole words in any letter case."""

    def check(output: Any, inputs: Any) -> Verdict:
        text = folded(words_in(output))
        names = [as_text(item).strip() for item in _listed(source, inputs)]
        missing = [name for name in names if not mentions(text, folded(name))]
        return Verdict(not missing, f"it does not mention {_some(missing)}")

    return check


def figures_from(*sources: Source) -> SyncCheck:
    """Every number in the output is in the sources, or with none given, somewhere in the inputs.

    Examples
    --------
    >>> figures_from("total")("Pay 1,250.50 within 30 days.", {"total": 1250.5}).reason
    'these figures are not in the inputs: 30'
    """

    def check(output: Any, inputs: Any) -> Verdict:
        known = figures([_get(source, inputs) for source in sources] or list(inputs.values()))
        invented = [text for number, text in figures(output).items() if number not in known]
        return Verdict(not invented, f"these figures are not in the inputs: {_some(invented)}")

    return check


def found_in(source: Source) -> SyncCheck:
    """The output is in the source as whole words, in any letter case."""

    def check(output: Any, inputs: Any) -> Verdict:
        given = _get(source, inputs)
        text, name = f"{as_text(given)}\n{words_in(given)}", as_text(output).strip()
        return Verdict(mentions(folded(text), folded(name)), f"{name} is not in the input")

    return check


def no_repeats() -> SyncCheck:
    """No item of a list is there twice."""

    def check(output: Any, inputs: Any) -> Verdict:
        if not isinstance(items := data_of(output), list):
            return Verdict(False, "the answer must be a list")
        twice = [item for item, count in Counter(map(as_text, comparable(items))).items() if count > 1]
        return Verdict(not twice, f"{_some(twice)} is there more than once")

    return check


def at(path: str, check: SyncCheck) -> SyncCheck:
    """A check of one field of the output. In the path, `[]` stands for every item of a list.

    Examples
    --------
    >>> at("lines[].amount", between(0, 100))({"lines": [{"amount": 5}, {"amount": 500}]}, {}).reason
    '500 is not a number from 0 to 100'
    """

    def check_there(output: Any, inputs: Any) -> Verdict:
        try:
            values = values_at(data_of(output), path)
        except LookupError:
            return Verdict(False, f"the answer must have {path}")
        verdicts = (as_verdict(check(value, inputs)) for value in values if value is not None)
        return next((verdict for verdict in verdicts if not verdict), Verdict(True))

    return check_there


def adds_up(path: str, *, to: str | None = None, found_in: Source | None = None) -> SyncCheck:
    """The numbers at a path add up `to` another field of the output, or to a figure `found_in` a source.

    Examples
    --------
    >>> adds_up("[]", found_in="bill")([2, 3.5], {"bill": "Total: 6.50"}).reason
    'the amounts add up to 5.5, which is not the total'
    """
    if (to is None) == (found_in is None):
        raise InputError("adds_up takes either to= or found_in=.")

    def check(output: Any, inputs: Any) -> Verdict:
        try:
            amounts = list(map(as_number, values_at(data_of(output), path)))
            totals = figures(_get(found_in, inputs) if found_in else values_at(data_of(output), str(to)))
        except LookupError:
            return Verdict(False, f"the answer must have {' and '.join(filter(None, [path, to]))}")
        if None in amounts:
            return Verdict(False, "every amount must be a number")
        total = sum(filter(None, amounts), Decimal(0))
        is_near = any(isinstance(each, Decimal) and abs(each - total) < Decimal("0.005") for each in totals)
        return Verdict(is_near, f"the amounts add up to {total}, which is not the total")

    return check
