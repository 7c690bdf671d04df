"""Words as the ranking sees them, in English and Spanish."""

import re
import threading
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise

import Stemmer

from toolhone.core.names import split_words


def _vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Words that flip a meaning (on, off, up, down, all, not) are left out on purpose.
_ENGLISH = _vocabulary("""
    a about am an and are as at be been but by can could did do does for from had has have how i
    if in into is it its me my of or our please should so than that the their them then there
    these they this those to us was we were what when where which who will with would you your
""")
_SPANISH = _vocabulary("""
    al como con cual cuales cuando de del donde el en entre es esa ese eso esta estan estas este
    esto estos ha hay la las le les lo los mi mis nos o para pero por que quien se si sobre su sus
    te tu tus un una unas uno unos y ya
""")
_OTHER_LANGUAGES = _vocabulary("che das der des di du ein eine het ich il ist und um uma une pour")
_FUNCTION_WORDS = _ENGLISH | _SPANISH
_FOREIGN_WORDS = _SPANISH | _OTHER_LANGUAGES
# How people wrap a request, which says nothing of the tool that it needs.
_PADDING = _vocabulary("""
    hi hello hey thanks thank kindly help assist assistance need want like looking look trying
    wondering possible provide give tell know specific specifically detailed comprehensive
    relevant various any some such including also really currently just more most very able way
    other regarding certain particular ensure using sure m s t d ve ll re
    hola gracias favor puedes podrias quiero quisiera necesito gustaria ayudame dime saber muy
    tambien algun alguna algo
""")

EVERYDAY_WORDS = (
    _FUNCTION_WORDS
    | _PADDING
    | _vocabulary("""
    yes no not ok okay don doesn didn isn won cannot all on off up down out over under again now
    today tomorrow yesterday last next first second third new old open closed much many long why
    here still yet already before after until since without each every one two three go get got
    make take see show find check send change cancel add remove work cost pay left right wrong
    sorry done anything something else time day week month year hour morning afternoon evening
    vale bien nada todo otro otra mas menos aqui ahora hoy ayer manana tarde noche hora dia semana
    mes ano ultimo proximo primero segundo tercero nuevo cuanto sin hasta desde antes despues solo
    soy eres son estoy era fue tengo tiene he han puedo puede hacer hecho ver mira dame pedir yo
    cambiar cancelar enviar buscar pagar abre cierra cuesta entrar entro buenas buenos usted
""")
)
"""These say nothing of whoever says them."""

_MINE = _vocabulary("my mi mis")
_ABBREVIATED = {
    "PR": "pull request",
    "MR": "merge request",
    "CI": "CI status checks",
    "DB": "database",
    "DM": "direct message",
}
_ABBREVIATION = re.compile(rf"\b({'|'.join(_ABBREVIATED)})s?\b(?![-_])")

_CHUNK = re.compile(r"[^\W_]+")
# Chinese and Japanese have no spaces between words, so each character stands alone.
_IDEOGRAPH = re.compile("([\u3040-\u30ff\u3400-\u9fff])")
_OPAQUE_ID = re.compile(r"\b(?=[a-f-]*\d)[0-9a-f][0-9a-f-]{6,}\b", re.IGNORECASE)
_URL = re.compile(r"\b[a-z]{2,10}://(?:[^\s/@]*@)?(?:www\.)?([\w.-]*)\S*")
_PATH = re.compile(r"(?<![\w/\\])(?:~|\.\.?|[A-Za-z]:)?[/\\][\w.@][\w.@/\\-]*")
# Such as D3, PROJ-12, #45, 80213 or "id 7", but no year, "2nd" or "top-10".
_STATED_ID = re.compile(
    r"#\w*\d|\b[A-Za-z]+_?\d|\b[A-Z]+-\d|\b\d+[A-Za-z]+\d|\b(?!(?:19|20)\d\d\b)\d{3,}\b"
    r"|(?i:\bids?\b)[^\d.?]{0,12}\d"
)
_QUOTATION = re.compile(r"""(?<!\w)["'“‘«`]\w""")
_QUOTED = re.compile(r"""(?<!\w)["'“‘«`][^"'”’»`\n]*["'”’»`]""")
_LAST_LATIN = "\u024f"
_CAPITALISED = re.compile(r"(?<=[\w,;:] )[A-ZÁÉÍÓÚÑ][a-záéíóúüñ]")
_EXTENSION = re.compile(r"\.(\w+)\.*$")

_ENGLISH_STEMMER, _SPANISH_STEMMER = Stemmer.Stemmer("english"), Stemmer.Stemmer("spanish")
_SHORTEST_SPANISH_STEM = 4
_stemming = threading.Lock()  # a stemmer keeps state between calls


def terms(text: str) -> list[str]:
    """The stems of the words that carry meaning, in order. Identifiers are split into words."""
    return [stem(word) for word in _words(text)]


def personal_terms(text: str) -> list[str]:
    """Such as "my tickets" and a closing "get me". Alone, those small words are only padding."""
    words = [word for chunk in _CHUNK.findall(text) for word in split_words(chunk)]
    owned = [f"my {stem(word)}" for before, word in pairwise(words) if before in _MINE]
    return [*owned, *([f"{stem(words[-2])} me"] if words[1:] and words[-1] == "me" else [])]


def spelt_out(request: str) -> str:
    """With each abbreviation that tools' descriptions write in full."""
    return _ABBREVIATION.sub(lambda found: _ABBREVIATED[found[1]], request)


def without_addresses(request: str) -> str:
    """The request with each path and URL reduced to its kind: their words are only arguments."""

    def kind(path: re.Match[str]) -> str:
        extension = _EXTENSION.search(path[0])
        return f"{extension[1]} file" if extension else "path"

    return _PATH.sub(kind, _URL.sub(r"\1 URL", request))


def states_an_id(request: str) -> bool:
    return bool(_STATED_ID.search(request) or _OPAQUE_ID.search(request))


def names_something(request: str) -> bool:
    """Whether it has a quotation or a proper name."""
    return bool(_QUOTATION.search(request) or _CAPITALISED.search(request))


def key_words(request: str) -> list[str]:
    """A request's words less its padding, numbers and ids, unless nothing would be left."""
    words = _words(_OPAQUE_ID.sub(" ", request))
    return [word for word in words if word not in _PADDING and not word.isdigit()] or words


@lru_cache(maxsize=65_536)
def stem(word: str) -> str:
    """Both stemmers in turn: a name or a short request rarely shows which language it is in."""
    with _stemming:
        english: str = _ENGLISH_STEMMER.stemWord(word)
        spanish: str = _SPANISH_STEMMER.stemWord(english)
    # A shorter stem would join unrelated English words, such as "timer" and "time".
    return spanish if len(spanish) >= _SHORTEST_SPANISH_STEM else english


def looks_english(texts: Iterable[str]) -> bool:
    """False when at least a third of the texts that show a language show another one."""
    leads = [_english_lead(text) for text in texts]
    foreign = sum(lead < 0 for lead in leads)
    return not foreign or 2 * foreign < sum(lead > 0 for lead in leads)


def without_quotations(request: str) -> str:
    return _QUOTED.sub(" ", request)


def is_foreign(request: str) -> bool:
    """Whether one request is plainly not English. A name or a quotation in it does not count."""
    text = without_quotations(request)
    words = [word.lower() for word in text.split() if word.isalpha() and len(word) > 1]
    foreign = sum(word in _FOREIGN_WORDS for word in text.split() if len(word) > 1)
    foreign += "¿" in text or "¡" in text
    letters = [letter for letter in text if letter.isalpha()]
    if 2 * sum(letter > _LAST_LATIN for letter in letters) > len(letters):
        return True
    return foreign > sum(word in _ENGLISH for word in words if word != "me")


def _english_lead(text: str) -> int:
    words = [word for word in _CHUNK.findall(text) if len(word) > 1]
    english = sum(word.lower() in _ENGLISH for word in words if word != "me")
    # Capitals mark names, such as Los Angeles or Zürich.
    common = (word for word in words if not word[0].isupper())
    return english - sum(word in _FOREIGN_WORDS or not word.isascii() for word in common)


def _words(text: str) -> list[str]:
    chunks = _CHUNK.findall(_IDEOGRAPH.sub(r" \1 ", unicodedata.normalize("NFKC", text)))
    return [word for chunk in chunks for word in _words_of_chunk(chunk)]


@lru_cache(maxsize=65_536)
def _words_of_chunk(chunk: str) -> tuple[str, ...]:
    return tuple(word for word in split_words(chunk) if word not in _FUNCTION_WORDS)
