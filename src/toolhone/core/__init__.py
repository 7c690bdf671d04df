"""The types that every other package shares.

Names load on first use, so that `toolhone --help` does not pay for asyncio.
"""

from typing import TYPE_CHECKING

from toolhone.core.lazy import lazy_exports

if TYPE_CHECKING:
    from toolhone.core.call import ToolCall, ToolResult
    from toolhone.core.catalog import Catalog
    from toolhone.core.spec import Hints, ToolSpec, rent
    from toolhone.core.tool import Context, Invocation, Proceed, Tool

__all__ = [
    "Catalog", "Context", "Hints", "Invocation", "Proceed", "Tool", "ToolCall", "ToolResult",
    "ToolSpec", "rent",
]  # fmt: skip

if not TYPE_CHECKING:
    __getattr__, __dir__ = lazy_exports(
        globals(),
        {
            ".call": "ToolCall ToolResult",
            ".catalog": "Catalog",
            ".spec": "Hints ToolSpec rent",
            ".tool": "Context Invocation Proceed Tool",
        },
    )
