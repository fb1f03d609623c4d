"""The SDK's client options are used, and never sent in a body or saved."""

import inspect
import json

import httpx2
import openai
import pytest

import harnesslab as hl
from shortcuts import KEY, files_with, save_everything
from support import completion, echo_cases, failure, measure

STEP = hl.Step("echo", hl.Prompt("{text}"))


@pytest.mark.parametrize(
    ("options", "header", "path"),
    [
        ({"default_headers": {"api-key": KEY}}, "api-key", ""),
        ({"azure_ad_token": KEY}, "Authorization", ""),
        ({"organization": KEY}, "OpenAI-Organization", ""),
        ({"project": KEY}, "OpenAI-Project", ""),
        ({"default_query": {"key": KEY}}, "", f"?key={KEY}"),
        ({"extra_query": {"code": KEY}}, "", f"?code={KEY}"),
    ],
)
def test_a_client_option_is_used_and_never_saved(server, options, header, path):
    model = server.model(**options)
    save_everything(measure(STEP, echo_cases(2), model=model))
    assert (server.requests[0].keys(), server.paths[0]) == (
        {"model", "messages"},
        f"/v1/chat/completions{path}",
    )
    assert not header or server.headers[0][header].endswith(KEY)
    assert files_with(KEY) == [] and KEY not in repr(model)


def test_azure_takes_a_token_in_place_of_a_key(server):
    measure(STEP, echo_cases(1), model=hl.AzureModel("d", endpoint=server.url, azure_ad_token=KEY))
    assert (server.headers[0]["Authorization"], server.headers[0]["api-key"]) == (f"Bearer {KEY}", None)


def test_no_option_of_the_sdk_s_clients_reaches_a_request_s_body(server):
    names = {
        name for kind in (openai.OpenAI, openai.AzureOpenAI) for name in inspect.signature(kind).parameters
    }
    for name in names - {"base_url", "timeout", "provider"} | {"openai_api_key", "headers"}:
        try:
            assert server.model(**{name: KEY}).settings.keys() <= {"model", "headers"}
        except hl.InputError as error:
            assert name in str(error) and KEY not in str(error)
    step = hl.Step("s", lambda inputs, context: context.model.ask("hi", extra_headers={"api-key": KEY}))
    with pytest.raises(hl.InputError, match="extra_headers cannot be set for one call"):
        measure(step, echo_cases(1), model=server.model())
    assert server.requests == []


async def async_token():
    return KEY


@pytest.mark.parametrize("provider", [lambda: KEY, async_token])
@pytest.mark.parametrize("version", [None, "2024-10-21"])
def test_azure_asks_a_token_provider_and_sends_no_key_beside_it(server, monkeypatch, provider, version):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url)
    for name in ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID"):
        monkeypatch.setenv(name, "ambient-secret")
    model = hl.AzureModel("d", api_version=version, azure_ad_token_provider=provider)
    server.answer = lambda body: KEY
    save_everything(measure(STEP, echo_cases(1), model=model))
    assert (server.headers[0]["Authorization"], server.headers[0]["api-key"]) == (f"Bearer {KEY}", None)
    assert "ambient" not in str(server.headers[0]) and files_with(KEY) == []


def test_a_function_as_the_key_and_one_that_fails(server):
    server.answer = lambda body: failure(401, f"bad key {KEY}")
    with pytest.raises(hl.InputError, match=r"bad key \[key\]"):
        measure(STEP, echo_cases(1), model=server.model(api_key=lambda: KEY))
    with pytest.raises(hl.InputError, match=r"token provider .* failed: ZeroDivisionError"):
        measure(STEP, echo_cases(1), model=server.model(api_key=lambda: 1 / 0))


def test_the_user_s_http_client_sends_and_is_left_open(server):
    def answer(request):
        return httpx2.Response(200, json=completion(json.loads(request.content)["messages"][0]["content"]))

    client = httpx2.AsyncClient(transport=httpx2.MockTransport(answer))
    assert (
        measure(STEP, echo_cases(2), model=server.model(http_client=client))
        .frame["correct"]
        .all(skipna=False)
    )
    assert (server.requests, client.is_closed) == ([], False)
    with httpx2.Client() as blocking, pytest.raises(hl.InputError, match="must be an async client"):
        server.model(http_client=blocking)


def test_a_query_in_the_address_and_the_default_server_s_headers(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}?team=a")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: a")
    measure(STEP, echo_cases(1), model=hl.OpenAIModel("m", default_query={"tags": ["x"]}))
    assert server.paths == ["/v1/chat/completions?team=a&tags%5B%5D=x"]
    assert server.headers[0]["X-Team"] == "a" and "OpenAI" in server.headers[0]["User-Agent"]


@pytest.mark.parametrize("version", [None, "2024-10-21"])
def test_later_requests_have_the_first_one_s_url_and_headers(server, version):
    model = hl.AzureModel(
        "d", endpoint=server.url, api_version=version, api_key=KEY, default_query={"a": "b"}
    )
    cases = [hl.Case(text, {"text": text}, text) for text in ("a", "much longer", "é")]
    assert measure(STEP, cases, model=model, concurrency=1).frame["correct"].all(skipna=False)
    headers = [
        [pair for pair in sent.items() if pair[0].lower() != "content-length"] for sent in server.headers
    ]
    assert (headers, len(set(server.paths))) == ([headers[0]] * 3, 1)
