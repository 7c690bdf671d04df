"""The plan's `results` section."""

from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from toolhone.core.catalog import Catalog
from toolhone.core.errors import DefinitionError, did_you_mean
from toolhone.execution.lean import ResultRule, with_lean_results
from toolhone.execution.lean.rules import TextFormat
from toolhone.execution.policy import matches
from toolhone.plan.section import Section

if TYPE_CHECKING:
    from toolhone.plan.model import Plan


class ResultSettings(Section):
    """A `ResultRule` as a plan holds it."""

    fields: list[str] | None = None
    format: TextFormat | None = None
    max_tokens: int | None = None
    handles: bool | None = None
    page_tool: bool | None = None


def with_results(plan: "Plan", catalog: Catalog, absent: set[str]) -> Catalog:
    """The catalog under the plan's rules for results, and under the default cap."""
    rules = {}
    for pattern, settings in plan.results.items():
        if not (absent or catalog.failures or _names_something(pattern, catalog)):
            remedy = did_you_mean(pattern, [*catalog.names, *catalog.operations])
            raise plan.error(f"no tool matches '{pattern}'", "results", pattern, remedy=remedy)
        try:
            rules[pattern] = ResultRule(**dict(settings))
        except DefinitionError as error:
            raise plan.error(str(error), "results", pattern) from None
    return with_lean_results(catalog, rules)


def _names_something(pattern: str, catalog: Catalog) -> bool:
    operations = (*catalog.operations.values(), *(catalog.original or ()))
    return any(fnmatchcase(name, pattern) for name in catalog.names) or any(
        matches(operation, pattern) for operation in operations
    )
