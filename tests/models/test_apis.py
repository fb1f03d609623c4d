"""Azure, the Responses API and routers, against a local server."""

from typing import Annotated, Literal

import openai
import pytest
from pydantic import BaseModel, Field

import harnesslab as hl
from responses_api import message, response
from support import Server, completion, echo_cases, failure, measure, said

STEP = hl.Step("s", hl.Prompt("{text}", max_tokens=9))


def test_the_responses_api(server):
    class Word(BaseModel):
        word: str

    server.answer = lambda body: response(
        {"type": "reasoning", "id": "x", "summary": []}, message('{"word": "word0"}')
    )
    step = hl.Step("s", hl.Prompt("{text}", output=Word, parse=lambda one: one.word, max_tokens=9))
    model = server.model("gpt-4o-mini", api="responses", structured_output=True, reasoning_effort="low")
    task = hl.compose(measure(step, echo_cases(1), model=model))
    assert (task.correct.value, task.cost.value, server.paths) == (
        1,
        pytest.approx(0.00015),
        ["/v1/responses"],
    )
    [body] = server.requests
    assert (
        body.keys()
        <= openai.types.responses.response_create_params.ResponseCreateParamsBase.__annotations__.keys()
    )
    assert (body["store"], body["max_output_tokens"], body["reasoning"]) == (False, 9, {"effort": "low"})
    assert body["text"]["format"].keys() == {"type", "name", "strict", "schema"}


@pytest.mark.parametrize(
    ("answer", "flaw"),
    [
        (response(status="incomplete", incomplete_details={"reason": "max_output_tokens"}), "cut off"),
        (response(message("No.", "refusal")), "refused"),
        (response(), "empty"),
        (response(status="failed", error={"code": "server_error", "message": "no"}), None),
        (response(status="queued"), None),
    ],
)
def test_a_flawed_or_failed_response(server, answer, flaw):
    server.answer = lambda body: answer
    row = (
        measure(STEP, echo_cases(1), model=server.model(api="responses")).frame.fillna({"error": ""}).iloc[0]
    )
    assert row["flaw"] == flaw if flaw else "provider failed" in row["error"]


@pytest.mark.parametrize(
    ("options", "path"),
    [
        ({}, "/openai/v1/chat/completions"),
        ({"api_version": "2024-10-21"}, "/openai/deployments/mine/chat/completions?api-version=2024-10-21"),
        (
            {"api_version": "2025-04-01-preview", "api": "responses"},
            "/openai/responses?api-version=2025-04-01-preview",
        ),
    ],
)
def test_azure(server, monkeypatch, options, path):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url.removesuffix("v1"))
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-secret")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-other")
    is_chat = "api" not in options
    server.answer = lambda body: (
        completion("word0") | {"model": "gpt-4o-mini"} if is_chat else response(message("word0"))
    )
    task = hl.compose(measure(STEP, echo_cases(1), model=hl.AzureModel("mine", **options)))
    assert (task.correct.value, task.cost is None, server.paths) == (1, False, [path])
    assert (server.headers[0]["api-key"], "sk-other" in str(server.headers[0])) == ("azure-secret", False)
    if "api_version" in options:
        with openai.AzureOpenAI(api_version=options["api_version"]) as client:
            client.chat.completions.create(model="mine", messages=[]) if is_chat else client.responses.create(
                model="mine"
            )
        assert server.paths[1] == path
    with pytest.raises(hl.InputError, match="no API key"):
        hl.AzureModel("mine", endpoint="http://127.0.0.1:9").prepare()


@pytest.mark.parametrize("kind", ["azure", "openai"])
def test_a_redirect_carries_no_key_to_another_server(server, kind):
    other = Server()
    server.answer = lambda body: (307, {}, {"Location": f"{other.url}/chat/completions"})
    if kind == "azure":
        with pytest.raises(hl.InputError, match="status 307"):
            measure(STEP, echo_cases(1), model=hl.AzureModel("m", endpoint=server.url, api_key="sk-secret"))
    else:
        assert measure(STEP, echo_cases(1), model=server.model(api_key="sk-secret")).frame["correct"].all()
    other.close()
    assert "secret" not in "".join(map(str, other.headers))


@pytest.mark.parametrize(
    ("fault", "sends"),
    [
        (failure(500, headers={"x-should-retry": "false"}), 1),
        (failure(400, headers={"x-should-retry": "true"}), 8),
        (failure(402, headers={"retry-after-ms": 1}), 8),
        (failure(408), 8),
        (failure(409), 8),
        (failure(429, headers={"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}), 8),
        (failure(400, code="content_filter"), 1),
        (failure(400, code=400, type="exceed_context_size_error"), 1),
        (failure(400, "This model's maximum context length is 4096 tokens."), 1),
        ((400, {"code": "context_length_exceeded"}, {}), 1),
        (failure(403, metadata={"flagged_input": "word0"}), 1),
    ],
)
def test_faults_that_cost_one_case_its_verdict(server, fault, sends):
    server.answer = lambda body: fault if said(body) == "word0" else said(body)
    assert hl.compose(measure(STEP, echo_cases(2), model=server.model())).errors == 1
    assert len(server.requests) == 1 + sends


def test_a_router_s_provider_is_named(server):
    server.answer = lambda body: completion("word0") | {"model": "llama", "provider": "Upstream"}
    attempts = measure(STEP, echo_cases(1), model=server.model(provider={"only": ["upstream"]}))
    assert (attempts.frame["model"][0], server.requests[0]["provider"]) == (
        "llama via Upstream",
        {"only": ["upstream"]},
    )


def test_an_omitted_header_and_a_damaged_key(server):
    measure(
        STEP, echo_cases(1), model=server.model(api_key="k", extra_headers={"Authorization": openai.omit})
    )
    assert "Authorization" not in server.headers[0]
    with pytest.raises(hl.InputError, match="Paste it again"):
        measure(STEP, echo_cases(2), model=server.model(api_key="sk-abcdefgh\u200b"))


def test_extra_tokens_are_added_to_a_prompt_s_limit(server):
    measure(STEP, echo_cases(1), model=server.model(extra_tokens=100))
    assert {name: value for name, value in server.requests[0].items() if "tokens" in name} == {
        "max_tokens": 109
    }


class Cat(BaseModel):
    kind: Literal["cat"]


class Dog(BaseModel):
    kind: Literal["dog"]


class Owner(BaseModel):
    pet: Annotated[Cat | Dog, Field(discriminator="kind")]


class Tree(BaseModel):
    children: list["Tree"] = []


@pytest.mark.parametrize("output", [Owner, Tree])
def test_a_strict_schema_is_the_sdk_s(server, output):
    step = hl.Step("s", hl.Prompt("{text}", output=output))
    measure(step, echo_cases(1), model=server.model(structured_output=True))
    sent = server.requests[0]["response_format"]["json_schema"]["schema"]
    assert sent == openai.pydantic_function_tool(output)["function"]["parameters"]
    assert sent["type"] == "object" and "oneOf" not in sent["properties"].get("pet", {})


NESTED, FLAT = {"type": "function", "function": {"name": "f"}}, {"type": "function", "name": "f"}


@pytest.mark.parametrize(
    ("choice", "sent"),
    [
        ("required", "required"),
        (NESTED, FLAT),
        (FLAT, FLAT),
        (
            {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [NESTED]}},
            {"type": "allowed_tools", "mode": "auto", "tools": [FLAT]},
        ),
    ],
)
def test_tool_choice_verbosity_and_files_on_the_responses_api(server, choice, sent):
    server.answer = lambda body: response(message("word0"))
    file = {"filename": "a.pdf", "file_data": "data:application/pdf;base64,JVBERg=="}
    turns = [{"role": "user", "content": [{"type": "file", "file": file}]}]
    step = hl.Step("s", lambda inputs, context: context.model.ask(turns, tools=[NESTED], tool_choice=choice))
    measure(step, echo_cases(1), model=server.model(api="responses", verbosity="low"))
    [body] = server.requests
    assert (body["tool_choice"], body["tools"]) == (sent, [FLAT | {"strict": False}])
    assert (body["text"], "verbosity" in body) == ({"verbosity": "low"}, False)
    assert body["input"][0]["content"] == [{"type": "input_file", **file}]
