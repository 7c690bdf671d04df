"""The errors that toolhone raises.

A failure that a model can fix (`ToolError`) becomes a result. A programmer's mistake
(`DefinitionError`) raises at once. Bad input (`InputError`) names the place and the remedy.
"""

import sys
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from importlib import import_module
from os import PathLike, fspath
from types import ModuleType
from typing import Literal, NamedTuple

from toolhone.core.secrets import redact

Failure = Literal[
    "unknown_tool",
    "invalid_arguments",
    "tool_error",  # the tool worked, and its answer is no
    "exception",  # the tool's code raised something other than a ToolError
    "timeout",
    "unavailable",  # the tool could not be reached
    "denied",
]


class ToolhoneError(Exception):
    """The base of every error of this package."""


class DefinitionError(ToolhoneError, TypeError):
    """A tool, catalog or pipeline is defined in a way that cannot work."""


class InputError(ToolhoneError, ValueError):
    """A file or an option cannot be used."""

    def __init__(
        self,
        problem: str,
        *,
        path: str | PathLike[str] | None = None,
        line: int | None = None,
        remedy: str = "",
    ) -> None:
        self.problem, self.remedy, self.line = redact(problem), redact(remedy), line
        self.path = None if path is None else fspath(path)
        place = ":".join(str(part) for part in (self.path, line) if part is not None)
        sentences = f"{self.problem.rstrip('.')}. {self.remedy}" if remedy else self.problem
        super().__init__(redact(f"{place}: {sentences}" if place else sentences))


class SourceError(InputError):
    """A source of tools did not load."""

    def __init__(self, problem: str, *, source: str = "", remedy: str = "") -> None:
        self.source = source
        super().__init__(problem, path=f"source '{source}'" if source else None, remedy=remedy)


class ToolError(ToolhoneError):
    """Raise it in a tool to tell the model what went wrong and how to fix the call."""

    retry_after: float = 0
    """The seconds that its service asked a retry to wait."""

    def __init__(self, message: str, *, failure: Failure = "tool_error") -> None:
        super().__init__(message)
        self.failure = failure


class NotSent(ToolError):
    """A call is known not to have reached its tool, so even a write may be tried again."""

    def __init__(self, message: str, *, failure: Failure = "unavailable") -> None:
        super().__init__(message, failure=failure)


class UnknownTool(ToolError):
    """A call gave a name that no tool has."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message, failure="unknown_tool")
        self.name = name


# What a framework raises to pause or redirect its run, by module.
_CONTROL_FLOW = {
    "langgraph.errors": ("GraphBubbleUp",),
    "pydantic_ai.exceptions": ("ApprovalRequired", "CallDeferred"),
}


def control_flow_in(error: BaseException) -> BaseException | None:
    """The framework's signal that `error` is, or holds. It must reach the host."""
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, map(control_flow_in, error.exceptions)), None)
    for module, names in _CONTROL_FLOW.items():
        if isinstance(error, tuple(getattr(sys.modules.get(module), name, ()) for name in names)):
            return error
    # LangGraph marks the error of a resume value that it refuses, and then asks again.
    is_invalid_resume = getattr(sys.modules.get("langgraph.errors"), "is_invalid_resume", None)
    return error if is_invalid_resume and is_invalid_resume(error) else None


class Problem(NamedTuple):
    """One thing wrong with a call's arguments. The path starts at a parameter's name."""

    path: tuple[str | int, ...]
    message: str

    def __str__(self) -> str:
        return f"{'.'.join(map(str, self.path))}: {self.message}" if self.path else self.message


class ArgumentError(ToolError, ValueError):
    """A call's arguments do not fit the tool's schema."""

    def __init__(self, tool: str, problems: Sequence[Problem] = (), advice: str = "") -> None:
        self.tool, self.problems = tool, tuple(problems)
        listed = "; ".join(map(str, problems[:8])).rstrip(".")
        message = f"Invalid arguments for {tool}: {listed}. {advice}"
        super().__init__(message.strip(), failure="invalid_arguments")

    def __reduce__(self) -> tuple[object, ...]:
        return ArgumentError, (self.tool, self.problems), {"args": self.args}

    def reworded(self, tool: str, names: Mapping[str, str], advice: str = "") -> "ArgumentError":
        """The same problems, under the tool and parameter names that the caller saw."""
        problems = [
            Problem((names.get(str(path[0]), path[0]), *path[1:]) if path else (), message)
            for path, message in self.problems
        ]
        return ArgumentError(tool, problems, advice)


def nearest(name: str, names: Iterable[str], count: int = 3, cutoff: float = 0.5) -> list[str]:
    """The names most like `name`, best first."""
    by_folded = {candidate.casefold(): candidate for candidate in names}
    matches = get_close_matches(name.casefold()[:200], by_folded, count, cutoff)
    return [by_folded[match] for match in matches]


def did_you_mean(name: str, names: Iterable[str]) -> str:
    """A suggestion for a misspelt name, or "" when nothing is close."""
    close = nearest(name, names, 1)
    return f"Did you mean '{close[0]}'?" if close else ""


def require_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"this needs the '{extra}' extra ({error})",
            remedy=f"Install it from toolhone's folder with: pip install '.[{extra}]'",
        ) from error
