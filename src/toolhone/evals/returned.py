"""Reads what a user's agent returned, whichever framework made it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from toolhone.agent import AgentRun
from toolhone.agent.loop import unanswered
from toolhone.core.jsontext import to_text
from toolhone.models import Message, Reply
from toolhone.models.wire import reason_of, stop_for
from toolhone.teams.team import TeamRun


def field_of(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)


def is_message(value: Any) -> bool:
    return any(field_of(value, name) is not None for name in ("role", "tool_calls", "calls"))


def replies_of(answer: Any) -> list[Any]:
    """The model's messages since the last request, in a graph's state or a list of messages."""
    messages = answer if isinstance(answer, list) else field_of(answer, "messages")
    replies: list[Any] = []
    for message in messages if isinstance(messages, list) else [answer]:
        role = field_of(message, "role") or field_of(message, "type")
        if role in ("user", "human"):
            replies.clear()
        elif role in ("assistant", "ai"):
            replies.append(message)
    return replies


def words_of(answer: Any) -> str:
    """What the user would read, and nothing else that the run holds, such as a tool's result."""
    if isinstance(answer, AgentRun | TeamRun):
        return answer.text if answer.value is None else to_text(answer.value)
    for name in ("final_output", "output", "structured_response", "answer"):
        if (output := field_of(answer, name)) is not None:
            return to_text(output)
    if replies := replies_of(answer):
        return "".join(_texts(field_of(replies[-1], "content") or ""))
    is_run = any(hasattr(answer, name) for name in ("final_output", "output"))
    is_history = isinstance(answer, list) and any(map(is_message, answer))
    if answer is None or is_run or is_history or field_of(answer, "messages") is not None:
        return ""
    return text if isinstance(text := getattr(answer, "text", None), str) else to_text(answer)


def _texts(content: Iterable[Any]) -> Iterator[str]:
    for block in [content] if isinstance(content, str) else content:
        yield block if isinstance(block, str) else field_of(block, "text") or ""


def why_unfinished(answer: Any, *, needs_words: bool = False) -> str | None:
    """Why the run did not reach its end. With `needs_words`, an empty last reply is a reason."""
    if isinstance(answer, AgentRun | TeamRun):
        return None if answer.ok else answer.reason
    replies = replies_of(answer)
    # Pydantic AI's result has its last reply as `response`.
    last = replies[-1] if replies else getattr(answer, "response", None)
    stop = stop_for(reason_of(last) or field_of(last, "finish_reason"))
    # The OpenAI Agents SDK keeps only a status on each item of a reply.
    items = [item for each in getattr(answer, "raw_responses", [])[-1:] for item in each.output]
    if any(field_of(item, "status") == "incomplete" for item in items):
        stop = "max_tokens"
    text = words_of(answer) if needs_words and (replies or items) else "said"
    # A framework that joins a stream's chunks may garble a plain stop into an unknown word.
    why = unanswered(Reply(Message.assistant(text), stop="end" if stop == "unknown" else stop))
    return why.reason if why else None
