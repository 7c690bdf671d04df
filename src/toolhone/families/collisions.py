"""Tools that take exactly the same arguments."""

import json
from collections import defaultdict
from collections.abc import Iterable

from toolhone.core import Tool, ToolSpec
from toolhone.core.jsontext import Json
from toolhone.schema import slim
from toolhone.schema.walk import transform

_ANNOTATIONS = ("description", "title", "examples", "default", "$comment", "$schema")


def schema_collisions(tools: Iterable[Tool | ToolSpec]) -> list[list[str]]:
    """Groups of names whose input schemas are the same but for wording and order.

    A model can tell such tools apart only by name and description. Tools without parameters
    do not collide.
    """
    by_shape = defaultdict(list)
    for tool in tools:
        spec = tool.spec if isinstance(tool, Tool) else tool
        if spec.parameters:
            by_shape[json.dumps(bare_schema(spec), sort_keys=True, default=str)].append(spec.name)
    return [names for names in by_shape.values() if len(names) > 1]


def bare_schema(spec: ToolSpec) -> Json:
    """The input schema without its wording, and with its lists in order."""
    bare: Json = transform(slim(spec.input_schema), _bare)
    return bare


def _bare(node: Json) -> Json:
    for keyword in _ANNOTATIONS:
        node.pop(keyword, None)
    for keyword in ("required", "enum", "type"):
        if isinstance(node.get(keyword), list):
            node[keyword] = sorted(node[keyword], key=repr)
    return node
