"""A catalog as the tools of openai-agents, and its function tools as ours."""

import inspect
import weakref
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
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
    Turn,
)
from toolhone.adapter.steps import step_of
from toolhone.adapter.tools import beside, images_in, is_valid, settled, with_images
from toolhone.core import Hints, Tool, ToolCall, ToolResult, ToolSpec
from toolhone.core.call import parse_arguments
from toolhone.core.errors import DefinitionError, ToolError, require_extra
from toolhone.core.jsontext import Json, to_json, to_text
from toolhone.core.tool import Middleware, current_invocation
from toolhone.runtime import ranks

require_extra("agents", "openai-agents")

import agents
from agents import FunctionTool, Model, ModelResponse, RunContextWrapper
from agents.models import get_default_model_settings
from agents.models.fake_id import FAKE_RESPONSES_ID
from agents.tool import (
    invoke_function_tool,
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext
from openai.types import responses

__all__ = ["from_openai_agents", "to_openai_agents"]

_KEY = "toolhone_v1"  # sessions store it, in a call's `provider_data`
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
    """For `Agent(tools=...)`. The agent holds the operations, and its model sees the plan.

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


class AgentTools(list[agents.Tool]):
    """The operations as function tools. A wrapper around the agent's model applies the plan."""

    def __init__(self, adapter: Adapter, images: bool) -> None:
        self._adapter, self._images = adapter, images
        self._runs: dict[int, str] = {}
        self._as_shown: dict[str, tuple[Declared, FunctionTool]] = {}
        plain = adapter.view.tools.keys() == adapter.operations.keys() and not adapter.hidden_by()
        same = all(
            each.tool is adapter.view.tools[n].tool
            for n, each in adapter.operations.items()
            if plain
        )
        self._is_planned = ranks(adapter.catalog) or not (plain and same)
        held = (*adapter.operations.values(), *adapter.others.values())
        super().__init__(map(self._function_tool, held))

    def model(
        self, model: str | Model | None = None, *, provider: agents.ModelProvider | None = None
    ) -> Model | str | None:
        """For `Agent(model=...)` or `RunConfig(model=...)`: the same model, shown the plan.

        Args:
            provider: Resolves a name. The SDK does not tell a model which provider its run has.
        """
        if isinstance(model, Model):
            return _PlannedModel(self, model)
        if provider is not None:
            return _PlannedModel(self, provider.get_model(model), get_default_model_settings(model))
        if not self._is_planned:
            return model
        raise DefinitionError(
            f"To apply the plan, toolhone has to resolve the model {model!r} itself, and would "
            "pass over your run's provider. Give the agent "
            f"model=tools.model({model!r}, provider=...), with "
            "agents.MultiProvider() for the SDK's default."
        )

    def _plan_for(self, agent: Any) -> None:
        """Wraps the model of an agent that was given only the list."""
        model = agent.model
        while isinstance(model, _PlannedModel) and model.tools is not self:
            model = model.inner
        if self._is_planned and not isinstance(model, _PlannedModel):
            agent.model = self.model(agent.model)

    def _function_tool(self, declared: Declared) -> FunctionTool:
        name, rule = declared.name, declared.traits(_AgentsTool).get("is_enabled")

        async def invoke(context: ToolContext[Any], arguments: str) -> Any:
            return await self._invoke(ToolCall(context.tool_call_id, name, arguments), context)

        async def needs_approval(context: Any, arguments: Json, call_id: str) -> bool:
            return await self._must_pause(ToolCall(call_id, name, arguments), context)

        async def is_enabled(context: RunContextWrapper[Any], agent: Any) -> bool:
            self._plan_for(agent)
            return rule is None or bool(await settled(rule(context, agent)))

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
        # The operation sees to these, also where a pipeline or another tool calls it.
        made.tool_input_guardrails = made.tool_output_guardrails = made.timeout_seconds = None
        return made

    def shown(self, declared: Declared, held: agents.Tool | None) -> agents.Tool:
        operation = self._adapter.operations.get(declared.name)
        if held is not None and operation is not None and operation.tool is declared.tool:
            return held
        known, tool = self._as_shown.get(declared.name, (None, None))
        if tool is None or known is not declared:
            tool = self._function_tool(declared)
            self._as_shown[declared.name] = declared, tool
        return tool

    def _run_id(self, context: RunContextWrapper[Any]) -> str:
        # The SDK gives a run no id. Its usage is the one object that all its contexts share.
        if (key := id(context.usage)) not in self._runs:
            self._runs[key] = uuid4().hex
            weakref.finalize(context.usage, self._runs.pop, key, None)
        return self._runs[key]

    async def _must_pause(self, call: ToolCall, context: Any) -> bool:
        for each in self._adapter.together_with(call):
            if self._adapter.must_pause(each):
                return True
            for target in self._adapter.targets(each):
                own = target.tool.base
                asks = isinstance(own, _AgentsTool) and is_valid(target) and own.needs_approval
                if asks and await asks(context, own.prepare(target.arguments), each.id):
                    return True
        return False

    async def _invoke(self, call: ToolCall, context: ToolContext[Any]) -> Any:
        config, kept = context.run_config, _kept(context.tool_call)
        if self._is_planned and not kept and config and config.model is not None:
            raise DefinitionError(
                "This run's model does not apply the plan, so no tool was run. Give RunConfig "
                "model=tools.model(...)."
            )
        history = _heard(kept.get("items") or context.turn_input)
        if "made" in kept:
            history.append(Heard("assistant", calls=[_parsed(call)], made=kept["made"]))
        handed = FrameworkCall(
            _AgentsTool.framework,
            _parsed(call),
            context,
            history,
            conversation=(config and config.group_id) or "",
            request_id=kept.get("request") or self._run_id(context),
            turn=kept.get("turn") or context.usage.requests,
            refused=lambda other: context.is_tool_approved(other.name, other.id) is False,
            # The SDK runs a call that must pause only once a person has approved it.
            approved=await self._must_pause(call, context),
        )
        result = await self._adapter.run(handed)
        for output, _ in handed.outputs.values():
            if isinstance(output, _TRIPWIRES):
                raise output
        if handed.is_step:
            return result.text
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
    def __init__(
        self, tools: AgentTools, inner: Model, named: agents.ModelSettings | None = None
    ) -> None:
        self.tools, self.inner, self._named = tools, inner, named
        # Default settings, retry advice and clean-up are the real model's.
        for name, member in vars(Model).items():
            if inspect.isfunction(member) and name not in Model.__abstractmethods__:
                setattr(self, name, getattr(inner, name))

    def _edge(self, args: tuple[Any, ...], options: Json) -> "_Edge":
        request = dict(zip(_REQUEST_FIELDS, args, strict=False)) | options
        given = request["model_settings"]
        # The SDK has defaults for a model's name, which it does not send for an object.
        is_plain = given.temperature is given.top_p is given.extra_args is request["prompt"] is None
        if self._named and is_plain and isinstance(self.inner, agents.OpenAIResponsesModel):
            request["model_settings"] = self._named.resolve(given)
        return _Edge(self.tools, request)

    async def get_response(self, *args: Any, **options: Any) -> ModelResponse:
        edge = self._edge(args, options)
        if output := await edge.own_reply():
            return ModelResponse(output, agents.Usage(), None)
        response = await self.inner.get_response(**edge.request)
        return replace(response, output=edge.for_host(response.output))

    async def stream_response(self, *args: Any, **options: Any) -> AsyncIterator[Any]:
        edge = self._edge(args, options)
        if output := await edge.own_reply():
            for event in _events(output):
                yield event
            return
        async for event in self.inner.stream_response(**edge.request):
            if event.type == "response.output_item.done":
                for item in edge.for_host([event.item]):
                    yield event.model_copy(update={"item": item})
            elif event.type == "response.completed":
                output = edge.for_host(event.response.output)
                response = event.response.model_copy(update={"output": output})
                yield event.model_copy(update={"response": response})
            else:
                yield event


class _Edge:
    """One request, changed for the model, and its reply, changed for the SDK."""

    def __init__(self, tools: AgentTools, request: Json) -> None:
        self._tools, self.request = tools, request
        self._items: list[Any] = agents.ItemHelpers.input_to_new_input_list(request["input"])
        self._heard = _heard(self._items)
        self._turn: Turn | None = None
        users = [at for at, each in enumerate(self._heard) if each.role == "user"]
        self._start = max(users, default=0)
        earlier = [kept for item in self._items[self._start :] if "turn" in (kept := _kept(item))]
        self._ids: Json = {
            "request": earlier[-1]["request"] if earlier else uuid4().hex,
            "turn": earlier[-1]["turn"] if earlier else 0,
        }

    async def own_reply(self) -> list[Any]:
        """A program's next calls or last words. If there are none, `request` is for the model."""
        adapter, request = self._tools._adapter, self.request
        ours = {*adapter.operations, *adapter.others}
        held = {tool.name: tool for tool in request["tools"] if tool.name in ours}
        if not held:
            return []
        if request["previous_response_id"] or request["conversation_id"]:
            adapter.require_history()
        self._turn = turn = await adapter.turn(
            self._heard,
            held,
            request_id=self._ids["request"],
            may_finish=request["output_schema"] is None,
        )
        if turn.reply is not None:
            return [*map(self._step, turn.reply.calls)] or [_message(turn.reply.text)]
        self._ids["turn"] += 1
        shown = [self._tools.shown(each, held.get(each.name)) for each in turn.tools]
        forced = str(request["model_settings"].tool_choice)
        ours -= {forced} - {each.name for each in turn.tools}
        tools = [*shown, *(tool for tool in request["tools"] if tool.name not in ours)]
        self.request = request | {"tools": tools}
        if (items := self._for_model(turn)) != self._items:
            self.request["input"] = items
        return []

    def _step(self, call: ToolCall) -> Any:
        kept, step = dict(self._ids), step_of(call.id)
        if step is not None and step.turn == 0:
            # A tool is not told the run's history, and after a restart the journal is nowhere else.
            kept["items"] = [_bare(item) for item in self._items[self._start :]]
        blank = responses.ResponseFunctionToolCall(
            type="function_call", call_id="", name="", arguments=""
        )
        return _as_item(blank, call, kept)

    def for_host(self, output: Sequence[Any]) -> list[Any]:
        items = []
        for item in output:
            if self._turn is None or item.type != "function_call":
                items.append(item)
                continue
            calls, made = self._turn.inward(
                _parsed(ToolCall(item.call_id, item.name, item.arguments))
            )
            adapter = self._turn.adapter
            if all(
                each.name in adapter.operations or each.name in adapter.others for each in calls
            ):
                items += [_as_item(item, call, self._ids | {"made": made}) for call in calls]
            else:
                items.append(item)
        return items

    def _for_model(self, turn: Turn) -> list[Any]:
        shown = []
        for at, item in enumerate(self._items):
            if (key := item.get("call_id")) in turn.hidden:
                continue
            item = _bare(item)
            if (call := turn.calls.get((at, key))) is not None:
                item = item | {"name": call.name, "arguments": to_text(call.arguments)}
            elif (result := turn.results.get((at, key))) is not None:
                item = item | {"output": result.flagged_text}
            elif (text := turn.requests.get(at)) is not None:
                content, added = item["content"], {"type": "input_text", "text": beside(text)}
                item = item | {"content": text if isinstance(content, str) else [*content, added]}
            shown.append(item)
        return shown


def _kept(item: Any) -> Json:
    data = (
        item.get("provider_data")
        if isinstance(item, dict)
        else getattr(item, "provider_data", None)
    )
    kept: Json = (data or {}).get(_KEY, {})
    return kept


def _bare(item: Json) -> Json:
    """The item without what we keep in it."""
    if not _kept(item):
        return item
    data = {key: each for key, each in item["provider_data"].items() if key != _KEY}
    rest = {key: each for key, each in item.items() if key != "provider_data"}
    return rest | ({"provider_data": data} if data else {})


def _as_item(item: Any, call: ToolCall, kept: Json) -> Any:
    data = {**(getattr(item, "provider_data", None) or {}), _KEY: kept}
    changes: Json = {"call_id": call.id, "name": call.name, "provider_data": data}
    if call != _parsed(ToolCall(item.call_id, item.name, item.arguments)):
        changes["arguments"] = to_text(call.arguments)
    if call.id != item.call_id and item.id:
        changes["id"] = None
    return item.model_copy(update=changes)


def _parsed(call: ToolCall) -> ToolCall:
    with suppress(ToolError):
        return replace(call, arguments=parse_arguments(call.name, call.arguments))
    return call


def _message(text: str) -> Any:
    words = responses.ResponseOutputText(type="output_text", text=text, annotations=[])
    return responses.ResponseOutputMessage(
        id=FAKE_RESPONSES_ID, type="message", role="assistant", status="completed", content=[words]
    )


def _events(output: list[Any]) -> list[Any]:
    """A reply of ours, as a model would have streamed it."""
    texts = [part.text for item in output for part in getattr(item, "content", ())]
    deltas = [
        responses.ResponseTextDeltaEvent(
            type="response.output_text.delta",
            delta=text,
            item_id=FAKE_RESPONSES_ID,
            content_index=0,
            output_index=0,
            logprobs=[],
            sequence_number=0,
        )
        for text in texts
    ]
    response = responses.Response.model_construct(id=FAKE_RESPONSES_ID, output=output, usage=None)
    end = responses.ResponseCompletedEvent(
        type="response.completed", response=response, sequence_number=1
    )
    return [*deltas, end]


def _heard(items: Sequence[Any]) -> list[Heard]:
    heard = []
    for item in items:
        if item.get("type") == "function_call":
            call = _parsed(ToolCall(item["call_id"], item["name"], item["arguments"]))
            heard.append(Heard("assistant", "", [call], made=_kept(item).get("made", {})))
        elif item.get("type") == "function_call_output":
            heard.append(Heard("tool", answers={item["call_id"]: _text_of(item["output"])}))
        else:
            heard.append(Heard(item.get("role", "other"), _text_of(item.get("content") or "")))
    return heard


def _text_of(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content if "text" in part)
