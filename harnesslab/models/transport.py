"""Sending again after a provider's fault, which is never the model's failure."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any, TypeVar

from harnesslab.errors import InputError, RunStopped
from harnesslab.keys import redact

T = TypeVar("T")

SENDS = 8
FIRST_WAIT = 0.25
LONGEST_BACKOFF = 8.0
LONGEST_WAIT = 120.0

# Exceptions are known by name, so that a user's own client needs no import here.
_DROPPED = {"ConnectionError", "TimeoutError", "APIConnectionError", "TransportError"}
_DROPPED |= {"ClientConnectionError", "ClientPayloadError", "ReadTimeout", "IncompleteRead"}
_UNREACHABLE = {"ConnectError", "ClientConnectorError", "ConnectionRefusedError", "gaierror"}
_SPENT = {"insufficient_quota", "credit_balance_exhausted", "billing_not_active"}
_SPENT |= {f"{scope}_spend_limit_exceeded" for scope in ("organization", "project", "api_key")}


class NoAnswer(Exception):
    """The provider gave no reply to one call. The attempt has no verdict, and the run goes on."""


class BadAnswer(Exception):
    """A response with status 200 that holds an error, or no reply."""

    def __init__(self, message: str, status_code: int = 502, code: object = None) -> None:
        super().__init__(message)
        self.status_code, self.code = status_code, code


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(20):
        if error is None:
            return
        yield error
        error = error.__cause__


def _kinds(error: BaseException) -> set[str]:
    return {kind.__name__ for cause in _causes(error) for kind in type(cause).__mro__}


def _status(error: BaseException) -> int | None:
    holders = (error, getattr(error, "response", None))
    found = (getattr(holder, name, None) for holder in holders for name in ("status_code", "status"))
    return next((status for status in found if isinstance(status, int) and status >= 400), None)


def _asked_wait(error: BaseException) -> float | None:
    headers: Mapping[str, Any] = getattr(getattr(error, "response", error), "headers", None) or {}
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        value = str(headers.get(name, ""))
        if value.replace(".", "", 1).isdecimal():
            return float(value) * unit
        if date := parsedate_tz(value):
            return max(0.0, mktime_tz(date) - time.time())
    return None


def _judge(error: Exception, transient: tuple[type[Exception], ...]) -> float | None:
    """The least wait before sending again; None if the fault is not the provider's."""
    for cause in _causes(error):
        if isinstance(cause, NoAnswer | InputError | RunStopped):
            return None
        status, wait = _status(cause), _asked_wait(cause)
        codes = {str(getattr(cause, name, None)) for name in ("code", "type")}
        if codes & _SPENT or (status == 402 and wait is None):
            raise RunStopped(f"The provider's quota is spent: {cause}. Top it up, then resume.") from None
        if status is not None and (status in (402, 408, 409, 429) or status >= 500):
            if wait is not None and wait > LONGEST_WAIT:
                raise RunStopped(f"The provider asks for a wait of {wait:,.0f} s. Resume later.") from None
            return wait or 0.0
        if isinstance(cause, transient):
            return 0.0
        if status == 401:
            raise InputError(f"The server refused the key: {cause}") from None
        if "context_length_exceeded" in codes:
            raise NoAnswer("the input is longer than the model's context") from None
        if isinstance(cause, BadAnswer) or "APIStatusError" in _kinds(cause):
            raise InputError(f"The server refused the request: {str(cause)[:1000]}") from None
    return 0.0 if _kinds(error) & _DROPPED else None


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
            for cause in _causes(error):
                redact(cause)
            wait = _judge(error, transient)
            if wait is None:
                raise
            if endpoint and _kinds(error) & _UNREACHABLE and sent >= (sends if patient else 2):
                raise InputError(f"Cannot connect to {endpoint}. Is the server running there?") from None
            if sent == sends:
                status = _status(error)
                fault = f"status {status}" if status else type(error).__name__
                raise NoAnswer(f"{fault} after {sends} send{'s' * (sends > 1)}") from None
        backoff = min(LONGEST_BACKOFF, FIRST_WAIT * 2 ** (sent - 1)) * random.uniform(0.5, 1)
        await asyncio.sleep(max(wait, backoff))
