"""The call for a result's next page, in a form that the listed schema takes.

Some clients check every call against that schema, and it is listed as its server wrote it.
"""

import re
from collections.abc import Iterator
from contextlib import suppress

from toolhone.core.jsontext import Json, to_json
from toolhone.execution.lean.pages import PAGE_ARGUMENT, PAGE_TOOL
from toolhone.schema.validate import compile_schema

_LONGEST_REPEATED = 200
_IN_TEXT = re.compile(rf"(?:^| ){PAGE_ARGUMENT}:([0-9a-f]{{12}}-\d+)$")


def page_asked(arguments: Json, schema: Json) -> object:
    """The page that a call asks for, or None."""
    if PAGE_ARGUMENT in arguments and PAGE_ARGUMENT not in schema.get("properties", ()):
        return arguments[PAGE_ARGUMENT]
    texts = (each[-40:] for each in arguments.values() if isinstance(each, str))
    return next((found[1] for found in map(_IN_TEXT.search, texts) if found), None)


def page_call(name: str, arguments: Json, schema: Json | None, page: str) -> tuple[str, Json]:
    """The same tool again, or else the page tool. Give no `schema` for a write.

    A write is never suggested again, since a slip in copying the call would repeat it.
    """
    with suppress(ValueError):
        if schema is not None and PAGE_ARGUMENT not in schema.get("properties", ()):
            for form in filter(compile_schema(schema).is_valid, _forms(arguments, schema, page)):
                return name, form
    return PAGE_TOOL, {PAGE_ARGUMENT: page}


def _forms(arguments: Json, schema: Json, page: str) -> Iterator[Json]:
    least = {
        key: type(value)() if len(to_json(value)) > _LONGEST_REPEATED else value
        for key, value in arguments.items()
        if key in schema.get("required", ())
    }
    yield least | {PAGE_ARGUMENT: page}
    for key in schema.get("properties", ()):
        if isinstance(text := least.get(key, ""), str):
            yield least | {key: f"{text} {PAGE_ARGUMENT}:{page}".strip()}
