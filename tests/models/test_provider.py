"""The real SDK against a local server that misbehaves."""

import threading
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from pydantic import BaseModel

import harnesslab as hl
from harnesslab import lab
from harnesslab.models.base import Reply
from support import DROP, completion, echo_cases, failure, measure, said

STEP = hl.Step("s", hl.Prompt("{text}"))
PRICE = hl.Price(input=2, cached_input=0.5, output=8)
FAULTS = {
    "rate limit": failure(429, headers={"retry-after-ms": 1}),
    "server error": failure(503),
    "dropped": DROP,
    "error in a 200": {"error": {"code": 502, "message": "upstream"}},
    "proxy page": (200, b"<html>wait</html>", {"Content-Type": "text/html"}),
    "broken JSON": (200, b'{"choices": [', {}),
    "no choices": {"choices": []},
    "failed mid-reply": completion("wor", finish="error"),
}


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_a_provider_s_fault_is_not_the_model_s(server, fault):
    sends = Counter()

    def answer(body):
        sends[said(body)] += 1
        return fault if said(body) in ("word1", "word2") and sends[said(body)] < 3 else said(body)

    server.answer = answer
    task = hl.compose(measure(STEP, echo_cases(10), model=server.model()))
    assert (task.correct.value, task.calls.value, task.errors, len(server.requests)) == (1, 1, 0, 14)


@pytest.mark.slow
def test_after_eight_sends_it_is_an_error_and_a_rerun_fills_it(server):
    server.answer = lambda body: failure(500) if said(body) == "word0" else said(body)
    task = hl.compose(measure(STEP, echo_cases(3), model=server.model(price=PRICE)))
    assert (task.errors, task["s"].accuracy.total, len(server.requests)) == (1, 2, 10)
    # The failed call has no cost of its own, and counts as the others do, not as zero.
    assert task.attempts.frame["cost"].isna().sum() == 1
    assert task.cost.value == pytest.approx((200 * 2 + 800 * 0.5 + 100 * 8) / 1e6)
    server.answer = said
    assert hl.compose(measure(STEP, echo_cases(3), model=server.model())).errors == 0
    assert len(server.requests) == 11


@pytest.mark.slow
def test_a_stalled_reply_is_sent_again(server):
    server.answer = lambda body: (time.sleep(3 * (len(server.requests) == 1)), said(body))[1]
    assert measure(STEP, echo_cases(1), model=server.model(timeout=1)).frame["correct"].all()
    assert len(server.requests) >= 2


@pytest.mark.parametrize(
    ("fault", "kind", "message"),
    [
        (failure(429, headers={"Retry-After": 86400}), hl.RunStopped, "86,400 s"),
        (failure(429, code="insufficient_quota"), hl.RunStopped, "quota is spent"),
        (failure(402), hl.RunStopped, "quota is spent"),
        ({"error": {"code": 402, "message": "no credit"}}, hl.RunStopped, "quota is spent"),
        (failure(401, "bad key sk-secret"), hl.InputError, r"refused the key.*bad key \[key\]"),
        (failure(400, "temperature is not supported"), hl.InputError, "temperature is not supported"),
        (failure(404, "no such model"), hl.InputError, "no such model"),
    ],
)
def test_a_lasting_fault_stops_at_once_and_can_be_resumed(server, fault, kind, message):
    server.answer = lambda body: said(body) if len(server.requests) < 3 else fault
    model = server.model(api_key="sk-secret")
    with pytest.raises(kind, match=message):
        measure(STEP, echo_cases(5), model=model, concurrency=1)
    assert len(server.requests) == 3
    server.answer = said
    assert measure(STEP, echo_cases(5), model=model).frame["reused"].sum() == 2


def test_one_overlong_case_does_not_stop_the_others(server):
    server.answer = lambda body: (
        failure(400, code="context_length_exceeded") if said(body) == "word0" else said(body)
    )
    assert hl.compose(measure(STEP, echo_cases(3), model=server.model())).errors == 1


def test_a_server_that_is_down_and_a_missing_key(server):
    server.close()
    with pytest.raises(hl.InputError, match=f"Cannot connect to {server.url}"):
        measure(STEP, echo_cases(20), model=server.model())
    with pytest.raises(hl.InputError, match="set OPENAI_API_KEY"):
        hl.OpenAIModel("gpt-4o-mini").prepare()


def test_only_what_the_user_set_is_sent(server):
    measure(STEP, echo_cases(1), model=server.model(top_p=0.5, temperature=None))
    assert server.requests == [
        {"model": "mock", "top_p": 0.5, "messages": [{"role": "user", "content": "word0"}]}
    ]


def test_a_schema_is_sent_only_on_request_and_in_strict_form(server):
    class Team(BaseModel):
        name: str
        default: int | None = None

    step = hl.Step("s", hl.Prompt("{text}", output=Team, max_tokens=9))
    measure(step, echo_cases(1), model=server.model())
    measure(step, echo_cases(1), model=server.model(structured_output=True, max_completion_tokens=99))
    plain, strict = server.requests
    assert plain.keys() == {"model", "messages", "max_tokens"}
    assert (strict["max_completion_tokens"], "max_tokens" in strict) == (9, False)
    schema = strict["response_format"]["json_schema"]["schema"]
    assert (schema["required"], schema["additionalProperties"]) == (["name", "default"], False)
    assert "default" not in schema["properties"]["default"]


@pytest.mark.parametrize(
    ("answer", "flaw"),
    [
        (completion(None, "length"), "cut off"),
        (completion("word0", "length"), "cut off"),
        (completion(None, refusal="No."), "refused"),
        (completion(""), "empty"),
    ],
)
def test_a_flawed_reply_is_wrong_and_still_billed(server, answer, flaw):
    server.answer = lambda body: answer
    attempts = measure(STEP, echo_cases(1), model=server.model(price=PRICE))
    assert attempts.frame[["correct", "reason", "cost"]].iloc[0].tolist() == [
        False,
        flaw,
        pytest.approx(0.0016),
    ]


def test_list_prices_and_unknown_costs(server):
    listed = hl.compose(measure(STEP, echo_cases(1), model=server.model("gpt-4o-mini")))
    assert listed.cost.value == pytest.approx((200 * 0.15 + 800 * 0.075 + 100 * 0.6) / 1e6)
    assert hl.compose(measure(STEP, echo_cases(1), model=server.model("unheard-of"))).cost is None
    server.answer = lambda body: completion(said(body), usage=None)
    unmetered = hl.compose(measure(STEP, echo_cases(1), model=server.model(price=PRICE)))
    assert (unmetered.correct.value, unmetered.cost) == (1, None)
    assert (
        server.model("gpt-4o-mini")
        .priced(Reply("", "x", input_tokens=1, cached_tokens=5, output_tokens=1))
        .cost
        is None
    )


def test_max_cost_counts_calls_in_flight_and_the_run_resumes(server):
    model = server.model(price=PRICE)
    partial = measure(STEP, echo_cases(40), model=model, max_cost=0.0165, concurrency=16)
    assert (len(server.requests), partial.partial) == (10, True)
    assert "Partial run" in str(hl.compose(partial))
    assert not measure(STEP, echo_cases(40), model=model).partial
    assert len(server.requests) == 40


def test_measurements_that_share_an_allowance_stay_under_it_together(server):
    options = {"model": server.model(price=PRICE), "max_cost": lab.Allowance(0.0165), "fresh": True}
    assert not measure(STEP, echo_cases(6), **options).partial
    assert measure(STEP, echo_cases(6), **options).partial
    with pytest.raises(hl.RunStopped, match=r"max_cost of \$0.0165 is reached"):
        measure(STEP, echo_cases(6), **options)
    assert len(server.requests) == 10
    assert not measure(STEP, echo_cases(6), **options | {"fresh": False}).partial


def test_a_partial_run_ends_before_its_first_unfinished_case(server):
    """Quick cases that come later must not stand in for a slow one that is failing."""
    order, spent = [], threading.Event()
    measure(hl.Step("s", lambda inputs: order.append(inputs["text"])), echo_cases(40), concurrency=1)
    server.answer = lambda body: (len(server.requests) == 10 and spent.set(), said(body))[1]
    step = replace(STEP, check=lambda output, inputs: output != order[2] or not spent.wait(30), retries=1)
    model = server.model(price=PRICE)
    frame = measure(step, echo_cases(40), model=model, max_cost=0.0165, concurrency=2).frame
    assert (set(frame["output"]), len(server.requests)) == (set(order[:2]), 10)


def test_a_cap_that_cannot_be_enforced_is_refused(server):
    with pytest.raises(hl.InputError, match="no price is known for mock"):
        measure(STEP, echo_cases(9), model=server.model(), max_cost=1)
    server.answer = lambda body: completion("x", usage=None)
    with pytest.raises(hl.InputError, match="reports no usage"):
        measure(STEP, echo_cases(9), model=server.model(price=PRICE), max_cost=1)
    assert len(server.requests) == 1


def test_a_key_goes_only_to_its_own_server_and_is_never_saved(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    monkeypatch.setenv("OPENAI_ORG_ID", "org-secret")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: secret\nAuthorization: Bearer secret")
    measure(STEP, echo_cases(1), model=server.model())
    assert "secret" not in str(server.headers[0])
    monkeypatch.delenv("OPENAI_CUSTOM_HEADERS")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    measure(STEP, echo_cases(1), model=hl.OpenAIModel("other", extra_headers={"X-Key": "secret"}))
    assert server.headers[1]["Authorization"] == "Bearer sk-secret"
    assert b"secret" not in Path(".harnesslab/store.sqlite").read_bytes()
