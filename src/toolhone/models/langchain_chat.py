"""Any LangChain chat model as a `Model`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    message_chunk_to_message,
)

from toolhone.core import ToolCall, ToolSpec
from toolhone.core.jsontext import Json
from toolhone.core.names import portable
from toolhone.core.secrets import redact
from toolhone.models.protocol import Message, ModelError, Native, OnText, Reply, Usage
from toolhone.models.wire import (
    Exporter,
    later_reason,
    make_reply,
    read_calls,
    reason_of,
    replayed_arguments,
    replayed_name,
)


class LangChainChat:
    def __init__(self, chat: Any) -> None:
        label = getattr(chat, "model_name", None) or getattr(chat, "model", None)
        self.name = f"langchain:{label if isinstance(label, str) else type(chat).__name__}"
        self._chat = chat
        self._exporter = Exporter("openai")
        self._bound: tuple[list[Json], Any] = ([], chat)

    async def complete(
        self,
        messages: Sequence[Message],
        tools: Sequence[ToolSpec] = (),
        *,
        system: str | None = None,
        on_text: OnText | None = None,
    ) -> Reply:
        offer = self._exporter.offer(tools)
        chat = self._with_tools(offer.definitions)
        history: list[BaseMessage] = [SystemMessage(system)] if system else []
        for message in messages:
            history += self._encode(message)
        try:
            if on_text:
                answer, reason = await _stream(chat, history, on_text)
            else:
                answer = await chat.ainvoke(history)
                reason = reason_of(answer)
        except Exception as error:  # Each integration raises its own provider's errors.
            raise ModelError(
                redact(f"{self.name} failed: {type(error).__name__}: {error}"),
                status=getattr(error, "status_code", None),
            ) from error
        return offer.with_own_names(self._decode(answer, reason))

    def _with_tools(self, definitions: list[Json]) -> Any:
        if not definitions:
            return self._chat
        bound = self._bound
        if definitions is not bound[0]:
            try:
                bound = self._bound = (definitions, self._chat.bind_tools(definitions))
            except (NotImplementedError, AttributeError) as error:
                raise ModelError(f"{self.name} cannot call tools: it has no bind_tools.") from error
        return bound[1]

    def _encode(self, message: Message) -> list[BaseMessage]:
        if message.role == "user":
            return [HumanMessage(message.text)]
        if message.role == "assistant":
            fields = message.payload_for(self.name) or {"content": message.text}
            return [AIMessage(**fields, tool_calls=list(map(_call_dict, message.calls)))]
        return [
            ToolMessage(
                result.flagged_text,
                tool_call_id=result.call_id,
                name=portable(result.name),
                status="error" if result.is_error else "success",
            )
            for result in message.tool_results
        ]

    def _decode(self, answer: Any, reason: object) -> Reply:
        if not isinstance(answer, AIMessage):
            raise ModelError(f"{self.name} is not a chat model: it gave {type(answer).__name__}.")
        # LangChain completes cut-off JSON when it joins chunks, so the raw chunks are read instead.
        entries: list[Any] = getattr(answer, "tool_call_chunks", None) or [
            *answer.tool_calls,
            *answer.invalid_tool_calls,
        ]
        calls = read_calls((entry.get("id"), entry["name"], entry["args"]) for entry in entries)
        echo = message_chunk_to_message(answer).model_dump(
            include={"content", "additional_kwargs", "response_metadata", "id"}
        )
        counts: Any = answer.usage_metadata or {}
        cached = (counts.get("input_token_details") or {}).get("cache_read") or 0
        usage = Usage(counts.get("input_tokens", 0), counts.get("output_tokens", 0), cached)
        return make_reply(str(answer.text), calls, Native(self.name, echo), usage, reason)


async def _stream(chat: Any, history: list[BaseMessage], on_text: OnText) -> tuple[Any, Any]:
    """The whole answer and why it stopped. Joined chunks would give a repeat as "stopstop"."""
    whole = reason = None
    async for chunk in chat.astream(history):
        whole = chunk if whole is None else whole + chunk
        if (given := reason_of(chunk)) not in ("queued", "in_progress"):
            reason = later_reason(reason, given)
        if text := str(getattr(chunk, "text", "")):
            on_text(text)
    return whole, reason


def _call_dict(call: ToolCall) -> Json:
    return {"id": call.id, "name": replayed_name(call), "args": replayed_arguments(call)}
