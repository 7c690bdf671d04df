"""Reads and writes a plan file, keeping the text of whatever has not changed.

A YAML library ties a comment to the value before it, so moving or dropping one edit would take
the next edit's comment with it. Whole blocks of text have no such trouble.
"""

import re
from collections import defaultdict
from difflib import SequenceMatcher
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString
from ruamel.yaml.tokens import ScalarToken

from toolhone.core.errors import InputError, did_you_mean
from toolhone.core.jsontext import Json, to_json
from toolhone.files.text import read_text
from toolhone.files.yaml import dump_yaml, line_of, parse_yaml, plain
from toolhone.plan.edits import KINDS
from toolhone.plan.model import PLAN_VERSION, Plan
from toolhone.plan.sections import FROM_FILE, Origin, clean_key

_COMMENT = re.compile(r"(?:^|(?<=\s))#.*", re.M)

_HEADER = """\
# A toolhone plan. Loading it starts the programs that it names.
# Edit it freely: 'toolhone curate' keeps every edit that you add, change or comment on.
"""
_LISTS = ("sources", "edits")
_ON_ONE_LINE = {"args", "learnt_from", "pinned"}
_NEEDS_ESCAPES = re.compile(
    r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff\ud800-\udfff]|\A\s|\s\Z"
)


class Block(NamedTuple):
    text: str
    """From the comments above it to its last line."""
    comments: list[str]


class Blocks(NamedTuple):
    sections: dict[str, Block]
    """By key. One that has `items` stops before the first."""
    items: dict[str, list[Block]]
    """Each edit and each source."""
    ending: Block


def split_blocks(text: str, document: Any) -> Blocks:
    lines = text.split("\n")
    comments = _comments_by_line(text)
    starts: list[tuple[int, str, bool]] = []
    for key, (line, *_) in document.lc.data.items():
        starts.append((line, name := clean_key(key), False))
        if name in _LISTS and isinstance(listed := document[key], CommentedSeq):
            lines_of_items = [listed.lc.item(index)[0] for index in range(len(listed))]
            if name == "edits" or not listed.fa.flow_style():
                starts += [(start, name, True) for start in lines_of_items]

    def top(line: int) -> int:
        """The first of the comments and blank lines that lead up to a line."""
        while line > 0 and lines[line - 1].strip() in ("", "-", comments.get(line - 1)):
            line -= 1
        return line

    def block(first: int, end: int) -> Block:
        inside = [comments[line] for line in range(first, end) if line in comments]
        return Block("".join(f"{line}\n" for line in lines[first:end]), inside)

    cuts = [0, *(top(line) for line, _, _ in starts[1:]), top(len(lines))]
    blocks = Blocks({}, {key: [] for key in _LISTS}, block(cuts[-1], len(lines)))
    for (_, key, is_item), (first, end) in zip(starts, pairwise(cuts), strict=True):
        if is_item:
            blocks.items[key].append(block(first, end))
        else:
            blocks.sections[key] = block(first, end)
    return blocks


def _comments_by_line(text: str) -> dict[int, str]:
    """What starts with # outside every scalar."""
    last = max((match.end() for match in _COMMENT.finditer(text)), default=0)
    masked = list(text[:last])
    for token in YAML(typ="safe", pure=True).scan(text):
        if token.start_mark.index >= last:
            break
        if isinstance(token, ScalarToken):
            for index in range(token.start_mark.index, min(token.end_mark.index, last)):
                masked[index] = "x" if masked[index] == "#" else masked[index]
    found = (_COMMENT.search(line) for line in "".join(masked).split("\n"))
    return {number: match[0].strip() for number, match in enumerate(found) if match}


def is_plan(document: object) -> bool:
    """Whether parsed YAML or JSON is meant as a plan, rather than a catalog or a config."""
    keys = set(map(clean_key, document)) if isinstance(document, dict) else set()
    if keys & {"tools", "mcpservers", "servers", "mcp_servers"}:
        return False
    return bool(keys & {"sources", "edits", "pipelines", "fingerprints"})


def read_plan(path: str | Path) -> Plan:
    """Raises `InputError` with the line of the first mistake."""
    return parse_plan(read_text(path), path)


def parse_plan(text: str, path: str | Path) -> Plan:
    document = parse_yaml(text, path)
    if not is_plan(document):
        remedy = "A plan has 'version' and 'sources'; 'toolhone curate' writes one."
        raise InputError("is not a toolhone plan", path=path, remedy=remedy)
    keys = {clean_key(key): key for key in document}
    version = document.get(keys.get("version"), PLAN_VERSION)
    if _is_newer(version):
        raise InputError(
            f"the plan is in format {version}, and this toolhone reads up to {PLAN_VERSION}",
            path=path,
            line=line_of(document, keys["version"]),
            remedy="Upgrade toolhone.",
        )
    try:
        plan = Plan.model_validate(plain(document), context=FROM_FILE)
    except ValidationError as error:
        # In a union the deepest complaint is from the branch that was meant.
        first = error.errors()[0]["loc"][:3]
        related = [detail for detail in error.errors() if detail["loc"][:3] == first]
        raise _explained(max(related, key=lambda d: len(d["loc"])), document, path) from None
    plan._origin = Origin(str(path), document=document)
    blocks = split_blocks(text, document).items["edits"] if plan.edits else []
    for index, edit in enumerate(plan.edits):
        commented = index < len(blocks) and bool(blocks[index].comments)
        edit._origin = Origin(str(path), line_of(document, keys["edits"], index), None, commented)
    return plan


def _is_newer(version: Any) -> bool:
    try:
        return float(version) > PLAN_VERSION
    except (TypeError, ValueError):
        return False  # validation says what is wrong with it


def _explained(detail: ErrorDetails, document: Any, path: str | Path) -> InputError:
    context = detail.get("ctx", {})
    steps = _as_written(document, [*detail["loc"], *([context["key"]] if "key" in context else [])])
    place = ".".join(str(step) for step in steps if not isinstance(step, int))
    message = detail["msg"].removeprefix("Value error, ")
    problem, remedy = f"{place}: {message[0].lower()}{message[1:]}", ""
    if detail["type"] in ("unknown_key", "repeated_key"):
        problem, remedy = message, context["advice"]
    elif detail["type"] == "missing":
        problem, remedy = f"{place}: '{detail['loc'][-1]}' is missing", "Add that key."
    elif detail["type"] == "union_tag_not_found" and detail["loc"][0] == "edits":
        given = detail["input"]
        first = str(next(iter(given), "")) if isinstance(given, dict) else ""
        problem = f"unknown kind of edit '{first}'" if first else "this is not an edit"
        remedy = did_you_mean(first, KINDS) or f"An edit starts with one of: {', '.join(KINDS)}."
    return InputError(problem, path=path, line=line_of(document, *steps), remedy=remedy)


def _as_written(node: Any, steps: list[str | int]) -> list[str | int]:
    """Pydantic's steps as the document spells them, without its labels for union branches."""
    found: list[str | int] = []
    for step in steps:
        if isinstance(node, dict):
            key = next((key for key in node if clean_key(key) == clean_key(step)), None)
        else:
            key = step if isinstance(node, list) and isinstance(step, int) else None
        if key is not None:
            found.append(key)
            node = node[key]
    return found


def plan_text(plan: Plan, old_text: str, path: str | Path) -> str:
    """The plan as YAML, with the comments and the layout of the text that it replaces."""
    document = plan.to_document()
    if not old_text.strip():
        return _checked(_HEADER + _fresh(document), path)
    old = parse_plan(old_text, path)
    blocks = split_blocks(old_text, old._origin.document)
    text = _spliced(document, old.to_document(), blocks)
    if _reads_as(text, document, path):
        return text
    # Anchors or flow style tied the blocks together.
    items = [block for listed in blocks.items.values() for block in listed]
    every = [*blocks.sections.values(), *items, blocks.ending]
    return _checked("".join(map(_comments_of, every)) + _fresh(document), path)


def _checked(text: str, path: str | Path) -> str:
    try:
        parse_plan(text, path)
    except InputError as error:
        problem = f"would not open again ({error.problem}). Nothing was written"
        raise InputError(problem, path=path, remedy=error.remedy) from None
    return text


def _fresh(document: Json) -> str:
    return "\n".join(_section(key, value) for key, value in document.items())


def _spliced(new: Json, old: Json, blocks: Blocks) -> str:
    parts = []
    for key in Plan.model_fields:
        block = blocks.sections.get(key, Block("", []))
        items = blocks.items.get(key, [])
        if block.text and key != "edits" and new.get(key) == old.get(key):
            parts += [block.text, *(item.text for item in items)]
        elif key in new and key not in _LISTS and (text := _amended(block, {key: new[key]})):
            parts.append(text)
        elif key in new or block.comments or items:
            parts.append(("\n" if parts else "") + _comments_of(block))
            if key in _LISTS:
                parts.append(_list(key, new.get(key, []), old[key] if items else [], items))
            elif key in new:
                parts.append(_section(key, new[key]))
    return "".join(parts) + _comments_of(blocks.ending)


def _list(key: str, new: list[Json], old: list[Json], blocks: list[Block]) -> str:
    unused: dict[str, list[Block]] = defaultdict(list)
    for item, block in zip(old, blocks, strict=True):
        unused[_identity(item, block.comments)].append(block)
    gone = [item for item in old if key == "sources" and item not in new]
    earlier = {item["name"]: _identity(item, True) for item in gone if "name" in item}
    parts = []
    for item in new:
        same = unused[_identity(item, True)] or unused[_identity(item, False)]
        changed = unused[earlier.get(item.get("name"), "")]
        if same:
            parts.append(_indented(same.pop(0).text))
        elif changed and (text := _amended(changed[0], [item])):
            parts.append(_indented(text))
            del changed[0]
        else:
            parts.append(_section(key, [item]).removeprefix(f"{key}:\n"))
    orphans = "".join(_comments_of(block) for left in unused.values() for block in left)
    return orphans + (f"{key}:\n" + "".join(parts) if parts else f"{key}: []\n")


def _amended(block: Block, value: Json | list[Json]) -> str | None:
    """A commented block with another value, if every comment can stay beside what it is about."""
    if not block.comments:
        return None
    lines = block.text.splitlines(keepends=True)
    first = next(at for at, line in enumerate(lines) if line.strip()[:1] not in ("", "#"))
    try:
        text = dump_yaml(_updated(parse_yaml("".join(lines[first:]), ""), value))
    except InputError:  # it has an alias of something outside it
        return None
    text = "".join(lines[:first]) + text
    return text if all(comment in text for comment in block.comments) else None


def _updated(node: Any, value: Any, key: str = "") -> Any:
    """Parsed YAML, changed in place only where it differs from the value."""
    if plain(node) == value:
        return node
    if isinstance(node, dict) and isinstance(value, dict):
        for name in node.keys() - value.keys():
            del node[name]
        for name, item in value.items():
            node[name] = _updated(node[name], item, name) if name in node else _styled(item, name)
    elif isinstance(node, list) and isinstance(value, list):
        edits = SequenceMatcher(None, list(map(to_json, plain(node))), list(map(to_json, value)))
        for _, start, end, new_start, new_end in reversed(edits.get_opcodes()):
            for at, item in enumerate(value[new_start:new_end], start):
                if at < end:
                    node[at] = _updated(node[at], item)
                else:
                    node.insert(at, _styled(item))
            for at in reversed(range(start + new_end - new_start, end)):
                del node[at]
    else:
        return _styled(value, key)
    return node


def _identity(edit: Json, commented: object) -> str:
    """A commented edit keeps its text even when its token effect has moved."""
    return to_json([bool(commented), edit | {"tokens": None} if commented else edit])


def _indented(item: str) -> str:
    """A list item's text, moved to the indentation that new items get."""
    dash = re.search(r"^( *)-", item, re.M)
    depth = len(dash[1]) if dash else 2
    return item if depth == 2 else re.sub(rf"^ {{0,{depth}}}(?=.)", "  ", item, flags=re.M)


def _comments_of(block: Block) -> str:
    return "".join(f"{comment}\n" for comment in block.comments)


def _reads_as(text: str, document: Json, path: str | Path) -> bool:
    def without_tokens(plan: Json) -> Json:
        return plan | {"edits": [edit | {"tokens": None} for edit in plan["edits"]]}

    try:
        return without_tokens(parse_plan(text, path).to_document()) == without_tokens(document)
    except InputError:
        return False


def _section(key: str, value: Any) -> str:
    styled = _styled(value, key)
    if key == "fingerprints":
        for fingerprint in styled.values():
            fingerprint.fa.set_flow_style()
    return dump_yaml({key: styled})


def _styled(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return CommentedMap((name, _styled(item, name)) for name, item in value.items())
    if isinstance(value, list):
        listed = CommentedSeq(_styled(item) for item in value)
        if key in _ON_ONE_LINE:
            listed.fa.set_flow_style()
        return listed
    if isinstance(value, str) and _NEEDS_ESCAPES.search(value):
        return DoubleQuotedScalarString(value)
    if isinstance(value, str) and "\n" in value:
        return LiteralScalarString(value)
    return value
