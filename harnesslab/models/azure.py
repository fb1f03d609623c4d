"""A deployment on Azure OpenAI."""

import os
from typing import Any
from urllib.parse import quote, urlencode

from harnesslab.errors import InputError
from harnesslab.models.openai_model import OpenAIModel
from harnesslab.models.served import address


def _resource(url: str) -> str:
    return address(url).removesuffix("/v1").removesuffix("/openai")


class AzureModel(OpenAIModel):
    """Takes the options of `OpenAIModel`, and these.

    Parameters
    ----------
    deployment
        The name that you gave it. Prices go by the model that the server names in its replies.
    endpoint
        The default is `AZURE_OPENAI_ENDPOINT`, which alone is sent `AZURE_OPENAI_API_KEY`.
    api_version
        Uses that dated API, such as "2024-10-21", in place of v1.
    """

    def __init__(
        self, deployment: str, *, endpoint: str | None = None, api_version: str | None = None, **options: Any
    ) -> None:
        if "base_url" in options:
            raise InputError("AzureModel takes the resource's address as endpoint=, and not as base_url=.")
        default = os.environ.get("AZURE_OPENAI_ENDPOINT")
        if not (endpoint := endpoint or default):
            raise InputError("AzureModel needs endpoint=, or AZURE_OPENAI_ENDPOINT in the environment.")
        self._has_ambient_key = bool(default) and _resource(endpoint) == _resource(default or "")
        path = "v1"
        if api_version:
            path = "" if options.get("api") == "responses" else f"deployments/{quote(deployment, safe='')}"
            path += f"?{urlencode({'api-version': api_version})}"
        super().__init__(deployment, base_url=f"{_resource(endpoint)}/openai/{path}", **options)
        self._is_default, self._counts_reasoning = False, True

    def _api_key(self) -> str:
        ambient = os.environ.get("AZURE_OPENAI_API_KEY", "") if self._has_ambient_key else ""
        return (self._key or ambient).strip()

    def prepare(self) -> None:
        if not self._has_key():
            raise InputError(
                f"There is no API key for {self.endpoint}. Pass api_key=, or set AZURE_OPENAI_API_KEY beside "
                "AZURE_OPENAI_ENDPOINT."
            )

    def _authority(self) -> dict[str, str]:
        has_token = "authorization" in map(str.lower, self._headers)
        return {"api-key": self._api_key()} if self._key or (self._api_key() and not has_token) else {}
