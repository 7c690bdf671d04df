"""A model, its tools and its rules."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Sequence
from copy import copy

from toolhone.agent.conversation import Conversation
from toolhone.agent.delegate import Delegate, describe
from toolhone.agent.events import Event, OnEvent
from toolhone.agent.inside import unmetered
from toolhone.agent.limits import Limits
from toolhone.agent.loop import Loop
from toolhone.agent.run import AgentRun
from toolhone.agent.scope import OpenScopes, Scope
from toolhone.agent.toolbox import Tools, gather_tools, make_executor, open_conversation
from toolhone.core import Middleware, Tool
from toolhone.core.context import run_in_call
from toolhone.core.errors import InputError
from toolhone.execution.approval import Approver
from toolhone.models import Message, ModelLike, resolve_model


class Agent:
    """Calls a model and its tools in turn until the model answers.

    An agent keeps nothing between runs, so one can serve many at once.

    Args:
        model: `provider:name`, a `Model` or a LangChain chat model.
        tools: A catalog, or a list of tools and functions, which may hold one catalog too.
        system: The system prompt. Nothing is ever added to it.
        name: Names the agent in events, reports and `as_tool`.
        description: What it is for. Other agents read it when they choose whom to ask.
        limits: When to stop. They also bind the agents that this one's tools start.
        approve: Asked before each operation that is not declared read-only. True runs it; False
            or a reason refuses it. Without it, every call runs.
        middleware: Wraps every operation, outside the catalog's own.
    """

    def __init__(
        self,
        model: ModelLike,
        tools: Tools = (),
        *,
        system: str | None = None,
        name: str = "agent",
        description: str | None = None,
        limits: Limits | None = None,
        approve: Approver | None = None,
        middleware: Sequence[Middleware] = (),
    ) -> None:
        self.model = unmetered(resolve_model(model))
        self.catalog = gather_tools(tools)
        self.system = system
        self.name = name
        self.description = description
        self.limits = limits or Limits()
        self.approve = approve
        self.middleware = tuple(middleware)

    def run(
        self,
        prompt: str | None = None,
        *,
        conversation: Conversation | None = None,
        on_event: OnEvent | None = None,
    ) -> AgentRun:
        """The blocking form of `arun`."""
        return run_in_call(self.arun(prompt, conversation=conversation, on_event=on_event))

    async def arun(
        self,
        prompt: str | None = None,
        *,
        conversation: Conversation | None = None,
        on_event: OnEvent | None = None,
    ) -> AgentRun:
        """Run to an answer or a limit. Raises `RunFailed` if the model fails.

        Args:
            prompt: The user's message. Leave it out to resume a conversation that was stopped.
            conversation: An earlier run's, to continue it. It is not changed.
            on_event: Told of each event as it happens. With it, the model's text is streamed.
        """
        earlier = conversation or Conversation()
        _check_opening(prompt, earlier)
        said = [] if prompt is None else [Message.user(prompt)]
        fresh = Conversation(said, system=self.system, agent=self.name)
        catalog, opening = await open_conversation(self.catalog, earlier, fresh)
        with Scope(limits=self.limits, approve=self.approve, on_event=on_event) as scope:
            scopes = OpenScopes(scope)
            executor = make_executor(catalog, self.middleware, scopes.approvals())
            return await Loop(self.model, opening, executor, scopes).run()

    async def astream(
        self, prompt: str | None = None, *, conversation: Conversation | None = None
    ) -> AsyncIterator[Event]:
        """The events of a run, ending with `RunFinished`. Closing the iterator cancels the run."""
        events: asyncio.Queue[Event | None] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def deliver(event: Event | None) -> None:
            loop.call_soon_threadsafe(events.put_nowait, event)

        task = loop.create_task(self.arun(prompt, conversation=conversation, on_event=deliver))
        task.add_done_callback(lambda _: deliver(None))
        try:
            while (event := await events.get()) is not None:
                yield event
            await task
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    def as_tool(self, name: str | None = None, description: str | None = None) -> Tool:
        """A tool that takes a `request` and answers it in a run with a history of its own."""
        return Delegate(self.arun, name or self.name, description or describe(self), self.catalog)

    def with_tools(self, *tools: Tool) -> Agent:
        """A copy that also has these tools."""
        twin = copy(self)
        twin.catalog = gather_tools([self.catalog, *tools])
        return twin

    def __repr__(self) -> str:
        return f"<Agent {self.name}: {self.model.name}, {len(self.catalog)} tools>"


def _check_opening(prompt: str | None, earlier: Conversation) -> None:
    last = earlier.messages[-1] if earlier.messages else None
    if last is not None and last.calls:
        raise InputError(
            "The conversation ends with tool calls that have no results",
            remedy="Add Message.results(...) for them, or drop the last message.",
        )
    if prompt is None and last is not None and last.role != "assistant":
        return
    if not (isinstance(prompt, str) and prompt.strip()):
        raise InputError("There is nothing to answer", remedy="Give the prompt as text.")
