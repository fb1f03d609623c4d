"""The options of the OpenAI SDK that say how a request is sent, and are no part of its body."""

from collections.abc import Mapping
from typing import Any

from harnesslab.data.keys import keys_in
from harnesslab.errors import InputError

KEY_HEADER = r"(?i)auth|(?<!port)key|token|secret|cookie"
_AS_HEADER = {
    "organization": ("OpenAI-Organization", ""),
    "project": ("OpenAI-Project", ""),
    "azure_ad_token": ("Authorization", "Bearer "),
}
_AZURE = "Use hl.AzureModel(DEPLOYMENT, endpoint=, api_version=)"
_REFUSED = {
    **dict.fromkeys(["api_version", "azure_endpoint", "azure_deployment"], _AZURE),
    "azure_ad_token_provider": "Use hl.AzureModel, or pass the function as api_key=",
    "http_client": "Make a pydantic-ai model with it, and pass that",
    "workload_identity": "Pass a function that returns the token as api_key=",
    **dict.fromkeys(["admin_api_key", "webhook_secret", "websocket_base_url"], "Leave it out"),
    **dict.fromkeys(["on_retry", "on_call_finished"], "Leave it out"),
    **dict.fromkeys(["_strict_response_validation", "_enforce_credentials"], "Leave it out"),
    "max_retries": "Leave it out: a failed send is sent again until deadline=",
    "data_residency": "Give the region's address as base_url=, and api_key=",
    "headers": "Use default_headers=",
}
_HEADERS, _QUERY = ("default_headers", "extra_headers"), ("default_query", "extra_query")
CLIENT_OPTIONS = frozenset([*_AS_HEADER, *_REFUSED, *_HEADERS, *_QUERY, "api_key", "base_url"])


def pop_mappings(parameters: dict[str, Any], *names: str) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for name in names:
        if not isinstance(mapping := parameters.pop(name, None) or {}, Mapping):
            raise InputError(f"{name} must map names to values, not be a {type(mapping).__name__}.")
        merged |= mapping
    return merged


def pop_client_options(parameters: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Take the headers and the query out of the parameters, and refuse what cannot be used.

    No message quotes a value, since that may be a key.
    """
    headers = {}
    for name, (header, prefix) in _AS_HEADER.items():
        if not isinstance(value := parameters.pop(name, None) or "", str):
            raise InputError(f"{name} must be text, not a {type(value).__name__}.")
        if value:
            headers[header] = prefix + value.strip()
    headers |= pop_mappings(parameters, *_HEADERS)
    query = pop_mappings(parameters, *_QUERY)
    for name, value in parameters.items():
        if name in _REFUSED and value is not None:
            raise InputError(f"{name} is a client's option that this model cannot use. {_REFUSED[name]}.")
        if isinstance(value, str) and value in keys_in(value, name):
            raise InputError(
                f"{name} looks like a key, and parameters are sent in each request's body. "
                "Pass it as api_key=, or in default_headers= or extra_body=."
            )
    for name, value in headers.items():
        is_text = isinstance(value, str) and value.isascii() and value.isprintable()
        if not is_text and type(value).__name__ != "Omit":
            raise InputError(f"The header {name!r} must be one line of ASCII text.")
    return headers, query
