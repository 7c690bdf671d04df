"""Names and describes a plain family from its members' own words, or declines to."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from toolhone.core.names import in_style, split_words, without_accents
from toolhone.core.risk import Risk
from toolhone.families.family import subject_of
from toolhone.families.plain import before_the_axis
from toolhone.families.profile import Profile, stem_of
from toolhone.text.language import Language, language_of
from toolhone.text.vocabulary import AXIS_WORDS, FUNCTION_WORDS, PREPOSITIONS, action_in_prose
from toolhone.text.words import terms

_LONGEST_PART = 6
_UNQUALIFIED = "general"  # the same in both languages

Words = list[str]


@dataclass(frozen=True)
class Wording:
    members: Sequence[Profile]

    @cached_property
    def sought(self) -> tuple[str, ...]:
        """For look-ups by an axis, the words before it."""
        return max(map(before_the_axis, self.members))

    @property
    def several(self) -> bool:
        """Reads with one signature can be asked for in one call."""
        return self.members[0].risk is Risk.READ and not self.sought

    @cached_property
    def values(self) -> list[str]:
        """What is left of each name once the words that all share are gone."""
        shared = set.intersection(*(set(member.words) for member in self.members)) | AXIS_WORDS
        own = ([word for word in member.words if word not in shared] for member in self.members)
        return ["_".join(_trimmed(words)) or (_UNQUALIFIED if self.sought else "") for words in own]

    @cached_property
    def subject(self) -> Words:
        if not (words := subject_of(self.members)):
            return []
        # A parameter may abbreviate what the descriptions spell out: `doc`, "document".
        longer = (t for m in self.members for t in m.topics.values() if t.startswith(words[-1]))
        return [*words[:-1], min(longer, key=len, default=words[-1])]

    @cached_property
    def prose(self) -> Language:
        return language_of(member.spec.description or member.name for member in self.members)

    def name(self, source: str, suffix: bool) -> str:
        """In the members' style, with `source` as its namespace. Empty if none would be plain."""
        first = self.members[0]
        if not (body := self._body()) or not all(self.values):
            return ""
        words = [*first.namespace, *first.area.split(), *body]
        space = [word for word in split_words(source) if word not in words]
        return in_style([*words, *space] if suffix else [*space, *words], first.name)

    def _body(self) -> Words:
        first, subject = self.members[0], self.subject
        if self.sought or not subject:
            return list(self.sought)
        language = language_of(member.name for member in self.members)
        named = all(stem_of(subject[-1]) in member.nouns for member in self.members)
        if len(self.members) == 2:
            own = split_words(self.values[0])
            at = first.words.index(own[0]) if own else 0
            listing = split_words(language.listed(self.values))
            return [*first.words[:at], *listing, *first.words[at + len(own) :]]
        if self.several or named:
            details = language.details
            noun = [details, *subject] if language.head_first else [*subject, details]
        elif first.action in language.prepositions:
            noun = [self._preposition(language), *subject]
        else:
            return []
        return [*noun, first.verb] if first.words[-1] == first.verb else [first.verb, *noun]

    def _preposition(self, language: Language) -> str:
        """Spanish joins it to the article: "al informe"."""
        plain = language.prepositions[self.members[0].action]
        joined = f" {plain}l {self.subject[0]}"
        return f"{plain}l" if any(joined in member.summary for member in self.members) else plain

    @cached_property
    def coordinated(self) -> str:
        """One sentence of all the members', when they differ only in a few words that match their
        names: "Get the status, owner or priority of a ticket."."""
        opening = _opening(self._summaries, len(self.members))
        rests = [words[len(opening) :] for words in self._summaries]
        ending = _opening([words[::-1] for words in rests], len(rests))[::-1]
        parts = [" ".join(words[: len(words) - len(ending)]) for words in rests]
        fits = all(
            0 < len(part.split()) <= _LONGEST_PART
            and not re.search(r"[,;:()]", part)
            and FUNCTION_WORDS.isdisjoint(part.split()[1:])
            and not set(terms(part)).isdisjoint(terms(value))
            for part, value in zip(parts, self.values, strict=True)
        )
        if not (fits and opening and len(opening) + len(ending) > 1):
            return ""
        return " ".join([*opening, self.prose.listed(parts), *ending]) + "."

    @cached_property
    def description(self) -> str:
        """No old name is in it: a small model takes those for tools to call."""
        if not (lead := self.coordinated or self._framed() or self._listed()):
            return ""
        return f"{lead} {self.prose.sentences.several}" if self.several else lead

    def _framed(self) -> str:
        """The sentence that most members share, with the values where they differ."""
        most = len(self.members) // 2 + 1
        opening = _opening(self._summaries, most)
        action = opening and action_in_prose(without_accents(opening[0].lower()))
        if action != self.members[0].action:
            return ""
        listed = self.prose.listed([self._spelt(v) for v in self.values if v != _UNQUALIFIED])
        if self.sought:
            sought = _trimmed(opening[: _first_preposition(opening)])
            if not sought[1:]:  # "un producto" and "productos" share no word
                sought += map(self._spelt, self.sought[1:])
            return " ".join([*sought, self.prose.by, listed]) + "."
        ending = _opening([words[::-1] for words in self._summaries], most)[::-1]
        ending = ending[_first_preposition(ending) :]
        return " ".join([opening[0], listed, *ending]) + "." if len(ending) > 1 else ""

    def _listed(self) -> str:
        if not (self.members[0].risk is Risk.READ and self.subject):
            return ""
        values = ", ".join(map(self._spelt, self.values))
        return self.prose.sentences.reads.format(self._spelt(" ".join(self.subject)), values)

    @cached_property
    def _summaries(self) -> list[Words]:
        return [member.summary.split() for member in self.members]

    def _spelt(self, name: str) -> str:
        """Its words with the accents that the descriptions give them."""
        written = re.findall(r"\w+", " ".join(m.spec.description for m in self.members).lower())
        spellings = {without_accents(word): word for word in written}
        return " ".join(spellings.get(word, word) for word in split_words(name))


def _trimmed(words: Words) -> Words:
    """Without function words at either end."""
    kept = [at for at, word in enumerate(words) if word.lower() not in FUNCTION_WORDS]
    return words[kept[0] : kept[-1] + 1] if kept else []


def _opening(sentences: Sequence[Words], needed: int) -> Words:
    """The most words that at least `needed` of the sentences begin with."""
    shared: Words = []
    while nexts := Counter(words[len(shared)] for words in sentences if words[len(shared) :]):
        word, count = nexts.most_common(1)[0]
        if count < needed:
            break
        sentences = [words for words in sentences if words[len(shared) :][:1] == [word]]
        shared.append(word)
    return shared


def _first_preposition(words: Words) -> int:
    plain = (without_accents(word.lower()) for word in words)
    return next((at for at, word in enumerate(plain) if word in PREPOSITIONS), len(words))
