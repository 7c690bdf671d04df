"""OpenAI's, Anthropic's and LangChain's messages: lists, or requests with their responses."""

from typing import NamedTuple

from toolhone.core.jsontext import Json
from toolhone.usage.prices import Tokens
from toolhone.usage.readers.dialects import Said, is_message, said_in, tokens_of
from toolhone.usage.readers.reader import Gathering, Reader, moment

_SAME_OPENINGS = 20


class _Logged(NamedTuple):
    said: list[Said]
    ends: dict[int, tuple[float, Tokens | None]]
    """The time and usage of each logged call, by the place of its last message."""
    model: object


class PlainMessages(Reader):
    title = "OpenAI, Anthropic or LangChain messages"

    def __init__(self) -> None:
        super().__init__()
        self._open = Gathering[_Logged](self._write)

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
        used = tokens_of(response.get("usage") or record.get("usage"))
        ends = {len(said) - 1: (at or moment(response.get("created")), used)}
        # A log of requests repeats a conversation on every turn, one message longer.
        key = str(hash(next((each.text for each in said if each.role == "user"), "")))
        others = self._open.take(key)
        for place, earlier in enumerate(others):
            if len(earlier.said) < len(said) and earlier.said == said[: len(earlier.said)]:
                ends |= others.pop(place).ends
                break
        self._write(others[:-_SAME_OPENINGS])
        model = response.get("model") or request.get("model")
        for each in (*others[-_SAME_OPENINGS:], _Logged(said, ends, model)):
            self._open.add(key, each, _weight(each.said))

    def close(self) -> None:
        self._open.close()

    def _write(self, conversations: list[_Logged]) -> None:
        for logged in conversations:
            self.writer.end()
            for place, said in enumerate(logged.said):
                at = next((end[0] for last, end in sorted(logged.ends.items()) if last >= place), 0)
                self.writer.say(said, at)
                self.writer.used(logged.ends.get(place, (0, None))[1], logged.model)
            self.writer.end()


def _request(record: Json) -> Json:
    inner = record.get("request", record.get("body"))
    return _request(inner) if isinstance(inner, dict) else record


def _weight(said: list[Said]) -> int:
    results = (len(result.text) for each in said for result in each.results)
    return sum(500 + len(each.text) for each in said) + sum(results)
