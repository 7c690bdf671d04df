"""The facts about a family from which its merged tool is named and described."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from toolhone.core.risk import Risk
from toolhone.families.family import on_axes, shared_action, subject_of
from toolhone.families.profile import Profile, stem_of
from toolhone.text.language import Language, language_of
from toolhone.text.vocabulary import FUNCTION_WORDS


class Subject(NamedTuple):
    """What a family acts on.

    Attributes:
        words: Empty when the members share none.
        named: Whether every member's name has it. If not, it is where their objects are.
    """

    words: tuple[str, ...] = ()
    named: bool = False


@dataclass(frozen=True)
class Draft:
    members: Sequence[Profile]
    several: bool
    """Whether one call may run several members."""

    @cached_property
    def action(self) -> str:
        """What all do. Among reads, what three in four do is near enough."""
        action, count = Counter(member.action for member in self.members).most_common(1)[0]
        most = self.members[0].risk is Risk.READ and 4 * count >= 3 * len(self.members)
        return action if most else shared_action(self.members)

    @cached_property
    def verb(self) -> str:
        """How most names write the action, if any does."""
        written = Counter(m.verb for m in self.members if m.verb and m.action == self.action)
        return written.most_common(1)[0][0] if self.action and written else ""

    @cached_property
    def on_axes(self) -> bool:
        return bool(self.action) and on_axes(self.members)

    @cached_property
    def subject(self) -> Subject:
        if not (words := subject_of(self.members)):
            return Subject()
        if all(stem_of(words[-1]) in member.nouns for member in self.members):
            return Subject((*self._modifier(words[0]), *words), named=True)
        # A parameter may abbreviate what the descriptions spell out: `repo`, "repository".
        longer = (t for m in self.members for t in m.topics.values() if t.startswith(words[-1]))
        return Subject((*words[:-1], min(longer, key=len, default=words[-1])))

    def _modifier(self, noun: str) -> list[str]:
        """The word that stands before it in every name, though vague alone: "data source"."""
        before = (
            {word for word, after in pairwise(member.words) if stem_of(after) == stem_of(noun)}
            - {member.verb}
            for member in self.members
        )
        return sorted(set.intersection(*before) - FUNCTION_WORDS)[:1]

    @cached_property
    def naming(self) -> Language:
        """The language of the names, which need not be that of the descriptions."""
        return language_of(member.name for member in self.members)

    @cached_property
    def prose(self) -> Language:
        return language_of(member.spec.description or member.name for member in self.members)
