"""A deployment on Azure OpenAI."""

import os
from typing import Any
from urllib.parse import quote

from harnesslab.errors import InputError
from harnesslab.models.openai_model import OpenAIModel, TokenProvider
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
    azure_ad_token_provider
        A sync or async function that returns a Microsoft Entra token, in place of a key.
    """

    def __init__(
        self,
        deployment: str,
        *,
        endpoint: str | None = None,
        api_version: str | None = None,
        azure_ad_token_provider: TokenProvider | None = None,
        **options: Any,
    ) -> None:
        if "base_url" in options:
            raise InputError("AzureModel takes the resource's address as endpoint=, and not as base_url=.")
        default = os.environ.get("AZURE_OPENAI_ENDPOINT")
        if not (endpoint := endpoint or default):
            raise InputError("AzureModel needs endpoint=, or AZURE_OPENAI_ENDPOINT in the environment.")
        if azure_ad_token_provider is not None:
            if (
                not callable(azure_ad_token_provider)
                or options.get("api_key")
                or options.get("azure_ad_token")
            ):
                raise InputError(
                    "azure_ad_token_provider must be a function, with no key or token beside it."
                )
            options["api_key"] = azure_ad_token_provider
        self._resource, self._version = _resource(endpoint), api_version
        self._has_ambient_key = bool(default) and self._resource == _resource(default or "")
        self._uses_entra = azure_ad_token_provider is not None
        path = "v1"
        if api_version:  # The SDK routes such a call. This is the address that its reply is stored under.
            path = "" if options.get("api") == "responses" else f"deployments/{quote(deployment, safe='')}"
        super().__init__(deployment, base_url=f"{self._resource}/openai/{path}", **options)
        self._is_default, self._counts_reasoning = False, True

    def _api_key(self) -> str:
        has_token = self._token_provider or "authorization" in map(str.lower, self._headers)
        ambient = (
            os.environ.get("AZURE_OPENAI_API_KEY", "") if self._has_ambient_key and not has_token else ""
        )
        return (self._key or ambient).strip()

    def prepare(self) -> None:
        if not self._has_key():
            raise InputError(
                f"There is no API key for {self.endpoint}. Pass api_key= or azure_ad_token_provider=, or set "
                "AZURE_OPENAI_API_KEY beside AZURE_OPENAI_ENDPOINT."
            )

    def _client(self, **options: Any) -> Any:
        import openai

        if not self._version:
            return super()._client(**options)
        if self._uses_entra:
            options["azure_ad_token_provider"] = options.pop("api_key")
        return openai.AsyncAzureOpenAI(
            azure_endpoint=self._resource,
            azure_deployment=quote(self.name, safe=""),
            api_version=self._version,
            **options,
        )

    def _send_options(self, client: Any, headers: dict[str, Any]) -> dict[str, Any]:
        """A key goes in api-key on the v1 API too, since gateways in front of Azure look for it there."""
        import openai

        own = {"api-key": self._api_key() or openai.omit, "Authorization": openai.omit}
        return super()._send_options(client, headers if self._token_provider else own | headers)
