"""The facts about a family from which its merged tool is named and described."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from toolhone.core import Risk
from toolhone.curate.language import Language, language_of
from toolhone.curate.subject import Subject, subject_in, with_accents
from toolhone.families.bonds import on_axes, shared_action
from toolhone.families.profile import Profile
from toolhone.families.vocabulary import action_in_prose


@dataclass(frozen=True)
class Draft:
    members: Sequence[Profile]
    several: bool
    """Whether one call may run several members."""

    @cached_property
    def action(self) -> str:
        return shared_action(self.members)

    @cached_property
    def on_axes(self) -> bool:
        return bool(self.action) and on_axes(self.members)

    @cached_property
    def subject(self) -> Subject:
        return subject_in(self.members)

    @cached_property
    def naming(self) -> Language:
        """The language of the names, which need not be that of the descriptions."""
        return language_of(member.name for member in self.members)

    @cached_property
    def prose(self) -> Language:
        return language_of(member.summary or member.name for member in self.members)

    def preposition(self, language: Language) -> str:
        """What joins the action to the subject: the members' own word, if they agree on one."""
        if self.subject.preposition and language is self.prose:
            return self.subject.preposition
        return language.prepositions.get(self.action, language.prepositions[""])

    def descriptions(self, values: Sequence[str]) -> list[str]:
        """A plain sentence that lists the values, then a shorter one that does not.

        Neither holds a signature or an old name, which small models take for tools to call.
        """
        spelt = [" ".join(with_accents(w, self.members) for w in v.split("_")) for v in values]
        joint = f" {self.prose.by} " if self.on_axes else ": "
        opening, ending = self._opening(), f" {self.prose.several}" if self.several else ""
        listed = self.prose.listed(spelt)
        full = f"{opening}{joint}{listed}" if opening else listed
        texts = [f"{full}.{ending}", *([f"{opening}."] if " " in opening else [])]
        return [text[0].upper() + text[1:] for text in texts]

    def _opening(self) -> str:
        subject = self.subject
        thing = f"{subject.article} {subject.noun}".strip()
        if not self.action:
            if not thing:
                return ""
            reads = self.members[0].risk is Risk.READ
            verb = self.prose.verbs[Risk.READ]
            return f"{verb} {thing}" if reads else self.prose.operations_on.format(thing)
        if not thing or subject.named:
            return f"{self._verb()} {thing}".strip()
        reading = self.action in ("get", "read") and not subject.preposition
        return f"{self._verb()} {'' if reading else self.preposition(self.prose) + ' '}{thing}"

    def _verb(self) -> str:
        """The verb that most of the descriptions open with, else that of the names."""
        openings = (member.summary.partition(" ")[0] for member in self.members)
        verbs = [word for word in openings if action_in_prose(word.lower()) == self.action]
        verbs = verbs or [member.verb for member in self.members if member.verb] or [self.action]
        return Counter(verbs).most_common(1)[0][0]
