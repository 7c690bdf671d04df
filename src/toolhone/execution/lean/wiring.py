"""Gives a catalog lean results."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from toolhone.core.call import ToolResult
from toolhone.core.catalog import Catalog
from toolhone.core.jsontext import Json
from toolhone.core.router import operations_of
from toolhone.core.spec import Hints, ToolSpec
from toolhone.core.tool import Tool
from toolhone.execution.lean.fields import with_choice
from toolhone.execution.lean.middleware import PAGE_TOOL, LeanResults, Treatment, read_page
from toolhone.execution.lean.pages import PAGE_ARGUMENT
from toolhone.execution.lean.rules import ResultRule, rule_for
from toolhone.schema.validation import SchemaTool


def with_lean_results(
    tools: Catalog | Iterable[Tool], rules: Mapping[str, ResultRule] | None = None
) -> Catalog:
    """The catalog with its results capped, and shaped by `rules`, whose keys are names or globs.

    Without rules no spec changes, and a catalog that has lean results already comes back as it is.
    """
    catalog = Catalog.of(tools)
    others = [layer for layer in catalog.middleware if not isinstance(layer, LeanResults)]
    if not rules and len(others) < len(catalog.middleware):
        return catalog
    if not rules:
        return catalog.replace(middleware=(LeanResults(), *others))
    treatments: list[Treatment] = []
    shown = []
    for tool in catalog:
        declared, its_treatments = _declared(tool, rules)
        shown.append(declared)
        treatments += its_treatments
    layout, has_page_tool = catalog.layout, any(rule.page_tool for rule in rules.values())
    if has_page_tool and PAGE_TOOL not in catalog:
        shown.append(_PageTool(_PAGE_SPEC))
        if layout.kind != "flat":
            layout = replace(layout, pinned=(*layout.pinned, PAGE_TOOL))
    lean = LeanResults(treatments, has_page_tool=has_page_tool)
    return catalog.replace(tools=shown, layout=layout, middleware=(lean, *others))


def _declared(tool: Tool, rules: Mapping[str, ResultRule]) -> tuple[Tool, list[Treatment]]:
    """The tool with a spec that tells the truth about its results, and its operations' rules."""
    operations = operations_of(tool)
    applied = [rule_for(operation, tool.spec.name, rules) for operation in operations]
    choice = ""
    if tool.spec.output_schema is not None and any(rule.reshapes for rule in applied):
        tool = tool.relabelled(output_schema=None)
    if any(rule.fields for rule in applied):
        tool, choice = with_choice(tool)
    return tool, [Treatment(*pair, choice) for pair in zip(operations, applied, strict=True)]


class _PageTool(SchemaTool):
    async def execute(self, prepared: Json) -> ToolResult:
        return await read_page(prepared[PAGE_ARGUMENT])


_PAGE_SPEC = ToolSpec(
    PAGE_TOOL,
    "Read the next page of a result that was cut short. Use it only when a result says so.",
    {
        "type": "object",
        "properties": {PAGE_ARGUMENT: {"type": "string", "description": "As the result gave it."}},
        "required": [PAGE_ARGUMENT],
    },
    hints=Hints(read_only=True, open_world=False),
)
