"""Anthropic, Gemini and Bedrock through their real SDKs, against a local server."""

import base64
import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import native_apis
import pytest
from pydantic import BaseModel

import harnesslab as hl
from harnesslab import lab
from harnesslab.tools import ToolLoop
from shortcuts import KEY, files_with, save_everything
from support import DROP, Server, echo_cases, failure, measure

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Model .* is deprecated by its provider")]

STEP = hl.Step("s", hl.Prompt("{text}", max_tokens=9))
# The name, the variables of its address and key, and dollars a million fresh, cached and output tokens.
PROVIDERS = {
    "anthropic": ("claude-haiku-4-5", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", (1, 0.1, 5)),
    "google": ("gemini-2.5-flash", "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY", (0.3, 0.03, 2.5)),
    "bedrock": (
        "us.anthropic.claude-haiku-4-5-20251001-v1:0",
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
        "AWS_BEARER_TOKEN_BEDROCK",
        (1.1, 0.11, 5.5),
    ),
}


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    for name in [
        name for name in os.environ if name.startswith(("ANTHROPIC_", "GOOGLE_", "GEMINI_", "AWS_"))
    ]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_REGION", "us-east-1")


def provider_at(server, prefix):
    name, url_variable, key_variable, rates = PROVIDERS[prefix]
    name, url, reply = f"{prefix}:{name}", server.url.removesuffix("/v1"), getattr(native_apis, prefix)
    server.answer = lambda body: reply("word0")

    def model(**options):
        return hl.ProviderModel(name, base_url=url, **options)

    return SimpleNamespace(**locals())


@pytest.fixture(params=PROVIDERS)
def provider(request, server):
    return provider_at(server, request.param)


def in_turn(server, *answers):
    server.answer = lambda body: answers[len(server.requests) - 1]


def test_a_prompt_with_its_retry_is_priced_stored_and_replayed(server, provider):
    in_turn(server, provider.reply("WRONG"), provider.reply("word0"))
    prompt = hl.Prompt("{text}", system="SYSTEM", examples=[("QUESTION", "ANSWER")], max_tokens=77)
    step = hl.Step(
        "s", prompt, check=lambda output, inputs: hl.Verdict(output.islower(), "REASON"), retries=1
    )
    model = provider.model(temperature=0.25, extra_tokens=100, stop="STOP", api_key=KEY)
    attempts = measure(step, echo_cases(1), model=model)
    fresh, cached, output = provider.rates
    assert attempts.frame[["correct", "input_tokens", "output_tokens", "cost"]].iloc[1].tolist() == [
        True,
        1000,
        100,
        pytest.approx((200 * fresh + 800 * cached + 100 * output) / 1e6),
    ]
    sent = server.requests[1]
    turns = json.dumps(sent.get("messages") or sent["contents"])
    places = [turns.index(words) for words in ("QUESTION", "ANSWER", "word0", "WRONG", "REASON")]
    assert places == sorted(places) and "SYSTEM" in str(sent.get("system") or sent["systemInstruction"])
    assert all(part in json.dumps(sent) for part in (": 177", ": 0.25", '["STOP"]'))
    save_everything(attempts)
    assert KEY in str(server.headers[0]) and files_with(KEY) == []
    hl.testing.export_recording(".harnesslab/store.sqlite", "r.jsonl")
    for again in (model, hl.testing.Replay("r.jsonl", model=provider.name)):
        frame = measure(step, echo_cases(1), model=again).frame
        assert (frame["cost"].tolist(), len(server.requests)) == (attempts.frame["cost"].tolist(), 2)


def test_a_schema_is_enforced_only_on_request(server, provider):
    class Word(BaseModel):
        word: str

    server.answer = lambda body: provider.reply('{"word": "word0"}')
    prompt = hl.Prompt("{text}", output=Word, examples=[("a", "b")], parse=lambda one: one.word, max_tokens=9)
    for is_structured in (False, True):
        model = provider.model(structured_output=is_structured)
        assert measure(hl.Step("s", prompt), echo_cases(1), model=model).frame["correct"].all(skipna=False)
    assert ["properties" in str(body) for body in server.requests] == [False, True]


def test_a_tool_loop_sends_the_signed_thought_back(server, provider):
    def add(a: int, b: int) -> int:
        """Adds up."""
        return a + b

    in_turn(server, provider.reply("I will add.", call={"a": 4000, "b": 321}), provider.reply("Done."))
    step = hl.Step("s", ToolLoop(hl.Prompt("Go.", max_tokens=9), [add]))
    for _ in range(2):
        trace = hl.run(step, {}, model=provider.model(), id="t", workspace="w").outputs["s"]
        assert (trace.results("add"), trace.answer) == ([4321], "Done.")
    first, last = map(json.dumps, server.requests)
    assert "Adds up." in first and "4321" in last and native_apis.SIGNATURE in last


def test_an_image_and_a_pdf(server, provider):
    image, pdf = (base64.b64encode(data).decode() for data in (b"\x89PNG\r\n\x1a\n!", b"%PDF-1.4 "))
    parts = [
        {"type": "text", "text": "Look."},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{image}"}},
        {"type": "file", "file": {"filename": "a.pdf", "file_data": f"data:application/pdf;base64,{pdf}"}},
    ]
    step = hl.Step("s", lambda inputs, context: context.model.ask([{"role": "user", "content": parts}]))
    assert measure(step, echo_cases(1), model=provider.model(max_tokens=9)).frame["correct"].all(skipna=False)
    sent = json.dumps(server.requests[0])
    assert all(part in sent for part in (f'"{image}"', f'"{pdf}"', 'png"', 'pdf"'))


def test_flawed_replies_are_wrong_and_billed(server, provider):
    flaws = {"length": "cut off", "refused": "refused", "stop": "empty"}
    flaws |= {
        "google": {"MALFORMED_FUNCTION_CALL": "malformed"},
        "bedrock": {"malformed_tool_use": "malformed"},
    }.get(provider.prefix, {})
    in_turn(server, *(provider.reply(end=end) for end in flaws))
    frame = measure(STEP, echo_cases(len(flaws)), model=provider.model(), concurrency=1).frame
    assert (sorted(frame["flaw"]), frame["correct"].any()) == (sorted(flaws.values()), False)
    assert (frame["cost"] > 0).all()


def test_only_our_own_resends_are_made(server, provider):
    in_turn(server, failure(429), DROP, (200, b"<html>", {}), provider.reply("word0"))
    frame = measure(STEP, echo_cases(1), model=provider.model()).frame
    assert (frame["correct"][0], frame["calls"][0], len(server.requests)) == (True, 1, 4)
    server.answer = lambda body: failure(503)
    frame = measure(STEP, echo_cases(1), model=provider.model(), fresh=True).frame
    assert ("status 503 after 8 sends" in frame["error"][0], len(server.requests)) == (True, 12)
    server.answer = lambda body: {}
    assert (
        "provider failed"
        in measure(STEP, echo_cases(1), model=provider.model(), fresh=True).frame["error"][0]
    )
    server.answer = lambda body: (401, {"message": f"bad {KEY}", "error": {"message": f"bad {KEY}"}}, {})
    with pytest.raises(hl.InputError, match=r"refused the key.*bad \[key\]"):
        measure(STEP, echo_cases(1), model=provider.model(api_key=KEY), fresh=True)
    server.close()
    with pytest.raises(hl.InputError, match="Cannot connect"):
        measure(STEP, echo_cases(1), model=provider.model(), fresh=True)


def test_the_environment_s_key_goes_only_to_the_environment_s_server(server, provider, monkeypatch):
    for name in (provider.key_variable, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, f"ambient-{name}")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Team: ambient")
    measure(STEP, echo_cases(1), model=provider.model(default_headers={"X-Own": "mine"}))
    assert "ambient" not in str(server.headers[0]) and server.headers[0]["X-Own"] == "mine"
    monkeypatch.setenv(provider.url_variable, provider.url)
    assert measure(STEP, echo_cases(1), model=provider.name).frame["correct"].all(skipna=False)
    assert f"ambient-{provider.key_variable}" in str(server.headers[1])


def test_a_redirect_is_not_followed(server, provider):
    other = Server()
    server.answer = lambda body: (307, {}, {"Location": other.url})
    with suppress(hl.InputError):
        measure(STEP, echo_cases(1), model=provider.model(api_key=KEY))
    other.close()
    assert server.requests and other.requests == []


def test_bedrock_signs_with_the_keys_that_it_is_given(server, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "ambient-token")
    keys = {"aws_access_key_id": "AKIDEXAMPLE", "aws_secret_access_key": KEY, "region_name": "eu-west-1"}
    save_everything(measure(STEP, echo_cases(1), model=provider_at(server, "bedrock").model(**keys)))
    assert server.headers[0]["Authorization"].startswith("AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/")
    assert "/eu-west-1/" in server.headers[0]["Authorization"] and files_with(KEY) == []


def test_anthropic_s_reply_with_no_limit_is_streamed_and_may_break_off(server):
    model, events = provider_at(server, "anthropic").model(), native_apis.anthropic_stream("word0")
    streams = ((200, b"".join(part), {"Content-Type": "text/event-stream"}) for part in (events[:3], events))
    in_turn(server, *streams)
    row = measure(hl.Step("s", hl.Prompt("{text}")), echo_cases(1), model=model).frame.iloc[0]
    assert (row["correct"], row["output_tokens"], len(server.requests)) == (True, 100, 2)


def test_gemini_s_blocked_input_and_missing_usage(server):
    model = provider_at(server, "google").model()
    in_turn(
        server,
        {"promptFeedback": {"blockReason": "SAFETY"}},
        native_apis.google("word0") | {"usageMetadata": None},
    )
    assert "filter blocked the input" in measure(STEP, echo_cases(1), model=model).frame["error"][0]
    assert hl.compose(measure(STEP, echo_cases(1), model=model)).cost is None


def test_a_pydantic_ai_model_keeps_its_settings_and_loses_its_resends(server):
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    access = AnthropicProvider(api_key=KEY, base_url=provider_at(server, "anthropic").url)
    model = hl.ProviderModel(AnthropicModel("claude-haiku-4-5", provider=access, settings={"top_k": 3}))
    assert model.settings == {"model": "anthropic:claude-haiku-4-5", "top_k": 3}
    assert measure(STEP, echo_cases(1), model=model).frame["correct"].all(skipna=False)
    server.answer = lambda body: failure(503)
    measure(STEP, echo_cases(1), model=model, fresh=True)
    assert (server.requests[0]["top_k"], len(server.requests)) == (3, 9)


def test_what_cannot_work_is_refused_before_any_call(server, monkeypatch):
    import boto3
    from pydantic_ai.models.bedrock import BedrockConverseModel
    from pydantic_ai.models.test import TestModel
    from pydantic_ai.providers.bedrock import BedrockProvider

    anthropic = provider_at(server, "anthropic")
    keys = {"aws_access_key_id": "none", "aws_secret_access_key": "none", "region_name": "us-east-1"}
    client = boto3.client("bedrock-runtime", endpoint_url=anthropic.url, **keys)
    resending = BedrockConverseModel("amazon.nova-lite-v1:0", provider=BedrockProvider(bedrock_client=client))
    monkeypatch.delenv("AWS_REGION")
    for make, message in [
        (lambda: anthropic.model(temprature=0), "no setting temprature"),
        (lambda: anthropic.model(seed=1), "no setting seed"),
        (
            lambda: hl.ProviderModel("anthropic:claude-opus-4-7", base_url=anthropic.url, top_p=1),
            "no setting top_p",
        ),
        (lambda: anthropic.model(max_retries=3), "max_retries"),
        (lambda: hl.ProviderModel("claude"), "anthropic:NAME"),
        (lambda: hl.ProviderModel("gemini:x").prepare(), "set GOOGLE_API_KEY"),
        (lambda: hl.ProviderModel("bedrock:x"), "region_name="),
        (lambda: hl.ProviderModel(TestModel()), "no one address"),
        (lambda: hl.ProviderModel(resending), "total_max_attempts"),
    ]:
        with pytest.raises(hl.InputError, match=message):
            measure(STEP, echo_cases(1), model=make())
    monkeypatch.setitem(sys.modules, "pydantic_ai", None)
    with pytest.raises(hl.InputError, match=r'pip install "harnesslab-reliability\[providers\]"'):
        measure(STEP, echo_cases(1), model=anthropic.model())
    assert server.requests == []


def test_a_name_picks_the_provider(server, monkeypatch):
    def picked(name):
        model = lab.pick_model(name, Path("cases.csv"), base_url=server.url)
        return type(model).__name__, model.settings["model"]

    assert picked("llama3:8b") == picked("openai:llama3:8b") == ("OpenAIModel", "llama3:8b")
    assert picked("gemini:g") == picked("google-gla:g") == ("ProviderModel", "google:g")
    assert picked("bedrock:a.b:0") == ("ProviderModel", "bedrock:a.b:0")
    anthropic = provider_at(server, "anthropic")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", anthropic.url)
    assert hl.plan.dry_run(STEP, echo_cases(3), model=anthropic.name).cost[1] > 0
    step = hl.Step("s", STEP.run, model=anthropic.name)
    assert hl.run(step, {"text": "hi"}).outputs == {"s": "word0"}
