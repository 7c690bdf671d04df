"""A transcript that can be saved and continued."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from toolhone.core import ToolSpec
from toolhone.files import read_text, write_atomic
from toolhone.models import Message


@dataclass(frozen=True)
class Conversation:
    """The messages so far, and what the model was told before them.

    Providers tie signed reasoning and cached prompts to the system prompt and the tools, so an
    agent that continues its own conversation is shown the same tools again.
    """

    messages: Sequence[Message] = ()
    tools: tuple[ToolSpec, ...] = ()
    system: str | None = None
    agent: str = ""

    @property
    def request(self) -> str | None:
        """What the user said last."""
        return next((each.text for each in reversed(self.messages) if each.role == "user"), None)

    def to_json(self) -> str:
        """JSON text. A result keeps what the model saw of it, not its Python value."""
        from toolhone.agent.saved import dump

        return dump(self)

    @classmethod
    def from_json(cls, text: str) -> Conversation:
        from toolhone.agent.saved import parse

        return parse(text, None)

    def save(self, path: str | Path) -> None:
        """Write a file that only its owner can read, since it holds every tool result."""
        write_atomic(path, self.to_json() + "\n", private=True)

    @classmethod
    def load(cls, path: str | Path) -> Conversation:
        from toolhone.agent.saved import parse

        return parse(read_text(path), path)
