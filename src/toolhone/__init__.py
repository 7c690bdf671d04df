"""Audit, curate, prove and serve the tools of LLM agents.

Names load on first use, so importing this package costs almost nothing.
"""

from typing import TYPE_CHECKING

from toolhone.core.lazy import lazy_exports
from toolhone.core.version import __version__ as __version__

if TYPE_CHECKING:
    from toolhone.agent import Agent
    from toolhone.compose import Pipeline, Step
    from toolhone.core import Catalog, Context, Hints, Tool, ToolCall, ToolResult, ToolSpec
    from toolhone.core.errors import (
        ArgumentError,
        DefinitionError,
        InputError,
        ToolError,
        ToolhoneError,
    )
    from toolhone.execution import Executor
    from toolhone.families import schema_collisions
    from toolhone.functions import BaseTool, tool
    from toolhone.sources import aload, load

__all__ = [
    "Agent", "ArgumentError", "BaseTool", "Catalog", "Context", "DefinitionError", "Executor",
    "Hints", "InputError", "Pipeline", "Step", "Tool", "ToolCall", "ToolError", "ToolResult",
    "ToolSpec", "ToolhoneError", "aload", "load", "schema_collisions", "tool",
]  # fmt: skip

if not TYPE_CHECKING:
    __getattr__, __dir__ = lazy_exports(
        globals(),
        {
            ".agent": "Agent",
            ".compose": "Pipeline Step",
            ".core": "Catalog Context Hints Tool ToolCall ToolResult ToolSpec",
            ".core.errors": "ArgumentError DefinitionError InputError ToolError ToolhoneError",
            ".execution": "Executor",
            ".families": "schema_collisions",
            ".functions": "BaseTool tool",
            ".sources": "aload load",
        },
    )
