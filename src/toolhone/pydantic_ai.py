"""A catalog as a pydantic-ai toolset, and pydantic-ai's tools as ours."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from toolhone.adapter import (
    Adapter,
    Approve,
    Declared,
    FrameworkCall,
    FrameworkTool,
    Heard,
    Tools,
    artifact_of,
    images_in,
    is_valid,
    last_request,
    settled,
    with_images,
)
from toolhone.core import Hints, Tool, ToolCall, ToolResult, ToolSpec
from toolhone.core.errors import DefinitionError, ToolError, require_extra
from toolhone.core.jsontext import Json, to_json
from toolhone.core.router import operations_of
from toolhone.core.tool import Middleware

require_extra("pydantic_ai", "pydantic-ai")

import pydantic_ai as pai
from pydantic import ValidationError
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, ModelRetry, ToolFailed
from pydantic_ai.messages import BinaryContent, ModelMessage, ModelResponse, ToolCallPart
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.tools import RunContext, ToolAnnotations, ToolDefinition
from pydantic_ai.toolsets import AbstractToolset, FunctionToolset, ToolsetTool
from pydantic_core import SchemaValidator, core_schema

__all__ = ["from_pydantic_ai", "from_toolset", "to_capability", "to_toolset"]

_ANY_OBJECT = SchemaValidator(core_schema.dict_schema())
_DEFINED = ("sequential", "defer_loading", "metadata", "ui_visibility", "durable", "tool_kind")


def to_capability(
    tools: Tools,
    *,
    approve: Approve = None,
    middleware: Sequence[Middleware] = (),
    images: bool = False,
) -> AbstractCapability[Any]:
    """For `Agent(capabilities=[...])`: the toolset, old names, and precedents with each request.

    The arguments are those of `to_toolset`.
    """
    return _Capability(_Toolset(Adapter(tools, approve, middleware), images, hooked=True))


def to_toolset(
    tools: Tools,
    *,
    approve: Approve = None,
    middleware: Sequence[Middleware] = (),
    images: bool = False,
) -> AbstractToolset[Any]:
    """For `Agent(toolsets=[...])`: the tools for each request, and precedents as instructions.

    Args:
        approve: Asked before each operation that is not declared read-only. With `pause` the run
            ends in `DeferredToolRequests` instead.
        middleware: Wraps every operation, outside the catalog's own.
        images: Show the model the images in the results of tools that are not pydantic-ai's.
    """
    return _Toolset(Adapter(tools, approve, middleware), images, hooked=False)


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
        self.lost_in_a_step = "its pause for approval" if native.requires_approval else ""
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


class _Toolset(AbstractToolset[Any]):
    def __init__(self, adapter: Adapter, images: bool, hooked: bool) -> None:
        self.adapter, self._images, self._hooked = adapter, images, hooked

    @property
    def id(self) -> str | None:
        return None

    async def get_instructions(self, ctx: RunContext[Any]) -> str | None:
        if self._hooked:
            return None
        heard = _conversation(ctx)
        last = max((at for at, each in enumerate(heard) if each.role == "user"), default=-1)
        shown = (await self.adapter.arequests(heard)).get(last)
        # The precedents alone: a blank line parts them from the request.
        return shown and shown.partition("\n\n")[0]

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = {}
        for name in await self.adapter.ashown(_conversation(ctx)):
            declared = self.adapter.tools[name]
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
        if not ctx.tool_call_approved and self._must_pause(name, tool_args):
            raise ApprovalRequired
        call = ToolCall(ctx.tool_call_id or "", name, tool_args)
        handed = FrameworkCall(_PydanticTool.framework, call, ctx, ctx.tool_call_approved)
        request = last_request(_conversation(ctx))
        result = await self.adapter.run(handed, request, _request_id(ctx))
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

    def _must_pause(self, name: str, arguments: Json) -> bool:
        return self.adapter.must_pause(name, arguments) or any(
            is_valid(target) and native.requires_approval
            for target in self.adapter.targets(name, arguments)
            for native in _natives(target.tool)
        )

    def _returned(self, result: ToolResult, handed: FrameworkCall) -> Any:
        """The result of one of our tools, or of several that a merge ran together."""
        returns = {n: o for n, (o, _) in handed.outputs.items() if isinstance(o, pai.ToolReturn)}
        content = [item for each in returns.values() for item in _extra_content(each)]
        if self._images and not content:
            urls = (f"data:{kind};base64,{data}" for kind, data in images_in(result))
            content = list(map(BinaryContent.from_data_uri, urls))
        metadata = {n: each.metadata for n, each in returns.items() if each.metadata is not None}
        if not (kept := metadata or artifact_of(result)) and not content:
            return result.text
        return pai.ToolReturn(result.text, content=content or None, metadata=kept)


@dataclass
class _Capability(AbstractCapability[Any]):
    toolset: _Toolset

    @classmethod
    def get_serialization_name(cls) -> str | None:
        return None

    def get_toolset(self) -> AbstractToolset[Any]:
        return self.toolset

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        messages = list(request_context.messages)
        prompts, heard = _prompts(messages, ctx.run_id), _heard(messages, ctx.run_id)
        for at, text in (await self.toolset.adapter.arequests(heard)).items():
            messages[at] = _with_request(messages[at], prompts[at], text)
        return replace(request_context, messages=messages)

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        parameters = request_context.model_request_parameters
        offered = [each.name for each in (*parameters.function_tools, *parameters.output_tools)]
        parts = list(response.parts)
        for at, part in enumerate(parts):
            if isinstance(part, ToolCallPart) and (
                call := self.toolset.adapter.rerouted(part.tool_name, part.args, offered)
            ):
                changes: Json = {"tool_name": call.name, "args": to_json(call.arguments)}
                parts[at] = replace(part, **changes)
        return replace(response, parts=parts)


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
            calls = [ToolCall("", call.tool_name, call.args) for call in message.tool_calls]
            heard.append(Heard("assistant", message.text or "", calls))
        elif at in prompts:
            heard.append(Heard("user", _text_of(prompts[at].content)))
        else:
            heard.append(Heard("other"))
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


def _with_request(message: Any, prompt: pai.UserPromptPart, text: str) -> Any:
    content = [] if isinstance(prompt.content, str) else prompt.content
    media = [each for each in content if not _text_of([each])]
    shown = replace(prompt, content=[text, *media] if media else text)
    return replace(message, parts=[shown if part is prompt else part for part in message.parts])


def _text_of(content: str | Sequence[Any]) -> str:
    items = [content] if isinstance(content, str) else content
    texts = (each.content if isinstance(each, pai.TextContent) else each for each in items)
    return "\n".join(text for text in texts if isinstance(text, str))


def _request_id(ctx: RunContext[Any]) -> str:
    """That of the run that began the request: a run that resumes it has another."""
    at = max(_prompts(ctx.messages, ctx.run_id), default=-1)
    replies = (each.run_id for each in ctx.messages[at + 1 :] if isinstance(each, ModelResponse))
    return next(replies, None) or ctx.run_id or ""


def _extra_content(output: object) -> list[Any]:
    content = output.content if isinstance(output, pai.ToolReturn) else None
    return [content] if isinstance(content, str) else list(content or ())
