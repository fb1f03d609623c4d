"""The model that a notebook's parameters ask for."""

import os
from pathlib import Path
from typing import Any

from harnesslab.errors import InputError
from harnesslab.lab.loading import noted
from harnesslab.models.base import Model
from harnesslab.models.prices import Price
from harnesslab.models.provider_model import named_model
from harnesslab.models.replay import Replay
from harnesslab.running.calls.store import REPLAYING


def pick_model(
    name: str | None,
    golden: Path,
    *,
    base_url: str | None = None,
    api_key_env: str | None = None,
    settings: dict[str, Any] | None = None,
    price: list[float] | None = None,
    recorded: str | None = None,
) -> Model | None:
    """The live model `name`; or else recording.jsonl beside the golden set; or else no model.

    A name such as "anthropic:NAME" picks a provider, and any other an OpenAI-compatible server.
    `api_key_env` names the variable that holds the key, since parameters are saved with the notebook.
    `settings` are request parameters. `price` is US dollars a million tokens, as [input, output].
    `recorded` names the model to replay, if the recording holds several.
    """
    if price is not None and not (
        len(price) in (2, 3) and all(isinstance(rate, int | float) for rate in price)
    ):
        raise InputError(f"price must be [input, output] in dollars a million tokens, not {price!r}.")
    rates = Price(*price) if price else None
    if not name:
        recording = golden.with_name("recording.jsonl")
        live_only = {"base_url": base_url, "api_key_env": api_key_env, "settings": settings}
        if given := [key for key, value in live_only.items() if value]:
            raise InputError(f"{given[0]} is for a live model. Name one with -p model NAME.")
        chosen = {"model": recorded} if recorded else {}
        return Replay(noted(recording), price=rates, **chosen) if recording.is_file() else None
    if api_key_env and not os.environ.get(api_key_env) and REPLAYING not in os.environ:
        raise InputError("There is no API key: the variable that api_key_env names is not set.")
    key = os.environ.get(api_key_env) if api_key_env else None
    return named_model(name, base_url=base_url, api_key=key, price=rates, **(settings or {}))
