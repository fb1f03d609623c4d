"""What a reply cost: from the user's own prices, or else from genai-prices."""

import time
from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from harnesslab.errors import InputError
from harnesslab.models.base import Reply


@dataclass(frozen=True)
class Price:
    """US dollars a million tokens. Cached input costs as much as other input unless it is given.

    Examples
    --------
    >>> round(Price(input=2, cached_input=0.5, output=8).of(1000, 800, 100), 6)
    0.0016
    """

    input: float
    output: float
    cached_input: float | None = None

    def __post_init__(self) -> None:
        if not all(rate >= 0 for rate in (self.input, self.output, self.cached_input or 0)):
            raise InputError(f"Prices must be 0 or more: {self}.")

    def of(self, input_tokens: int, cached_tokens: int, output_tokens: int) -> float:
        cached = self.input if self.cached_input is None else self.cached_input
        fresh_tokens = input_tokens - cached_tokens
        return (fresh_tokens * self.input + cached_tokens * cached + output_tokens * self.output) / 1e6


class _Listed:
    """One model's list price. Asking genai-prices takes longer than the rest of a call.

    So it is asked for a few token counts, which give the rates: within a tier, a cost is linear.
    """

    def __init__(self, name: str, url: str | None, tier: str | None) -> None:
        import genai_prices

        self._options: Any = {
            "provider_api_url": url,
            "price_context": {"service_tier": tier} if tier else None,
        }
        self._name, self._rates = name, dict[int, list[float]]()
        self._found = self._ask(1, 0, 0, 1)
        self.name = (
            f"{self._found.provider.id}/{self._found.model.id}, genai-prices {genai_prices.__version__}"
        )

    def _ask(self, *counts: int) -> Any:
        import genai_prices

        names = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
        return genai_prices.calc_price(
            genai_prices.Usage(**dict(zip(names, counts, strict=True))), self._name, **self._options
        )

    @cached_property
    def _starts(self) -> list[int]:
        prices = vars(self._found.model_price).values()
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


@lru_cache(256)
def _listed(names: tuple[str, str], endpoint: str | None, tier: str | None, minute: int) -> _Listed | None:
    """The endpoint's own rates come first; behind an unknown proxy the model's maker sets them."""
    for url in (endpoint, None):
        for name in names:
            try:
                return _Listed(name, url, tier)
            except (LookupError, ValueError):
                continue
    return None


def with_cost(reply: Reply, *, asked_for: str, endpoint: str | None, price: Price | None) -> Reply:
    """The reply with its cost, which is None without a price, or token counts that add up."""
    given, written = reply.input_tokens, reply.output_tokens
    cached, kept = reply.cached_tokens or 0, reply.cache_write_tokens or 0
    if given is not None and written is not None and min(written, cached, kept, given - cached - kept) >= 0:
        if price is not None:
            return reply.changed(cost=price.of(given, cached, written), priced_as=repr(price))
        # Some prices follow the time of day.
        if listed := _listed((reply.model, asked_for), endpoint, reply.service_tier, int(time.time() / 60)):
            return reply.changed(cost=listed.of(given, cached, kept, written), priced_as=listed.name)
    return reply.changed(cost=None, priced_as=None)
