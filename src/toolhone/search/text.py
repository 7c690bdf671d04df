"""Words as the keyword ranking sees them, in English and Spanish."""

import re
import threading
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

import Stemmer

from toolhone.core import split_words

# Words that flip a meaning (on, off, up, down, all, not) are left out on purpose.
_ENGLISH = """a about am an and are as at be been but by can could did do does for from had has have
how i if in into is it its me my of or our please should so than that the their them then there
these they this those to us was we were what when where which who will with would you your"""
_SPANISH = """al como con cual cuales cuando de del donde el en entre es esa ese eso esta estan
estas este esto estos favor ha hay la las le les lo los me mi mis nos o para pero por puedes que
quien quiero se si sobre su sus te tu tus un una unas uno unos y ya"""
_ENGLISH_WORDS = frozenset(_ENGLISH.split())
_SPANISH_WORDS = frozenset(_SPANISH.split())
_FUNCTION_WORDS = _ENGLISH_WORDS | _SPANISH_WORDS

_WORD = re.compile(r"[^\W_]+")
# Chinese and Japanese have no spaces between words, so each character stands alone.
_IDEOGRAPH = re.compile("([\u3040-\u30ff\u3400-\u9fff])")

_ENGLISH_STEMMER, _SPANISH_STEMMER = Stemmer.Stemmer("english"), Stemmer.Stemmer("spanish")
_SHORTEST_SPANISH_STEM = 4
_stemmers_lock = threading.Lock()  # a stemmer keeps state between calls


def terms(text: str) -> list[str]:
    """The stems of the words that carry meaning, in order. Identifiers are split into words."""
    chunks = _WORD.findall(_IDEOGRAPH.sub(r" \1 ", unicodedata.normalize("NFKC", text)))
    return [term for chunk in chunks for term in _chunk_terms(chunk)]


def looks_english(texts: Iterable[str]) -> bool:
    """False when at least a third of the texts that show a language show another one."""
    leanings = [_english_lead(text) for text in texts]
    foreign = sum(lead < 0 for lead in leanings)
    return not foreign or 2 * foreign < sum(lead > 0 for lead in leanings)


def _english_lead(text: str) -> int:
    words = _WORD.findall(text.casefold())
    english = sum(word in _ENGLISH_WORDS - _SPANISH_WORDS for word in words if word != "a")
    foreign = sum(word in _SPANISH_WORDS - _ENGLISH_WORDS or not word.isascii() for word in words)
    return english - foreign


@lru_cache(maxsize=65_536)
def _chunk_terms(chunk: str) -> tuple[str, ...]:
    return tuple(_stem(word) for word in split_words(chunk) if word not in _FUNCTION_WORDS)


def _stem(word: str) -> str:
    """Both stemmers in turn: a name or a short request rarely shows which language it is in."""
    with _stemmers_lock:
        english: str = _ENGLISH_STEMMER.stemWord(word)
        spanish: str = _SPANISH_STEMMER.stemWord(english)
    # A shorter stem would join unrelated English words, such as "timer" and "time".
    return spanish if len(spanish) >= _SHORTEST_SPANISH_STEM else english
