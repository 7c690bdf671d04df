"""From `provider:name` to a model: which protocol, which server, which key."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from toolhone.core.errors import require_extra
from toolhone.core.secrets import register_secret
from toolhone.models.adapter import Adapter
from toolhone.models.anthropic_messages import AnthropicMessages
from toolhone.models.endpoint import SAMPLING, Endpoint, no_sampling
from toolhone.models.openai_chat import OllamaChat, OpenAIChat
from toolhone.models.openai_responses import OpenAIResponses
from toolhone.models.protocol import SetupError

# The SDKs insist on a key, and a local server needs none.
_NO_KEY = "unused"
_OLLAMA_PORT = 11434
_CONNECT_SECONDS = 10.0


@dataclass(frozen=True)
class Settings:
    """What the caller chose for one model."""

    provider: str
    model: str
    base_url: str | None
    api_key: str | None
    timeout: float
    max_retries: int
    max_tokens: int | None
    options: Mapping[str, Any]
    defer_tools: bool = False

    @property
    def name(self) -> str:
        return f"{self.provider}:{self.model}"


def connect(settings: Settings) -> Adapter:
    adapter, endpoint = PROVIDERS[settings.provider]
    if settings.defer_tools and not adapter.can_defer:
        raise SetupError(
            f"{settings.name} cannot defer tools: only 'anthropic:' and 'openai:' can. "
            "Leave out defer_tools; the search layout works with any model."
        )
    return adapter(
        settings.model,
        endpoint(settings),
        settings.max_tokens,
        settings.options,
        settings.defer_tools,
    )


def _openai(settings: Settings) -> Endpoint:
    url = settings.base_url or os.environ.get("OPENAI_BASE_URL")
    key = _key(settings, "OPENAI_API_KEY", required=not url)
    endpoint = _compatible(settings, url or "https://api.openai.com/v1", key, "OPENAI_API_KEY")
    if url:
        endpoint.if_not_found = "Check the model's name, and the base URL: most end in /v1."
        if settings.provider == "openai":
            endpoint.if_not_found += " For a server without the Responses API, use 'openai-chat:'."
    return endpoint


def _gemini(settings: Settings) -> Endpoint:
    key = _key(settings, "GEMINI_API_KEY", "GOOGLE_API_KEY", required=not settings.base_url)
    url = settings.base_url or "https://generativelanguage.googleapis.com/v1beta/openai"
    return _compatible(settings, url, key, "GEMINI_API_KEY")


def _ollama(settings: Settings) -> Endpoint:
    url = (settings.base_url or os.environ.get("OLLAMA_HOST") or "127.0.0.1").strip().rstrip("/")
    if "://" not in url:
        host = f"127.0.0.1{url}" if url.startswith(":") else url
        has_port = host.rpartition(":")[2].isdigit() and ":" in host
        url = f"http://{host}" if has_port else f"http://{host}:{_OLLAMA_PORT}"
    key = _key(settings, "OLLAMA_API_KEY", required=False)
    endpoint = _compatible(settings, f"{url.removesuffix('/v1')}/v1", key, "OLLAMA_API_KEY")
    endpoint.if_unreachable = (
        "Start Ollama with `ollama serve`, or set OLLAMA_HOST to where it runs."
    )
    endpoint.if_not_found = f"Get the model with `ollama pull {settings.model}`."
    return endpoint


def _compatible(settings: Settings, url: str, key: str | None, variable: str) -> Endpoint:
    sdk = require_extra("openai", "openai")
    # The key is always given, or the SDK would send OPENAI_API_KEY to another provider.
    make_client = partial(
        sdk.AsyncOpenAI, api_key=key or _NO_KEY, base_url=_checked(url), **_patience(settings)
    )
    if not settings.provider.startswith("openai"):
        make_client = partial(_without_openai_headers, make_client)
    return Endpoint(settings.name, sdk, make_client, url, variable, settings.max_retries)


def _without_openai_headers(make_client: Callable[[], Any]) -> Any:
    """The SDK reads an organisation, a project and more headers from OpenAI's variables."""
    client = make_client()
    client.organization = client.project = None
    client._custom_headers = {}  # Even a copy of the client would read the variable again.
    return client


def _anthropic(settings: Settings) -> Endpoint:
    sdk = require_extra("anthropic", "anthropic")
    url = settings.base_url or os.environ.get("ANTHROPIC_BASE_URL")
    # The SDK adds /v1 itself, unlike OpenAI's; accept the URL either way.
    url = _checked(url).rstrip("/").removesuffix("/v1") if url else None
    make_client = partial(
        sdk.AsyncAnthropic, api_key=settings.api_key, base_url=url, **_patience(settings)
    )
    # Only the SDK knows all the places where credentials may be: variables, profiles, federation.
    try:
        probe = make_client()
    except sdk.AnthropicError as error:
        raise SetupError(f"{settings.name} has no usable credentials: {error}") from None
    key = probe.api_key or probe.auth_token
    if not (key or probe.credentials):
        if not url:
            raise _missing_key(settings, "ANTHROPIC_API_KEY")
        make_client = partial(make_client, api_key=_NO_KEY)
    register_secret(key or "")
    url = str(probe.base_url)
    refused = [option for option in SAMPLING if option in settings.options]
    # Another server that speaks this protocol may well take them.
    if refused and urlsplit(url).hostname == "api.anthropic.com":
        raise SetupError(f"{settings.name} would refuse every request. {no_sampling(refused[0])}")
    return Endpoint(settings.name, sdk, make_client, url, "ANTHROPIC_API_KEY", settings.max_retries)


def _patience(settings: Settings) -> dict[str, Any]:
    import httpx2

    timeout = httpx2.Timeout(settings.timeout, connect=min(settings.timeout, _CONNECT_SECONDS))
    return {"timeout": timeout, "max_retries": settings.max_retries}


def _key(settings: Settings, *variables: str, required: bool) -> str | None:
    found = (os.environ.get(variable, "").strip() for variable in variables)
    key = settings.api_key or next(filter(None, found), None)
    if required and not key:
        raise _missing_key(settings, variables[0])
    register_secret(key or "")
    return key


def _missing_key(settings: Settings, variable: str) -> SetupError:
    return SetupError(
        f"{settings.name} needs an API key: set {variable}. "
        "A local model needs none: use 'ollama:NAME', or give a base URL."
    )


def _checked(url: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise SetupError("The base URL must be an HTTP address, such as http://localhost:8000/v1.")
    return url


PROVIDERS: dict[str, tuple[type[Adapter], Callable[[Settings], Endpoint]]] = {
    "openai": (OpenAIResponses, _openai),
    "openai-chat": (OpenAIChat, _openai),
    "anthropic": (AnthropicMessages, _anthropic),
    "gemini": (OpenAIChat, _gemini),
    "ollama": (OllamaChat, _ollama),
}
