"""Python functions and classes as tools."""

from toolhone.functions.function_tool import BaseTool, FunctionTool, tool

__all__ = ["BaseTool", "FunctionTool", "tool"]
