"""Rung 2, first half: descriptions without the padding that generators leave in them."""

import inspect
import re
from http import HTTPStatus

from toolhone.core import ToolSpec
from toolhone.functions.docstrings import read_docstring
from toolhone.plan import Describe

_ARGUMENTS = re.compile(
    r"^(?:Args|Arguments|Parameters|Argumentos|Par[aá]metros):\n(?:[ \t]+.*(?:\n|\Z))+", re.M
)
_HEADING_AND_ITEM = re.compile(r"^(\w[\w ]*:)\n[ \t]+(?![-*•\s])", re.M)
_STATUS_LINE = re.compile(r"^([45]\d\d): ?(.*?)\.?$\n?", re.M)
_EMPTY_HEADING = re.compile(r"^(?:Error )?Responses:\n?(?=\n|\Z)", re.M | re.I)
_STATUS_PHRASES = {str(status.value): status.phrase.casefold() for status in HTTPStatus}
_ARGUMENT_HEAD = re.compile(r"^\s*\w+(?: ?\([^)\n]*\))?:", re.M)


def tidied(spec: ToolSpec) -> Describe | None:
    """An edit that says the same in less room, or None if there is no padding."""
    lines = inspect.cleandoc(spec.description).splitlines()
    text = "\n".join(line.rstrip() for line in lines)
    text, parameters = _with_arguments_moved(text, spec)
    reasons = ["moved the argument notes onto the parameters"] if parameters else []
    if (shorter := _without_bare_statuses(text)) != text:
        reasons.append("dropped HTTP statuses that only give their standard meaning")
    text = re.sub(r"\n{2,}", "\n", _HEADING_AND_ITEM.sub(r"\1 ", shorter)).strip()
    if "```" not in text:
        text = re.sub(r"\n[ \t]+(?![-*•\s])", "\n", text)
    if text == spec.description:
        return None
    reason = "; ".join(reasons) or "removed indentation and blank lines"
    return Describe(describe=spec.name, description=text, parameters=parameters, reason=reason)


def _with_arguments_moved(text: str, spec: ToolSpec) -> tuple[str, dict[str, str]]:
    """A docstring's `Args:` goes only if every word of it finds an undocumented parameter."""
    if (section := _ARGUMENTS.search(text)) is None:
        return text, {}
    notes = read_docstring(f"Summary.\n\n{section[0]}").parameters
    free = {
        name
        for name, schema in spec.parameters.items()
        if isinstance(schema, dict) and not schema.get("description")
    }
    wanted = set(_ARGUMENT_HEAD.sub("", section[0]).split())
    if not notes or notes.keys() - free or wanted - set(" ".join(notes.values()).split()):
        return text, {}
    return text.replace(section[0], "", 1), notes


def _without_bare_statuses(text: str) -> str:
    def keep(line: re.Match[str]) -> str:
        return "" if line[2].casefold() in (line[1], _STATUS_PHRASES.get(line[1])) else line[0]

    shorter = _STATUS_LINE.sub(keep, text)
    return text if shorter == text else _EMPTY_HEADING.sub("", shorter)
