"""Checks for catalogs, tools, schemas and results that are larger than they need be."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from toolhone.audit.catalog import Subject
from toolhone.audit.findings import Observation, Severity, counted, listed
from toolhone.core import Tool, ToolSpec, rent
from toolhone.core.names import split_words
from toolhone.core.risk import DESTRUCTIVE_VERBS, READ_VERBS
from toolhone.families.selectors import selector_values
from toolhone.layouts import kind_of
from toolhone.schema import slim
from toolhone.schema.limits import TOOL_LIMITS
from toolhone.usage.spending import OVERSIZED

_PROVIDERS = (TOOL_LIMITS["openai"], TOOL_LIMITS["gemini"])
_MANY_TOOLS = 40
_MOST_PARAMETERS = 12
_MOST_OPERATIONS = 10
# Claude Code cuts a description at this many characters.
_LONGEST_DESCRIPTION = 4096
_DEFER = (
    "'toolhone curate SOURCE --traces LOGS' shows a model only those that are worth their place, "
    "if that lowers your bill. '--layout search' does so without logs."
)


def too_many_tools(subject: Subject) -> Iterator[Observation]:
    catalog = subject.catalog
    if not kind_of(catalog).shows_all or len(catalog) <= _MANY_TOOLS:
        return
    limits = [f"{who} ({most})" for most, who in _PROVIDERS if len(catalog) > most]
    message = (
        f"All {len(catalog):,} tools are shown on every turn, for {subject.tokens_shown:,} tokens"
    )
    message += f": over the limit of {listed(limits)}." if limits else "."
    severity: Severity = "error" if limits else "warning"
    yield Observation(severity, _costliest(subject, catalog), message, _DEFER, len(catalog) / 2)


def over_budget(subject: Subject) -> Iterator[Observation]:
    if subject.max_tokens is None or (excess := subject.tokens_shown - subject.max_tokens) <= 0:
        return
    costliest = _costliest(subject, subject.catalog)
    message = (
        f"The tools cost {subject.tokens_shown:,} tokens a turn, {excess:,} over the budget of "
        f"{subject.max_tokens:,}. The costliest: {subject.labels(costliest[:3])}."
    )
    fix = "Slim, merge or defer them with 'toolhone curate', or hide those that are never used."
    yield Observation("warning", costliest, message, fix, 10 * len(subject.catalog))


def _costliest(subject: Subject, tools: Iterable[Tool]) -> list[Tool]:
    return sorted(tools, key=lambda tool: -subject.rent([tool]))[:5]


def schema_bloat(subject: Subject) -> Iterator[Observation]:
    for source, tools in subject.by_source.items():
        savings = [(subject.rent([tool]) - _slim_rent(tool.spec), tool) for tool in tools]
        saved = sum(tokens for tokens, _ in savings)
        share = saved / subject.rent(tools)
        if saved < 100 or share < 0.05:
            continue
        message = (
            f"{subject.opening(source)}{saved:,} tokens a turn ({share:.0%}) go on schema that "
            "validates nothing, such as unused $defs, $schema and generated titles."
        )
        fix = "'toolhone curate SOURCE -o PLAN' removes it; the same arguments pass and fail."
        bloated = [tool for tokens, tool in sorted(savings, key=lambda s: -s[0]) if tokens > 0]
        severity: Severity = "warning" if saved >= 500 and share >= 0.1 else "info"
        yield Observation(severity, bloated, message, fix, 2 * subject.in_tools(saved))


def _slim_rent(spec: ToolSpec) -> int:
    return rent([replace(spec, input_schema=slim(spec.input_schema))])


def mega_tools(subject: Subject) -> Iterator[Observation]:
    for tool in subject.catalog:
        spec, operations = tool.spec, selector_values(tool.spec)
        count, length = len(spec.parameters), len(spec.description)
        verbs = {word for operation in operations for word in split_words(operation)[:1]}
        grave = {
            counted(count, "parameter"): count > 1.5 * _MOST_PARAMETERS,
            counted(len(operations), "operation"): len(operations) > _MOST_OPERATIONS,
            "reads and destructive actions under one name": bool(
                verbs & READ_VERBS and verbs & DESTRUCTIVE_VERBS and not spec.hints.read_only
            ),
        }
        faults = [fault for fault, present in grave.items() if present]
        name = subject.label(tool)
        if faults or count > _MOST_PARAMETERS:
            message = f"{name} has {listed(faults) or counted(count, 'parameter')}."
            fix = (
                "Split it by task, with reads apart from writes, or fix the parameters that never "
                "change with 'pin' in a plan."
            )
            impact = max(count / _MOST_PARAMETERS, len(operations) / _MOST_OPERATIONS, 1)
            yield Observation("warning" if faults else "info", [tool], message, fix, impact)
        if length > _LONGEST_DESCRIPTION:
            message = (
                f"{name} has a description of {length:,} characters; Claude Code cuts it at "
                f"{_LONGEST_DESCRIPTION:,}."
            )
            fix = "Put warnings first, and move what concerns one parameter onto that parameter."
            yield Observation("warning", [tool], message, fix, length / _LONGEST_DESCRIPTION)


def oversized_results(subject: Subject) -> Iterator[Observation]:
    catalog = subject.catalog
    for used in (subject.spending or {}).get("tools", ()):
        name, route = used["name"], catalog.routes.get(used["name"])
        if not used["oversized"] or (tool := catalog.get(route.tool if route else name)) is None:
            continue
        message = (
            f"{name} returned over {OVERSIZED:,} tokens in {used['oversized']:,} of "
            f"{counted(used['calls'], 'call')}, at most {used['max_result_tokens']:,}."
        )
        fix = (
            "Add a filter or a limit, or set 'fields', 'format' or 'max_tokens' under 'results' "
            "in a plan. 'toolhone call --costs' compares the formats."
        )
        impact = subject.in_tools(used["mean_result_tokens"])
        yield Observation("warning", [tool], message, fix, impact)
