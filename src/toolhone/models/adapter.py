"""The part of a turn that is the same for every wire protocol."""

from __future__ import annotations

import asyncio
import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, Protocol, Self

from toolhone.core import ToolSpec
from toolhone.core.jsontext import Json
from toolhone.models.deferral import Deferral, Shown
from toolhone.models.endpoint import Endpoint
from toolhone.models.protocol import Message, ModelError, OnText, Reply
from toolhone.models.wire import Exporter
from toolhone.schema.providers import Format

_STREAM_RETRY_DELAYS = (0.5, 1.0, 2.0, 4.0, 8.0)


class Assembler(Protocol):
    """Rebuilds from a stream the body that an unstreamed request would have got."""

    def add(self, event: Json) -> str:
        """Take an event and return the reply text that it carries."""
        ...

    def body(self) -> Json | None:
        """None if the stream stopped short."""
        ...


class Adapter(ABC):
    """A `Model` over HTTP. It sets no sampling option, and forces a tool only if asked."""

    path: ClassVar[str]
    dialect: ClassVar[Format]
    stream_fields: ClassVar[Json] = {"stream": True}
    any_tool: ClassVar[Json | str] = "required"
    """The `tool_choice` that makes the model call some tool."""
    can_defer: ClassVar[bool] = False
    inline_references: ClassVar[bool] = False

    def __init__(
        self,
        model: str,
        endpoint: Endpoint,
        max_tokens: int | None,
        options: Mapping[str, Any],
        defer_tools: bool = False,
    ) -> None:
        self.name = endpoint.model
        self.defer_tools = defer_tools
        self._deferral: Deferral | None = None
        self._model = model
        self._endpoint = endpoint
        self._max_tokens = max_tokens
        self._options = dict(options)
        self._exporter = Exporter(self.dialect, inline_references=self.inline_references)

    def __repr__(self) -> str:
        return f"<Model {self.name}>"

    async def complete(
        self,
        messages: Sequence[Message],
        tools: Sequence[ToolSpec] = (),
        *,
        system: str | None = None,
        on_text: OnText | None = None,
    ) -> Reply:
        shown = self._shown(tools)
        request = self._request(messages, system, shown)
        if on_text is None:
            body = await self._endpoint.post(self.path, request)
        else:
            body = await self._stream({**self.stream_fields, **request}, shown, on_text)
        with self._reading():
            return shown.offer.with_own_names(self._decode(body, shown))

    def deferring(self, deferral: Deferral) -> Self:
        """This model, loading tools through the provider whenever it is given that search tool."""
        twin = copy.copy(self)
        twin._deferral = deferral
        return twin

    def constrained(self, schema: Json) -> Self:
        """This model, asking the server to hold its text to a JSON Schema."""
        twin = copy.copy(self)
        twin._options = dict(self._options)
        for key, fields in self._schema_fields(schema).items():
            twin._options[key] = {**self._options.get(key, {}), **fields}
        return twin

    def requiring_call(self) -> Self:
        """This model, made to answer with a call."""
        twin = copy.copy(self)
        twin._options = self._options | {"tool_choice": self.any_tool}
        return twin

    def _shown(self, tools: Sequence[ToolSpec]) -> Shown:
        if self._deferral and any(spec.name == self._deferral.search for spec in tools):
            return self._deferral.shown(tools, self._exporter)
        offer = self._exporter.offer(tools)
        return Shown(offer, offer.definitions)

    def _request(self, messages: Sequence[Message], system: str | None, shown: Shown) -> Json:
        request = {"model": self._model, **self._encode(messages, system, shown), **self._options}
        if shown.definitions:
            # Options may bring tools that the provider runs itself, such as web search.
            request["tools"] = [*self._tools(shown), *self._options.get("tools", ())]
        return request

    def _tools(self, shown: Shown) -> list[Json]:
        return shown.definitions

    async def _stream(self, request: Json, shown: Shown, on_text: OnText) -> Json:
        """The SDK retries by status, so it misses errors that arrive inside a stream."""
        delays = iter(_STREAM_RETRY_DELAYS[: self._endpoint.max_retries])
        while True:
            assembler, opened, spoke = self._assembler(), False, False
            try:
                async with self._endpoint.events(self.path, request) as events:
                    opened = True
                    if isinstance(events, dict):
                        return self._unstreamed(events, shown, on_text)
                    async for event in events:
                        with self._reading():
                            text = assembler.add(event)
                        if text:
                            spoke = True
                            on_text(text)
                return self._whole(assembler.body())
            except ModelError as error:
                delay = next(delays, None)
                if delay is None or spoke or not (opened and error.retryable):
                    raise
            await asyncio.sleep(delay)

    def _unstreamed(self, body: Json, shown: Shown, on_text: OnText) -> Json:
        with self._reading():
            text = self._decode(body, shown).text
        if text:
            on_text(text)
        return body

    def _whole(self, body: Json | None) -> Json:
        if body is None:
            raise self._endpoint.cut_off()
        if body.get("error"):
            raise self._endpoint.failure(body)
        return body

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (LookupError, TypeError, AttributeError) as error:
            raise self._endpoint.unreadable(f"it has another shape ({error!r})") from error

    @abstractmethod
    def _encode(self, messages: Sequence[Message], system: str | None, shown: Shown) -> Json:
        """The request's fields, apart from the model and the tools."""

    @abstractmethod
    def _decode(self, body: Json, shown: Shown) -> Reply: ...

    @abstractmethod
    def _assembler(self) -> Assembler: ...

    @abstractmethod
    def _schema_fields(self, schema: Json) -> dict[str, Json]: ...
