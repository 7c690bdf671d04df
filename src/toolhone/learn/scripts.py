"""A script that worked, with nothing left in it of the request that it answered."""

import ast
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from toolhone.compose.scripts.sandbox import FIRST
from toolhone.compose.scripts.source import Source, bound_names, parsed
from toolhone.compose.scripts.stubs import FINISH, Function
from toolhone.core.errors import ToolError
from toolhone.core.router import operations_of
from toolhone.schema.walk import walk

_LONGEST = 1200


class Outline(NamedTuple):
    """Attributes:
    code: With `...` for each value, and the script's own names replaced.
    operations: All that it could call.
    values: What was taken out.
    """

    code: str
    operations: tuple[str, ...]
    values: list[Any]


def outline(code: object, functions: Mapping[str, Function]) -> Outline | None:
    """None for one that is long, or that today's catalog would refuse."""
    try:
        tree = parsed(Source(str(code), functions).code)
    except ToolError:
        return None
    names = sorted(
        (node for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id in functions),
        key=lambda node: (node.lineno, node.col_offset),
    )
    called = [functions[node.id] for node in names]
    masker = _Masker(tree, {word for each in called for word in _own_words(each)})
    text = ast.unparse(masker.visit(tree)).replace(FIRST, "next")
    operations = (op.spec.name for each in called for op in operations_of(each.tool))
    found = Outline(text, tuple(dict.fromkeys(operations)), masker.values)
    return found if called and len(text) <= _LONGEST else None


def _own_words(function: Function) -> Iterator[object]:
    """The keys and the choices that are the tool's, and no user's."""
    operations = operations_of(function.tool)
    schemas = [function.tool.spec.input_schema, *(op.result_schema() or {} for op in operations)]
    for part in (part for schema in schemas for part in walk(schema)):
        yield from part.get("properties") or ()
        yield from (each for each in part.get("enum") or () if isinstance(each, str))
    waiting: list[Any] = [function.learnt.get(op.spec.name, {}) for op in operations]
    for shape in waiting:
        for known in shape.values():
            yield from known.get("keys", ())
            waiting += [
                *known.get("keys", {}).values(),
                known.get("of", {}),
                known.get("values", {}),
            ]


class _Masker(ast.NodeTransformer):
    def __init__(self, tree: ast.AST, words: set[object]) -> None:
        imports = (node for node in ast.walk(tree) if isinstance(node, ast.alias))
        kept = {name for node in imports for name in bound_names(node)}
        own = dict.fromkeys(name for name in bound_names(tree) if name not in kept)
        self._names = {name: f"v{number}" for number, name in enumerate(own, 1)}
        self._words, self.values = words, list[Any]()

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == FINISH:
            return ast.Call(node.func, [ast.Constant(...)], [])
        if isinstance(node, ast.JoinedStr):
            return ast.Constant(...)
        if isinstance(node, ast.Constant) and node.value not in (None, 0, 1, *self._words):
            self.values.append(node.value)
            return ast.Constant(...)
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") in (*self._names, "dict"):
            for keyword in node.keywords:
                if keyword.arg and keyword.arg not in self._words:
                    keyword.arg = self._names.get(keyword.arg, "key")
        for field in () if isinstance(node, ast.keyword | ast.alias) else ("id", "arg", "name"):
            if (name := getattr(node, field, None)) in self._names:
                setattr(node, field, self._names[name])
        return self.generic_visit(node)
