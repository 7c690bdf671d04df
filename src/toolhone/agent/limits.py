"""When a run must stop."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from toolhone.core import ToolCall, ToolResult
from toolhone.core.errors import DefinitionError


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The most that a run may spend, its nested agents included. None means no limit.

    Attributes:
        turns: Model calls.
        calls: Tool calls that a model asks for.
        tokens: Input and output tokens. Checked before each model call, so the last may overshoot.
        repeats: Turns in which the same call may fail, with nothing new achieved in between.
    """

    turns: int | None = 50
    calls: int | None = 200
    tokens: int | None = None
    repeats: int | None = 3

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            least = 0 if name == "calls" else 1
            if limit is not None and not (isinstance(limit, int) and limit >= least):
                raise DefinitionError(
                    f"Limits({name}={limit!r}): give a whole number from {least}, or None."
                )


class RepeatWatch:
    """Notices a model that keeps making the same failing call.

    A new call that succeeds starts the count again: rerunning failing tests after each edit is
    progress, and alternating between the same two calls is not.
    """

    def __init__(self, limit: int | None) -> None:
        self._limit = limit
        self._failures: dict[str, int] = {}
        self._successes: set[str] = set()

    def stuck_on(self, calls: Sequence[ToolCall], results: Sequence[ToolResult]) -> ToolCall | None:
        """Take one turn's outcome, and return the call that reached the limit, if one did."""
        if self._limit is None or not (self._failures or any(r.is_error for r in results)):
            return None
        failed: dict[str, ToolCall] = {}
        for call, result in zip(calls, results, strict=True):
            key = _identity(call)
            if result.is_error:
                failed[key] = call
            elif key in self._successes:
                self._failures.pop(key, None)
            else:
                self._successes.add(key)
                self._failures.clear()
        for key, call in failed.items():
            self._failures[key] = self._failures.get(key, 0) + 1
            if self._failures[key] >= self._limit:
                return call
        return None


def _identity(call: ToolCall) -> str:
    arguments = dict(call.arguments) if isinstance(call.arguments, Mapping) else call.arguments
    return json.dumps([call.name, arguments or {}], sort_keys=True, default=repr)
