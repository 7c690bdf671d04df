"""What a model is shown when a run opens: its tools, and each request after its precedents."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, cast

from toolhone.agent.conversation import Conversation
from toolhone.core import Catalog
from toolhone.core.tool import Middleware
from toolhone.execution import Executor
from toolhone.execution.journal import carried
from toolhone.layouts import kind_of
from toolhone.models import Message, Model
from toolhone.models.deferral import Deferral
from toolhone.runtime import ranks, runnable

if TYPE_CHECKING:
    from toolhone.layouts.conversation import Said
    from toolhone.models.adapter import Adapter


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
    query, in_use = None, tuple[str, ...]()
    if kind_of(catalog).per_request:
        from toolhone.layouts.conversation import select_by

        query, in_use = select_by(catalog, _said(messages))
    ready = runnable(catalog, query=query, in_use=in_use, middleware=middleware)
    tools = ready.catalog.specs
    same_agent = (earlier.agent, earlier.system) == (fresh.agent, fresh.system)
    if same_agent and earlier.tools and all(spec.name in ready.catalog for spec in earlier.tools):
        tools = earlier.tools
    if earlier.system != fresh.system or earlier.tools != tools:
        # Reasoning that was signed under another prompt or tool list would be refused.
        messages = [message.without_native() for message in messages]
    shown = _with_precedents(catalog, messages) if ranks(catalog) else messages
    unrepaired = carried(earlier.unrepaired) if fresh.messages else earlier.unrepaired
    whole = replace(fresh, messages=messages, tools=tools, id=earlier.id, unrepaired=unrepaired)
    return Opening(whole, shown, ready.executor)


def deferring(model: Model, shown: Catalog) -> Model:
    """The model, loading what a search finds through its provider, if the user asked for that."""
    if not getattr(model, "defer_tools", False):
        return model
    from toolhone.layouts.call_tool import CallTool
    from toolhone.layouts.search_tool import SearchTool

    callers = {tool.spec.name for tool in shown if isinstance(tool.base, CallTool)}
    for tool in shown:
        if isinstance(search := tool.base, SearchTool):
            deferral = Deferral(tool.spec.name, callers, search.findable)
            return cast("Adapter", model).deferring(deferral)
    return model


def _said(messages: Sequence[Message]) -> "list[Said]":
    from toolhone.layouts.conversation import Said

    return [Said(each.role, each.text) for each in messages]


def _with_precedents(catalog: Catalog, messages: Sequence[Message]) -> list[Message]:
    """They are not stored with the conversation: a later policy may hide their operations."""
    from toolhone.layouts.conversation import requests_as_shown

    shown = requests_as_shown(catalog, _said(messages))
    return [
        replace(each, text=shown[at]) if at in shown else each for at, each in enumerate(messages)
    ]
