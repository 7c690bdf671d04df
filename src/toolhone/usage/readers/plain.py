"""OpenAI's, Anthropic's and LangChain's messages: lists, or requests with their responses."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter

from cachetools import FIFOCache

from toolhone.core.jsontext import Json
from toolhone.usage.prices import Tokens
from toolhone.usage.readers import reader
from toolhone.usage.readers.dialects import Said, is_message, said_in, tokens_of
from toolhone.usage.readers.reader import Reader, moment

_LINES_REMEMBERED = 100_000
_MESSAGES_COMPARED = 6
_LINES_TRIED = 200


@dataclass(slots=True, eq=False)
class _Line:
    """A conversation so far, which a later line may repeat and go on with.

    Attributes:
        marks: A hash of each message but the system's, which may hold the time of day.
        places: Where in `said` each of those ends.
        is_call: It is one call to the model, whose history the host may have trimmed.
        known: How many of the marked messages another line holds.
    """

    said: list[Said]
    marks: list[int]
    places: list[int]
    is_call: bool
    at: float
    used: Tokens | None
    model: object
    number: int
    known: int = 0
    before: "_Line | None" = None
    after: "_Line | None" = None

    def ending(self, count: int) -> int:
        return hash(tuple(self.marks[max(count - 2, 0) : count]))

    def goes_on_from(self, other: "_Line", count: int) -> bool:
        if not self.is_call:
            return other.marks == self.marks[:count]
        last = self.marks[max(count - _MESSAGES_COMPARED, 0) : count]
        return count <= len(other.marks) and other.marks[-len(last) :] == last

    def onwards(self) -> Iterator["_Line"]:
        line: _Line | None = self
        while line:
            yield line
            line = line.after


class PlainMessages(Reader):
    title = "OpenAI, Anthropic or LangChain messages"

    def __init__(self) -> None:
        super().__init__()
        self._lines: list[_Line] = []
        self._messages: dict[int, Said] = {}
        self._weight = self._count = 0
        self._read: FIFOCache[int, None] = FIFOCache(_LINES_REMEMBERED)
        self._endings: FIFOCache[int, None] = FIFOCache(_LINES_REMEMBERED)

    @staticmethod
    def recognises(record: Json) -> bool:
        if "type" in record and "sessionId" in record:  # a client's note of a request that it sent
            return False
        body = _request(record)
        listed = body.get("messages", body.get("input"))
        if isinstance(listed, list):
            return bool(listed) and is_message(listed[0])
        return is_message(record) or (isinstance(listed, str) and "response" in record)

    def add(self, record: Json) -> None:
        at = moment(next((record[k] for k in ("timestamp", "created") if k in record), None))
        if is_message(record):
            for message in said_in(record):
                # One message to a line: only a system prompt tells where the next talk starts.
                if message.role == "system" and self.writer.transcript.exchanges:
                    self.writer.end()
                self.writer.begin(record.get("conversation_id") or record.get("session_id"))
                self.writer.say(message, at)
            self.writer.used(tokens_of(record.get("usage")), record.get("model"))
            return
        request, response = _request(record), _request(record.get("response") or {})
        said = [*said_in(request), *said_in(response)]
        places = [place for place, each in enumerate(said, 1) if each.role != "system"]
        marks = [_mark(said[place - 1]) for place in places]
        at = at or moment(response.get("created") or response.get("created_at"))
        if at or response.get("id"):
            if (key := hash((str(response.get("id")), at, *marks))) in self._read:
                return  # exports and rotated files overlap
            self._read[key] = None
        used = tokens_of(response.get("usage") or record.get("usage"))
        model = response.get("model") or request.get("model")
        is_call = bool(response) or (bool(places) and said[places[-1] - 1].role != "assistant")
        self._count += 1
        line = _Line(said, marks, places, is_call, at, used, model, self._count)
        self._endings[line.ending(len(marks))] = None
        self._hold(line)
        if self._weight > 2 * reader.MOST_WEIGHT:
            self._write_down_to(reader.MOST_WEIGHT)

    def close(self) -> None:
        self._write_down_to(0)

    def _hold(self, line: _Line) -> None:
        """A message is held once, however many lines repeat it."""
        self._lines.append(line)
        self._weight += 500 + 80 * len(line.said)
        for place, said in enumerate(line.said):
            if (key := hash((_mark(said), said.used))) not in self._messages:
                self._weight += 300 + len(_text([said]))
            line.said[place] = self._messages.setdefault(key, said)

    def _write_down_to(self, weight: int) -> None:
        """Those that were added to last stay, since more of them may come."""
        talks = sorted(self._joined(), key=lambda lines: max(line.number for line in lines))
        self._lines, self._messages, self._weight = [], {}, 0
        while talks and self._weight < weight:
            kept = len(self._lines)
            for line in talks[-1]:
                self._hold(line)
            if self._weight > 1.5 * weight:  # or it would be joined again for each new line
                del self._lines[kept:]
                self._messages, self._weight = {}, weight
                break
            talks.pop()
        for lines in talks:
            self._write(lines)
        for line in (*self._lines, *(line for lines in talks for line in lines)):
            line.before = line.after = None

    def _joined(self) -> list[list[_Line]]:
        """Each conversation's lines, in whatever order they were logged."""
        order = attrgetter("at", "number")
        lines, free = sorted(self._lines, key=order), defaultdict(list)
        for line in lines:
            free[line.ending(len(line.marks))].append(line)
        for line in lines:
            line.known = 0
            for count in range(len(line.marks) - 1, 0, -1):
                if (ending := line.ending(count)) not in self._endings:
                    continue
                others = free[ending]
                cut = bisect_left(others, order(line), key=order)
                later = (each for each in others[cut : cut + _LINES_TRIED] if each.at == line.at)
                for other in (*reversed(others[max(cut - _LINES_TRIED, 0) : cut]), *later):
                    if line.goes_on_from(other, count) and other not in line.onwards():
                        line.before, other.after = other, line
                        others.remove(other)
                        break
                # A retry's history, or that of a user who came back, has been counted already.
                if line.before or line.is_call:
                    line.known = count
                    break
        return [list(line.onwards()) for line in lines if line.before is None]

    def _write(self, lines: list[_Line]) -> None:
        writer = self.writer
        writer.end()
        for line in lines:
            new = _new(line)
            if line.known and (line.before is None or line.known < len(line.before.marks)):
                old = line.said[: len(line.said) - len(new)]
                if line.before is None:
                    old += [each for each in new if each.results]
                    writer.say(Said("system", _text([s for s in old if s.role == "system"])))
                writer.context(_text([s for s in old if s.role != "system"]), starts_over=True)
            for said in new:
                writer.say(said, line.at)
            writer.used(line.used, line.model)
        writer.end()


def _new(line: _Line) -> list[Said]:
    return line.said[line.places[line.known - 1] if line.known else 0 :]


def _request(record: Json) -> Json:
    inner = record.get("request", record.get("body"))
    return _request(inner) if isinstance(inner, dict) else record


def _mark(said: Said) -> int:
    results = ((each.id, each.text, each.failed) for each in said.results)
    return hash((said.role, said.text.strip(), str(list(said.calls)), *results))


def _text(said: list[Said]) -> str:
    parts = ((s.text, *map(str, s.calls), *(each.text for each in s.results)) for s in said)
    return "\n".join(text for each in parts for text in each if text)
