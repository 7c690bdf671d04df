"""One record of a conversation, which the reader of every log format gives."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from heapq import heappop, heappush

from toolhone.execution.tracing.lineage import Lineage, outline
from toolhone.execution.tracing.span import Span
from toolhone.usage.prices import Tokens

_SPAN_WEIGHT = 1_000
_MOST_WEIGHT = 48_000_000
_MESSAGES_KEPT = 4


@dataclass(slots=True)
class Turn:
    """One reply of the model.

    Attributes:
        used: What the provider counted, if the log says.
        text_tokens: Of a text that the log does not hold.
        added_tokens: What the host put in the prompt before it, such as reminders.
        starts_over: The host had replaced the messages before it with a summary.
    """

    start: float = 0.0
    text: str = ""
    calls: list[Span] = field(default_factory=list)
    used: Tokens | None = None
    text_tokens: int = 0
    added_tokens: int = 0
    starts_over: bool = False


@dataclass(slots=True)
class Exchange:
    """A user's request and what the model did about it, or a gateway client's calls in a row.

    Attributes:
        history: The role and text of the last few messages before the request.
        is_one_request: False where the log cannot tell one request from the next.
        failed: The agent stopped, or was stopped, before it answered.
        is_cut: More calls may have followed.
        used: What the provider counted over all the turns, where the log has only that.
    """

    id: str = ""
    request: str | None = None
    start: float = 0.0
    turns: list[Turn] = field(default_factory=list)
    history: tuple[tuple[str, str], ...] = ()
    is_one_request: bool = True
    failed: bool = False
    is_cut: bool = False
    used: Tokens | None = None

    @property
    def calls(self) -> list[Span]:
        return [call for turn in self.turns for call in turn.calls]

    @property
    def answers(self) -> str:
        """What the agent said just before the request."""
        return "".join(text for role, text in self.history[-1:] if role == "assistant")

    @property
    def history_after(self) -> tuple[tuple[str, str], ...]:
        answer = self.turns[-1].text if self.turns else ""
        said = (*self.history, ("user", self.request or ""), ("assistant", answer))
        return tuple(each for each in said if each[1])[-_MESSAGES_KEPT:]


@dataclass(slots=True)
class Transcript:
    """A conversation.

    Attributes:
        client: The MCP client whose own log this is, by its name in `clients.CLIENTS`.
        inner: Calls that tools made, whose results no model read.
    """

    id: str = ""
    client: str = ""
    model: str = ""
    system_tokens: int = 0
    exchanges: list[Exchange] = field(default_factory=list)
    inner: list[Span] = field(default_factory=list)

    @property
    def start(self) -> float:
        return self.exchanges[0].start if self.exchanges else 0.0

    @property
    def calls(self) -> list[Span]:
        """Those of the model, then those of tools."""
        return [*(call for each in self.exchanges for call in each.calls), *self.inner]

    def spans(self) -> Iterator[Span]:
        """As a `Tracer` would have written them: each request's calls, and then its run."""
        yield from self.inner
        for each in self.exchanges:
            calls, lineage = each.calls, Lineage(each.request or "")
            for call in calls:
                given = call.arguments or {}
                call.inputs_from = call.inputs_from or lineage.origins(given, call.turn)
                lineage.remember(call, outline(given), call.result or "")
            yield from calls
            ends = [turn.start for turn in each.turns] + [c.start + c.seconds for c in calls]
            yield Span(
                kind="agent",
                name=self.client or "agent",
                span_id=each.id,
                conversation=self.id,
                start=each.start,
                seconds=max(max(ends, default=0) - each.start, 0) if each.start else 0.0,
                failure="stopped" if each.failed else None,
                turn=len(each.turns),
                prompt=each.request,
            )


def weight_of(span: Span) -> int:
    """About how many bytes it holds."""
    texts = (span.prompt, span.result, span.error, span.arguments and str(span.arguments))
    return _SPAN_WEIGHT + sum(len(text) for text in texts if text)


def latest(spans: Iterable[Span]) -> list[Span]:
    """As many as fit in a bounded memory, for what needs them all at once. Each is given once."""
    kept: list[tuple[float, int, Span]] = []
    ids, weight = set[str](), 0
    for number, span in enumerate(spans):
        if span.span_id not in ids:
            ids.add(span.span_id)
            heappush(kept, (span.start + span.seconds, number, span))
            weight += weight_of(span)
        while weight > _MOST_WEIGHT:
            oldest = heappop(kept)[2]
            ids.remove(oldest.span_id)
            weight -= weight_of(oldest)
    return [span for _, _, span in sorted(kept, key=lambda each: each[1])]


def query_of(search: Span) -> str:
    query = (search.arguments or {}).get("query")
    return query if isinstance(query, str) else ""


def is_search(span: Span) -> bool:
    """Whether the model looked for tools, with our search or its host's."""
    return span.search is not None
