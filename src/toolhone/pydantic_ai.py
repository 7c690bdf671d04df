"""A catalog as a pydantic-ai toolset, and pydantic-ai's tools as ours."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from typing import Any

from toolhone.adapter import (
    Adapter,
    Approve,
    Declared,
    FrameworkCall,
    FrameworkTool,
    Heard,
    Tools,
    Turn,
)
from toolhone.adapter.steps import step_of
from toolhone.adapter.tools import artifact_of, beside, images_in, is_valid, settled, with_images
from toolhone.core import Hints, Tool, ToolCall, ToolResult, ToolSpec
from toolhone.core.call import parse_arguments
from toolhone.core.errors import DefinitionError, ToolError, require_extra
from toolhone.core.jsontext import Json, to_json
from toolhone.core.loops import in_own_thread
from toolhone.core.router import Router, operations_of
from toolhone.core.tool import Middleware
from toolhone.runtime import ranks

require_extra("pydantic_ai", "pydantic-ai")

import pydantic_ai as pai
from pydantic import ValidationError
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import (
    ApprovalRequired,
    CallDeferred,
    ModelRetry,
    SkipModelRequest,
    ToolFailed,
)
from pydantic_ai.messages import BinaryContent, ModelMessage, ModelResponse, ToolCallPart
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.tools import RunContext, ToolAnnotations, ToolDefinition
from pydantic_ai.toolsets import AbstractToolset, CombinedToolset, FunctionToolset, ToolsetTool
from pydantic_core import SchemaValidator, core_schema

__all__ = ["from_pydantic_ai", "from_toolset", "to_capability", "to_toolset"]

_ANY_OBJECT = SchemaValidator(core_schema.dict_schema())
_MADE = "toolhone_calls_v1"  # stored histories hold it
_REMEDY = (
    "Give the agent capabilities=[to_capability(catalog)] instead, and any wrapper as "
    "wrap=lambda toolset: toolset.filtered(...)."
)
_DEFINED = ("sequential", "defer_loading", "metadata", "ui_visibility", "durable", "tool_kind")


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


def from_pydantic_ai(tool: pai.Tool[Any]) -> Tool:
    """A tool with the schema that pydantic-ai shows a model, and its `annotations` as hints."""
    if not isinstance(tool, pai.Tool):
        raise DefinitionError(f"{tool!r:.200} is not an instance of pydantic-ai's Tool.")
    return _PydanticTool(tool)


def from_toolset(toolset: FunctionToolset[Any]) -> list[Tool]:
    """`from_pydantic_ai` for each tool of a `FunctionToolset`."""
    if not isinstance(toolset, FunctionToolset):
        raise DefinitionError(
            f"{toolset!r:.200} is not a FunctionToolset, so only a run can list its tools."
        )
    return [_PydanticTool(tool, toolset.timeout) for tool in toolset.tools.values()]


class _PydanticTool(FrameworkTool):
    framework = "pydantic-ai"
    native: pai.Tool[Any]

    def __init__(self, native: pai.Tool[Any], timeout: float | None = None) -> None:
        declared = {
            each.name: getattr(native.annotations, each.name, None) for each in fields(Hints)
        }
        schema = native.function_schema.json_schema
        spec = ToolSpec(native.name, native.description or "", schema, hints=Hints(**declared))
        traits = {name: getattr(native, name) for name in (*_DEFINED, "prepare")}
        super().__init__(native, spec, **traits)
        self.reads_context = bool(native.takes_ctx or native.prepare or native.args_validator)
        self._toolset = FunctionToolset([native], timeout=timeout)

    async def execute(self, prepared: Json) -> ToolResult:
        handed = self.handed()
        if handed is None and self.reads_context:
            raise self.unavailable("a RunContext")
        if self.native.requires_approval:
            self.require_approval()
        try:
            output = await self._call(prepared, handed.context if handed else None)
        except (ApprovalRequired, CallDeferred):
            if handed is None:
                raise self.unavailable("a deferred result") from None
            raise
        except (ModelRetry, ToolFailed) as error:
            return self.raised(error, ToolError(error.message))
        except Exception as error:
            return self.raised(error)
        value = output.return_value if isinstance(output, pai.ToolReturn) else output
        part = pai.ToolReturnPart(self.spec.name, value)
        files = [*part.files, *_extra_content(output)]
        images = [
            (f.media_type, f.base64) for f in files if isinstance(f, BinaryContent) and f.is_image
        ]
        text = part.model_response_str()
        return self.gave(
            output, ToolResult(text=text, value=value, content=with_images(text, images))
        )

    async def _call(self, given: Json, ctx: RunContext[Any] | None) -> Any:
        name, function = self.spec.name, self.native.function_schema
        try:
            context = ctx.validation_context if ctx else None
            arguments = function.validator.validate_json(to_json(given), context=context)
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            message = f"Invalid arguments for {name}: {'; '.join(problems)}."
            raise ToolError(message, failure="invalid_arguments") from None
        if ctx is None:
            return await function.call(arguments, ctx)  # type: ignore[arg-type]
        ctx = replace(ctx, tool_name=name)
        # `prepare` may withhold it, which must hold behind a search layout's call tool too.
        if (tool := next(iter((await self._toolset.get_tools(ctx)).values()), None)) is None:
            raise ToolError(f"{name} is not available in this run.", failure="denied")
        if tool.args_validator_func is not None:
            await settled(tool.args_validator_func(ctx, **arguments))
        return await self._toolset.call_tool(name, arguments, ctx, tool)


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
        requests = await in_own_thread(self.adapter.view.requests, _conversation(ctx))
        return "\n\n".join(map(beside, requests.values())) or None

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools, view = {}, self.adapter.view
        if self.held is not None:
            listed = list(self.held.values())
        else:
            listed = await in_own_thread(view.shown, _conversation(ctx))
        for declared in listed:
            name = declared.name
            definition: ToolDefinition | None = _definition(declared)
            if prepare := declared.traits(_PydanticTool).get("prepare"):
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
            _PydanticTool.framework,
            call,
            ctx,
            _conversation(ctx),
            refused=lambda other: other.id in self.denied,
            approved=ctx.tool_call_approved,
            **_ids(ctx),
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
        content = [item for each in returns.values() for item in _extra_content(each)]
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
        needed = (n for n, t in adapter.others.items() if not isinstance(t.tool, Router))
        turn = self.turn = await adapter.turn(
            _heard(request_context.messages, ctx.run_id),
            held,
            stored=_heard(ctx.messages, ctx.run_id),
            may_finish=parameters.allow_text_output and parameters.output_object is None,
            flat=not held.keys() >= set(needed),
            **_ids(ctx),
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
            messages=_for_model(turn, request_context.messages, ctx.run_id),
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
            calls, words = self.turn.inward(_call(part))
            made |= words
            parts += [part] if calls == [_call(part)] else [_as_part(part, call) for call in calls]
        metadata = {**(response.metadata or {}), _MADE: made} if made else response.metadata
        return replace(response, parts=parts, metadata=metadata)


def _call(part: ToolCallPart) -> ToolCall:
    with suppress(ToolError):
        return ToolCall(part.tool_call_id, part.tool_name, parse_arguments("", part.args))
    return ToolCall(part.tool_call_id, part.tool_name, part.args)


def _as_part(part: ToolCallPart, call: ToolCall) -> ToolCallPart:
    arguments: Any = to_json(call.arguments) if isinstance(part.args, str) else call.arguments
    item_id = part.id if call.id == part.tool_call_id else None
    return replace(part, tool_name=call.name, args=arguments, tool_call_id=call.id, id=item_id)


def _for_model(turn: Turn, messages: Sequence[ModelMessage], run_id: str | None) -> list[Any]:
    prompts, shown = _prompts(messages, run_id), []
    names: dict[str, str] = {}
    for at, message in enumerate(messages):
        parts: Any = []
        part: Any
        for part in message.parts:
            if (key := getattr(part, "tool_call_id", "")) in turn.hidden:
                continue
            if isinstance(part, ToolCallPart):
                part = _as_part(part, turn.calls[at, key]) if (at, key) in turn.calls else part
                names[key] = part.tool_name
            elif at in turn.requests and part is prompts[at]:
                text, is_text = turn.requests[at], isinstance(part.content, str)
                part = replace(part, content=text if is_text else [*part.content, beside(text)])
            elif key in names and part.tool_name:
                part = replace(part, tool_name=names[key])
            if (result := turn.results.get((at, key))) is not None:
                outcome = "failed" if result.is_error else "success"
                part = replace(part, content=result.text, outcome=outcome)
            parts.append(part)
        if parts or not message.parts:
            shown.append(message if parts == message.parts else replace(message, parts=parts))
    # Only the last request holds this step's instructions.
    if (instructions := getattr(messages[-1], "instructions", None)) is not None:
        shown[-1] = replace(shown[-1], instructions=instructions)
    return shown


def _natives(tool: Tool) -> list[pai.Tool[Any]]:
    behind = (each.base for each in operations_of(tool))
    return [each.native for each in behind if isinstance(each, _PydanticTool)]


def _definition(declared: Declared) -> ToolDefinition:
    natives, hints = _natives(declared.tool), vars(declared.tool.spec.hints)
    sole = own.native if (own := declared.sole(_PydanticTool)) else None
    given = {k: v for k, v in declared.traits(_PydanticTool).items() if k in _DEFINED}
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


def _conversation(ctx: RunContext[Any]) -> list[Heard]:
    heard = _heard(ctx.messages, ctx.run_id)
    # Tools may be asked for before the run's prompt has joined its messages.
    if ctx.prompt and not any(each.run_id == ctx.run_id for each in ctx.messages):
        heard.append(Heard("user", _text_of(ctx.prompt)))
    return heard


def _heard(messages: Sequence[ModelMessage], run_id: str | None) -> list[Heard]:
    prompts, heard = _prompts(messages, run_id), []
    for at, message in enumerate(messages):
        if isinstance(message, ModelResponse):
            calls, made = map(_call, message.tool_calls), (message.metadata or {}).get(_MADE, {})
            heard.append(Heard("assistant", message.text or "", list(calls), made=made))
            continue
        answers = {
            part.tool_call_id: part.content
            if isinstance(part.content, str)
            else to_json(part.content)
            for part in message.parts
            if isinstance(part, pai.ToolReturnPart | pai.RetryPromptPart)
        }
        text = _text_of(prompts[at].content) if at in prompts else ""
        heard.append(Heard("user" if at in prompts else "tool", text, answers=answers))
    return heard


def _prompts(messages: Sequence[ModelMessage], run_id: str | None) -> dict[int, pai.UserPromptPart]:
    """The user's own words, by their message's place.

    A tool's extra content is a user's part too, so beside results only a run's first counts.
    """
    found = {}
    for at, message in enumerate(messages):
        said = [part for part in message.parts if isinstance(part, pai.UserPromptPart)]
        after = messages[at + 1].run_id if at + 1 < len(messages) else run_id
        begins = at == 0 or messages[at - 1].run_id != after
        if said and (begins or not any(isinstance(p, pai.ToolReturnPart) for p in message.parts)):
            found[at] = said[-1]
    return found


def _text_of(content: str | Sequence[Any]) -> str:
    items = [content] if isinstance(content, str) else content
    texts = (each.content if isinstance(each, pai.TextContent) else each for each in items)
    return "\n".join(text for text in texts if isinstance(text, str))


def _ids(ctx: RunContext[Any]) -> Json:
    """A request has the id of the run that began it: a run that resumes it has another."""
    at = max(_prompts(ctx.messages, ctx.run_id), default=-1)
    replies = (each.run_id for each in ctx.messages[at + 1 :] if isinstance(each, ModelResponse))
    request_id = next(replies, None) or ctx.run_id or ""
    return {"conversation": ctx.conversation_id or "", "request_id": request_id}


def _extra_content(output: object) -> list[Any]:
    content = output.content if isinstance(output, pai.ToolReturn) else None
    return [content] if isinstance(content, str) else list(content or ())
