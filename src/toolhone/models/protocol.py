"""What every model is: messages in, one reply out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol, get_args, runtime_checkable

from toolhone.core import ToolCall, ToolResult, ToolSpec
from toolhone.core.errors import InputError, ToolhoneError

Stop = Literal["end", "tool_calls", "max_tokens", "refusal", "pause", "context_window", "unknown"]
_UNDERSTOOD = frozenset(get_args(Stop)) - {"unknown"}
OnText = Callable[[str], object]


class ModelError(ToolhoneError):
    """A model could not be set up or did not answer. The message says what to do."""

    def __init__(self, message: str, *, status: int | None = None, retryable: bool = False) -> None:
        super().__init__(message)
        self.status = status
        """The HTTP status, if the server gave one."""
        self.retryable = retryable
        """Whether the same request may succeed later."""


class SetupError(ModelError, InputError):
    """A model's name, key or address is missing or wrong, so nothing was sent."""


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens as the provider counted them. `input_tokens` includes `cached_tokens`."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
        )


@dataclass(frozen=True, slots=True)
class Native:
    """A reply as the provider wrote it, reasoning and signatures included.

    It goes back unchanged to the model that wrote it. Any other model gets the text and calls.
    """

    model: str
    payload: Any


@dataclass(frozen=True, slots=True)
class Message:
    """One entry of a conversation, in no provider's shape."""

    role: Literal["user", "assistant", "tool"]
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    tool_results: tuple[ToolResult, ...] = ()
    native: Native | None = None

    @classmethod
    def user(cls, text: str) -> Message:
        return cls("user", text)

    @classmethod
    def assistant(cls, text: str = "", calls: Iterable[ToolCall] = ()) -> Message:
        return cls("assistant", text, tuple(calls))

    @classmethod
    def results(cls, results: Iterable[ToolResult]) -> Message:
        """The answers to all the calls of the previous message."""
        return cls("tool", tool_results=tuple(results))

    def payload_for(self, model: str) -> Any:
        """The provider's own form of this message if `model` wrote it, else None."""
        return self.native.payload if self.native and self.native.model == model else None

    def without_native(self) -> Message:
        return self if self.native is None else replace(self, native=None)


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's turn. Append `message` to the history as it is."""

    message: Message
    usage: Usage = Usage()
    stop: Stop = "end"
    """`unknown` is a failure: the text may be unfinished, and any calls were dropped."""
    reason: str | None = field(default=None, compare=False)
    """The provider's own word for why it stopped."""

    @property
    def text(self) -> str:
        return self.message.text

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        """Arguments that are not a JSON object stay text, and the executor refuses them."""
        return self.message.calls

    @property
    def problem(self) -> str | None:
        """A sentence for a reply whose stop is not understood, which is never a success."""
        if self.stop in _UNDERSTOOD:
            return None
        return f"The model stopped without finishing, for the reason '{self.reason or self.stop}'."


@runtime_checkable
class Model(Protocol):
    """Implement these two members to bring your own model."""

    @property
    def name(self) -> str: ...

    async def complete(
        self,
        messages: Sequence[Message],
        tools: Sequence[ToolSpec] = (),
        *,
        system: str | None = None,
        on_text: OnText | None = None,
    ) -> Reply:
        """Take one turn. With `on_text`, stream the reply's text to it as it arrives."""
        ...
