"""Says what a merged tool does and when to use it, from its members' sentences and names."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from toolhone.core.names import split_words, without_accents
from toolhone.curate.draft import Draft
from toolhone.families.family import shared_keys
from toolhone.families.profile import is_vague, stem_of
from toolhone.text.vocabulary import (
    ARTICLES,
    FUNCTION_WORDS,
    KEY_WORDS,
    PREPOSITIONS,
    action_in_prose,
    action_of,
)
from toolhone.text.words import terms

_LONGEST_PART = 6
_EXAMPLE_LENGTHS = range(20, 90)

Words = list[str]


class Spelling:
    """Gives the words of a name the accents that people wrote them with."""

    def __init__(self, texts: Iterable[str]) -> None:
        written = Counter(re.findall(r"\w+", " ".join(texts).lower()))
        self._words = {without_accents(word): word for word, _ in reversed(written.most_common())}

    def __call__(self, name: str) -> str:
        return " ".join(self._words.get(word, word) for word in split_words(name))


def description_for(
    draft: Draft, values: Sequence[str], examples: Mapping[str, Sequence[str]], spelling: Spelling
) -> str:
    """No old name or signature is in it: a small model takes those for tools to call."""
    own = [request for member in draft.members for request in examples.get(member.name, ())]
    lead = (
        _coordinated(draft, values)
        or _framed(draft, values, spelling)
        or _listed(draft, values, spelling)
    )
    several = [draft.prose.sentences.several] if draft.several else []
    return " ".join([lead[0].upper() + lead[1:], *several, _when(draft, own)])


def _coordinated(draft: Draft, values: Sequence[str]) -> str:
    """One sentence of all the members', when they differ only in a few words that match their
    names: "Get the status, owner or priority of a ticket."."""
    sentences = [member.summary.split() for member in draft.members]
    opening = _opening(sentences, len(sentences))
    rests = [words[len(opening) :] for words in sentences]
    ending = _opening([words[::-1] for words in rests], len(rests))[::-1]
    parts = [" ".join(words[: len(words) - len(ending)]) for words in rests]
    fits = all(
        0 < len(part.split()) <= _LONGEST_PART
        and not re.search(r"[,;:()]", part)
        and FUNCTION_WORDS.isdisjoint(part.split()[1:])
        and not set(terms(part)).isdisjoint(terms(value))
        for part, value in zip(parts, values, strict=True)
    )
    if not fits or len(opening) + len(ending) < 2 or len(set(parts)) < len(parts):
        return ""
    if not opening:
        if any(" " in part for part in parts):  # the ending may then belong to only one of them
            return ""
        parts = [part.lower() for part in parts]
    return " ".join([*opening, draft.prose.listed(parts), *ending]) + "."


def _framed(draft: Draft, values: Sequence[str], spelling: Spelling) -> str:
    """The sentence that most members share, with the values where they differ."""
    sentences = [member.summary.split() for member in draft.members]
    most = len(sentences) // 2 + 1
    opening = _opening(sentences, most)
    if not opening or action_in_prose(without_accents(opening[0].lower())) != draft.action:
        return ""
    if draft.on_axes:
        axes = [spelling(v) for v, m in zip(values, draft.members, strict=True) if m.nouns]
        sought = _before_a_preposition(opening)
        return " ".join([*sought, draft.prose.by, draft.prose.listed(axes)]) + "."
    ending = _opening([words[::-1] for words in sentences], most)[::-1]
    ending = ending[len(_before_a_preposition(ending, whole=True)) :]
    where = {stem_of(word) for word in ending}
    are_objects = all(member.verb for member in draft.members) and not any(
        action_of(word) or stem_of(word) in where for value in values for word in split_words(value)
    )
    if len(ending) < 2 or not are_objects:
        return ""
    return " ".join([opening[0], draft.prose.listed(list(map(spelling, values))), *ending]) + "."


def _listed(draft: Draft, values: Sequence[str], spelling: Spelling) -> str:
    """A sentence that is sound whatever the names are."""
    words = draft.prose.sentences
    subject = spelling(" ".join(draft.subject.words)) if draft.naming is draft.prose else ""
    has_verbs = any(action_of(word) for value in values for word in split_words(value))
    if subject and draft.action in ("get", "read") and not has_verbs:
        return words.reads.format(subject=subject, values=", ".join(map(spelling, values)))
    wholes = [" ".join(member.words) for member in draft.members]
    names = ", ".join(map(spelling, values if subject and not draft.action else wholes))
    return (words.runs_on if subject else words.runs).format(subject=subject, values=names)


def _when(draft: Draft, requests: Sequence[str]) -> str:
    language = draft.prose
    if fitting := [request for request in requests if len(request) in _EXAMPLE_LENGTHS]:
        return language.sentences.for_requests.format(language.quote(min(fitting, key=len)))
    ids = [key for key in shared_keys(draft.members) if KEY_WORDS.intersection(split_words(key))]
    subject = _as_written(draft)
    # An id that most of the source takes sets no tool apart.
    if ids and not (subject and draft.members[0].context.issuperset(ids)):
        return language.sentences.for_keys.format(f" {language.both} ".join(f"`{k}`" for k in ids))
    return (
        language.sentences.for_subject.format(subject) if subject else language.sentences.for_values
    )


def _as_written(draft: Draft) -> str:
    """The subject with the article that the members give it most often: "a Redis hash"."""
    if not draft.subject.words:
        return ""

    def holds_for_all(word: str) -> bool:
        everywhere = all(word in member.summary for member in draft.members)
        return (
            word[0].isupper() or word in draft.subject.words or (everywhere and not is_vague(word))
        )

    found = Counter[str]()
    for member in draft.members:
        words = re.findall(r"\w+", re.sub(r"\b(?:al|del)\b", "el", member.summary))
        for end, word in enumerate(words):
            if stem_of(word) == stem_of(draft.subject.words[-1]):
                near = words[max(0, end - len(draft.subject.words) - 1) : end + 1]
                links = [place for place, each in enumerate(near) if each in FUNCTION_WORDS]
                phrase = near[links[-1] :] if links else near
                if phrase[0] in ARTICLES and all(holds_for_all(each) for each in phrase[1:-1]):
                    found[" ".join(phrase)] += 1
    return min(found, key=lambda phrase: (-found[phrase], len(phrase)), default="")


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


def _before_a_preposition(words: Words, *, whole: bool = False) -> Words:
    """Unless `whole`, it also ends on a word that can end a phrase."""
    plain = (without_accents(word.lower()) for word in words)
    places = (place for place, word in enumerate(plain) if word in PREPOSITIONS)
    kept = words[: next(places, len(words))]
    while not whole and kept and kept[-1].lower() in FUNCTION_WORDS:
        kept = kept[:-1]
    return kept
