"""Which words of a log may be shown to other people. One that is not known to be safe is not."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cachetools import LRUCache

from toolhone.core import Catalog
from toolhone.core.jsontext import to_json
from toolhone.learn.tally import Tally
from toolhone.text.words import key_words, stem
from toolhone.usage.masking import PLACEHOLDER, WORD, LogMasker, folded
from toolhone.usage.transcript import Transcript, is_search, query_of

UNKNOWN = "<word>"

_WORDS_KEPT = 20_000
_CALLS_READ, _CHARACTERS_READ, _MOST_MARKS = 50, 2_000, 100
# A person may paste one request again and again, with other values.
_WORTH_OF_A_REPEAT = 0.25
_TOKEN = re.compile(rf"{PLACEHOLDER.pattern}|{WORD.pattern}")
_UNKNOWN_IN_A_ROW = re.compile(rf"{UNKNOWN}(?:[ ./-]{UNKNOWN})+")
_SHORT_VALUE = re.compile(r'"([^\s"]{1,60}(?: [^\s"]{1,30}){0,3})"(?=\s*[,}\]])')
_IDENTIFIER = re.compile(r"[\w.+-]*[\d@][\w.@+-]*")


class _Voice(NamedTuple):
    """`marks` are hashes of the values of a conversation, which tell its user from another."""

    marks: frozenset[int]
    wording: int


class Vocabulary:
    """Hears every conversation, and then knows the words that several people said.

    A log seldom says who spoke, so two conversations count as two people only if each has values
    of its own and they share none.
    """

    def __init__(self, catalog: Catalog, people: int) -> None:
        self.masked = LogMasker(catalog)
        self._people = people
        self._voices: LRUCache[str, list[_Voice]] = LRUCache(_WORDS_KEPT)
        self._shared: LRUCache[str, bool] = LRUCache(_WORDS_KEPT)
        self._data: Tally[str] = Tally(2 * _WORDS_KEPT)

    def hear(self, transcript: Transcript) -> None:
        calls = transcript.calls[:_CALLS_READ]
        given = [(call.name, call.arguments or {}) for call in calls if not is_search(call)]
        arguments = [to_json(each)[:_CHARACTERS_READ] for _, each in given]
        results = [(call.result or "")[:_CHARACTERS_READ] for call in calls if not is_search(call)]
        for word in self._doubtful(" ".join(_SHORT_VALUE.findall(" ".join(arguments + results)))):
            if word.isalpha():
                self._data.add(word)
        said = [(each.request or "", each.answers) for each in transcript.exchanges]
        said += [(query_of(call), "") for call in calls if is_search(call)]
        values = {each for text in arguments for each in _IDENTIFIER.findall(folded(text))}
        values = {each for each in values if len(each) > 2}
        kept = []
        for text, after in said:
            kept.append(self.masked(text := text[:_CHARACTERS_READ], given, after))
            values |= set(self._doubtful(text)).difference(self._doubtful(kept[-1]))
        marks = frozenset(sorted(map(hash, values))[:_MOST_MARKS])
        for text in kept if marks else ():
            voice = _Voice(marks, hash(frozenset(key_words(PLACEHOLDER.sub(" ", text)))))
            for word in self._doubtful(text):
                self._count(word, voice)

    def _count(self, word: str, voice: _Voice) -> None:
        if self._shared.get(word) or not word.isalpha():
            return
        voices = self._voices.setdefault(word, [])
        if all(voice.marks.isdisjoint(each.marks) for each in voices):
            voices.append(voice)
            wordings = len({each.wording for each in voices})
            if wordings + _WORTH_OF_A_REPEAT * (len(voices) - wordings) >= self._people:
                self._shared[word] = True
                del self._voices[word]

    def _doubtful(self, text: str) -> Iterator[str]:
        words = dict.fromkeys(WORD.findall(PLACEHOLDER.sub(" ", folded(text))))
        return (stem(word) for word in words if not self.masked.is_harmless(word))

    def public(self, text: str) -> str:
        """A masked text, with a placeholder for each word that may be someone's own."""
        if self._people == 1:
            return text
        return _UNKNOWN_IN_A_ROW.sub(UNKNOWN, _TOKEN.sub(self._shown, text))

    def _shown(self, found: re.Match[str]) -> str:
        # What a tool holds as a value is one, however many people have it.
        words = self._doubtful(found[0])
        is_safe = all(word in self._shared and word not in self._data.counts for word in words)
        return found[0] if is_safe else UNKNOWN
