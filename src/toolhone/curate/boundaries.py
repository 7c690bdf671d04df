"""Rung 2, second half: a sentence that sends a model to the neighbour it may have meant."""

import re

from toolhone.core import ToolSpec, split_words
from toolhone.families.profile import stem_of, summary_of
from toolhone.text.language import ENGLISH, language_of
from toolhone.text.vocabulary import FUNCTION_WORDS, VAGUE_WORDS, action_of

_LONGEST_PURPOSE = 80
DEPRECATED = re.compile(r"\b(?:deprecated|obsolete|obsolet[oa]|en desuso)\b", re.I)


def boundary_clause(spec: ToolSpec, neighbour: ToolSpec) -> str | None:
    """When to use `neighbour` instead of `spec`, in the neighbour's own words.

    None when the description says so already, or when nothing tells the two apart.
    """
    if mentions(spec.description, neighbour.name) or DEPRECATED.search(neighbour.description):
        return None
    purpose = summary_of(neighbour.description)
    language = language_of([spec.description or spec.name])
    own = {stem_of(word) for word in split_words(f"{spec.name} {summary_of(spec.description)}")}
    distinct = [
        word
        for word in split_words(neighbour.name)
        if stem_of(word) not in own and word not in FUNCTION_WORDS | VAGUE_WORDS
    ]
    written = {stem_of(word): word for word in re.findall(r"\w+", purpose)}
    nouns = [written.get(stem_of(word), "") for word in distinct if not action_of(word)]
    if nouns and all(nouns) and len(nouns) == len(distinct):
        return language.boundary.format(" ".join(nouns), neighbour.name)
    verb, _, rest = purpose.partition(" ")
    plain = next((v for v in (verb.lower(), verb.lower()[:-1]) if action_of(v)), None)
    if language is ENGLISH and plain and written.keys() - own and len(rest) <= _LONGEST_PURPOSE:
        return f"To {plain} {rest}, use {neighbour.name}."
    return None


def with_clause(description: str, clause: str) -> str:
    stop = "" if not description or description.rstrip()[-1:] in ".!?" else "."
    return f"{description.rstrip()}{stop} {clause}".strip()


def mentions(text: str, name: str) -> bool:
    return re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text) is not None
