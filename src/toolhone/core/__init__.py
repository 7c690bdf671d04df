"""The types that every other package shares.

Names load on first use, so that `toolhone --help` does not pay for asyncio.
"""

from typing import TYPE_CHECKING

from toolhone.core.lazy import lazy_exports

if TYPE_CHECKING:
    from toolhone.core.call import ToolCall, ToolResult
    from toolhone.core.catalog import Catalog, Layout, Route
    from toolhone.core.jsontext import Json
    from toolhone.core.loops import run_blocking, run_on
    from toolhone.core.names import split_words
    from toolhone.core.risk import Risk, risk_of
    from toolhone.core.router import Router, Target
    from toolhone.core.spec import Hints, ToolSpec, count_tokens, rent
    from toolhone.core.tool import Context, Invocation, Middleware, Proceed, Tool

__all__ = [
    "Catalog", "Context", "Hints", "Invocation", "Json", "Layout", "Middleware", "Proceed", "Risk",
    "Route", "Router", "Target", "Tool", "ToolCall", "ToolResult", "ToolSpec", "count_tokens",
    "rent", "risk_of", "run_blocking", "run_on", "split_words",
]  # fmt: skip

if not TYPE_CHECKING:
    __getattr__, __dir__ = lazy_exports(
        globals(),
        {
            ".call": "ToolCall ToolResult",
            ".catalog": "Catalog Layout Route",
            ".jsontext": "Json",
            ".loops": "run_blocking run_on",
            ".names": "split_words",
            ".risk": "Risk risk_of",
            ".router": "Router Target",
            ".spec": "Hints ToolSpec count_tokens rent",
            ".tool": "Context Invocation Middleware Proceed Tool",
        },
    )
