"""The three signals: separable requests, distinct expertise, and context that goes unused."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, permutations
from statistics import fmean
from typing import Literal

from toolhone.core import Catalog, rent
from toolhone.families import schema_collisions
from toolhone.families.domains import Domains, Groups
from toolhone.families.kinship import confusable_pairs
from toolhone.layouts import kind_of
from toolhone.split.dataflow import Dataflow, Link, Request

Shape = Literal["one_step", "sequential", "separable", "unknown"]

_MOST_PER_COLLISION = 60


@dataclass(frozen=True)
class Judgement:
    """How one request's operations depend on each other.

    Attributes:
        groups: Those that it needs.
        passes: Each (group, other group) between which its data goes.
    """

    request: Request
    shape: Shape
    why: str
    groups: tuple[str, ...]
    links: tuple[Link, ...] = ()
    passes: frozenset[tuple[str, str]] = frozenset()


def judge(request: Request, flow: Dataflow, homes: Mapping[str, str]) -> Judgement:
    """`homes` gives each operation's group."""
    groups = tuple(dict.fromkeys(homes[name] for name in request.operations))
    if not (pairs := list(permutations(request.operations, 2))):
        return Judgement(request, "one_step", "it needs one operation at most", groups)
    linked = flow.links.keys() if request.passed is None else request.passed
    if links := tuple(flow.links[pair] for pair in pairs if pair in linked):
        ends = {(homes[link.producer], homes[link.consumer]) for link in links}
        passes = frozenset((one, other) for one, other in ends if one != other)
        why = "; ".join(map(described, links[:2]))
        return Judgement(request, "sequential", why, groups, links, passes)
    for producer, consumer in pairs:
        if doubt := flow.doubt(producer, consumer, request.stated.get(consumer, ())):
            return Judgement(request, "unknown", doubt, groups)
    basis = "schemas" if request.passed is None else "trace"
    return Judgement(
        request, "separable", f"no input comes from another's output ({basis})", groups
    )


def described(link: Link) -> str:
    return f"{link.producer} feeds {link.consumer}: {link.detail} ({link.basis})"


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
    carried = rent(catalog.specs) if kind_of(catalog).shows_all else 0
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
