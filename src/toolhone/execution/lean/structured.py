"""Gives a page a structured part that still follows the tool's output schema.

MCP clients refuse a result without one, and some show a model nothing else.
"""

from collections.abc import Iterator
from typing import Any

from toolhone.core.call import ToolResult
from toolhone.core.jsontext import Json
from toolhone.execution.lean.data import echo_key, exceeds

_SHORT = 300


class StructuredShape:
    """What is left of a long result's structured part once its bulk is taken out."""

    def __init__(self, result: ToolResult, schema: Json | None) -> None:
        self._skeleton = _without_bulk(result.structured)
        self._echo, self._schema = echo_key(result), schema

    def of_page(self, text: str, data: Any, notes: Json) -> Any:
        """The fullest form of a page that the schema accepts, or None if there is none."""
        from toolhone.schema.validation import compile_schema

        try:
            is_valid = compile_schema(self._schema or {}).is_valid
        except ValueError:  # a client cannot check against it either
            is_valid = compile_schema({}).is_valid
        return next(filter(is_valid, self._forms(text, data, notes)), None)

    def _forms(self, text: str, data: Any, notes: Json) -> Iterator[Any]:
        skeleton = self._skeleton
        if self._echo is not None:
            yield skeleton | {self._echo: text}
        if isinstance(skeleton, dict) and len(skeleton) == 1 and isinstance(data, list):
            data = dict.fromkeys(skeleton, data)  # servers wrap a list as {"result": [...]}
        filled = [_overlay(skeleton, data)] if type(data) is type(skeleton) else []
        for form in [*filled, skeleton]:
            if isinstance(form, dict) and notes:
                yield form | notes
            yield form


def _without_bulk(value: Any, depth: int = 0) -> Any:
    if not exceeds(value, _SHORT):
        return value
    if isinstance(value, dict) and len(value) <= 50 and depth < 3:
        return {key: _without_bulk(item, depth + 1) for key, item in value.items()}
    return type(value)()


def _overlay(skeleton: Any, part: Any) -> Any:
    if not (isinstance(skeleton, dict) and isinstance(part, dict)):
        return part
    return skeleton | {key: _overlay(skeleton.get(key), item) for key, item in part.items()}
