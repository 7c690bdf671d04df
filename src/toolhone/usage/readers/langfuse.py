"""Langfuse's traces with their observations, or observations alone."""

from toolhone.core.jsontext import Json
from toolhone.usage.prices import Tokens
from toolhone.usage.readers.dialects import Call, Result, arguments_in, parsed, result_in
from toolhone.usage.readers.reader import moment
from toolhone.usage.readers.steps import Step, StepReader


class Langfuse(StepReader):
    title = "Langfuse"

    @staticmethod
    def recognises(record: Json) -> bool:
        is_trace = "observations" in record or "observations" in _trace(record)
        return is_trace or {"traceId", "type", "startTime"} <= record.keys()

    def add(self, record: Json) -> None:
        if "traceId" in record:
            self.keep(_step(record, {}))
            return
        trace = _trace(record)
        at, given = moment(trace.get("timestamp")), parsed(trace.get("input"))
        root = Step("other", trace["id"], f"trace {trace['id']}", None, at, at).read(given)
        root.request = given if isinstance(given, str) else root.request
        root.conversation = trace.get("sessionId") or ""
        self.keep(root)
        for observation in record.get("observations") or trace.get("observations") or ():
            with self.guarded():
                self.keep(_step(observation, trace))


def _trace(record: Json) -> Json:
    return trace if isinstance(trace := record.get("trace"), dict) else record


def _step(seen: Json, trace: Json) -> Step:
    step = Step(
        "model" if seen["type"] == "GENERATION" else "tool" if seen["type"] == "TOOL" else "other",
        trace.get("id") or seen["traceId"],
        seen["id"],
        seen.get("parentObservationId"),
        moment(seen.get("startTime")),
        moment(seen.get("endTime")),
        trace.get("sessionId") or seen.get("sessionId") or "",
        seen.get("level") == "ERROR",
        seen.get("model"),
    )
    if step.kind == "tool":
        step.call = Call("", seen["name"], arguments_in(seen.get("input")))
        if seen.get("output") is not None or step.failed:
            said = Result("", seen.get("statusMessage") or "")
            step.result = said if seen.get("output") is None else result_in(seen["output"])
    elif step.kind == "model":
        step.used = _tokens(seen.get("usageDetails") or seen.get("usage") or {})
        step.read(seen.get("input"), parsed(seen.get("output")))
    return step


def _tokens(counts: Json) -> Tokens | None:
    """Langfuse's own kinds, such as `input_cache_read`, add up; those that it passes on do not."""
    counts = {key: value for key, value in counts.items() if isinstance(value, int)}

    def total(*parts: str) -> int:
        return sum(count for key, count in counts.items() if any(part in key for part in parts))

    given = sum(count for key, count in counts.items() if "input" in key)
    written = total("cache_creation", "cache_write")
    tokens = Tokens(given, total("output"), total("cache_read", "cached"), written)
    return tokens if any(tokens) else None
