"""Noting what each step is measured with."""

import hashlib
import json
import platform
import re
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

from harnesslab.data.cases import Case
from harnesslab.data.disk import expanded, file_hash
from harnesslab.data.keys import redacted
from harnesslab.data.media import by_content
from harnesslab.data.provenance import GoldenSet, Setup
from harnesslab.data.values import Opaque, digest, fold, plain
from harnesslab.harness.description import summary_of
from harnesslab.harness.inputs import EVERYTHING
from harnesslab.harness.prompt import Prompt
from harnesslab.harness.step import Step
from harnesslab.running.fingerprint import described, described_policy
from harnesslab.running.measurement import Measurement

PROMPT_SHOWN, DESCRIPTION_SHOWN = 4000, 1000
_PACKAGES = ("harnesslab-reliability", "numpy", "pandas", "scipy", "openai", "pydantic", "genai-prices")
# The replacement character, a NUL, or UTF-8 that was read as Windows-1252.
_GARBLED = re.compile("[\ufffd\x00]|\u00c3[\u00a0-\u00bf]|\u00e2\u20ac")


def _golden_set(golden: object, cases: Sequence[Case]) -> GoldenSet:
    content, encode, folded = hashlib.sha256(), json.JSONEncoder(sort_keys=True).encode, cache(fold)
    golden_set = GoldenSet(cases=len(cases), hash=None)
    with suppress(Opaque):
        for case in sorted(cases, key=lambda case: case.id):
            inputs = {
                folded(name): plain(by_content(value), strict=True) for name, value in case.inputs.items()
            }
            content.update(encode([case.id, inputs, plain(case.expected, strict=True)]).encode())
        golden_set.hash = content.hexdigest()[:12]
    if isinstance(golden, str | PathLike):
        golden_set.name, golden_set.sha256 = Path(golden).name, file_hash(expanded(golden))
    return golden_set


def _name(check: Any) -> str:
    """A check that a function made, such as `one_of`, goes by that function."""
    name = getattr(check, "__name__", "code")
    if name == "<lambda>" and not check.__module__.startswith("harnesslab."):
        return "code"
    return str(check.__qualname__.partition(".")[0] if name in ("check", "<lambda>") else name)


def _policy(step: Step) -> str:
    raised = [kind.__name__ for kind in step.handoffs if not kind.__module__.startswith("harnesslab.")]
    parts = [
        f"checked by {_name(step.check)}" if step.check else "no check of its own",
        step.threshold is not None and f"accepted from a score of {step.threshold!r}",
        step.when and "only for some cases",
        step.escalates_on and f"hands over on {' or '.join(raised) or 'its own decision'}",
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


def _described(text: str | None) -> str | None:
    return text and redacted(text)[:DESCRIPTION_SHOWN]


def _is_damaged(value: Any) -> bool:
    return isinstance(value, str) and (not value.strip() or bool(_GARBLED.search(value)))


def setups_of(run: Measurement, golden: object, cases: Sequence[Case], seed: int) -> dict[str, str]:
    """Each step's `Setup` as JSON. Call it after the run, which shows what a step reads and asks for."""
    golden_set, commit, setups = _golden_set(golden, cases), _commit(), {}
    given = list(dict.fromkeys(name for case in cases for name in case.inputs))
    damaged = [[name for name, value in case.inputs.items() if _is_damaged(value)] for case in cases]
    for step in run.pipeline.steps:
        upstream = [name for name in run.pipeline.upstream if name in run.pipeline.upstream[step.name]]
        read = run.runner.names_read(step.name)
        reads = [name for name in given + upstream if name in read or EVERYTHING in read]
        texts = [step.run.system, step.run.template] if isinstance(step.run, Prompt) else []
        setup = Setup(
            date=f"{datetime.now(UTC):%Y-%m-%d}",
            golden=golden_set,
            prompt=redacted("\n\n".join(filter(None, texts)))[:PROMPT_SHOWN] or None,
            prompt_hash=digest(described(step.run))[:12],
            sent=run.gateway.wording.of(step.name),
            policy=_policy(step),
            policy_hash=digest(described_policy(step))[:12],
            settings=[json.loads(redacted(text)) for text in sorted(run.gateway.settings[step.name])],
            seed=seed,
            repeats=run.repeats,
            reads=reads,
            unread=[name for name in given + upstream if name not in reads],
            builds_on=[name for name in upstream if name in read],
            damaged=sum(any(name in reads for name in names) for names in damaged if names),
            packages=_packages(),
            commit=commit,
            description=_described(step.description or summary_of(step.run)),
            pipeline_description=_described(run.pipeline.description),
        )
        setups[step.name] = json.dumps(setup.model_dump())
    return setups
