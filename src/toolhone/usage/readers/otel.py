"""OpenTelemetry spans, in the conventions for generative AI or in OpenInference's."""

from typing import Any

from toolhone.core.jsontext import Json
from toolhone.usage.prices import Tokens
from toolhone.usage.readers.dialects import Call, arguments_in, parsed, result_in, text_in
from toolhone.usage.readers.reader import moment
from toolhone.usage.readers.steps import Step, StepReader

_MODEL_CALLS = ("chat", "generate_content", "text_completion", "LLM")
_TOKENS = (
    ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
    ("gen_ai.usage.cache_read.input_tokens", "llm.token_count.prompt_details.cache_read"),
    ("gen_ai.usage.cache_creation.input_tokens", "llm.token_count.prompt_details.cache_write"),
)


class OpenTelemetry(StepReader):
    title = "OpenTelemetry GenAI or OpenInference"

    @staticmethod
    def recognises(record: Json) -> bool:
        has_ids = not record.keys().isdisjoint(("spanId", "span_id", "context", "context.span_id"))
        return "resourceSpans" in record or (has_ids and "name" in record)

    def add(self, record: Json) -> None:
        if "resourceSpans" not in record:
            self.keep(_step(record))
            return
        for resource in record["resourceSpans"]:
            for span in (span for scope in resource["scopeSpans"] for span in scope["spans"]):
                with self.guarded():
                    self.keep(_step(span))


def _step(span: Json) -> Step:
    values = _flat(span.get("attributes") or {}) | {
        key.removeprefix("attributes."): value for key, value in span.items() if "." in key
    }
    for event in span.get("events") or span.get("span_events") or ():
        values = _flat(event.get("attributes") or {}) | values
    fields = span | _flat(span.get("context") or {}, "context.")

    def field(*keys: str) -> Any:
        return next((fields[key] for key in keys if fields.get(key)), None)

    def value(*keys: str) -> Any:
        return next((values[key] for key in keys if values.get(key) is not None), None)

    kind = value("gen_ai.operation.name", "openinference.span.kind") or span.get("span_kind")
    status = span.get("status") or {}
    code = status.get("code", status.get("status_code")) if isinstance(status, dict) else status
    step = Step(
        "model"
        if kind in _MODEL_CALLS
        else "tool"
        if kind in ("execute_tool", "TOOL")
        else "other",
        str(field("traceId", "trace_id", "context.trace_id")),
        str(field("spanId", "span_id", "context.span_id")),
        field("parentSpanId", "parent_span_id", "parent_id"),
        moment(field("startTimeUnixNano", "start_time")),
        moment(field("endTimeUnixNano", "end_time")),
        str(value("gen_ai.conversation.id", "session.id") or ""),
        "error.type" in values or str(code or span.get("status_code")).endswith(("ERROR", "2")),
    )
    if step.kind == "tool":
        name = value("gen_ai.tool.name", "tool.name") or span["name"].removeprefix("execute_tool ")
        given = value("gen_ai.tool.call.arguments", "tool_arguments", "input.value")
        step.call = Call(value("gen_ai.tool.call.id") or "", str(name), arguments_in(given))
        gave = value("gen_ai.tool.call.result", "tool_response", "output.value", "error.type")
        step.result = None if gave is None else result_in(gave)
        return step
    step.model = value("gen_ai.response.model", "gen_ai.request.model", "llm.model_name")
    used = Tokens(*(int(value(*keys) or 0) for keys in _TOKENS))
    step.used = used if any(used) else None
    step.read(
        value("gen_ai.input.messages") or _messages(values, "input") or value("input.value"),
        value("gen_ai.output.messages") or _messages(values, "output"),
    )
    step.system = step.system or text_in(parsed(value("gen_ai.system_instructions")))
    if step.request is None and step.kind == "other" and step.parent is None:
        asked = parsed(value("input.value"))
        step.request = asked if isinstance(asked, str) else None
    return step


def _flat(attributes: Any, prefix: str = "") -> Json:
    """By dotted name, from OTLP's typed pairs or from nested objects."""
    if isinstance(attributes, list) and not prefix:
        return {pair["key"]: _untyped(pair["value"]) for pair in attributes}
    flat: Json = {}
    for key, value in attributes.items():
        flat[f"{prefix}{key}"] = value
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{key}.")
        elif isinstance(value, list) and f"{prefix}{key}".startswith("llm."):
            flat |= _flat(dict(enumerate(value)), f"{prefix}{key}.")
    return flat


def _untyped(value: Json) -> Any:
    kind, inner = next(iter(value.items()), (None, None))
    if kind == "arrayValue" and inner is not None:
        return list(map(_untyped, inner.get("values") or ()))
    if kind == "kvlistValue" and inner is not None:
        return _flat(inner.get("values") or [])
    return inner


def _messages(values: Json, side: str) -> list[Json]:
    """OpenInference numbers each message and each call in the attribute's name."""
    messages: list[Json] = []
    while role := values.get(f"{(at := f'llm.{side}_messages.{len(messages)}.message')}.role"):
        calls: list[Json] = []
        while name := values.get(
            f"{(call := f'{at}.tool_calls.{len(calls)}.tool_call')}.function.name"
        ):
            arguments = values.get(f"{call}.function.arguments")
            calls.append({"id": values.get(f"{call}.id"), "name": name, "arguments": arguments})
        text = values.get(f"{at}.content") or values.get(f"{at}.contents.0.message_content.text")
        answers = values.get(f"{at}.tool_call_id")
        messages.append(
            {"role": role, "content": text, "tool_calls": calls, "tool_call_id": answers}
        )
    return messages
