"""A notebook's parameters, and values for them as typed on a command line."""

import ast
import json
import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from harnesslab.data.keys import SHORTEST, keys_in, known_keys
from harnesslab.errors import InputError, choices
from harnesslab.models.client_options import CLIENT_OPTIONS

_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def declared(notebook: Path) -> dict[str, set[str]]:
    """The names in the cell tagged `parameters`, each with the types of its annotation or default.

    papermill's own inspection skips lines with a second "=", and it only warns of unknown names.
    """
    try:
        cells = json.loads(notebook.read_bytes())["cells"]
        tagged = [cell for cell in cells if "parameters" in cell.get("metadata", {}).get("tags", [])]
        statements = ast.parse("".join(tagged[0]["source"])).body if tagged else []
    except OSError as error:
        raise InputError(f"{notebook}: cannot read the notebook: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError, SyntaxError) as error:
        raise InputError(
            f"{notebook} is not a notebook with a plain Python parameters cell: {error}."
        ) from None
    types = {}
    for statement in statements:
        match statement:
            case ast.AnnAssign(target=ast.Name(id=name), annotation=annotation):
                types[name] = {part.strip().partition("[")[0] for part in ast.unparse(annotation).split("|")}
            case ast.Assign(
                targets=[ast.Name(id=name)], value=ast.Constant(value=str() | bool() | float() as default)
            ):
                types[name] = {type(default).__name__}
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant(value=int())):
                types[name] = {"int", "float"}
            case ast.Assign(targets=[ast.Name(id=name)]):
                types[name] = {"any"}
    return types


def _converted(text: str, types: set[str]) -> Any:
    word = text.strip().lower()
    if types & {"None", "any"} and word in ("none", "null"):
        return None
    if "str" in types:
        return text
    if "bool" in types:
        return _FLAGS[word]
    if "int" in types and word.lstrip("-").isdecimal():
        return int(word)
    if "float" in types and math.isfinite(float(word)):
        return float(word)
    if types & {"int", "float"}:
        raise ValueError
    try:
        value = json.loads(word if word in _FLAGS else text)
    except ValueError:
        value = text
    if types & {"list", "dict"} and type(value).__name__ not in types:
        raise ValueError
    return value


def _holds_key(name: str, text: str) -> bool:
    if any(key in text for key in known_keys()):
        return True
    if name.endswith("_env"):
        return name == "api_key_env" and not re.fullmatch(r"\w*", text)
    if name == "base_url" and "@" in urlsplit(text).netloc:
        return True
    if name == "settings" and any(re.search(rf"\b{option}\W?\s*[:=]", text) for option in CLIENT_OPTIONS):
        return True
    value = _converted(text, {"any"})
    # By itself, a parameter named `key` or `token` is as likely to be a column or a word.
    keys = keys_in(value, "" if name in ("key", "token") else name)
    return any(len(key) >= SHORTEST for key in keys)


def values_for(known: Mapping[str, set[str]], typed: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """Typed text as values of the parameters' types: "007" stays text, and "false" is False."""
    values = {}
    for name, text in typed:
        if name not in known:
            raise InputError(f"The notebook has no parameter {name!r}. {choices(name, known)}")
        if _holds_key(name, text):
            raise InputError(
                f"{name} must hold no key, password or header, since parameters are saved. Keep a key in "
                "the environment, and give its variable's name as api_key_env."
            )
        try:
            values[name] = _converted(text, known[name])
        except (ValueError, KeyError):
            raise InputError(
                f"{name} must be of type {' or '.join(sorted(known[name]))}, not {text!r}."
            ) from None
    return values
