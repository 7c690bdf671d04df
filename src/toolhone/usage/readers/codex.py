"""Codex's rollout files, under `~/.codex/sessions`."""

import re

from toolhone.core.jsontext import Json
from toolhone.execution.tracing.span import Span
from toolhone.execution.tracing.tracer import tokens_in
from toolhone.usage.readers.dialects import Call, Result, arguments_in, said_in, text_in, tokens_of
from toolhone.usage.readers.reader import Reader, moment, settle, span_of

_KINDS = ("session_meta", "turn_context", "response_item", "event_msg", "compacted")
_FROM_THE_HOST = re.compile(r"\s*(?:<(\w+[_ ][\w ]+|skill)>.*</\1>\s*$|# AGENTS\.md instr)", re.S)


class Codex(Reader):
    title, client = "Codex", "codex"

    def __init__(self) -> None:
        super().__init__()
        self._outcomes: dict[str, Result] = {}
        self._scripted: list[Span] = []

    @staticmethod
    def recognises(record: Json) -> bool:
        return record.get("type") in _KINDS and "payload" in record

    def add(self, record: Json) -> None:
        kind, payload, writer = record["type"], record["payload"], self.writer
        at, event = moment(record.get("timestamp")), payload.get("type")
        if kind == "session_meta":
            writer.begin(payload.get("id"))
            base = payload.get("base_instructions") or {}
            writer.transcript.system_tokens = tokens_in(base.get("text") or "")
        elif kind == "turn_context":
            writer.used(None, payload.get("model"))
        elif kind == "compacted":
            writer.context(payload.get("message") or "", starts_over=True)
        elif kind == "response_item":
            self._item(payload, at)
        elif event == "token_count":
            writer.used(tokens_of((payload.get("info") or {}).get("last_token_usage")))
        elif event == "turn_aborted":
            writer.stopped()
        elif event == "mcp_tool_call_end":
            outcome = payload["result"]
            given = {"result": outcome.get("Ok"), "error": outcome.get("Err")}
            self._mcp_call(payload["invocation"] | given | {"id": payload.get("call_id")}, at)
        elif event == "item_completed" and payload["item"].get("type") == "McpToolCall":
            self._mcp_call(payload["item"], at)

    def _item(self, payload: Json, at: float) -> None:
        for said in said_in(payload):
            if said.role == "user" and _FROM_THE_HOST.match(said.text):
                self.writer.context(said.text)
            elif not said.results:
                self.writer.say(said, at)
            for result in said.results:
                if outcome := self._outcomes.pop(result.id, None):
                    self.writer.result(outcome, at)
                elif (script := self.writer.result(result, at)) and self._scripted:
                    self._unwrap(script)

    def _mcp_call(self, item: Json, at: float) -> None:
        """Only this event has the server's name and says whether the call worked."""
        answer, error = item.get("result") or {}, item.get("error")
        text = error.get("message", "") if isinstance(error, dict) else error
        failed = bool(error or answer.get("isError") or item.get("status") == "failed")
        outcome = Result(str(item.get("id") or ""), text or text_in(answer.get("content")), failed)
        name = f"mcp__{item['server']}__{item['tool']}"
        if outcome.id and (span := self.writer.waiting(outcome.id)) is not None:
            span.name, self._outcomes[outcome.id] = name, outcome
        else:
            span = span_of(Call(outcome.id, name, arguments_in(item.get("arguments"))), at)
            settle(span, outcome, at)
            self._scripted.append(span)

    def _unwrap(self, script: Span) -> None:
        """A script's calls take its place. The model read only what it printed."""
        calls, self._scripted = self._scripted, []
        share = min(script.result_tokens / max(sum(each.result_tokens for each in calls), 1), 1)
        for call in calls:
            call.parent_id, call.turn = script.parent_id, script.turn
            call.result_tokens = round(call.result_tokens * share)
        for turn in self.writer.transcript.exchanges[-1].turns[-1:]:
            turn.calls = [*(each for each in turn.calls if each is not script), *calls]
