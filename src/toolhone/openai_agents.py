"""A catalog as the tools of openai-agents, and its function tools as ours."""

import asyncio
import inspect
import logging
import weakref
from collections.abc import AsyncIterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import uuid4

from toolhone.adapter import (
    Adapter,
    Approve,
    Declared,
    FrameworkCall,
    FrameworkTool,
    Heard,
    Tools,
    images_in,
    is_valid,
    last_request,
    settled,
    with_images,
)
from toolhone.core import Hints, Tool, ToolCall, ToolResult, ToolSpec
from toolhone.core.errors import DefinitionError, ToolError, require_extra
from toolhone.core.jsontext import Json, to_json, to_text
from toolhone.core.tool import Middleware, current_invocation
from toolhone.layouts import kind_of

require_extra("agents", "openai-agents")

import agents
from agents import FunctionTool, Model, ModelResponse, RunContextWrapper
from agents.tool import (
    invoke_function_tool,
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext

__all__ = ["from_openai_agents", "to_openai_agents"]

log = logging.getLogger("toolhone")

_TRIPWIRES = (
    agents.ToolInputGuardrailTripwireTriggered,
    agents.ToolOutputGuardrailTripwireTriggered,
)
_REQUEST_FIELDS = list(inspect.signature(Model.stream_response).parameters)[1:]


def to_openai_agents(
    tools: Tools,
    *,
    approve: Approve = None,
    middleware: Sequence[Middleware] = (),
    images: bool = False,
) -> "AgentTools":
    """For `Agent(tools=...)`. Under top k, only those for each request are enabled.

    Args:
        approve: Asked before each operation that is not declared read-only. With `pause` the run
            ends in `interruptions` instead.
        middleware: Wraps every operation, outside the catalog's own.
        images: Show the model the images in the results of tools that are not the SDK's.
    """
    return AgentTools(Adapter(tools, approve, middleware), images)


def from_openai_agents(tool: FunctionTool) -> Tool:
    """A tool that keeps its guardrails, its approval and its `is_enabled` wherever it runs."""
    if not isinstance(tool, FunctionTool):
        raise DefinitionError(f"{tool!r:.200} is not an instance of openai-agents' FunctionTool.")
    return _AgentsTool(tool)


class _AgentsTool(FrameworkTool):
    framework = "openai-agents"
    native: FunctionTool

    def __init__(self, native: FunctionTool) -> None:
        schema, function = native.params_json_schema, getattr(native, "__wrapped__", None)
        parameters = inspect.signature(function).parameters if function else {}
        if optional := {
            name for name, each in parameters.items() if each.default is not each.empty
        }:
            # A strict schema requires every parameter, but the function does not.
            schema = schema | {
                "required": [n for n in schema.get("required", ()) if n not in optional]
            }
        declared = native.mcp_annotations
        hints = Hints.from_mcp(declared.model_dump(by_alias=True) if declared else {})
        super().__init__(
            native,
            ToolSpec(native.name, native.description, schema, hints=hints),
            is_enabled=native.is_enabled is not True and (native.is_enabled or _never),
            agent=native._is_agent_tool and native.name,
            namespace=native.qualified_name != native.name and native.qualified_name,
            defer_loading=native.defer_loading and native.name,
            allowed_callers=native.allowed_callers and native.name,
            custom_data=native.custom_data_extractor and native.name,
        )
        takes_context = bool(parameters.keys() - self.spec.parameters.keys())
        self._needs_run = takes_context or callable(native.is_enabled)
        guarded = native.tool_input_guardrails or native.tool_output_guardrails
        self.reads_context = bool(self._needs_run or guarded or function is None)
        self.lost_in_a_step = "its pause for approval" if native.needs_approval else ""
        # The SDK turns a failure into text, which a trace or a retry would take for success.
        self._raising = set_function_tool_failure_error_function(copy(native), None)

    async def needs_approval(self, context: Any, arguments: Json, call_id: str) -> bool:
        rule = self.native.needs_approval
        return bool(await settled(rule(context, arguments, call_id)) if callable(rule) else rule)

    async def execute(self, prepared: Json) -> ToolResult:
        handed = self.handed()
        if handed is None and self._needs_run:
            raise self.unavailable("the context")
        context = self._context(handed, to_json(prepared))
        enabled = self.traits.get("is_enabled")
        # Behind a search layout's call tool, the SDK has checked none of this.
        if enabled and not await settled(enabled(context, context.agent)):
            raise ToolError(f"{self.spec.name} is not available in this run.", failure="denied")
        if self.native.needs_approval and (
            handed is None or await self.needs_approval(context, prepared, context.tool_call_id)
        ):
            self.require_approval()
        try:
            return await self._guarded(context)
        except Exception as error:
            return self.raised(error)

    def _context(self, handed: FrameworkCall | None, arguments: str) -> ToolContext[Any]:
        name, running = self.spec.name, current_invocation.get()
        call_id = (running.call_id if running else "") or "call"
        if handed is None:
            return ToolContext(None, tool_name=name, tool_call_id=call_id, tool_arguments=arguments)
        made = handed.context.tool_call if handed.is_running else None
        return ToolContext.from_agent_context(
            handed.context, call_id, made, tool_name=name, tool_arguments=arguments
        )

    async def _guarded(self, context: ToolContext[Any]) -> ToolResult:
        agent: Any = context.agent
        for before in self.native.tool_input_guardrails or ():
            verdict = await before.run(agents.ToolInputGuardrailData(context, agent))
            if refusal := self._refusal(
                agents.ToolInputGuardrailTripwireTriggered, before, verdict
            ):
                return refusal
        output, result = await self._invoke(context)
        for after in self.native.tool_output_guardrails or ():
            verdict = await after.run(agents.ToolOutputGuardrailData(context, agent, output))
            if refusal := self._refusal(
                agents.ToolOutputGuardrailTripwireTriggered, after, verdict
            ):
                return refusal
        return self.gave(output, result)

    def _refusal(self, tripwire: Any, guardrail: object, verdict: Any) -> ToolResult | None:
        if verdict.behavior["type"] == "raise_exception":
            error = tripwire(guardrail=guardrail, output=verdict)
            return self.raised(error, ToolError(str(error), failure="denied"))
        if verdict.behavior["type"] == "reject_content":
            message = verdict.behavior["message"]
            return self.gave(message, ToolResult(text=message, failure="denied"))
        return None

    async def _invoke(self, context: ToolContext[Any]) -> tuple[Any, ToolResult]:
        try:
            output = await invoke_function_tool(
                function_tool=self._raising, context=context, arguments=context.tool_arguments
            )
        except (ToolError, agents.ToolTimeoutError):
            raise
        except Exception as error:
            told = await maybe_invoke_function_tool_failure_error_function(
                function_tool=self.native, context=context, error=error
            )
            if told is None:
                raise
            return told, replace(ToolResult.from_exception(error), text=told)
        parts = output if isinstance(output, list) else [output]
        kinds = agents.ToolOutputText | agents.ToolOutputImage | agents.ToolOutputFileContent
        if not parts or not all(isinstance(part, kinds) for part in parts):
            return output, ToolResult(text=to_text(output), value=output)
        text = "\n".join(part.text for part in parts if part.type == "text")
        urls = [(getattr(part, "image_url", None) or "").partition(";base64,") for part in parts]
        images = [(kind.removeprefix("data:"), data) for kind, _, data in urls if data]
        return output, ToolResult(text=text, value=output, content=with_images(text, images))


def _never(context: object, agent: object) -> bool:
    return False


@dataclass
class _Run:
    """The SDK asks about each tool apart, and gives a run no id."""

    id: str = field(default_factory=lambda: uuid4().hex)
    shown: "asyncio.Future[list[str]] | None" = None


class AgentTools(list[agents.Tool]):
    """A list of function tools, with the hook that precedents and old names need."""

    def __init__(self, adapter: Adapter, images: bool) -> None:
        self._adapter, self._images = adapter, images
        self._runs: dict[int, _Run] = {}
        self._is_hooked = not adapter.catalog.layout.precedents
        super().__init__(map(self._function_tool, adapter.tools.values()))

    def model(self, model: str | Model | None = None) -> Model:
        """For `Agent(model=...)`: the same model, shown precedents and free to use old names."""
        self._is_hooked = True
        inner = model if isinstance(model, Model) else agents.MultiProvider().get_model(model)
        return _PlannedModel(self._adapter, inner)

    def _function_tool(self, declared: Declared) -> FunctionTool:
        name, rule = declared.name, declared.traits(_AgentsTool).get("is_enabled")

        async def invoke(context: ToolContext[Any], arguments: str) -> Any:
            return await self._invoke(name, context, arguments)

        async def needs_approval(context: Any, arguments: Json, call_id: str) -> bool:
            return await self._must_pause(name, context, arguments, call_id)

        async def is_enabled(context: RunContextWrapper[Any], agent: Any) -> bool:
            shown = await self._is_shown(name, context)
            return shown and (rule is None or bool(await settled(rule(context, agent))))

        sole = declared.sole(_AgentsTool)
        made = (
            copy(sole.native)
            if sole
            else FunctionTool(name, "", {}, invoke, strict_json_schema=False)
        )
        if not sole or declared.tool.spec.input_schema != sole.spec.input_schema:
            made.params_json_schema, made.strict_json_schema = declared.schema, False
        made.name, made.description, made.on_invoke_tool = name, declared.description, invoke
        made.needs_approval, made.is_enabled = needs_approval, is_enabled
        # The operation sees to these, whatever name it is called by.
        made.tool_input_guardrails = made.tool_output_guardrails = made.timeout_seconds = None
        return made

    def _run(self, context: RunContextWrapper[Any]) -> _Run:
        # Its usage is the one object that all the contexts of a run share.
        if (key := id(context.usage)) not in self._runs:
            self._runs[key] = _Run()
            weakref.finalize(context.usage, self._runs.pop, key, None)
        return self._runs[key]

    async def _is_shown(self, name: str, context: RunContextWrapper[Any]) -> bool:
        if not self._is_hooked:
            self._is_hooked = True
            log.warning(
                "The plan's precedents are not shown. Give the agent model=tools.model(...)."
            )
        if kind_of(self._adapter.catalog).shows_all:
            return True
        run = self._run(context)
        if run.shown is None or run.shown.cancelled():
            run.shown = asyncio.ensure_future(self._adapter.ashown(_heard(context.turn_input)))
        return name in await run.shown

    async def _must_pause(self, name: str, context: Any, arguments: Any, call_id: str) -> bool:
        if self._adapter.must_pause(name, arguments):
            return True
        for target in self._adapter.targets(name, arguments):
            own = target.tool.base
            asks = isinstance(own, _AgentsTool) and is_valid(target) and own.needs_approval
            if asks and await asks(context, own.prepare(target.arguments), call_id):
                return True
        return False

    async def _invoke(self, name: str, context: ToolContext[Any], arguments: str) -> Any:
        call = ToolCall(context.tool_call_id, name, arguments)
        # The SDK runs a call that must pause only once a person has approved it.
        approved = await self._must_pause(name, context, arguments, call.id)
        handed = FrameworkCall(_AgentsTool.framework, call, context, approved)
        request = last_request(_heard(context.turn_input))
        result = await self._adapter.run(handed, request, self._run(context).id)
        for output, _ in handed.outputs.values():
            if isinstance(output, _TRIPWIRES):  # also from one of several members
                raise output
        if result.native is not None:
            output, text = result.native
            if isinstance(output, Exception):
                raise output
            if text == result.text:
                return output
        urls = [f"data:{kind};base64,{data}" for kind, data in images_in(result)]
        if not urls or not (self._images or handed.outputs):
            return result.flagged_text
        pictures = [agents.ToolOutputImage(image_url=url) for url in urls]
        return [agents.ToolOutputText(text=result.flagged_text), *pictures]


class _PlannedModel(Model):
    def __init__(self, adapter: Adapter, inner: Model) -> None:
        self._adapter, self._inner = adapter, inner
        # Default settings, retry advice and clean-up are the real model's.
        for name, member in vars(Model).items():
            if inspect.isfunction(member) and name not in Model.__abstractmethods__:
                setattr(self, name, getattr(inner, name))

    async def get_response(self, *args: Any, **options: Any) -> ModelResponse:
        request = await self._request(args, options)
        response = await self._inner.get_response(**request)
        return replace(response, output=[self._rerouted(i, request) for i in response.output])

    async def stream_response(self, *args: Any, **options: Any) -> AsyncIterator[Any]:
        request = await self._request(args, options)
        event: Any
        async for event in self._inner.stream_response(**request):
            if event.type == "response.output_item.done":
                event = event.model_copy(update={"item": self._rerouted(event.item, request)})
            elif event.type == "response.completed":
                output = [self._rerouted(item, request) for item in event.response.output]
                response = event.response.model_copy(update={"output": output})
                event = event.model_copy(update={"response": response})
            yield event

    async def _request(self, args: tuple[Any, ...], options: Json) -> Json:
        request = dict(zip(_REQUEST_FIELDS, args, strict=False)) | options
        items: list[Any] = agents.ItemHelpers.input_to_new_input_list(request["input"])
        requests = await self._adapter.arequests(_heard(items))
        for at, text in requests.items():
            content = items[at]["content"]
            media = [] if isinstance(content, str) else [c for c in content if "text" not in c]
            shown = [{"type": "input_text", "text": text}, *media] if media else text
            items[at] = items[at] | {"content": shown}
        return request | {"input": items} if requests else request

    def _rerouted(self, item: Any, request: Json) -> Any:
        if item.type != "function_call":
            return item
        offered = [tool.name for tool in request["tools"]]
        offered += [handoff.tool_name for handoff in request["handoffs"]]
        if (call := self._adapter.rerouted(item.name, item.arguments, offered)) is None:
            return item
        return item.model_copy(update={"name": call.name, "arguments": to_json(call.arguments)})


def _heard(items: Sequence[Any]) -> list[Heard]:
    heard = []
    for item in items:
        if item.get("type") == "function_call":
            heard.append(Heard("assistant", "", [ToolCall("", item["name"], item["arguments"])]))
        elif isinstance(content := item.get("content") or "", str):
            heard.append(Heard(item.get("role", "other"), content))
        else:
            text = "\n".join(part["text"] for part in content if "text" in part)
            heard.append(Heard(item.get("role", "other"), text))
    return heard
