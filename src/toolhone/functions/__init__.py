"""Python functions and classes as tools."""

from toolhone.functions.base_tool import BaseTool
from toolhone.functions.function_tool import FunctionTool, tool

__all__ = ["BaseTool", "FunctionTool", "tool"]
