"""A YAML file of parameter values, as the runs of a sweep."""

import json
import math
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any

from harnesslab.errors import InputError
from harnesslab.files.text import read_text
from harnesslab.files.yaml_text import parse_yaml
from harnesslab.lab.parameters import values_for

MOST_RUNS = 1000
Typed = dict[str, str]


def _typed(name: str, exact: Any, loose: Any, types: set[str]) -> list[str]:
    """A parameter's values as they would be typed after -p. Inside a mapping or list, 0.70 is a number."""
    is_one = not isinstance(exact, list) or (
        "list" in types and not any(isinstance(value, list) for value in exact)
    )
    pairs = [(exact, loose)] if is_one else list(zip(exact, loose, strict=True))
    if not pairs:
        raise InputError(f"{name} has no values.")
    if "str" in types and any(isinstance(value, dict | list) for value, _ in pairs):
        raise InputError(f"{name} takes text. Put quotes around a value that starts with {{ or [.")
    return [value if isinstance(value, str) else json.dumps(other) for value, other in pairs]


def read_grid(path: Path, known: Mapping[str, set[str]], fixed: Typed) -> dict[str, Typed]:
    """Every combination of the file's values, with the `fixed` ones, named by the values that vary."""
    text = read_text(path)
    exact, loose = (parse_yaml(str(path), text, is_lossless=flag) for flag in (True, False))
    if len(exact) != 1 or not isinstance(exact[0], dict) or not exact[0]:
        raise InputError(f"{path} must map parameters to lists of values, as in: model: [small, large]")
    try:
        grid = {
            name: _typed(name, values, loose[0][name], known.get(name, set()))
            for name, values in exact[0].items()
        }
        for name, texts in grid.items():
            if name in fixed:
                raise InputError(f"{name} is also given with -p.")
            if len({json.dumps(values_for(known, [(name, text)])) for text in texts}) < len(texts):
                raise InputError(f"{name} has the same value twice.")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if (count := math.prod(map(len, grid.values()))) > MOST_RUNS:
        raise InputError(f"{path} gives {count:,} runs, and the limit is {MOST_RUNS:,}.")
    varying = [name for name, texts in grid.items() if len(texts) > 1] or list(grid)
    runs = (dict(zip(grid, texts, strict=True)) for texts in product(*grid.values()))
    return {", ".join(f"{name}={run[name]}" for name in varying): fixed | run for run in runs}
