"""One thing to fix."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from toolhone.core import Tool
from toolhone.core.jsontext import Json
from toolhone.core.secrets import redact

Severity = Literal["error", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
"""The gravest first."""


class Observation(NamedTuple):
    """What a check saw. `impact` is roughly how many tools' worth of trouble it is."""

    severity: Severity
    tools: Iterable[Tool]
    message: str
    fix: str
    impact: float


@dataclass(frozen=True)
class Finding:
    """An `error` is something that OpenAI, Anthropic or Gemini would refuse.

    Attributes:
        tools: By the names that their sources gave them.
        impact: Orders the findings of one severity, highest first. It has no unit.
    """

    rule: str
    severity: Severity
    tools: tuple[str, ...]
    sources: tuple[str, ...]
    message: str
    fix: str
    impact: float

    def to_json(self) -> Json:
        return {
            "rule": self.rule,
            "severity": self.severity,
            "tools": list(self.tools),
            "sources": list(self.sources),
            "message": redact(self.message),
            "fix": redact(self.fix),
            "impact": self.impact,
        }


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[str], most: int = 3) -> str:
    """Such as "a, b, c and 4 more"."""
    words = list(dict.fromkeys(items))
    if len(words) > most + 1:
        words[most:] = [f"{len(words) - most:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def quoted(text: str, longest: int = 60) -> str:
    line = " ".join(redact(text).split())  # a secret that is cut short would not be recognised
    return f'"{line}"' if len(line) <= longest else f'"{line[: longest - 3]}..."'
