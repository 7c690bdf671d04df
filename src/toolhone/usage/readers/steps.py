"""What tracing tools share: a tree of steps in any order, to be put back into conversations."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Literal

from toolhone.execution.tracing.tracer import tokens_in
from toolhone.usage.prices import Tokens
from toolhone.usage.readers.dialects import Call, Result, Said, said_in
from toolhone.usage.readers.reader import Gathering, Reader, settle, span_of

_MESSAGES_KEPT = 4


@dataclass
class Step:
    """A model's call, a tool's, or anything that holds them."""

    kind: Literal["model", "tool", "other"]
    trace: str
    id: str
    parent: str | None
    start: float
    end: float
    conversation: str = ""
    failed: bool = False
    model: object = None
    used: Tokens | None = None
    call: Call | None = None
    result: Result | None = None
    system: str = ""
    request: str | None = None
    asked: int = 0
    """How many requests its prompt held."""
    history: list[Said] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    replies: list[Said] = field(default_factory=list)

    def read(self, given: Any, gave: Any = None) -> "Step":
        """Keeps only what is new in a prompt, which repeats all that came before."""
        said = list(said_in(given))
        requests = [at for at, s in enumerate(said) if s.role == "user" and not s.results]
        self.system = "\n".join(each.text for each in said if each.role == "system")
        if requests:
            self.request, self.asked = said[requests[-1]].text, len(requests)
            spoken = (each for each in said[: requests[-1]] if each.text and each.role != "system")
            self.history = [Said(each.role, each.text) for each in spoken][-_MESSAGES_KEPT:]
        replied = max((at for at, each in enumerate(said) if each.role == "assistant"), default=0)
        self.results = [result for each in said[replied:] for result in each.results]
        self.replies = [each for each in said_in(gave) if each.role == "assistant"]
        if not self.replies and isinstance(gave, str):
            self.replies = [Said("assistant", gave)]
        return self

    @property
    def weight(self) -> int:
        said = sum(len(each.text) for each in (*self.history, *self.replies))
        results = sum(len(each.text) for each in [*self.results, self.result] if each)
        return 1_500 + len(self.system) + len(self.request or "") + said + results


class StepReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._traces = Gathering[Step](self._join)
        self._conversations = Gathering[list[Step]](self._write)

    def keep(self, step: Step) -> None:
        self._traces.add(step.trace, step, step.weight)

    def close(self) -> None:
        self._traces.close()
        self._conversations.close()

    def _join(self, steps: list[Step]) -> None:
        """Parts a trace by the tool that each step ran under, which may be another agent."""
        by_id = {step.id: step for step in steps}
        under: dict[str, list[Step]] = defaultdict(list)
        for step in sorted(by_id.values(), key=lambda step: (step.start, step.kind == "tool")):
            parent, seen = by_id.get(step.parent or ""), set[str]()
            while parent and parent.kind != "tool" and parent.id not in seen:
                seen.add(parent.id)
                parent = by_id.get(parent.parent or "")
            under[parent.id if parent and parent.kind == "tool" else ""].append(step)
        if own := under.pop("", None):
            key = next((step.conversation for step in steps if step.conversation), steps[0].trace)
            self._conversations.add(key, own, sum(step.weight for step in own))
        for tool, inner in under.items():
            if any(step.kind == "model" for step in inner):
                self._trace(inner, is_delegated=True)
            # Two instrumentations may each make a span of one call.
            elif calls := [
                s for s in inner if s.call and s.call[1:] != (by_id[tool].call or ())[1:]
            ]:
                for step in calls:
                    span = span_of(step.call or Call("", "", None), step.start)
                    settle(span, step.result or Result("", ""), step.end)
                    self.writer.transcript.inner.append(span)
            self.writer.end()

    def _write(self, traces: list[list[Step]]) -> None:
        self.writer.begin(traces[0][0].conversation or traces[0][0].trace)
        for steps in sorted(traces, key=lambda steps: steps[0].start):
            self._trace(steps)
        self.writer.end()

    def _trace(self, steps: list[Step], *, is_delegated: bool = False) -> None:
        writer = self.writer
        first = next((s for s in steps if s.kind == "model" and s.request is not None), None)
        first = first or next((step for step in steps if step.request is not None), steps[0])
        if all(step.kind == "other" for step in steps):
            return
        self._request(first, steps[0].start, is_delegated)
        asked, last, taken = (first.request, first.asked), None, set[str]()
        for step in steps:
            if step.kind == "model":
                if last and last.kind == "model" and last.id == step.parent:
                    writer.used(step.used, step.model)  # a client's span inside its framework's
                    continue
                for result in step.results:
                    writer.result(result, step.start)
                if step.request is not None and (step.request, step.asked) != asked:
                    asked = (step.request, step.asked)
                    self._request(step, step.start, is_delegated)
                writer.turn(step.start, step.id)
                for reply in step.replies:
                    writer.say(reply._replace(results=()), step.end, step.id)
                writer.used(step.used, step.model)
                writer.transcript.system_tokens = writer.transcript.system_tokens or tokens_in(
                    step.system
                )
            elif step.call is not None:
                self._tool(step, step.call, last, taken)
            last = last if step.kind == "other" else step
        if any(step.failed and step.parent is None and step.kind != "tool" for step in steps):
            writer.stopped()

    def _request(self, step: Step, at: float, is_delegated: bool) -> None:
        exchange = self.writer.request(None if is_delegated else step.request, at)
        if step.history and not is_delegated:
            exchange.history = tuple((each.role, each.text) for each in step.history)

    def _tool(self, step: Step, call: Call, last: Step | None, taken: set[str]) -> None:
        """`taken` has the calls whose tool has been seen to run."""
        writer, result = self.writer, step.result or Result("", "")
        turns = writer.transcript.exchanges[-1].turns
        asked = (span for turn in turns[:-3:-1] for span in turn.calls if span.span_id not in taken)
        alike = [span for span in asked if span.name == call.name]
        # Parallel calls to one tool may end in any order, and not every tracer keeps their ids.
        span = next((each for each in alike if each.call_id == (call.id or result.id)), None)
        span = span or next((each for each in alike if each.arguments == call.arguments), None)
        if (span := span or next(iter(alike), None)) is None:
            has_models = any(turn.used or turn.text for turn in turns)
            if not last or (last.kind == "tool" and last.end <= step.start and not has_models):
                writer.turn(step.start, step.id)
            span = writer.call(call, step.start)
        taken.add(span.span_id)
        span.start, span.call_id = step.start, span.call_id or step.id
        span.seconds = round(max(step.end - step.start, 0), 6)
        if step.result or step.failed:
            failed = step.failed or result.failed
            writer.result(result._replace(id=span.call_id, failed=failed), step.end)
