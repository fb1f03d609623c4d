"""One request of a user's own client, on its way through the step's meter and back."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import Any

from harnesslab.harness.meter import CURRENT, Meter, OnWorker
from harnesslab.models.base import Call, Reply
from harnesslab.models.loop_faults import refusal_for
from harnesslab.models.served import ServedModel, models_mistake
from harnesslab.models.transport import BadAnswer
from harnesslab.running.capture import apis
from harnesslab.running.capture.apis import Request, Response
from harnesslab.running.capture.secrets import routing_of, without_secrets
from harnesslab.running.capture.wrap import terms_for

_RECOVERABLE = (400, 404, 413, 422)
"""Code may answer these with another request, such as a shorter one. It is then no fault of the step's."""


class Captured(ServedModel):
    """The request as a model that the gateway can call."""

    def __init__(self, meter: Meter | OnWorker, request: Request, settings: dict[str, str]) -> None:
        price, self.limits = terms_for(request)
        super().__init__(request.model, request.server, price)
        self._meter, self._request = meter, request
        self._start: Callable[[], Awaitable[Response]]
        self.settings = settings
        self._as_stored = {"path": request.path, **without_secrets(request.body)}
        self._last: Response | None = None

    @classmethod
    def of(cls, method: str, url: object, headers: Mapping[str, Any], content: object) -> "Captured | None":
        """None unless it is a model call that a step, check or grader makes."""
        meter = CURRENT.get()
        if meter is None or meter.is_over:
            return None
        address = str(url)
        if request := apis.recognised(method, address, content):
            return cls(meter, request, routing_of(address, headers))
        if apis.is_unread_call(method, address):  # It goes out as it is, and its cost is unknown.
            meter.at_work().report(Reply("", address.partition("?")[0].rpartition("/")[2]))
        return None

    @property
    def can_recover(self) -> bool:
        return self._last is not None and self._last.status_code in _RECOVERABLE

    async def send(self, call: Call) -> Reply:
        self._last = None
        response = self._last = await self._start()
        try:
            return apis.read(self._request, response)
        except BadAnswer:
            if not models_mistake(response.status_code, response.content):
                raise
        http = {"status": response.status_code, "headers": response.safe_headers, "text": response.text}
        return Reply(response.text, self.name, flaw="malformed", http=http)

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
