"""What the gateway tells Prometheus."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from toolhone.core import Invocation, Proceed, ToolResult
from toolhone.core.tool import Stage, caller_name

if TYPE_CHECKING:
    from toolhone.mcp.gateway.catalog import LiveCatalog

_SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


class Metrics:
    """Middleware that counts and times each operation, nested ones too."""

    stage = Stage.METRICS

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._calls = Counter(
            "toolhone_calls",
            "Calls of an operation that have ended.",
            ["operation", "source", "caller", "outcome"],
            registry=registry,
        )
        self._seconds = Histogram(
            "toolhone_call_seconds",
            "How long they took.",
            ["operation", "source"],
            buckets=_SECONDS,
            registry=registry,
        )
        self._running = Gauge("toolhone_calls_running", "Calls in flight.", registry=registry)

    def follow(self, live: LiveCatalog) -> None:
        self._registry.register(_Reloads(live))

    def seen_by(self, caller: str, states: Callable[[], Mapping[str, str]]) -> CollectorRegistry:
        """All of them for the token that has no name. A caller learns nothing of the others."""
        registry = CollectorRegistry()
        registry.register(_Share(self._registry, caller, states))
        return registry

    async def __call__(self, invocation: Invocation, proceed: Proceed) -> ToolResult:
        started, outcome = time.perf_counter(), "cancelled"
        self._running.inc()
        try:
            result = await proceed(invocation)
            outcome = result.failure or "ok"
            return result
        finally:
            self._running.dec()
            source = invocation.tool.source
            # Every name that a model makes up would be a series of its own.
            name = "" if outcome == "unknown_tool" and not source else invocation.name
            self._calls.labels(name, source, caller_name.get(), outcome).inc()
            self._seconds.labels(name, source).observe(time.perf_counter() - started)


class _Share:
    def __init__(
        self, whole: CollectorRegistry, caller: str, states: Callable[[], Mapping[str, str]]
    ) -> None:
        self._whole, self._caller, self._states = whole, caller, states

    def collect(self) -> Iterator[Metric]:
        for family in self._whole.collect():
            if self._caller and family.name.startswith("toolhone_call"):
                own = (each for each in family.samples if each.labels.get("caller") == self._caller)
                family.samples = list(own)
            yield family
        up = GaugeMetricFamily("toolhone_server_up", "1 if it is connected.", labels=["source"])
        for source, state in self._states().items():
            up.add_metric([source], state == "ready")
        yield up


class _Reloads:
    def __init__(self, live: LiveCatalog) -> None:
        self._live = live

    def collect(self) -> Iterator[Metric]:
        reloads = CounterMetricFamily("toolhone_reloads", "Saved plans.", labels=["outcome"])
        for outcome, count in self._live.reloads.items():
            reloads.add_metric([outcome], count)
        yield reloads
