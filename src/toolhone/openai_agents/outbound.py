"""A catalog as the tools of openai-agents."""

import weakref
from collections.abc import Sequence
from copy import copy
from typing import Any
from uuid import uuid4

import agents
from agents import FunctionTool, Model, RunContextWrapper
from agents.models import get_default_model_settings
from agents.tool_context import ToolContext

from toolhone.adapter.adapter import Adapter
from toolhone.adapter.tools import (
    Approve,
    Declared,
    FrameworkCall,
    Heard,
    Tools,
    images_in,
    is_valid,
    settled,
)
from toolhone.core import ToolCall
from toolhone.core.errors import DefinitionError
from toolhone.core.jsontext import Json
from toolhone.core.tool import Middleware
from toolhone.openai_agents.edge import PlannedModel, heard_in, kept_in, parsed
from toolhone.openai_agents.inbound import AgentsTool
from toolhone.runtime import ranks

_TRIPWIRES = (
    agents.ToolInputGuardrailTripwireTriggered,
    agents.ToolOutputGuardrailTripwireTriggered,
)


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


class AgentTools(list[agents.Tool]):
    """The operations as function tools. A wrapper around the agent's model applies the plan."""

    def __init__(self, adapter: Adapter, images: bool) -> None:
        self.adapter, self._images = adapter, images
        self._runs: dict[int, str] = {}
        self._as_shown: dict[str, tuple[Declared, FunctionTool]] = {}
        plain = adapter.view.tools.keys() == adapter.operations.keys() and not adapter.hidden_by()
        same = all(
            each.tool is adapter.view.tools[n].tool
            for n, each in adapter.operations.items()
            if plain
        )
        self._is_planned = ranks(adapter.catalog) or not (plain and same)
        held = (
            *adapter.operations.values(),
            *(adapter.others.values() if self._is_planned else ()),
        )
        super().__init__(map(self._function_tool, held))

    def model(
        self, model: str | Model | None = None, *, provider: agents.ModelProvider | None = None
    ) -> Model | str | None:
        """For `Agent(model=...)` or `RunConfig(model=...)`: the same model, shown the plan.

        Args:
            provider: Resolves a name. The SDK does not tell a model which provider its run has.
        """
        if isinstance(model, Model):
            return PlannedModel(self, model)
        if provider is not None:
            return PlannedModel(self, provider.get_model(model), get_default_model_settings(model))
        if not self._is_planned:
            return model
        raise DefinitionError(
            f"To apply the plan, toolhone has to resolve the model {model!r} itself, and would "
            "pass over your run's provider. Give the agent "
            f"model=tools.model({model!r}, provider=...), with "
            "agents.MultiProvider() for the SDK's default."
        )

    def _plan_for(self, agent: Any) -> None:
        """Checks the agent's rule, and wraps its model if it was given only the list."""
        if isinstance(stops := agent.tool_use_behavior, dict):
            self.adapter.require_operations("StopAtTools", stops["stop_at_tool_names"])
        model = agent.model
        while isinstance(model, PlannedModel) and model.tools is not self:
            model = model.inner
        if self._is_planned and not isinstance(model, PlannedModel):
            agent.model = self.model(agent.model)

    def _function_tool(self, declared: Declared) -> FunctionTool:
        name, rule = declared.name, declared.traits(AgentsTool).get("is_enabled")

        async def invoke(context: ToolContext[Any], arguments: str) -> Any:
            return await self._invoke(ToolCall(context.tool_call_id, name, arguments), context)

        async def needs_approval(context: Any, arguments: Json, call_id: str) -> bool:
            return await self._must_pause(ToolCall(call_id, name, arguments), context)

        async def is_enabled(context: RunContextWrapper[Any], agent: Any) -> bool:
            self._plan_for(agent)
            return rule is None or bool(await settled(rule(context, agent)))

        sole = declared.sole(AgentsTool)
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
        operation = self.adapter.operations.get(declared.name)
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
        for each in self.adapter.together_with(call):
            if self.adapter.must_pause(each):
                return True
            for target in self.adapter.targets(each):
                own = target.tool.base
                asks = isinstance(own, AgentsTool) and is_valid(target) and own.needs_approval
                if asks and await asks(context, own.prepare(target.arguments), each.id):
                    return True
        return False

    async def _invoke(self, call: ToolCall, context: ToolContext[Any]) -> Any:
        config, kept = context.run_config, kept_in(context.tool_call)
        if self._is_planned and not kept and config and config.model is not None:
            raise DefinitionError(
                "This run's model does not apply the plan, so no tool was run. Give RunConfig "
                "model=tools.model(...)."
            )
        history = heard_in(kept.get("items") or context.turn_input)
        if "made" in kept:
            history.append(Heard("assistant", calls=[parsed(call)], made=kept["made"]))
        handed = FrameworkCall(
            AgentsTool.framework,
            parsed(call),
            context,
            history,
            conversation=(config and config.group_id) or "",
            request_id=kept.get("request") or self._run_id(context),
            turn=kept.get("turn") or context.usage.requests,
            refused=lambda other: context.is_tool_approved(other.name, other.id) is False,
            # The SDK runs a call that must pause only once a person has approved it.
            approved=await self._must_pause(call, context),
        )
        result = await self.adapter.run(handed)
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
