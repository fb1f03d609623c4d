"""The providers that a model's name can start with: where each is, and whose key goes there.

The extra `providers` is imported only to connect, so a replay does not need it.
"""

import os
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from typing import Any, NamedTuple

from harnesslab.errors import InputError

INSTALL = 'pip install "harnesslab-reliability[providers]"'
AWS_CREDENTIALS = ("profile_name", "aws_access_key_id", "aws_secret_access_key", "aws_session_token")


class Access(NamedTuple):
    """How to reach one server. Only the provider's default server gets anything from the environment."""

    url: str
    is_default: bool
    key: str
    timeout: float
    aws: Mapping[str, str]


class Provider(NamedTuple):
    name: str
    module: str
    default_url: Callable[[Mapping[str, str]], str]
    key_variables: tuple[str, ...]
    connect: Callable[[Access, AsyncExitStack], Any]
    """Makes pydantic-ai's provider, on a client that never sends again."""


def _from_environment(*names: str) -> str:
    return next(filter(None, map(os.environ.get, names)), "")


def _http_client(access: Access, stack: AsyncExitStack) -> Any:
    """It follows no redirect, which would carry the key's header to another host."""
    import httpx2

    http = httpx2.AsyncClient(
        timeout=httpx2.Timeout(access.timeout, connect=10), limits=httpx2.Limits(max_connections=None)
    )
    stack.push_async_callback(http.aclose)
    return http


def _anthropic(access: Access, stack: AsyncExitStack) -> Any:
    from pydantic_ai.providers.anthropic import AnthropicProvider

    http = _http_client(access, stack)
    provider = AnthropicProvider(api_key=access.key or "none", base_url=access.url, http_client=http)
    provider.client.max_retries = 0
    if not access.is_default:
        provider.client._custom_headers = {}  # Those of ANTHROPIC_CUSTOM_HEADERS.
    return provider


def _google(access: Access, stack: AsyncExitStack) -> Any:
    from pydantic_ai.providers.google import GoogleProvider

    http = _http_client(access, stack)
    return GoogleProvider(api_key=access.key or "none", base_url=access.url, http_client=http)


def _region(aws: Mapping[str, str]) -> str:
    if not (region := aws.get("region_name") or _from_environment("AWS_REGION", "AWS_DEFAULT_REGION")):
        raise InputError("A Bedrock model needs region_name=, or AWS_REGION in the environment.")
    return region


def _bedrock_url(aws: Mapping[str, str]) -> str:
    own = _from_environment("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL")
    return own or f"https://bedrock-runtime.{_region(aws)}.amazonaws.com"


def _bedrock(access: Access, stack: AsyncExitStack) -> Any:
    import boto3
    from botocore import UNSIGNED
    from botocore.config import Config
    from pydantic_ai.providers.bedrock import BedrockProvider

    is_signed = not access.key and (access.is_default or access.aws.keys() & AWS_CREDENTIALS)
    config = Config(
        retries={"total_max_attempts": 1},
        read_timeout=access.timeout,
        connect_timeout=10,
        max_pool_connections=1000,
        signature_version="v4" if is_signed else UNSIGNED,
    )
    session = boto3.Session(**{**access.aws, "region_name": _region(access.aws)})
    client = session.client("bedrock-runtime", endpoint_url=access.url, config=config)
    stack.callback(client.close)
    if access.key:
        client.meta.events.register(
            "before-call", lambda params, **_: params["headers"].update(Authorization=f"Bearer {access.key}")
        )
    return BedrockProvider(bedrock_client=client)


_GOOGLE = Provider(
    "google",
    "google.genai",
    lambda aws: _from_environment("GOOGLE_GEMINI_BASE_URL") or "https://generativelanguage.googleapis.com",
    ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
    _google,
)
PROVIDERS = {
    "anthropic": Provider(
        "anthropic",
        "anthropic",
        lambda aws: _from_environment("ANTHROPIC_BASE_URL") or "https://api.anthropic.com",
        ("ANTHROPIC_API_KEY",),
        _anthropic,
    ),
    "google": _GOOGLE,
    "google-gla": _GOOGLE,
    "gemini": _GOOGLE,
    "bedrock": Provider("bedrock", "boto3", _bedrock_url, ("AWS_BEARER_TOKEN_BEDROCK",), _bedrock),
}


def ambient_key(provider: Provider, aws: Mapping[str, str]) -> str:
    """The key in the environment, unless other credentials were passed."""
    return "" if aws.keys() & AWS_CREDENTIALS else _from_environment(*provider.key_variables)
