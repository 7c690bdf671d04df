"""Makes up arguments that fit a schema, to probe a route with."""

from random import Random
from typing import Any

from toolhone.core.jsontext import Json
from toolhone.schema.walk import alternatives

_DEEPEST = 5


def sample_arguments(schema: Json, random: Random, fullness: float) -> Json:
    """Arguments with that share of the optional ones set.

    Rules such as `pattern` are not followed, so the caller must validate them.
    """
    return _object(schema, schema, random, fullness, 0)


def _object(schema: Json, root: Json, random: Random, fullness: float, depth: int) -> Json:
    required = schema.get("required") or ()
    return {
        name: _value(child, root, random, fullness, depth + 1)
        for name, child in (schema.get("properties") or {}).items()
        if name in required or (depth < 3 and random.random() < fullness)
    }


def _value(schema: Any, root: Json, random: Random, fullness: float, depth: int) -> Any:
    options = alternatives(schema, root)
    if not options or depth > _DEEPEST:
        return None
    option = random.choice(options)
    if "const" in option:
        return option["const"]
    if known := option.get("enum") or ("pattern" in option and option.get("examples")):
        return random.choice(list(known))
    kind = option.get("type") or ("object" if "properties" in option else "string")
    kind = random.choice(kind) if isinstance(kind, list) else kind
    if kind == "object":
        return _object(option, root, random, fullness, depth)
    if kind == "array":
        count = min(max(option.get("minItems", 0), 1 if depth < 3 else 0), 8)
        return [
            _value(option.get("items"), root, random, fullness, depth + 1) for _ in range(count)
        ]
    return _scalar(option, kind, random)


def _scalar(schema: Json, kind: str, random: Random) -> Any:
    if kind in ("integer", "number"):
        low: Any = schema.get("minimum", schema.get("exclusiveMinimum", 0))
        return min(int(low) + random.randint(1, 99), int(schema.get("maximum", 10**9)))
    if kind == "boolean":
        return random.random() < 0.5
    # Distinct text, so that two parameters cannot be swapped unnoticed.
    text = f"v{random.randrange(10**6)}".ljust(min(schema.get("minLength", 0), 4096), "x")
    return None if kind == "null" else text[: schema.get("maxLength")]
