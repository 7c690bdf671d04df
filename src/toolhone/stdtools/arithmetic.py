"""`calculator`: arithmetic on simpleeval, narrowed to numbers of a bounded size."""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from toolhone.core.errors import ToolError
from toolhone.functions import tool

_MAX_LENGTH = 1_000
_MAX_DIGITS = 1_000
_MAX_BITS = int(_MAX_DIGITS / math.log10(2))
_SIGNS = str.maketrans({"^": "**", "×": "*", "·": "*", "÷": "/", "−": "-", "π": "pi", "\n": " "})
_ALLOWED = (ast.Expression, ast.BinOp, ast.UnaryOp, ast.Call, ast.Name, ast.Load)
_USAGE = "Write numbers with a decimal point and no separators or units, as in (1200.5 + 3) * 2."


@tool(read_only=True, idempotent=True, open_world=False)
def calculator(expression: str) -> int | float:
    """Calculate an arithmetic expression with + - * / // % ** and functions such as sqrt or round.

    Args:
        expression: The expression, such as "(2 + 3) * 7".
    """
    from simpleeval import FunctionNotDefined, InvalidExpression, NameNotDefined, SimpleEval

    tree = _parse(expression)
    evaluator = SimpleEval(operators=_OPERATORS, functions=_FUNCTIONS, names=_NAMES)
    try:
        value = _bounded(evaluator.eval(expression, previously_parsed=tree.body))
    except (NameNotDefined, FunctionNotDefined) as error:
        name = getattr(error, "func_name", None) or error.name
        known = ", ".join([*_NAMES, *_FUNCTIONS])
        raise ToolError(f"{name!r} is not known. Use numbers and these: {known}.") from None
    except ZeroDivisionError:
        raise ToolError("Division by zero.") from None
    except OverflowError:
        raise ToolError("The result is too large to calculate.") from None
    except (InvalidExpression, ValueError, TypeError, RecursionError) as error:
        raise ToolError(f"Cannot calculate that: {error}.") from None
    return _tidy(value)


def _parse(expression: str) -> ast.Expression:
    if len(expression) > _MAX_LENGTH:
        raise ToolError(f"The expression is longer than {_MAX_LENGTH} characters. Split it up.")
    try:
        tree = ast.parse(expression.translate(_SIGNS).strip().rstrip("= "), mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ToolError(f"That is not an arithmetic expression. {_USAGE}") from None
    for node in ast.walk(tree):
        is_number = isinstance(node, ast.Constant) and type(node.value) in (int, float)
        if not (is_number or isinstance(node, _ALLOWED) or type(node) in _OPERATORS):
            raise ToolError(f"Only numbers, operators and functions are allowed. {_USAGE}")
    return tree


def _bounded(value: Any) -> int | float:
    if not isinstance(value, int | float) or value != value:
        raise ValueError("the result is not a real number")
    if value.bit_length() > _MAX_BITS if isinstance(value, int) else math.isinf(value):
        raise OverflowError
    return value


def _power(base: Any, exponent: Any) -> Any:
    # simpleeval's own limit lets 9**3999999 through, which takes seconds.
    if abs(base) > 1 and exponent * math.log10(abs(base)) > _MAX_DIGITS:
        raise OverflowError
    return base**exponent


def _factorial(number: Any) -> int:
    if number > _MAX_DIGITS:
        raise OverflowError
    return math.factorial(number)


def _round(number: Any, digits: int = 0) -> Any:
    """Halves go away from zero, as people expect of prices; Python's `round` goes to even."""
    if abs(digits) > _MAX_DIGITS:
        raise OverflowError
    scale = Fraction(10) ** operator.index(digits)
    rounded = math.floor(abs(Fraction(repr(_tidy(number)))) * scale + Fraction(1, 2)) / scale
    rounded = rounded if number >= 0 else -rounded
    return int(rounded) if rounded.denominator == 1 else float(rounded)


def _tidy(value: int | float) -> int | float:
    """Hide binary noise: 0.1 + 0.2 is 0.3, and 10 / 2 is 5."""
    if isinstance(value, int):
        return value
    if value.is_integer() and abs(value) < 2**53:
        return int(value)
    value = float(f"{value:.15g}")
    return int(value) if value.is_integer() and abs(value) < 1e15 else value


def _checked(function: Any) -> Callable[..., int | float]:
    return lambda *operands: _bounded(function(*operands))


_NAMES = {"pi": math.pi, "e": math.e}
_OPERATORS = {
    node: _checked(function)
    for node, function in {
        ast.Add: operator.add,
        ast.Sub: operator.sub,
        ast.Mult: operator.mul,
        ast.Div: operator.truediv,
        ast.FloorDiv: operator.floordiv,
        ast.Mod: operator.mod,
        ast.Pow: _power,
        ast.USub: operator.neg,
        ast.UAdd: operator.pos,
    }.items()
}
_FROM_MATH = "sqrt exp log log10 log2 sin cos tan asin acos atan degrees radians floor ceil gcd"
_FUNCTIONS = {
    name: _checked(function)
    for name, function in {
        **{name: getattr(math, name) for name in _FROM_MATH.split()},
        "ln": math.log,
        "abs": abs,
        "min": min,
        "max": max,
        "pow": _power,
        "round": _round,
        "factorial": _factorial,
    }.items()
}
