"""Turns one result into what a model reads: its fields, in its format, within its cap."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from toolhone.core.call import ToolResult
from toolhone.core.jsontext import Json
from toolhone.core.tokens import count_tokens
from toolhone.execution.lean.data import data_of, exceeds
from toolhone.execution.lean.fields import select_fields
from toolhone.execution.lean.formats import render
from toolhone.execution.lean.handles import HANDLES
from toolhone.execution.lean.pages import PAGES, Page, PageStyle
from toolhone.execution.lean.rules import ResultRule
from toolhone.execution.lean.structured import StructuredShape

# Text with more characters than this to each token of the cap is not worth counting.
_SURELY_OVER = 12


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

    def apply(self, result: ToolResult) -> ToolResult:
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
        style = PageStyle(self.rule.cap, self.reader, self.rule.format, self._rewrite, shape)
        return PAGES.first_page(content, style)


def _showing(result: ToolResult, page: Page) -> ToolResult:
    """The result with this text in place of all its own. Images and the like stay."""
    others = [block for block in result.content if not _is_text(block)]
    content = ({"type": "text", "text": page.text}, *others) if others else ()
    return replace(result, text=page.text, content=content, structured=page.structured)


def _is_text(block: Json) -> bool:
    return block.get("type") == "text" or "text" in block.get("resource", ())
