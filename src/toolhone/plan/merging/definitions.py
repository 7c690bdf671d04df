"""Pools the members' `$ref` targets into one `$defs` block."""

import re
from typing import Any

from toolhone.core.jsontext import Json, to_json
from toolhone.schema.portable import update_old_draft
from toolhone.schema.walk import lookup, pointer_parts, transform


def pooled_parameters(schema: Json, pool: Json, prefix: str) -> Json:
    """A schema's parameters, with whatever they refer to moved into `pool`.

    Equal definitions are shared. If one differs from its namesake, all of this schema's get
    `prefix`.
    """
    attempt = ""
    while True:
        parameters, definitions = _hoisted(schema, attempt)
        if all(pool.get(name, found) == found for name, found in definitions.items()):
            pool.update(definitions)
            return parameters
        attempt += f"{prefix}_"


def by_reference(schema: Any, pool: Json) -> Any:
    """The schema, pointing to the pool wherever it spells out an object that the pool holds."""
    names = {to_json(found): name for name, found in pool.items()}

    def point(node: Json) -> Json:
        name = names.get(to_json(node)) if "properties" in node else None
        return node if name is None else {"$ref": f"#/$defs/{name}"}

    return transform(schema, point) if pool else schema


def _hoisted(schema: Json, prefix: str) -> tuple[Json, Json]:
    names: dict[str, str] = {}
    pending: list[str] = []

    def repoint(node: Json) -> Json:
        reference = node.get("$ref")
        if isinstance(reference, str) and (steps := pointer_parts(reference)) is not None:
            if reference not in names:
                name = re.sub(r"[^\w.-]", "_", prefix + (steps or ["arguments"])[-1], flags=re.A)
                while name in names.values():
                    name += "_"
                names[reference] = name
                pending.append(reference)
            node["$ref"] = f"#/$defs/{names[reference]}"
        return _in_current_draft(node)

    properties = schema.get("properties") or {}
    parameters = {name: transform(child, repoint) for name, child in properties.items()}
    definitions: dict[str, Any] = {}
    while pending:
        reference = pending.pop()
        target = lookup(schema, reference)
        definitions[names[reference]] = transform({} if target is None else target, repoint)
    return parameters, definitions


def _in_current_draft(node: Json) -> Json:
    """Members may use different drafts of JSON Schema, and the merged schema can have only one."""
    node.pop("$schema", None)
    if isinstance(node.get("items"), list):
        node.setdefault("additionalItems", {})  # providers refuse an array without `items`
    update_old_draft(node)
    return node
