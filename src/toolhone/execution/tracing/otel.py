"""Spans in OpenTelemetry's conventions for generative AI."""

from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import trace

from toolhone.core.jsontext import to_json
from toolhone.core.version import __version__
from toolhone.execution.tracing.span import Span


class OpenTelemetry:
    def __init__(self, provider: trace.TracerProvider | None) -> None:
        self._tracer = trace.get_tracer("toolhone", __version__, provider)

    @contextmanager
    def around(self, span: Span) -> Iterator[None]:
        """The span is current while the call runs, so other libraries' spans nest in it."""
        operation = "execute_tool" if span.kind == "tool" else "invoke_agent"
        with self._tracer.start_as_current_span(
            f"{operation} {span.name}",
            attributes={"gen_ai.operation.name": operation, f"gen_ai.{span.kind}.name": span.name},
            # An exception's text may hold arguments.
            record_exception=False,
            set_status_on_exception=False,
        ) as live:
            if (context := live.get_span_context()).is_valid and live.is_recording():
                span.trace_id = trace.format_trace_id(context.trace_id)
                span.span_id = trace.format_span_id(context.span_id)
            try:
                yield
            finally:
                live.set_attributes(_outcome(span))
                if span.is_error:
                    live.set_status(trace.StatusCode.ERROR, span.error)


def _outcome(span: Span) -> dict[str, str | int]:
    attributes: dict[str, str | int | None] = {
        "error.type": span.failure,
        "enduser.id": span.caller,
    }
    if span.kind == "tool":
        attributes |= {
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.id": span.call_id,
            "gen_ai.tool.call.arguments": None
            if span.arguments is None
            else to_json(span.arguments),
            "gen_ai.tool.call.result": span.result,
            "toolhone.called_as": span.called_as,
            "toolhone.source": span.source,
            "toolhone.result_tokens": span.result_tokens,
        }
    return {name: value for name, value in attributes.items() if value is not None and value != ""}
