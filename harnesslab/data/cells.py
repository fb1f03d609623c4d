"""One cell of a table as a typed value. Each reader raises `ValueError` with the cause."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from harnesslab.data.keys import known_keys, without
from harnesslab.data.values import fold, trimmed

_TRUTH = dict.fromkeys(["1", "true", "t", "yes", "y", "pass", "passed", "correct", "right"], True)
_TRUTH |= dict.fromkeys(["0", "false", "f", "no", "n", "fail", "failed", "incorrect", "wrong"], False)
_UNKNOWN = {"", "na", "n/a", "nan", "null", "none", "<na>"}
FREE_TEXT = (
    "error",
    "reason",
    "output",
    "expected",
    "input",
    "transcript",
    "tags",
    "model",
    "setup",
    "golden_case",
    "fields",
)
_AMBIGUOUS = "is ambiguous. Write numbers without a thousands separator"
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([, \u00a0']\d{3})+")


def is_unknown(value: Any) -> bool:
    return fold(value) in _UNKNOWN


def as_truth(value: Any) -> bool | None:
    word = re.sub(r"[.,]0+$", "", fold(value))
    if word in _TRUTH or word in _UNKNOWN:
        return _TRUTH.get(word)
    if re.fullmatch(r"-?\d*[.,]?\d+%?", word):
        raise ValueError("is not true or false. A score needs a threshold, as in truth='NAME>=0.8'")
    raise ValueError("is not true or false. Use 1 or 0, yes or no, pass or fail, or leave it blank")


def as_signed(value: Any) -> float:
    text = fold(value).removeprefix("$")
    if _THOUSANDS.fullmatch(text):
        raise ValueError(_AMBIGUOUS)
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise ValueError("is not a number") from None


def as_number(value: Any) -> float | None:
    if type(value) is float and 0 <= value < np.inf:
        return value
    if fold(value).removeprefix("$") in _UNKNOWN:
        return None
    if not 0 <= (number := as_signed(value)) < np.inf:
        raise ValueError("is not a number of 0 or more")
    return number


def as_score(value: Any) -> float | None:
    if type(value) is float and value < np.inf:
        return value
    if is_unknown(value):
        return None
    if not (score := as_signed(value)) < np.inf:
        raise ValueError("is not a number below infinity")
    return score


def as_whole(least: int) -> Callable[[Any], int | None]:
    def parse(value: Any) -> int | None:
        text = fold(value)
        if isinstance(value, str) and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text):
            raise ValueError(_AMBIGUOUS)
        number = as_number(re.sub(r"\D", "", text) if _THOUSANDS.fullmatch(text) else text)
        if number is not None and (number % 1 or not least <= number < 2**53):
            raise ValueError(f"is not a whole number from {least} up")
        return None if number is None else int(number)

    return parse


def as_word(*allowed: str) -> Callable[[Any], str | None]:
    def parse(value: Any) -> str | None:
        word = re.sub(r"[ -]", "_", fold(value))
        if word not in allowed and word not in _UNKNOWN:
            raise ValueError(f"is not one of {', '.join(allowed)}")
        return word if word in allowed else None

    return parse


def encodable(text: str) -> str:
    """JSON can hold half a surrogate pair, which UTF-8 cannot. It becomes its escape, such as \\ud83d."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def as_name(value: Any) -> str | None:
    return encodable(trimmed(value)) or None


def as_cluster(value: Any) -> str | None:
    """A spreadsheet, or a column with blanks, turns 7 into 7.0."""
    name = as_name(value)
    return name and re.sub(r"^(-?\d+)[.,]0$", r"\1", name)


def as_error(value: Any) -> str | None:
    """Logs often say 'no error' with a word or a zero."""
    return None if fold(value) in _UNKNOWN | {"0", "0.0", "false", "no", "-"} else encodable(str(value))


def as_written(value: Any) -> str | None:
    return encodable(str(value)) or None


def cleaned(frame: pd.DataFrame, columns: Iterable[str]) -> pd.DataFrame:
    """A frame of objects, with no key and no lone surrogate in the text of these columns."""
    keys, changed = known_keys(), {}
    for name in frame.columns.intersection(list(columns)):
        values = frame[name].tolist()
        texts = {value for value in values if isinstance(value, str)}
        suspect = {text for text in texts if not text.isascii()}
        suspect |= {text for key in keys for text in texts if key in text}
        if new := {text: clean for text in suspect if (clean := encodable(without(keys, text))) != text}:
            values = [new.get(value, value) if isinstance(value, str) else value for value in values]
            changed[name] = pd.Series(values, index=frame.index, dtype=object)
    return frame.assign(**changed)
