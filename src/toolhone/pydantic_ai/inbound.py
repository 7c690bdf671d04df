"""pydantic-ai's tools as ours."""

from dataclasses import fields, replace
from typing import Any

import pydantic_ai as pai
from pydantic import ValidationError
from pydantic_ai.exceptions import (
    ApprovalRequired,
    CallDeferred,
    ModelRetry,
    ToolFailed,
)
from pydantic_ai.messages import BinaryContent
from pydantic_ai.tools import RunContext
from pydantic_ai.toolsets import FunctionToolset

from toolhone.adapter.tools import FrameworkTool, settled, with_images
from toolhone.core import Hints, Tool, ToolResult, ToolSpec
from toolhone.core.errors import DefinitionError, ToolError
from toolhone.core.jsontext import Json, to_json

DEFINED = ("sequential", "defer_loading", "metadata", "ui_visibility", "durable", "tool_kind")


def from_pydantic_ai(tool: pai.Tool[Any]) -> Tool:
    """A tool with the schema that pydantic-ai shows a model, and its `annotations` as hints."""
    if not isinstance(tool, pai.Tool):
        raise DefinitionError(f"{tool!r:.200} is not an instance of pydantic-ai's Tool.")
    return PydanticTool(tool)


def from_toolset(toolset: FunctionToolset[Any]) -> list[Tool]:
    """`from_pydantic_ai` for each tool of a `FunctionToolset`."""
    if not isinstance(toolset, FunctionToolset):
        raise DefinitionError(
            f"{toolset!r:.200} is not a FunctionToolset, so only a run can list its tools."
        )
    return [PydanticTool(tool, toolset.timeout) for tool in toolset.tools.values()]


class PydanticTool(FrameworkTool):
    framework = "pydantic-ai"
    native: pai.Tool[Any]

    def __init__(self, native: pai.Tool[Any], timeout: float | None = None) -> None:
        declared = {
            each.name: getattr(native.annotations, each.name, None) for each in fields(Hints)
        }
        schema = native.function_schema.json_schema
        spec = ToolSpec(native.name, native.description or "", schema, hints=Hints(**declared))
        traits = {name: getattr(native, name) for name in (*DEFINED, "prepare")}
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
        files = [*part.files, *extra_content(output)]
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


def extra_content(output: object) -> list[Any]:
    content = output.content if isinstance(output, pai.ToolReturn) else None
    return [content] if isinstance(content, str) else list(content or ())
