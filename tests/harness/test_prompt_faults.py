"""Templates, reasoning, event loops and timeouts: the harness's own trouble is never the model's mistake."""

import asyncio
import json
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import date

import httpx2
import pytest
from pydantic import BaseModel

import harnesslab as hl
from harnesslab.tools import ToolLoop
from support import echo_cases, measure, said

Scripted = hl.testing.ScriptedModel
CASE = [hl.Case("a", {"text": "Refund?"}, "billing")]


class Order(BaseModel):
    id: int
    _secret: str = "hidden"


INPUTS = {
    "text": "hi",
    "ticket_text": "late",
    "price": 1234.5,
    "cell": "12.5",
    "day": "2026-01-25",
    "due": date(2026, 2, 1),
    "order": {"id": 7, "_key": "k", "lines": [{"sku": "A"}, {"sku": "B"}], "note": "{text}"},
    "typed": Order(id=8),
    "as_json": '{"id": 9}',
    "meta.lang": "en",
    "Price (USD)": 3,
}


def sent(template, inputs=INPUTS, **options):
    model = Scripted("x")
    hl.run(hl.Step("s", hl.Prompt(template, **options)), inputs, model=model, id="t")
    return model.calls[0].request["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("template", "filled"),
    [
        ("{order.id} {Order.ID} {typed.id} {as_json.id} {order._key} {due.year}", "7 7 8 9 k 2026"),
        (
            "{order[id]} {order['id']} {order.lines[1].sku} {order.lines.0.sku} {order.lines[-1]}",
            '7 7 B A {"sku": "B"}',
        ),
        ("${price:.2f} {price:,.0f} {cell:.2f} {order.id:03d} {cell:.0%}", "$1234.50 1,234 12.50 007 1250%"),
        ("{due:%d.%m.%Y} {day:%d/%m} {text!r} {text:>4}", "01.02.2026 25/01 'hi'   hi"),
        ("{{ text }} { text } {text } {{ order.id }} {{order.id}}", "hi hi hi 7 7"),
        (
            "{ticket text} {Ticket-Text} {{ ticket text }} { meta.lang } { Price (USD) }",
            "late late late en 3",
        ),
        ('{"a": {"b": {order.id}}}', '{"a": {"b": 7}}'),
        ("{order.note} {text}", "{text} hi"),
    ],
)
def test_placeholders_are_filled_in(template, filled):
    assert sent(template) == filled


@pytest.mark.parametrize(
    "literal",
    [
        '{"text": "x", "order": {"id": 1}} {{"price": 2}} {} {0} { }',
        r"\frac{1}{2} \includegraphics{fig.png} x^{n+1} \{ y \} \text{ and }",
        "const { text } = props; import { useState } from 'react'; `${user.name} ${text.length}`",
        "{price: 5} {price:1} {text: string} a {color:red} f() { return text } {billing|shipping} {a, b}",
        'print(f"{total:.2f}") <p>{{ heading }}</p> {your answer here} {text.__class__}',
    ],
)
def test_json_latex_and_code_need_no_escaping(literal):
    assert sent(literal + " {text} {{text}}") == literal + " hi {hi}"


@pytest.mark.parametrize(
    "template",
    [
        "{order.idd}",
        "{order.lines[5]}",
        "{ordr.id} {text}",
        "{prise:.2f} {text}",
        "{tiket text} {text}",
        "{{ question }}",
        "{ question }",
        "{{ text }} {{ language }}",
        "{text:.2f}",
        "{{ text | upper }}",
        "{text.upper()}",
        "{text[:100]}",
        "{len(text)}",
        "{price: .2f}",
        "{text.title}",
        "{typed._secret}",
        "{typed.__class__.__init__.__globals__}",
        "{typed[__dict__]}",
    ],
)
def test_a_placeholder_that_cannot_be_filled_is_refused(template):
    model = Scripted("x")
    with pytest.raises(hl.InputError, match=r"Prompt\(fields=\.\.\.\)"):
        measure(hl.Step("s", hl.Prompt(template)), [hl.Case("a", INPUTS, "x")], model=model)
    assert not model.calls


def test_a_computed_field_takes_a_format():
    assert sent("{double:.1f}", fields={"double": lambda inputs: 2 * inputs["price"]}) == "2469.0"


def test_a_judge_is_shown_a_field_of_the_expected_answer():
    judge = Scripted("yes")
    step = hl.Step(
        "s", lambda inputs: "Oslo", grade=hl.graders.Judge("Is {output} {expected.answer}?", model=judge)
    )
    measure(step, [hl.Case("a", {"text": "x"}, {"answer": "Bergen"})])
    assert "Is Oslo Bergen?" in said(judge.calls[0].request)


def test_a_field_of_an_earlier_output_is_filled_in_and_a_misspelt_one_is_refused_first():
    model = Scripted({"read": '{"id": 4}', "say": lambda call: said(call.request)})
    read = hl.Step("read", hl.Prompt("{text}", output=Order))
    with pytest.raises(hl.InputError, match="Did you mean 'id'"):
        hl.run(hl.Pipeline([read, hl.Step("say", hl.Prompt("{read.idd}"))]), {"text": "x"}, model=model)
    assert not model.calls
    pipeline = hl.Pipeline([read, hl.Step("say", hl.Prompt("No. {read.id}"))])
    assert hl.run(pipeline, {"text": "x"}, model=model).outputs["say"] == "No. 4"


def test_an_earlier_output_that_lacks_the_field_fails_its_task_only():
    read = hl.Step("read", lambda inputs: {"id": "word0"} if inputs["text"] == "word0" else {})
    pipeline = hl.Pipeline([read, hl.Step("say", hl.Prompt("{read.id}"))])
    attempts = measure(
        pipeline, echo_cases(2), model=Scripted(lambda call: said(call.request)), end_to_end=True
    )
    assert attempts.frame.query("step == 'say'")["correct"].tolist() == [True, False]


@pytest.mark.parametrize(
    "reply",
    [
        "<think>shipping?</think>billing",
        "\n<think>\nshipping?\n</think>\n\nbilling",
        "shipping?\n</think>\nbilling",
        "<think></think><think>shipping?</think> billing",
        "<Thinking>shipping?</Thinking>billing",
        "<reasoning>shipping?</reasoning>billing",
        "[THINK]shipping?[/THINK]billing",
    ],
)
def test_reasoning_is_no_part_of_the_answer(reply):
    async def ask_async(inputs, context):
        return await context.model.ask_async("x")

    prompt = hl.Prompt("{text}")
    for work in (
        prompt,
        hl.Prompt("Think in <think> tags. {text}", parse=str.lower),
        lambda inputs, context: context.model.ask("x"),
        lambda inputs, context: context.ask(prompt, inputs),
        ask_async,
        ToolLoop(prompt, [said], native=False),
    ):
        assert measure(hl.Step("s", work), CASE, model=Scripted(reply)).frame["correct"].tolist() == [True]


@pytest.mark.parametrize("reply", ["<think>billing", "<think>billing</think>\n"])
def test_reasoning_alone_is_an_empty_reply_and_stays_in_the_transcript(reply):
    row = measure(hl.Step("s", hl.Prompt("{text}")), CASE, model=Scripted(reply)).frame.iloc[0]
    assert (row["correct"], row["flaw"], "<think>billing" in row["transcript"]) == (False, "empty", True)


@pytest.mark.parametrize(
    "reply", ["Wrap it in <think> and </think>.", "End with `</think>`.", '{"tag": "a </think> b"}']
)
def test_an_answer_about_the_tags_is_left_whole(reply):
    assert hl.Prompt("{text}").read(reply) == reply


def test_tags_that_the_prompt_asks_for_still_reach_the_code_that_reads_them():
    reply = "<reasoning>why</reasoning>"
    assert hl.Prompt("Explain in <reasoning> tags.").read(reply) == reply
    split = hl.Prompt("Use <reasoning> tags.", parse=lambda text: text.split("</reasoning>")[1])
    assert split.read(reply + "billing") == "billing"
    step = hl.Step("s", lambda inputs, context: context.model.ask("Use <reasoning> tags."))
    assert hl.run(step, {}, model=Scripted(reply + "billing")).outputs["s"] == reply + "billing"


def test_a_tool_call_that_is_only_thought_of_is_not_run():
    step = hl.Step("s", ToolLoop(hl.Prompt("Go."), [said], native=False))
    trace = hl.run(step, {}, model=Scripted("<think>\nsaid(1)\n</think>Done.")).outputs["s"]
    assert (trace.calls, trace.answer) == ([], "Done.")


@pytest.mark.parametrize(
    "fence",
    [
        "````json\n%s\n````",
        "`````\n%s\n`````",
        "~~~json\n%s\n~~~",
        "``` json\r\n%s\r\n```",
        "```jsonc\n%s\n```",
        "````json%s````",
        "<think>{}</think>\n```json\n%s\n```",
    ],
)
def test_json_is_read_from_any_fence(fence):
    assert hl.Prompt("x", output=Order).read(fence % '{"id": 1, "code": "```"}').id == 1


def test_a_word_alone_in_a_fence_is_not_taken_for_its_language():
    assert hl.checks.unfenced("```billing\n```") == "billing"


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


def test_a_client_that_is_shared_between_event_loops_works_or_is_refused(server):
    server.http.RequestHandlerClass.protocol_version = "HTTP/1.1"  # Connections are kept alive.
    server.http.handle_error = lambda *request: None  # And are reset when the process ends.
    # In a process of its own, since connections that were made in a closed loop cannot be closed.
    command = [sys.executable, "-c", SHARED_CLIENTS, server.url]
    printed = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    outcomes = json.loads(printed).values()
    assert [in_a_cell for in_a_cell, _ in outcomes] == [20, 20, 20]
    assert {in_sync_steps for _, in_sync_steps in outcomes} <= {20, "refused"}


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


def test_a_socket_s_timeout_on_an_executor_is_no_mistake():
    def silent(inputs):
        near, far = socket.socketpair()
        near.settimeout(0.001)
        with near, far, near.makefile() as reply:
            return reply.read()

    with ThreadPoolExecutor() as pool:
        frame = measure(hl.Step("s", silent), CASE, executor=pool).frame
    assert frame["error"].tolist() == ["provider failed: TimeoutError after 8 sends"]


def test_a_right_answer_keeps_its_reasoning_in_the_transcript():
    model = hl.testing.ScriptedModel("<think>money</think>billing")
    cases = [hl.Case("a", {"text": "x"}, "billing")]
    [row] = measure(hl.Step("route", hl.Prompt("{text}")), cases, model=model).frame.itertuples()
    assert (row.correct, row.output, "<think>money" in row.transcript) == (True, "billing", True)


def test_a_field_that_one_case_lacks_is_refused_before_any_call(server):
    cases = [hl.Case(n, {"order": {"id": n} if n else {}}, "x") for n in range(30)]
    with pytest.raises(hl.InputError, match="case '0'"):
        measure(hl.Step("s", hl.Prompt("{order.id}")), cases, model=server.model())
    assert not server.requests


def test_a_step_is_not_blamed_for_a_field_that_a_golden_answer_lacks():
    steps = [hl.Step("order", lambda inputs: {"sum": 1}), hl.Step("s", hl.Prompt("{order.id}"))]
    with pytest.raises(hl.InputError, match="Step 's', case 'a'"):
        cases = [hl.Case("a", {"text": "x"}, {"order": {"sum": 1}, "s": "x"})]
        measure(hl.Pipeline(steps), cases, model=hl.testing.ScriptedModel("x"))
