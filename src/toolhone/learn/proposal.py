"""One thing that the traces suggest, with its evidence."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, get_args

from toolhone.core.jsontext import Json
from toolhone.plan import Plan

Kind = Literal["composites", "examples", "precedents", "pins", "results", "rename", "hide"]
KINDS: tuple[Kind, ...] = get_args(Kind)
"""In the order in which they are applied, since a precedent may name a new composite."""
# These can break a caller that no trace shows.
ONLY_WHEN_NAMED = ("rename", "hide")


@dataclass(frozen=True)
class Proposal:
    kind: Kind
    subject: str
    why: str
    """The evidence, as a sentence."""
    evidence: Json
    apply: Callable[[Plan], Plan] = field(repr=False)

    @property
    def id(self) -> str:
        return f"{self.kind}:{self.subject}"

    def to_json(self) -> Json:
        named = {"id": self.id, "kind": self.kind, "subject": self.subject}
        return named | {"why": self.why, "evidence": self.evidence}
