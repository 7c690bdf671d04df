"""The function tools of openai-agents as ours."""

import inspect
from copy import copy
from dataclasses import replace
from typing import Any

import agents
from agents import FunctionTool
from agents.tool import (
    invoke_function_tool,
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext

from toolhone.adapter.tools import FrameworkCall, FrameworkTool, settled, with_images
from toolhone.core import Hints, Tool, ToolResult, ToolSpec
from toolhone.core.errors import DefinitionError, ToolError
from toolhone.core.jsontext import Json, to_json, to_text
from toolhone.core.tool import current_invocation


def from_openai_agents(tool: FunctionTool) -> Tool:
    """A tool that keeps its guardrails, its approval and its `is_enabled` wherever it runs."""
    if not isinstance(tool, FunctionTool):
        raise DefinitionError(f"{tool!r:.200} is not an instance of openai-agents' FunctionTool.")
    return AgentsTool(tool)


class AgentsTool(FrameworkTool):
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
