"""Rate limits, deadlines, caps and the dry run."""

import asyncio
import random
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st

import harnesslab as hl
from harnesslab.models.base import Reply
from harnesslab.models.transport import BadAnswer
from harnesslab.running.calls.throttle import Throttle
from support import DROP, completion, echo_cases, failure, measure, said

STEP, PRICE = hl.Step("s", hl.Prompt("{text}")), hl.Price(input=2, cached_input=0.5, output=8)


@pytest.mark.slow
def test_a_fifth_of_requests_failing_changes_no_rate(server):
    sends, faults = Counter(), Counter()

    def model(body):
        return random.Random(str(body)).choices([said(body), "word", "?"], [6, 1, 3])[0]

    def stormy(body):
        sends[str(body)] += 1
        rng = random.Random(f"{body} {sends[str(body)]}")
        if rng.random() > 0.2:
            return model(body)
        faults[fault := rng.choice([429, 500, 503, "reset", "stall"])] += 1
        time.sleep(2 * (fault == "stall"))
        return failure(fault) if isinstance(fault, int) else DROP

    step, found = replace(STEP, check=lambda output, inputs: output != "?", retries=1), []
    for server.answer in (model, stormy):
        attempts = measure(
            step, echo_cases(150), model=server.model(price=PRICE, timeout=1), concurrency=32, fresh=True
        )
        found.append(hl.compose(attempts).to_dict())
    assert [found[0][part] for part in ("steps", "task")] == [found[1][part] for part in ("steps", "task")]
    assert (len(faults), found[0]["task"]["errors"]) == (5, 0)


@pytest.mark.slow
def test_concurrency_falls_to_what_the_server_takes(server):
    room = threading.Semaphore(3)

    def answer(body):
        if not room.acquire(blocking=False):
            return failure(429)
        time.sleep(0.01)
        room.release()
        return said(body)

    server.answer = answer
    assert measure(STEP, echo_cases(200), model=server.model(), concurrency=32).frame["correct"].all()
    assert len(server.requests) < 330


def test_concurrency_is_halved_once_for_one_burst_and_recovers():
    async def run():
        throttle, started = Throttle(8), time.monotonic()
        for _ in range(8):
            await throttle.enter(0)
        for _ in range(8):
            throttle.failed(BadAnswer("", 429), started)
            throttle.leave()
        halved = throttle.allowed
        for _ in range(30):
            throttle.answered(Reply("", "m"), 0)
        return halved, throttle.allowed

    assert asyncio.run(run()) == (4, 8)


def arrivals(server, answer=said):
    times = []
    server.answer = lambda body: (times.append(time.monotonic()), answer(body))[1]
    return times


@pytest.mark.slow
def test_retry_after_holds_back_every_case(server):
    # A process's first call loads the SDK, which can take until the second is due.
    measure(STEP, echo_cases(1), model=server.model(), store="first.sqlite")
    times = arrivals(
        server, lambda body: failure(429, headers={"Retry-After": 1}) if len(times) == 1 else said(body)
    )
    measure(STEP, echo_cases(3), model=server.model(requests_per_minute=120), concurrency=3)
    assert min(times[1:]) - times[0] >= 1


@pytest.mark.parametrize("limit", [{"requests_per_minute": 600}, {"tokens_per_minute": 660_000}])
def test_the_user_s_pace_is_kept(server, limit):
    started, times = time.monotonic(), arrivals(server)
    measure(STEP, echo_cases(5), model=server.model(**limit), concurrency=1)
    assert all(at - started >= 0.1 * n for n, (_, at) in enumerate(pairwise(times), start=1))


@pytest.mark.slow
def test_a_call_has_a_deadline_over_all_its_sends(server, capsys):
    server.answer = lambda body: (time.sleep(2), said(body))[1]
    frame = hl.measure(STEP, echo_cases(1), model=server.model(timeout=0.2, deadline=0.5)).frame
    assert "deadline of 0.5 s" in frame["error"][0]
    assert len(server.requests) <= 3
    assert "timed out, at an unknown cost" in capsys.readouterr().err


@pytest.mark.slow
def test_a_send_that_timed_out_counts_against_the_cap(server):
    server.answer = lambda body: (time.sleep(2 * (len(server.requests) == 2)), said(body))[1]
    model = server.model(price=PRICE, timeout=1)
    assert measure(STEP, echo_cases(9), model=model, max_cost=0.0065, concurrency=1).partial
    assert len(server.requests) == 4


def test_max_calls_counts_calls_in_flight_and_needs_no_price(server):
    judged = replace(STEP, grade=hl.graders.Judge("yes {output}"))
    server.answer = lambda body: said(body).replace("yes", "yes,")
    first = measure(judged, echo_cases(40), model=server.model(), max_calls=25, concurrency=4)
    assert (len(server.requests), first.partial) == (25, True)
    assert not measure(judged, echo_cases(40), model=server.model(), max_calls=55).partial
    assert len(server.requests) == 80


def test_a_partial_run_is_a_fair_sample_of_a_sorted_file(server):
    server.answer = lambda body: said(body) if int(said(body)[4:]) < 100 else "wrong"
    attempts = measure(STEP, echo_cases(200), model=server.model(), max_calls=60)
    assert hl.compose(attempts).correct.low < 0.5 < hl.compose(attempts).correct.high


def test_a_dry_run_calls_nothing_and_brackets_the_real_one(server):
    def never(inputs):
        raise SystemError

    ask = hl.Step("ask", hl.Prompt("{item}", max_tokens=50), each="words", votes=3, retries=1)
    cases = [
        hl.Case(n, {"words": ["a" * 400, "b" * 400]}, {"ask": ["a" * 80] * 2, "own": 1}) for n in range(5)
    ]
    model = server.model(price=PRICE)
    estimate = hl.plan.dry_run(hl.Pipeline([ask, hl.Step("own", never)]), cases, model=model, repeats=2)
    assert (estimate.calls, estimate.unknown, server.requests) == ((60, 120), ["own"], [])
    assert not Path(".harnesslab").exists()
    server.answer = lambda body: completion("a", usage={"prompt_tokens": 105, "completion_tokens": 25})
    assert (
        estimate.cost[0] < measure(ask, cases, model=model, repeats=2).frame["cost"].sum() < estimate.cost[1]
    )
    again = hl.plan.dry_run(ask, cases, model=server.model(), repeats=3)
    assert repr(again) == "Dry run: 30 to 120 new calls, of unknown cost. 60 replies are stored already."


@given(
    st.sampled_from(["gpt-4o-mini", "claude-sonnet-4-5", "gemini-2.5-pro", "gpt-5.4"]),
    st.sampled_from([0, 1, 900, 200_000, 200_001, 272_000, 272_001, 900_000]),
    st.integers(0, 10),
    st.integers(0, 5000),
    st.sampled_from([None, "flex", "priority"]),
)
def test_costs_are_those_of_genai_prices(name, tokens, tenths, output, tier):
    cached, kept = tokens * tenths // 20, tokens // 4
    usage = genai_prices.Usage(
        input_tokens=tokens, cache_read_tokens=cached, cache_write_tokens=kept, output_tokens=output
    )
    listed = genai_prices.calc_price(usage, name, price_context=tier and {"service_tier": tier})
    reply = Reply("", name, None, tokens, cached, kept, output, tier)
    model = hl.OpenAIModel(name, base_url="http://127.0.0.1:9/v1")
    assert model.priced(reply).cost == pytest.approx(float(listed.total_price), abs=1e-12)


@pytest.mark.parametrize("gives_up", ["the transport", "the step"])
@pytest.mark.slow
def test_sends_that_get_no_answer_cannot_pass_the_cap(server, gives_up):
    async def impatient(inputs, context):
        with suppress(TimeoutError):
            return await asyncio.wait_for(
                context.model.ask_async(inputs["text"]), 0.2 if server.requests else 60
            )

    server.answer = lambda body: (time.sleep(2 * (len(server.requests) > 1)), said(body))[1]
    step, timeout = (STEP, 0.5) if gives_up == "the transport" else (hl.Step("s", impatient), 60)
    model = server.model(price=PRICE, timeout=timeout)
    frame = measure(step, echo_cases(9), model=model, max_cost=0.005, concurrency=1).frame
    assert (len(server.requests) <= 3, frame["partial"].all(), frame["cost"].count()) == (True, True, 1)


@pytest.mark.slow
def test_the_strictest_pace_of_one_model_counts(server):
    started, paced = time.monotonic(), server.model(requests_per_minute=300)
    both = hl.Pipeline([replace(STEP, name="a"), replace(STEP, name="b", model=paced)])
    measure(both, echo_cases(3), model=server.model(), end_to_end=True)
    assert time.monotonic() - started >= 0.4


def test_a_dry_run_needs_the_model():
    with pytest.raises(hl.InputError, match="none was given"):
        hl.plan.dry_run(STEP, echo_cases(1))


def test_a_dry_run_of_a_model_that_is_not_live_says_so():
    estimate = hl.plan.dry_run(STEP, echo_cases(1), model=hl.testing.SimulatedModel(0.9))
    assert (estimate.calls, "no live model" in str(estimate)) == ((0, 0), True)


@pytest.mark.parametrize("name", ["max_tokens", "max_completion_tokens", "max_output_tokens"])
def test_the_pace_counts_a_reply_s_limit_under_any_name(server, name):
    throttle, model = Throttle(1), server.model(tokens_per_minute=1000, **{name: 500})
    throttle.obey(model.limits)
    request = {"messages": [{"role": "user", "content": "x" * 40}]}
    assert [throttle.tokens_of(model, one) for one in (request, request | {"max_tokens": 7})] == [514, 21]
