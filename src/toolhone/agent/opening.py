"""What a model is shown when a run opens: its tools, and each request after its precedents."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

from cachetools import LRUCache

from toolhone.agent.conversation import Conversation
from toolhone.core import Catalog, Middleware, ToolCall, ToolSpec
from toolhone.core.call import parse_arguments
from toolhone.core.catalog import Precedent
from toolhone.core.errors import ArgumentError
from toolhone.execution import Executor
from toolhone.models import Message
from toolhone.runtime import runnable

if TYPE_CHECKING:
    from toolhone.search.conversation import Said

# A list that has grown to this many times a new selection starts again from that selection.
_MOST_GROWTH = 2
_REQUESTS_KEPT = 4096

_found: WeakKeyDictionary[Catalog, LRUCache[bytes, list[Precedent]]] = WeakKeyDictionary()
_lock = threading.Lock()


class Opening(NamedTuple):
    conversation: Conversation
    """In the user's own words."""
    shown: Sequence[Message]
    """The same messages as the model reads them."""
    executor: Executor


def open_run(
    catalog: Catalog, earlier: Conversation, fresh: Conversation, middleware: Sequence[Middleware]
) -> Opening:
    """Continue `earlier` with `fresh`. It blocks while it ranks."""
    messages = [*earlier.messages, *fresh.messages]
    selects = catalog.layout.kind == "top-k"
    query, in_use = None, tuple[str, ...]()
    if selects:
        from toolhone.search.conversation import select_by

        query, in_use = select_by(catalog, _said(catalog, messages))
    ready = runnable(catalog, query=query, in_use=in_use, middleware=middleware)
    tools = ready.catalog.specs
    same_agent = (earlier.agent, earlier.system) == (fresh.agent, fresh.system)
    if same_agent and earlier.tools and all(spec.name in ready.catalog for spec in earlier.tools):
        tools = _grown(earlier.tools, tools) if selects and fresh.messages else earlier.tools
    if earlier.system != fresh.system or earlier.tools != tools:
        # Reasoning that was signed under another prompt or tool list would be refused.
        messages = [message.without_native() for message in messages]
    shown = _with_precedents(catalog, messages) if catalog.layout.precedents else messages
    return Opening(replace(fresh, messages=messages, tools=tools), shown, ready.executor)


def _grown(earlier: tuple[ToolSpec, ...], selected: tuple[ToolSpec, ...]) -> tuple[ToolSpec, ...]:
    """New tools go last, and none leaves without need, so that a cached prompt holds."""
    listed = {spec.name for spec in earlier}
    grown = (*earlier, *(spec for spec in selected if spec.name not in listed))
    return grown if len(grown) <= max(len(earlier), _MOST_GROWTH * len(selected)) else selected


def _said(catalog: Catalog, messages: Sequence[Message]) -> "list[Said]":
    from toolhone.search.conversation import Said

    return [
        Said(message.role, message.text, tuple(_called(catalog, call) for call in message.calls))
        for message in messages
    ]


def _called(catalog: Catalog, call: ToolCall) -> str:
    """The tool that a call was for. A layout's call tool has it among its arguments."""
    if call.name in catalog:
        return call.name
    try:
        return str(parse_arguments(call.name, call.arguments).get("name", call.name))
    except ArgumentError:
        return call.name


def _with_precedents(catalog: Catalog, messages: Sequence[Message]) -> list[Message]:
    """A request's precedents depend only on what came before it, so every turn shows the same.

    They are not stored with the conversation: a later policy may hide their operations.
    """
    from toolhone.search.conversation import select_by
    from toolhone.search.precedents import after_precedents, nearest_precedents

    with _lock:
        known = _found.setdefault(catalog, LRUCache(_REQUESTS_KEPT))
    said, shown, so_far = _said(catalog, messages), list(messages), sha256()
    for at, message in enumerate(messages):
        so_far.update(ascii(said[at]).encode())
        if message.role != "user" or not message.text.strip():
            continue
        with _lock:
            precedents = known.get(so_far.digest())
        if precedents is None:
            precedents = nearest_precedents(catalog, select_by(catalog, said[: at + 1]).query)
            with _lock:
                known[so_far.digest()] = precedents
        shown[at] = replace(message, text=after_precedents(catalog, precedents, message.text))
    return shown
