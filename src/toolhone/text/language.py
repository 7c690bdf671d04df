"""The few words that curation adds to a catalog, in the catalog's own language."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from toolhone.core import Risk, split_words
from toolhone.text.vocabulary import action_of


@dataclass(frozen=True)
class Language:
    either: str
    by: str
    details: str
    query: str
    verbs: Mapping[Risk, str]
    """A verb wide enough for any mix of actions of one class."""
    prepositions: Mapping[str, str]
    """What joins an action to the thing that holds its objects: "delete from", "add to"."""
    selectors: Mapping[str, tuple[str, ...]]
    """Names for the selector, best first."""
    details_of: str
    operations_on: str
    several: str
    boundary: str

    def listed(self, items: Sequence[str]) -> str:
        """Such as "a, b or c"."""
        *most, last = items
        either = "u" if self.either == "o" and last.startswith(("o", "ho")) else self.either
        return f"{', '.join(most)} {either} {last}" if most else last


ENGLISH = Language(
    either="or",
    by="by",
    details="details",
    query="query",
    verbs={Risk.READ: "read", Risk.WRITE: "manage", Risk.DESTRUCTIVE: "modify"},
    prepositions={
        "add": "to",
        "send": "to",
        "delete": "from",
        "read": "from",
        "get": "from",
        "": "in",
    },
    selectors={
        "fields": ("fields", "parts", "sections"),
        "axis": ("by", "search_by"),
        "kind": ("kind", "variant"),
        "action": ("action", "operation"),
    },
    details_of="details of",
    operations_on="Act on {}",
    several="Ask for several at once.",
    boundary="For {}, use {}.",
)
SPANISH = Language(
    either="o",
    by="por",
    details="datos",
    query="consulta",
    verbs={Risk.READ: "consultar", Risk.WRITE: "gestionar", Risk.DESTRUCTIVE: "modificar"},
    prepositions={"add": "a", "send": "a", "delete": "de", "read": "de", "get": "de", "": "en"},
    selectors={
        "fields": ("campos", "partes", "secciones"),
        "axis": ("por", "criterio"),
        "kind": ("tipo", "variante"),
        "action": ("accion", "operacion"),
    },
    details_of="datos de",
    operations_on="Actúa sobre {}",
    several="Admite varios a la vez.",
    boundary="Para {}, usa {}.",
)

_ENGLISH_SIGNS = frozenset("the of to for from in with by and an get list".split())
_SPANISH_SIGNS = frozenset("el los las del un una por para con segun y al de la en".split())


def language_of(texts: Iterable[str]) -> Language:
    """Spanish if these names or sentences look it, else English."""
    lead = 0
    for text in texts:
        for word in split_words(text):
            infinitive = word.endswith(("ar", "er", "ir")) and word not in _ENGLISH_VERBS
            spanish = word in _SPANISH_SIGNS or (infinitive and action_of(word) is not None)
            lead += spanish - (word in _ENGLISH_SIGNS)
    return SPANISH if lead > 0 else ENGLISH


_ENGLISH_VERBS = frozenset(("clear", "hover", "register", "transfer", "trigger"))
