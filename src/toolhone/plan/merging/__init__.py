"""Makes one tool of several operations."""

from toolhone.plan.merging.tool import MergedTool

__all__ = ["MergedTool"]
