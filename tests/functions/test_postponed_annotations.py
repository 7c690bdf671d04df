from __future__ import annotations

from dataclasses import dataclass
from typing import Literal
from unittest import mock

import pytest

from toolhone import Context, DefinitionError, Executor, ToolCall, tool


def test_hints_resolve_in_the_wrapped_functions_module_and_context_is_hidden():
    @tool
    @mock.patch.dict("os.environ")  # a decorator from another module
    def paint(shade: Literal["red", "teal"], ctx: Context):
        return shade, ctx.call_id

    assert paint.spec.parameters == {"shade": {"enum": ["red", "teal"], "type": "string"}}
    [result] = Executor([paint]).run([ToolCall("c7", "paint", {"shade": "red"})])
    assert result.value == ("red", "c7")


def test_a_local_class_resolves():
    @dataclass
    class Point:
        x: int

    @tool
    def move(to: Point):
        return to

    assert move.invoke({"to": {"x": 1}}) == Point(1)


def test_an_unresolvable_hint_names_its_parameter():
    def paint(shade: str, brush: Missing): ...  # noqa: F821

    with pytest.raises(DefinitionError, match="parameter 'brush'"):
        tool(paint)
