"""Legal stand-ins for parameter names that a provider would refuse."""

import re
from collections.abc import Mapping

from toolhone.core.jsontext import Json
from toolhone.core.names import with_digest, without_accents
from toolhone.schema.flatten import flat_root
from toolhone.schema.walk import pointer_parts, transform

_LEGAL_KEY = re.compile(r"[A-Za-z0-9_.-]{1,64}")


def key_aliases(schema: Json) -> dict[str, str]:
    """An alias for each top-level parameter that needs one. It depends on the schema alone."""
    properties = flat_root(schema).get("properties")
    names = list(properties) if isinstance(properties, dict) else []
    taken = set(names)
    aliases = {}
    for name in sorted(name for name in names if not _LEGAL_KEY.fullmatch(name)):
        alias = re.sub(r"[^A-Za-z0-9_]+", "_", without_accents(name)).strip("_") or "value"
        while alias in taken or len(alias) > 64:
            alias = with_digest(alias, name + alias)
        taken.add(alias)
        aliases[name] = alias
    return aliases


def rename_parameters(schema: Json, names: Mapping[str, str]) -> Json:
    """The schema with top-level parameters renamed, and local pointers to them kept whole."""
    if not names:
        return schema

    def repoint(node: Json) -> Json:
        steps = pointer_parts(node["$ref"]) if isinstance(node.get("$ref"), str) else None
        if steps and len(steps) > 1 and steps[0] == "properties" and steps[1] in names:
            node["$ref"] = "/".join(["#/properties", names[steps[1]], *node["$ref"].split("/")[3:]])
        return node

    renamed: Json = transform(schema, repoint)
    renamed["properties"] = rename_keys(renamed.get("properties", {}), names)
    if isinstance(renamed.get("required"), list):
        renamed["required"] = [names.get(name, name) for name in renamed["required"]]
    return renamed


def rename_keys(arguments: Json, names: Mapping[str, str]) -> Json:
    return {names.get(name, name): value for name, value in arguments.items()}


def restore_keys(arguments: Json, schema: Json) -> Json:
    """Arguments under their real names, whether or not the caller used aliases."""
    return rename_keys(arguments, {alias: name for name, alias in key_aliases(schema).items()})
