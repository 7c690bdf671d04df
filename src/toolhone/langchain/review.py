"""A person's review of calls in LangGraph.

`HumanInTheLoopMiddleware` goes by the name in a call, so a merge, a rename or a pipeline would let
one past. Its rules are extended to every name that reaches their operation.
"""

import inspect
from collections.abc import Collection, Iterator
from importlib.metadata import version
from itertools import dropwhile, takewhile
from traceback import walk_stack
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from langgraph.types import interrupt

from toolhone.adapter import Adapter, Approve
from toolhone.core import Tool
from toolhone.core.errors import DefinitionError
from toolhone.core.jsontext import Json
from toolhone.core.router import operations_of
from toolhone.execution.approval import ApprovalRequest, Approver

_ON_THE_WAY = ("toolhone", "langgraph", "langchain_core", "pydantic")
_extended: WeakKeyDictionary[Any, "_Rules"] = WeakKeyDictionary()


def approver_for(approve: Approve) -> Approver | None:
    """`pause` asks as `HumanInTheLoopMiddleware` does, so the same client can answer."""
    return _interrupt if approve == "pause" else approve


def _interrupt(request: ApprovalRequest) -> Any:
    name, decisions = request.operation, ["approve", "edit", "reject"]
    return interrupt(
        {
            "action_requests": [{"name": name, "args": request.arguments}],
            "review_configs": [{"action_name": name, "allowed_decisions": decisions}],
        }
    )


def extend_review_rules(adapter: Adapter, name: str) -> None:
    """Give `name` a rule in the agent that is being created, if it may reach a ruled call."""
    for reviewer in _reviewers():
        rules = _extended.get(reviewer) or _extended.setdefault(reviewer, _Rules(reviewer))
        rules.adapters.add(adapter)
        if (related := rules.related(name)) - {name}:
            reviewer.interrupt_on[name] = rules.joined(related)


def _reviewers() -> list[Any]:
    """LangChain tells neither a tool nor a middleware what else its agent has, so look.

    None for a `ToolNode` of the user's own. Raises if LangChain builds it and they are not found.
    """
    frames = (frame for frame, _ in walk_stack(inspect.currentframe()))
    callers = dropwhile(lambda frame: _package(frame) in _ON_THE_WAY, frames)
    builders = list(takewhile(lambda frame: _package(frame) == "langchain", callers))
    for frame in builders:
        if isinstance(layers := frame.f_locals.get("middleware"), Collection):
            return [each for each in layers if isinstance(getattr(each, "interrupt_on", 0), dict)]
    if builders:
        raise DefinitionError(
            f"toolhone cannot see the agent's middleware in langchain {version('langchain')}, so "
            "a call might get past a review rule. Upgrade toolhone, or install an older langchain."
        )
    return []


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


class _Rules:
    """One reviewer's rules as they were written, and the catalogs of the agents that share it."""

    def __init__(self, reviewer: Any) -> None:
        self._written: dict[str, Json] = dict(reviewer.interrupt_on)
        self._prefix = getattr(reviewer, "description_prefix", "")
        self.adapters: WeakSet[Adapter] = WeakSet()

    def related(self, name: str) -> set[str]:
        reached = [(each, _reached(each, _tool(each, name))) for each in self.adapters]
        return {
            ruled
            for ruled in self._written
            if ruled == name or any(found & _meant(each, ruled) for each, found in reached)
        }

    def joined(self, related: set[str]) -> Json:
        """One rule that pauses whenever any of these would have."""
        rules = {ruled: rule for ruled, rule in self._written.items() if ruled in related}

        def matched(call: Json) -> Iterator[tuple[Json, Json | None]]:
            for ruled, rule in rules.items():
                if ruled == call["name"]:
                    yield rule, call
                    continue
                for adapter in self.adapters:
                    yield from ((rule, each) for each in _as_calls_to(adapter, ruled, call))

        def when(request: Any) -> bool:
            return any(
                not (call and rule.get("when")) or rule["when"](request.override(tool_call=call))
                for rule, call in matched(request.tool_call)
            )

        def description(made: Json, state: Any, runtime: Any) -> str:
            texts = []
            for rule, call in matched(made):
                text = rule.get("description")
                if callable(text):
                    text = call and text(call, state, runtime)
                call = call or made
                texts.append(
                    text or f"{self._prefix}\n\nTool: {call['name']}\nArgs: {call['args']}"
                )
            return "\n\n".join(dict.fromkeys(texts))

        lists = [rule["allowed_decisions"] for rule in rules.values()]
        allowed = [decision for decision in lists[0] if all(decision in each for each in lists)]
        return {
            "allowed_decisions": allowed or ["reject"],
            "when": when,
            "description": description,
        }


def _tool(adapter: Adapter, name: str) -> Tool | None:
    return adapter.executor.catalog.get(adapter.own_name(name))


def _meant(adapter: Adapter, ruled: str) -> set[str]:
    """The operations that a rule was written for."""
    if (tool := _tool(adapter, ruled)) is None:
        return {ruled}  # hidden by the plan, which a pipeline may still call
    operations = {each.spec.name for each in operations_of(tool)}
    # A merge may take a member's name, and a rule under that name was written for the member.
    return {tool.spec.name} if tool.spec.name in operations else operations


def _reached(adapter: Adapter, tool: Tool | None) -> set[str]:
    """The operations behind a tool, and those that its pipelines call."""
    found: set[str] = set()
    waiting = [tool] if tool else []
    while waiting:
        for operation in operations_of(waiting.pop()):
            if operation.spec.name not in found and operation.delegates:
                used = (_tool(adapter, u) if isinstance(u, str) else u for u in operation.uses)
                waiting += [adapter.executor.catalogued(each) for each in used if each]
            found.add(operation.spec.name)
    return found


def _as_calls_to(adapter: Adapter, ruled: str, call: Json) -> Iterator[Json | None]:
    """The calls to `ruled` that this one amounts to. None for one whose arguments are unknown."""
    meant, own_name = _meant(adapter, ruled), adapter.own_name(ruled)
    for tool, arguments, _ in adapter.targets(call["name"], call["args"]):
        route = adapter.catalog.routes.get(tool.spec.name)
        if tool.spec.name == own_name:
            yield call | {"name": ruled, "args": arguments}
        elif tool.spec.name in meant and route is not None and route.tool == own_name:
            yield call | {"name": ruled, "args": route.arguments_for(arguments)}
        elif meant & _reached(adapter, tool):
            yield None
