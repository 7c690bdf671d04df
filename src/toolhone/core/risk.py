"""Sorts operations into reads, writes and destructive ones."""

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
# A name without a verb that ends in one of these reports something.
_READ_NOUNS = _words("""
    status info details history log logs diff stats size exists length schema metadata summary
    estado detalles historial resumen
""")
_CONJUNCTIONS = _words("and or then y o e")


def risk_of(spec: ToolSpec) -> RiskClass:
    """The declared class, else one inferred from the name and the description's first word.

    A tool that gives no clue counts as a write.
    """
    hints = spec.hints
    if hints.read_only:
        return RiskClass(Risk.READ, inferred=False)
    if hints.destructive is not None:
        if hints.destructive:
            return RiskClass(Risk.DESTRUCTIVE, inferred=False)
        if hints.read_only is False:
            return RiskClass(Risk.WRITE, inferred=False)
    guess = _infer(spec.name, spec.description[:40])
    ruled_out = (guess is Risk.READ and hints.read_only is False) or (
        guess is Risk.DESTRUCTIVE and hints.destructive is False
    )
    return RiskClass(Risk.WRITE if ruled_out else guess, inferred=True)


@lru_cache(maxsize=16384)
def _infer(name: str, opening: str) -> Risk:
    words = split_words(name)
    if DESTRUCTIVE_VERBS.intersection(words):
        return Risk.DESTRUCTIVE
    if _CONJUNCTIONS.intersection(words) and WRITE_VERBS.intersection(words):
        return Risk.WRITE
    # Many verbs are nouns too ("get_commit"), so the first decides.
    for word in words:
        if risk := _risk_of_verb(word):
            return risk
    for word in split_words(opening)[:1]:
        if risk := _risk_of_verb(word) or _risk_of_verb(word.removesuffix("s")):
            return risk
        if word in ("return", "returns"):
            return Risk.READ
    return Risk.READ if words and words[-1] in _READ_NOUNS else Risk.WRITE


def _risk_of_verb(word: str) -> Risk | None:
    if word in DESTRUCTIVE_VERBS:
        return Risk.DESTRUCTIVE
    if word in WRITE_VERBS:
        return Risk.WRITE
    return Risk.READ if word in READ_VERBS else None
