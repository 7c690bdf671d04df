"""The few words that toolhone adds to a catalog or a request, in its own language."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from toolhone.core.names import split_words
from toolhone.text.vocabulary import action_of


@dataclass(frozen=True)
class Sentences:
    """All that is said of a tool beyond what people wrote. A slot takes a name or a quotation."""

    reads: str
    runs: str
    several: str
    not_for: str
    quoted: str
    only_for: str
    in_one_call: str
    how_many: str


@dataclass(frozen=True)
class Labels:
    """What frames the precedents that stand before a request."""

    solved: str
    request: str
    no_tool: str
    more_tools: str


@dataclass(frozen=True)
class Language:
    name: str
    either: str
    both: str
    by: str
    details: str
    query: str
    prepositions: Mapping[str, str]
    """What joins an action to the thing that holds its objects: "add to"."""
    selectors: tuple[str, ...]
    """Names for the selector, best first."""
    head_first: bool
    """Whether a noun comes before what qualifies it: "datos documento", but "document details"."""
    sentences: Sentences
    labels: Labels

    def quote(self, text: str) -> str:
        return self.sentences.quoted.format(" ".join(text.split()))

    def listed(self, items: Sequence[str]) -> str:
        """Such as "a, b or c"."""
        *most, last = items
        either = "u" if self.either == "o" and last.startswith(("o", "ho")) else self.either
        return f"{', '.join(most)} {either} {last}" if most else last


ENGLISH = Language(
    name="English",
    either="or",
    both="and",
    by="by",
    details="details",
    query="query",
    prepositions={"add": "to", "send": "to", "set": "in", "update": "in", "create": "in"},
    selectors=("action", "operation", "variant"),
    head_first=False,
    sentences=Sentences(
        reads="Reads {} data: {}.",
        runs="Runs one of these operations: {values}.",
        several="One call can ask for more than one.",
        not_for="Do not use it in place of {}.",
        quoted='"{}"',
        only_for="For {}: {}",
        in_one_call="Runs these steps in one call and returns each result. Use it in their place.",
        how_many="How many results to return, at most.",
    ),
    labels=Labels(
        "Similar requests, already solved:", "Request:", "no tool", "More tools, to run with {}:"
    ),
)
SPANISH = Language(
    name="Spanish",
    either="o",
    both="y",
    by="por",
    details="datos",
    query="consulta",
    prepositions={"add": "a", "send": "a", "set": "en", "update": "en", "create": "en"},
    selectors=("accion", "operacion", "variante"),
    head_first=True,
    sentences=Sentences(
        reads="Consulta datos de {}: {}.",
        runs="Ejecuta una de estas operaciones: {values}.",
        several="Una llamada puede pedir más de uno.",
        not_for="No la uses en lugar de {}.",
        quoted="«{}»",
        only_for="Para {}: {}",
        in_one_call="Hace estos pasos en una llamada y devuelve cada resultado. Úsala en su lugar.",
        how_many="Cuántos resultados devolver, como máximo.",
    ),
    labels=Labels(
        "Peticiones parecidas, ya resueltas:",
        "Petición:",
        "ninguna herramienta",
        "Más herramientas, para usar con {}:",
    ),
)

_ENGLISH_SIGNS = frozenset("the of to for from in with by and an get list is it this".split())
_SPANISH_SIGNS = frozenset("el los las del un una por para con segun y al de la en su que".split())
# Spanish verbs that their ending does not give away, and English ones that it would.
_SPANISH_VERBS = frozenset("lee abre devuelve obtiene obten escribe anade dame".split())
_ENGLISH_VERBS = frozenset("clear hover register transfer trigger".split())
_SPANISH_LETTERS = frozenset("áíóúñ¿¡")


def language_of(texts: Iterable[str], otherwise: Language = ENGLISH) -> Language:
    """The one that these names or sentences look like, if they give any sign."""
    lead = 0
    for text in texts:
        lead += not _SPANISH_LETTERS.isdisjoint(text)
        for word in split_words(text):
            lead += (word in _SPANISH_SIGNS or _is_spanish_verb(word)) - (word in _ENGLISH_SIGNS)
    return SPANISH if lead > 0 else ENGLISH if lead < 0 else otherwise


def _is_spanish_verb(word: str) -> bool:
    if word.endswith(("ar", "er", "ir")):
        return word not in _ENGLISH_VERBS and action_of(word) is not None
    return word in _SPANISH_VERBS or (word.endswith("a") and action_of(f"{word}r") is not None)
