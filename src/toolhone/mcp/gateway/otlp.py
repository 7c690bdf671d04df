"""Sends the process's spans to an OpenTelemetry collector."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import trace

from toolhone.core.errors import InputError
from toolhone.core.secrets import redact

_LAST_EXPORT_SECONDS = 1.0

logger = logging.getLogger("toolhone.mcp")


class _ExportProblems(logging.Handler):
    """The command shows only toolhone's own log, and spans must not be lost in silence."""

    def emit(self, record: logging.LogRecord) -> None:
        logger.warning("OpenTelemetry: %s", redact(record.getMessage()))


@contextmanager
def exporting_spans() -> Iterator[None]:
    """Set the global provider, which the standard `OTEL_*` variables configure."""
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        remedy = "Install it with: pip install 'toolhone[otel]'"
        raise InputError("--otel needs the OpenTelemetry SDK", remedy=remedy) from None
    logging.getLogger("opentelemetry").addHandler(_ExportProblems(logging.WARNING))
    if "service.name" not in os.environ.get("OTEL_RESOURCE_ATTRIBUTES", ""):
        os.environ.setdefault("OTEL_SERVICE_NAME", "toolhone")
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    try:
        yield
    finally:
        # A collector that is down must not hold up the exit.
        last = threading.Thread(target=provider.shutdown, name="toolhone-otlp", daemon=True)
        last.start()
        last.join(_LAST_EXPORT_SECONDS)
