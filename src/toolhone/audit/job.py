"""Runs the rules over a catalog, and ranks what they find."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import chain
from os import PathLike
from typing import NamedTuple

from toolhone.audit.catalog import Subject
from toolhone.audit.findings import SEVERITIES, Finding, Observation, Severity
from toolhone.audit.rules import BUDGET_RULE, RULES
from toolhone.clients import client_named
from toolhone.core import Catalog, Tool
from toolhone.core.errors import InputError, did_you_mean
from toolhone.core.jsontext import Json
from toolhone.core.spec import TOKENIZER
from toolhone.execution.tracing.span import Span
from toolhone.usage.logs import Logs
from toolhone.usage.readers.own import transcripts_of
from toolhone.usage.spending import spending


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
        spending: Where the money went, if there were logs.
    """

    rents: tuple[ToolRent, ...]
    findings: tuple[Finding, ...]
    layout: str
    tokens_shown: int
    spending: Json | None = None
    warnings: tuple[str, ...] = ()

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
            "spending": self.spending,
            "warnings": list(self.warnings),
        }


def audit(
    tools: Catalog | Iterable[Tool],
    *,
    disable: Collection[str] = (),
    spans: Iterable[Span] = (),
    max_tokens: int | None = None,
    traces: Iterable[str | PathLike[str]] = (),
    client: str | None = None,
    prices: str | None = None,
) -> Audit:
    """Measure a catalog and check it. No tool is called.

    Args:
        disable: The ids of rules to leave out.
        spans: From `read_trace`. They count as `traces` do.
        max_tokens: A budget for the rent.
        traces: Files or folders of logs, for the bill and the rule on oversized results.
        client, prices: As `--client` and `--prices`. By default, those of the logs.
    """
    check_rule_ids(disable)
    subject = Subject(Catalog.of(tools), max_tokens=max_tokens)
    if subject.catalog.failures:
        raise subject.catalog.failures[0]  # half a catalog would pass checks that the whole fails
    logs, host = Logs(traces, subject.catalog), client_named(client) if client else None
    if spent := spending(subject.catalog, chain(transcripts_of(spans), logs), host, prices):
        subject.spending = spent | {"logs": logs.to_json()}
    findings = [
        _finding(subject, name, observation)
        for name, rule in RULES.items()
        if name not in disable
        for observation in rule.check(subject)
    ]
    rents = (ToolRent(subject.name(t), t.source, subject.rent([t])) for t in subject.catalog)
    return Audit(
        rents=tuple(sorted(rents, key=lambda rent: -rent.tokens)),
        findings=_ranked(findings),
        layout=subject.catalog.layout.kind,
        tokens_shown=subject.tokens_shown,
        spending=subject.spending,
        warnings=tuple(logs.warnings),
    )


def check_rule_ids(names: Iterable[str]) -> None:
    for name in names:
        if name not in RULES:
            remedy = did_you_mean(name, RULES) or f"The rules are: {', '.join(RULES)}."
            raise InputError(f"there is no rule '{name}'", remedy=remedy)


def _finding(subject: Subject, rule: str, seen: Observation) -> Finding:
    tools = list(seen.tools)
    names = tuple(dict.fromkeys(map(subject.name, tools)))
    sources = tuple(dict.fromkeys(tool.source for tool in tools if tool.source))
    return Finding(
        rule, seen.severity, names, sources, seen.message, seen.fix, round(seen.impact, 2)
    )


def _ranked(findings: list[Finding]) -> tuple[Finding, ...]:
    """By severity, then by the total impact of a rule's findings, so that repeats stay together."""
    totals: dict[tuple[str, str], float] = defaultdict(float)
    for finding in findings:
        totals[finding.rule, finding.severity] += finding.impact

    def rank(finding: Finding) -> tuple[int, float, str, float]:
        total = totals[finding.rule, finding.severity]
        return SEVERITIES.index(finding.severity), -total, finding.rule, -finding.impact

    return tuple(sorted(findings, key=rank))
