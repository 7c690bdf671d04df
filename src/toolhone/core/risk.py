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
    reembolsar reembolsa cobrar cobra abonar abona retirar retira comprar vender vende prestar
    presta renovar renueva bloquear bloquea consumir notificar notifica
""")
# A refund "returns the money" and a library "checks out" a book, so these prove no read alone.
_RETURNING = _words("return returns devolver devuelve")
_RECIPIENT = re.compile(r"\b(?:al|a (?:la|su|un|una)|to (?:the|a|an|its|their)|back)\b", re.I)
_ALSO_NOUNS = _words("""
    list query view check count scan search preview estimate download lookup read lista consulta
    muestra
""")
_LIGHT_VERBS = _words("issue process place file initiate emite tramita procesa efectua")
_NEVER_NOUNS = _words("increment decrement upsert dequeue unsubscribe incrementar decrementar")
_PARTICLES = _words("in out off")
_SENTENCE_END = re.compile(r"[.;!]\s+|\n\s*\n")
_LONGEST_READ = 400
# What a report is called.
READ_NOUNS = _words("""
    status info details history log logs diff stats size exists length schema metadata summary
    estado detalles historial resumen
""")
_CONJUNCTIONS = _words("and or then y o e")
_OBJECTS = _words("it them the a an all its their el la los las un una su sus")


def risk_of(spec: ToolSpec) -> RiskClass:
    """The declared class, else one inferred from the name and the description.

    A guess must never lower protection, so a read needs strong evidence and none against it.
    Any other tool counts as a write.
    """
    hints = spec.hints
    if hints.read_only:
        return RiskClass(Risk.READ, inferred=False)
    if hints.destructive is not None:
        if hints.destructive:
            return RiskClass(Risk.DESTRUCTIVE, inferred=False)
        if hints.read_only is False:
            return RiskClass(Risk.WRITE, inferred=False)
    guess = _infer(spec.name, spec.description[:_LONGEST_READ])
    ruled_out = (guess is Risk.READ and hints.read_only is False) or (
        guess is Risk.DESTRUCTIVE and hints.destructive is False
    )
    return RiskClass(Risk.WRITE if ruled_out else guess, inferred=True)


@lru_cache(maxsize=16384)
def _infer(name: str, description: str) -> Risk:
    words = split_words(name)
    if DESTRUCTIVE_VERBS.intersection(words):
        return Risk.DESTRUCTIVE
    texts = _SENTENCE_END.split(description.strip())
    sentences = [split_words(text) for text in texts]
    opening = sentences[0][0] if sentences[0] else ""
    # Many verbs are nouns too ("get_commit"), so the first decides.
    verb = next((word for word in words if _risk_of_verb(word)), None)
    if verb is not None and _risk_of_verb(verb) is not Risk.READ:
        return Risk.WRITE
    if _risk_of_form(opening) is Risk.DESTRUCTIVE:
        return Risk.DESTRUCTIVE
    if _adds_an_effect(words) or any(map(_tells_of_an_effect, sentences)):
        return Risk.WRITE
    if _lists_an_effect(texts[0]) or _carries_out(sentences[0]):
        return Risk.WRITE
    if verb is not None and verb not in _RETURNING:
        return Risk.READ if _is_the_action(verb, words, opening) else Risk.WRITE
    if verb is not None or not words:
        return Risk.WRITE
    if opening in _RETURNING:
        reports = not _RECIPIENT.search(texts[0])
    else:
        reports = _risk_of_form(opening) is Risk.READ and not _PARTICLES & set(sentences[0][1:2])
    # With no verb that we know, the name must be the thing reported, and not some other action.
    is_reported = words[0] in sentences[0][1:] or words[-1] in READ_NOUNS
    return Risk.READ if reports and is_reported else Risk.WRITE


def _is_the_action(verb: str, name: list[str], opening: str) -> bool:
    """Not so in "check_out_book", nor in "share_list", where it is a noun after an unknown verb."""
    at = name.index(verb)
    if verb == "check" and _PARTICLES.intersection(name[at + 1 : at + 2]):
        return False
    if at == 0 or verb not in _ALSO_NOUNS:
        return True
    if not opening:
        return at + 1 < len(name)
    forms = ((word, f"{word}s", f"{word}es", word[:-1], f"{word[:-2]}e") for word in name[:at])
    return not any(opening in each for each in forms)


def _lists_an_effect(sentence: str) -> bool:
    """As in "List, create or close a tab"."""
    first, *others = (split_words(part) for part in sentence.split(","))
    return len(first) == 1 and any(_is_effect(word) for part in others for word in part[:1])


def _carries_out(sentence: list[str]) -> bool:
    """As in "Issues a refund", where the effect is the noun."""
    verb, article = [*sentence, "", ""][:2]
    return article in _OBJECTS and bool(_LIGHT_VERBS & {verb, verb[:-1], verb[:-2]})


def _adds_an_effect(name: list[str]) -> bool:
    joined = bool(_CONJUNCTIONS.intersection(name)) and any(map(_is_effect, name))
    return joined or not _NEVER_NOUNS.isdisjoint(name)


def _tells_of_an_effect(sentence: list[str]) -> bool:
    """Whether it opens with such a verb, or goes on to one: "Gets a job and marks it as taken"."""
    after_joint = (
        word
        for joint, word, following in zip(sentence, sentence[1:], sentence[2:], strict=False)
        if joint in _CONJUNCTIONS and following in _OBJECTS
    )
    clitic = (
        word
        for joint, pronoun, word in zip(sentence, sentence[1:], sentence[2:], strict=False)
        if joint in _CONJUNCTIONS and pronoun in ("lo", "la", "los", "las")
    )
    # "Set limit to 0 for all" tells the caller what to do, and "Sets" what the tool does.
    opening = [word for word in sentence[:1] if word not in ("set", "add", "put", "start")]
    return any(map(_is_effect, (*opening, *after_joint, *clitic)))


def _is_effect(word: str) -> bool:
    return _risk_of_form(word) in (Risk.WRITE, Risk.DESTRUCTIVE)


def _risk_of_form(word: str) -> Risk | None:
    """Also for a verb in the third person: deletes, pushes, borra."""
    forms = (word, word.removesuffix("s"), word.removesuffix("es"), f"{word}r")
    return next(filter(None, map(_risk_of_verb, forms)), None)


def _risk_of_verb(word: str) -> Risk | None:
    if word in DESTRUCTIVE_VERBS:
        return Risk.DESTRUCTIVE
    if word in WRITE_VERBS or word in _OTHER_EFFECTS:
        return Risk.WRITE
    return Risk.READ if word in READ_VERBS else None
