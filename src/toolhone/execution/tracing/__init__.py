"""Nested spans for tool calls and agent runs: to a file, a logger or OpenTelemetry."""

from toolhone.execution.tracing.span import read_trace
from toolhone.execution.tracing.tracer import Tracer

__all__ = ["Tracer", "read_trace"]
