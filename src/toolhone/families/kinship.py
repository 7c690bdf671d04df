"""Which tools of a catalog read alike, and which belong together."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import Literal

from toolhone.core import Tool, ToolSpec
from toolhone.families.family import Family, family_of
from toolhone.families.plain import plain_families
from toolhone.families.profile import profiles_of
from toolhone.families.similarity import CONFUSION, Point, nearest, points_of
from toolhone.search import Embedder
from toolhone.search.embedder import chosen_embedder

CONFUSABLE = 0.75

EmbedderChoice = Embedder | Literal["default"] | None


def confusable_pairs(
    tools: Iterable[Tool | ToolSpec], *, embedder: EmbedderChoice = "default"
) -> list[tuple[str, str, float]]:
    """Tools whose names and descriptions say nearly the same, the most alike first."""
    return Kinship(tools, embedder=embedder).confusable_pairs()


class Kinship:
    """What is known of how a catalog's tools relate. Build it once to ask several questions."""

    def __init__(
        self, tools: Iterable[Tool | ToolSpec], *, embedder: EmbedderChoice = "default"
    ) -> None:
        self.profiles = profiles_of(tools)
        self._embedder = chosen_embedder(embedder)

    def confusable_pairs(self) -> list[tuple[str, str, float]]:
        pairs = {
            (min(one, other), max(one, other)): round(min(likeness, 1.0), 3)
            for one, other, likeness in nearest(self._appearances, 3, CONFUSABLE)
        }
        for one, other in self._covered():
            likeness = self._appearances[one].likeness(self._appearances[other])
            pairs.setdefault((min(one, other), max(one, other)), round(likeness, 3))
        ranked = sorted(pairs.items(), key=lambda pair: (-pair[1], pair[0]))
        return [(self.profiles[a].name, self.profiles[b].name, alike) for (a, b), alike in ranked]

    def _covered(self) -> Iterator[tuple[int, int]]:
        """Each search that says nothing of itself but what another says too, and that other."""
        searches = (p for p, each in enumerate(self.profiles) if each.action == "search")
        said = {place: self.profiles[place].claims for place in searches}
        for one, claims in said.items():
            wider = (other for other, theirs in said.items() if claims and claims < theirs)
            yield from ((one, other) for other in islice(wider, 3))

    @cached_property
    def _appearances(self) -> list[Point]:
        return points_of(self.profiles, self._embedder, CONFUSION)

    def families(self) -> list[Family]:
        """The plain families, then the rest by the thing that they act on. No tool is in two."""
        groups = [members for members in plain_families(self.profiles) if family_of(members)]
        placed = {member.name for members in groups for member in members}
        by_thing = defaultdict(list)
        for profile in self.profiles:
            if profile.things and profile.name not in placed:
                by_thing[profile.scope, profile.things].append(profile)
        found = (family_of(members) for members in (*groups, *by_thing.values()) if members[1:])
        return sorted(filter(None, found), key=lambda family: -len(family.members))
