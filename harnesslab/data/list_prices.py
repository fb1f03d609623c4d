"""What a call's tokens cost at the list prices of genai-prices."""

import ipaddress
import re
import time
from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any, NamedTuple
from urllib.parse import urlsplit

_BEDROCK_ID = re.compile(r"(^|/)([a-z-]+\.){1,2}[a-z]")
_CLOSED_MAKERS = {"anthropic", "google", "openai", "x-ai"}


class Tokens(NamedTuple):
    """A call's token counts. `input` includes those that were read from and written to a cache."""

    input: int
    cached: int
    cache_written: int
    output: int


def tokens_of(
    input: int | None, cached: int | None, cache_written: int | None, output: int | None
) -> Tokens | None:
    """The counts, if they are known and add up."""
    if input is None or output is None:
        return None
    tokens = Tokens(input, cached or 0, cache_written or 0, output)
    return tokens if min(tokens) >= 0 and tokens.cached + tokens.cache_written <= input else None


class ListPrice:
    """One model's list price. Asking genai-prices takes longer than the rest of a call.

    So it is asked for a few token counts, which give the rates: within a tier, a cost is linear.
    """

    def __init__(self, name: str, url: str | None, tier: str | None, provider: str | None = None) -> None:
        import genai_prices

        self._options: Any = {
            "provider_api_url": url,
            "provider_id": provider,
            "price_context": {"service_tier": tier} if tier else None,
        }
        self._name, self._rates = name, dict[int, list[float]]()
        self._entry = self._ask(1, 0, 0, 1)
        self.name = (
            f"{self._entry.provider.id}/{self._entry.model.id}, genai-prices {genai_prices.__version__}"
        )
        self.context_window: int | None = self._entry.model.context_window

    def is_closed(self) -> bool:
        """Whether its maker keeps the weights to itself."""
        return self._entry.provider.id in _CLOSED_MAKERS and not self._entry.model.id.startswith("gpt-oss")

    def _ask(self, *counts: int) -> Any:
        import genai_prices

        names = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
        return genai_prices.calc_price(
            genai_prices.Usage(**dict(zip(names, counts, strict=True))), self._name, **self._options
        )

    @cached_property
    def _starts(self) -> list[int]:
        prices = vars(self._entry.model_price).values()
        return sorted({tier.start for price in prices for tier in getattr(price, "tiers", ())})

    def of(self, *counts: int) -> float:
        if (tier := bisect_left(self._starts, counts[0])) not in self._rates:
            base = [[0, *self._starts][tier] + 2, 0, 0, 0]
            cost = self._ask(*base).total_price
            rates = [
                self._ask(*(n + (i == j) for j, n in enumerate(base))).total_price - cost for i in range(4)
            ]
            self._rates[tier] = list(map(float, [cost - rates[0] * base[0], *rates]))
        fixed, *rates = self._rates[tier]
        return round(fixed + sum(rate * count for rate, count in zip(rates, counts, strict=True)), 15)


def _is_local(endpoint: str) -> bool:
    """Whether it is this machine, or one on its own network."""
    host = urlsplit(endpoint).hostname or ""
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith((".localhost", ".local", ".internal", ".lan"))


def _first(
    names: Iterable[str], url: str | None, tier: str | None, provider: str | None = None
) -> ListPrice | None:
    for name in names:
        with suppress(LookupError, ValueError):
            return ListPrice(name, url, tier, provider)
    return None


@lru_cache(256)
def _listed(names: tuple[str, str], endpoint: str | None, tier: str | None, minute: int) -> ListPrice | None:
    """The endpoint's own rates come first; behind an unknown proxy Bedrock or the model's maker sets them.

    A local server may run an open-weight model itself, so there such a model has no price.
    """
    own = _first(names, endpoint, tier) if endpoint else None
    if listed := own or _first(filter(_BEDROCK_ID.search, names), None, tier, "aws"):
        return listed
    makers = _first(names, None, tier)
    return None if makers and endpoint and _is_local(endpoint) and not makers.is_closed() else makers


def list_price(
    names: tuple[str, str], endpoint: str | None = None, tier: str | None = None
) -> ListPrice | None:
    """That of the first of these names of a model that has one."""
    return _listed(names, endpoint, tier, int(time.time() / 60))  # Some prices follow the time of day.
