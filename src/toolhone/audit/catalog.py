"""The catalog under audit, and what several checks need to know of it."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from toolhone.audit.findings import listed
from toolhone.core import Catalog, Tool, rent
from toolhone.core.jsontext import Json
from toolhone.layouts import kind_of, present

if TYPE_CHECKING:
    from toolhone.families.kinship import Kinship
    from toolhone.families.profile import Profile

VERY_ALIKE = 0.8


@dataclass
class Subject:
    catalog: Catalog
    spending: Json | None = None
    max_tokens: int | None = None

    def name(self, tool: Tool) -> str:
        """The name that its source gave it. A plan counts as a source, and has chosen its own."""
        return tool.original_name if self.catalog.original is None else tool.spec.name

    def label(self, tool: Tool) -> str:
        """Its name, with its source where the name alone would not tell which tool is meant."""
        name = self.name(tool)
        return f"{tool.source}/{name}" if tool.source and self._name_counts[name] > 1 else name

    def labels(self, tools: Iterable[Tool], most: int = 3) -> str:
        return listed(map(self.label, tools), most)

    def opening(self, source: str) -> str:
        """What a message about one source starts with."""
        return f"{source}: " if source and len(self.by_source) > 1 else ""

    @cached_property
    def _name_counts(self) -> Counter[str]:
        return Counter(map(self.name, self.catalog))

    @cached_property
    def by_source(self) -> dict[str, list[Tool]]:
        groups = defaultdict(list)
        for tool in self.catalog:
            groups[tool.source].append(tool)
        return dict(groups)

    @cached_property
    def rents(self) -> dict[str, int]:
        """By each tool's name in the catalog."""
        return {spec.name: rent([spec]) for spec in self.catalog.specs}

    def rent(self, tools: Iterable[Tool]) -> int:
        return sum(self.rents[tool.spec.name] for tool in tools)

    @cached_property
    def tokens_shown(self) -> int:
        """The rent under the catalog's layout. For top k, without the k tools that are chosen."""
        if kind_of(self.catalog).shows_all:
            return self.rent(self.catalog)

        return rent(present(self.catalog).specs)

    def in_tools(self, tokens: float) -> float:
        """Tokens as a number of tools of this catalog's mean size."""
        return tokens / self._mean_rent

    @cached_property
    def _mean_rent(self) -> float:
        return max(sum(self.rents.values()) / max(len(self.rents), 1), 1)

    @cached_property
    def kinship(self) -> "Kinship":
        from toolhone.families.kinship import Kinship

        return Kinship(self.catalog)

    @cached_property
    def profiles(self) -> "dict[str, Profile]":
        """By each tool's name in the catalog."""
        return {profile.name: profile for profile in self.kinship.profiles}

    @cached_property
    def close_pairs(self) -> list[tuple[Tool, Tool, float]]:
        """Tools that a model may take for each other, unless their clash of names says so."""
        found = self.kinship.confusable_pairs() if len(self.catalog) > 1 else []
        pairs = [
            (self.catalog[one], self.catalog[other], alike)
            for one, other, alike in found
            if alike >= VERY_ALIKE
            or not (self._own_noun(one, other) and self._own_noun(other, one))
        ]
        return [pair for pair in pairs if self.name(pair[0]) != self.name(pair[1])]

    def _own_noun(self, name: str, other: str) -> bool:
        """Whether its name and its summary speak of something that the other's do not."""
        from toolhone.text.words import terms

        mine, theirs = self.profiles[name], self.profiles[other]
        said = mine.nouns.keys() & terms(mine.summary)
        return bool(said - theirs.nouns.keys() - set(terms(theirs.summary)))
