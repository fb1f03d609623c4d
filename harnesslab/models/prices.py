"""What a reply cost: from the user's own prices, or the provider's bill, or else genai-prices."""

from dataclasses import dataclass, replace

from harnesslab.data.list_prices import list_price, tokens_of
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
    """The reply with its cost, which is None without a bill, or a price and token counts that add up."""
    tokens = tokens_of(reply.input_tokens, reply.cached_tokens, reply.cache_write_tokens, reply.output_tokens)
    if tokens and price:
        cost = price.of(tokens.input, tokens.cached, tokens.output)
        return replace(reply, cost=cost, priced_as=repr(price))
    if reply.billed is not None:
        return replace(reply, cost=reply.billed, priced_as="billed")
    if tokens and (listed := list_price((reply.model, asked_for), endpoint, reply.service_tier)):
        return replace(reply, cost=listed.of(*tokens), priced_as=listed.name)
    return replace(reply, cost=None, priced_as=None)
