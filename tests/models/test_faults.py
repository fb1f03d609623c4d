"""Each provider's errors mean the same through its own SDK, through a framework, and as a raw response."""

import asyncio
import json
import os
import ssl
import subprocess
from functools import cache, partial

import httpx2
import pytest
from pydantic import BaseModel

import harnesslab as hl
from harnesslab.models.served import models_mistake, read_body
from harnesslab.models.transport import NoAnswer, asked_wait, deliver
from support import Server, completion, echo_cases, failure, measure

STEP = hl.Step("s", hl.Prompt("{text}"))
HI = [{"role": "user", "content": "hi"}]
AGAIN, ONE_CASE, STOP, REFUSED, MISTAKE = "sent again", "one case", "stopped", "refused", "the step's own"


def anthropic_error(status, kind, message):
    return status, {"type": "error", "error": {"type": kind, "message": message}}, {}


def gemini_error(status, kind, message, *details):
    return status, {"error": {"code": status, "message": message, "status": kind, "details": details}}, {}


def bedrock_error(status, kind, message):
    return status, {"message": message}, {"x-amzn-ErrorType": f"{kind}:namespace"}


def gemini_quota(name, delay="0s"):
    message = "You exceeded your current quota, please check your plan and billing details."
    details = {"violations": [{"quotaId": name}]}, {"retryDelay": delay}
    return gemini_error(429, "RESOURCE_EXHAUSTED", message, *details)


TOOL_USE_FAILED = failure(400, "Failed to call a function.", code="tool_use_failed", failed_generation="<f=x")
UPSTREAM = json.dumps({"error": {"message": "prompt is too long: 9 tokens > 8 maximum"}})
FAULTS = {
    "openai": [
        (failure(429, "Rate limit reached", code="rate_limit_exceeded"), AGAIN),
        (failure(429, "You exceeded your current quota.", code="insufficient_quota"), STOP),
        (failure(401, "Incorrect API key provided", code="invalid_api_key"), REFUSED),
        (failure(400, "Unsupported value: 'temperature'"), REFUSED),
        (failure(400, "Invalid prompt.", code="invalid_prompt"), ONE_CASE),
        (failure(400, "Provider returned error", code=400, metadata={"raw": UPSTREAM}), ONE_CASE),
        (failure(400, "You uploaded an unsupported image.", code="image_parse_error"), ONE_CASE),
        (TOOL_USE_FAILED, MISTAKE),
    ],
    "anthropic": [
        (anthropic_error(529, "overloaded_error", "Overloaded"), AGAIN),
        (anthropic_error(400, "invalid_request_error", "prompt is too long: 9 tokens > 8 maximum"), ONE_CASE),
        (anthropic_error(413, "request_too_large", "Request exceeds the maximum size"), ONE_CASE),
        (anthropic_error(400, "invalid_request_error", "Your credit balance is too low."), STOP),
        (anthropic_error(401, "authentication_error", "invalid x-api-key"), REFUSED),
    ],
    "gemini": [
        (gemini_quota("GenerateRequestsPerMinutePerProjectPerModel"), AGAIN),
        (gemini_quota("GenerateRequestsPerDayPerProjectPerModel"), STOP),
        (gemini_error(400, "INVALID_ARGUMENT", "API key not valid.", {"reason": "API_KEY_INVALID"}), REFUSED),
        (gemini_error(400, "INVALID_ARGUMENT", "The input exceeds the maximum number of tokens."), ONE_CASE),
        (gemini_error(404, "NOT_FOUND", "models/x is not found"), REFUSED),
    ],
    "bedrock": [
        (bedrock_error(429, "ThrottlingException", "Too many tokens, please wait."), AGAIN),
        (
            bedrock_error(
                403, "ExpiredTokenException", "The security token included in the request is expired"
            ),
            REFUSED,
        ),
        (bedrock_error(400, "ValidationException", "Input is too long for requested model."), ONE_CASE),
        (bedrock_error(400, "ValidationException", "The provided model identifier is invalid."), REFUSED),
        (
            bedrock_error(424, "ModelErrorException", "Model produced invalid sequence as part of ToolUse."),
            MISTAKE,
        ),
    ],
}


def outcome(call):
    """What `deliver` makes of a call that always fails."""
    sends = []

    async def send():
        sends.append(1)
        await asyncio.to_thread(call)

    with pytest.raises(Exception) as raised:
        asyncio.run(deliver(send, sends=2))
    kinds = {NoAnswer: AGAIN if len(sends) == 2 else ONE_CASE, hl.RunStopped: STOP, hl.InputError: REFUSED}
    return kinds.get(raised.type, MISTAKE)


def raw(url):
    with httpx2.Client(verify=False) as client:
        read_body(client.post(url, json={}))


def openai_sdk(url, through=lambda client: client.chat.completions.create):
    import openai

    with openai.OpenAI(base_url=url, api_key="none", max_retries=0) as client:
        through(client)(model="m", messages=HI)


def through_instructor(url):
    import instructor

    class Word(BaseModel):
        word: str

    openai_sdk(
        url, lambda client: partial(instructor.from_openai(client).create, response_model=Word, max_retries=0)
    )


def through_langchain(url):
    from langchain_openai import ChatOpenAI

    ChatOpenAI(model="m", base_url=url, api_key="none", max_retries=0).invoke("hi")


def anthropic_sdk(url):
    import anthropic

    with anthropic.Anthropic(base_url=url, api_key="none", max_retries=0) as client:
        client.messages.create(model="m", messages=HI, max_tokens=9)


def gemini_sdk(url):
    from google import genai

    with genai.Client(api_key="none", http_options={"base_url": url}) as client:
        client.models.generate_content(model="m", contents="hi")


@cache
def aws(service, url):
    import boto3
    from botocore.config import Config

    keys = {"aws_access_key_id": "none", "aws_secret_access_key": "none", "region_name": "us-east-1"}
    return boto3.client(service, endpoint_url=url, config=Config(retries={"total_max_attempts": 1}), **keys)


def bedrock_sdk(url):
    aws("bedrock-runtime", url).converse(
        modelId="m", messages=[{"role": "user", "content": [{"text": "hi"}]}]
    )


def through_litellm(model, url, **options):
    import litellm

    litellm.completion(
        model=model, messages=HI, api_base=url, max_retries=0, **options or {"api_key": "none"}
    )


def through_pydantic_ai(url):
    import openai
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    async def run():
        async with openai.AsyncOpenAI(base_url=url, api_key="none", max_retries=0) as client:
            await Agent(OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client))).run("hi")

    asyncio.run(run())


AWS_KEYS = {"aws_access_key_id": "none", "aws_secret_access_key": "none", "aws_region_name": "us-east-1"}
CLIENTS = {
    "openai": ("openai", openai_sdk),
    "instructor": ("openai", through_instructor),
    "langchain": ("openai", through_langchain),
    "pydantic-ai": ("openai", through_pydantic_ai),
    "anthropic": ("anthropic", anthropic_sdk),
    "gemini": ("gemini", gemini_sdk),
    "boto3": ("bedrock", bedrock_sdk),
    "litellm-openai": ("openai", partial(through_litellm, "openai/m")),
    "litellm-anthropic": ("anthropic", partial(through_litellm, "anthropic/m")),
    "litellm-gemini": ("gemini", partial(through_litellm, "gemini/m")),
    "litellm-bedrock": ("bedrock", partial(through_litellm, "bedrock/converse/m", **AWS_KEYS)),
}


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    for name in (
        "ANTHROPIC_BETA_HEADERS",
        "AUTOROUTER_PRESETS",
        "BLOG_POSTS",
        "MODEL_COST_MAP",
        "POLICY_TEMPLATES",
    ):
        monkeypatch.setenv(f"LITELLM_LOCAL_{name}", "True")
    monkeypatch.setenv("LITELLM_MODE", "PRODUCTION")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")


def outcomes(server, provider, client):
    found = []
    for fault, _ in FAULTS[provider]:
        server.answer = lambda body, fault=fault: fault
        found.append(outcome(partial(client, server.url)))
    return found


@pytest.mark.parametrize("provider", FAULTS)
def test_a_provider_s_error_bodies(server, provider):
    assert outcomes(server, provider, raw) == [expected for _, expected in FAULTS[provider]]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*`ReadOnly` qualifier")  # LiteLLM's own types set it off.
@pytest.mark.parametrize(("provider", "client"), CLIENTS.values(), ids=CLIENTS)
def test_the_exceptions_of_sdks_and_frameworks(server, provider, client):
    assert outcomes(server, provider, client) == [expected for _, expected in FAULTS[provider]]


@pytest.mark.slow
def test_another_aws_service_s_refusal_is_the_step_s_own(server):
    server.answer = lambda body: (400, {"__type": "ConditionalCheckFailedException", "message": "no"}, {})
    assert outcome(partial(aws("dynamodb", server.url).put_item, TableName="table", Item={})) == MISTAKE


def test_gemini_s_list_around_an_error_and_its_wait(server):
    status, body, _ = gemini_quota("PerMinute", "33s")
    with pytest.raises(Exception, match=r"^You exceeded") as raised:
        read_body(httpx2.Response(status, json=[body]))
    assert asked_wait(raised.value) == 33
    server.answer = lambda body: (400, [FAULTS["gemini"][2][0][1]], {})
    with pytest.raises(hl.InputError, match="refused the key: API key not valid"):
        measure(STEP, echo_cases(1), model=server.model())


def malformed_call():
    body = completion(None, "error")
    body["choices"][0]["native_finish_reason"] = "MALFORMED_FUNCTION_CALL"
    return body


@pytest.mark.parametrize("answer", [TOOL_USE_FAILED, malformed_call()])
def test_a_malformed_tool_call_is_the_model_s_mistake_and_is_stored(server, answer):
    server.answer = lambda body: answer
    for _ in range(2):
        frame = measure(STEP, echo_cases(1), model=server.model()).frame
        assert (frame["correct"][0], frame["flaw"][0], len(server.requests)) == (False, "malformed", 1)


@pytest.mark.parametrize(
    ("status", "body", "expected"),
    [
        (400, TOOL_USE_FAILED[1], True),
        (200, malformed_call(), True),
        (200, {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}, True),
        (200, {"stopReason": "malformed_tool_use"}, True),
        (200, completion(None, "error"), False),
        (200, completion("Groq calls it tool_use_failed."), False),
        (429, failure(429)[1], False),
    ],
)
def test_whose_mistake_a_response_is(status, body, expected):
    assert models_mistake(status, body) == models_mistake(status, json.dumps(body).encode()) == expected


@pytest.mark.slow
def test_an_untrusted_certificate_says_so(monkeypatch):
    make = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
    )
    make += " -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(make.split(), check=True, capture_output=True)
    server, context = Server(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert.pem", "key.pem")
    server.http.socket = context.wrap_socket(server.http.socket, server_side=True)
    model = hl.OpenAIModel("m", base_url=server.url.replace("http", "https"))
    with pytest.raises(hl.InputError, match=r"certificate of https://.* is not trusted .*SSL_CERT_FILE"):
        measure(STEP, echo_cases(1), model=model)
    monkeypatch.setenv("SSL_CERT_FILE", os.path.realpath("cert.pem"))
    assert measure(STEP, echo_cases(1), model=model).frame["correct"].all(skipna=False)
    server.close()
