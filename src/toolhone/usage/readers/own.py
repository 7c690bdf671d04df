"""The spans that a `Tracer` writes, in our loop, a framework or the gateway."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from toolhone.core.jsontext import Json
from toolhone.execution.tracing.span import Span, follows_a_pause, span_in
from toolhone.usage.prices import Tokens
from toolhone.usage.readers.reader import Gathering, Reader
from toolhone.usage.transcript import Exchange, Transcript, Turn, weight_of

_MOST_CALLS = 200
# The trace of a gateway or a framework has no reply to measure.
_ANSWER_TOKENS = 100

_Run = tuple[Exchange, Span]


class OwnTraces(Reader):
    title = "toolhone"

    def __init__(self) -> None:
        super().__init__()
        self._callers = Gathering[Span](lambda calls: self._unclosed(calls, is_cut=True))
        self._conversations = Gathering[_Run](self._write)
        self._is_closing = False

    @staticmethod
    def recognises(record: Json) -> bool:
        return isinstance(record.get("version"), int) and "span_id" in record

    def add(self, record: Json) -> None:
        self.add_span(span_in(record))

    def add_span(self, span: Span) -> None:
        # A span ends after its calls, and only then is it known whether an agent made them.
        own = self._callers.take(span.span_id)
        if span.kind == "agent":
            self._keep(_exchange(own, span), span)
            return
        if own:
            self.done.append(Transcript(inner=own))
        key = span.parent_id or f"{span.session}/{span.request_id}"
        if earlier := self._callers.peek(key):
            is_a_burst = not (span.parent_id or span.request_id)
            is_cut = len(earlier) >= _MOST_CALLS
            if is_cut or (is_a_burst and follows_a_pause(earlier[-1], span)):
                self._unclosed(self._callers.take(key), is_cut=is_cut)
        self._callers.add(key, span, weight_of(span))

    def close(self) -> None:
        self._is_closing = True
        self._callers.close()
        self._conversations.close()

    def _unclosed(self, calls: list[Span], *, is_cut: bool) -> None:
        """Calls that no agent's span has closed."""
        first = calls[0]
        if first.parent_id is not None and first.turn is None:
            self.done.append(Transcript(inner=calls))
            return
        exchange = _exchange(calls, first)
        exchange.is_one_request = bool(first.parent_id or first.request_id)
        is_full = len(calls) >= _MOST_CALLS
        exchange.is_cut = is_full or (is_cut and bool(first.parent_id) and not self._is_closing)
        self._keep(exchange, first)

    def _keep(self, exchange: Exchange, span: Span) -> None:
        if span.conversation and not (span.kind == "agent" and span.parent_id):
            weight = weight_of(span) + sum(map(weight_of, exchange.calls))
            self._conversations.add(f"{span.caller}/{span.conversation}", (exchange, span), weight)
        else:
            self._write([(exchange, span)])

    def _write(self, runs: list[_Run]) -> None:
        runs.sort(key=lambda run: run[0].start)
        first = runs[0][1]
        usage = first.usage or {}
        model, system = str(usage.get("model") or ""), int(usage.get("system") or 0)
        exchanges = [exchange for exchange, _ in runs]
        self.done.append(Transcript(first.conversation, "", model, system, exchanges))


def transcripts_of(spans: Iterable[Span]) -> Iterator[Transcript]:
    reader = OwnTraces()
    for span in spans:
        reader.add_span(replace(span))
        yield from reader.taken()
    reader.close()
    yield from reader.taken()


def _exchange(calls: list[Span], about: Span) -> Exchange:
    calls.sort(key=lambda call: call.start)
    is_run, usage = about.kind == "agent", about.usage or {}
    turns: list[Turn] = []
    for call in calls:
        if turns and _made_together(turns[-1].calls[-1], call):
            turns[-1].calls.append(call)
        else:
            turns.append(Turn(call.start, calls=[call]))
    for number, turn in enumerate(turns, 1):
        for call in turn.calls:
            call.turn = number
    # A script can end the run, with no reply after it.
    if not is_run or (about.turn or len(turns) + 1) > len(turns):
        ended = max(each.start + each.seconds for each in (about, *calls))
        turns.append(Turn(ended, text_tokens=int(usage.get("answer", _ANSWER_TOKENS))))
    used = Tokens(*(int(usage.get(key) or 0) for key in ("input", "output", "cached")))
    return Exchange(
        about.span_id,
        about.prompt,
        min(each.start for each in (about, *calls)),
        turns,
        about.history,
        failed=is_run and about.is_error,
        used=used if used.input else None,
    )


def _made_together(last: Span, call: Span) -> bool:
    """A gateway sees no replies, but a client's calls overlap only within one."""
    return call.turn == last.turn if call.turn else call.start < last.start + last.seconds
