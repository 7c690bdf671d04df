"""A model with its tools and its rules, and an agent or a team as a tool of another."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from copy import copy
from functools import partial
from typing import Any, Protocol, TypeAlias

from toolhone.agent.conversation import Conversation
from toolhone.agent.loop import Loop, unmetered
from toolhone.agent.opening import open_run
from toolhone.agent.run import AgentRun, Event, OnEvent
from toolhone.agent.scope import Limits, OpenScopes, Scope
from toolhone.core import Catalog, Hints, Tool, ToolSpec
from toolhone.core.errors import InputError, ToolError
from toolhone.core.jsontext import Json
from toolhone.core.loops import in_own_thread
from toolhone.core.names import portable
from toolhone.core.router import operations_of
from toolhone.core.tool import Middleware, current_invocation, run_in_call
from toolhone.execution.approval import Approver
from toolhone.models import Message, resolve_model
from toolhone.models.resolve import ModelLike
from toolhone.runtime import gather_tools, ranks
from toolhone.schema.validate import SchemaTool

Tools: TypeAlias = Catalog | Iterable[Tool | Catalog | Callable[..., Any]]

_SCHEMA = {
    "type": "object",
    "properties": {
        "request": {
            "type": "string",
            "minLength": 1,
            "description": "The whole task, with every detail: the agent sees nothing else.",
        }
    },
    "required": ["request"],
}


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
        with Scope(limits=self.limits, approve=self.approve, on_event=on_event) as scope:
            scopes = OpenScopes(scope)
            # An agent that a tool starts is under that tool's middleware, like any nested call.
            running = current_invocation.get()
            inherited = getattr(running.executor, "middleware", ()) if running else ()
            layers = (*inherited, *scopes.approvals(), *self.middleware)
            begin = partial(open_run, self.catalog, earlier, fresh, layers)
            opening = await in_own_thread(begin) if ranks(self.catalog) else begin()
            return await Loop(self.model, opening, scopes).run()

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


class Outcome(Protocol):
    """An agent's run or a team's."""

    @property
    def ok(self) -> bool: ...
    @property
    def text(self) -> str: ...
    @property
    def reason(self) -> str: ...
    @property
    def value(self) -> Any: ...


class Delegate(SchemaTool):
    """Gives a request to `answer`, which can do no more than `tools` can."""

    delegates = True

    def __init__(
        self,
        answer: Callable[[str], Awaitable[Outcome]],
        name: str,
        description: str,
        tools: Iterable[Tool],
    ) -> None:
        self.uses = tools = tuple(tools)
        behind = [found.spec.hints for tool in tools for found in operations_of(tool)]
        hints = Hints.most_cautious(behind)
        # A model need not do the same thing twice, whatever its tools promise.
        hints = Hints(
            hints.read_only if behind else True, hints.destructive, None, hints.open_world
        )
        super().__init__(ToolSpec(portable(name), description, _SCHEMA, hints=hints))
        self._answer = answer

    async def execute(self, prepared: Json) -> object:
        run = await self._answer(prepared["request"])
        if not run.ok:
            said = f" Its last words: {run.text}" if run.text.strip() else ""
            raise ToolError(f"{self.spec.name} did not finish. {run.reason}{said}")
        return run.text if run.value is None else run.value


def describe(agent: Agent) -> str:
    """What an agent is for: its own description, or else the names of its tools."""
    if agent.description:
        return agent.description
    names = agent.catalog.names
    opening = f"Give a task to the {agent.name} agent and get its answer."
    return f"{opening} Its tools: {', '.join(names)}." if names else opening
