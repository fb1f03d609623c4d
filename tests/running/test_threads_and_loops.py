"""A function's own faults, told apart from those of threads, event loops and the network."""

import asyncio
import json
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx2
import pytest

import harnesslab as hl
from harnesslab.tools import ToolLoop
from shortcuts import measured
from support import echo_cases, measure, said


def test_a_generator_that_threads_share_is_no_wrong_answer():
    clashed = threading.Event()
    shared = (clashed.wait(5) for _ in range(4))

    def step(inputs):
        try:
            return next(shared)
        finally:
            clashed.set()

    with pytest.raises(hl.InputError, match="concurrency=1"):
        measured(step, True)


async def letters(text):
    for letter in text:
        await asyncio.sleep(0)
        yield letter


async def spelling(inputs):
    async for letter in letters(inputs["text"]):
        yield letter


async def returning(inputs):
    return letters(inputs["text"])


@pytest.mark.parametrize("work", [spelling, returning, hl.adapt(letters), lambda inputs: spelling(inputs)])
def test_an_async_generator_becomes_a_list(work):
    assert hl.run(hl.Step("s", work), {"text": "ab"}).outputs["s"] == ["a", "b"]


Scripted = hl.testing.ScriptedModel


def test_a_tool_may_be_an_async_generator():
    replies = iter(["letters('ab')", "Done."])
    step = hl.Step("s", ToolLoop(hl.Prompt("Go."), [letters], native=False))
    trace = hl.run(step, {}, model=Scripted(lambda call: next(replies))).outputs["s"]
    assert trace.results("letters") == [["a", "b"]]


SHARED_CLIENTS = """
import asyncio, json, os, sys
import httpx2, openai
import harnesslab as hl

url = sys.argv[1]
cases = [hl.Case(f"c{n}", {"text": f"word{n}"}, f"word{n}") for n in range(20)]

def step_with(kind):
    sdk = openai.AsyncOpenAI(base_url=url, api_key="k", timeout=3)
    client = {"sdk": sdk, "wrapped": hl.wrap(sdk), "httpx": httpx2.AsyncClient(trust_env=False)}[kind]

    async def ask(inputs):
        body = {"model": "m", "messages": [{"role": "user", "content": inputs["text"]}]}
        if kind == "httpx":
            return (await client.post(url, json=body)).json()["choices"][0]["message"]["content"]
        return (await client.chat.completions.create(**body)).choices[0].message.content
    return ask

def outcome(work):
    try:
        frame = hl.measure(hl.Step("s", work), cases, progress=False, fresh=True).frame
    except hl.InputError as error:
        return "refused" if "another event loop" in str(error) else str(error)
    return int(frame["correct"].sum())

async def cell(ask):
    await asyncio.gather(*(ask(case.inputs) for case in cases[:4]))
    return outcome(ask)

outcomes = {}
for kind in ("sdk", "wrapped", "httpx"):
    ask = step_with(kind)
    outcomes[kind] = asyncio.run(cell(step_with(kind))), outcome(lambda inputs: asyncio.run(ask(inputs)))
print(json.dumps(outcomes), flush=True)
os._exit(0)
"""


@pytest.mark.slow
def test_a_client_that_is_shared_between_event_loops_works_or_is_refused(server):
    server.http.RequestHandlerClass.protocol_version = "HTTP/1.1"  # Connections are kept alive.
    server.http.handle_error = lambda *request: None  # And are reset when the process ends.
    # In a process of its own, since connections that were made in a closed loop cannot be closed.
    command = [sys.executable, "-c", SHARED_CLIENTS, server.url]
    printed = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    outcomes = json.loads(printed).values()
    assert [in_a_cell for in_a_cell, _ in outcomes] == [20, 20, 20]
    assert {in_sync_steps for _, in_sync_steps in outcomes} <= {20, "refused"}


CASE = [hl.Case("a", {"text": "Refund?"}, "billing")]


@pytest.mark.parametrize("place", ["run", "check", "grade", "tool"])
def test_an_event_of_another_loop_is_refused_wherever_it_is_used(place):
    event = asyncio.Event()
    with suppress(TimeoutError):
        asyncio.run(asyncio.wait_for(event.wait(), 0.001))

    async def wait(first=None, second=None):
        async with asyncio.TaskGroup() as group:
            group.create_task(event.wait())

    options = {"run": ToolLoop(hl.Prompt("Go."), [wait], native=False)} if place == "tool" else {place: wait}
    with pytest.raises(hl.InputError, match="another event loop"):
        measure(hl.Step("s", **{"run": str, **options}), CASE, model=Scripted("wait()"))


def test_a_function_that_needs_its_own_thread_is_refused():
    with closing(sqlite3.connect(":memory:")) as database:
        for work in (
            lambda inputs: database.execute("select 1"),
            lambda inputs: signal.signal(signal.SIGINT, signal.default_int_handler),
            lambda inputs: asyncio.get_event_loop(),
        ):
            with pytest.raises(hl.InputError, match="worker threads"):
                measure(hl.Step("s", work), CASE)


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    "error",
    [
        TimeoutError,
        ConnectionError,
        BrokenPipeError,
        asyncio.CancelledError,
        type("TimeoutError", (Exception,), {}),
        lambda: ValueError("cannot read 'Event loop is closed'"),
    ],
)
def test_a_function_s_own_exception_is_its_mistake(error, is_async):
    runs = Counter()

    def work(inputs):
        runs[inputs["text"]] += 1
        if inputs["text"] in ("word0", "word5"):
            raise error()
        return inputs["text"]

    async def work_async(inputs):
        return work(inputs)

    task = hl.compose(measure(hl.Step("s", work_async if is_async else work), echo_cases(10)))
    assert (task.correct.value, task.calls.value, runs.total()) == (pytest.approx(0.8), 0, 10)


def test_a_tool_s_own_timeout_goes_to_the_model():
    def solve():
        raise TimeoutError

    replies = iter(["solve()", "Done."])
    step = hl.Step("s", ToolLoop(hl.Prompt("Go."), [solve], native=False))
    trace = hl.run(step, {}, model=Scripted(lambda call: next(replies))).outputs["s"]
    assert [call.shown for call in trace.calls] == ["Error: the tool raised TimeoutError"]


def test_a_timeout_on_the_network_is_still_sent_again(server):
    async def limited(call):
        return await asyncio.wait_for(call, 0.2 if len(server.requests) < 1 else 30)

    async def through_the_context(inputs, context):
        return await limited(context.model.ask_async(inputs["text"]))

    async def own_client(inputs):
        body = {"messages": [{"role": "user", "content": inputs["text"]}]}
        async with httpx2.AsyncClient(trust_env=False) as client:
            return (await limited(client.post(server.url, json=body))).json()["choices"][0]["message"][
                "content"
            ]

    server.answer = lambda body: (time.sleep(0.5 * (len(server.requests) == 1)), said(body))[1]
    for work in (through_the_context, own_client):
        server.requests.clear()
        frame = measure(hl.Step("s", work), echo_cases(1), model=server.model()).frame
        assert (frame["correct"].tolist(), len(server.requests)) == ([True], 2)


@pytest.mark.parametrize("on_an_executor", [False, True])
def test_a_socket_s_timeout_is_no_mistake(on_an_executor):
    def silent(inputs):
        near, far = socket.socketpair()
        near.settimeout(0.001)
        with near, far, near.makefile() as reply:
            return reply.read()

    with ThreadPoolExecutor() as pool:
        frame = measure(hl.Step("s", silent), CASE, executor=pool if on_an_executor else None).frame
    assert frame["error"].tolist() == ["provider failed: TimeoutError after 8 sends"]
