"""What every reader is: records in, transcripts out, in bounded memory."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import count
from math import isfinite
from typing import Any, ClassVar, Generic, TypeVar

from toolhone.core.jsontext import Json
from toolhone.execution.tracing.span import Span
from toolhone.execution.tracing.tracer import tokens_in
from toolhone.usage.prices import Tokens
from toolhone.usage.readers.dialects import Call, Result, Said
from toolhone.usage.transcript import Exchange, Transcript, Turn

T = TypeVar("T")

MOST_WEIGHT = 8_000_000
"""In characters. No context window holds so much, so a longer conversation was cut anyway."""
_ITEM_WEIGHT = 1_000
# What hosts tell a model when a person or a rule stopped its call.
_REFUSAL = re.compile(
    r"\W*(?:error\W*)?(?:the )?(?:user (?:doesn't want to|rejected|denied|cancell?ed|declined"
    r"|has specified a rule)|\w+ requested permissions to|permission to use \S+ .*denied"
    r"|(?:mcp )?tool (?:call|execution)(?: for \S+)? (?:was )?(?:denied|not approved|rejected"
    r"|requires approval)|.{0,40}\b(?:rejected by|aborted by|denied by) (?:the )?(?:user|policy)"
    r"|operation cancelled"
    r"|(?:el |la )?(?:usuari[oa]|client[ea]|operadora?|supervisora?) (?:ha )?(?:rechaz|deneg|cancel"
    r"|no (?:ha )?(?:aprob|autoriz|confirm))\w+"
    r"(?: (?:la|esta) (?:acci|operaci|ejecuci|llamada)|\W*$)"
    r"|(?:la )?(?:acci[oó]n|operaci[oó]n|ejecuci[oó]n|llamada) (?:fue |ha sido )?"
    r"(?:rechazada|denegada|cancelada por|no (?:aprobada|autorizada))"
    r"|(?:rechazad|denegad)[oa] por (?:el |la )?(?:usuari|pol[ií]tica))",
    re.I,
)
_SAYS_ERROR = re.compile(
    r"\s*(?:error\b(?: ?[:!]| al | (?:invok|execut|call)ing )|tool call limit exceeded|"
    r"failed to |no se (?:pudo|ha podido) "
    r'|\{\s*"(?:error"\s*:\s*(?!null|false|""|\s)|(?:ok|success|[eé]xito)"\s*:\s*false'
    r'|(?:status|estado)"\s*:\s*(?:"error"|[45]\d\d\b)))',
    re.I,
)
_NO_SUCH_TOOL = re.compile(r".{0,60}(?:no such tool|is not a valid tool|unknown tool)", re.I)
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError, ArithmeticError, RecursionError)
_numbers = count(1)


class Reader(ABC):
    """`add` trusts a record's shape, and runs `guarded`."""

    title: ClassVar[str]
    client: ClassVar[str] = ""

    def __init__(self) -> None:
        self.done: list[Transcript] = []
        self.unreadable = 0
        self.writer = Writer(self.done.append, self.client)

    @staticmethod
    @abstractmethod
    def recognises(record: Json) -> bool: ...

    @abstractmethod
    def add(self, record: Json) -> None: ...

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Counts a record that is not shaped as its format says, and goes on."""
        try:
            yield
        except _MALFORMED:
            self.unreadable += 1

    def taken(self) -> list[Transcript]:
        """Those that have ended since the last time."""
        done, self.done[:] = list(self.done), []
        return done

    def end_file(self) -> None:
        self.writer.end()

    def close(self) -> None:  # noqa: B027
        """After the last file."""


class Writer:
    """Builds transcripts from what was said, in order."""

    def __init__(self, emit: Callable[[Transcript], None], client: str = "") -> None:
        self._emit = emit
        self.transcript = Transcript(client=client)
        self._waiting: list[Span] = []
        self._key: str | None = None
        self._is_open = self._starts_over = False
        self._weight = self._added = 0

    def begin(self, conversation: object) -> None:
        """Go on with this conversation, which may be another."""
        if conversation and str(conversation) != self.transcript.id:
            self.end()
            self.transcript.id = str(conversation)

    def end(self) -> None:
        last = self.transcript
        self.transcript, self._waiting = Transcript(client=last.client), []
        self._is_open, self._key, self._weight, self._added = False, None, 0, 0
        if last.inner or any(each.turns for each in last.exchanges):
            self._emit(last)

    def request(self, text: str | None, at: float = 0.0) -> Exchange:
        exchanges = self.transcript.exchanges
        history = exchanges[-1].history_after if exchanges else ()
        self._make_room()
        # Two messages in a row are one request.
        if (exchanges := self.transcript.exchanges) and not exchanges[-1].turns:
            first = exchanges.pop()
            text, history = "\n".join(filter(None, (first.request, text))) or None, first.history
        exchanges.append(Exchange(f"run-{next(_numbers)}", text, at, history=history))
        self._is_open, self._key = False, None
        self._weight += _ITEM_WEIGHT + len(text or "")
        return exchanges[-1]

    def context(self, text: str, *, starts_over: bool = False) -> None:
        """What the host added to the prompt, in the user's name."""
        self._added = tokens_in(text) + (0 if starts_over else self._added)
        self._starts_over |= starts_over

    def turn(self, at: float = 0.0, key: str | None = None) -> Turn:
        """The reply that is being written: the last, if it has this key or no result came since."""
        if not (key == self._key if key else self._is_open):
            if self._make_room() or not self.transcript.exchanges:
                self.request(None, at)
            turn = Turn(at, added_tokens=self._added, starts_over=self._starts_over)
            self.transcript.exchanges[-1].turns.append(turn)
            self._is_open, self._key, self._added, self._starts_over = True, key, 0, False
            self._weight += _ITEM_WEIGHT
        return self.transcript.exchanges[-1].turns[-1]

    def used(self, tokens: Tokens | None, model: object = None) -> None:
        """For the latest reply."""
        self.transcript.model = model if isinstance(model, str) and model else self.transcript.model
        if tokens and (exchanges := self.transcript.exchanges) and exchanges[-1].turns:
            exchanges[-1].turns[-1].used = tokens

    def stopped(self) -> None:
        for exchange in self.transcript.exchanges[-1:]:
            exchange.failed = True

    def say(self, said: Said, at: float = 0.0, key: str | None = None) -> None:
        if said.role == "assistant":
            turn = self.turn(at, key)
            turn.text = "\n".join(filter(None, (turn.text, said.text)))
            self._weight += len(said.text)
            for call in said.calls:
                self.call(call, at)
            self.used(said.used, said.model)
        for result in said.results:
            self.result(result, at)
        if said.role == "system" and not self.transcript.exchanges:
            self.transcript.system_tokens += tokens_in(said.text)
        elif said.role == "system" or (said.role == "user" and said.results):
            self.context(said.text)
        elif said.role == "user":
            self.request(said.text or None, at)

    def call(self, call: Call, at: float = 0.0) -> Span:
        """In the latest reply."""
        if not (self.transcript.exchanges and self.transcript.exchanges[-1].turns):
            self.turn(at)
        exchange = self.transcript.exchanges[-1]
        span = span_of(call, at)
        span.parent_id, span.turn = exchange.id, len(exchange.turns)
        exchange.turns[-1].calls.append(span)
        self._waiting.append(span)
        self._weight += _ITEM_WEIGHT + len(str(call.arguments))
        return span

    def waiting(self, call_id: str, name: str = "") -> Span | None:
        """The first call with no result that has this id, or failing that this name."""
        by_id = (span for span in self._waiting if call_id and span.call_id == call_id)
        loose = (span for span in self._waiting if not (call_id and span.call_id))
        return next(by_id, None) or next((s for s in loose if name in ("", s.name)), None)

    def result(self, result: Result, at: float = 0.0) -> Span | None:
        self._is_open = False
        if (span := self.waiting(result.id, result.name)) is not None:
            self._waiting = [each for each in self._waiting[-500:] if each is not span]
            settle(span, result, at)
            self._weight += len(result.text)
        return span

    def _make_room(self) -> bool:
        if is_full := self._weight > MOST_WEIGHT:
            last = self.transcript
            last.exchanges[-1].is_cut = True
            self.end()
            self.transcript = Transcript(last.id, last.client, last.model, last.system_tokens)
        return is_full


def span_of(call: Call, at: float) -> Span:
    span = Span(name=call.name[:200], span_id=f"call-{next(_numbers)}", start=at, call_id=call.id)
    span.arguments = call.arguments
    return span


def settle(span: Span, result: Result, at: float) -> None:
    """Give a call its outcome. Where a format has no flag for errors, the text tells."""
    text = result.text
    span.seconds = span.seconds or (round(max(at - span.start, 0), 6) if span.start else 0.0)
    span.result_tokens = tokens_in(text)
    if result.failed is not False and _REFUSAL.match(text, 0, 300):
        span.failure = "denied"
    elif result.failed or (result.failed is None and _SAYS_ERROR.match(text, 0, 300)):
        span.failure = "unknown_tool" if _NO_SUCH_TOOL.match(text, 0, 300) else "tool_error"
    span.error, span.result = (text, None) if span.failure else (None, text)
    if result.found is not None:
        span.search = {"found": list(result.found), "fits": bool(result.found)}


class Gathering(Generic[T]):
    """Groups items by key. When they weigh too much, the quietest groups are given up."""

    def __init__(self, give: Callable[[list[T]], None]) -> None:
        self._give = give
        self._groups: dict[str, tuple[list[T], int]] = {}
        self._weight = 0

    def add(self, key: str, item: T, weight: int) -> None:
        items, before = self._groups.pop(key, ([], 0))
        items.append(item)
        self._groups[key] = (items, before + weight)
        self._weight += weight
        while self._weight > 2 * MOST_WEIGHT:
            self._give(self.take(next(iter(self._groups))))

    def peek(self, key: str) -> list[T]:
        return self._groups[key][0] if key in self._groups else []

    def take(self, key: str) -> list[T]:
        items, weight = self._groups.pop(key, ([], 0))
        self._weight -= weight
        return items

    def close(self) -> None:
        for key in list(self._groups):
            self._give(self.take(key))


def moment(value: Any) -> float:
    """Seconds since the epoch, from ISO 8601 or from any of their thousandths. 0 if not given."""
    if isinstance(value, str) and not value.isdigit():
        try:
            read = datetime.fromisoformat(value)
        except ValueError:
            return 0.0
        return (read if read.tzinfo else read.replace(tzinfo=UTC)).timestamp()
    seconds = float(value or 0)
    while isfinite(seconds) and seconds > 1e11:
        seconds /= 1000
    return seconds if isfinite(seconds) else 0.0
