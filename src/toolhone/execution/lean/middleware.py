"""Applies the rules to each call from a model or a client."""

from collections.abc import Iterable
from dataclasses import fields, replace
from typing import NamedTuple

from toolhone.core.call import ToolResult
from toolhone.core.context import Invocation, Proceed
from toolhone.core.threads import in_thread
from toolhone.core.tool import Tool
from toolhone.execution.lean.fields import take_choice
from toolhone.execution.lean.handles import HANDLES
from toolhone.execution.lean.pages import PAGE_ARGUMENT, PAGES
from toolhone.execution.lean.rules import ResultRule
from toolhone.execution.lean.shaping import Shaper, plainly_fits

PAGE_TOOL = "read_result_page"
_DEFAULT = ResultRule()


class Treatment(NamedTuple):
    operation: Tool
    rule: ResultRule
    choice: str
    """The parameter that asks for a concise or a detailed result, if its tool has one."""


class _Finished(ToolResult):
    """A result that a rule has seen. Catalogs can nest, and the innermost rule is the one meant."""


class LeanResults:
    """Middleware that shortens what a model reads.

    A result's `value` stays whole, and so do the results of calls that tools make to each other.
    """

    outermost = True
    """Approval and policy must see real arguments, and reading a page is nothing to approve."""

    def __init__(
        self, treatments: Iterable[Treatment] = (), *, has_page_tool: bool = False
    ) -> None:
        self._treatments = {id(each.operation.base): each for each in treatments}
        self._has_handles = any(each.rule.handles for each in self._treatments.values())
        self._has_page_tool = has_page_tool

    async def __call__(self, invocation: Invocation, proceed: Proceed) -> ToolResult:
        parent, arguments = invocation.parent, invocation.arguments
        # An agent inside a tool has an executor of its own, and a model reads its results.
        if parent is not None and parent.executor is invocation.executor:
            return await proceed(invocation)
        if PAGE_ARGUMENT in arguments and _asks_for_page(invocation):
            return await read_page(arguments[PAGE_ARGUMENT])
        _, rule, choice = self._treatments.get(id(invocation.tool.base), (None, _DEFAULT, ""))
        if choice:
            arguments, detailed = take_choice(invocation.called_as, arguments, choice)
            rule = replace(rule, fields=None) if detailed else rule
        if self._has_handles:
            arguments = HANDLES.restore(arguments)
        if arguments is not invocation.arguments:
            invocation = replace(invocation, arguments=arguments)
        result = await proceed(invocation)
        short = plainly_fits(result, rule.cap or _DEFAULT.cap)
        if isinstance(result, _Finished) or (short and not rule.reshapes):
            return result
        reader = PAGE_TOOL if self._has_page_tool else invocation.called_as
        shaper = Shaper(rule, reader, invocation.tool.spec.output_schema)
        shaped = shaper.apply(result) if short else await in_thread(shaper.apply, result)
        if shaped is result and rule.cap == _DEFAULT.cap:
            return result
        return _Finished(*(getattr(shaped, field.name) for field in fields(shaped)))


async def read_page(reference: object) -> ToolResult:
    text, structured = await in_thread(PAGES.page, reference)
    return ToolResult(text=text, value=text, structured=structured)


def _asks_for_page(invocation: Invocation) -> bool:
    """Whether `_page` is meant for us, and is not a parameter that the tool has itself."""
    return invocation.name == PAGE_TOOL or PAGE_ARGUMENT not in invocation.tool.spec.parameters
