"""What is stored, what is reused, and what never is."""

import asyncio
import json
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import openai
import pytest
from pydantic import BaseModel

import harnesslab as hl
from harnesslab import lab
from support import completion, echo_cases, failure, measure, said

STEP = hl.Step("s", hl.Prompt("{text}"))


def counting(server):
    server.answer = lambda body: str(len(server.requests))


def test_repeats_are_drawn_once_and_are_not_copies(server, capsys):
    counting(server)
    runs = [hl.measure(STEP, echo_cases(1), model=server.model(), repeats=4, concurrency=1) for _ in range(2)]
    assert [run.frame["output"].tolist() for run in runs] == [["1", "2", "3", "4"]] * 2
    assert "4 stored replies reused, up to" in capsys.readouterr().err
    assert measure(STEP, echo_cases(1), model=server.model(), fresh=True).frame["output"][0] == "5"
    assert measure(STEP, echo_cases(1), model=server.model()).frame["output"][0] == "5"


def test_progress_shows_the_running_cost(server, capsys):
    hl.measure(STEP, echo_cases(3), model=server.model(price=hl.Price(1, 10)))
    assert "3 of 3 cases; 3 live calls, $0.0060" in capsys.readouterr().err


@pytest.mark.slow
def test_only_what_changed_is_called_again(server):
    cases = echo_cases(5)
    measure(STEP, cases, model=server.model())
    measure(STEP, [*cases[:0:-1], replace(cases[0], inputs={"text": "edited"})], model=server.model())
    assert [said(body) for body in server.requests[5:]] == ["edited"]
    measure(replace(STEP, run=hl.Prompt("{text}!"), grade=hl.graders.text), cases, model=server.model())
    measure(STEP, cases, model=server.model(temperature=1))
    measure(STEP, cases, model=server.model("another"))
    assert len(server.requests) == 21
    for headers in ({"X-Route": "b"}, {"X-Route": "b", "X-Api-Key": "rotated"}):
        measure(STEP, cases, model=server.model(extra_headers=headers))
        assert (len(server.requests), "headers" in server.requests[-1]) == (26, False)


def test_a_new_check_or_price_rescores_stored_replies(server):
    measure(replace(STEP, check=lambda output, inputs: True, retries=1), echo_cases(5), model=server.model())
    stricter = replace(STEP, check=lambda output, inputs: output != "word3", retries=1)
    task = hl.compose(measure(stricter, echo_cases(5), model=server.model(price=hl.Price(1, 0))))
    assert (task.escalated.value, len(server.requests), task.cost.value) == (0.2, 6, pytest.approx(0.0012))


def test_a_stop_in_the_middle_of_a_case_keeps_each_call(server):
    step = hl.Step("s", lambda inputs, context: [context.model.ask(inputs["text"]) for _ in range(5)][-1])
    for allowed in (7, 0):
        limit = len(server.requests) + allowed
        server.answer = lambda body, limit=limit: (
            said(body) if len(server.requests) <= limit else failure(402)
        )
        with pytest.raises(hl.RunStopped):
            measure(step, echo_cases(2), model=server.model(), concurrency=1)
    server.answer = said
    server.requests.clear()
    assert measure(step, echo_cases(2), model=server.model()).frame["calls"].tolist() == [5, 5]
    assert len(server.requests) == 3


def test_swallowing_a_provider_s_failure_does_not_make_it_the_model_s(server):
    def careless(inputs, context):
        try:
            return context.model.ask("hi")
        except Exception:
            return "default"

    server.answer = lambda body: failure(500)
    assert hl.compose(measure(hl.Step("s", careless), echo_cases(1), model=server.model())).errors == 1


@pytest.mark.parametrize("damage", ["CREATE TABLE mine (x)", "newer", "garbage"])
def test_a_file_that_is_not_our_store_is_left_alone(server, damage):
    if damage == "garbage":
        Path("s.sqlite").write_text("not a database, " * 20)
    else:
        if damage == "newer":
            measure(STEP, echo_cases(1), model=server.model(), store="s.sqlite")
        with closing(sqlite3.connect("s.sqlite")) as db:
            db.execute("PRAGMA user_version = 99" if damage == "newer" else damage)
    before, sent = Path("s.sqlite").read_bytes(), len(server.requests)
    with pytest.raises(hl.InputError, match="cannot use this file as a store"):
        measure(STEP, echo_cases(2), model=server.model(), store="s.sqlite")
    assert (Path("s.sqlite").read_bytes(), len(server.requests)) == (before, sent)


def test_a_recording_replays_through_the_real_checks(server):
    server.answer = lambda body: "odd \ud800 \u2028 text" if said(body) == "word1" else said(body)
    step = replace(STEP, check=lambda output, inputs: output.startswith("word"), retries=1)
    live = hl.compose(measure(step, echo_cases(4), model=server.model(), blind=True, store="s.sqlite"))
    hl.testing.export_recording("s.sqlite", "r.jsonl")
    server.close()
    assert "127.0.0.1" not in Path("r.jsonl").read_text()
    replayed = hl.compose(measure(step, echo_cases(4), model=hl.testing.Replay("r.jsonl"), blind=True))
    assert replayed.to_dict()["steps"] == live.to_dict()["steps"]
    assert "Replayed: real replies from mock, recorded 20" in str(replayed)
    hl.write_attempts(replayed.attempts, "a.csv")
    assert hl.compose(hl.read_attempts("a.csv")).to_dict() == replayed.to_dict()
    assert hl.report(replayed, "r.html").stat().st_size
    with pytest.raises(hl.InputError, match="no reply for step 's', case 'c4'"):
        measure(step, echo_cases(5), model=hl.testing.Replay("r.jsonl"))


def test_a_recording_of_two_models_needs_a_choice(server):
    server.answer = lambda body: body["model"]
    for name in "ab":
        measure(STEP, echo_cases(1), model=server.model(name), store="s.sqlite")
    hl.testing.export_recording("s.sqlite", "r.jsonl")
    with pytest.raises(hl.InputError, match="several models"):
        measure(STEP, echo_cases(1), model=hl.testing.Replay("r.jsonl"))
    assert (
        measure(STEP, echo_cases(1), model=hl.testing.Replay("r.jsonl", model="b")).frame["output"][0] == "b"
    )
    own = replace(STEP, model=server.model("a"))
    assert measure(own, echo_cases(1), model=hl.testing.Replay("r.jsonl")).frame["output"][0] == "a"
    assert len(server.requests) == 2


@pytest.mark.parametrize("content", ["", '{"format": "harnesslab-recording", "version": 3}', "[1"])
def test_a_bad_recording_is_named(content):
    Path("r.jsonl").write_text(content)
    with pytest.raises(hl.InputError, match=r"r\.jsonl, line 1"):
        hl.testing.Replay("r.jsonl")


def chat(client, text):
    return client.chat.completions.create(model="gpt-4o-mini", messages=[{"role": "user", "content": text}])


@pytest.fixture
def client(server):
    with openai.OpenAI(base_url=server.url, api_key="k", max_retries=0) as own:
        yield own


def test_a_wrapped_client_is_stored_metered_and_replayed(server, client):
    server.answer = lambda body: failure(429) if len(server.requests) == 1 else said(body)
    wrapped = hl.wrap(client).with_options(timeout=30)
    step = hl.Step("s", lambda inputs: chat(wrapped, inputs["text"]).choices[0].message.content)
    for _ in range(2):
        task = hl.compose(measure(step, echo_cases(3), store="s.sqlite", concurrency=1))
        assert (task.correct.value, task.calls.value, len(server.requests)) == (1, 1, 4)
        assert task.cost.value == pytest.approx(0.00015)
    hl.testing.export_recording("s.sqlite", "r.jsonl")
    assert measure(step, echo_cases(3), model=hl.testing.Replay("r.jsonl")).frame["correct"].all()
    assert chat(wrapped, "outside").choices[0].message.content == "outside"
    assert len(server.requests) == 5


def test_a_wrapped_async_client_and_parse(server):
    class Word(BaseModel):
        word: str

    server.answer = lambda body: completion(json.dumps({"word": said(body)}))

    async def ask(inputs):
        async with hl.wrap(openai.AsyncOpenAI(base_url=server.url, api_key="k")) as client:
            messages = [{"role": "user", "content": inputs["text"]}]
            reply = await client.chat.completions.parse(model="m", messages=messages, response_format=Word)
        return reply.choices[0].message.parsed.word

    for run in (ask, lambda inputs: asyncio.run(ask(inputs))):
        for fresh in (True, False):
            assert measure(hl.Step("s", run), echo_cases(2), fresh=fresh).frame["correct"].all()
    assert len(server.requests) == 4


def test_an_unwrapped_client_s_rate_limit_is_still_no_failure(server, client):
    server.answer = lambda body: failure(429) if len(server.requests) < 3 else said(body)
    step = hl.Step("s", lambda inputs: chat(client, inputs["text"]).choices[0].message.content)
    assert measure(step, echo_cases(1)).frame["correct"].tolist() == [True]


def test_a_notebook_picks_one_model_of_a_recording_and_prices_it(server):
    for name in "ab":
        measure(STEP, echo_cases(1), model=server.model(name), store="s.sqlite")
    hl.testing.export_recording("s.sqlite", "recording.jsonl")
    for price, cost in ((None, None), ([1, 10], 0.002)):
        model = lab.pick_model(None, Path("cases.csv"), recorded="b", price=price)
        task = hl.compose(measure(STEP, echo_cases(1), model=model))
        assert (task.origins[0].models, task.cost and task.cost.value) == (("b",), cost)
