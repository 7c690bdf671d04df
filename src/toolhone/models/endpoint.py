"""HTTP through an official SDK, which brings authentication, retries and event streams."""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from toolhone.core.jsontext import Json
from toolhone.core.secrets import redact
from toolhone.models.protocol import ModelError

_RETRYABLE_STATUSES = frozenset({408, 409, 429})
_RETRYABLE_KINDS = ("overloaded", "rate_limit", "server_error", "api_error", "timeout")
_DETAIL_LIMIT = 600

SAMPLING = ("temperature", "top_p", "top_k")


def no_sampling(option: str) -> str:
    flag = " (--temperature)" if option == "temperature" else ""
    return (
        "Anthropic's API takes no sampling option since version 2026-10-21, which its SDK asks "
        f"for. Leave out {option}{flag}."
    )


@dataclass(eq=False)
class Endpoint:
    """One model's server. Bodies are plain JSON, so fields that the SDK does not know survive."""

    model: str
    sdk: ModuleType
    make_client: Callable[[], Any] = field(repr=False)
    url: str = field(repr=False)
    key_variable: str
    max_retries: int
    if_unreachable: str = "Start the server, or check the base URL and the network."
    if_not_found: str = "Check the model's name and the base URL."
    _clients: dict[asyncio.AbstractEventLoop, tuple[Any, AsyncGenerator[Any, None]]] = field(
        default_factory=dict, init=False, repr=False
    )

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    async def post(self, path: str, body: Json) -> Json:
        async with self._client() as client:
            return self._checked(await _send(client, path, body))

    @asynccontextmanager
    async def events(self, path: str, body: Json) -> AsyncIterator[AsyncIterator[Json] | Json]:
        """The stream's events, or the whole reply if the server does not stream."""
        async with self._client() as client:
            events = self.sdk.AsyncStream[object]
            stream = await _send(client, path, body, stream=True, stream_cls=events)
            async with stream:
                response = stream.response
                is_json = "json" in response.headers.get("content-type", "")
                whole = is_json and (await response.aread()).lstrip().startswith(b"{")
                yield self._checked(response.json()) if whole else stream

    def failure(self, body: object, status: int | None = None) -> ModelError:
        """The error that a body reports, in a failed response or inside a successful one."""
        error = _error_object(body)
        code = error.get("code")
        if status is None and isinstance(code, int) and code >= 400:
            status = code
        kind = f"{error.get('type')} {code}"
        retryable = "insufficient_quota" not in kind and (
            status in _RETRYABLE_STATUSES
            or (status or 0) >= 500
            or any(word in kind for word in _RETRYABLE_KINDS)
        )
        detail = self._clean(str(error.get("message") or body or "no details")).rstrip(". ")
        if isinstance(metadata := error.get("metadata"), dict) and metadata.get("raw"):
            detail += f" ({self._clean(str(metadata['raw']))})"
        heading = f"{self.model} answered HTTP {status}" if status else f"{self.model} failed"
        message = f"{heading}: {detail}. {self._remedy(status, detail)}".rstrip()
        return ModelError(message, status=status, retryable=retryable)

    def unreadable(self, why: str) -> ModelError:
        return ModelError(
            f"Cannot read the reply of {self.model} from {self._address}: {self._clean(why)}. "
            "Check that the base URL serves this provider's API."
        )

    def cut_off(self) -> ModelError:
        return ModelError(f"The stream of {self.model} ended before the reply did.", retryable=True)

    @asynccontextmanager
    async def _client(self) -> AsyncIterator[Any]:
        import httpx2

        loop = asyncio.get_running_loop()
        if loop not in self._clients:
            holder = _hold(self.make_client(), loop, self._clients)
            self._clients[loop] = (await anext(holder), holder)
        try:
            yield self._clients[loop][0]
        except (self.sdk.APITimeoutError, httpx2.TimeoutException) as error:
            raise ModelError(
                f"{self.model} at {self._address} did not answer in time. "
                "Raise the timeout, or check that the server is not overloaded.",
                retryable=True,
            ) from error
        except (self.sdk.APIConnectionError, httpx2.TransportError) as error:
            raise ModelError(
                f"Cannot reach {self.model} at {self._address}. {self.if_unreachable}",
                retryable=True,
            ) from error
        except self.sdk.APIError as error:
            status = getattr(error, "status_code", 0)
            # Not chained: the SDK's message may quote the key.
            raise self.failure(error.body, status if status >= 400 else None) from None
        except json.JSONDecodeError as error:
            raise self.unreadable("it is not JSON") from error

    def _checked(self, answer: object) -> Json:
        if not isinstance(answer, dict):
            raise self.unreadable(f"it is not a JSON object: {answer!r}")
        if answer.get("error"):
            raise self.failure(answer)
        return answer

    def _remedy(self, status: int | None, detail: str) -> str:
        if status in (401, 403) or "api key" in detail.lower():
            return f"Set {self.key_variable} to a key that may use this model."
        if status == 404:
            return self.if_not_found
        if status == 400 and self.model.startswith("anthropic:"):
            return next((no_sampling(name) for name in SAMPLING if name in detail), "")
        if "reasoning_effort" in detail:
            return "Use 'openai:' (the Responses API) for tools with a reasoning model."
        return ""

    @property
    def _address(self) -> str:
        parts = urlsplit(self.url)
        return self._clean(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}")

    def _clean(self, text: str) -> str:
        return redact(text)[:_DETAIL_LIMIT]


async def _send(client: Any, path: str, body: Json, **streaming: Any) -> Any:
    try:
        return await client.post(path, body=body, cast_to=object, **streaming)
    except UnicodeEncodeError:  # a lone surrogate, as in a file name that is not UTF-8
        sendable = json.loads(json.dumps(body, ensure_ascii=False).encode(errors="replace"))
        return await client.post(path, body=sendable, cast_to=object, **streaming)


async def _hold(
    client: Any, loop: asyncio.AbstractEventLoop, clients: dict[asyncio.AbstractEventLoop, Any]
) -> AsyncGenerator[Any, None]:
    """Connections belong to a loop. It finalises this generator as it ends, which closes them."""
    try:
        yield client
    finally:
        clients.pop(loop, None)
        await client.close()


def _error_object(body: object) -> Json:
    # Gemini wraps its error in a list; Ollama's may be a bare string.
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict):
        body = body.get("error") or body
    return body if isinstance(body, dict) else {"message": body}
