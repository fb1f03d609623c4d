"""What a model is asked, what it answers, and the interface that all models share."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

from harnesslab.errors import require_positive

Request = Mapping[str, Any]


@dataclass(frozen=True)
class Place:
    """Where in a run a call is made. Two calls in different places never share a reply."""

    step: str
    case: str
    repeat: int = 1
    attempt: int = 1
    arm: str | None = None
    item: int | None = None
    vote: int | None = None
    turn: int = 1
    """Counts identical requests in one place, so it does not depend on which call ends first."""


@dataclass(slots=True)
class Truth:
    """What the lab knows about an episode. Only the simulated model looks at it."""

    expected: Any
    upstream_right: bool = True


@dataclass(frozen=True)
class Call:
    place: Place
    request: Request
    truth: Truth | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Reply:
    """One answer of a model. Unknown counts and costs are None."""

    text: str
    model: str
    flaw: str | None = None
    """'empty', 'refused', 'cut off', or 'malformed' if the provider could not parse it."""
    input_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None
    service_tier: str | None = None
    fingerprint: str | None = None
    cost: float | None = None
    priced_as: str | None = None
    seconds: float = 0.0
    at: str | None = None
    """When the model replied, in UTC."""
    body: Mapping[str, Any] | None = None
    """The server's whole answer, kept for a user's own client, which must be handed it again."""
    http: Mapping[str, Any] | None = None
    """For the same purpose: its `headers`, a `status` other than 200, and a stream as `text` or `base64`."""
    source: str = "live"
    reused: bool = False
    request: Request | None = field(default=None, repr=False, compare=False)
    """What it answers, while the run lasts."""
    tool_calls: Sequence[Mapping[str, Any]] | None = None
    """In the form of Chat Completions."""
    provider: str | None = None
    """Who served it, where a router says so."""
    billed: float | None = None
    """What it cost in US dollars, where a router says so."""
    reasoning: Mapping[str, Any] | None = None
    """With tool calls, the fields that the server wants back in this turn's message."""
    logprobs: Sequence[float] | None = None
    """Of each token that the model wrote, if they were asked for and given."""


@dataclass(frozen=True)
class Limits:
    """Seconds for one send, and for a call with all its sends; and the pace of sends."""

    timeout: float = 600
    deadline: float = 1800
    requests_per_minute: float | None = None
    tokens_per_minute: float | None = None

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            if limit is not None or not name.endswith("minute"):
                require_positive(name, limit)


Send = Callable[[Call], Awaitable[Reply]]


class Model:
    """A source of replies. A subclass overrides `send`, or `connect` if it holds a connection."""

    name: str
    endpoint: str | None = None
    """The address of a live model. Replies are stored only if there is one."""
    settings: Request = MappingProxyType({})
    """What the model adds to every request."""
    limits = Limits()

    @property
    def can_recover(self) -> bool:
        """Whether the code that made a failed call got the server's refusal, and may ask in another way."""
        return False

    def prepare(self) -> None:
        """Raise `InputError` now for whatever would fail on the first call."""

    def priced(self, reply: Reply) -> Reply:
        """The reply with its cost at this model's prices."""
        return reply

    def has_price(self) -> bool:
        return True

    def context_window(self) -> int | None:
        """The most tokens that it takes in one call, if that is known."""
        return None

    async def send(self, call: Call) -> Reply:
        raise NotImplementedError

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Send]:
        yield self.send

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"
