"""For each HTTP library that the providers' SDKs use, a `send` that puts model calls through the meter."""

import asyncio
import io
from collections.abc import Callable, Iterator
from datetime import timedelta
from http import HTTPStatus
from typing import Any

from harnesslab.running.capture.apis import Response
from harnesslab.running.capture.call import Captured

Replacement = tuple[type, str, Callable[..., Any]]
"""A class, the name of its method, and what takes the method's place."""


def _httpx(httpx: Any) -> Iterator[Replacement]:
    send_sync, send_async = httpx.Client.send, httpx.AsyncClient.send

    def captured(request: Any) -> Captured | None:
        content = request.content if isinstance(request.stream, httpx.ByteStream) else None
        return Captured.of(request.method, request.url, request.headers, content)

    def rebuilt(request: Any, answer: Response) -> Any:
        if answer.original:
            return answer.original
        response = httpx.Response(
            answer.status_code, headers=answer.headers, content=answer.content, request=request
        )
        response.elapsed = timedelta(0)
        return response

    def send(client: Any, request: Any, **options: Any) -> Any:
        if not (call := captured(request)):
            return send_sync(client, request, **options)

        def whole() -> Response:
            response = send_sync(client, request, **options | {"stream": False})
            return Response.of(response.status_code, response.headers, response.content, response)

        return rebuilt(request, call.through_meter(whole))

    async def send_later(client: Any, request: Any, **options: Any) -> Any:
        if not (call := captured(request)):
            return await send_async(client, request, **options)

        async def whole() -> Response:
            response = await send_async(client, request, **options | {"stream": False})
            return Response.of(response.status_code, response.headers, response.content, response)

        return rebuilt(request, await call.through_meter_async(whole))

    yield httpx.Client, "send", send
    yield httpx.AsyncClient, "send", send_later


def _requests(requests: Any) -> Iterator[Replacement]:
    original = requests.Session.send

    def send(session: Any, request: Any, **options: Any) -> Any:
        if not (call := Captured.of(request.method, request.url, request.headers, request.body)):
            return original(session, request, **options)

        def whole() -> Response:
            response = original(session, request, **options)
            return Response.of(response.status_code, response.headers, response.content)

        answer, response = call.through_meter(whole), requests.Response()
        response.status_code, response.raw = answer.status_code, io.BytesIO(answer.content)
        response.url, response.request, response.encoding = request.url, request, "utf-8"
        response.headers.update(answer.headers)
        return response

    yield requests.Session, "send", send


def _botocore(httpsession: Any) -> Iterator[Replacement]:
    from botocore.awsrequest import AWSResponse
    from urllib3 import HTTPResponse

    original = httpsession.URLLib3Session.send

    def send(session: Any, request: Any) -> Any:
        if not (call := Captured.of(request.method, request.url, request.headers, request.body)):
            return original(session, request)

        def whole() -> Response:
            response = original(session, request)
            return Response.of(response.status_code, response.headers, response.content)

        answer = call.through_meter(whole)
        raw = HTTPResponse(io.BytesIO(answer.content), preload_content=False)
        return AWSResponse(request.url, answer.status_code, answer.headers, raw)

    yield httpsession.URLLib3Session, "send", send


def _aiohttp(aiohttp: Any) -> Iterator[Replacement]:
    from aiohttp.base_protocol import BaseProtocol
    from multidict import CIMultiDict, CIMultiDictProxy

    original = aiohttp.ClientSession._request

    class Rebuilt(aiohttp.ClientResponse):  # type: ignore[misc]
        """A response that has been read, and has no connection. Clients test for the class."""

        def __init__(self, url: Any, answer: Response) -> None:
            self.method, self.status, self.reason = (
                "POST",
                answer.status_code,
                HTTPStatus(answer.status_code).phrase,
            )
            self._headers, self._body = CIMultiDictProxy(CIMultiDict(answer.headers)), answer.content
            self._url = self._real_url = url
            self._request_info = aiohttp.RequestInfo(url, "POST", CIMultiDictProxy(CIMultiDict()), url)
            self._cache: dict[str, Any] = {}
            self._history, self._loop = (), asyncio.get_running_loop()
            self.content = aiohttp.StreamReader(
                BaseProtocol(self._loop), len(answer.content) + 1, loop=self._loop
            )
            self.content.feed_data(answer.content)
            self.content.feed_eof()

    async def request(session: Any, method: str, url: Any, **options: Any) -> Any:
        is_json = options.get("json") is not None and method.upper() == "POST"
        content = session.json_serialize(options["json"]) if is_json else options.get("data")
        address, headers = session._build_url(url), {**session.headers, **dict(options.get("headers") or {})}
        if not (call := Captured.of(method, address, headers, content)):
            return await original(session, method, url, **options)

        async def whole() -> Response:
            async with await original(
                session, method, url, **options | {"raise_for_status": False}
            ) as response:
                return Response.of(response.status, response.headers, await response.read())

        response, raises = (
            Rebuilt(address, await call.through_meter_async(whole)),
            options.get("raise_for_status"),
        )
        if (session.raise_for_status if raises is None else raises) is True:
            response.raise_for_status()
        return response

    yield aiohttp.ClientSession, "_request", request


BY_MODULE: dict[str, Callable[[Any], Iterator[Replacement]]] = {
    "httpx": _httpx,
    "httpx2": _httpx,
    "requests": _requests,
    "botocore.httpsession": _botocore,
    "aiohttp": _aiohttp,
}
