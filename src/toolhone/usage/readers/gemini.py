"""Gemini CLI's chats, under `~/.gemini/tmp`: one document, or lines that amend each other."""

from toolhone.core.jsontext import Json
from toolhone.usage.prices import Tokens
from toolhone.usage.readers.dialects import Call, Result, Said, arguments_in, said_in, text_in
from toolhone.usage.readers.reader import Reader, moment

# A message is written again as its calls end, so the last few are held back.
_HELD = 200
_FROM_THE_HOST = ("<session_context>", "This is the Gemini CLI.")


class Gemini(Reader):
    title, client = "Gemini CLI", "gemini"

    def __init__(self) -> None:
        super().__init__()
        self._messages: dict[object, Json] = {}

    @staticmethod
    def recognises(record: Json) -> bool:
        if "sessionId" in record:
            return "projectHash" in record or ("messages" in record and "startTime" in record)
        is_message = record.get("type") in ("user", "gemini") and "timestamp" in record
        return (is_message and "content" in record) or "$set" in record or "$rewindTo" in record

    def add(self, record: Json) -> None:
        if "sessionId" in record and record["sessionId"] != self.writer.transcript.id:
            self.end_file()
            self.writer.begin(record["sessionId"])
        if (last := record.get("$rewindTo")) in self._messages:
            while self._messages.popitem()[0] != last:
                pass
        listed = record.get("$set", record).get("messages", [record] if "type" in record else [])
        for message in listed:
            self._messages[message.get("id") or object()] = message
        self._write(len(self._messages) - _HELD)

    def end_file(self) -> None:
        self._write(len(self._messages))
        super().end_file()

    def _write(self, count: int) -> None:
        for key in list(self._messages)[:count] if count > 0 else ():
            with self.guarded():
                self._message(self._messages.pop(key))

    def _message(self, message: Json) -> None:
        writer, at = self.writer, moment(message.get("timestamp"))
        text = next(said_in({"role": "user", "content": message.get("content")})).text
        if message.get("type") == "user" and text.startswith(_FROM_THE_HOST):
            writer.context(text)
        elif message.get("type") == "user" and text:
            writer.request(text, at)
        elif message.get("type") == "gemini":
            uses = message.get("toolCalls") or ()
            calls = [Call(u.get("id") or "", u["name"], arguments_in(u.get("args"))) for u in uses]
            writer.say(Said("assistant", text, calls), at, str(message.get("id") or id(message)))
            counts = message.get("tokens") or {}
            given = [int(counts.get(key) or 0) for key in ("input", "output", "thoughts", "cached")]
            used = Tokens(given[0], given[1] + given[2], given[3]) if counts else None
            writer.used(used, message.get("model"))
            for use, call in zip(uses, calls, strict=True):
                failed = use.get("status", "success") != "success"
                result = Result(call.id, _output(use), failed, call.name)
                span = writer.result(result, moment(use.get("timestamp")))
                if span and use.get("status") == "cancelled":
                    span.failure = "denied"


def _output(use: Json) -> str:
    parts = (each for each in use.get("result") or () if "functionResponse" in each)
    answers = (part["functionResponse"].get("response") or {} for part in parts)
    text = "\n".join(text_in(each.get("output", each.get("error", each))) for each in answers)
    return text.removeprefix("<untrusted_context>\n").removesuffix("\n</untrusted_context>")
