"""Reads a tool's description and its parameters' from a docstring."""

import inspect
import re
from typing import NamedTuple

# A docstring without one of these is all description, and needs no parser.
_HAS_SECTIONS = re.compile(r"^\s*(:\w|\w[\w ]*:\s*$|-{3,}\s*$)", re.M)
_SPANISH_HEADINGS = {
    "argumentos": "Args",
    "parámetros": "Args",
    "parametros": "Args",
    "devuelve": "Returns",
    "retorna": "Returns",
}
_SPANISH = re.compile(rf"^({'|'.join(_SPANISH_HEADINGS)}):[ \t]*$", re.M | re.I)
# Sections that are for programmers. Any other (Notes, Warning) may matter to a model.
_LEFT_OUT = "args|arguments|parameters|params|other parameters|attributes|raises|returns?|yields?"
_GOOGLE_SECTION = re.compile(rf"^(?:{_LEFT_OUT}):[ \t]*\n(?:[ \t]+.*\n|\n)*", re.M | re.I)
_NUMPY_SECTION = re.compile(rf"^(?:{_LEFT_OUT})\n-{{3,}}\n(?:(?!.+\n-{{3,}}\n).*\n)*", re.M | re.I)
_SPHINX_FIELD = re.compile(
    r"^:(?:param|parameter|arg|argument|keyword|type|returns?|rtype|raises?)\b.*\n(?:[ \t]+.*\n)*",
    re.M,
)


class Docs(NamedTuple):
    description: str
    parameters: dict[str, str]


def read_docstring(docstring: str | None) -> Docs:
    """Understands the Google, NumPy and Sphinx styles."""
    text = inspect.cleandoc(docstring or "")
    if not _HAS_SECTIONS.search(text):
        return Docs(text, {})
    text = _SPANISH.sub(lambda match: f"{_SPANISH_HEADINGS[match[1].lower()]}:", text) + "\n"
    description = text
    parameters: dict[str, str] = {}
    for style, pattern in (
        ("GOOGLE", _GOOGLE_SECTION),
        ("NUMPYDOC", _NUMPY_SECTION),
        ("REST", _SPHINX_FIELD),
    ):
        for section in pattern.findall(text):
            if (found := _parameters_in(section, style)) is not None:
                parameters |= found
                description = description.replace(section, "", 1)
    return Docs(re.sub(r"\n{3,}", "\n\n", description).strip(), parameters)


def _parameters_in(section: str, style: str) -> dict[str, str] | None:
    """None for a section that cannot be parsed, which then stays in the description."""
    import docstring_parser

    try:
        parsed = docstring_parser.parse(
            f"Summary.\n\n{section}", docstring_parser.DocstringStyle[style]
        )
    except docstring_parser.ParseError:
        return None
    return {
        name.strip(" *"): " ".join(parameter.description.split())
        for parameter in parsed.params
        if parameter.description
        for name in parameter.arg_name.split(",")
    }
