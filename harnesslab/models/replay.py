"""Recordings: a real model's replies as JSON Lines, and the model that replays them."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from harnesslab.data.disk import expanded
from harnesslab.data.encoded import without_files
from harnesslab.data.keys import unmasked
from harnesslab.data.values import digest
from harnesslab.errors import InputError
from harnesslab.models.base import Call, Model, Place, Reply, Request
from harnesslab.models.prices import Price, with_cost

# The version also covers the wording that prompts and judges add to requests, since replies are found by it.
HEADER = {"format": "harnesslab-recording", "version": 2}
ASK_FOR_VERDICT = (
    'Start your reply with a line that is exactly "Verdict: yes" or "Verdict: no", in English. '
    "Then give your reason in one sentence."
)
_ASK_FOR_VERDICT_1 = 'Start your reply with "yes" or "no", and then give your reason in one sentence.'


class NotRecorded(InputError):
    """A recording, or the store of a run that is replayed, has no reply to a request."""


def wordings(call: Call) -> list[Call]:
    """The call, and for a judge's also the call that format 1 made in its place."""
    match call.request.get("messages"):
        case [{"content": str(question)} as turn] if question.endswith(ASK_FOR_VERDICT):
            former = {**turn, "content": question.removesuffix(ASK_FOR_VERDICT) + _ASK_FOR_VERDICT_1}
            return [call, replace(call, request={**call.request, "messages": [former]})]
    return [call]


def filled(record: Place | Reply) -> dict[str, Any]:
    """A record's fields as they are saved: without those that are empty or describe this run."""
    return {
        k: v for k, v in vars(record).items() if v is not None and k not in ("source", "reused", "request")
    }


def _key(request: Request) -> str:
    """The same whether its files are there in full or as their hashes."""
    return digest(without_files(request)[0])


class Replay(Model):
    """Serves the replies of a recording, through the real runner, checks and graders.

    As the `model` of a run it also answers for steps with a model of their own and for wrapped
    clients, so a replay never makes a live call. A request that was not recorded stops the run.

    Parameters
    ----------
    path
        A file written by `export_recording`.
    price
        Prices the recorded tokens anew.
    **settings
        Picks one model if several answered the same requests, such as `model="gpt-4o-mini"`.
    """

    def __init__(self, path: str | PathLike[str], *, price: Price | None = None, **settings: Any) -> None:
        self.name, self.settings = Path(path).name, settings
        self._replies: dict[tuple[Place, str], list[tuple[Request, Reply]]] = defaultdict(list)
        number = 1
        try:
            with expanded(path).open(encoding="utf-8-sig") as lines:
                if json.loads(next(lines, "null")) not in (HEADER, HEADER | {"version": 1}):
                    raise ValueError(f"it does not start with {json.dumps(HEADER)}")
                for line in lines:
                    number += 1
                    if line.strip():
                        self._add(json.loads(unmasked(line)), price)
        except OSError as error:
            raise InputError(f"{path}: cannot read the recording: {error.strerror}.") from None
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(
                f"{path}, line {number}: not a recording that this version reads: {error}"
            ) from None

    def _add(self, record: Mapping[str, Any], price: Price | None) -> None:
        reply = replace(Reply(**record["reply"]), source="replayed")
        if price:
            reply = with_cost(reply, asked_for=reply.model, endpoint=None, price=price)
        self._replies[Place(**record["place"]), _key(record["request"])].append((record["settings"], reply))

    def recorded(self, call: Call, model: Model) -> tuple[Request, Reply]:
        """The settings with which `model` got this call, and what it answered."""
        for worded in wordings(call):
            matches = [
                (settings, reply)
                for settings, reply in self._replies.get((call.place, _key(worded.request)), [])
                if (
                    self.settings.items() <= settings.items() if model is self else model.settings == settings
                )
            ]
            if matches:
                break
        where = f"step {call.place.step!r}, case {call.place.case!r}"
        if not matches:
            raise NotRecorded(
                f"{self.name} has no reply for {where} (repeat {call.place.repeat}, attempt "
                f"{call.place.attempt}). "
                "A changed prompt, input or check, or more repeats, need a live model."
            )
        if len(matches) > 1:
            models = [settings for settings, _ in matches]
            raise InputError(
                f"{self.name} has replies from several models for {where}: {models}. "
                "Pick one, as in hl.testing.Replay(path, model=NAME)."
            )
        return matches[0]

    async def send(self, call: Call) -> Reply:
        return self.recorded(call, self)[1]
