"""Turns each result into what a model reads: its fields, in its format, within its cap."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

from toolhone.core.call import REPLY_HEADERS, ToolResult
from toolhone.core.catalog import Catalog
from toolhone.core.jsontext import Json, to_json
from toolhone.core.loops import in_own_thread
from toolhone.core.router import operations_of
from toolhone.core.spec import Hints, ToolSpec, count_tokens
from toolhone.core.tool import Invocation, Proceed, Stage, Tool
from toolhone.execution.lean.formats import (
    data_of,
    echo_key,
    exceeds,
    render,
    select_fields,
    take_choice,
    with_choice,
)
from toolhone.execution.lean.handles import HANDLES
from toolhone.execution.lean.pages import (
    PAGE_ARGUMENT,
    PAGE_TOOL,
    PAGES,
    Page,
    PageStyle,
    PageTerms,
    StructuredShape,
    page_terms,
)
from toolhone.execution.lean.rules import ResultRule, rule_for
from toolhone.execution.lean.top_k import first_items, take_top_k, with_note, with_top_k
from toolhone.schema.validate import SchemaTool

# Text with more characters than this to each token of the cap is not worth counting.
_LONGEST_HEADERS = 4_000
_SURELY_OVER = 12

_DEFAULT = ResultRule()
_UNTREATED = (None, _DEFAULT, "", "")


def plainly_fits(result: ToolResult, cap: int) -> bool:
    """A check for every call, which loads no tokenizer: a token is at least a byte."""
    text, structured = result.text, result.structured
    if len(text) * (1 if text.isascii() else 4) > cap:
        return False
    return structured is None or not exceeds(structured, cap)


@dataclass(frozen=True)
class Shaper:
    rule: ResultRule
    reader: str
    """The tool that a model is told to call for the next page."""
    output_schema: Json | None
    top_k_name: str = ""
    terms: PageTerms = field(default_factory=PageTerms)

    def apply(self, result: ToolResult) -> ToolResult:
        body, mark, headers = result.text.rpartition(REPLY_HEADERS)
        if not mark or len(headers) > _LONGEST_HEADERS:
            return self._shaped(result)
        shaped = self._shaped(replace(result, text=body))
        return replace(shaped, text=shaped.text + mark + headers)

    def _shaped(self, result: ToolResult) -> ToolResult:
        if (shortened := self._first_items(result)) is not None:
            result, data = shortened
        else:
            data = self._chosen_data(result)
        text = self._whole_text(result.text, data)
        if text is None:
            data = data_of(result) if data is None else data
            return _showing(result, self._first_page(result, result.text if data is None else data))
        if self.rule.reshapes:
            return _showing(result, Page(text, None))
        if result.structured is None or self._whole_text("", result.structured) is not None:
            return result
        return replace(result, structured=self._first_page(result, result.structured).structured)

    @property
    def _rewrite(self) -> Callable[[str], str]:
        return HANDLES.shorten if self.rule.handles else str

    def _first_items(self, result: ToolResult) -> tuple[ToolResult, Json] | None:
        """The result with its list cut, and the data that its text now holds."""
        count, structured = self.rule.top_k, result.structured
        if count is None or result.is_error:
            return None
        # A server may write each item as a block, so that a list of one reads as an object.
        is_data = isinstance(structured, dict | list) and (echo_key(result) is None)
        if (cut := first_items(structured if is_data else data_of(result), count)) is None:
            return None
        kept = select_fields(cut.data, self.rule.fields) if self.rule.fields else cut.data
        data = with_note(kept, count, cut.total, self.top_k_name)
        if (echo := echo_key(result)) is not None:
            structured = structured | {echo: to_json(data)}
        elif is_data or self.output_schema is not None:
            structured = cut.data
        return _showing(result, Page(to_json(data), structured)), data

    def _chosen_data(self, result: ToolResult) -> Any:
        """The data to write in place of the tool's own text, if the rule asks for that."""
        if result.is_error or not (self.rule.fields or self.rule.format):
            return None
        data = data_of(result)
        return select_fields(data, self.rule.fields) if data and self.rule.fields else data

    def _whole_text(self, text: str, data: Any) -> str | None:
        """The data, or else the text, as it would be shown. None if that is over the cap."""
        cap = self.rule.cap
        if cap and exceeds(text if data is None else data, cap * _SURELY_OVER):
            return None
        text = self._rewrite(text if data is None else render(data, self.rule.format))
        fits = not cap or len(text.encode(errors="replace")) <= cap or count_tokens(text) <= cap
        return text if fits else None

    def _first_page(self, result: ToolResult, content: Any) -> Page:
        shape = None
        if not self.rule.reshapes:
            if result.structured is None and self.output_schema is not None:
                result = replace(result, structured=data_of(result))  # as a Python tool gives it
            if result.structured is not None:
                shape = StructuredShape(result, self.output_schema)
        rule = self.rule
        style = PageStyle(rule.cap, self.reader, rule.format, self._rewrite, shape, self.terms)
        return PAGES.first_page(content, style)


def _showing(result: ToolResult, page: Page) -> ToolResult:
    """The result with this text in place of all its own. Images and the like stay."""
    others = [block for block in result.content if not _is_text(block)]
    content = ({"type": "text", "text": page.text}, *others) if others else ()
    return replace(result, text=page.text, content=content, structured=page.structured)


def _is_text(block: Json) -> bool:
    return block.get("type") == "text" or "text" in block.get("resource", ())


class Treatment(NamedTuple):
    operation: Tool
    rule: ResultRule
    choice: str
    """The parameter that asks for a concise or a detailed result, if its tool has one."""
    top_k: str
    """The same, for how many items of a list to show."""


class _Finished(ToolResult):
    """A result that a rule has seen. Catalogs can nest, and the innermost rule is the one meant."""


class LeanResults:
    """Middleware that shortens what a model reads.

    A result's `value` stays whole, and so do the results of calls that tools make to each other.
    """

    stage = Stage.RESULTS
    """Approval and policy must see real arguments, and reading a page is nothing to approve."""

    def __init__(
        self, treatments: Iterable[Treatment] = (), *, has_page_tool: bool = False
    ) -> None:
        self._treatments = {id(each.operation.base): each for each in treatments}
        self._has_handles = any(each.rule.handles for each in self._treatments.values())
        self._has_page_tool = has_page_tool

    def real(self, arguments: Json) -> Json:
        """The arguments with the id that each handle stands for."""
        return HANDLES.restore(arguments) if self._has_handles else arguments

    def parameters_for(self, operation: Tool) -> tuple[str, ...]:
        """Those that it added to the operation's own, and takes out of each call."""
        return tuple(filter(None, self._treatments.get(id(operation.base), _UNTREATED)[2:]))

    async def __call__(self, invocation: Invocation, proceed: Proceed) -> ToolResult:
        parent, arguments = invocation.parent, invocation.arguments
        # An agent inside a tool has an executor of its own, and a model reads its results.
        if parent is not None and parent.executor is invocation.executor:
            return await proceed(invocation)
        if PAGE_ARGUMENT in arguments and _asks_for_page(invocation):
            return await read_page(arguments[PAGE_ARGUMENT])
        _, rule, choice, top_k = self._treatments.get(id(invocation.tool.base), _UNTREATED)
        if top_k:
            arguments, count = take_top_k(invocation.called_as, arguments, top_k)
            rule = replace(rule, top_k=count or rule.top_k)
        if choice:
            arguments, detailed = take_choice(invocation.called_as, arguments, choice)
            rule = replace(rule, fields=None) if detailed else rule
        arguments = self.real(arguments)
        if arguments is not invocation.arguments:
            invocation = replace(invocation, arguments=arguments)
        result = await proceed(invocation)
        short = plainly_fits(result, rule.cap or _DEFAULT.cap)
        if isinstance(result, _Finished) or (short and not rule.reshapes and not rule.top_k):
            return result
        reader = PAGE_TOOL if self._has_page_tool else invocation.called_as
        shaper = Shaper(
            rule, reader, invocation.tool.spec.output_schema, top_k, page_terms.get() or PageTerms()
        )
        shaped = shaper.apply(result) if short else await in_own_thread(shaper.apply, result)
        if shaped is result and rule.cap == _DEFAULT.cap:
            return result
        return _Finished(*(getattr(shaped, each.name) for each in fields(shaped)))


async def read_page(reference: object) -> ToolResult:
    text, structured = await in_own_thread(PAGES.page, reference)
    return ToolResult(text=text, value=text, structured=structured)


def _asks_for_page(invocation: Invocation) -> bool:
    """Whether `_page` is meant for us, and is not a parameter that the tool has itself."""
    return invocation.name == PAGE_TOOL or PAGE_ARGUMENT not in invocation.tool.spec.parameters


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
        shown.append(PageTool(PAGE_SPEC))
        layout = replace(layout, pinned=(*layout.pinned, PAGE_TOOL))
    lean = LeanResults(treatments, has_page_tool=has_page_tool)
    return catalog.replace(tools=shown, layout=layout, middleware=(lean, *others))


def _declared(tool: Tool, rules: Mapping[str, ResultRule]) -> tuple[Tool, list[Treatment]]:
    """The tool with a spec that tells the truth about its results, and its operations' rules."""
    operations = operations_of(tool)
    applied = [rule_for(operation, tool.spec.name, rules) for operation in operations]
    choice = top_k = ""
    if tool.spec.output_schema is not None and any(rule.reshapes for rule in applied):
        tool = tool.relabelled(output_schema=None)
    if any(rule.fields for rule in applied):
        tool, choice = with_choice(tool)
    if any(rule.top_k for rule in applied):
        tool, top_k = with_top_k(tool, [rule.top_k for rule in applied])
    pairs = zip(operations, applied, strict=True)
    return tool, [Treatment(*pair, choice, top_k) for pair in pairs]


class PageTool(SchemaTool):
    async def execute(self, prepared: Json) -> ToolResult:
        return await read_page(prepared[PAGE_ARGUMENT])


PAGE_SPEC = ToolSpec(
    PAGE_TOOL,
    "Read the next page of a result that was cut short. Use it only when a result says so.",
    {
        "type": "object",
        "properties": {PAGE_ARGUMENT: {"type": "string", "description": "As the result gave it."}},
        "required": [PAGE_ARGUMENT],
    },
    hints=Hints(read_only=True, open_world=False),
)
