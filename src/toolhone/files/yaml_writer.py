"""Writes values as YAML, over a person's text whose styles and comments stay."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from io import StringIO
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.error import CommentMark
from ruamel.yaml.scalarstring import (
    DoubleQuotedScalarString,
    FoldedScalarString,
    LiteralScalarString,
)
from ruamel.yaml.tokens import CommentToken

from toolhone.core.jsontext import Json, to_json
from toolhone.files.yaml import parse_yaml

_NEEDS_ESCAPES = re.compile(
    r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff\ud800-\udfff]|\A\s|\s\Z"
)


class YamlWriter:
    """Knows how one kind of file is laid out.

    Args:
        flow: The keys whose lists, or whose mapping's values, are written on one line.
        key_of: A key in its one spelling.
    """

    def __init__(self, flow: Collection[str], key_of: Callable[[Any], str]) -> None:
        self._flow, self._key_of = flow, key_of

    def fresh(self, value: Json) -> str:
        return "\n".join(_dumped(self._styled({key: each})) for key, each in value.items())

    def rewritten(self, text: str, comments: Mapping[int, str], old: Json, new: Json) -> str:
        """`old` is what the text means. A comment whose value has gone moves to the end."""
        root = _yaml().load(text)
        header = _give_comments_to_what_follows(root, text, comments)
        had = set(map(self._key_of, root))
        root = self._updated(root, old, new, "", force=True)
        for key in list(root)[1:]:
            if self._key_of(key) not in had:
                _put_above(root, key, "", 0)
        text = header + _dumped(root).lstrip("\n")
        left = Counter(comments.values()) - Counter(parse_yaml(text, "").comments.values())
        return text + "".join(f"{comment}\n" for comment in left.elements())

    def _updated(self, node: Any, old: Any, new: Any, key: str, force: bool = False) -> Any:
        """The node, or a copy that differs only where `new` differs from `old`."""
        if not force and to_json(old) == to_json(new):
            return node
        if all(isinstance(each, dict) for each in (node, old, new)):
            spelt = {self._key_of(name): name for name in node} | {str(n): n for n in node}
            made: Any = CommentedMap()
            # A key that `old` lacks was written out at its default.
            taken = {spelt[name] for name in (*old, *new) if name in spelt}
            for name in [*new, *(name for name in node if name not in taken)]:
                if name not in new:
                    made[name] = node[name]
                elif name in spelt:
                    made[spelt[name]] = self._updated(
                        node[spelt[name]], old.get(name), new[name], name
                    )
                else:
                    made[name] = self._styled({name: new[name]}, key)[name]
            made.ca.items.update({k: v for k, v in node.ca.items.items() if k in made})
        elif all(isinstance(each, list) for each in (node, old, new)) and len(node) == len(old):
            made = CommentedSeq()
            for at, (item, was) in enumerate(zip(new, _earlier_places(old, new), strict=True)):
                made.append(
                    self._styled(item)
                    if was is None
                    else self._updated(node[was], old[was], item, "")
                )
                if was in node.ca.items:
                    made.ca.items[at] = node.ca.items[was]
        else:
            return self._styled(new, key)
        if node.fa.flow_style() and not force and (key in self._flow or _is_flat(new)) and node:
            made.fa.set_flow_style()
        return made

    def _styled(self, value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            made = CommentedMap((name, self._styled(item, name)) for name, item in value.items())
            for item in made.values() if key in self._flow else ():
                if isinstance(item, CommentedMap):
                    item.fa.set_flow_style()
            return made
        if isinstance(value, list):
            listed = CommentedSeq(map(self._styled, value))
            if key in self._flow:
                listed.fa.set_flow_style()
            return listed
        if isinstance(value, str) and _NEEDS_ESCAPES.search(value):
            return DoubleQuotedScalarString(value)
        return LiteralScalarString(value) if isinstance(value, str) and "\n" in value else value


def _is_flat(value: Any) -> bool:
    items = value.values() if isinstance(value, dict) else value
    return not any(isinstance(item, dict) for item in items)


def _earlier_places(old: list[Any], new: list[Any]) -> list[int | None]:
    """Where each new item was: an equal one, or else a mapping that opens with the same pair."""

    def opening(item: Any) -> str:
        return to_json(next(iter(item.items()), None) if isinstance(item, dict) else item)

    places: list[int | None] = [None] * len(new)
    for mark in (to_json, opening):
        free = defaultdict(list)
        for at in sorted(set(range(len(old))).difference(places), reverse=True):
            free[mark(old[at])].append(at)
        for at, item in enumerate(new):
            if places[at] is None and (same := free[mark(item)]):
                places[at] = same.pop()
    return places


def _give_comments_to_what_follows(root: Any, text: str, comments: Mapping[int, str]) -> str:
    """ruamel ties a comment to the value before it, with which it would then move or vanish.

    Returns the comments that open the file.
    """
    lines, slots = ["", *text.split("\n")], list(_cleared(root, 0, set()))
    starts, top = [slot.line for slot in slots], root.lc.line + 1
    for slot in slots:
        blank = slot.line - 1
        while lines[blank].strip() == comments.get(blank):
            blank -= 1
        if (
            blank > top
            and not lines[blank].strip()
            and slot is slots[bisect_left(starts, slot.line)]
        ):
            _put_above(slot.parent, slot.key, "", 0)
    for line, comment in comments.items():
        before = lines[line].rstrip().removesuffix(comment)
        before = "" if before.strip() == "-" else before
        at = bisect_right(starts, line) - bool(before.strip())
        if line < top or not 0 <= at < len(slots):
            continue
        start, parent, key, indent = slots[at]
        if start == line and not isinstance(parent[key], LiteralScalarString | FoldedScalarString):
            gap = before[len(before.rstrip()) + 1 :]
            beside = parent.ca.items.setdefault(key, [None] * 4)
            beside[2 if isinstance(parent, dict) else 0] = CommentToken(
                gap + comment, CommentMark(0)
            )
        else:
            deeper = 0 if before.strip() else len(before) - lines[start].index(lines[start].strip())
            _put_above(parent, key, comment, indent + max(deeper, 0))
    return "".join(f"{line}\n" for line in lines[1:top] if line.strip()[:1] in ("#", ""))


class _Slot(NamedTuple):
    line: int
    parent: Any
    key: Any
    indent: int
    """As it will be written."""


def _cleared(node: Any, indent: int, seen: set[int]) -> Iterator[_Slot]:
    """Takes the comments out, and gives the places where one can stand."""
    if isinstance(node, LiteralScalarString | FoldedScalarString):
        node.comment = None  # type: ignore[union-attr]
    elif isinstance(node, CommentedMap | CommentedSeq) and id(node) not in seen:
        seen.add(id(node))
        node.ca.items.clear()
        node.ca.comment, node.ca.end = None, []
        for key, (line, *_) in (node.lc.data or {}).items():
            inside = list(_cleared(node[key], indent + 2, seen))
            if not node.fa.flow_style():
                yield from [_Slot(line + 1, node, key, indent), *inside]


def _put_above(parent: Any, key: Any, line: str, indent: int) -> None:
    slot = parent.ca.items.setdefault(key, [None] * 4)
    slot[1] = [*(slot[1] or ()), CommentToken(f"{line}\n", CommentMark(indent))]


def _yaml() -> YAML:
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 2**30  # ruamel can corrupt a quoted scalar when it folds the line
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


def _dumped(node: Any) -> str:
    _yaml().dump(node, out := StringIO())
    return out.getvalue()
