"""A live model on Anthropic, Gemini, Bedrock or any other provider that pydantic-ai knows."""

import importlib
import re
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from harnesslab.errors import InputError
from harnesslab.models.base import Call, Model, Reply, Send
from harnesslab.models.live import LiveModel, checked_key
from harnesslab.models.openai_model import OpenAIModel
from harnesslab.models.providers import AWS_CREDENTIALS, INSTALL, PROVIDERS, Access, Provider, ambient_key
from harnesslab.models.served import address

_HOSTED = ("api.anthropic.com", "generativelanguage.googleapis.com")
_SAMPLING = {"temperature", "top_p", "top_k"}
_SAMPLING_VERSION = {"anthropic-version": "2023-06-01"}
"""Later versions of Anthropic's API take no sampling settings."""


class ProviderModel(LiveModel):
    """A model that is called in its provider's own API, through pydantic-ai. It needs the extra `providers`.

    Parameters
    ----------
    model
        "anthropic:NAME", "google:NAME" or "bedrock:ID"; or a pydantic-ai model, which has its own
        address and key.
    base_url
        The server. The default is the provider's, or the one that its SDK's variable names.
    api_key
        The default is the provider's usual variable, or AWS's credentials, but only for the default server.
    **options
        `price`, `structured_output`, `extra_tokens`, `timeout`, `deadline`, `requests_per_minute`,
        `tokens_per_minute` and `default_headers`, as in `OpenAIModel`. For Bedrock, boto3's `region_name`,
        `profile_name` and keys. Any others are pydantic-ai's model settings, such as `temperature=0`
        or `thinking="low"`.

    Examples
    --------
    >>> ProviderModel("anthropic:claude-haiku-4-5", temperature=0).settings
    {'model': 'anthropic:claude-haiku-4-5', 'temperature': 0}
    """

    _merges_extra_body = False

    def __init__(
        self, model: Any, *, base_url: str | None = None, api_key: str | None = None, **options: Any
    ) -> None:
        if not isinstance(api_key, str | None):
            raise InputError(f"api_key must be the key's text, not a {type(api_key).__name__}.")
        self._provider: Provider | None = None
        self._given, self._key = model, (api_key or "").strip()
        if isinstance(model, str):
            prefix, _, name = model.partition(":")
            if not (name and prefix in PROVIDERS):
                raise InputError(
                    f"A ProviderModel's name is anthropic:NAME, google:NAME or bedrock:ID, not {model!r:.80}."
                )
            self._provider = PROVIDERS[prefix]
            names = ("region_name", *AWS_CREDENTIALS) if prefix == "bedrock" else ()
            self._aws = {option: value for option in names if (value := options.pop(option, None))}
            default_url = self._provider.default_url(self._aws)
            self._url, system = str(base_url or default_url).strip(), self._provider.name
            self._is_default = address(self._url) == address(default_url)
            keys = [self._key, *(value for option, value in self._aws.items() if option.startswith("aws_"))]
        else:
            _require_usable(model, has_access=bool(base_url or api_key))
            name, system, self._url = model.model_name, model.system, str(model.base_url)
            keys = [str(getattr(getattr(model, "client", None), "api_key", None) or "")]
            options = {
                k: v for k, v in (model.settings or {}).items() if k not in ("timeout", "max_retries")
            } | options
        super().__init__(name, self._url, keys, **options)
        self.settings = {**self.settings, "model": f"{system}:{name}"}
        if self._query or urlsplit(self._url).query:
            raise InputError("A ProviderModel sends no query in its URL. Use default_headers=.")

    def _access(self, provider: Provider) -> Access:
        key = self._key or (ambient_key(provider, self._aws).strip() if self._is_default else "")
        return Access(self._url, self._is_default, key, self.limits.timeout, self._aws)

    def prepare(self) -> None:
        if not (provider := self._provider):
            return
        try:
            for module in ("pydantic_ai", provider.module):
                importlib.import_module(module)
        except ImportError:
            raise InputError(f"{self.settings['model']} needs the extra providers. Run: {INSTALL}") from None
        if urlsplit(self.endpoint).hostname in _HOSTED and not (
            self._access(provider).key or self._has_key_header()
        ):
            raise InputError(
                f"There is no API key for {self.name}: set {provider.key_variables[0]} in the environment."
            )

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Send]:
        self.prepare()
        from pydantic_ai.models import infer_model

        settings: dict[str, Any] = {"extra_headers": self._headers} if self._headers else {}
        async with AsyncExitStack() as stack:
            if self._provider:
                checked_key((access := self._access(self._provider)).key)
                provider = self._provider.connect(access, stack)
                model = infer_model(self.settings["model"], lambda name: provider)
            else:
                model = await stack.enter_async_context(self._given)
                own = {"max_retries": 0, "timeout": self.limits.timeout}
                settings |= {name: own[name] for name in own.keys() - model.unsupported_settings}
            yield partial(self._reply, model, _known_settings(model), settings)

    async def _reply(self, model: Any, known: set[str], own: Any, call: Call) -> Reply:
        from pydantic_ai.direct import model_request
        from pydantic_ai.exceptions import UserError

        from harnesslab.models.provider_messages import messages_of, parameters_of, read_reply, settings_of

        body, schema = self._asked(call.request)
        if body.get("logprobs"):
            raise InputError(
                f"{self!r} gives no log-probabilities, which hl.checks.confidence needs. Use an OpenAIModel "
                "on a server that gives them, or votes= with hl.checks.vote_margin."
            )
        messages, parameters = messages_of(body.pop("messages")), parameters_of(body.pop("tools", ()), schema)
        name, settings = body.pop("model"), settings_of(body)
        if unknown := settings.keys() - known:  # pydantic-ai would drop it without a word.
            raise InputError(
                f"{name} takes no setting {min(unknown)}. Leave it out, or see pydantic-ai's ModelSettings."
            )
        if model.system == "anthropic" and settings.keys() & _SAMPLING:
            settings["extra_headers"] = _SAMPLING_VERSION | self._headers
        try:
            response = await model_request(
                model,
                messages,
                model_settings=own | settings,
                model_request_parameters=parameters,
                instrument=False,
            )
        except UserError as error:
            raise InputError(f"{name} cannot take this request: {error}") from None
        return read_reply(response, self.name)


def _known_settings(model: Any) -> set[str]:
    """The general settings and the provider's own, which are declared beside its model's class."""
    from pydantic_ai.settings import ModelSettings

    modules = [vars(sys.modules[kind.__module__]) for kind in type(model).__mro__]
    declared = [kind for module in modules for name, kind in module.items() if name.endswith("ModelSettings")]
    names = {name for kind in (ModelSettings, *declared) for name in getattr(kind, "__annotations__", ())}
    flags = (name for name, is_set in model.profile.items() if is_set)
    is_fixed = any(re.search(r"_(disallows|ignores)_sampling", flag) for flag in flags)
    return names - set(model.unsupported_settings) - (_SAMPLING if is_fixed else set())


def _require_usable(model: Any, *, has_access: bool) -> None:
    if not any(kind.__module__.startswith("pydantic_ai.models") for kind in type(model).__mro__):
        raise InputError(
            f"ProviderModel takes a name such as 'anthropic:NAME', or a pydantic-ai model, not {model!r:.80}."
        )
    if has_access:
        raise InputError("A pydantic-ai model has its own address and key: leave out base_url= and api_key=.")
    if not model.base_url:
        raise InputError(
            f"A {type(model).__name__} has no one address to store its replies under. Pass one live model."
        )
    if model.system == "bedrock" and model.client.meta.config.retries.get("total_max_attempts") != 1:
        raise InputError(
            "That Bedrock client sends again by itself, which would go uncounted. Make it with "
            "config=Config(retries={'total_max_attempts': 1})."
        )


def named_model(name: str, **options: Any) -> Model:
    """The provider's model for a name with its prefix. Any other, like llama3:8b, is an `OpenAIModel`."""
    if name.partition(":")[0] in PROVIDERS and ":" in name:
        return ProviderModel(name, **options)
    return OpenAIModel(name.removeprefix("openai:"), **options)


def as_model(model: Any) -> Model | None:
    """What was passed as `model=`: a model, a name with its provider's prefix, or nothing."""
    if isinstance(model, str) and model.startswith(tuple(f"{prefix}:" for prefix in ("openai", *PROVIDERS))):
        return named_model(model)
    if model is None or isinstance(model, Model):
        return model
    raise InputError(
        f"model must be a model such as hl.OpenAIModel('gpt-4o-mini') or 'anthropic:NAME', not {model!r:.80}."
    )
