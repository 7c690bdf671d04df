"""What to select tools by in a conversation, whose last line may only say "yes, do it"."""

import threading
from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple
from weakref import WeakKeyDictionary

from cachetools import LRUCache

from toolhone.core import Catalog
from toolhone.core.catalog import Precedent
from toolhone.layouts import kind_of, present
from toolhone.layouts.precedents import after_precedents, nearest_precedents
from toolhone.search.finder import finder_of
from toolhone.text.words import key_words

_REQUESTS_READ = 3
_LONGEST_REPLY = 400
_FEWEST_WORDS = 3
_REQUESTS_KEPT = 4096

_Found = tuple[list[Precedent], list[str]]
_found: WeakKeyDictionary[Catalog, LRUCache[bytes, _Found]] = WeakKeyDictionary()
_lock = threading.Lock()


class Said(NamedTuple):
    """One message. Only the roles `user` and `assistant` are read."""

    role: str
    text: str


class Selection(NamedTuple):
    """What to rank tools and precedents by, and the tools that stay shown whatever their rank."""

    query: str
    in_use: tuple[str, ...] = ()


def select_by(catalog: Catalog, messages: Sequence[Said]) -> Selection:
    """What the tool list is chosen by. It may block while it ranks.

    That is the first request, since a list that changed would cost the whole prompt cache.
    """
    starts = _starts(messages)
    return last_reading(catalog, messages[: starts[0] + 1]) if starts else Selection("")


def requests_as_shown(catalog: Catalog, messages: Sequence[Said]) -> dict[int, str]:
    """Each request that has something before it, by its place. It may block while it ranks.

    That is its precedents, and the tools that it needs and the list lacks. They depend only on
    what came earlier, so every turn shows the same.
    """
    if not (catalog.layout.precedents or kind_of(catalog).per_request):
        return {}
    with _lock:
        known = _found.setdefault(catalog, LRUCache(_REQUESTS_KEPT))
    shown, so_far, offered = {}, sha256(), set[str]()
    for at, said in enumerate(messages):
        so_far.update(ascii((said.role, said.text)).encode())
        if said.role != "user" or not said.text.strip():
            continue
        with _lock:
            found = known.get(so_far.digest())
        if found is None:
            found = _found_for(catalog, messages[: at + 1])
            with _lock:
                known[so_far.digest()] = found
        precedents, names = found
        more = [catalog[name] for name in names if name not in offered] if offered else []
        offered.update(["", *names])
        if precedents or more:
            shown[at] = after_precedents(catalog, precedents, said.text, more)
    return shown


def _found_for(catalog: Catalog, messages: Sequence[Said]) -> _Found:
    query, in_use = last_reading(catalog, messages)
    names = present(catalog, query, in_use=in_use).names if kind_of(catalog).per_request else []
    return nearest_precedents(catalog, query), [name for name in names if name in catalog]


def _starts(messages: Sequence[Said]) -> list[int]:
    return [at for at, said in enumerate(messages) if said.role == "user" and said.text.strip()]


def last_reading(catalog: Catalog, messages: Sequence[Said]) -> Selection:
    """The last request. One that is short, or close to no tool, is read with what led to it.

    Nothing tells a new subject from a reply for certain, so each reading's best tool is shown.
    """
    starts = _starts(messages)[-_REQUESTS_READ:]
    request = messages[starts[-1]].text
    if len(starts) == 1 and not _replies(messages[: starts[0]]):
        return Selection(request)
    before = _before(catalog, messages, starts)
    query = request if _stands_alone(catalog, request) else f"{before}\n{request}"
    if not kind_of(catalog).per_request:
        return Selection(query)
    readings = (before, request) if query == request or _fits(catalog, request) else (before,)
    best = (hit.name for text in readings for hit in finder_of(catalog).search(text, 1))
    return Selection(query, tuple(best))


def _before(catalog: Catalog, messages: Sequence[Said], starts: Sequence[int]) -> str:
    """What led to the last request, back to an earlier one that says what it wants."""
    texts = _replies(messages[: starts[-1]])[-1:]
    for start in reversed(starts[:-1]):
        texts.insert(0, messages[start].text)
        if _stands_alone(catalog, messages[start].text):
            break
    return "\n".join(texts)


def _replies(messages: Sequence[Said]) -> list[str]:
    # An offer or a question comes at the end of a reply.
    spoken = (said.text.strip() for said in messages if said.role == "assistant")
    return [text[-_LONGEST_REPLY:] for text in spoken if text]


def _stands_alone(catalog: Catalog, request: str) -> bool:
    return len(key_words(request)) >= _FEWEST_WORDS and _fits(catalog, request)


def _fits(catalog: Catalog, request: str) -> bool:
    return finder_of(catalog).index.fits(request)
