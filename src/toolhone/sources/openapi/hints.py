"""An operation's risk hints, from its method and, for a GET, its words."""

import re
from collections.abc import Sequence

from toolhone.core.names import split_words
from toolhone.core.risk import READ_NOUNS, READ_VERBS, Risk, destroys, opening_risk
from toolhone.core.spec import Hints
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
# Only verbs that name no resource: a GET of "book", "post" or "transfer" reads one.
_ACTION = re.compile(
    r"\b(?:(?:log|sign)s? ?(?:in|out|off)|(?:create|add|send|resend|enable|disable|(?:de)?activate"
    r"|(?:un)?subscribe|approve|reject|confirm|restart|reboot|insert|modify|save|rename|publish"
    r"|execute|unlock|suspend|anonymi[sz]e)s?|update|set|edit|move|assign|pay|start|stop|toggle"
    r"|crear|enviar|activar|desactivar|aprobar|rechazar|confirmar|actualizar|modificar|guardar"
    r"|pagar|baja|(?:iniciar|cerrar) sesi[oó]n)(?: (?!ons?\b)|$)"
)


def hints_of(method: str, path: str, operation: Node, actions: Sequence[str]) -> Hints:
    """Some APIs delete or sign out on a GET. So it is read-only only if its words say so.

    Args:
        actions: What a parameter such as `action` can ask it to do.
    """
    if HINTS[method] is not _READ:
        return HINTS[method]
    named, summary = (split_words(operation.text(key)) for key in ("operationId", "summary"))
    steps = [split_words(step) for step in re.split(r"\{[^}]*\}|[/?&=.]", path)]
    steps = [step for step in steps if step] or [[]]
    # "getCancelReasons" reads, whatever it reads about, unless its path is the bare verb.
    reports = bool(READ_VERBS & {*named, *summary[:1]} or READ_NOUNS & {*(named or steps[-1])[-1:]})
    if destroys(named[:1] + summary[:1]) or (len(steps[-1]) == 1 and destroys(steps[-1])):
        return Hints(read_only=False, destructive=True)
    openings = {opening_risk(operation.text(key)) for key in ("summary", "description")}
    if Risk.DESTRUCTIVE in openings:
        return Hints(read_only=False, destructive=True)
    if any(destroys(each) or _ACTION.match(" ".join(each)) for each in map(split_words, actions)):
        return Hints()
    if reports and not {"and", "or", "y"} & {*named}:
        return _READ
    if any(map(destroys, (named, *steps))):
        return Hints(read_only=False, destructive=True)
    acts = _ACTION.search(" ".join(named)) or _ACTION.match(" ".join(summary))
    if acts or _ACTION.match(" ".join(steps[-1])):
        return Hints(read_only=False)
    return _READ if reports or Risk.READ in openings or method != "get" else Hints(idempotent=True)
