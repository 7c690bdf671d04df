"""A LangChain tool as one of ours."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeGuard, cast

from toolhone.adapter.tools import FrameworkCall, FrameworkTool, with_images
from toolhone.core import Hints, Tool, ToolResult, ToolSpec
from toolhone.core.errors import DefinitionError, ToolError
from toolhone.core.jsontext import Json, to_text
from toolhone.core.loops import in_thread
from toolhone.core.tool import current_invocation
from toolhone.execution.lean.formats import parse_data
from toolhone.schema.aliases import restore_keys

if TYPE_CHECKING:
    from langchain_core.messages import ToolMessage
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import BaseTool
    from langgraph.prebuilt import ToolNode


def is_langchain_tool(candidate: object) -> TypeGuard[BaseTool]:
    # Nothing can be a LangChain tool unless LangChain has been imported.
    module = sys.modules.get("langchain_core.tools.base")
    return module is not None and isinstance(candidate, module.BaseTool)


def from_langchain(tool: BaseTool) -> Tool:
    """A tool with the schema that LangChain shows a model, run by LangChain.

    Risk hints are read from its `metadata`: under MCP's names, such as `readOnlyHint`, or where
    LangChain's MCP adapter puts them.
    """
    if not is_langchain_tool(tool):
        raise DefinitionError(f"{tool!r:.200} is not an instance of LangChain's BaseTool.")
    return LangChainTool(tool)


@dataclass
class LangChainCall(FrameworkCall):
    """Its context is the `ToolRuntime`, if a `ToolNode` made the call."""

    config: RunnableConfig | None = None
    blocking: bool = False
    several: bool = False


class LangChainTool(FrameworkTool):
    framework = "LangGraph"
    native: BaseTool

    def __init__(self, native: BaseTool) -> None:
        from langchain_core.utils.function_calling import convert_to_openai_function

        schema = convert_to_openai_function(native).get("parameters") or {}
        schema = {"type": "object", "properties": {}} | schema
        spec = ToolSpec(
            native.name, native.description, schema, hints=_hints(native.metadata or {})
        )
        super().__init__(native, spec, return_direct=native.return_direct, extras=native.extras)
        self.hidden, self._from_graph, wants_call_id = _injected_parameters(native)
        self.reads_context = bool(self.hidden) or _takes_config(native)
        self.lost_in_a_step = _lost_in_a_step(native)
        # Only a full call yields a status or an artifact; bare arguments keep the Python value.
        self._needs_full_call = bool(
            wants_call_id
            or native.handle_tool_error
            or native.handle_validation_error
            or native.response_format != "content"
        )

    def prepare(self, arguments: Json) -> Json:
        handed = self.handed()
        if handed and handed.context and handed.call.name == self.spec.name and not handed.is_step:
            # LangChain validates, so that the model reads what it would read without us.
            return restore_keys(arguments, self.spec.input_schema)
        return super().prepare({k: v for k, v in arguments.items() if k not in self.hidden})

    async def execute(self, prepared: Json) -> Any:
        from langchain_core.messages.tool import ToolOutputMixin
        from langchain_core.tools import ToolException
        from pydantic import ValidationError

        handed, answered = self.handed(), cast("LangChainCall | None", self.answered())
        runtime = handed.context if handed else None
        if self._from_graph and runtime is None:
            raise self.unavailable(", ".join(self._from_graph))
        try:
            is_models = answered is not None and not answered.is_step
            request = self._request(dict(prepared), runtime, full=is_models)
            output = await self._invoke(request, answered)
        except ToolException as error:
            return self.raised(error, ToolError(str(error)))
        except ValidationError as error:
            return self.raised(error, _invalid(error, self.hidden))
        except Exception as error:
            return self.raised(error)
        parts = output if isinstance(output, list) else [output]
        if not parts or not all(isinstance(part, ToolOutputMixin) for part in parts):
            return output
        if answered is None and not all(_is_message(part) for part in parts):
            raise ToolError(
                f"{self.spec.name} ran and returned a Command, which was not applied. "
                "Only a LangGraph run can apply one, with ToolhoneMiddleware."
            )
        result = _result(answer_in(output, answered.call.id if answered else None))
        if answered and answered.several:
            # A merge nests its members' data, and would quote text.
            result.value = parse_data(result.text) or result.text
            result.text = to_text(result.value)
        return self.gave(output, result)

    def _request(self, arguments: Json, runtime: Any, full: bool) -> Any:
        running = current_invocation.get()
        call_id = (running.call_id if running else "") or "call"
        call: Any = {"type": "tool_call", "name": self.spec.name, "args": arguments, "id": call_id}
        if runtime is not None:
            call = self._node._inject_tool_args(call, runtime)
        is_full = full or self._needs_full_call or arguments.get("type") == "tool_call"
        return call if is_full else call["args"]

    @cached_property
    def _node(self) -> ToolNode:
        """LangGraph's own rules for state, store and runtime live in this class."""
        from langgraph.prebuilt import ToolNode

        return ToolNode([self.native])

    async def _invoke(self, request: Any, answered: LangChainCall | None) -> Any:
        native = self.native
        config = answered.config if answered else None
        prefers_sync = answered is not None and answered.blocking and getattr(native, "func", True)
        if _has_async_form(native) and not prefers_sync:
            return await native.ainvoke(request, config)
        # LangChain's own thread pool is too small for a wide turn of blocking tools.
        return await in_thread(native.invoke, request, config)


def answer_in(output: Any, call_id: str | None) -> ToolMessage | None:
    """The message that answers a call, in a message, a `Command` or a list of both."""
    found = _messages_in(output)
    return next(
        (each for each in found if each.tool_call_id == call_id), found[0] if found else None
    )


def _messages_in(output: Any) -> list[ToolMessage]:
    if isinstance(output, list):
        return [message for part in output for message in _messages_in(part)]
    if _is_message(output):
        return [output]
    update = getattr(output, "update", None)
    listed = update.get("messages") if isinstance(update, dict) else update
    return list(filter(_is_message, listed)) if isinstance(listed, list) else []


def _is_message(value: object) -> bool:
    from langchain_core.messages import ToolMessage

    return isinstance(value, ToolMessage)


def _hints(metadata: Json) -> Hints:
    from pydantic.alias_generators import to_camel

    annotations: Any = metadata
    for key in ("mcp", "tool", "annotations"):
        annotations = annotations.get(key) if isinstance(annotations, dict) else None
    listed = annotations.items() if isinstance(annotations, dict) else ()
    return Hints.from_mcp({to_camel(name): value for name, value in listed} | metadata)


def _invalid(error: Any, hidden: frozenset[str]) -> ToolError:
    """Pydantic's own text quotes its input, which holds the graph's state."""
    problems = [
        f"{'.'.join(map(str, each['loc']))}: {each['msg']}".removeprefix(": ")
        for each in error.errors()
        if not hidden.intersection(each["loc"][:1])
    ]
    return ToolError("; ".join(problems) or "The graph's state does not fit this tool.")


def _has_async_form(native: BaseTool) -> bool:
    from langchain_core.tools import BaseTool

    if hasattr(native, "coroutine"):
        return native.coroutine is not None
    return type(native)._arun is not BaseTool._arun


def _function_of(native: BaseTool) -> Any:
    return getattr(native, "func", None) or getattr(native, "coroutine", None) or native._run


def _lost_in_a_step(native: BaseTool) -> str:
    if native.response_format != "content":
        return "its artifact"
    return "return_direct" if native.return_direct else ""


def _takes_config(native: BaseTool) -> bool:
    from langchain_core.tools.base import _get_runnable_config_param

    return _get_runnable_config_param(_function_of(native)) is not None


def _injected_parameters(native: BaseTool) -> tuple[frozenset[str], list[str], bool]:
    """Those that no model sees, those that a graph must fill, and whether one is the call's id."""
    from langchain_core.tools import InjectedToolCallId

    if isinstance(native.args_schema, dict):
        return frozenset(), [], False
    fields = getattr(native.get_input_schema(), "model_fields", {})
    shown = getattr(native.tool_call_schema, "model_fields", fields)
    hidden = {name: field for name, field in fields.items() if name not in shown}
    call_ids = {
        name
        for name, field in hidden.items()
        if any(m is InjectedToolCallId or isinstance(m, InjectedToolCallId) for m in field.metadata)
    }
    required = [name for name, field in hidden.items() if field.is_required()]
    return frozenset(hidden), [name for name in required if name not in call_ids], bool(call_ids)


def _result(message: ToolMessage | None) -> ToolResult:
    if message is None:
        return ToolResult()
    blocks: list[Any] = [] if isinstance(message.content, str) else list(message.content_blocks)
    images = [
        (block.get("mime_type"), block["base64"])
        for block in blocks
        if block["type"] == "image" and "base64" in block
    ]
    text = str(message.text)
    return ToolResult(
        text=text,
        value=text if message.artifact is None else message.artifact,
        failure="tool_error" if message.status == "error" else None,
        content=with_images(text, images),
    )
