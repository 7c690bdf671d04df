"""Finds and removes the keywords that keep a schema from being valid JSON Schema."""

from copy import deepcopy
from typing import Any

from toolhone.core.jsontext import Json
from toolhone.schema.walk import walk

_MOST_REPAIRS = 200


def first_fault(schema: Json) -> list[str | int] | None:
    """The steps to a part that the metaschema refuses, or None if there is none."""
    import jsonschema_rs

    try:
        jsonschema_rs.meta.validate(schema)
    except jsonschema_rs.ValidationError as error:
        return list(error.instance_path)
    except (jsonschema_rs.ReferencingError, ValueError):
        return ["$schema"] if "$schema" in schema else []
    return None


def without_faults(schema: Json) -> tuple[Json | None, list[str]]:
    """The schema less each invalid keyword, or None if that is no help; and where they were."""
    dropped: list[str] = []
    while (path := first_fault(schema)) is not None:
        while path and isinstance(path[-1], int):
            path.pop()
        if not path or len(dropped) == _MOST_REPAIRS:
            return None, dropped
        node: Any = (schema := schema if dropped else deepcopy(schema))
        for step in path[:-1]:
            node = node[step]
        if any(node is each.get("properties") for each in walk(schema)):
            node[path[-1]] = {}  # The parameter stays, and takes anything.
        else:
            del node[path[-1]]
        dropped.append(".".join(map(str, path)))
    return schema, dropped
