"""Divides a catalog into domains: by source or service, by what tools act on, or by likeness."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np

from toolhone.core import Catalog
from toolhone.core.catalog import fits
from toolhone.core.errors import InputError, did_you_mean
from toolhone.core.names import portable
from toolhone.core.router import operations_of
from toolhone.families.profile import Profile, profiles_of
from toolhone.families.similarity import Floats, Point, Weights, likeness_matrix, points_of
from toolhone.search.embedder import default_embedder

Groups = dict[str, list[str]]
"""Each group's tools, by the group's name."""

# What a tool is about, whatever it does to it.
_DOMAIN: Weights = {"name": 0.2, "parameters": 0.2, "wording": 0.1, "meaning": 0.5}
_ONE_DOMAIN, _ONE_DOMAIN_BY_WORDS = 0.12, 0.04
_MOST_GROUPS = 8
_SERVICES_COVER = 0.8
_SMALLEST_SHARE = 0.5 / _MOST_GROUPS  # half of an equal share
_SMALLEST_DOMAIN = 3
_THINGS_COVER = 0.6
_FEW = 15


class Domains:
    """How alike a catalog's tools are in subject."""

    def __init__(self, catalog: Catalog) -> None:
        self._profiles = profiles_of(catalog)
        self._places = {name: place for place, name in enumerate(catalog.names)}
        embedder = default_embedder()
        self._points = points_of(self._profiles, embedder, _DOMAIN)
        self._floor = _ONE_DOMAIN if embedder else _ONE_DOMAIN_BY_WORDS

    def divide(self, linked: Iterable[tuple[str, str]] = ()) -> Groups:
        """Where names do not tell things apart, tools that are `linked` by data stay together."""
        parts = _by_origin(self._profiles)
        if len(parts) == 1 and (things := self._by_thing()):
            parts = things
        # A prefix on every name is the author's word that the tools are one product.
        elif len(parts) == 1 and not self._profiles[0].namespace:
            pairs = [(self._places[one], self._places[other]) for one, other in linked]
            parts = _components(len(self._points), [*pairs, *_in_one_context(self._profiles)])
            parts = self._joined(parts, lambda likeness, _: likeness >= self._floor)
            parts = self._without_strays(parts)
        groups: Groups = {}
        sizes = Counter(profile.source for profile in self._profiles)
        for part in sorted(map(sorted, self._joined(parts, lambda _, left: left > _MOST_GROUPS))):
            name = _name_for([self._profiles[place] for place in part], sizes)
            name = f"{name}_{len(groups) + 1}" if name in groups else name
            groups[name] = [self._profiles[place].name for place in part]
        return groups

    def _by_thing(self) -> list[list[int]]:
        """If most tools act on one of several things, such as invoices. The rest join them."""
        sizes = Counter(thing for profile in self._profiles for thing in profile.things)
        homes: dict[str, list[int]] = defaultdict(list)
        for place, profile in enumerate(self._profiles):
            named = [stem for stem in profile.nouns if stem in profile.things] or [*profile.keys]
            homes[max(named, key=lambda stem: sizes[stem], default="")].append(place)
        parts = [own for thing, own in homes.items() if thing and len(own) >= _SMALLEST_DOMAIN]
        placed = {place for part in parts for place in part}
        if len(parts) < 2 or len(placed) < max(_FEW, _THINGS_COVER * len(self._profiles)):
            return []
        return self._adopting(parts, [[at] for at in range(len(self._points)) if at not in placed])

    def likeness(self, groups: Groups) -> tuple[float | None, float | None]:
        """The mean likeness of two tools in one group, and of two in different ones."""
        sums = [self._sum(self._places[name] for name in names) for names in groups.values()]
        counts = np.array([point.count for point in sums])
        pairs = np.outer(counts, counts)
        totals = likeness_matrix(sums) * pairs
        itself = sum(point.likeness(point) for point in self._points)
        inside, inside_pairs = totals.trace(), pairs.trace()
        within = (inside - itself, inside_pairs - counts.sum())
        across = (totals.sum() - inside, pairs.sum() - inside_pairs)
        one, other = (round(float(total / n), 3) if n else None for total, n in (within, across))
        return one, other

    def _sum(self, places: Iterable[int]) -> Point:
        return Point.total([self._points[place] for place in places])

    def _joined(
        self, parts: list[list[int]], go_on: Callable[[float, int], bool]
    ) -> list[list[int]]:
        """Join the two most alike, while `go_on` holds for their likeness and the parts left."""
        parts = [list(part) for part in parts]
        alike: Floats = likeness_matrix(list(map(self._sum, parts)))
        np.fill_diagonal(alike, -np.inf)
        nearest, rows = alike.argmax(axis=1), np.arange(len(parts))
        for left in range(len(parts), 1, -1):
            one = int(alike[rows, nearest].argmax())
            other = int(nearest[one])
            if not go_on(alike[one, other], left):
                break
            sizes = len(parts[one]), len(parts[other])
            mean = (sizes[0] * alike[one] + sizes[1] * alike[other]) / sum(sizes)
            alike[one] = alike[:, one] = mean
            alike[other] = alike[:, other] = -np.inf
            parts[one], parts[other] = parts[one] + parts[other], []
            stale = np.flatnonzero((nearest == one) | (nearest == other) | (rows == one))
            nearest[stale] = alike[stale].argmax(axis=1)
        return [part for part in parts if part]

    def _without_strays(self, parts: list[list[int]]) -> list[list[int]]:
        """A few odd tools of a large catalog are no domain. They join the nearest that is."""
        least = _SMALLEST_SHARE * len(self._points)
        large = [part for part in parts if len(part) >= least]
        strays = [part for part in parts if len(part) < least]
        return self._adopting(large, strays) if large else parts

    def _adopting(self, parts: list[list[int]], strays: list[list[int]]) -> list[list[int]]:
        homes = list(map(self._sum, parts))
        for stray in strays:
            parts[int(np.argmax(list(map(self._sum(stray).likeness, homes))))] += stray
        return parts


def operations_in(catalog: Catalog, groups: Groups) -> Groups:
    """The same groups, by the names that their tools' operations have in a plan."""
    return {
        group: [each.spec.name for name in names for each in operations_of(catalog[name])]
        for group, names in groups.items()
    }


def given_groups(catalog: Catalog, patterns: Mapping[str, Sequence[str]]) -> Groups:
    """A user's division, by names, globs or sources. What it leaves out is one more group."""
    groups: Groups = {}
    free = {tool.spec.name: tool for tool in catalog}
    for group, globs in patterns.items():
        for glob in globs:
            found = [n for n, tool in free.items() if fits(n, glob) or tool.source == glob]
            if not found:
                remedy = did_you_mean(glob, free) or "A tool can be in only one group."
                raise InputError(f"no tool is left for '{glob}' in group '{group}'", remedy=remedy)
            groups.setdefault(group, []).extend(free.pop(name).spec.name for name in found)
    if free:
        groups.setdefault("others", []).extend(free)
    return groups


def _by_origin(profiles: Sequence[Profile]) -> list[list[int]]:
    """By source, and by service where nearly all of a source's names start with one."""
    sources = Counter(profile.source for profile in profiles)
    in_services = Counter(profile.source for profile in profiles if profile.area)
    parts = defaultdict(list)
    for place, profile in enumerate(profiles):
        divided = in_services[profile.source] >= _SERVICES_COVER * sources[profile.source]
        parts[profile.source, profile.area if divided else ""].append(place)
    return list(parts.values())


def _in_one_context(profiles: Sequence[Profile]) -> Iterator[tuple[int, int]]:
    """Tools that all require what much of the source does, such as a repository's path."""
    for name in profiles[0].context:
        takers = (place for place, each in enumerate(profiles) if name in each.spec.required)
        yield from pairwise(takers)


def _components(size: int, pairs: Iterable[tuple[int, int]]) -> list[list[int]]:
    homes = [[place] for place in range(size)]
    for one, other in pairs:
        small, large = sorted((homes[one], homes[other]), key=len)
        if small is not large:
            large += small
            for place in small:
                homes[place] = large
    return list({id(home): home for home in homes}.values())


def _name_for(members: Sequence[Profile], source_sizes: Mapping[str, int]) -> str:
    """Their sources if those set them apart, else their service or their commonest noun."""
    sources = list(dict.fromkeys(member.source for member in members))
    area, count = Counter(member.area for member in members).most_common(1)[0]
    if area and 2 * count > len(members):
        return portable(area)
    if len(sources) > 1 or len(members) == source_sizes[sources[0]]:
        return portable("_".join(filter(None, sources[:3])) or "tools")
    nouns = Counter(stem for member in members for stem in member.nouns)
    words = {stem: word for member in members for stem, word in member.nouns.items()}
    return portable(words[nouns.most_common(1)[0][0]] if nouns else members[0].name)
