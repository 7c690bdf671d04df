"""An operation's risk hints, from its method and, for a GET, its words."""

import re

from toolhone.core.names import split_words
from toolhone.core.risk import (
    READ_NOUNS,
    READ_VERBS,
    RETURNING,
    Risk,
    destroys,
    opening_risk,
    tells_of_an_effect,
)
from toolhone.core.spec import Hints, ToolSpec
from toolhone.families.selectors import selector_values
from toolhone.sources.openapi.documents import Node

_READ = Hints(read_only=True, idempotent=True)
# Whether a write destroys anything is left open, so that its name can still say so.
HINTS = {
    **dict.fromkeys(("get", "head", "options", "trace", "query"), _READ),
    "put": Hints(read_only=False, idempotent=True),
    "post": Hints(read_only=False),
    "patch": Hints(read_only=False),
    "delete": Hints(read_only=False, destructive=True, idempotent=True),
}
_OBJECT_WORDS = 6
# Only verbs that name no resource: a GET of "book", "post" or "transfer" reads one.
_ACTION = re.compile(
    r"\b(?:(?:log|sign)s? ?(?:in|out|off)|(?:create|add|send|resend|enable|disable|(?:de)?activate"
    r"|(?:un)?subscribe|approve|reject|confirm|restart|reboot|insert|modify|save|rename|publish"
    r"|execute|unlock|suspend|anonymi[sz]e)s?|update|set|edit|move|assign|pay|start|stop|toggle"
    r"|crear|enviar|activar|desactivar|aprobar|rechazar|confirmar|actualizar|modificar|guardar"
    r"|pagar|baja|(?:iniciar|cerrar) sesi[oó]n)(?: (?!ons?\b)|$)"
)


def hints_of(method: str, path: str, operation: Node, spec: ToolSpec) -> Hints:
    """Some APIs delete or sign out on a GET. So it is read-only only if its words say so."""
    if HINTS[method] is not _READ:
        return HINTS[method]
    named, summary = (split_words(operation.text(key)) for key in ("operationId", "summary"))
    steps = [split_words(step) for step in re.split(r"\{[^}]*\}|[/?&=.]", path)]
    steps = [step for step in steps if step] or [[]]
    # An operation without words is described by its route, whose "get" is only its method.
    said = spec.description.removeprefix("Deprecated. ").removeprefix(f"{method.upper()} {path}")
    openings = {opening_risk(text) for text in (said, operation.text("description"))}
    is_bare_verb = len(steps[-1]) == 1 and destroys(steps[-1])
    if destroys(named[:1]) or is_bare_verb or Risk.DESTRUCTIVE in openings:
        return Hints(read_only=False, destructive=True)
    # "getCancelReasons" reads, whatever it reads about.
    reports = (READ_VERBS - RETURNING) & {*named, *summary[:1]}
    reports |= READ_NOUNS & {*(named or steps[-1])[-1:]}
    joined = " ".join(named) if {"and", "or", "y"} & {*named} else ""
    if not reports or joined:
        if any(map(destroys, (named, *steps))):
            return Hints(read_only=False, destructive=True)
        acts = _ACTION.search(" ".join(named)) or _ACTION.match(" ".join(summary))
        if acts or _ACTION.match(" ".join(steps[-1])):
            return Hints(read_only=False)
    asked = map(split_words, selector_values(spec))
    if any(destroys(each) or _ACTION.match(" ".join(each)) for each in asked):
        return Hints()
    if tells_of_an_effect(said) or tells_of_an_effect(joined):
        return Hints()
    # Whatever it does, it returns something. That tells only if it is named for what it returns.
    returned = " ".join(split_words(said)[1:_OBJECT_WORDS])
    is_named_for_it = not named or named[0].removesuffix("s") in returned
    reads = reports or (Risk.READ in openings and is_named_for_it) or method != "get"
    return _READ if reads else Hints(idempotent=True)
