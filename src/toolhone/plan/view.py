"""One operation under another name, or with some arguments fixed."""

from collections.abc import Callable, Mapping, Sequence

from toolhone.core.errors import ArgumentError, Problem
from toolhone.core.jsontext import Json, to_json
from toolhone.core.router import Router, Target, operations_of
from toolhone.core.spec import ToolSpec
from toolhone.core.tool import Tool
from toolhone.schema.aliases import rename_keys, restore_keys
from toolhone.schema.shape import expected_shape


class View(Router):
    """Shows `spec` and calls `target`.

    Args:
        fixed: Arguments that are always sent, by the target's names.
        renamed: The target's name for each parameter that the spec names otherwise.
        stands_for: The absorbed operation that this replaces, whose policy then holds too.
    """

    def __init__(
        self,
        spec: ToolSpec,
        target: Tool,
        fixed: Json | None = None,
        renamed: Mapping[str, str] | None = None,
        stands_for: Tool | None = None,
    ) -> None:
        self.spec, self.source, self._target = spec, target.source, target
        self._fixed, self._renamed, self._stands_for = fixed or {}, renamed or {}, stands_for

    @property
    def members(self) -> Sequence[Tool]:
        return [self._target]

    def select(self, arguments: Json) -> Sequence[Target]:
        given = rename_keys(restore_keys(arguments, self.spec.input_schema), self._renamed)
        problems = [
            Problem((name,), "cannot be set here; leave it out")
            for name, value in self._fixed.items()
            if given.get(name) is not None and to_json(given[name]) != to_json(value)
        ]
        if problems:
            raise ArgumentError(self.spec.name, problems)
        # The fixed ones go last, so that no alias of their keys can replace them later.
        free = {name: value for name, value in given.items() if name not in self._fixed}
        return [Target(self._target, free | self._fixed)]

    def restricted(self, allowed: Callable[[Tool], bool]) -> Router | None:
        if self._stands_for is not None and not all(map(allowed, operations_of(self._stands_for))):
            return None
        return super().restricted(allowed)

    def explain(self, target: Target, error: ArgumentError) -> ArgumentError:
        seen = {theirs: ours for ours, theirs in self._renamed.items()}
        return error.reworded(self.spec.name, seen, expected_shape(self.spec.input_schema))
