"""The audit's rules, by id."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from toolhone.audit import documentation, hints, overlap, providers, size
from toolhone.audit.catalog import Subject
from toolhone.audit.findings import Observation


class Rule(NamedTuple):
    title: str
    check: Callable[[Subject], Iterable[Observation]]


BUDGET_RULE = "token-budget"
RULES = {
    "name-clash": Rule("Names that clash", providers.name_clashes),
    "illegal-name": Rule("Names that a provider refuses", providers.illegal_names),
    "illegal-parameter": Rule("Parameter names that are refused", providers.illegal_parameters),
    "root-schema": Rule("Schemas that are not a plain object", providers.root_schemas),
    "array-without-items": Rule("Arrays without items", providers.arrays_without_items),
    "invalid-schema": Rule("Invalid schemas", providers.invalid_schemas),
    "too-many-tools": Rule("Too many tools at once", size.too_many_tools),
    BUDGET_RULE: Rule("Over the token budget", size.over_budget),
    "schema-bloat": Rule("Schema that says nothing", size.schema_bloat),
    "mega-tool": Rule("Tools that do too much", size.mega_tools),
    "identical-schema": Rule("Identical input schemas", overlap.identical_schemas),
    "confusable": Rule("Tools that are easy to confuse", overlap.confusable_tools),
    "missing-boundary": Rule('No "when not to use"', overlap.missing_boundaries),
    "fragmented-family": Rule("Fragmented families", overlap.fragmented_families),
    "vague-description": Rule("Vague descriptions", documentation.vague_descriptions),
    "undocumented-parameter": Rule(
        "Undocumented parameters", documentation.undocumented_parameters
    ),
    "opaque-id": Rule("Opaque ids", documentation.opaque_ids),
    "missing-risk-hints": Rule("Missing risk hints", hints.missing_hints),
    "doubtful-risk-hints": Rule("Risk hints that look wrong", hints.doubtful_hints),
    "oversized-result": Rule("Oversized results", size.oversized_results),
}
