"""Joins tools into families, the most alike first."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import Literal

from toolhone.core import Tool, ToolSpec
from toolhone.families.family import Family, family_of, shared_keys, subject_of, work_on_one_thing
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


def find_families(
    tools: Iterable[Tool | ToolSpec], *, embedder: EmbedderChoice = "default"
) -> list[Family]:
    """The groups of closely related tools, largest first. No tool is in two."""
    found = Kinship(tools, embedder=embedder).grouping()
    for _ in found.grow(CLOSE):
        pass
    return sorted(found.families, key=lambda family: -len(family.members))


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

    def neighbours(self, names: Collection[str]) -> list[str]:
        """The other tools, those that a model may take for these first.

        Tools of their source and risk class lead, since a policy is least likely to part them.
        """
        inside = [place for place, each in enumerate(self.profiles) if each.name in names]
        first, whole = self.profiles[inside[0]], Point.total([self._appearances[p] for p in inside])
        others = [p for p, each in enumerate(self.profiles) if each.name not in names]
        others = [p for p in others if self.profiles[p].source == first.source] or others

        def distance(place: int) -> tuple[bool, bool, bool, float]:
            other = self.profiles[place]
            gap = other.risk.level - first.risk.level
            return (
                gap > 0,
                other.area != first.area,
                gap != 0,
                -whole.likeness(self._appearances[place]),
            )

        return [self.profiles[place].name for place in sorted(others, key=distance)]

    @cached_property
    def _appearances(self) -> list[Point]:
        return points_of(self.profiles, self._embedder, CONFUSION)

    def share_a_subject(self, names: Collection[str]) -> bool:
        return bool(subject_of([profile for profile in self.profiles if profile.name in names]))

    def family(self, names: Collection[str]) -> Family | None:
        """The family that those of these tools that are here would be, if any."""
        members = [profile for profile in self.profiles if profile.name in names]
        one_scope = len({member.scope for member in members}) == 1
        return family_of(members) if one_scope and len(members) > 1 else None

    def grouping(self, leave_out: Iterable[str] = ()) -> "Grouping":
        """Every tool on its own, ready to be joined into families."""
        return Grouping(self, set(leave_out))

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


class Grouping:
    """Average-link clustering in which every group must have something in common."""

    def __init__(self, kinship: Kinship, left_out: set[str]) -> None:
        self._profiles, self._related = kinship.profiles, kinship.related
        self._points: dict[Group, Point] = {
            (place,): point
            for place, point in enumerate(kinship.points)
            if self._profiles[place].name not in left_out
        }
        self._families: dict[Group, Family] = {}
        self._neighbours: dict[Group, set[Group]] = defaultdict(set)
        self._queue: list[tuple[float, Group, Group]] = []
        self._refused: list[tuple[float, Group, Group]] = []
        for one, other in kinship.links:
            self._link((one,), (other,))

    @property
    def families(self) -> list[Family]:
        return [self._families[group] for group in sorted(self._families)]

    def grow(
        self, floor: float, allowed: Callable[[Family], bool] = lambda _: True
    ) -> Iterator[Family]:
        """Join two groups at a time while their likeness reaches `floor`; yields each union.

        What is not `allowed` now is tried again on the next call.
        """
        self._queue, self._refused = sorted(self._queue + self._refused), []
        while self._queue and -self._queue[0][0] >= floor:
            _, one, other = link = heapq.heappop(self._queue)
            group = tuple(sorted(one + other))
            if one not in self._points or other not in self._points or len(group) > _LARGEST_FAMILY:
                continue
            family = family_of([self._profiles[place] for place in group])
            if family is None or not self._related(one, other):
                continue
            if allowed(family):
                self._join(one, other, group)
                self._families[group] = family
                yield family
            else:
                self._refused.append(link)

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
