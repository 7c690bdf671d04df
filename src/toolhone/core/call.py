"""A request to run a tool, and its outcome."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from toolhone.core.errors import ArgumentError, Failure, Problem, ToolError, control_flow_in
from toolhone.core.jsontext import Json, to_text
from toolhone.core.secrets import redact

Arguments = Mapping[str, Any] | str | None

REPLY_HEADERS = "\n\nReply headers:\n"
"""In a result's text, what follows this is about the data and no part of it."""


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's request. `arguments` may still be the JSON text that the model wrote."""

    id: str
    name: str
    arguments: Arguments = None


def parse_arguments(tool: str, arguments: Arguments) -> Json:
    """Arguments as a dict. Nothing at all means none; broken JSON raises `ArgumentError`."""
    if type(arguments) is dict:
        return arguments
    parsed: object = arguments
    if isinstance(arguments, str):
        try:
            parsed = json.loads(arguments) if arguments.strip() else None
        except (ValueError, RecursionError) as error:
            problem = Problem((), f"they are not complete, valid JSON ({error})")
            raise ArgumentError(tool, [problem], "Send the whole call again.") from None
    if parsed is None:
        return {}
    if not isinstance(parsed, Mapping):
        problem = Problem((), f"they must be a JSON object, not {type(parsed).__name__}")
        raise ArgumentError(tool, [problem])
    return dict(parsed)


@dataclass(slots=True)
class ToolResult:
    """The outcome of one call: `text` is for the model and `value` for Python.

    A tool may return one to control every field; the executor fills in `call_id` and `name`.
    Results can be shared (by a cache, say), so change one with `dataclasses.replace`.
    """

    call_id: str = ""
    name: str = ""
    text: str = ""
    value: Any = None
    failure: Failure | None = None
    content: tuple[Json, ...] = ()
    """MCP content blocks in wire form, when there is more to the result than `text`."""
    structured: Any = None
    """MCP `structuredContent`, when the tool gave it."""
    meta: Json | None = None
    exception: BaseException | None = field(default=None, repr=False, compare=False)
    native: Any = field(default=None, repr=False, compare=False)
    """What a framework's own tool returned or raised, for that framework to have back."""

    @property
    def is_error(self) -> bool:
        return self.failure is not None

    @property
    def flagged_text(self) -> str:
        """The text for an API that has no error flag."""
        return f"Error: {self.text}" if self.is_error else self.text

    @classmethod
    def of(cls, value: object, call_id: str = "", name: str = "") -> "ToolResult":
        """The result of a tool that returned `value`."""
        try:
            return cls(call_id, name, to_text(value), value)
        except RecursionError:
            text = "The tool ran, but its result is nested too deeply to be written as JSON."
            return cls(call_id, name, text, value, failure="tool_error")

    @classmethod
    def from_exception(
        cls, error: BaseException, call_id: str = "", name: str = ""
    ) -> "ToolResult":
        """The result of a tool that raised `error`. A framework's pause is raised again."""
        if (signal := control_flow_in(error)) is not None:
            raise signal
        failure: Failure
        if isinstance(error, ToolError):
            failure, text = error.failure, str(error) or "The tool failed."
        else:
            failure, text = "exception", f"{type(error).__name__}: {error}".removesuffix(": ")
            if isinstance(error, TimeoutError):
                failure = "timeout"
            elif isinstance(error, ConnectionError):
                failure = "unavailable"
        return cls(call_id, name, redact(text), failure=failure, exception=error)

    def unwrap(self) -> Any:
        """The value, or the failure as an exception."""
        if self.failure is None:
            return self.value
        raise self.exception or ToolError(self.text, failure=self.failure)
