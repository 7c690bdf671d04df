"""Makes a merged tool's parameters from its members', with their `$ref` targets pooled."""

from collections.abc import Callable, Mapping
from typing import Any

from toolhone.core.jsontext import Json, to_json
from toolhone.plan.merging.wording import by_value, joined_notes
from toolhone.schema.portable import definition_name, update_old_draft
from toolhone.schema.walk import lookup, pointer_parts, transform
from toolhone.text.language import Language
from toolhone.text.sentences import followed_by

# Keywords in which members may differ and still share a parameter, and how to admit them all.
_WIDEST: dict[str, Callable[[list[Any]], Any] | None] = {
    **dict.fromkeys(("minimum", "exclusiveMinimum", "minLength", "minItems"), min),
    **dict.fromkeys(("maximum", "exclusiveMaximum", "maxLength", "maxItems"), max),
    **dict.fromkeys(("default", "pattern", "format", "title", "examples", "deprecated")),
    "enum": lambda enums: list({to_json(v): v for enum in enums for v in enum}.values()),
}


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
                wanted = prefix + (steps or ["arguments"])[-1]
                names[reference] = definition_name(wanted, names.values())
                pending.append(reference)
            node["$ref"] = f"#/$defs/{names[reference]}"
        # Clients drop a tool that repeats a header, or has one inside a union. The operation's
        # own schema still sets it on the way to its server.
        node.pop("x-mcp-header", None)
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


def structure_of(schema: Any) -> Json:
    """A schema less its wording, its limits and null. Equal ones share a parameter well."""
    shape = {k: v for k, v in _as_object(schema).items() if k not in (*_WIDEST, "description")}
    if isinstance(types := shape.get("type"), list):
        shape["type"] = sorted(name for name in types if name != "null")
    elif types:
        shape["type"] = [types]
    return shape


def shared_parameter(
    schemas: Mapping[str, Any], description: str | None, language: Language
) -> Json:
    """A schema that admits what any of `schemas`, by selector value, does.

    Where members have different limits or defaults, the description says whose are which.
    """
    shapes = {value: dict(_as_object(schema)) for value, schema in schemas.items()}
    notes = {value: str(shape.pop("description", "")) for value, shape in shapes.items()}
    first, *others = shapes.values()
    if all(structure_of(other) == structure_of(first) for other in others):
        parameter = _widest(list(shapes.values()))
        own = {value: _differences(shape, parameter) for value, shape in shapes.items()}
    else:
        own = {value: _differences(shape, {}, ("default",)) for value, shape in shapes.items()}
        bare = ({k: v for k, v in shape.items() if k != "default"} for shape in shapes.values())
        parameter = {"anyOf": list({to_json(shape): shape for shape in bare}.values())}
    text = joined_notes(notes, language) if description is None else description
    text = followed_by(text, by_value(own, language))
    return parameter | ({"description": text} if text else {})


def _as_object(schema: Any) -> Json:
    return schema if isinstance(schema, dict) else {} if schema else {"not": {}}


def _widest(shapes: list[Json]) -> Json:
    parameter = {}
    for keyword, value in shapes[0].items():
        values = [shape[keyword] for shape in shapes if keyword in shape]
        if len(values) < len(shapes):
            continue
        if all(to_json(other) == to_json(value) for other in values):
            parameter[keyword] = value
        elif keyword == "type":
            parameter[keyword] = max(values, key=lambda types: len(to_json(types)))
        elif keyword not in _WIDEST:
            parameter[keyword] = value
        elif widen := _WIDEST[keyword]:
            parameter[keyword] = widen(values)
    return parameter


def _differences(shape: Json, parameter: Json, keywords: Any = _WIDEST) -> str:
    return ", ".join(
        f"pattern `{shape[keyword]}`"
        if keyword == "pattern"
        else f"{keyword} {to_json(shape[keyword])}"
        for keyword in keywords
        if keyword in shape
        and not (keyword == "default" and shape[keyword] in (None, ""))
        and (keyword not in parameter or to_json(shape[keyword]) != to_json(parameter[keyword]))
    )
