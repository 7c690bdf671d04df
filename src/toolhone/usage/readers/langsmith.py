"""LangSmith's runs: exported, nested, or in the batches that its client sends."""

from typing import Any

from cachetools import LRUCache

from toolhone.core.jsontext import Json
from toolhone.usage.readers.dialects import Call, Result, arguments_in, result_in, tokens_of
from toolhone.usage.readers.reader import moment
from toolhone.usage.readers.steps import Step, StepReader

_OPEN_RUNS = 1_000


class LangSmith(StepReader):
    title = "LangSmith"

    def __init__(self) -> None:
        super().__init__()
        self._posted: LRUCache[str, Json] = LRUCache(_OPEN_RUNS)

    @staticmethod
    def recognises(record: Json) -> bool:
        return "run_type" in record or any(
            isinstance(record.get(key), list) for key in ("post", "patch")
        )

    def add(self, record: Json) -> None:
        runs = [*record.get("post", ()), *record.get("patch", ())] or [record]
        for run in runs:
            with self.guarded():
                # A patch ends a run that was posted. Of two steps with one id, the later counts.
                key = run.get("id") or run["dotted_order"].rpartition("Z")[2]
                run = self._posted.pop(key, {}) | run | {"id": key}
                if not run.get("end_time"):
                    self._posted[key] = run
                self.keep(_step(run))
                place = {"parent_run_id": key, "trace_id": run.get("trace_id") or key}
                runs += (place | child for child in run.get("child_runs") or ())


def _step(run: Json) -> Step:
    about = (run.get("extra") or {}).get("metadata") or run.get("metadata") or {}
    thread = (about.get(key) for key in ("thread_id", "session_id", "conversation_id"))
    given, gave = run.get("inputs"), run.get("outputs")
    step = Step(
        "model" if run["run_type"] == "llm" else "tool" if run["run_type"] == "tool" else "other",
        str(run.get("trace_id") or run["id"]),
        run["id"],
        run.get("parent_run_id"),
        moment(run.get("start_time")),
        moment(run.get("end_time")),
        str(next(filter(None, thread), "")),
        bool(run.get("error")),
        about.get("ls_model_name"),
    )
    if step.kind == "tool":
        # LangChain gives a tool's arguments as the text of one.
        inner = arguments_in(given["input"]) if given and given.keys() == {"input"} else None
        step.call = Call("", run["name"], inner or arguments_in(given))
        if run.get("error") or gave is not None:
            step.result = Result("", run["error"]) if run.get("error") else result_in(gave)
    elif step.kind == "model":
        step.used = tokens_of(_usage(gave)) or tokens_of(run)
        step.read(given, gave)
    elif step.parent is None:
        step.read(given)
    return step


def _usage(value: Any, depth: int = 0) -> Any:
    """It is beside the reply, or inside its message."""
    if isinstance(value, dict) and (found := value.get("usage_metadata") or value.get("usage")):
        return found
    inside = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return next(filter(None, (_usage(each, depth + 1) for each in inside if depth < 6)), None)
