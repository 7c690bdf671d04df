"""Writes a plan file, keeping the text of whatever has not changed."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from toolhone.core.errors import InputError
from toolhone.core.jsontext import Json, to_json
from toolhone.files import read_text, write_atomic
from toolhone.files.yaml import dump_yaml
from toolhone.plan.blocks import Block, Blocks, split_blocks
from toolhone.plan.model import Plan
from toolhone.plan.reading import parse_plan

_HEADER = """\
# A toolhone plan. Loading it starts the programs that it names.
# Edit it freely: 'toolhone curate' keeps every edit that you add, change or comment on.
"""
_ON_ONE_LINE = {"args", "learnt_from", "pinned"}
_NEEDS_ESCAPES = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff]|\A\s|\s\Z")


def write_plan(plan: Plan, path: str | Path) -> None:
    """Replace the file in one step. No comment in the old file is lost.

    A file there that is not a plan is an error, and is left as it is.
    """
    old_text = read_text(path) if Path(path).exists() else ""
    document = plan.to_document()
    if not old_text.strip():
        write_atomic(path, _HEADER + _fresh(document))
        return
    old = parse_plan(old_text, path)
    blocks = split_blocks(old_text, old._origin.document)
    text = _spliced(document, old.to_document(), blocks)
    if not _reads_as(text, document, path):  # anchors or flow style tied the blocks together
        every = [*blocks.sections.values(), *blocks.edits, blocks.ending]
        text = "".join(map(_comments_of, every)) + _fresh(document)
    write_atomic(path, text)


def _fresh(document: Json) -> str:
    return "\n".join(_section(key, value) for key, value in document.items())


def _spliced(new: Json, old: Json, blocks: Blocks) -> str:
    parts = []
    for key in Plan.model_fields:
        block = blocks.sections.get(key, Block("", []))
        if block.text and key != "edits" and new.get(key) == old.get(key):
            parts.append(block.text)
        elif key in new or block.comments:
            parts.append(("\n" if parts else "") + _comments_of(block))
            if key == "edits":
                parts.append(_edits(new[key], old[key], blocks.edits))
            elif key in new:
                parts.append(_section(key, new[key]))
    return "".join(parts) + _comments_of(blocks.ending)


def _edits(new: list[Json], old: list[Json], blocks: list[Block]) -> str:
    unused: dict[str, list[Block]] = defaultdict(list)
    for edit, block in zip(old, blocks, strict=True):
        unused[_identity(edit, block.comments)].append(block)
    parts = []
    for edit in new:
        same = unused[_identity(edit, True)] or unused[_identity(edit, False)]
        if same:
            parts.append(_indented(same.pop(0).text))
        else:
            parts.append(_section("edits", [edit]).removeprefix("edits:\n"))
    orphans = "".join(_comments_of(block) for left in unused.values() for block in left)
    return orphans + ("edits:\n" + "".join(parts) if parts else "edits: []\n")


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
