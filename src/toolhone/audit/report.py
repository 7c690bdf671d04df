"""What an audit found."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from toolhone.audit.finding import SEVERITIES, Finding, Severity
from toolhone.audit.rules import BUDGET_RULE
from toolhone.core import Json
from toolhone.core.tokens import TOKENIZER


class ToolRent(NamedTuple):
    name: str
    source: str
    tokens: int


class SourceRent(NamedTuple):
    name: str
    tools: int
    tokens: int


@dataclass(frozen=True)
class Audit:
    """Rents with the costliest first, and findings with the most pressing first.

    Attributes:
        tokens_shown: The rent under the catalog's layout, which is `tokens` if that is flat.
    """

    rents: tuple[ToolRent, ...]
    findings: tuple[Finding, ...]
    layout: str
    tokens_shown: int

    @property
    def tokens(self) -> int:
        return sum(rent.tokens for rent in self.rents)

    @property
    def sources(self) -> list[SourceRent]:
        tools, tokens = Counter[str](), Counter[str]()
        for rent in self.rents:
            tools[rent.source] += 1
            tokens[rent.source] += rent.tokens
        return [SourceRent(name, tools[name], total) for name, total in tokens.most_common()]

    @property
    def counts(self) -> dict[Severity, int]:
        found = Counter(finding.severity for finding in self.findings)
        return {severity: found[severity] for severity in SEVERITIES}

    @property
    def groups(self) -> list[list[Finding]]:
        """The findings in runs of one rule and one severity."""
        groups: dict[tuple[str, str], list[Finding]] = {}
        for finding in self.findings:
            groups.setdefault((finding.rule, finding.severity), []).append(finding)
        return list(groups.values())

    def failing(self, level: Severity | None) -> list[Finding]:
        """The findings that fail a gate: those at this level or above, and a broken budget."""
        gated = SEVERITIES[: SEVERITIES.index(level) + 1] if level else ()
        return [f for f in self.findings if f.severity in gated or f.rule == BUDGET_RULE]

    def to_json(self) -> Json:
        return {
            "tools": len(self.rents),
            "tokens": self.tokens,
            "tokenizer": TOKENIZER,
            "layout": self.layout,
            "tokens_shown": self.tokens_shown,
            "counts": self.counts,
            "findings": [finding.to_json() for finding in self.findings],
            "sources": [source._asdict() for source in self.sources],
            "rent": [rent._asdict() for rent in self.rents],
        }
