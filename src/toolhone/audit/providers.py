"""Checks for what OpenAI, Anthropic or Gemini would refuse. One such tool fails every request."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from toolhone.audit.catalog import Subject
from toolhone.audit.findings import Observation, counted, listed, quoted
from toolhone.core import Tool, ToolSpec
from toolhone.core.jsontext import Json
from toolhone.core.names import LONGEST_NAME, is_portable, portable
from toolhone.schema.admit import unresolved_references
from toolhone.schema.aliases import key_aliases
from toolhone.schema.limits import NAME_RULES
from toolhone.schema.validate import compile_schema
from toolhone.schema.walk import walk

_REPAIRED = "toolhone's export, gateway and agent already do."
_NOT_AT_THE_ROOT = ("oneOf", "anyOf", "allOf", "enum", "not")


def name_clashes(subject: Subject) -> Iterator[Observation]:
    by_name = defaultdict(list)
    for tool in subject.catalog:
        by_name[subject.name(tool)].append(tool)
    by_sources: dict[tuple[str, ...], list[Tool]] = defaultdict(list)
    for namesakes in by_name.values():
        if len(namesakes) > 1:
            by_sources[tuple(dict.fromkeys(tool.source for tool in namesakes))] += namesakes
    for sources, tools in by_sources.items():
        names = list(dict.fromkeys(map(subject.name, tools)))
        who = (
            f"{listed(sources)} share"
            if len(sources) > 1
            else f"{sources[0] or 'The source'} repeats"
        )
        message = f"{who} {counted(len(names), 'name')}: {listed(names)}."
        fix = f"Give each tool its own name, as in {tools[1].spec.name}; {_REPAIRED}"
        yield Observation("error", tools, message, fix, len(tools))


def illegal_names(subject: Subject) -> Iterator[Observation]:
    groups = defaultdict(list)
    for tool in subject.catalog:
        if not is_portable(name := subject.name(tool)):
            refusing = [who for who, legal in NAME_RULES.items() if not legal.fullmatch(name)]
            groups[tool.source, listed(refusing)].append(tool)
    for (source, providers), tools in groups.items():
        names = [subject.name(tool) for tool in tools]
        message = f"{subject.opening(source)}{providers} would refuse {listed(map(quoted, names))}."
        fix = (
            f"Use at most {LONGEST_NAME} letters, digits, _ and -, with a letter first, as in "
            f"{portable(names[0])}; {_REPAIRED}"
        )
        yield Observation("error", tools, message, fix, len(tools))


def illegal_parameters(subject: Subject) -> Iterator[Observation]:
    def keys(spec: ToolSpec) -> str:
        return listed(map(quoted, key_aliases(spec.input_schema)))

    return _per_source(
        subject,
        keys,
        "Anthropic would refuse the parameter names of",
        f"Rename them to at most 64 letters, digits, _, . and -; {_REPAIRED}",
    )


def root_schemas(subject: Subject) -> Iterator[Observation]:
    def fault(spec: ToolSpec) -> str:
        schema = spec.input_schema
        found = [key for key in _NOT_AT_THE_ROOT if key in schema]
        if schema.get("type") != "object":
            found.append(f"type {schema.get('type', 'missing')}")
        return listed(found)

    def bare(spec: ToolSpec) -> str:
        return "" if "properties" in spec.input_schema or fault(spec) else "no properties"

    yield from _per_source(
        subject,
        fault,
        "A provider takes only a plain object at the root of a schema, and would refuse",
        'Make the root {"type": "object", "properties": {...}}, and say in the description '
        "which parameters go together.",
    )
    yield from _per_source(
        subject,
        bare,
        "OpenAI would refuse",
        'Add "properties": {} to the schema; toolhone\'s export and agent already do.',
    )


def arrays_without_items(subject: Subject) -> Iterator[Observation]:
    def places(spec: ToolSpec) -> str:
        if not _has_bare_array(spec.input_schema):
            return ""
        names = [name for name, schema in spec.parameters.items() if _has_bare_array(schema)]
        return listed(names) or "in a definition"

    return _per_source(
        subject,
        places,
        "OpenAI and Gemini would refuse an array with no items schema in",
        'Say what the array holds, as in "items": {"type": "string"}.',
    )


def invalid_schemas(subject: Subject) -> Iterator[Observation]:
    def fault(spec: ToolSpec) -> str:
        if unresolved := unresolved_references(spec.input_schema):
            return f"$ref {quoted(unresolved[0])} leads nowhere"
        try:
            compile_schema(spec.input_schema)
        except ValueError as error:
            return str(error).partition("\n")[0][:120]
        return ""

    return _per_source(
        subject,
        fault,
        "The input schema is not valid JSON Schema in",
        "Correct the schema, and put whatever it refers to under its own $defs.",
    )


def _has_bare_array(schema: Json | bool) -> bool:
    for node in walk(schema) if isinstance(schema, dict) else ():
        types = node.get("type")
        if "array" in (types if isinstance(types, list) else [types]) and "items" not in node:
            return True
    return False


def _per_source(
    subject: Subject, fault: Callable[[ToolSpec], str], problem: str, fix: str
) -> Iterator[Observation]:
    """An error for each source with tools that have a fault, which is "" for a sound tool."""
    for source, tools in subject.by_source.items():
        if faulty := [(tool, found) for tool in tools if (found := fault(tool.spec))]:
            where = listed(f"{subject.name(tool)} ({found})" for tool, found in faulty)
            message = f"{subject.opening(source)}{problem} {where}."
            yield Observation("error", [tool for tool, _ in faulty], message, fix, len(faulty))
