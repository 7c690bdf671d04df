"""Runs the rules over a catalog, and ranks what they find."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from toolhone.audit.finding import SEVERITIES, Finding, Observation
from toolhone.audit.report import Audit, ToolRent
from toolhone.audit.rules import RULES
from toolhone.audit.subject import Subject
from toolhone.core import Catalog, Tool
from toolhone.core.errors import InputError, did_you_mean
from toolhone.execution.tracing import Span


def audit(
    tools: Catalog | Iterable[Tool],
    *,
    disable: Collection[str] = (),
    spans: Iterable[Span] = (),
    max_tokens: int | None = None,
) -> Audit:
    """Measure a catalog and check it. No tool is called.

    Args:
        disable: The ids of rules to leave out.
        spans: From `read_trace`, for the rule on oversized results.
        max_tokens: A budget for the rent.
    """
    check_rule_ids(disable)
    subject = Subject(Catalog.of(tools), spans, max_tokens)
    if subject.catalog.failures:
        raise subject.catalog.failures[0]  # half a catalog would pass checks that the whole fails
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
