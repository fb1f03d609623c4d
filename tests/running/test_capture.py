"""The calls of a user's own clients are counted, priced, stored, replayed and capped, with no wrapping."""

import asyncio
import base64
import json
import queue
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import httpx2
import openai
import pytest

import harnesslab as hl
from harnesslab.data.provenance import changes, records_of
from harnesslab.models import tokens
from own_clients import GIVEN, GPT, KEY, LIBRARIES, WRITTEN, asked, echo, sse, turns
from support import ROOT, completion, echo_cases, failure, measure, said

approx = pytest.approx
A_CALL = (GIVEN * 0.15 + WRITTEN * 0.6) / 1e6


@pytest.fixture
def client(server):
    server.answer = echo(server)
    with openai.OpenAI(base_url=server.url, api_key=KEY) as own:
        yield own


def chat(client, inputs, **options):
    answer = client.chat.completions.create(**{"model": GPT, "messages": turns(inputs), **options})
    return answer.choices[0].message.content


def step_of(client, **options):
    return hl.Step("s", lambda inputs: chat(client, inputs, **options))


def check_library(name, server):
    """Each way to call it: with a rate limit at first, again from the store, replayed, and under a cap."""
    for n, run in enumerate(LIBRARIES[name](server.url)):
        step, store, answer = hl.Step("s", run), f"{n}.sqlite", echo(server)
        server.requests.clear()
        server.answer = lambda body, answer=answer: (
            failure(429) if len(server.requests) == 1 else answer(body)
        )
        for _ in range(2):
            frame = measure(step, echo_cases(3), store=store, concurrency=1).frame
            facts = frame[["correct", "calls", "input_tokens", "output_tokens"]].to_numpy().tolist()
            assert (facts, len(server.requests)) == ([[True, 1, GIVEN, WRITTEN]] * 3, 4), (
                n,
                frame["reason"][0],
            )
            assert (frame["cost"] > 0).all(), n
        hl.testing.export_recording(store, f"{n}.jsonl")
        assert KEY not in Path(f"{n}.jsonl").read_text() and KEY.encode() not in Path(store).read_bytes()
        assert measure(step, echo_cases(3), model=hl.testing.Replay(f"{n}.jsonl")).frame["correct"].all()
        assert measure(step, echo_cases(9), store=store, max_calls=2, fresh=True, concurrency=1).partial
        assert len(server.requests) == 6


@pytest.mark.slow
@pytest.mark.parametrize("name", LIBRARIES)
def test_a_library(name):
    """In a process of its own, since some leave threads, warnings and open connections behind."""
    code = f"import os, test_capture as t, support; t.check_library({name!r}, support.Server()); os._exit(0)"
    paths = f"import sys; sys.path[:0] = {[str(ROOT), str(ROOT / 'tests'), str(Path(__file__).parent)]!r}"
    done = subprocess.run(
        [sys.executable, "-c", f"{paths}; {code}"], capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr[-3000:]


@pytest.mark.slow
def test_a_library_that_a_step_imports_for_the_first_time_is_captured(server):
    server.answer = echo(server)
    script = f"""
import sys, harnesslab as hl
def ask(inputs):
    import httpx
    body = {{"model": "m", "messages": [{{"role": "user", "content": "a"}}]}}
    return httpx.post("{server.url}/chat/completions", json=body).status_code
step, measure = hl.Step("s", ask), hl.measure
assert "httpx" not in sys.modules
print(measure(step, [hl.Case("a", {{}}, 200)]).frame["calls"][0], sys.modules["httpx"].Client.send.__module__)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.startswith("1.0 httpx"), done.stderr


def test_everything_is_put_back_also_after_an_error(client):
    def methods():
        return httpx2.Client.send, threading.Thread.start, ThreadPoolExecutor.submit, list(sys.meta_path)

    before = methods()
    with pytest.raises(hl.RunStopped):
        measure(hl.Step("s", lambda inputs: chat(client, inputs) / 0), echo_cases(12))
    assert methods() == before


def test_other_traffic_and_other_threads_are_left_alone(server, client):
    go, done = threading.Event(), threading.Event()

    def bystander():
        go.wait(30)
        chat(client, {"text": "mine"})
        done.set()

    def step(inputs):
        go.set()
        assert done.wait(30)
        sent = httpx2.post(
            f"{server.url}/messages", json={"to": "a", "messages": turns(inputs), "model": "m"}
        )
        return sent.json()["content"][0]["text"]

    threading.Thread(target=bystander).start()
    frame = measure(hl.Step("s", step), echo_cases(1)).frame
    assert (frame["correct"][0], frame["calls"][0], len(server.requests)) == (True, 0, 2)


def test_calls_from_a_step_s_threads_belong_to_its_case(client):
    def step(inputs):
        answers = list(pool.map(lambda _: chat(client, inputs), range(int(inputs["text"][-1]))))
        thread = threading.Thread(target=lambda: answers.append(chat(client, inputs)))
        thread.start()
        thread.join()
        return answers[0]

    with ThreadPoolExecutor(3) as pool:
        frame = measure(hl.Step("s", step), echo_cases(4)).frame
        assert frame["calls"].tolist() == [1, 2, 3, 4] and frame["correct"].all()
        assert pool.submit(chat, client, {"text": "after"}).result() == "after"


def test_a_thread_that_outlives_its_step_stops_the_run_and_works_after_it(client):
    jobs, answers, started = queue.Queue(), queue.Queue(), []

    def serve():
        while inputs := jobs.get():
            try:
                answers.put(chat(client, inputs))
            except openai.BadRequestError:
                answers.put(None)

    def step(inputs):
        if not started:
            started.append(threading.Thread(target=serve).start())
        jobs.put(inputs)
        return answers.get(timeout=30)

    with pytest.raises(hl.InputError, match="belongs to no case"):
        measure(hl.Step("s", step), echo_cases(2), concurrency=1)
    assert step({"text": "after"}) == "after"
    jobs.put(None)


def test_a_blocking_call_in_an_async_step_is_refused_before_it_is_sent(server, client):
    async def blocking(inputs):
        return chat(client, inputs)

    async def in_a_thread(inputs):
        return await asyncio.to_thread(chat, client, inputs)

    with pytest.raises(hl.InputError, match="blocking model call"):
        measure(hl.Step("s", blocking), echo_cases(1))
    assert not server.requests
    assert measure(hl.Step("s", in_a_thread), echo_cases(1)).frame["calls"][0] == 1


def test_a_fault_that_the_step_swallows_is_still_no_mistake(server, client):
    def step(inputs):
        with suppress(openai.APIError):
            return chat(client, inputs)
        return "a default"

    server.answer = lambda body: failure(500)
    frame = measure(hl.Step("s", step), echo_cases(1)).frame
    assert frame["correct"].isna().all() and frame["error"][0].startswith("provider failed")
    assert len(server.requests) == 8, "the SDK does not send it again on top of that"
    server.answer = lambda body: failure(401, f"{KEY} is no key")
    with pytest.raises(hl.InputError, match=r"\[key\] is no key"):
        measure(hl.Step("s", step), echo_cases(1))


def test_code_may_answer_a_refusal_with_another_request(server, client):
    def step(inputs):
        try:
            return chat(client, inputs, temperature=0)
        except openai.BadRequestError as error:
            assert "temperature" in error.message
            return chat(client, inputs)

    server.answer = lambda body: failure(400, "no temperature") if "temperature" in body else said(body)
    assert measure(hl.Step("s", step), echo_cases(2)).frame["correct"].all()
    with pytest.raises(hl.InputError, match="no temperature"):
        measure(step_of(client, temperature=0), echo_cases(2))


def test_a_call_with_no_usage_makes_the_cost_unknown(client):
    def step(inputs):
        chunks = client.chat.completions.create(model=GPT, messages=turns(inputs), stream=True)
        return "".join(chunk.choices[0].delta.content for chunk in chunks)

    task = hl.compose(measure(hl.Step("s", step), echo_cases(2)))
    assert (task.correct.value, task.calls.value, task.cost, task["s"].is_code) == (1, 1, None, False)


def test_a_stream_that_ends_in_an_error_is_sent_again(server, client):
    def step(inputs):
        chunks = client.chat.completions.create(model=GPT, messages=turns(inputs), stream=True)
        return "".join(chunk.choices[0].delta.content for chunk in chunks)

    broken = 200, b'data: {"error": {"message": "overloaded"}}\n\n', {"Content-Type": "text/event-stream"}
    server.answer = lambda body: broken if len(server.requests) == 1 else echo(server)(body)
    assert measure(hl.Step("s", step), echo_cases(1)).frame["correct"].all() and len(server.requests) == 2


def test_wrap_gives_each_client_its_own_price(client):
    cheap, dear = (hl.wrap(client, price=hl.Price(rate, 0)).with_options(timeout=9) for rate in (1, 10))
    costs = [measure(step_of(each), echo_cases(1)).frame["cost"][0] for each in (cheap, dear, client)]
    assert costs == approx([0.001, 0.01, A_CALL])
    assert hl.wrap(json, model="openai/home-made", price=hl.Price(2, 0)) is json
    assert measure(step_of(client, model="home-made"), echo_cases(1)).frame["cost"][0] == approx(0.002)
    with pytest.raises(hl.InputError, match="which model"):
        hl.wrap(json, price=hl.Price(1, 1))
    with pytest.raises(hl.InputError, match="no price is known for unheard-of"):
        measure(step_of(client, model="unheard-of"), echo_cases(1), max_cost=1)


def test_a_reported_call_is_counted_priced_and_capped():
    def step_that(**report):
        def run(inputs, context):
            context.spent(**report)
            return inputs["text"]

        return hl.Step("s", run)

    priced = step_that(model=GPT, input_tokens=GIVEN, output_tokens=WRITTEN)
    task = hl.compose(measure(priced, echo_cases(2)))
    assert (task.calls.value, task.cost.value, task.origins[0].models) == (1, approx(A_CALL), (GPT,))
    assert hl.compose(measure(step_that(model="a tool"), echo_cases(2))).cost is None
    assert len(measure(step_that(cost=0.3), echo_cases(9), max_cost=1, concurrency=1)) == 3
    assert len(measure(priced, echo_cases(9), max_calls=4, concurrency=1)) == 4
    with pytest.raises(hl.InputError, match="cost"):
        measure(step_that(cost=-1), echo_cases(1))


def billing(server, written):
    """It bills a token for every four characters, and returns the dollars so far at $1 a million."""
    bills = []

    def answer(body):
        usage = {"prompt_tokens": len(asked(body)) // 4, "completion_tokens": written}
        bills.append(sum(usage.values()) / 1e6)
        return completion("ok", usage=usage)

    server.answer = answer
    return bills


@pytest.mark.parametrize("concurrency", [1, 64])
@pytest.mark.parametrize("is_own", [False, True])
def test_a_cap_holds_where_some_requests_cost_two_hundred_times_the_others(
    server, client, concurrency, is_own
):
    bills, price = billing(server, 1), hl.Price(100, 100)
    cases = [hl.Case(n, {"text": "word " * (8 if n % 2 else 1600)}, "ok") for n in range(80)]
    step = (
        step_of(hl.wrap(client, price=price), max_tokens=1)
        if is_own
        else hl.Step("s", hl.Prompt("{text}", max_tokens=1))
    )
    with suppress(hl.RunStopped):
        measure(step, cases, model=server.model(price=price), max_cost=0.25, concurrency=concurrency)
    assert 0 < 100 * sum(bills) <= 0.25


def test_replies_with_no_limit_pass_the_cap_by_one_call_at_most(server, capsys):
    bills = billing(server, 1)
    short, long = (
        server.answer,
        lambda body: (
            bills.append(0.1) or completion("ok", usage={"prompt_tokens": 0, "completion_tokens": 100_000})
        ),
    )
    server.answer = lambda body: short(body) if len(server.requests) < 4 else long(body)
    model = server.model(price=hl.Price(1, 1))
    attempts = hl.measure(
        hl.Step("s", hl.Prompt("{text}")), echo_cases(64), model=model, max_cost=0.05, concurrency=64
    )
    assert attempts.partial and bills.count(0.1) == 1 and "one at a time" in capsys.readouterr().err


def test_a_prompt_that_was_edited_elsewhere_is_noted_from_the_requests(client):
    wording = {"system": "Repeat this."}

    def step(inputs):
        return chat(
            client, inputs, messages=[{"role": "system", "content": wording["system"]}, *turns(inputs)]
        )

    def records(**options):
        return records_of(measure(hl.Step("s", step), echo_cases(5), **options))

    before = records()
    assert changes(before, records(fresh=True, max_calls=1, concurrency=1)) == {}
    wording["system"] = "Say this again."
    assert changes(before, records()) == {"prompt": ["s"]}


def test_a_file_is_not_priced_as_text(server):
    scan = b"\x89PNG\r\n\x1a\n" + random.Random(0).randbytes(300_000)
    part = {
        "type": "image_url",
        "image_url": {"url": f"data:image/png;base64,{base64.b64encode(scan).decode()}"},
    }
    quote = tokens.quote(
        server.model(price=hl.Price(1, 0)), {"messages": [{"role": "user", "content": [part]}]}
    )
    assert quote.least < 0.002 and quote.most == approx(tokens.USUAL_CONTEXT / 1e6)


def test_a_tool_call_that_the_server_cannot_parse_is_the_model_s_mistake(server, client):
    server.answer = lambda body: failure(400, "Failed to call a function", code="tool_use_failed")
    for _ in range(2):
        frame = measure(step_of(client, max_tokens=9), echo_cases(3), max_cost=1).frame
        assert (frame["correct"].tolist(), set(frame["flaw"]), len(server.requests)) == (
            [False] * 3,
            {"malformed"},
            3,
        )


def test_no_key_of_a_body_or_of_a_later_url_is_saved(server, client):
    secret, other = "mcp-0123456789-secret", "AIza-0123456789-other"
    tool = {"type": "mcp", "server_label": "a", "headers": {"Authorization": f"Bearer {secret}"}}

    def step(inputs):
        client.responses.create(prompt={"id": "p"}, input=inputs["text"], tools=[tool])
        sent = httpx2.post(
            f"{server.url}/models/m:generateContent?key={other}", json={"contents": turns(inputs)}
        )
        raise ValueError(f"a bad reply from {sent.url}")

    answer = server.answer
    server.answer = lambda body: answer({"model": GPT} | body)
    frame = measure(hl.Step("s", step), echo_cases(1), store="s.sqlite").frame
    saved = frame.to_csv() + Path("s.sqlite").read_text("latin-1")
    assert (
        frame["calls"][0] == 2
        and secret not in saved
        and other not in saved
        and secret in str(server.requests)
    )


@pytest.mark.parametrize(
    "broken",
    [sse({"type": "response.output_text.delta", "delta": "wo"}), {"message": "upstream request timeout"}],
)
def test_a_response_that_is_no_whole_reply_is_sent_again(server, client, broken):
    server.answer = lambda body: broken if len(server.requests) == 1 else echo(server)(body)
    step = hl.Step("s", lambda inputs: client.responses.create(model=GPT, input=inputs["text"]).output_text)
    assert measure(step, echo_cases(1)).frame["correct"].all() and len(server.requests) == 2


def test_another_routing_header_gets_new_replies(server, client):
    for config in ("a", "b", "a"):
        measure(step_of(client, extra_headers={"x-portkey-config": config}), echo_cases(1))
        measure(
            hl.Step("s", hl.Prompt("{text}")),
            echo_cases(1),
            model=server.model(default_headers={"x-portkey-config": config}),
        )
    assert len(server.requests) == 4


def test_a_cap_holds_where_a_deployment_is_a_dearer_model(server, client):
    def answer(body):
        usage = {"prompt_tokens": 10, "completion_tokens": 1 if len(server.requests) == 1 else 4000}
        return completion("ok", usage=usage) | {"model": "gpt-4o"}

    server.answer = answer
    attempts = measure(step_of(client, max_tokens=4000), echo_cases(64), max_cost=0.25, concurrency=64)
    assert attempts.partial and 0.04 * (len(server.requests) - 1) <= 0.25


def test_reported_calls_are_capped_at_any_concurrency():
    ran = []
    step = hl.Step("s", lambda inputs, context: ran.append(context.spent(cost=0.1)))
    measure(step, echo_cases(64), max_cost=0.25, concurrency=64)
    assert len(ran) == 2


def test_a_run_inside_a_step_is_counted_and_so_is_a_transcription(server, client):
    inner, model = hl.Step("inner", hl.Prompt("{text}")), server.model(GPT)
    outer = hl.Step("s", lambda inputs: hl.run(inner, dict(inputs), model=model).outputs["inner"])
    frame = measure(outer, echo_cases(9), max_calls=2, concurrency=1).frame
    assert frame["cost"].tolist() == approx([A_CALL] * 2)
    heard = hl.Step(
        "s", lambda inputs: httpx2.post(f"{server.url}/audio/speech", json={"model": "m", "input": "a"}).text
    )
    task = hl.compose(measure(heard, echo_cases(1)))
    assert (task.calls.value, task.cost) == (1, None)


def test_terms_go_by_the_server_and_add_up(server, client):
    hl.wrap(SimpleNamespace(model="open", base_url=server.url), price=hl.Price(2, 0))
    hl.wrap(SimpleNamespace(model="open", base_url="http://127.0.0.1:9/v1"), price=hl.Price(0, 0))
    twice = hl.wrap(hl.wrap(client, price=hl.Price(3, 0)), requests_per_minute=6000)
    steps = step_of(client, model="open"), step_of(twice)
    assert [measure(step, echo_cases(1)).frame["cost"][0] for step in steps] == approx([0.002, 0.003])


@pytest.mark.slow
def test_a_function_that_is_stuck_does_not_keep_the_process_alive():
    step = "hl.Step('s', lambda _: threading.Event().wait(), budget=hl.Budget(seconds=0.01))"
    script = f"import threading, harnesslab as hl; hl.measure({step}, [hl.Case('a', {{}}, 1)])"
    assert subprocess.run([sys.executable, "-c", script], timeout=120).returncode == 0
