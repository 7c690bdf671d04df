"""Joins tools into families, the most alike first."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import Literal

from toolhone.core import Tool, ToolSpec
from toolhone.families.family import Family, family_of, shared_keys, work_on_one_thing
from toolhone.families.profile import profiles_of
from toolhone.families.similarity import CONFUSION, KINSHIP, TOPIC, Point, nearest, points_of
from toolhone.search import Embedder
from toolhone.search.embedder import chosen_embedder

CLOSE = 0.45
"""The mean likeness from which tools are a family."""
RELATED = 0.15
"""Below this they are unrelated, whatever words they share."""
CONFUSABLE = 0.75
_SAME_MEANING = 0.45
_SAME_WORDS = 0.25
_NEIGHBOURS = 12
_LARGEST_FAMILY = 30

EmbedderChoice = Embedder | Literal["default"] | None
Group = tuple[int, ...]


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
        """The groups of closely related tools, largest first. No tool is in two."""
        return sorted(_Grouping(self).grown(), key=lambda family: -len(family.members))

    @cached_property
    def points(self) -> list[Point]:
        return points_of(self.profiles, self._embedder, KINSHIP)

    def related(self, one: Group, other: Group) -> bool:
        """Whether two groups are about the same thing. Sharing a verb or a word is not enough."""
        topics = [Point.total([self._topics[place] for place in group]) for group in (one, other)]
        enough = _SAME_WORDS if self._embedder is None else _SAME_MEANING
        members = [self.profiles[place] for place in one + other]
        return topics[0].likeness(topics[1]) >= enough or work_on_one_thing(members)

    @cached_property
    def _topics(self) -> list[Point]:
        return points_of(self.profiles, self._embedder, TOPIC)

    @cached_property
    def links(self) -> list[tuple[int, int]]:
        """The pairs worth trying: each tool with its nearest few in the same scope."""
        scopes = defaultdict(list)
        for place, profile in enumerate(self.profiles):
            scopes[profile.scope].append(place)
        return [
            (places[one], places[other])
            for places in scopes.values()
            for one, other, _ in nearest([self.points[p] for p in places], _NEIGHBOURS, RELATED)
        ]


class _Grouping:
    """Average-link clustering in which every group must have something in common."""

    def __init__(self, kinship: Kinship) -> None:
        self._profiles, self._related = kinship.profiles, kinship.related
        self._points: dict[Group, Point] = {(at,): p for at, p in enumerate(kinship.points)}
        self._families: dict[Group, Family] = {}
        self._neighbours: dict[Group, set[Group]] = defaultdict(set)
        self._queue: list[tuple[float, Group, Group]] = []
        for one, other in kinship.links:
            self._link((one,), (other,))

    def grown(self) -> list[Family]:
        """Join two groups at a time, for as long as any two are close."""
        while self._queue and -self._queue[0][0] >= CLOSE:
            _, one, other = heapq.heappop(self._queue)
            group = tuple(sorted(one + other))
            if one not in self._points or other not in self._points or len(group) > _LARGEST_FAMILY:
                continue
            family = family_of([self._profiles[place] for place in group])
            if family is not None and self._related(one, other):
                self._join(one, other, group)
                self._families[group] = family
        return [self._families[group] for group in sorted(self._families)]

    def _join(self, one: Group, other: Group, group: Group) -> None:
        self._points[group] = Point.total([self._points.pop(one), self._points.pop(other)])
        self._families.pop(one, None)
        self._families.pop(other, None)
        for neighbour in self._neighbours.pop(one) | self._neighbours.pop(other):
            self._link(group, neighbour)

    def _link(self, one: Group, other: Group) -> None:
        if one in self._points and other in self._points and other not in self._neighbours[one]:
            self._neighbours[one].add(other)
            self._neighbours[other].add(one)
            likeness = self._points[one].likeness(self._points[other])
            likeness *= self._habit(one, other) * self._fit(one, other)
            heapq.heappush(self._queue, (-likeness, min(one, other), max(one, other)))

    def _fit(self, *groups: Group) -> float:
        """A tool without parameters would make the id that the others require optional."""
        sides = [[self._profiles[place] for place in group] for group in groups]
        bare = any(not any(member.spec.parameters for member in side) for side in sides)
        return 0.6 if bare and any(map(shared_keys, sides)) else 1.0

    def _habit(self, *groups: Group) -> float:
        """Three names with one verb or noun are a pattern: it draws its like and resists others."""
        verbs = [{self._profiles[place].verb for place in group} for group in groups]
        patterns = [
            len(g) > 2 and len(v) == 1 and all(v) for g, v in zip(groups, verbs, strict=True)
        ]
        for group, other in (groups, groups[::-1]):
            theme = set.intersection(*(set(self._profiles[place].nouns) for place in group))
            mentions = (self._profiles[place].mentions for place in other)
            if len(group) > 2 and theme and any(map(theme.isdisjoint, mentions)):
                return 0.6
        if any(patterns) and verbs[0] == verbs[1]:
            return 1.25
        return 0.6 if all(patterns) else 1.0
