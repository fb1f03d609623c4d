"""One request of a user's own client, on its way through the step's meter and back."""

import asyncio
import json
import re
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from functools import partial
from typing import Any

from harnesslab.data.keys import keys_in, remember
from harnesslab.harness.meter import CURRENT, Meter, OnWorker
from harnesslab.models.base import Call, Reply
from harnesslab.models.loop_faults import refusal_for
from harnesslab.models.served import ServedModel, models_mistake
from harnesslab.models.transport import BadAnswer
from harnesslab.running.capture import apis
from harnesslab.running.capture.apis import Request, Response
from harnesslab.running.capture.wrap import terms_for

_SECRET_HEADER = re.compile(r"(?i)auth|api-?key|token|secret|cookie")
_RECOVERABLE = (400, 404, 413, 422)
"""Code may answer these with another request, such as a shorter one. It is then no fault of the step's."""


class _Keys:
    """The latest keys that clients have sent, so that an error which quotes one does not save it."""

    def __init__(self) -> None:
        self._seen: deque[str] = deque(maxlen=100)
        self.servers: set[str] = set()
        """Headers are slow to read, so that is done for a server's first request, and after any error."""

    def note(self, url: str, headers: Mapping[str, Any]) -> None:
        values = (value for name, value in headers.items() if _SECRET_HEADER.search(name))
        keys = [value.decode() if isinstance(value, bytes) else str(value) for value in values]
        if "?" in url or "@" in url:
            keys += keys_in(url)
        # AWS signs each request anew.
        if new := [key for key in keys if key not in self._seen and not key.startswith("AWS4-")]:
            self._seen.extend(new)
            remember(self, list(self._seen))


_keys = _Keys()


class Captured(ServedModel):
    """The request as a model that the gateway can call."""

    def __init__(self, meter: Meter | OnWorker, request: Request, note_keys: Callable[[], None]) -> None:
        price, self.limits = terms_for(request)
        super().__init__(request.model, request.server, price)
        self._meter, self._request = meter, request
        self._start: Callable[[], Awaitable[Response]]
        self._note_keys = note_keys
        self._last: Response | None = None

    @classmethod
    def of(cls, method: str, url: object, headers: Mapping[str, Any], content: object) -> "Captured | None":
        """None unless it is a model call that a step, check or grader makes."""
        meter = CURRENT.get()
        if meter is None or meter.is_over or not (request := apis.recognised(method, str(url), content)):
            return None
        call = cls(meter, request, partial(_keys.note, str(url), headers))
        if request.server not in _keys.servers:
            _keys.servers.add(request.server)
            call._note_keys()
        return call

    @property
    def can_recover(self) -> bool:
        return self._last is not None and self._last.status_code in _RECOVERABLE

    async def send(self, call: Call) -> Reply:
        self._last = None
        try:
            response = self._last = await self._start()
            return apis.read(self._request, response)
        except Exception as error:
            self._note_keys()
            if self._last is None or not isinstance(error, BadAnswer):
                raise
            if not models_mistake(response.status_code, response.content):
                raise
        http = {"status": response.status_code, "headers": response.safe_headers, "text": response.text}
        return Reply(response.text, self.name, flaw="malformed", http=http)

    @property
    def _as_stored(self) -> dict[str, Any]:
        return {"path": self._request.path, **self._request.body}

    @staticmethod
    def _as_it_came(response: Response) -> Response:
        return response._replace(headers=response.safe_headers)

    def _answered(self, reply: Reply) -> Response:
        return self._as_it_came(self._last) if self._last else Response.stored_in(reply)

    def _failed(self, error: Exception) -> Response:
        """A response that no client sends again. The meter keeps the fault, whatever the code makes of it."""
        if self._last and self.can_recover:
            return self._as_it_came(self._last)
        body = {"error": {"code": 400, "message": f"harnesslab: {error}"}, "message": f"harnesslab: {error}"}
        return Response(
            400, {"content-type": "application/json", "x-should-retry": "false"}, json.dumps(body).encode()
        )

    def through_meter(self, send: Callable[[], Response]) -> Response:
        try:
            meter = self._meter.at_work()
            self._start = lambda: meter.runtime.in_thread(send)
            return self._answered(meter.call_from_thread(self._as_stored, self))
        except Exception as error:
            return self._failed(error)

    async def through_meter_async(self, send: Callable[[], Coroutine[Any, Any, Response]]) -> Response:
        loop = asyncio.get_running_loop()

        async def in_its_loop() -> Response:
            try:
                return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(send(), loop))
            except Exception as error:
                # With a loop for each case, sending again would pay twice and meet the same fault.
                raise refusal_for(error) or error from None

        try:
            meter = self._meter.at_work()
            self._start = send if loop is meter.loop else in_its_loop
            return self._answered(await meter.call_from_any_loop(self._as_stored, self))
        except Exception as error:
            return self._failed(error)
