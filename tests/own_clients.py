"""Each SDK and framework as a user's step would call it, and a mock that echoes in every provider's format.

Every client has a loopback address, and nothing that would report home is switched on.
"""

import binascii
import json
import os
import struct

from support import completion

for switch in (
    "ANTHROPIC_BETA_HEADERS",
    "AUTOROUTER_PRESETS",
    "BLOG_POSTS",
    "MODEL_COST_MAP",
    "POLICY_TEMPLATES",
):
    os.environ[f"LITELLM_LOCAL_{switch}"] = "True"
os.environ |= {
    "AWS_EC2_METADATA_DISABLED": "true",
    "LANGSMITH_TRACING": "false",
    "LITELLM_MODE": "PRODUCTION",
}

KEY = "sk-own-0123456789abcdef"
GPT, CLAUDE, GEMINI, NOVA = "gpt-4o-mini", "claude-haiku-4-5", "gemini-2.5-flash", "amazon.nova-lite-v1:0"
GIVEN, WRITTEN = 1000, 100


def asked(body):
    turn = (body.get("messages") or body.get("contents") or [{"content": body["input"]}])[-1]
    content = turn.get("content") or turn["parts"]
    return content if isinstance(content, str) else content[0]["text"]


def sse(*events):
    names = [f"event: {event['type']}\n" if "type" in event else "" for event in events]
    lines = (f"{name}data: {json.dumps(event)}\n\n" for name, event in zip(names, events, strict=True))
    return 200, "".join(lines).encode(), {"Content-Type": "text/event-stream"}


def aws_event(kind, payload):
    fields = {":event-type": kind, ":message-type": "event", ":content-type": "application/json"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in fields.items()
    )
    data = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(data), len(headers))
    message = prelude + struct.pack(">I", binascii.crc32(prelude)) + headers + data
    return message + struct.pack(">I", binascii.crc32(message))


def _chat(body, text):
    usage = {"prompt_tokens": GIVEN, "completion_tokens": WRITTEN, "total_tokens": GIVEN + WRITTEN}
    if body.get("stream"):
        chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": body["model"]}
        deltas = [
            {"index": 0, "delta": {"role": "assistant", "content": part}} for part in (text[:2], text[2:])
        ]
        deltas[-1]["finish_reason"] = "stop"
        counts = [chunk | {"choices": [], "usage": usage}] if body.get("stream_options") else []
        return sse(*(chunk | {"choices": [delta]} for delta in deltas), *counts)
    if body.get("tools"):
        function = {"name": body["tools"][0]["function"]["name"], "arguments": json.dumps({"word": text})}
        call = {"id": "t", "type": "function", "function": function}
        return completion(None, "tool_calls", usage, tool_calls=[call]) | {"model": body["model"]}
    return completion(text, usage=usage) | {"model": body["model"]}


def _response(body, text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    whole = {"id": "r", "object": "response", "model": body["model"], "status": "completed"}
    whole["output"] = [{"type": "message", "id": "m", "role": "assistant", "content": content}]
    whole["usage"] = {"input_tokens": GIVEN, "output_tokens": WRITTEN}
    delta = {"type": "response.output_text.delta", "delta": text}
    return sse(delta, {"type": "response.completed", "response": whole}) if body.get("stream") else whole


def _anthropic(body, text):
    usage = {"input_tokens": GIVEN - 300, "cache_read_input_tokens": 300, "output_tokens": WRITTEN}
    message = {"id": "m", "type": "message", "role": "assistant", "model": body["model"], "usage": usage}
    if not body.get("stream"):
        return message | {"content": [{"type": "text", "text": text}], "stop_reason": "end_turn"}
    return sse(
        {
            "type": "message_start",
            "message": message | {"content": [], "usage": usage | {"output_tokens": 1}},
        },
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": WRITTEN}},
        {"type": "message_stop"},
    )


def _gemini(path, text):
    def piece(text, written):
        usage = {"promptTokenCount": GIVEN, "candidatesTokenCount": written, "thoughtsTokenCount": 60}
        candidate = {"content": {"role": "model", "parts": [{"text": text}]}}
        if written > 1:
            candidate["finishReason"] = "STOP"
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": GEMINI}

    return sse(piece(text[:2], 1), piece(text[2:], 40)) if "stream" in path else piece(text, 40)


def _bedrock(path, text):
    usage = {"usage": {"inputTokens": GIVEN, "outputTokens": WRITTEN, "totalTokens": GIVEN + WRITTEN}}
    if path.endswith("converse"):
        return {"output": {"message": {"role": "assistant", "content": [{"text": text}]}}, **usage}
    if path.endswith("invoke"):
        counts = {"x-amzn-bedrock-input-token-count": GIVEN, "x-amzn-bedrock-output-token-count": WRITTEN}
        return 200, {"generation": text}, counts
    events = aws_event("contentBlockDelta", {"delta": {"text": text}}) + aws_event("metadata", usage)
    return 200, events, {"Content-Type": "application/vnd.amazon.eventstream"}


def echo(server):
    def answer(body):
        path, text = server.paths[-1], asked(body)
        if "enerateContent" in path:
            return _gemini(path, text)
        if "/model/" in path:
            return _bedrock(path, text)
        return (_anthropic if "/messages" in path else _response if "/responses" in path else _chat)(
            body, text
        )

    return answer


def turns(inputs):
    return [{"role": "user", "content": inputs["text"]}]


def root(url):
    return url.removesuffix("/v1")


def openai_steps(url):
    import openai

    def sync(inputs):
        with openai.OpenAI(base_url=url, api_key=KEY) as client:
            return (
                client.chat.completions.create(model=GPT, messages=turns(inputs)).choices[0].message.content
            )

    async def streamed(inputs):
        async with openai.AsyncOpenAI(base_url=url, api_key=KEY) as client:
            options = {"stream": True, "stream_options": {"include_usage": True}}
            chunks = await client.chat.completions.create(model=GPT, messages=turns(inputs), **options)
            return "".join([chunk.choices[0].delta.content async for chunk in chunks if chunk.choices])

    async def on_aiohttp(inputs):
        async with openai.AsyncOpenAI(
            base_url=url, api_key=KEY, http_client=openai.DefaultAioHttpClient()
        ) as client:
            return (await client.responses.create(model=GPT, input=inputs["text"])).output_text

    def streamed_response(inputs):
        with openai.OpenAI(base_url=url, api_key=KEY) as client:
            return list(client.responses.create(model=GPT, input=inputs["text"], stream=True))[
                -1
            ].response.output_text

    return [sync, streamed, on_aiohttp, streamed_response]


def anthropic_steps(url):
    import anthropic

    def sync(inputs):
        with anthropic.Anthropic(base_url=root(url), api_key=KEY) as client:
            return (
                client.messages.create(model=CLAUDE, max_tokens=200, messages=turns(inputs)).content[0].text
            )

    async def streamed(inputs):
        async with (
            anthropic.AsyncAnthropic(base_url=root(url), api_key=KEY) as client,
            client.messages.stream(model=CLAUDE, max_tokens=200, messages=turns(inputs)) as stream,
        ):
            return await stream.get_final_text()

    return [sync, streamed]


def google_steps(url):
    from google import genai

    def connected():
        return genai.Client(api_key=KEY, http_options={"base_url": root(url)})

    def sync(inputs):
        with connected() as client:
            return client.models.generate_content(model=GEMINI, contents=inputs["text"]).text

    def streamed(inputs):
        with connected() as client:
            return "".join(
                part.text
                for part in client.models.generate_content_stream(model=GEMINI, contents=inputs["text"])
            )

    async def awaited(inputs):
        whole = connected()
        async with whole.aio as client:
            return (await client.models.generate_content(model=GEMINI, contents=inputs["text"])).text

    async def awaited_stream(inputs):
        whole = connected()
        async with whole.aio as client:
            parts = await client.models.generate_content_stream(model=GEMINI, contents=inputs["text"])
            return "".join([part.text async for part in parts])

    return [sync, streamed, awaited, awaited_stream]


def bedrock_steps(url):
    import boto3

    keys = {"aws_access_key_id": "AKIAEXAMPLE", "aws_secret_access_key": KEY, "aws_session_token": KEY}
    client = boto3.Session(**keys, region_name="us-east-1").client("bedrock-runtime", endpoint_url=root(url))

    def request(inputs):
        return {"modelId": NOVA, "messages": [{"role": "user", "content": [{"text": inputs["text"]}]}]}

    def sync(inputs):
        return client.converse(**request(inputs))["output"]["message"]["content"][0]["text"]

    def streamed(inputs):
        return next(iter(client.converse_stream(**request(inputs))["stream"]))["contentBlockDelta"]["delta"][
            "text"
        ]

    def invoked(inputs):
        answer = client.invoke_model(modelId=NOVA, body=json.dumps({"input": inputs["text"]}))
        return json.load(answer["body"])["generation"]

    return [sync, streamed, invoked]


def langchain_steps(url):
    from langchain_anthropic import ChatAnthropic
    from langchain_openai import ChatOpenAI

    gpt, claude = (
        ChatOpenAI(model=GPT, base_url=url, api_key=KEY),
        ChatAnthropic(model=CLAUDE, base_url=root(url), api_key=KEY),
    )

    async def awaited(inputs):
        return (await gpt.ainvoke(inputs["text"])).text

    return [
        lambda inputs: gpt.invoke(inputs["text"]).text,
        awaited,
        lambda inputs: "".join(chunk.text for chunk in claude.stream(inputs["text"])),
    ]


def litellm_steps(url):
    import litellm

    litellm.telemetry = False

    def sync(inputs):
        return litellm.completion(GPT, turns(inputs), api_base=url, api_key=KEY).choices[0].message.content

    async def awaited(inputs):
        answer = await litellm.acompletion(
            f"anthropic/{CLAUDE}", turns(inputs), api_base=root(url), api_key=KEY
        )
        return answer.choices[0].message.content

    def streamed(inputs):
        chunks = litellm.completion(f"gemini/{GEMINI}", turns(inputs), api_base=url, api_key=KEY, stream=True)
        return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)

    return [sync, awaited, streamed]


def instructor_steps(url):
    import instructor
    import openai
    from pydantic import BaseModel

    class Word(BaseModel):
        word: str

    def sync(inputs):
        with openai.OpenAI(base_url=url, api_key=KEY) as client:
            return (
                instructor.from_openai(client)
                .create(model=GPT, messages=turns(inputs), response_model=Word)
                .word
            )

    return [sync]


def pydantic_ai_steps(url):
    from pydantic_ai import Agent
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    def agent():
        return Agent(AnthropicModel(CLAUDE, provider=AnthropicProvider(base_url=root(url), api_key=KEY)))

    async def awaited(inputs):
        async with agent() as ready:
            return (await ready.run(inputs["text"])).output

    async def streamed(inputs):
        async with agent() as ready, ready.run_stream(inputs["text"]) as result:
            return await result.get_output()

    return [awaited, streamed]


def requests_steps(url):
    import requests

    def sync(inputs):
        body = {"contents": [{"parts": [{"text": inputs["text"]}]}]}
        answer = requests.post(f"{url}/models/{GEMINI}:generateContent?key={KEY}", json=body, timeout=30)
        return answer.json()["candidates"][0]["content"]["parts"][0]["text"]

    return [sync]


LIBRARIES = {
    name.removesuffix("_steps"): make for name, make in dict(globals()).items() if name.endswith("_steps")
}
