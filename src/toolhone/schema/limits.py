"""Bounds on a schema from outside, so that no later step runs out of stack, time or memory."""

from typing import Any

from toolhone.core.jsontext import Json
from toolhone.schema.walk import DEFINITIONS, children, lookup, references, walk

DEEPEST = 100
MOST_VALUES = 200_000
MOST_EXPANDED = 1_000_000
DEEPEST_EXPANDED = 200
MOST_NAMED = 200


def over_limit(schema: Json) -> str | None:
    """Which limit the schema is over, as the end of a sentence about it, or None."""
    count, level, has_references = 0, [schema], False
    for _ in range(DEEPEST):
        has_references |= any(isinstance(node, dict) and "$ref" in node for node in level)
        count += sum(map(len, level))
        if count > MOST_VALUES:
            return f"is over the limit of {MOST_VALUES:,} values"
        if not (level := [child for node in level for child in _containers(node)]):
            return _over_expansion_limit(schema) if has_references else None
    return f"is nested deeper than the limit of {DEEPEST} levels"


def unresolved_references(schema: Json) -> list[str]:
    """Each `$ref` that leads nowhere in the schema itself. Nothing is fetched."""
    found = dict.fromkeys(references(schema))
    return [reference for reference in found if resolve_reference(schema, reference) is None]


def resolve_reference(root: Json, reference: str) -> Json | bool | None:
    """The schema that a pointer, an anchor or an embedded `$id` names, or None."""
    address, _, fragment = reference.partition("#")
    if address:
        embedded = next((node for node in walk(root) if node.get("$id") == address), None)
        return None if embedded is None else resolve_reference(embedded, f"#{fragment}")
    if not fragment or fragment.startswith("/"):
        target = lookup(root, f"#{fragment}")
        return target if isinstance(target, dict | bool) else None
    for node in walk(root):
        if fragment in (node.get("$anchor"), node.get("$dynamicAnchor")) or (
            node.get("$id") == reference
        ):
            return node
    return None


def _containers(node: Any) -> list[Any]:
    values = node.values() if isinstance(node, dict) else node
    return [value for value in values if isinstance(value, dict | list)]


def _over_expansion_limit(root: Json) -> str | None:
    """Measures the schema as if its references were written out, a cycle counting once."""
    # Each of these is looked for through the whole schema.
    if len({each for each in references(root) if not each.startswith("#/")}) > MOST_NAMED:
        return f"has more than {MOST_NAMED} $ref targets that are not local pointers"
    targets: dict[str, Any] = {}

    def parts(node: Json) -> list[Json]:
        found = list(children({key: node[key] for key in node if key not in DEFINITIONS}))
        if isinstance(reference := node.get("$ref"), str):
            if reference not in targets:
                targets[reference] = resolve_reference(root, reference)
            found += [targets[reference]] if isinstance(targets[reference], dict) else []
        return found

    measured: dict[int, tuple[int, int]] = {}
    pending: list[tuple[Json, list[Json] | None]] = [(root, None)]
    while pending:
        node, below = pending.pop()
        if below is None and id(node) not in measured:
            measured[id(node)] = (1, 1)
            pending.append((node, below := parts(node)))
            pending.extend((part, None) for part in below)
        elif below:
            sizes, depths = zip(*(measured[id(part)] for part in below), strict=True)
            size, depth = measured[id(node)] = (1 + sum(sizes), 1 + max(depths))
            if size > MOST_EXPANDED:
                return f"expands through $ref past the limit of {MOST_EXPANDED:,} schemas"
            if depth > DEEPEST_EXPANDED:
                return f"nests through $ref past the limit of {DEEPEST_EXPANDED} levels"
    return None
