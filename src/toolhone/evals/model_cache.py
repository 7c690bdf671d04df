"""A model behind a disk cache and a cap on requests."""

import hashlib
import json
import logging
import os
import time
from collections.abc import Sequence
from copy import copy
from dataclasses import asdict, dataclass
from pathlib import Path

from toolhone.core import ToolCall, ToolSpec
from toolhone.core.errors import InputError
from toolhone.core.jsontext import Json, to_json
from toolhone.core.spec import declaration
from toolhone.files.text import write_atomic
from toolhone.models import Message, Model, ModelError, Reply, Usage, resolve_model
from toolhone.models.prompt_fit import check_tool_count
from toolhone.models.protocol import Native, OnText
from toolhone.models.resolve import ModelLike

CACHE_VERSION = 1
# The same name on another server is another model.
_SERVER_VARIABLES = ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "OLLAMA_HOST")


class CapReached(ModelError):
    """No more requests may be sent."""


@dataclass
class Meter:
    """Counts the requests of one job, over all its models."""

    cap: int | None = None
    sent: int = 0
    reused: int = 0
    refused: int = 0
    unkept: int = 0

    def charge(self) -> None:
        if self.cap is not None and self.sent >= self.cap:
            self.refused += 1
            raise CapReached(
                f"The cap of {self.cap} requests was reached. Run the command again to go on "
                "from the cache, or raise --max-requests."
            )
        self.sent += 1


class MeteredModel:
    """A `Model` whose replies are kept in `cache`, one file each. Failures are never kept."""

    def __init__(
        self,
        model: ModelLike,
        *,
        base_url: str | None = None,
        max_tokens: int | None = None,
        temperature: float | None = None,
        timeout: float = 600.0,
        cache: Path | None = None,
        meter: Meter | None = None,
    ) -> None:
        if temperature is None and isinstance(model, str) and model.startswith("ollama:"):
            # Ollama's compatible route samples at 1 unless told, whatever the model's own setting.
            temperature = 0.0
        options = {} if temperature is None else {"temperature": temperature}
        self._model: Model = resolve_model(
            model, base_url=base_url, max_tokens=max_tokens, timeout=timeout, options=options
        )
        self.name = self._model.name
        self.meter = meter or Meter()
        self._cache = cache
        servers = [base_url] if base_url else [os.environ.get(name) for name in _SERVER_VARIABLES]
        self._identity: list[object] = [self.name, servers, max_tokens, temperature]

    def constrained(self, schema: Json) -> "MeteredModel":
        """This model, held to a JSON Schema if it can be."""
        if (constrain := getattr(self._model, "constrained", None)) is None:
            return self
        twin = copy(self)
        twin._model, twin._identity = constrain(schema), [*self._identity, schema]
        return twin

    def requiring_call(self) -> "MeteredModel":
        """This model, made to answer with a call."""
        if (require := getattr(self._model, "requiring_call", None)) is None:
            remedy = "Use a provider:name model, or set its tool choice yourself."
            raise InputError(f"{self.name} cannot be made to call a tool", remedy=remedy)
        twin = copy(self)
        twin._model, twin._identity = require(), [*self._identity, "required"]
        return twin

    def repeated(self, number: int) -> "MeteredModel":
        """This model with replies of its own in the cache. Number 0 is the model itself."""
        twin = copy(self)
        twin._identity = [*self._identity, {"repeat": number}] if number else self._identity
        return twin

    async def complete(
        self,
        messages: Sequence[Message],
        tools: Sequence[ToolSpec] = (),
        *,
        system: str | None = None,
        on_text: OnText | None = None,
    ) -> Reply:
        reply, _ = await self.timed(messages, tools, system)
        if on_text and reply.text:
            on_text(reply.text)
        return reply

    async def timed(
        self, messages: Sequence[Message], tools: Sequence[ToolSpec], system: str | None
    ) -> tuple[Reply, float]:
        """The reply, and the seconds that it took when it was first asked for."""
        entry = self._entry(messages, tools, system)
        if entry and (kept := _read(entry)):
            self.meter.reused += 1
            return kept
        check_tool_count(self._model, tools)
        self.meter.charge()
        started = time.perf_counter()
        reply = await self._model.complete(messages, tools, system=system)
        seconds = time.perf_counter() - started
        if reply.problem:
            raise ModelError(reply.problem)
        if entry:
            self._keep(entry, _record(reply, seconds))
        return reply, seconds

    def _keep(self, entry: Path, record: Json) -> None:
        """A reply is kept exactly, for its owner's eyes only. One that was paid for is used."""
        try:
            # As ASCII, which holds even half of a surrogate pair.
            write_atomic(entry, json.dumps(json.loads(to_json(record))), private=True)
        except (InputError, OSError) as error:
            self.meter.unkept += 1
            if self.meter.unkept == 1:
                logging.getLogger("toolhone").warning(
                    "The reply cache in %s cannot be written (%s), so another run will ask again. "
                    "Set TOOLHONE_CACHE to another folder, or pass --no-cache.",
                    entry.parent,
                    getattr(error.__cause__ or error.__context__ or error, "strerror", error),
                )

    def has_answered(
        self, messages: Sequence[Message], tools: Sequence[ToolSpec], system: str | None
    ) -> bool:
        entry = self._entry(messages, tools, system)
        return entry is not None and os.path.exists(entry)

    def _entry(
        self, messages: Sequence[Message], tools: Sequence[ToolSpec], system: str | None
    ) -> Path | None:
        if self._cache is None:
            return None
        history = [
            [
                message.role,
                message.text,
                [[call.name, call.arguments] for call in message.calls],
                [result.text for result in message.tool_results],
            ]
            for message in messages
        ]
        request = to_json([self._identity, system, [declaration(spec) for spec in tools], history])
        return self._cache / f"{hashlib.sha256(request.encode(errors='replace')).hexdigest()}.json"


def _record(reply: Reply, seconds: float) -> Json:
    native = reply.message.native
    return {
        "version": CACHE_VERSION,
        "text": reply.text,
        "calls": [[call.id, call.name, call.arguments] for call in reply.calls],
        "native": native and [native.model, native.payload],
        "usage": asdict(reply.usage),
        "stop": reply.stop,
        "reason": reply.reason,
        "seconds": seconds,
    }


def _read(entry: Path) -> tuple[Reply, float] | None:
    """None for an entry that is missing or damaged, which is then asked for again."""
    try:
        kept = json.loads(entry.read_bytes())
        if kept["version"] <= CACHE_VERSION:
            calls = tuple(ToolCall(*call) for call in kept["calls"])
            native = Native(*kept["native"]) if kept["native"] else None
            message = Message("assistant", kept["text"], calls, native=native)
            reply = Reply(message, Usage(**kept["usage"]), kept["stop"], kept.get("reason"))
            return reply, kept["seconds"]
    except (OSError, ValueError, LookupError, TypeError):
        return None
    remedy = "Upgrade toolhone, or pass --no-cache."
    raise InputError("was cached by a newer toolhone", path=entry, remedy=remedy)
