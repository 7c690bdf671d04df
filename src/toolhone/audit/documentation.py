"""Checks for what a model is not told."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cache

from toolhone.audit.catalog import Subject
from toolhone.audit.findings import Observation, Severity, counted, listed, quoted
from toolhone.core import Tool, ToolSpec
from toolhone.core.jsontext import Json
from toolhone.core.names import split_words
from toolhone.schema.walk import alternatives
from toolhone.text.sentences import explains_an_id
from toolhone.text.vocabulary import FILLER_WORDS, HEDGES, OPAQUE_WORDS, action_in_prose

_SHORT_DESCRIPTION = 10


def vague_descriptions(subject: Subject) -> Iterator[Observation]:
    for source, tools in subject.by_source.items():
        evasive = _evasive(subject, tools)
        faults = [
            _vagueness(subject.name(tool), tool) or ("evades" if id(tool) in evasive else None)
            for tool in tools
        ]
        for fault, (severity, problem, weight) in _VAGUENESS.items():
            found = [tool for tool, its in zip(tools, faults, strict=True) if its == fault]
            if not found:
                continue
            shown = (f"{subject.name(t)} {_aside(t.spec.description)}".strip() for t in found)
            message = (
                f"{subject.opening(source)}{counted(len(found), 'tool')} {problem}: "
                f"{listed(shown, 2)}."
            )
            fix = "Say what it acts on, what it returns and when to use it."
            yield Observation(severity, found, message, fix, weight * len(found))


_VAGUENESS: dict[str, tuple[Severity, str, float]] = {
    "none": ("warning", "with no description", 2),
    "vague": ("warning", "with a description that says too little to choose by", 1.5),
    "evades": ("warning", "with a description that omits what sets it apart", 0.5),
    "repeats": ("info", "with a description that only repeats the name", 0.3),
}


def _aside(description: str) -> str:
    return f"({quoted(description, 40)})" if description.strip() else ""


def _vagueness(name: str, tool: Tool) -> str | None:
    from toolhone.text.words import terms

    text = tool.spec.description.strip()
    if not any(map(str.isalnum, text)):
        return "none"
    words = split_words(text[:400])
    # The word lists are English and Spanish, and some scripts put no spaces between words.
    if len(words) > _SHORT_DESCRIPTION or not all(map(str.isascii, words)):
        return None
    content = set(terms(" ".join(words))) - _filler_terms()
    news = content - set(terms(" ".join(split_words(f"{name} {tool.source}"))))
    # A verb and a noun may do for "Delete a ticket", but not say where or by what one searches.
    searches = bool(words) and action_in_prose(words[0]) == "search"
    if len(content) == 2 and searches:
        return "vague"
    if len(content) < 2 or (not HEDGES.isdisjoint(words) and len(news) < 4):
        return "vague" if len(words) < 4 or not news or not HEDGES.isdisjoint(words) else None
    return None if news else "repeats"


def _evasive(subject: Subject, tools: list[Tool]) -> set[int]:
    """The ids of tools that share a verb, and whose few words leave out what their names add."""
    from toolhone.text.words import terms

    echoing, by_verb = 0, defaultdict(list)
    for tool in tools:
        profile = subject.profiles[tool.spec.name]
        text = tool.spec.description[:400]
        said = set(terms(text))
        echoing += not said.isdisjoint(terms(" ".join(profile.words)))
        short = len(text.split()) <= _SHORT_DESCRIPTION
        if short and profile.verb and profile.nouns and said.isdisjoint(profile.nouns):
            by_verb[profile.verb].append(id(tool))
    # Otherwise the names are in one language and the descriptions in another.
    if echoing * 3 < len(tools):
        return set()
    return {each for siblings in by_verb.values() if len(siblings) >= 3 for each in siblings}


@cache
def _filler_terms() -> frozenset[str]:
    from toolhone.text.words import terms

    return frozenset(terms(" ".join(FILLER_WORDS)))


def undocumented_parameters(subject: Subject) -> Iterator[Observation]:
    for source, tools in subject.by_source.items():
        found, names = _parameters_where(tools, _is_undocumented)
        if not found:
            continue
        total = sum(len(tool.spec.parameters) for tool in tools)
        message = (
            f"{subject.opening(source)}{names.total():,} of {counted(total, 'parameter')} "
            f"{'has' if names.total() == 1 else 'have'} no description: {_commonest(names)}, "
            f"in {subject.labels(found, 2)}."
        )
        fix = "Give each its meaning, its format or unit, and an example."
        severity: Severity = "warning" if names.total() * 4 >= total else "info"
        yield Observation(severity, found, message, fix, names.total() / 5)


def _is_undocumented(spec: ToolSpec, name: str) -> bool:
    from toolhone.families.profile import is_paging

    if is_paging(name) or _mention(spec.description, name):
        return False
    return not _explains_itself(spec.parameters[name], spec.input_schema, name)


def _explains_itself(schema: object, root: Json, name: str, depth: int = 2) -> bool:
    """Whether the schema has words or a closed set of values, itself or for what it holds."""
    for node in [schema, *alternatives(schema, root)] if isinstance(schema, dict) else ():
        title = node.get("title")
        if isinstance(title, str) and "".join(split_words(title)) != "".join(split_words(name)):
            return True
        if any(node.get(key) for key in ("description", "enum", "const", "examples", "format")):
            return True
        properties = node.get("properties")
        inside = {**(properties if isinstance(properties, dict) else {}), name: node.get("items")}
        if depth and any(_explains_itself(v, root, k, depth - 1) for k, v in inside.items()):
            return True
    return False


def _mention(description: str, name: str) -> str:
    """The line of a tool's description that speaks of a parameter, or ""."""
    if name not in description:
        return ""
    word = re.escape(name)
    if len(split_words(name)) > 1:
        pattern = rf"(?<!\w){word}(?!\w)"
    else:  # a plain word such as "path" may be there by chance
        pattern = rf"[`'\"]{word}[`'\"]|(?<!\w){word}(?:\s*[:=]| \()"
    found = re.search(rf"(?:{pattern})(.*)", description)
    return "" if found is None else found[1] or " "


def opaque_ids(subject: Subject) -> Iterator[Observation]:
    for source, tools in subject.by_source.items():
        found, names = _parameters_where(tools, _is_opaque)
        if found:
            message = (
                f"{subject.opening(source)}Nothing says where to get {_commonest(names)}, "
                f"needed by {subject.labels(found, 2)}."
            )
            fix = (
                "Name the tool that returns the id, or accept a readable name. For UUIDs, set "
                "'handles: true' under 'results' in a plan."
            )
            yield Observation("info", found, message, fix, len(found) / 2)


def _is_opaque(spec: ToolSpec, name: str) -> bool:
    """Whether it is a required id with neither an example nor a word on where it comes from."""
    schema = spec.parameters[name]
    if name not in spec.required or not isinstance(schema, dict):
        return False
    words = split_words(name)
    if OPAQUE_WORDS.isdisjoint(words[:1] + words[-1:]) and schema.get("format") != "uuid":
        return False
    if schema.keys() & {"enum", "const", "examples", "default"}:
        return False
    said = f"{schema.get('description', '')} {_mention(spec.description, name)}"
    return not explains_an_id(said.replace(name, ""))


def _parameters_where(
    tools: list[Tool], test: Callable[[ToolSpec, str], bool]
) -> tuple[list[Tool], Counter[str]]:
    """The tools with a parameter that passes the test, and how often each name does."""
    found, names = [], Counter[str]()
    for tool in tools:
        if own := [name for name in tool.spec.parameters if test(tool.spec, name)]:
            found.append(tool)
            names.update(own)
    return found, names


def _commonest(names: Counter[str]) -> str:
    return listed(name for name, _ in names.most_common())
