"""The SDK's client options are used, and never sent in a body or saved."""

import inspect

import openai
import pytest

import harnesslab as hl
from shortcuts import KEY, files_with, save_everything
from support import echo_cases, measure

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
