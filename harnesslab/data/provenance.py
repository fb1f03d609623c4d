"""What a step was measured with. A run saves it as JSON in the column `setup` of the step's first row."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from pydantic import BaseModel, ValidationError

from harnesslab.data.attempts import Attempts


class GoldenSet(BaseModel):
    """`hash` is of the cases, in any order and file format; `sha256` is of the file's bytes."""

    name: str | None = None
    cases: int
    hash: str | None
    sha256: str | None = None


class Sent(BaseModel):
    """Hashes of a step's requests for a few `cases`, and of the `words` that are in all of those."""

    words: str
    cases: list[str]

    def differs_from(self, other: "Sent") -> bool:
        """One test alone would also fire where requests quote earlier replies, or fewer cases were run."""
        return self.words != other.words and set(self.cases).isdisjoint(other.cases)


class Setup(BaseModel):
    """`prompt_hash` covers a step's prompt or function, and `policy_hash` its check, grader and policy.

    Of the inputs that it was given, it looked at `reads` and not at `unread`. Those that it `builds_on`
    are earlier steps' outputs. `damaged` counts the cases whose text was blank or garbled.
    """

    date: str
    golden: GoldenSet
    prompt: str | None
    prompt_hash: str
    sent: Sent | None = None
    policy: str
    policy_hash: str
    settings: list[dict[str, Any]]
    seed: int
    repeats: int
    reads: list[str]
    unread: list[str]
    builds_on: list[str]
    damaged: int
    packages: dict[str, str]
    commit: str | None
    description: str | None = None
    pipeline_description: str | None = None


class Record(BaseModel):
    """A step's set-up if it is known, and its models as the server named them."""

    setup: Setup | None
    models: list[str]


Records = Mapping[str, Record]


def setup_in(cells: Sequence[str]) -> Setup | None:
    try:
        return Setup.model_validate_json(cells[0]) if len(cells) == 1 else None
    except ValidationError:
        return None


def records_of(attempts: Attempts | None) -> dict[str, Record]:
    if attempts is None:
        return {}
    return {
        str(step): Record(
            setup=setup_in(list(rows["setup"].dropna().unique())),
            models=sorted(
                {model for names in rows["model"].dropna().unique() for model in names.split(", ")}
            ),
        )
        for step, rows in attempts.frame[["step", "setup", "model"]].groupby("step", sort=False)
    }


def _parts(record: Record) -> dict[str, Any]:
    if (setup := record.setup) is None:
        return {"model": record.models}
    return {
        "golden set": setup.golden.hash,
        "prompt": setup.prompt_hash,
        "model": record.models,
        "settings": [
            {name: settings[name] for name in settings if name != "model"} for settings in setup.settings
        ],
        "check or policy": setup.policy_hash,
    }


def _is_reworded(before: Setup | None, after: Setup | None) -> bool:
    """Whether the same cases led to other requests."""
    if not (before and after and before.sent and after.sent):
        return False
    is_same_sample = (before.golden.hash, before.seed) == (after.golden.hash, after.seed)
    return is_same_sample and after.sent.differs_from(before.sent)


def changes(before: Records, after: Records) -> dict[str, list[str]]:
    """What is known to have changed, such as "prompt", each with the steps in which it did."""
    changed: dict[str, list[str]] = {}
    for name in (name for name in after if name in before):
        old = _parts(before[name])
        for kind, value in _parts(after[name]).items():
            is_reworded = kind == "prompt" and _is_reworded(before[name].setup, after[name].setup)
            if is_reworded or (value and old.get(kind) and value != old[kind]):
                changed.setdefault(kind, []).append(name)
    if before and after and (others := sorted(before.keys() ^ after.keys())):
        changed["steps"] = others
    return changed


def stale_replies(attempts: Attempts) -> int:
    """The attempts that reused a live model's reply when it was over a day old.

    The model behind a name can change, so they say little about today's.
    """
    frame = attempts.without_copies()
    reused = frame.loc[(frame["source"] == "live") & (frame["reused"] > 0), ["step", "replied_at"]]
    if reused.empty:
        return 0
    now, day = pd.Timestamp.now("UTC"), pd.Timedelta(days=1)
    measured = {  # A run records only its date.
        step: min(now, pd.Timestamp(record.setup.date, tz="UTC") + day) if record.setup else now
        for step, record in records_of(attempts).items()
    }
    replied = pd.to_datetime(reused["replied_at"], utc=True, format="ISO8601", errors="coerce")
    return int((reused["step"].map(measured) - replied > day).sum())
