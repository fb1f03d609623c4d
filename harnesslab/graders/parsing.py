"""The figures and the lists that are written in an output or an expected answer."""

import ast
import re
from decimal import Decimal
from typing import Any

from harnesslab.data.parsing import as_number, structure, with_plain_minus
from harnesslab.data.values import words_in
from harnesslab.harness.prompt import unfenced

_FIGURE = re.compile(r"(?:(?<![\w.,)%])-[$€£]?|(?<=[\u3040-\u9fff])-)?\d+(?:[.,]\d+)*")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
# NumPy prints a list without commas, and Python would read ['a' 'b'] as ['ab'].
_ELEMENT = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[\d.]+)(\s+(?=['"\d-]))?""")


def figures(value: Any) -> dict[Decimal | str, str]:
    """The numbers written in a value, each with its spelling. 1,250.50 and 1250.5 are one number."""
    spellings: dict[Decimal | str, str] = {}
    for written in _FIGURE.findall(with_plain_minus(words_in(value))):
        text = re.sub("[$€£]", "", written)
        number = as_number(text.replace(",", "") if _GROUPED.fullmatch(text) else text)
        spellings[text if number is None else number] = text
    return spellings


def loose_structure(value: Any) -> Any:
    """As `structure`, and also from a code fence or from Python's notation, which pandas writes to CSV.

    Examples
    --------
    >>> loose_structure("['a', 'b']"), loose_structure("['a' 'b']"), loose_structure("[a]")
    (['a', 'b'], ['a', 'b'], '[a]')
    """
    data = structure(unfenced(value) if isinstance(value, str) else value)
    if not (isinstance(data, str) and data.startswith(("{", "[", "('", '("'))):
        return data
    with_commas = _ELEMENT.sub(lambda part: f"{part[1]}," if part[2] else part[1], data)
    try:
        return structure(ast.literal_eval(with_commas))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return data
