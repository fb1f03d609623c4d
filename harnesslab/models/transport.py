"""Sending again after a provider's fault, which is never the model's failure."""

import asyncio
import random
import re
import time
import traceback
from collections.abc import Awaitable, Callable, Iterator, Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any, TypeVar

from harnesslab.data.keys import redact, redacted
from harnesslab.errors import InputError, RunStopped
from harnesslab.models.blame import blame_in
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
_DROPPED |= {"ConnectionClosedError", "ResponseStreamingError"}
# Any code may raise these. They are a provider's fault only if they come out of a network library.
_AMBIGUOUS = {"TimeoutError", "ConnectionError"}
_NETWORK = {"socket", "ssl", "http", "urllib", "urllib3", "requests", "aiohttp", "botocore", "grpc"}
_NETWORK |= {"httpx", "httpx2", "httpcore", "httpcore2", "websockets", "openai", "anthropic"}
_UNREACHABLE = {"ConnectError", "ClientConnectorError", "ConnectionRefusedError", "gaierror"}
_UNREACHABLE |= {"EndpointConnectionError"}
_NO_CREDENTIALS = {"NoCredentialsError", "PartialCredentialsError", "DefaultCredentialsError"}
_NO_CREDENTIALS |= {"TokenRetrievalError", "SSOTokenLoadError", "UnauthorizedSSOTokenError"}
_SDK_ERROR = re.compile(r"(openai|anthropic|groq|google\.genai)\b.*\.APIError|.*\.(BadAnswer|ModelAPIError)")
_BEDROCK_ERROR = re.compile(r"An error occurred \(\w+\) when calling the (Converse|InvokeModel)")
_ONE_CASE = {
    "too long": "the input is longer than the model's context",
    "blocked": "the provider's filter blocked the input",
    "unreadable": "the provider cannot read an image or a file in the input",
}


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
        is_litellm = type(cause).__module__.startswith("litellm")  # It raises its own without `from`.
        if (behind := cause.__cause__ or (cause.__context__ if is_litellm else None)) is not None:
            waiting.append(behind)
        if isinstance(cause, BaseExceptionGroup):
            waiting += cause.exceptions


def packages_of(error: BaseException) -> set[str]:
    """The packages that an error passed through. One that came from a worker carries their names."""
    modules = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__))
    return {str(module).partition(".")[0] for module in modules} | getattr(error, "worker_packages", set())


def _kinds(error: BaseException) -> set[str]:
    return {kind.__name__ for cause in causes(error) for kind in type(cause).__mro__}


def _full_names(error: BaseException) -> list[str]:
    return [f"{kind.__module__}.{kind.__name__}" for kind in type(error).__mro__]


def _aws_metadata(error: BaseException) -> Mapping[str, Any]:
    response = getattr(error, "response", None)
    return response.get("ResponseMetadata", {}) if isinstance(response, dict) else {}


def status_of(error: BaseException) -> int | None:
    holders = (error, getattr(error, "response", None))
    statuses = [getattr(holder, name, None) for holder in holders for name in ("status_code", "status")]
    statuses.append(_aws_metadata(error).get("HTTPStatusCode"))
    if any(name.startswith("google.") for name in _full_names(error)):
        statuses.append(getattr(error, "code", None))
    return next((status for status in statuses if isinstance(status, int) and status >= 400), None)


def _is_from_a_provider(error: BaseException) -> bool:
    """Whether a model's API raised it. Another service's 404 is the step's own exception."""
    return any(map(_SDK_ERROR.fullmatch, _full_names(error))) or bool(_BEDROCK_ERROR.match(str(error)))


def _text_of(error: BaseException) -> str:
    return " ".join(map(str, [error, *(getattr(error, name, "") for name in ("code", "type", "body"))]))


def is_timeout(error: Exception) -> bool:
    return any("Timeout" in kind for kind in _kinds(error))


def headers_of(error: BaseException) -> Mapping[str, Any]:
    """The headers of the response behind an error, with their names in lower case."""
    holders = (getattr(error, "response", None), error)
    found = [
        *(getattr(holder, "headers", None) for holder in holders),
        _aws_metadata(error).get("HTTPHeaders"),
    ]
    return {
        name.lower(): value
        for headers in found
        if headers and hasattr(headers, "items")
        for name, value in headers.items()
    }


def asked_wait(error: BaseException) -> float | None:
    headers = headers_of(error)
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        value = str(headers.get(name, ""))
        if value.replace(".", "", 1).isdecimal():
            return float(value) * unit
        if date := parsedate_tz(value):
            return max(0.0, mktime_tz(date) - time.time())
    delay = re.search(r"retryDelay\W+(\d+(?:\.\d+)?)s", _text_of(error))  # Gemini's, in the body.
    return float(delay[1]) if delay else None


def _least_wait(error: Exception, transient: tuple[type[Exception], ...]) -> float | None:
    """The least wait before sending again; None if the fault is not the provider's."""
    for cause in causes(error):
        if isinstance(cause, NoAnswer | InputError | RunStopped):
            return None
        if missing := [one for one in causes(cause) if type(one).__name__ in _NO_CREDENTIALS]:
            raise InputError(f"The client has no valid credentials: {redacted(str(missing[0]))}") from None
        if (status := status_of(cause)) or _is_from_a_provider(cause):
            # What a framework drops from its own error is still in the one behind it.
            blamed = blame_in(" ".join(map(_text_of, causes(cause))))
            if blamed == "model" or type(cause).__name__ == "JSONSchemaValidationError":
                return None
            if (wait := _wait_after(cause, status, blamed, isinstance(cause, transient))) is not None:
                return wait
        elif isinstance(cause, transient):
            return 0.0
    return 0.0 if is_dropped(error) or is_from_another_loop(error) else None


def require_own_fault(error: Exception) -> None:
    """Raise `NoAnswer` if the fault is a provider's, or whatever ends a run because of it."""
    if _least_wait(error, ()) is not None:
        raise NoAnswer(type(error).__name__) from None


def _wait_after(
    error: BaseException, status: int | None, blamed: str | None, is_transient: bool
) -> float | None:
    """The least wait after a server's error. Raises if sending again cannot help."""
    said, advice = redacted(str(error))[:1000], headers_of(error).get("x-should-retry")
    wait = next((wait for wait in map(asked_wait, causes(error)) if wait is not None), None)
    if blamed == "quota" or (status == 402 and wait is None):
        raise RunStopped(f"The provider's quota is spent: {said}. Top it up, then resume.") from None
    is_refused = status == 401 or blamed == "key"
    one_case = None if status == 429 else _ONE_CASE.get("too long" if status == 413 else blamed or "")
    # An error may have no status: it came inside a 200, or pydantic-ai refused to send the request.
    unsent = 400 if "ModelRequestRejectedError" in _kinds(error) else None
    code = status or getattr(error, "status_code", None) or unsent or 200
    is_passing = blamed == "passing" or code in (200, 402, 408, 409, 429) or code >= 500
    if advice == "true" or (is_passing and not (is_refused or one_case)):
        if advice == "false":
            raise NoAnswer(f"status {code}, and the server says not to send it again") from None
        if wait is not None and wait > LONGEST_WAIT:
            raise RunStopped(f"The provider asks for a wait of {wait:,.0f} s. Resume later.") from None
        return wait or 0.0
    if is_transient:
        return 0.0
    if is_refused:
        raise InputError(f"The server refused the key: {said}") from None
    if one_case and (_is_from_a_provider(error) or status != 413):
        raise NoAnswer(one_case) from None
    if _is_from_a_provider(error):
        raise InputError(f"The server refused the request with status {code}: {said}") from None
    return None


def _refuse_untrusted(error: Exception, endpoint: str | None) -> None:
    found = re.search(r"certificate verify failed[^(\]'\"]*", " ".join(map(str, causes(error))))
    if found and endpoint:
        raise InputError(
            f"The certificate of {endpoint} is not trusted ({found[0].strip()}). If your own authority "
            "signed it, name that authority's file in SSL_CERT_FILE, or for AWS in AWS_CA_BUNDLE."
        ) from None
    if found:
        raise NoAnswer(f"the server's certificate is not trusted ({found[0].strip()})") from None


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
            _refuse_untrusted(error, endpoint)
            if endpoint and _kinds(error) & _UNREACHABLE and sent >= (sends if patient else 2):
                raise InputError(f"Cannot connect to {endpoint}. Is the server running there?") from None
            if sent == sends:
                status = next(filter(None, map(status_of, causes(error))), None)
                fault = f"status {status}" if status else type(error).__name__
                raise NoAnswer(f"{fault} after {sends} {'sends' if sends > 1 else 'send'}") from None
            if is_from_another_loop(error):  # The client has dropped that connection, and makes a new one.
                continue
        backoff = min(LONGEST_BACKOFF, FIRST_WAIT * 2 ** (sent - 1)) * random.uniform(0.5, 1)
        await asyncio.sleep(max(wait, backoff))
