"""What curation did to each tool, in the form that a page shows."""

import re
from collections import defaultdict
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

from toolhone.core import Catalog, Tool, rent
from toolhone.core.jsontext import to_text
from toolhone.reports.terminal import printable

_WORDS = re.compile(r"\s+|\w+|[^\w\s]")
# Comparing takes quadratic time; longer texts are shown as replaced whole.
_MOST_WORDS_COMPARED = 3000


class Run(NamedTuple):
    kind: Literal["same", "removed", "added"]
    text: str


class Origin(NamedTuple):
    """An operation that a tool stands for."""

    name: str
    description: str
    tokens: int
    reached_by: str
    """The selector value and the renamed parameters."""


class Change(NamedTuple):
    name: str
    description: str
    tokens: int
    origins: list[Origin]
    diff: list[Run]
    """Empty unless the tool has one origin, whose description it changes."""

    @property
    def tokens_before(self) -> int:
        return sum(origin.tokens for origin in self.origins)

    @property
    def moved(self) -> bool:
        """Whether an allowlist that holds the old names needs an update."""
        return [origin.name for origin in self.origins] != [self.name]

    @property
    def reworded(self) -> bool:
        return any(origin.description != self.description for origin in self.origins)


def changes_of(curated: Catalog, original: Catalog) -> tuple[list[Change], list[str]]:
    """Each tool of the curated catalog with its origins, and the operations that are hidden."""
    origins, hidden = defaultdict(list), []
    for tool in original:
        if (route := curated.routes.get(tool.spec.name)) is None:
            hidden.append(tool.spec.name)
            continue
        steps = [f"{key}={to_text(value)}" for key, value in route.fixed.items()]
        steps += [f"{old} → {new}" for old, new in route.renamed.items()]
        spec = tool.spec
        origins[route.tool].append(
            Origin(tool.original_name, spec.description, rent([spec]), ", ".join(steps))
        )
    return [_change(tool, origins[tool.spec.name]) for tool in curated], hidden


def _change(tool: Tool, origins: list[Origin]) -> Change:
    spec = tool.spec
    reworded = len(origins) == 1 and origins[0].description != spec.description
    diff = word_diff(origins[0].description, spec.description) if reworded else []
    return Change(spec.name, spec.description, rent([spec]), origins, diff)


def word_diff(before: str, after: str) -> list[Run]:
    # Secrets go first: one that is cut into words would no longer be recognised.
    old, new = _WORDS.findall(printable(before)), _WORDS.findall(printable(after))
    if max(len(old), len(new)) > _MOST_WORDS_COMPARED:
        return [Run("removed", "".join(old)), Run("added", "".join(new))]
    runs = []
    matcher = SequenceMatcher(str.isspace, old, new, autojunk=False)
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        was, now = "".join(old[old_start:old_end]), "".join(new[new_start:new_end])
        runs += [Run("same", was)] if tag == "equal" else [Run("removed", was), Run("added", now)]
    return [run for run in runs if run.text]
