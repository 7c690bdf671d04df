"""Finds the tools that a Python tool's code refers to, whether or not it declares them."""

import dis
import inspect
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType
from typing import Any

from toolhone.core.tool import Tool
from toolhone.functions import BaseTool, FunctionTool
from toolhone.functions.signature import defining_function


def mentioned_tools(tool: Tool) -> list[Tool]:
    """The tools among its function's globals and closure, and a `BaseTool`'s attributes."""
    base = tool.base
    if not isinstance(base, BaseTool | FunctionTool):
        return []
    is_class = isinstance(base, BaseTool)
    function = defining_function(getattr(base, "run" if is_class else "__wrapped__"))
    if not isinstance(code := getattr(function, "__code__", None), CodeType):
        return []
    values = list(_closure(function))
    for operation, name in _loads(code):
        if operation == "LOAD_GLOBAL":
            values.append(function.__globals__.get(name))
        elif is_class:
            values.append(inspect.getattr_static(base, name, None))
    return [value for value in values if isinstance(value, Tool)]


def _closure(function: Any) -> Iterator[object]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # a variable that has no value yet
            yield cell.cell_contents


def _loads(code: CodeType) -> Iterator[tuple[str, str]]:
    """The globals and attributes that the code reads, in its lambdas and comprehensions too."""
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD"):
            yield instruction.opname, instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _loads(constant)
