"""Cuts a document into passages with ids that a person can follow."""

from __future__ import annotations

import re
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

# About what the embedding model reads of a text.
_PASSAGE_CHARS = 900
_HEADING = re.compile(r"#{1,6}\s+(\S.*)")
_UNDERLINE = re.compile(r"={3,}|-{3,}|~{4,}")
_NOT_WORD = re.compile(r"\W+")


class DocPassage(NamedTuple):
    id: str
    """`file#heading`, numbered from the second passage under one heading."""
    title: str
    text: str


def split_document(name: str, text: str) -> Iterator[DocPassage]:
    seen: Counter[str] = Counter()
    document_title = None
    for heading, body in _sections(unicodedata.normalize("NFC", text)):
        document_title = document_title or heading
        titles = (document_title or PurePosixPath(name).stem, heading)
        title = ": ".join(dict.fromkeys(filter(None, titles)))
        anchor = _NOT_WORD.sub("-", heading.lower()).strip("-")[:60]
        base = f"{name}#{anchor}" if anchor else name
        for piece in _pieces(body):
            seen[base] += 1
            yield DocPassage(base if seen[base] == 1 else f"{base}:{seen[base]}", title, piece)


def _sections(text: str) -> Iterator[tuple[str, str]]:
    heading, in_code = "", False
    body: list[str] = []
    for line in text.splitlines():
        in_code ^= line.lstrip().startswith("```")
        marked = None if in_code else _HEADING.fullmatch(line)
        stands_alone = bool(body and body[-1].strip()) and not any(map(str.strip, body[-2:-1]))
        if marked or (stands_alone and not in_code and _UNDERLINE.fullmatch(line.rstrip())):
            following = marked[1].rstrip("# ") if marked else body.pop().strip()
            yield heading, "\n".join(body)
            heading, body = following, []
        else:
            body.append(line)
    yield heading, "\n".join(body)


def _pieces(body: str) -> Iterator[str]:
    """Whole paragraphs while they fit; a longer one is cut between lines or words."""
    piece = ""
    for paragraph in re.split(r"\n\s*\n", body.strip()):
        joint = "\n\n"
        for part in _parts(paragraph):
            if piece and len(piece) + len(part) > _PASSAGE_CHARS:
                yield piece
                piece = ""
            piece, joint = f"{piece}{joint}{part}" if piece else part, "\n"
    if piece:
        yield piece


def _parts(paragraph: str) -> list[str]:
    if len(paragraph) <= _PASSAGE_CHARS:
        return [paragraph]
    return [part for line in paragraph.splitlines() for part in textwrap.wrap(line, _PASSAGE_CHARS)]
