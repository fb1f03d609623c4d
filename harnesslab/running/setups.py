"""Noting what each step is measured with."""

import hashlib
import inspect
import json
import platform
import re
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import UTC, datetime
from functools import cache, partial
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from types import CodeType
from typing import Any

from pydantic import BaseModel

from harnesslab.cases import Case
from harnesslab.harness.inputs import EVERYTHING
from harnesslab.harness.prompt import Prompt
from harnesslab.harness.step import Step
from harnesslab.keys import redacted
from harnesslab.models.base import Model
from harnesslab.provenance import GoldenSet, Setup
from harnesslab.running.measurement import Measurement
from harnesslab.values import Opaque, digest, fold, plain

PROMPT_SHOWN = 4000
_PACKAGES = ("harnesslab-reliability", "numpy", "pandas", "scipy", "openai", "pydantic", "genai-prices")
# The replacement character, a NUL, or UTF-8 that was read as Windows-1252.
_GARBLED = re.compile("[\ufffd\x00]|\u00c3[\u00a0-\u00bf]|\u00e2\u20ac")


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _golden_set(golden: object, cases: Sequence[Case]) -> GoldenSet:
    content, encode, folded = hashlib.sha256(), json.JSONEncoder(sort_keys=True).encode, cache(fold)
    found = GoldenSet(cases=len(cases), hash=None)
    with suppress(Opaque):
        for case in sorted(cases, key=lambda case: case.id):
            inputs = {folded(name): plain(one, strict=True) for name, one in case.inputs.items()}
            content.update(encode([case.id, inputs, plain(case.expected, strict=True)]).encode())
        found.hash = content.hexdigest()[:12]
    if isinstance(golden, str | PathLike):
        found.name, found.sha256 = Path(golden).name, file_hash(Path(golden).expanduser())
    return found


def _described(thing: Any, seen: frozenset[int] = frozenset()) -> Any:
    """Data that changes when a prompt or function does, also through a constant or a helper beside it."""
    if id(thing) in seen or len(seen) > 6:
        return None
    inner = partial(_described, seen=seen | {id(thing)})
    if isinstance(thing, str | int | float | None):
        return thing
    if isinstance(thing, list | tuple):
        return list(map(inner, thing))
    if isinstance(thing, Mapping):
        return [[str(key), inner(part)] for key, part in thing.items()]
    if isinstance(thing, Model):
        return [thing.name, dict(thing.settings)]
    if isinstance(thing, BaseModel):
        return plain(thing)
    if isinstance(thing, type) and issubclass(thing, BaseModel):
        return thing.model_json_schema()
    if isinstance(thing, partial):
        return inner([thing.func, thing.args, thing.keywords])
    if is_dataclass(thing) and not isinstance(thing, type):
        return [inner(getattr(thing, one.name)) for one in fields(thing)]
    owner = vars(holder) if hasattr(holder := getattr(thing, "__self__", thing), "__dict__") else {}
    texts = [one for one in owner.values() if isinstance(one, str | Prompt)]
    if not inspect.isfunction(function := getattr(thing, "__func__", thing)):
        return [getattr(thing, "__qualname__", type(thing).__qualname__), inner(texts)]
    codes = _codes(function.__code__)
    source: Any = [(one.co_code.hex(), one.co_names, list(map(inner, one.co_consts))) for one in codes]
    if function.__name__ != "<lambda>":  # A lambda's source is its whole line. Bytecode varies with Python.
        with suppress(OSError):
            source = inspect.getsource(function)
    names = sorted({name for code in codes for name in code.co_names})
    spaces = [function.__globals__]
    spaces += [vars(one) for name in names if inspect.ismodule(one := function.__globals__.get(name))]
    used = [(name.isupper(), space[name]) for space in spaces for name in names if name in space]
    with suppress(ValueError):  # A variable that is not set yet.
        used += [(True, cell.cell_contents) for cell in function.__closure__ or ()]
    # Lists and dicts are left out: they are more often a cache or a log than a constant.
    own = [
        one
        for is_constant, one in used
        if isinstance(one, str | tuple | Prompt)
        or (is_constant and isinstance(one, int | float))
        or (inspect.isfunction(one) and one.__module__ == function.__module__)
    ]
    return [source, inner(own + texts), inner(function.__defaults__)]


def _codes(code: CodeType) -> list[CodeType]:
    return [code, *(one for part in code.co_consts if isinstance(part, CodeType) for one in _codes(part))]


def _policy(step: Step) -> str:
    parts = [
        f"checked by {getattr(step.check, '__name__', 'code')}" if step.check else "no check of its own",
        step.retries and f"{step.retries} {step.retry} {'retry' if step.retries == 1 else 'retries'}",
        step.fallback is not None and "a fallback",
        step.votes > 1 and f"{step.votes} votes",
        step.each and f"once for each of {step.each}",
        step.on_fail == "continue" and "rejected outputs go on",
    ]
    return ", ".join(str(part) for part in parts if part)


@cache
def _packages() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


def _commit() -> str | None:
    line = ["git", "--no-optional-locks", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    try:
        return subprocess.run(line, capture_output=True, text=True, check=True, timeout=10).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return None


def _is_damaged(value: Any) -> bool:
    return isinstance(value, str) and (not value.strip() or bool(_GARBLED.search(value)))


def setups_of(run: Measurement, golden: object, cases: Sequence[Case], seed: int) -> dict[str, str]:
    """Each step's `Setup` as JSON. Call it after the run, which shows what a step reads and asks for."""
    golden_set, commit, found = _golden_set(golden, cases), _commit(), {}
    given = list(dict.fromkeys(name for case in cases for name in case.inputs))
    damaged = [[name for name, value in case.inputs.items() if _is_damaged(value)] for case in cases]
    for step in run.pipeline.steps:
        upstream = [name for name in run.pipeline.upstream if name in run.pipeline.upstream[step.name]]
        read = run.read[step.name]
        reads = [name for name in given + upstream if name in read or EVERYTHING in read]
        texts = [step.run.system, step.run.template] if isinstance(step.run, Prompt) else []
        policy = [getattr(step, one.name) for one in fields(step) if one.name not in ("run", "model")]
        setup = Setup(
            date=f"{datetime.now(UTC):%Y-%m-%d}",
            golden=golden_set,
            prompt=redacted("\n\n".join(filter(None, texts)))[:PROMPT_SHOWN] or None,
            prompt_hash=digest(_described(step.run))[:12],
            policy=_policy(step),
            policy_hash=digest(_described(policy))[:12],
            settings=[json.loads(redacted(one)) for one in sorted(run.gateway.settings[step.name])],
            seed=seed,
            repeats=run.repeats,
            reads=reads,
            unread=[name for name in given + upstream if name not in reads],
            builds_on=[name for name in upstream if name in read],
            damaged=sum(any(name in reads for name in names) for names in damaged if names),
            packages=_packages(),
            commit=commit,
        )
        found[step.name] = json.dumps(setup.model_dump())
    return found
