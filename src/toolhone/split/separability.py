"""The first signal: whether the parts of a request need each other."""

from collections.abc import Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import permutations
from typing import Literal

from toolhone.split.flow import Dataflow, Link
from toolhone.split.requests import Request

Shape = Literal["one_step", "sequential", "separable", "unknown"]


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

    @property
    def steps(self) -> list[list[str]]:
        """Its operations by the turn in which they can run. In doubt, one after the other."""
        operations = self.request.operations
        in_a_row = [[name] for name in operations]
        if self.shape == "unknown":
            return in_a_row
        order: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(operations, ()))
        for link in self.links:
            order.add(link.consumer, link.producer)
        try:
            order.prepare()
        except CycleError:
            return in_a_row
        steps = []
        while order.is_active():
            steps.append(list(order.get_ready()))
            order.done(*steps[-1])
        return steps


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
