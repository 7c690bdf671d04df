"""A transcript that can be continued, and its stored form."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal
from uuid import uuid4

from pydantic import BaseModel, ConfigDict, ValidationError

from toolhone.core import ToolCall, ToolResult, ToolSpec
from toolhone.core.errors import Failure, InputError
from toolhone.core.jsontext import Json, to_json
from toolhone.execution.journal import Written
from toolhone.execution.lean.formats import parse_data
from toolhone.files.text import read_text, write_atomic
from toolhone.models import Message
from toolhone.models.protocol import Native

VERSION = 1
_REMEDY = "Give a file that Conversation.save or 'toolhone chat' wrote."


@dataclass(frozen=True)
class Conversation:
    """The messages so far, and what the model was told before them.

    Providers tie signed reasoning and cached prompts to the system prompt and the tools, so an
    agent that continues its own conversation is shown the same tools again.
    """

    messages: Sequence[Message] = ()
    tools: tuple[ToolSpec, ...] = ()
    system: str | None = None
    agent: str = ""
    id: str = field(default_factory=lambda: uuid4().hex, compare=False)
    """Ties its requests together in a trace and a cache. A stored one gets another."""
    unrepaired: Sequence[Written] = field(default=(), compare=False, repr=False)
    """What its failed programs wrote, which a repair must not repeat."""

    @property
    def request(self) -> str | None:
        """What the user said last."""
        return next((each.text for each in reversed(self.messages) if each.role == "user"), None)

    def to_json(self) -> str:
        """JSON text. A result keeps what the model saw of it, not its Python value."""

        return dump(self)

    @classmethod
    def from_json(cls, text: str) -> Conversation:

        return parse(text, None)

    def save(self, path: str | Path) -> None:
        """Write a file that only its owner can read, since it holds every tool result."""
        write_atomic(path, self.to_json() + "\n", private=True)

    @classmethod
    def load(cls, path: str | Path) -> Conversation:

        return parse(read_text(path), path)


class _Stored(BaseModel):
    model_config = ConfigDict(extra="forbid", from_attributes=True)


class _Call(_Stored):
    id: str
    name: str
    arguments: Json | str | None = None


class _Result(_Stored):
    call_id: str
    name: str
    text: str
    failure: Failure | None = None
    content: tuple[Json, ...] = ()


class _Native(_Stored):
    model: str
    payload: Any


class _Message(_Stored):
    role: Literal["user", "assistant", "tool"]
    text: str = ""
    calls: tuple[_Call, ...] = ()
    tool_results: tuple[_Result, ...] = ()
    native: _Native | None = None

    def restore(self) -> Message:
        return Message(
            self.role,
            self.text,
            tuple(ToolCall(**dict(call)) for call in self.calls),
            tuple(ToolResult(**dict(result)) for result in self.tool_results),
            Native(**dict(self.native)) if self.native else None,
        )


class _Spec(_Stored):
    name: str
    description: str
    input_schema: Json


class _Written(_Stored):
    name: str
    arguments: Json
    result: _Result
    is_old: bool = False
    asked: Json | None = None
    is_told: bool = False

    def restore(self) -> Written:
        result = ToolResult(**dict(self.result))
        result.value = parse_data(result.text) or result.text
        return Written(self.name, self.arguments, result, self.is_old, self.asked, self.is_told)


class _Document(_Stored):
    version: Literal[1]
    agent: str = ""
    system: str | None = None
    tools: tuple[_Spec, ...] = ()
    messages: tuple[_Message, ...]
    unrepaired: tuple[_Written, ...] = ()


def dump(conversation: Conversation) -> str:
    stored = {name: getattr(conversation, name, VERSION) for name in _Document.model_fields}
    document = _Document.model_validate(stored)
    plain = json.loads(to_json(document.model_dump(exclude_defaults=True)))
    return json.dumps(plain, ensure_ascii=False, indent=1)


def parse(text: str, path: str | Path | None) -> Conversation:
    try:
        data = json.loads(text)
    except (json.JSONDecodeError, RecursionError) as error:
        problem = f"the conversation is not valid JSON ({getattr(error, 'msg', 'too deep')})"
        line = getattr(error, "lineno", None) if path else None
        raise InputError(problem, path=path, line=line, remedy=_REMEDY) from None
    version = data.get("version") if isinstance(data, dict) else None
    if isinstance(version, int) and version > VERSION:
        problem = f"the conversation has version {version}, and this toolhone reads {VERSION}"
        raise InputError(problem, path=path, remedy="Upgrade toolhone.")
    try:
        document = _Document.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        problem = f"not a conversation ({place}: {first['msg']})" if place else "not a conversation"
        raise InputError(problem, path=path, remedy=_REMEDY) from None
    return Conversation(
        tuple(message.restore() for message in document.messages),
        tuple(ToolSpec(**dict(spec)) for spec in document.tools),
        document.system,
        document.agent,
        unrepaired=[each.restore() for each in document.unrepaired],
    )
