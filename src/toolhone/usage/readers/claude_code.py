"""Claude Code's session files, under `~/.claude/projects`."""

import re

from cachetools import LRUCache

from toolhone.core.jsontext import Json
from toolhone.usage.readers.dialects import said_in, tokens_of
from toolhone.usage.readers.reader import Reader, Writer, moment
from toolhone.usage.transcript import Transcript

_WRAPPED = re.compile(
    r"<((?:system-reminder|command-|local-command-|bash-|ide_|task-notification)[\w-]*)>.*?</\1>",
    re.S,
)
_INTERRUPTED = "[Request interrupted by user"
_UUID_LENGTH = 36
_ROWS_REMEMBERED = 50_000


class ClaudeCode(Reader):
    title, client = "Claude Code", "claude-code"

    def __init__(self) -> None:
        super().__init__()
        self._subagent = Writer(self._delegated, self.client)
        self._seen: LRUCache[int, bool] = LRUCache(_ROWS_REMEMBERED)

    @staticmethod
    def recognises(record: Json) -> bool:
        return record.get("type") in ("user", "assistant") and "message" in record

    def add(self, record: Json) -> None:
        # A resumed session's file starts with a copy of the rows before.
        if len(str(record.get("uuid"))) == _UUID_LENGTH:
            if (row := hash((record["uuid"], record.get("timestamp")))) in self._seen:
                return
            self._seen[row] = True
        writer = self._subagent if record.get("isSidechain") else self.writer
        writer.begin(record.get("agentId") or record.get("sessionId"))
        message, at = {"role": record["type"]} | record["message"], moment(record.get("timestamp"))
        (said,) = said_in(message)
        if said.role == "assistant":
            if message.get("model") == "<synthetic>":  # the client's own words, about an error
                return
            writer.say(said, at, message.get("id"))
            writer.used(tokens_of(message.get("usage")), message.get("model"))
        elif said.text.startswith(_INTERRUPTED):
            writer.stopped()
        elif record.get("isMeta") or record.get("isCompactSummary"):
            writer.context(said.text, starts_over=bool(record.get("isCompactSummary")))
        elif said.results:
            writer.say(said, at)
        else:
            writer.context(" ".join(found[0] for found in _WRAPPED.finditer(said.text)))
            if (own := _WRAPPED.sub("", said.text).strip()) or not said.text:
                writer.request(own or None, at)

    def end_file(self) -> None:
        super().end_file()
        self._subagent.end()

    def _delegated(self, transcript: Transcript) -> None:
        """A subagent's calls are use like any other, but no user wrote its prompt."""
        for exchange in transcript.exchanges:
            exchange.request, exchange.history = None, ()
        if transcript.calls:
            self.done.append(transcript)
