"""Nested spans for tool calls and agent runs: to a file, a logger or OpenTelemetry."""

from toolhone.execution.tracing.span import Span, read_trace, sibling_groups
from toolhone.execution.tracing.tracer import Tracer, agent_span

__all__ = ["Span", "Tracer", "agent_span", "read_trace", "sibling_groups"]
