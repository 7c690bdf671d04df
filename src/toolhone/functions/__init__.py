"""Python functions and classes as tools."""

from toolhone.functions.function_tool import BaseTool, tool

__all__ = ["BaseTool", "tool"]
