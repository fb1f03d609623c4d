"""Sending again after a provider's fault, which is never the model's failure."""

import asyncio
import random
import time
import traceback
from collections.abc import Awaitable, Callable, Iterator, Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any, TypeVar

from harnesslab.data.keys import redact
from harnesslab.errors import InputError, RunStopped
from harnesslab.models.loop_faults import is_from_another_loop, refusal_for

T = TypeVar("T")

SENDS = 8
FIRST_WAIT = 0.25
LONGEST_BACKOFF = 8.0
LONGEST_WAIT = 120.0

INTERRUPTIONS = (TimeoutError, ConnectionError)

# Exceptions are known by name, so that a user's own client needs no import here.
_DROPPED = {"APIConnectionError", "TransportError", "ClientConnectionError", "ClientPayloadError"}
_DROPPED |= {"ReadTimeout", "IncompleteRead", "CallTimeout"}
_DROPPED |= {"ConnectionResetError", "ConnectionAbortedError", "ConnectionRefusedError"}
# Any code may raise these. They are a provider's fault only if they come out of a network library.
_AMBIGUOUS = {"TimeoutError", "ConnectionError"}
_NETWORK = {"socket", "ssl", "http", "urllib", "urllib3", "requests", "aiohttp", "botocore", "grpc"}
_NETWORK |= {"httpx", "httpx2", "httpcore", "httpcore2", "websockets", "openai", "anthropic"}
_UNREACHABLE = {"ConnectError", "ClientConnectorError", "ConnectionRefusedError", "gaierror"}
_TOO_LONG = {"context_length_exceeded", "exceed_context_size_error"}
_SPENT = {"insufficient_quota", "credit_balance_exhausted", "billing_not_active"}
_SPENT |= {f"{scope}_spend_limit_exceeded" for scope in ("organization", "project", "api_key")}


class NoAnswer(Exception):
    """The provider gave no reply to one call. The attempt has no verdict, and the run goes on."""


class CallTimeout(Exception):
    """A step's own time limit ran out while it waited for the model."""


class BadAnswer(Exception):
    """A response that holds an error, or no reply."""

    def __init__(self, message: str, status_code: int = 502, body: Any = None, headers: Any = None) -> None:
        super().__init__(message)
        self.status_code, self.body, self.headers = status_code, body or {}, headers
        self.code, self.type = self.body.get("code"), self.body.get("type")


def causes(error: BaseException) -> Iterator[BaseException]:
    """An error, what it was raised from, and the members of any group among them."""
    waiting = [error]
    for _ in range(20):
        if not waiting:
            return
        yield (cause := waiting.pop())
        if cause.__cause__ is not None:
            waiting.append(cause.__cause__)
        if isinstance(cause, BaseExceptionGroup):
            waiting += cause.exceptions


def packages_of(error: BaseException) -> set[str]:
    """The packages that an error passed through. One that came from a worker carries their names."""
    modules = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__))
    return {str(module).partition(".")[0] for module in modules} | getattr(error, "worker_packages", set())


def _kinds(error: BaseException) -> set[str]:
    return {kind.__name__ for cause in causes(error) for kind in type(cause).__mro__}


def status_of(error: BaseException) -> int | None:
    holders = (error, getattr(error, "response", None))
    statuses = (getattr(holder, name, None) for holder in holders for name in ("status_code", "status"))
    return next((status for status in statuses if isinstance(status, int) and status >= 400), None)


def is_timeout(error: Exception) -> bool:
    return any("Timeout" in kind for kind in _kinds(error))


def headers_of(error: BaseException) -> Mapping[str, Any]:
    return getattr(getattr(error, "response", error), "headers", None) or {}


def asked_wait(error: BaseException) -> float | None:
    headers = headers_of(error)
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        value = str(headers.get(name, ""))
        if value.replace(".", "", 1).isdecimal():
            return float(value) * unit
        if date := parsedate_tz(value):
            return max(0.0, mktime_tz(date) - time.time())
    return None


def _least_wait(error: Exception, transient: tuple[type[Exception], ...]) -> float | None:
    """The least wait before sending again; None if the fault is not the provider's."""
    for cause in causes(error):
        if isinstance(cause, NoAnswer | InputError | RunStopped):
            return None
        status, wait = status_of(cause), asked_wait(cause)
        codes = {str(getattr(cause, name, None)) for name in ("code", "type")}
        if codes & _SPENT or (status == 402 and wait is None):
            raise RunStopped(f"The provider's quota is spent: {cause}. Top it up, then resume.") from None
        advice = headers_of(cause).get("x-should-retry")
        if status is not None and (advice == "true" or status in (402, 408, 409, 429) or status >= 500):
            if advice == "false":
                raise NoAnswer(f"status {status}, and the server says not to send it again") from None
            if wait is not None and wait > LONGEST_WAIT:
                raise RunStopped(f"The provider asks for a wait of {wait:,.0f} s. Resume later.") from None
            return wait or 0.0
        if isinstance(cause, transient):
            return 0.0
        if status == 401:
            raise InputError(f"The server refused the key: {cause}") from None
        if codes & _TOO_LONG or (status == 400 and "maximum context length" in str(cause)):
            raise NoAnswer("the input is longer than the model's context") from None
        if "content_filter" in codes or "flagged_input" in str(getattr(cause, "body", "")):
            raise NoAnswer("the provider's filter blocked the input") from None
        if isinstance(cause, BadAnswer) or "APIStatusError" in _kinds(cause):
            code = getattr(cause, "status_code", status)
            raise InputError(
                f"The server refused the request with status {code}: {str(cause)[:1000]}"
            ) from None
    return 0.0 if is_dropped(error) or is_from_another_loop(error) else None


def is_dropped(error: Exception) -> bool:
    """Whether it is a timeout or a lost connection on the network."""
    kinds = _kinds(error)
    if kinds & _AMBIGUOUS and any(packages_of(cause) & _NETWORK for cause in causes(error)):
        return True
    return bool(kinds & _DROPPED)


async def deliver(
    send: Callable[[], Awaitable[T]],
    *,
    transient: tuple[type[Exception], ...] = (),
    endpoint: str | None = None,
    patient: bool = True,
    sends: int = SENDS,
) -> T:
    """Await `send`, again after each transient fault, up to `sends` times.

    A known `endpoint` that takes no connection stops the run, since every other call would fail
    too. That happens after two sends unless the caller is `patient` because it was up before.
    """
    sent = 0
    while True:
        sent += 1
        try:
            return await send()
        except Exception as error:
            for cause in causes(error):
                redact(cause)
            wait = _least_wait(error, transient)
            if (wait is None or sent == sends) and (refusal := refusal_for(error)):
                raise refusal from None
            if wait is None:
                raise
            if endpoint and _kinds(error) & _UNREACHABLE and sent >= (sends if patient else 2):
                raise InputError(f"Cannot connect to {endpoint}. Is the server running there?") from None
            if sent == sends:
                status = status_of(error)
                fault = f"status {status}" if status else type(error).__name__
                raise NoAnswer(f"{fault} after {sends} {'sends' if sends > 1 else 'send'}") from None
            if is_from_another_loop(error):  # The client has dropped that connection, and makes a new one.
                continue
        backoff = min(LONGEST_BACKOFF, FIRST_WAIT * 2 ** (sent - 1)) * random.uniform(0.5, 1)
        await asyncio.sleep(max(wait, backoff))
