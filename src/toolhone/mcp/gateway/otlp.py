"""Sends the process's spans to an OpenTelemetry collector."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import entry_points
from typing import Any

from opentelemetry import trace

from toolhone.core.errors import InputError
from toolhone.core.secrets import redact

_LAST_EXPORT_SECONDS = 1.0
_PROTOCOLS = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}

logger = logging.getLogger("toolhone.mcp")


class _ExportProblems(logging.Handler):
    """The command shows only toolhone's own log, and spans must not be lost in silence."""

    def emit(self, record: logging.LogRecord) -> None:
        logger.warning("OpenTelemetry: %s", redact(record.getMessage()))


def _setting(variable: str, default: str) -> str:
    return os.environ.get(variable, "").strip().lower() or default


def _exporter(name: str) -> Any:
    """Exporters register under these names, which is how the SDK's own launcher finds them."""
    if name == "otlp":
        general = _setting("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf")
        protocol = _setting("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", general)
        if protocol not in _PROTOCOLS:
            problem = f"OpenTelemetry for Python does not speak the protocol '{protocol}'"
            raise InputError(
                problem, remedy="Set OTEL_EXPORTER_OTLP_PROTOCOL to grpc, or unset it."
            )
        name = _PROTOCOLS[protocol]
    for found in entry_points(group="opentelemetry_traces_exporter", name=name):
        return found.load()()
    package = f"opentelemetry-exporter-{name.replace('_', '-')}"
    raise InputError(f"--otel needs the exporter '{name}'", remedy=f"Install {package}.")


@contextmanager
def exporting_spans() -> Iterator[None]:
    """Set the global provider, which the standard `OTEL_*` variables configure."""
    try:
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        remedy = "Install it with: pip install 'toolhone[otel]'"
        raise InputError("--otel needs the OpenTelemetry SDK", remedy=remedy) from None
    logging.getLogger("opentelemetry").addHandler(_ExportProblems(logging.WARNING))
    if "service.name" not in os.environ.get("OTEL_RESOURCE_ATTRIBUTES", ""):
        os.environ.setdefault("OTEL_SERVICE_NAME", "toolhone")
    provider = TracerProvider(shutdown_on_exit=False)
    for name in filter(None, map(str.strip, _setting("OTEL_TRACES_EXPORTER", "otlp").split(","))):
        if name != "none":
            provider.add_span_processor(BatchSpanProcessor(_exporter(name)))
    trace.set_tracer_provider(provider)
    try:
        yield
    finally:
        # A collector that is down must not hold up the exit.
        last = threading.Thread(target=provider.shutdown, name="toolhone-otlp", daemon=True)
        last.start()
        last.join(_LAST_EXPORT_SECONDS)
