"""Writes a schema built from `$ref`, `allOf`, `anyOf` or `oneOf` as one plain object.

The result accepts all that the original does, and may accept more.
"""

from typing import Any

from toolhone.core.jsontext import Json
from toolhone.schema.walk import DEFINITIONS, lookup, references, with_children

COMBINING = ("$ref", "allOf", "anyOf", "oneOf")
_NOT_INHERITED = ("$defs", "definitions", "$id", "$anchor", "$schema")
_MOST_INLINED = 2000
_DEEPEST_INLINED = 40


def flat_root(root: Json) -> Json:
    """The root with the parameters of all its parts at the top."""
    if not any(keyword in root for keyword in COMBINING):
        return root
    return Flattener(root).flat(root)


def with_references_inlined(root: Json) -> Json:
    """The schema without any `$ref`. Where it recurs or grows too large, only the type is left."""
    if not any(references(root)):
        return root
    flattener, written = Flattener(root), 0

    def inline(node: Any, above: tuple[int, ...]) -> Any:
        nonlocal written
        if not isinstance(node, dict):
            return node
        flat = {k: v for k, v in flattener.flat(node, ()).items() if k not in DEFINITIONS}
        written += 1
        if id(node) in above or len(above) > _DEEPEST_INLINED or written > _MOST_INLINED:
            return {key: flat[key] for key in ("type", "description", "enum") if key in flat}
        return with_children(flat, lambda child: inline(child, (*above, id(node))))

    inlined: Json = inline(root, ())
    return inlined


class Flattener:
    def __init__(self, root: Json) -> None:
        self._root = root
        self._done: dict[int, tuple[Json, Json]] = {}

    def flat(self, node: Any, unions: tuple[str, ...] = ("anyOf", "oneOf")) -> Json:
        """The node with its `$ref` and `allOf` written out, and these unions too."""
        if not isinstance(node, dict):
            return {}
        if id(node) in self._done:
            return self._done[id(node)][1]
        self._done[id(node)] = node, {}  # a part that includes itself adds nothing
        own = {key: node[key] for key in node if key not in ("$ref", "allOf", *unions)}
        reference = node.get("$ref")
        target = lookup(self._root, reference) if isinstance(reference, str) else None
        for part in [target, *_listed(node.get("allOf"))]:
            own = _both(own, self.flat(part, unions))
        for keyword in unions:
            options = [self.flat(each) for each in _listed(node.get(keyword))]
            own = _both(own, _either([each for each in options if _may_be_object(each)]))
        self._done[id(node)] = node, own
        return own


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _properties(schema: Json) -> Json:
    return schema["properties"] if isinstance(schema.get("properties"), dict) else {}


def _may_be_object(schema: Json) -> bool:
    declared = schema.get("type", "object")
    return "object" in (declared if isinstance(declared, list) else [declared])


def _both(first: Json, second: Json) -> Json:
    both = first | {k: v for k, v in second.items() if k not in first and k not in _NOT_INHERITED}
    if _properties(second):
        properties = both["properties"] = dict(_properties(first))
        for name, child in _properties(second).items():
            known = properties.get(name)
            is_pair = isinstance(known, dict) and isinstance(child, dict)
            properties[name] = _both(properties[name], child) if is_pair else known or child
    if required := [*_listed(first.get("required")), *_listed(second.get("required"))]:
        both["required"] = list(dict.fromkeys(map(str, required)))
    texts = dict.fromkeys(
        str(each["description"]) for each in (first, second) if "description" in each
    )
    return both | {"description": " ".join(texts)} if len(texts) > 1 else both


def _either(options: list[Json]) -> Json:
    if len(options) < 2:
        return options[0] if options else {}
    variants: dict[str, list[Any]] = {}
    for option in options:
        for name, child in _properties(option).items():
            if child is not False and child not in variants.setdefault(name, []):
                variants[name].append(child)
    needs = [list(map(str, _listed(option.get("required")))) for option in options]
    shared = [name for name in needs[0] if all(name in each for each in needs)]
    either: Json = {
        "properties": {name: _any_of(found) for name, found in variants.items()},
        "required": shared,
    }
    forms = [_form(option, need, shared) for option, need in zip(options, needs, strict=True)]
    if len(set(forms)) > 1:
        either["description"] = f"Give one of: {'; or '.join(dict.fromkeys(forms))}."
    return either


def _any_of(variants: list[Any]) -> Any:
    return variants[0] if len(variants) == 1 else {"anyOf": variants}


def _form(option: Json, required: list[str], shared: list[str]) -> str:
    """What one option of a union asks for, such as `kind="circle", radius`."""
    fixed = {
        name: child["const"] if "const" in child else child["enum"][0]
        for name, child in _properties(option).items()
        if isinstance(child, dict) and ("const" in child or len(_listed(child.get("enum"))) == 1)
    }
    parts = [f"{name}={value!r}" for name, value in fixed.items()]
    parts += [name for name in required if name not in shared and name not in fixed]
    return ", ".join(parts) or "nothing more"
