"""What `opencode export` prints, and the database that it comes from."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from toolhone.core.errors import InputError
from toolhone.core.jsontext import Json
from toolhone.usage.prices import Tokens
from toolhone.usage.readers.dialects import Call, Result, Said, arguments_in, text_in
from toolhone.usage.readers.reader import Reader, moment


class Opencode(Reader):
    title, client = "opencode", "opencode"

    @staticmethod
    def recognises(record: Json) -> bool:
        return isinstance(record.get("info"), dict) and ("messages" in record or "parts" in record)

    def add(self, record: Json) -> None:
        info = record["info"]
        self.writer.begin(info.get("id" if "messages" in record else "sessionID"))
        for message in record.get("messages", [record]):
            with self.guarded():
                self._message(message["info"], message["parts"])

    def _message(self, info: Json, parts: list[Json]) -> None:
        writer, at = self.writer, moment((info.get("time") or {}).get("created"))
        texts = [part for part in parts if part.get("type") == "text"]
        text = text_in([part for part in texts if not part.get("synthetic")])
        if info["role"] == "user":
            writer.context(text_in([part for part in texts if part.get("synthetic")]))
            if text:
                writer.request(text, at)
            return
        uses = [(part, part["state"]) for part in parts if part.get("type") == "tool"]
        calls = [
            Call(p["callID"], p["tool"], arguments_in(state.get("input"))) for p, state in uses
        ]
        writer.say(Said("assistant", text, calls), at, str(info.get("id") or id(info)))
        writer.used(_tokens(info.get("tokens") or {}), info.get("modelID"))
        for call, (_, state) in zip(calls, uses, strict=True):
            times, failed = state.get("time") or {}, state.get("status") != "completed"
            if span := writer.waiting(call.id):
                span.start = moment(times.get("start")) or at
            outcome = text_in(state.get("error" if failed else "output"))
            writer.result(Result(call.id, outcome, failed), moment(times.get("end")))
        if info.get("error"):
            writer.stopped()
        if info.get("summary") is True:
            writer.context(text, starts_over=True)


def _tokens(counts: Json) -> Tokens | None:
    read, written = (int((counts.get("cache") or {}).get(key) or 0) for key in ("read", "write"))
    output = int(counts.get("output") or 0) + int(counts.get("reasoning") or 0)
    tokens = Tokens(int(counts.get("input") or 0) + read + written, output, read, written)
    return tokens if any(tokens) else None


def database_records(path: Path) -> Iterator[Json | None]:
    """Each message as an export has it, or None for one that cannot be read."""
    messages = "SELECT id, session_id, data FROM message ORDER BY session_id, time_created, id"
    parts = "SELECT data FROM part WHERE message_id = ? ORDER BY id"
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            for key, session, data in database.execute(messages):
                try:
                    own = [json.loads(text) for (text,) in database.execute(parts, (key,))]
                    yield {
                        "info": json.loads(data) | {"id": key, "sessionID": session},
                        "parts": own,
                    }
                except (ValueError, TypeError):
                    yield None
    except sqlite3.Error as error:
        if "no such" not in str(error):  # else it is another program's database
            remedy = "Close opencode, or give what `opencode export` prints."
            raise InputError(f"cannot be read ({error})", path=path, remedy=remedy) from None
