"""The Agent Trajectory Interchange Format."""

from toolhone.core.jsontext import Json
from toolhone.usage.readers.dialects import Call, Result, Said, arguments_in, text_in, tokens_of
from toolhone.usage.readers.reader import Reader, moment


class Atif(Reader):
    title = "ATIF"

    @staticmethod
    def recognises(record: Json) -> bool:
        return str(record.get("schema_version")).startswith("ATIF")

    def add(self, record: Json) -> None:
        self.writer.end()
        self.writer.begin(record.get("session_id"))
        self.writer.used(None, (record.get("agent") or {}).get("model_name"))
        for number, step in enumerate(record["steps"]):
            with self.guarded():
                self._step(step, str(number))

    def _step(self, step: Json, key: str) -> None:
        calls = [
            Call(
                use.get("tool_call_id") or "", use["function_name"], arguments_in(use["arguments"])
            )
            for use in step.get("tool_calls") or ()
        ]
        results = [
            Result(each.get("source_call_id") or "", text_in(each.get("content")))
            for each in (step.get("observation") or {}).get("results") or ()
        ]
        role = "assistant" if step["source"] == "agent" else step["source"]
        said = Said(role, text_in(step.get("message")), calls, results)
        self.writer.say(said, moment(step.get("timestamp")), key)
        if role == "assistant":
            self.writer.used(tokens_of(step.get("metrics")), step.get("model_name"))
