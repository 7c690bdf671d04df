"""Reads a file of specs in the shape of MCP, OpenAI, Anthropic, Gemini or Bedrock."""

import json
import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from toolhone.core.errors import InputError, nearest
from toolhone.core.jsontext import Json
from toolhone.core.spec import Hints, ToolSpec
from toolhone.core.tool import Tool
from toolhone.files.document import Document, Step, find_key, fold_key
from toolhone.schema.validate import SchemaTool
from toolhone.sources.combine import admit, check_tool_count
from toolhone.sources.source import FileSource, Reference, Source

_LISTS = ("tools", "functions", "functionDeclarations")
_WRAPPERS = ("function", "toolSpec", "result", "toolConfig")
_SCHEMA = ("inputschema", "parametersjsonschema", "parameters")
_OUTPUT_SCHEMA = ("outputschema", "responsejsonschema")
_PASSED_ON = ("_meta", "icons", "execution")
_HINT_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_Found = tuple[Json, tuple[Step, ...]]


def find(reference: Reference) -> list[Source] | None:
    if not (document := reference.document) or not _holds_specs(document.value):
        return None
    reference.refuse_selector()
    return [SpecFile(reference.name, document.path, document=document)]


@dataclass(eq=False, kw_only=True)
class SpecFile(FileSource):
    document: Document

    def open(self) -> list[Tool]:
        try:
            specs = admit(read_specs(self.document), self.name)
        except InputError as error:
            raise error if error.path else InputError(str(error), path=self.path) from None
        return [SchemaTool(spec, self.name) for spec in specs if spec]


def _holds_specs(value: Any) -> bool:
    if isinstance(value, dict):
        described = find_key(value, "name") and find_key(value, "description", *_SCHEMA)
        return bool(described or find_key(value, *_LISTS, *_WRAPPERS))
    return isinstance(value, list)


def read_specs(document: Document) -> list[ToolSpec]:
    """The specs in the file, with their schemas as they were written."""
    entries = []
    for found in _entries(document, document.value, ()):
        entries.append(found)
        check_tool_count(len(entries), document.path)
    return [_spec(document, entry, steps) for entry, steps in entries]


def _entries(document: Document, value: Any, steps: tuple[Step, ...]) -> Iterator[_Found]:
    """Each tool's own mapping, through the lists and wrappers that providers put around it."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            if item not in (None, {}):
                yield from _entries(document, item, (*steps, index))
    elif not isinstance(value, dict):
        remedy = "A tool is a mapping with a name, a description and an inputSchema."
        raise document.error("has something other than a tool here", *steps, remedy=remedy)
    elif (key := find_key(value, *_LISTS, *_WRAPPERS)) and isinstance(value[key], dict | list):
        if _is_keyed_by_name(key, value[key]):
            for name, entry in value[key].items():
                yield {"name": name} | entry, (*steps, key, name)
        else:
            yield from _entries(document, value[key], (*steps, key))
    elif _is_built_in(value):
        logging.getLogger("toolhone").warning(
            "%s: left out '%s', which a provider runs itself and which has no schema.",
            document.path,
            value.get("type") or next(iter(value)),
        )
    else:
        yield value, steps


def _is_keyed_by_name(key: str, value: Any) -> bool:
    is_list = fold_key(key) in map(fold_key, _LISTS)
    return is_list and isinstance(value, dict) and all(isinstance(v, dict) for v in value.values())


def _is_built_in(entry: Json) -> bool:
    """Such as OpenAI's `{"type": "web_search"}` or Gemini's `{"googleSearch": {}}`."""
    if find_key(entry, "description", "properties", *_SCHEMA):
        return False
    if isinstance(entry.get("type"), str):
        return entry["type"] not in ("function", "custom")
    return list(entry.values()) == [{}]


def _spec(document: Document, entry: Json, steps: tuple[Step, ...]) -> ToolSpec:
    fields = {fold_key(key): value for key, value in entry.items() if value is not None}
    name = fields.get("name")
    if isinstance(name, bool | int):
        name = json.dumps(name)
    if not isinstance(name, str) or not (name := name.strip()):
        raise document.error("has a tool without a name", *steps, remedy="Add a 'name'.")
    description, annotations = fields.get("description", ""), fields.get("annotations")
    if isinstance(description, dict | list):
        problem = f"the description of '{name}' is not text"
        raise document.error(problem, *steps, remedy="Put it in quotes.")
    if (schema := _schema(fields, _SCHEMA)) is None and (
        error := _misspelt(document, entry, steps)
    ):
        raise error
    output = _schema(fields, _OUTPUT_SCHEMA)
    annotations = annotations if isinstance(annotations, dict) else {}
    title = fields.get("title") or annotations.get("title")
    return ToolSpec(
        name,
        str(description),
        schema or {"type": "object", "properties": {}},
        output if isinstance(output, dict) else None,
        _hints(annotations),
        title if isinstance(title, str) else None,
        {key: entry[key] for key in _PASSED_ON if entry.get(key) is not None},
    )


def _schema(fields: Json, keys: tuple[str, ...]) -> Any:
    schema = next((fields[key] for key in keys if key in fields), None)
    if isinstance(schema, dict) and list(schema) == ["json"]:  # Bedrock
        schema = schema["json"]
    if isinstance(schema, str):
        with suppress(ValueError, RecursionError):
            return json.loads(schema)
    return schema


def _misspelt(document: Document, entry: Json, steps: tuple[Step, ...]) -> InputError | None:
    """A schema under an unknown key would otherwise pass for a tool without parameters."""
    for key, value in entry.items():
        if not isinstance(value, dict) or fold_key(key) in (*_OUTPUT_SCHEMA, "response"):
            continue
        if "properties" in value or nearest(fold_key(key), _SCHEMA, cutoff=0.8):
            remedy = "If it holds the tool's parameters, call it 'inputSchema'."
            return document.error(f"'{key}' is not a key of a tool", *steps, key, remedy=remedy)
    return None


def _hints(annotations: Json) -> Hints:
    said = {
        fold_key(key): _HINT_WORDS.get(str(value).lower()) for key, value in annotations.items()
    }
    return Hints(
        read_only=said.get("readonlyhint"),
        destructive=said.get("destructivehint"),
        idempotent=said.get("idempotenthint"),
        open_world=said.get("openworldhint"),
    )
