"""The facts about a family from which its merged tool is named and described."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from toolhone.core import Risk
from toolhone.curate.subject import Subject, subject_in, with_accents
from toolhone.families.family import on_axes, shared_action
from toolhone.families.profile import Profile
from toolhone.text.language import Language, language_of
from toolhone.text.vocabulary import action_in_prose, action_of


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
        loose = ("", "of", "for", "on") + (
            () if self.action in ("get", "read", "delete") else ("de", "del")
        )
        if self.subject.preposition not in loose and language is self.prose:
            return self.subject.preposition
        return language.prepositions.get(self.action, language.prepositions[""])

    def descriptions(self, values: Sequence[str]) -> list[str]:
        """A plain sentence that lists the values, then a shorter one that does not.

        Neither holds a signature or an old name, which small models take for tools to call.
        """
        spelt = [" ".join(with_accents(w, self.members) for w in v.split("_")) for v in values]
        opening, listed = self._opening(), self.prose.listed(spelt)
        if not self.action and self.subject.named and all(map(action_of, values)):
            texts = [f"{listed} {self._thing}."]
        elif opening:
            joint = f" {self.prose.by} " if self.on_axes else ": " if " " in opening else " "
            texts = [f"{opening}{joint}{listed}.", *([f"{opening}."] if " " in opening else [])]
        else:
            texts = [f"{listed}."]
        texts[0] += f" {self.prose.several}" if self.several else ""
        return [text[0].upper() + text[1:] for text in texts]

    @property
    def _thing(self) -> str:
        return f"{self.subject.article} {self.subject.noun}".strip()

    def _opening(self) -> str:
        if not self._thing:
            return self._verb() if self.action else ""
        if not self.action:
            reads = self.members[0].risk is Risk.READ
            verb = self.prose.verbs[Risk.READ]
            return (
                f"{verb} {self._thing}" if reads else self.prose.operations_on.format(self._thing)
            )
        if self.action == "get" and not self.on_axes:
            return f"{self._verb()} {self.prose.details_of} {self._thing}".replace(
                " de el ", " del "
            )
        link = "" if self.subject.named else f"{self.preposition(self.prose)} "
        return f"{self._verb()} {link}{self._thing}"

    def _verb(self) -> str:
        """The verb that most of the descriptions open with, else that of the names."""
        openings = (member.summary.partition(" ")[0] for member in self.members)
        verbs = [word for word in openings if action_in_prose(word.lower()) == self.action]
        verbs = verbs or [member.verb for member in self.members if member.verb] or [self.action]
        return Counter(verbs).most_common(1)[0][0]
