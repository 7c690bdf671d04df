"""The second and third signals: distinct expertise, and context that goes unused."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

from toolhone.core import Catalog, rent
from toolhone.families import confusable_pairs, schema_collisions
from toolhone.split.grouping import Domains, Groups
from toolhone.split.separability import Judgement

_MOST_PER_COLLISION = 60


@dataclass(frozen=True)
class Expertise:
    """Pairs of tools that a model could mistake. A split parts only those across groups.

    Attributes:
        collisions_within, collisions_across: Pairs with the same input schema.
        confusable_within, confusable_across: Pairs that are described alike.
        likeness_within, likeness_across: The mean likeness in subject of two tools, from 0 to 1.
    """

    collisions_within: list[tuple[str, str]]
    collisions_across: list[tuple[str, str]]
    confusable_within: list[tuple[str, str]]
    confusable_across: list[tuple[str, str]]
    likeness_within: float | None
    likeness_across: float | None


def expertise(catalog: Catalog, groups: Groups, domains: Domains) -> Expertise:
    homes = {name: group for group, names in groups.items() for name in names}
    colliding = [
        pair
        for names in schema_collisions(catalog)
        for pair in combinations(names[:_MOST_PER_COLLISION], 2)
    ]
    confusable = [(one, other) for one, other, _ in confusable_pairs(catalog)]

    def those(pairs: list[tuple[str, str]], within: bool) -> list[tuple[str, str]]:
        return [(one, other) for one, other in pairs if (homes[one] == homes[other]) is within]

    return Expertise(
        those(colliding, True),
        those(colliding, False),
        those(confusable, True),
        those(confusable, False),
        *domains.likeness(groups),
    )


@dataclass(frozen=True)
class Side:
    """What one group's work carries when a single agent has every tool.

    Attributes:
        tokens: Its own tools' definitions.
        unused_tokens: The other groups' definitions, on each turn.
        unused_result_tokens: The other groups' results that it took nothing from, in the mean
            traced run that needed it. None without such a trace.
    """

    group: str
    tools: int
    tokens: int
    unused_tokens: int
    unused_result_tokens: int | None


def sides(
    catalog: Catalog, groups: Groups, homes: Mapping[str, str], judged: Sequence[Judgement]
) -> list[Side]:
    # A layout that defers tools has already taken their definitions out of the context.
    carried = rent(catalog.specs) if catalog.layout.kind == "flat" else 0
    found = []
    for group, names in groups.items():
        own = rent(catalog[name].spec for name in names)
        traced = [each for each in judged if each.request.basis == "trace" and group in each.groups]
        unused = [_unused_results(each, group, homes) for each in traced]
        mean = round(fmean(unused)) if unused else None
        found.append(Side(group, len(names), own, max(0, carried - own), mean))
    return found


def _unused_results(judged: Judgement, group: str, homes: Mapping[str, str]) -> int:
    used = {link.producer for link in judged.links if homes[link.consumer] == group}
    results = judged.request.result_tokens.items()
    return sum(tokens for name, tokens in results if homes[name] != group and name not in used)
