"""Finds the operation that a plan's pipeline or fallback names."""

from collections.abc import Iterable, Mapping
from glob import escape

from toolhone.core.catalog import matches
from toolhone.core.errors import InputError, did_you_mean
from toolhone.core.router import operations_of
from toolhone.core.tool import Tool
from toolhone.plan.edits import Merge, Rename
from toolhone.plan.model import Plan


def find_operation(name: str, tools: Mapping[str, Tool]) -> Tool | None:
    """By its name in the catalog, or by `source/name`, which holds with or without a clash."""
    if name in tools:
        return tools[name]
    named = (tool for tool in tools.values() if _has_operation(tool, name))
    return next(named, None)


def _has_operation(tool: Tool, name: str) -> bool:
    # The bare name that a source gave may be another source's too.
    return any(
        matches(each, escape(name)) and name != each.original_name for each in operations_of(tool)
    )


def no_such_operation(plan: Plan, name: str, known: Iterable[str], *at: str | int) -> InputError:
    new_names = [edit.merge for edit in plan.edits_of(Merge)]
    new_names += [edit.to for edit in plan.edits_of(Rename)]
    if name in new_names:
        remedy = "Name the operation as it is before any rename or merge."
    else:
        remedy = did_you_mean(name, known) or "'toolhone export' lists the names."
    return plan.error(f"there is no operation named '{name}'", *at, remedy=remedy)
