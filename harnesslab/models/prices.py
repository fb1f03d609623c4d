"""What a reply cost: from the user's own prices, or else from genai-prices."""

from dataclasses import dataclass, replace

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


def with_cost(reply: Reply, *, asked_for: str, endpoint: str | None, price: Price | None) -> Reply:
    """The reply with its cost, which is None without token counts or a price."""
    if reply.input_tokens is None or reply.output_tokens is None:
        return replace(reply, cost=None, priced_as=None)
    if price is not None:
        cost = price.of(reply.input_tokens, reply.cached_tokens or 0, reply.output_tokens)
        return replace(reply, cost=cost, priced_as=repr(price))

    import genai_prices

    usage = genai_prices.Usage(
        input_tokens=reply.input_tokens,
        cache_read_tokens=reply.cached_tokens or 0,
        cache_write_tokens=reply.cache_write_tokens or 0,
        output_tokens=reply.output_tokens,
    )
    tier = {"service_tier": reply.service_tier} if reply.service_tier else None
    # The endpoint's own rates come first; behind an unknown proxy the model's maker sets them.
    for url in (endpoint, None):
        for name in (reply.model, asked_for):
            try:
                found = genai_prices.calc_price(usage, name, provider_api_url=url, price_context=tier)
            except (LookupError, ValueError):  # No such model, or token counts that do not add up.
                continue
            priced_as = f"{found.provider.id}/{found.model.id}, genai-prices {genai_prices.__version__}"
            return replace(reply, cost=float(found.total_price), priced_as=priced_as)
    return replace(reply, cost=None, priced_as=None)
