"""Cuts a plan's text into sections and edits, each with its comments.

A YAML library ties a comment to the value before it, so moving or dropping one edit would take
the next edit's comment with it. Whole blocks of text have no such trouble.
"""

import re
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedSeq
from ruamel.yaml.tokens import ScalarToken

from toolhone.plan.section import clean_key

_COMMENT = re.compile(r"(?:^|(?<=\s))#.*", re.M)


class Block(NamedTuple):
    text: str
    """From the comments above it to its last line."""
    comments: list[str]


class Blocks(NamedTuple):
    sections: dict[str, Block]
    """By key. That of `edits` stops before the first edit."""
    edits: list[Block]
    ending: Block


def split_blocks(text: str, document: Any) -> Blocks:
    lines = text.split("\n")
    comments = _comments_by_line(text)
    starts: list[tuple[int, str | None]] = []
    for key, (line, *_) in document.lc.data.items():
        starts.append((line, clean_key(key)))
        if clean_key(key) == "edits" and isinstance(edits := document[key], CommentedSeq):
            starts += [(edits.lc.item(index)[0], None) for index in range(len(edits))]

    def top(line: int) -> int:
        """The first of the comments and blank lines that lead up to a line."""
        while line > 0 and lines[line - 1].strip() in ("", "-", comments.get(line - 1)):
            line -= 1
        return line

    def block(first: int, end: int) -> Block:
        inside = [comments[line] for line in range(first, end) if line in comments]
        return Block("".join(f"{line}\n" for line in lines[first:end]), inside)

    cuts = [0, *(top(line) for line, _ in starts[1:]), top(len(lines))]
    pieces = [(key, block(cuts[i], cuts[i + 1])) for i, (_, key) in enumerate(starts)]
    return Blocks(
        {key: piece for key, piece in pieces if key is not None},
        [piece for key, piece in pieces if key is None],
        block(cuts[-1], len(lines)),
    )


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
