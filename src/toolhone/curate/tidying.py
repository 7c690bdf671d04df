"""Rung 2, first half: descriptions without the padding that generators leave in them."""

import inspect
import re
from http import HTTPStatus

from toolhone.core import Json, ToolSpec
from toolhone.core.jsontext import to_json
from toolhone.families.profile import summary_of
from toolhone.functions.signature import read_docstring
from toolhone.plan import Describe
from toolhone.search import terms
from toolhone.text.sentences import constrains

_ARGUMENTS = re.compile(
    r"^(?:Args|Arguments|Parameters|Argumentos|Par[aá]metros):\n(?:[ \t]+.*(?:\n|\Z))+", re.M
)
_HEADING_AND_ITEM = re.compile(r"^(\w[\w ]*:)\n[ \t]+(?![-*•\s])", re.M)
_STATUS_LINE = re.compile(r"^([45]\d\d): ?(.*?)\.?$\n?", re.M)
_EMPTY_HEADING = re.compile(r"^(?:Error )?Responses:\n?(?=\n|\Z)", re.M | re.I)
_STATUS_PHRASES = {str(status.value): status.phrase.casefold() for status in HTTPStatus}
_RETURNS = re.compile(r"^(Returns?: )(?:[\w|]+(?:\[[\w\[\], |.]*\])?: )?(.*)$", re.M)
_OR_AN_ERROR = re.compile(r",? or (?:a dict with )?an error(?: message)?(?=\.?$)")
# A link that only its documentation site could follow, and reStructuredText's doubled quotes.
_DEAD_LINK = re.compile(r"\[([^\[\]\n]+)\]\((?:ref|doc):[^()\s]*\)")
_LITERAL = re.compile(r"(?<!`)``([^`\n]+)``(?!`)")
_NO_NEWS = re.compile(
    r"(?:an? )?(?:success|confirmation|status) message\.?|none\.?"
    r"|(?:a \w+ (?:containing|with) )?the result(?: of the operation)?\.?",
    re.I,
)
# A sentence such as "Perfect for setting up projects.", with the list that it may introduce.
_SALES_TALK = re.compile(
    r"(?:(?<=[.!] )|(?<=\n))(?:(?:This(?: tool| function)?|It) is |Es )?(?:very |muy )?"
    r"(?:useful|essential|perfect|great|ideal|helpful|handy|útil|perfect[oa]|esencial) (?:for|para)"
    r"(?::\n(?:[ \t]*[-*•] .*(?:\n|\Z))+| (?:[^.\n]|\n(?=[a-z]))+\.(?: |(?=\n)|\Z))",
    re.I,
)
_OPTIONAL = re.compile(r"^(?:\(Op[tc]ional\)|Op[tc]ional[;:]?) | \(op[tc]ional\)(?=\.?$)")
_DEFAULT = re.compile(
    r"(?:(?<=\.) | \()(?:[Dd]efaults?(?: to| is|:)?|[Pp]or defecto:?) "
    r"['\"]?([^\s'\"()]+?)['\"]?\)?(?:\.?$|\.(?= [A-Z]))"
)
_NAMES_SOMETHING = re.compile(r"[`'\"\d]|\w_\w")
_ARGUMENT_HEAD = re.compile(r"^\s*\w+(?: ?\([^)\n]*\))?:", re.M)


def tidied(spec: ToolSpec) -> Describe | None:
    """An edit that says the same in less room, or None if there is no padding."""
    lines = inspect.cleandoc(spec.description).splitlines()
    text = "\n".join(line.rstrip() for line in lines)
    whole = text
    text, parameters = _with_arguments_moved(whole, spec)
    reasons = ["moved the argument notes onto the parameters"] if text != whole else []
    if notes := _without_restatements(spec, parameters):
        reasons.append("dropped from parameters' notes what their schema says")
        parameters |= notes
    if (shorter := _without_bare_statuses(text)) != text:
        reasons.append("dropped HTTP statuses that only give their standard meaning")
    text = _HEADING_AND_ITEM.sub(r"\1 ", shorter)
    if (shorter := _without_empty_returns(text, spec)) != text:
        reasons.append("dropped that it returns a success or error message")
    if (text := _SALES_TALK.sub(_unless_needed, shorter)) != shorter:
        reasons.append("dropped sales talk")
    text = re.sub(r" *\n\s*\n", "\n", _without_markup(text)).strip()
    if "```" not in text:
        text = re.sub(r"\n[ \t]+(?![-*•\s])", "\n", text)
    if text == spec.description and not parameters:
        return None
    reason = "; ".join(reasons) or "removed indentation, blank lines and markup"
    return Describe(
        describe=spec.name,
        description=None if text == spec.description else text,
        parameters=parameters,
        reason=reason,
    )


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
    rest = text.replace(section[0], "", 1)
    return rest, {name: note for name, note in notes.items() if not _echoes(note, name, spec)}


def _echoes(note: str, name: str, spec: ToolSpec) -> bool:
    """Whether the tool's first sentence and this name already have all of the note's words."""
    known = terms(f"{name} {spec.name} {summary_of(spec.description)} name")
    return not constrains(note) and set(terms(note)) <= set(known)


def _without_restatements(spec: ToolSpec, moved: dict[str, str]) -> dict[str, str]:
    """The notes that change when "(Optional)" and "Defaults to 5." are left to the schema."""
    notes = {}
    for name, schema in spec.parameters.items():
        if isinstance(schema, dict) and isinstance(
            note := moved.get(name, schema.get("description")), str
        ):
            text = note if name in spec.required else _OPTIONAL.sub("", note)
            text = _without_markup(_without_range(_without_default(text, schema), schema))
            if text and text != note:
                notes[name] = text
    return notes


def _without_default(note: str, schema: Json) -> str:
    said = _DEFAULT.search(note)
    if not said or "default" not in schema:
        return note
    if said[1].lower() != to_json(schema["default"]).strip('"').lower():
        return note
    before, after = note[: said.start()], note[said.end() :]
    return f"{before.removesuffix('.')}.{after}" if after else before


def _without_range(note: str, schema: Json) -> str:
    return note.replace(f" ({schema.get('minimum')}-{schema.get('maximum')})", "")


def _without_markup(text: str) -> str:
    return _LITERAL.sub(r"`\1`", _DEAD_LINK.sub(r"\1", text))


def _unless_needed(talk: re.Match[str]) -> str:
    return talk[0] if constrains(talk[0]) or _NAMES_SOMETHING.search(talk[0]) else ""


def _without_empty_returns(text: str, spec: ToolSpec) -> str:
    """Any tool may answer with an error, and one that returns no data confirms."""

    def keep(line: re.Match[str]) -> str:
        result = _OR_AN_ERROR.sub("", line[2])
        if _NO_NEWS.fullmatch(result) or (result and _echoes(result, "", spec)):
            return ""
        return line[1] + result

    return _RETURNS.sub(keep, text)


def _without_bare_statuses(text: str) -> str:
    def keep(line: re.Match[str]) -> str:
        return "" if line[2].casefold() in (line[1], _STATUS_PHRASES.get(line[1])) else line[0]

    shorter = _STATUS_LINE.sub(keep, text)
    return text if shorter == text else _EMPTY_HEADING.sub("", shorter)
