"""Sorts operations into reads, writes and destructive ones."""

import re
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from toolhone.core.names import split_words
from toolhone.core.spec import ToolSpec


class Risk(StrEnum):
    READ = "read"
    WRITE = "write"
    DESTRUCTIVE = "destructive"

    @property
    def level(self) -> int:
        """0, 1 or 2: higher is riskier."""
        return list(Risk).index(self)


class RiskClass(NamedTuple):
    risk: Risk
    inferred: bool
    """True when it was guessed from the tool's words and not declared."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


DESTRUCTIVE_VERBS = _words("""
    delete del remove rm drop destroy purge erase wipe clear truncate reset revoke kill terminate
    cancel uninstall overwrite flush discard prune unlink pop expire evict
    borrar borra eliminar elimina quitar quita suprimir vaciar destruir purgar cancelar anular
    revocar descartar reiniciar sobrescribir limpiar
""")
WRITE_VERBS = _words("""
    create add write set put post patch update edit modify change insert append push send publish
    upload save store move rename copy merge commit fork assign reply run execute exec start stop
    restart deploy install enable disable toggle submit book register import apply replace upsert
    subscribe unsubscribe approve reject close lock unlock attach invite pay transfer checkout
    schedule mark archive restore sync trigger acknowledge increment make
    crear crea anadir anade agregar agrega escribir escribe guardar guarda actualizar actualiza
    editar modificar cambiar insertar enviar envia publicar subir mover renombrar copiar asignar
    responder ejecutar iniciar detener reservar registrar importar aplicar reemplazar poner fijar
    establecer aprobar rechazar cerrar pagar transferir marcar archivar redactar anotar programar
""")
READ_VERBS = _words("""
    get list read search find fetch query show describe view retrieve lookup look check count scan
    inspect browse download compare calculate compute convert validate preview estimate summarize
    obtener obtiene obten listar lista leer lee buscar busca consultar consulta ver mostrar muestra
    describir encontrar contar comprobar verificar descargar comparar calcular convertir validar
    resumir recuperar dame devolver devuelve
""")
# Effects that count against a read. They are no verbs to name or group tools by.
_OTHER_EFFECTS = _words("""
    refund charge reimburse withdraw deposit debit redeem renew reserve consume dequeue claim
    acquire ack grant ban suspend notify reboot rotate migrate buy sell purchase borrow lend
    decrement invalidate
    reembolsar reembolsa cobrar cobra abonar abona retirar retira comprar vender vende prestar
    presta renovar renueva bloquear bloquea consumir notificar notifica incrementar invalidar
""")
# Writes that may lose what was there. Only a declared hint says that one does not.
_OVERWRITES = _words("""
    write set put patch update edit modify change save move rename merge replace upsert restore sync
    apply deploy migrate rotate
    escribir escribe guardar guarda actualizar editar modificar cambiar mover renombrar aplicar
    reemplazar poner fijar establecer
""")
# What a report is called.
READ_NOUNS = _words("""
    status info details history log logs diff stats size exists length schema metadata summary
    estado detalles historial resumen
""")
# A refund "returns the money", so these prove no read alone.
RETURNING = _words("return returns devolver devuelve")
_LONGEST_READ = 600
_ERASES = re.compile(
    r"\b(?:irreversibl|irrecuperabl|unrecoverabl|permanently|permanentemente"
    r"|definitivamente|can(?:not|'t| not) be (?:undone|re(?:versed|covered|stored))|no undo"
    r"|no (?:se )?(?:puede|podr[aá]) (?:deshacer|revertir|recuperar)|de baja\b|an[oó]n[iy]mi[zs])"
)
_GOES_AWAY = re.compile(
    r"\b(?:is|are|be|gets?) (?:then |also )?(?:deleted|removed|erased|destroyed|purged|consumed)\b"
    r"|\b(?:ser[aá]n?|quedan?) (?:borr|elimin|anul)ad|\bse (?:borr|elimin|anul)a"
    r"|\b(?:delet|remov|eras)ing (?:it|them)\b|\b(?:borr|elimin)[aá]ndo"
)
# A tool that runs whatever it is given does what no word of it tells.
_LANGUAGES = _words("sql ddl dml graphql cypher shell bash eval arbitrary")
_CODE = _LANGUAGES | _words("command cmd script statement comando sentencia")
_RUNS = _words("run runs execute executes exec ejecutar ejecuta")
_JOINTS = "and|or|then|also|by|y|o|e|luego|tambi[eé]n"
_CLAUSE = re.compile(rf"[.;:!,]\s|\n\s*\n|\b(?:{_JOINTS}) (?:(?:{_JOINTS}|se|l[ao]s?) )*")
_NOUNS = _words("list query view check count scan search preview download read lista consulta")
_NEVER_NOUNS = _words("increment decrement upsert dequeue unsubscribe")
_ARTICLES = _words("a an the all its their el la los las un una su sus")
# "Set limit to 0 for all" tells the caller what to do.
_TO_THE_CALLER = _words("set add put start")
# "Check out a book", "returns the money to the customer".
_HANDS_OVER = re.compile(
    r"\bchecks? (?:in|out|off)\b"
    r"|^(?:returns?|devuelve)\b[^.]*\b(?:al|a (?:la|su|una?)|to (?:the|an?)|back)\b"
)


def risk_of(spec: ToolSpec) -> RiskClass:
    """The declared class, else a guess from its words, by which to group and to report.

    An unknown tool is a write here. What protects goes by `risk_at_worst`.
    """
    risk, inferred = _declared_or_guessed(spec)
    return RiskClass(risk or Risk.WRITE, inferred)


def writes(spec: ToolSpec) -> bool:
    """By its hints, or else its words. A tool without hints whose name reads does not."""
    return risk_of(spec).risk is not Risk.READ


def risk_at_worst(spec: ToolSpec) -> RiskClass:
    """The same, but a tool whose words do not tell what it does may destroy something."""
    risk, inferred = _declared_or_guessed(spec)
    # Its source gave a hint, but not that it reads: a bare GET, whose "get" is only its method.
    if risk is Risk.READ and inferred and spec.hints.idempotent:
        risk = None
    return RiskClass(risk or Risk.DESTRUCTIVE, inferred)


def _declared_or_guessed(spec: ToolSpec) -> tuple[Risk | None, bool]:
    hints = spec.hints
    if hints.read_only or hints.destructive:
        return Risk.READ if hints.read_only else Risk.DESTRUCTIVE, False
    if hints.destructive is False and hints.read_only is False:
        return Risk.WRITE, False
    guess = _guess(spec.name, spec.description, " ".join(spec.parameters).lower())
    if guess is Risk.READ:
        return Risk.WRITE if hints.read_only is False else guess, True
    return Risk.WRITE if hints.destructive is False else guess, True


@lru_cache(maxsize=32768)
def _guess(name: str, description: str, parameters: str) -> Risk | None:
    """None unless its name says what it does, and nothing that it says goes further."""
    named, text = split_words(name), description.strip().lower()
    said = split_words(text[:_LONGEST_READ])
    opening = opening_risk(text)
    if destroys(named) or opening is Risk.DESTRUCTIVE or _ERASES.search(text):
        return Risk.DESTRUCTIVE
    # Many verbs are nouns too, as in "get_commit", so only the first of a clause counts.
    parts = re.split(rf" (?:{_JOINTS}) ", " ".join(named))
    verbs = [next(filter(_risk_of_verb, part.split()), "") for part in parts]
    verbs += [*_NEVER_NOUNS.intersection(named), *_told(text)]
    risks = set(map(_risk_of_form, verbs))
    runs = _LANGUAGES & {*named, *said} or _CODE & {*parameters.split()} or _RUNS & {*verbs}
    overwrites = any(_OVERWRITES.intersection(_forms(verb)) for verb in verbs)
    if runs or overwrites or Risk.DESTRUCTIVE in risks or _GOES_AWAY.search(text):
        return None
    if Risk.WRITE in risks:
        return Risk.WRITE
    tells = opening is Risk.READ
    if verbs[0] in READ_VERBS - RETURNING and (verbs[0] == named[0] or verbs[0] not in _NOUNS):
        reads = tells or not _ARTICLES & {*said[1:2]}  # "Issues a refund" is some other action
    else:
        reads = tells and bool({*named[:1]} & {*said[1:]} or (_NOUNS | READ_NOUNS) & {*named[1:]})
    hands_over = _HANDS_OVER.search(" ".join(named)) or _HANDS_OVER.search(text)
    return Risk.READ if reads and not hands_over else None


def tells_of_an_effect(description: str) -> bool:
    """Whether any part of it, and not only its opening, says more than that it reads."""
    text = description.strip().lower()
    risks = set(map(_risk_of_form, _told(text))) - {Risk.READ, None}
    # "Issues a refund" is some other action.
    acts = opening_risk(text) is None and _ARTICLES & {*split_words(text[:_LONGEST_READ])[1:2]}
    return bool(risks or acts or any(p.search(text) for p in (_ERASES, _GOES_AWAY, _HANDS_OVER)))


def _told(text: str) -> list[str]:
    """The first word of each clause."""
    words = (word for part in _CLAUSE.split(text[:_LONGEST_READ]) for word in split_words(part)[:1])
    return [word for word in words if word not in _TO_THE_CALLER]


def destroys(name: list[str]) -> bool:
    """Inside a name, "del" is Spanish."""
    return not DESTRUCTIVE_VERBS.isdisjoint([*name[:1], *{*name} - {"del"}, *name[-1:]])


def opening_risk(text: str) -> Risk | None:
    """What the first word of a text says that an operation does."""
    word = next(iter(split_words(text[:_LONGEST_READ])), "")
    return Risk.READ if word in RETURNING else _risk_of_form(word)


def _forms(word: str) -> tuple[str, ...]:
    """Also for a verb in the third person: deletes, pushes, borra."""
    return word, word.removesuffix("s"), word.removesuffix("es"), f"{word}r"


def _risk_of_form(word: str) -> Risk | None:
    return next(filter(None, map(_risk_of_verb, _forms(word))), None)


def _risk_of_verb(word: str) -> Risk | None:
    if word in DESTRUCTIVE_VERBS:
        return Risk.DESTRUCTIVE
    if word in WRITE_VERBS or word in _OTHER_EFFECTS:
        return Risk.WRITE
    return Risk.READ if word in READ_VERBS else None
