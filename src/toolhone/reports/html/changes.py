"""What curation did to each tool, in the form that a page shows."""

import re
from collections import defaultdict
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

from toolhone.core import Catalog, Tool, ToolSpec, rent
from toolhone.core.jsontext import to_text
from toolhone.reports.terminal import printable

_WORDS = re.compile(r"(\w+|[^\w\s])(\s*)")
# Comparing takes quadratic time; longer texts are shown as replaced whole.
_MOST_WORDS_COMPARED = 3000


class Run(NamedTuple):
    kind: Literal["same", "removed", "added"]
    text: str


class Origin(NamedTuple):
    """An operation that a tool stands for."""

    name: str
    """As its source gave it."""
    spec: ToolSpec
    reached_by: str
    """The selector value and the renamed parameters."""

    @property
    def notes(self) -> dict[str, str]:
        return _notes(self.spec)


class Change(NamedTuple):
    name: str
    description: str
    tokens: int
    origins: list[Origin]
    diff: list[Run]
    """Of the description. Empty unless the tool has one origin."""
    parameter_diffs: dict[str, list[Run]]
    notes: dict[str, str]
    """Each parameter's, as it is now."""

    @property
    def tokens_before(self) -> int:
        return rent(origin.spec for origin in self.origins)

    @property
    def moved(self) -> bool:
        """Whether an allowlist that holds the old names needs an update."""
        return [origin.name for origin in self.origins] != [self.name]

    @property
    def rewritten(self) -> bool:
        """Whether so little is the same that marking the differences would be harder to read."""
        sizes = [(run.kind == "same", len(run.text)) for run in self.diff]
        return 2 * sum(size for same, size in sizes if same) < sum(size for _, size in sizes)

    @property
    def reworded(self) -> bool:
        return len(self.origins) > 1 or _differs(self.diff) or bool(self.parameter_diffs)


def changes_of(curated: Catalog, original: Catalog) -> tuple[list[Change], list[str]]:
    """Each tool of the curated catalog with its origins, and the operations that are hidden."""
    origins, hidden = defaultdict(list), []
    for tool in original:
        if (route := curated.routes.get(tool.spec.name)) is None:
            hidden.append(tool.spec.name)
            continue
        steps = [f"{key}={to_text(value)}" for key, value in route.fixed.items()]
        steps += [f"{old} → {new}" for old, new in route.renamed.items()]
        origins[route.tool].append(Origin(tool.original_name, tool.spec, ", ".join(steps)))
    return [_change(tool, origins[tool.spec.name]) for tool in curated], hidden


def _change(tool: Tool, origins: list[Origin]) -> Change:
    spec, diff, parameters = tool.spec, [], {}
    if len(origins) == 1:
        diff = word_diff(origins[0].spec.description, spec.description)
        for name in spec.parameters:
            texts = [_parameter_text(each, name) for each in (origins[0].spec, spec)]
            if _differs(runs := word_diff(*texts)):
                parameters[name] = runs
    return Change(
        spec.name, spec.description, rent([spec]), origins, diff, parameters, _notes(spec)
    )


def _notes(spec: ToolSpec) -> dict[str, str]:
    return {name: note for name in spec.parameters if (note := _parameter_text(spec, name))}


def _parameter_text(spec: ToolSpec, name: str) -> str:
    schema = spec.parameters.get(name)
    return str(schema.get("description", "")) if isinstance(schema, dict) else ""


def _differs(runs: list[Run]) -> bool:
    return any(run.kind != "same" for run in runs)


def word_diff(before: str, after: str) -> list[Run]:
    """The changes from one text to the other. Spacing is no change."""
    if before == after:
        return [Run("same", after)]
    # Secrets go first: one that is cut into words would no longer be recognised.
    old, new = (_WORDS.findall(printable(text.strip()) + " ") for text in (before, after))
    if max(len(old), len(new)) > _MOST_WORDS_COMPARED:
        return [Run("removed", _joined(old)), Run("added", _joined(new))]
    runs = []
    matcher = SequenceMatcher(None, [w for w, _ in old], [w for w, _ in new], autojunk=False)
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        was, now = _joined(old[old_start:old_end]), _joined(new[new_start:new_end])
        runs += [Run("same", now)] if tag == "equal" else [Run("removed", was), Run("added", now)]
    return [run for run in runs if run.text]


def _joined(words: list[tuple[str, str]]) -> str:
    return "".join(word + ("\n" if "\n" in space else space[:1]) for word, space in words)
