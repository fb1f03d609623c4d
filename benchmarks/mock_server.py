"""A scripted Chat Completions server on loopback, which echoes. It prints its port.

The path sets the latency: /200/v1 answers after 200 ms.
"""

import asyncio
import json
import socket

from aiohttp import web


async def complete(request: web.Request) -> web.Response:
    text = (await request.json())["messages"][-1]["content"]
    if latency := int(request.match_info["latency"]):
        await asyncio.sleep(latency / 1000)
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}
    given, written = 100 + hash(text) % 1000, 10 + hash(text) % 97
    usage = {"prompt_tokens": given, "completion_tokens": written, "total_tokens": given + written}
    body = {"id": "c", "object": "chat.completion", "created": 1, "model": "gpt-4o-mini"}
    return web.Response(
        text=json.dumps(body | {"choices": [choice], "usage": usage}), content_type="application/json"
    )


if __name__ == "__main__":
    app, listener = web.Application(), socket.create_server(("127.0.0.1", 0), backlog=2048)
    app.router.add_post("/{latency}/v1/chat/completions", complete)
    print(listener.getsockname()[1], flush=True)
    web.run_app(app, sock=listener, backlog=2048, print=None, access_log=None)
