"""A catalog as a pydantic-ai capability or toolset."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pydantic_ai as pai
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import (
    ApprovalRequired,
    ModelRetry,
    SkipModelRequest,
    ToolFailed,
)
from pydantic_ai.messages import BinaryContent, ModelResponse, ToolCallPart
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.tools import RunContext, ToolAnnotations, ToolDefinition
from pydantic_ai.toolsets import AbstractToolset, CombinedToolset, ToolsetTool
from pydantic_core import SchemaValidator, core_schema

from toolhone.adapter.adapter import Adapter, Turn
from toolhone.adapter.steps import step_of
from toolhone.adapter.tools import (
    Approve,
    Declared,
    FrameworkCall,
    Tools,
    artifact_of,
    beside,
    images_in,
    is_valid,
    settled,
)
from toolhone.core import Tool, ToolCall, ToolResult
from toolhone.core.jsontext import Json, to_json
from toolhone.core.loops import in_own_thread
from toolhone.core.router import operations_of
from toolhone.core.tool import Middleware
from toolhone.pydantic_ai.history import (
    MADE,
    as_part,
    call_of,
    conversation_of,
    for_model,
    heard_in,
    ids_of,
)
from toolhone.pydantic_ai.inbound import DEFINED, PydanticTool, extra_content
from toolhone.runtime import ranks

_ANY_OBJECT = SchemaValidator(core_schema.dict_schema())


_REMEDY = (
    "Give the agent capabilities=[to_capability(catalog)] instead, and any wrapper as "
    "wrap=lambda toolset: toolset.filtered(...)."
)


def to_capability(
    tools: Tools,
    *,
    approve: Approve = None,
    middleware: Sequence[Middleware] = (),
    images: bool = False,
    wrap: Callable[[AbstractToolset[Any]], AbstractToolset[Any]] | None = None,
) -> AbstractCapability[Any]:
    """For `Agent(capabilities=[...])`: the agent holds the operations, and its model sees the plan.

    Args:
        approve: Asked before each operation that is not declared read-only. With `pause` the run
            ends in `DeferredToolRequests` instead.
        middleware: Wraps every operation, outside the catalog's own.
        images: Show the model the images in the results of tools that are not pydantic-ai's.
        wrap: Given the toolset of operations, to return it `filtered` or `approval_required`.
    """
    return _Capability(Adapter(tools, approve, middleware), images, wrap)


def to_toolset(
    tools: Tools,
    *,
    approve: Approve = None,
    middleware: Sequence[Middleware] = (),
    images: bool = False,
    unguarded: bool = False,
) -> AbstractToolset[Any]:
    """For `Agent(toolsets=[...])`, with precedents as instructions. See `to_capability`.

    Args:
        unguarded: Nothing in the agent goes by a tool's name, so the toolset may hold merged
            tools, call tools and programs.
    """
    adapter = Adapter(tools, approve, middleware, at_edge=False)
    adapter.require_no_edge("to_toolset", _REMEDY, unguarded)
    return _Toolset(adapter, images)


@dataclass(eq=False)
class _Toolset(AbstractToolset[Any]):
    """Without `held`, it has the tools that a model sees. `denied` has the ids of refused calls."""

    adapter: Adapter
    images: bool
    held: dict[str, Declared] | None = None
    denied: set[str] = field(default_factory=set)

    @property
    def id(self) -> str | None:
        return None

    async def get_instructions(self, ctx: RunContext[Any]) -> str | None:
        if self.held is not None or not ranks(self.adapter.catalog):
            return None
        requests = await in_own_thread(self.adapter.view.requests, conversation_of(ctx))
        return "\n\n".join(map(beside, requests.values())) or None

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools, view = {}, self.adapter.view
        if self.held is not None:
            listed = list(self.held.values())
        else:
            listed = await in_own_thread(view.shown, conversation_of(ctx))
        for declared in listed:
            name = declared.name
            definition: ToolDefinition | None = _definition(declared)
            if prepare := declared.traits(PydanticTool).get("prepare"):
                definition = await settled(prepare(replace(ctx, tool_name=name), definition))
            if definition is not None:
                retries = [each.max_retries for each in _natives(declared.tool)]
                tools[name] = ToolsetTool(
                    toolset=self,
                    tool_def=replace(definition, name=name),
                    max_retries=max((n for n in retries if n is not None), default=ctx.max_retries),
                    args_validator=_ANY_OBJECT,
                )
        return tools

    async def call_tool(
        self, name: str, tool_args: Json, ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        call = ToolCall(ctx.tool_call_id or "", name, tool_args)
        if not ctx.tool_call_approved and any(
            map(self._must_pause, self.adapter.together_with(call))
        ):
            raise ApprovalRequired
        handed = FrameworkCall(
            PydanticTool.framework,
            call,
            ctx,
            conversation_of(ctx),
            refused=lambda other: other.id in self.denied,
            approved=ctx.tool_call_approved,
            **ids_of(ctx),
        )
        result = await self.adapter.run(handed)
        if handed.is_step:
            if result.is_error:
                raise ToolFailed(result.text)
            return result.text
        if result.native is not None:
            output, text = result.native
            if isinstance(output, Exception):
                raise output
            if not result.is_error and text == result.text:
                return output
            if not result.is_error and isinstance(output, pai.ToolReturn):
                return replace(output, return_value=result.text)
        if result.is_error:
            is_slip = result.failure in ("invalid_arguments", "unknown_tool")
            raise ModelRetry(result.text) if is_slip else ToolFailed(result.text)
        return self._returned(result, handed)

    def _must_pause(self, call: ToolCall) -> bool:
        return self.adapter.must_pause(call) or any(
            is_valid(target) and native.requires_approval
            for target in self.adapter.targets(call)
            for native in _natives(target.tool)
        )

    def _returned(self, result: ToolResult, handed: FrameworkCall) -> Any:
        """The result of one of our tools, or of several that a merge ran together."""
        returns = {n: o for n, (o, _) in handed.outputs.items() if isinstance(o, pai.ToolReturn)}
        content = [item for each in returns.values() for item in extra_content(each)]
        if self.images and not content:
            urls = (f"data:{kind};base64,{data}" for kind, data in images_in(result))
            content = list(map(BinaryContent.from_data_uri, urls))
        metadata = {n: each.metadata for n, each in returns.items() if each.metadata is not None}
        if not (kept := metadata or artifact_of(result)) and not content:
            return result.text
        return pai.ToolReturn(result.text, content=content or None, metadata=kept)


@dataclass
class _Capability(AbstractCapability[Any]):
    adapter: Adapter
    images: bool
    wrap: Callable[[AbstractToolset[Any]], AbstractToolset[Any]] | None
    denied: set[str] = field(default_factory=set)
    turn: Turn | None = None

    @classmethod
    def get_serialization_name(cls) -> str | None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def for_run(self, ctx: RunContext[Any]) -> AbstractCapability[Any]:
        return replace(self, denied=set(), turn=None)

    def get_toolset(self) -> AbstractToolset[Any]:
        adapter = self.adapter
        operations = _Toolset(adapter, self.images, adapter.operations, self.denied)
        others = _Toolset(adapter, self.images, adapter.others)
        return CombinedToolset([self.wrap(operations) if self.wrap else operations, others])

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        answers = getattr(node, "tool_call_results", None) or {}
        self.denied.update(key for key, each in answers.items() if isinstance(each, pai.ToolDenied))
        for batch in filter(None, map(self.adapter.batch_of, answers)):
            batch.resume()
        return node

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, args: Any, handler: Any, **_: Any
    ) -> Any:
        """When one of a script's calls waits for a person, those after it wait too."""
        try:
            return await handler(args)
        except ApprovalRequired:
            if (step := step_of(call.tool_call_id)) and (batch := self.adapter.batch_of(step.id)):
                batch.paused = ApprovalRequired()
                batch.leave(step.turn or 0, ran=False)
            raise

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        adapter, parameters = self.adapter, request_context.model_request_parameters
        held = {each.name: each for each in parameters.function_tools}
        needed = (n for n, t in adapter.others.items() if t.tool.searches or t.tool.base.delegates)
        turn = self.turn = await adapter.turn(
            heard_in(request_context.messages, ctx.run_id),
            held,
            stored=heard_in(ctx.messages, ctx.run_id),
            may_finish=parameters.allow_text_output and parameters.output_object is None,
            flat=not held.keys() >= set(needed),
            **ids_of(ctx),
        )
        if turn.reply is not None:
            calls: list[Any] = [
                ToolCallPart(c.name, to_json(c.arguments), c.id) for c in turn.reply.calls
            ]
            raise SkipModelRequest(ModelResponse(calls or [pai.TextPart(turn.reply.text)]))
        forced = (request_context.model_settings or {}).get("tool_choice")
        kept = {*(forced if isinstance(forced, list) else ())} - {each.name for each in turn.tools}
        ours = (adapter.operations.keys() | adapter.others.keys()) - kept
        tools = [each for name, each in held.items() if name not in ours]
        for declared in turn.tools:
            operation = adapter.operations.get(declared.name)
            is_held = operation is not None and operation.tool is declared.tool
            tools.append(held[declared.name] if is_held else _definition(declared))
        return replace(
            request_context,
            messages=for_model(turn, request_context.messages, ctx.run_id),
            model_request_parameters=replace(parameters, function_tools=tools),
        )

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        parts: list[Any] = []
        made: Json = {}
        for part in response.parts:
            if self.turn is None or not isinstance(part, ToolCallPart):
                parts.append(part)
                continue
            calls, words = self.turn.inward(call_of(part))
            made |= words
            parts += [part] if calls == [call_of(part)] else [as_part(part, call) for call in calls]
        metadata = {**(response.metadata or {}), MADE: made} if made else response.metadata
        return replace(response, parts=parts, metadata=metadata)


def _natives(tool: Tool) -> list[pai.Tool[Any]]:
    behind = (each.base for each in operations_of(tool))
    return [each.native for each in behind if isinstance(each, PydanticTool)]


def _definition(declared: Declared) -> ToolDefinition:
    natives, hints = _natives(declared.tool), vars(declared.tool.spec.hints)
    sole = own.native if (own := declared.sole(PydanticTool)) else None
    given = {k: v for k, v in declared.traits(PydanticTool).items() if k in DEFINED}
    # A layout's call tool stands for tools that differ in these, so it takes the strictest.
    given["sequential"] = any(each.sequential for each in natives)
    for visibility in ("redacted", "private"):
        if any(each.ui_visibility == visibility for each in natives):
            given["ui_visibility"] = visibility
    if any(hint is not None for hint in hints.values()):
        given["annotations"] = replace(
            (sole.annotations if sole else None) or ToolAnnotations(), **hints
        )
    return replace(
        sole.tool_def if sole else ToolDefinition(name=declared.name),
        name=declared.name,
        description=declared.description,
        parameters_json_schema=declared.schema,
        kind="function",
        timeout=None,  # it counts the operation's own time, not an approver's
        **given,
    )
