"""Checks for tools that a model cannot easily tell apart."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from toolhone.audit.catalog import VERY_ALIKE, Subject
from toolhone.audit.findings import Observation, Severity, counted, listed, quoted
from toolhone.core import Tool
from toolhone.text.sentences import sets_a_boundary

if TYPE_CHECKING:
    from toolhone.families.family import Family


def confusable_tools(subject: Subject) -> Iterator[Observation]:
    twins = _same_descriptions(subject)
    for tools in twins:
        message = (
            f"{subject.labels(tools)} have one description: {quoted(tools[0].spec.description)}."
        )
        fix = "Say in each description what that tool alone does."
        yield Observation("warning", tools, message, fix, len(tools))
    group_of = {id(tool): number for number, tools in enumerate(twins) for tool in tools}
    for one, other, alike in subject.close_pairs:
        if group_of.get(id(one), -1) == group_of.get(id(other)):
            continue
        message = f"{subject.labels([one, other])} read almost the same (likeness {alike:.2f})."
        narrow, wide = sorted((one, other), key=lambda tool: len(_claims(subject, tool)))
        searches = subject.profiles[narrow.spec.name].action == "search"
        if covered := searches and _claims(subject, narrow) < _claims(subject, wide):
            message = (
                f"{subject.label(narrow)} {_saying(narrow)} claims nothing that "
                f"{subject.label(wide)} {_saying(wide)} does not."
            )
        fix = (
            "Open each description with what sets it apart. If one covers the other, absorb or "
            "hide the lesser in a plan."
        )
        # If one already points to the other, a model has something to choose by.
        told = _names(subject, one, other) or _names(subject, other, one)
        severity: Severity = "warning" if (covered or alike >= VERY_ALIKE) and not told else "info"
        yield Observation(severity, [one, other], message, fix, 2 * alike)


def _claims(subject: Subject, tool: Tool) -> set[str]:
    return subject.profiles[tool.spec.name].claims


def _saying(tool: Tool) -> str:
    return f"({quoted(tool.spec.description, 60)})"


def _same_descriptions(subject: Subject) -> list[list[Tool]]:
    groups = defaultdict(list)
    for tool in subject.catalog:
        if text := " ".join(tool.spec.description.casefold().split()).rstrip("."):
            groups[text].append(tool)
    return [tools for tools in groups.values() if len(set(map(subject.name, tools))) > 1]


def missing_boundaries(subject: Subject) -> Iterator[Observation]:
    lacking: dict[str, dict[int, tuple[Tool, Tool]]] = defaultdict(dict)
    for one, other, _ in subject.close_pairs:
        for tool, neighbour in ((one, other), (other, one)):
            if not (_names(subject, tool, neighbour) or sets_a_boundary(tool.spec.description)):
                lacking[tool.source].setdefault(id(tool), (tool, neighbour))
    for source, found in lacking.items():
        pairs = list(found.values())
        beside = (f"{subject.label(tool)} (beside {subject.label(near)})" for tool, near in pairs)
        message = (
            f"{subject.opening(source)}{counted(len(pairs), 'tool')} with a close neighbour and "
            f"no word on when not to use it: {listed(beside, 1)}."
        )
        tool, neighbour = pairs[0]
        purpose = subject.profiles[neighbour.spec.name].summary or "..."
        fix = (
            f"Name the neighbour in each. For {subject.label(tool)}, add that "
            f"{subject.name(neighbour)} is the tool for {quoted(purpose)}."
        )
        yield Observation("info", [tool for tool, _ in pairs], message, fix, len(pairs))


def _names(subject: Subject, tool: Tool, other: Tool) -> bool:
    """Whether the tool's description points to the other."""
    name = re.escape(subject.name(other))
    # A name that is an ordinary word, such as "search", counts only when it is used as a name.
    lead = r"(?:[`'\"]|\b(?i:use|see|call|usa|utiliza|ver) )" if name.isalpha() else r"(?<![\w-])"
    return re.search(rf"{lead}{name}(?![\w-])", tool.spec.description) is not None


def identical_schemas(subject: Subject) -> Iterator[Observation]:
    from toolhone.families import schema_collisions

    neighbours = defaultdict(set)
    for one, other, _ in subject.close_pairs:
        neighbours[one.spec.name].add(other.spec.name)
        neighbours[other.spec.name].add(one.spec.name)
    for names in schema_collisions(subject.catalog):
        tools, group = [subject.catalog[name] for name in names], set(names)
        if len(set(map(subject.name, tools))) == 1:
            continue  # a clash of names
        parameters = tools[0].spec.parameters
        message = f"{subject.labels(tools)} take the same arguments ({listed(parameters)})"
        # Many sound tools take just one id. It matters when the words do not help either.
        if alike := [tool for tool in tools if neighbours[tool.spec.name] & group]:
            who = "" if len(alike) == len(tools) else f"{subject.labels(alike)} "
            message += f", and {who}read alike."
            fix = "Merge them behind a selector, or open each description with what sets it apart."
            yield Observation("warning", tools, message, fix, len(alike) / 2)
        else:
            fix = "A call to the wrong one passes validation, so keep their descriptions distinct."
            yield Observation("info", tools, f"{message}.", fix, len(tools) / 10)


def fragmented_families(subject: Subject) -> Iterator[Observation]:
    if len(subject.catalog) < 3:
        return
    for family in subject.kinship.families():
        tools = [subject.catalog[name] for name in family.members]
        if (severity := _gravity(subject, family)) is None:
            continue
        message = f"{family.reason}, {subject.rent(tools):,} tokens: {subject.labels(tools, 2)}."
        shape = "a list of fields" if family.kind == "getters" else "a selector"
        fix = (
            f"Make them one tool with {shape}: 'toolhone curate --writer' designs it, and with "
            "--model keeps it only if it helps."
        )
        yield Observation(severity, tools, message, fix, len(tools) - 1)


def _gravity(subject: Subject, family: "Family") -> Severity | None:
    """Tools that only share a verb or a resource are how most sound catalogs look."""
    from toolhone.families.family import on_axes

    size = len(family.members)
    if family.kind == "getters" or on_axes([subject.profiles[name] for name in family.members]):
        return "warning" if size >= 3 else None
    notable, grave = (4, 6) if family.kind == "variants" else (5, 10)
    return "warning" if size >= grave else "info" if size >= notable else None
