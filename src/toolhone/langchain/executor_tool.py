"""The LangChain tool that hands its calls to an executor."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool, ToolException
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command
from pydantic import PrivateAttr, ValidationError

from toolhone.adapter.adapter import Adapter
from toolhone.adapter.tools import Declared, artifact_of, images_in
from toolhone.core import ToolCall, ToolResult
from toolhone.core.jsontext import Json
from toolhone.core.tool import run_in_call
from toolhone.langchain.history import heard, ids_of, messages_of, with_text
from toolhone.langchain.inbound import LangChainCall, LangChainTool, answer_in

_RUNTIME = "toolhone_runtime"


def _takes_runtime(toolhone_runtime: ToolRuntime) -> None:
    """A `ToolNode` reads this signature to learn what to inject."""


class ExecutorTool(BaseTool):
    _adapter: Adapter = PrivateAttr()
    _images: bool = PrivateAttr()
    _raises: bool = PrivateAttr()
    _runtime: Any = PrivateAttr(None)
    _injected: frozenset[str] = PrivateAttr(frozenset())

    @classmethod
    def of(
        cls, declared: Declared, adapter: Adapter, *, images: bool, raises: bool
    ) -> "ExecutorTool":
        """With `raises`, what a LangChain tool raises reaches the graph, and not the model."""
        sole = own.native if (own := declared.sole(LangChainTool)) else None
        traits = declared.traits(LangChainTool)
        metadata = sole.metadata if sole else None
        made = cls(
            name=declared.name,
            description=declared.description,
            args_schema=declared.schema,
            metadata=(metadata or {}) | declared.tool.spec.hints.to_mcp() or None,
            tags=sole.tags if sole else None,
            extras=traits.get("extras"),
            return_direct="return_direct" in traits,
            response_format="content_and_artifact",
            handle_tool_error=True,
        )
        made._adapter, made._images, made._raises = adapter, images, raises
        return made

    def in_place_of(self, injected: frozenset[str], runtime: object) -> "ExecutorTool":
        """For one call of a `ToolNode` that knows another tool by this name, or none."""
        self._runtime, self._injected = runtime, injected
        return self

    @property
    def func(self) -> Callable[..., None]:
        return _takes_runtime

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        if (handed := self._for_native(input, config, blocking=True)) is None:
            return super().invoke(input, config, **kwargs)
        return self._native_answer(handed, run_in_call(self._execute(handed)))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        if (handed := self._for_native(input, config, blocking=False)) is None:
            return await super().ainvoke(input, config, **kwargs)
        return self._native_answer(handed, await self._execute(handed))

    def _for_native(
        self, given: Any, config: RunnableConfig | None, blocking: bool
    ) -> LangChainCall | None:
        """A model's call to LangChain's own tools, which report to the callbacks themselves."""
        if not isinstance(given, dict) or given.get("type") != "tool_call" or "args" not in given:
            return None
        handed = self._handed(given["args"], given.get("id"))
        targets = self._adapter.targets(handed.call)
        if not any(isinstance(target.tool.base, LangChainTool) for target in targets):
            return None
        several = len(targets) > 1
        return replace(handed, config=ensure_config(config), blocking=blocking, several=several)

    def _handed(self, arguments: Any, call_id: str | None) -> LangChainCall:
        runtime = arguments.get(_RUNTIME) if isinstance(arguments, dict) else None
        runtime = self._runtime or runtime
        if not isinstance(runtime, ToolRuntime):
            return LangChainCall(
                LangChainTool.framework, ToolCall(call_id or "", self.name, arguments)
            )
        call = ToolCall(call_id or "", self.name, self._filter_injected_args(arguments))
        messages = messages_of(runtime.state)
        ids = ids_of(messages, runtime.config)
        return LangChainCall(LangChainTool.framework, call, runtime, heard(messages), **ids)

    def _filter_injected_args(self, tool_input: Json) -> Json:
        injected = self._injected | {_RUNTIME}
        return {name: value for name, value in tool_input.items() if name not in injected}

    def _to_args_and_kwargs(
        self, tool_input: str | Json, tool_call_id: str | None
    ) -> tuple[tuple[Any, ...], Json]:
        # As keywords, parameters called `config` or `self` would collide with LangChain's own.
        return (self._handed(tool_input, tool_call_id),), {}

    def _run(self, handed: LangChainCall) -> tuple[Any, Any]:
        return self._answer(run_in_call(self._execute(replace(handed, blocking=True))))

    async def _arun(self, handed: LangChainCall) -> tuple[Any, Any]:
        return self._answer(await self._execute(handed))

    async def _execute(self, handed: LangChainCall) -> ToolResult:
        return await self._adapter.run(handed)

    def _answer(self, result: ToolResult) -> tuple[Any, Any]:
        if result.is_error:
            raise ToolException(result.text)
        if result.native and (answer := answer_in(result.native.value, None)):
            return result.text, answer.artifact
        artifact = artifact_of(result)
        pictures = [
            {"type": "image", "base64": data, "mime_type": kind} for kind, data in images_in(result)
        ]
        if pictures and self._images:
            return [{"type": "text", "text": result.text}, *pictures], artifact
        return result.text, artifact

    def _native_answer(self, handed: LangChainCall, result: ToolResult) -> Any:
        output, call_id = result.native.value if result.native else None, handed.call.id
        if handed.is_step:
            return self._for_program(output, result, call_id)
        if isinstance(output, Exception):
            # A `ToolNode` words a validation error for the model.
            if handed.context and (self._raises or isinstance(output, ValidationError)):
                raise output
        elif output is not None and not handed.several:
            answer = answer_in(output, call_id)
            return _with_answer(output, answer, answer and self._retold(answer, result, call_id))
        content, artifact = (result.text, None) if result.is_error else self._answer(result)
        artifacts, commands = {}, []
        for name, (output, _) in handed.outputs.items() if handed.several else ():
            if isinstance(output, Exception):
                continue
            if (answer := answer_in(output, call_id)) and answer.artifact is not None:
                artifacts[name] = answer.artifact
            rest = _with_answer(output if isinstance(output, list) else [output], answer, None)
            commands += rest
        message = ToolMessage(
            content,
            artifact=artifacts or artifact,
            name=self.name,
            tool_call_id=call_id,
            status="error" if result.is_error else "success",
        )
        return [message, *commands] if commands else message

    def _for_program(self, output: Any, result: ToolResult, call_id: str) -> Any:
        """A step's result, inside any `Command` that its tool returned."""
        # A graph ends after a result that has the name of a `return_direct` tool, and a program
        # must go on. Any other tool's name will do.
        name = self.name
        if self.return_direct:
            others = self._adapter.operations.items()
            name = next(
                (n for n, t in others if "return_direct" not in t.traits(LangChainTool)), name
            )
        status: Any = "error" if result.is_error else "success"
        message = ToolMessage(result.text, name=name, tool_call_id=call_id, status=status)
        if output is None or isinstance(output, Exception):
            return message
        if (answer := answer_in(output, call_id)) is None:
            return [message, *(output if isinstance(output, list) else [output])]
        message.artifact = answer.artifact
        return _with_answer(output, answer, message)

    def _retold(self, answer: ToolMessage, result: ToolResult, call_id: str) -> ToolMessage:
        changes: Json = {"name": answer.name and self.name, "tool_call_id": call_id}
        if result.text != result.native.text:  # shortened, or reshaped by a rule of the plan
            changes["content"] = with_text(answer.content, result.text)
        return answer.model_copy(update=changes)


def _with_answer(output: Any, old: ToolMessage | None, new: ToolMessage | None) -> Any:
    """A message, a `Command` or a list of both, with another answer in it or with none."""
    if old is None:
        return output
    if isinstance(output, list):
        return [each for part in output if (each := _with_answer(part, old, new)) is not None]
    if not isinstance(output, Command):
        return new if output is old else output
    if isinstance(update := output.update, dict) and "messages" in update:
        messages = _with_answer(update["messages"], old, new)
        return replace(output, update=update | {"messages": messages})
    return replace(output, update=_with_answer(update, old, new))
