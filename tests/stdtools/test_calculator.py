import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolhone import ToolError
from toolhone.stdtools import calculator


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("25 * 4", 100),
        (" (2 + 3) × 7 = ", 35),
        ("2^10 + 1", 1025),
        ("10 / 2", 5),
        ("0.1 + 0.2", 0.3),
        ("2500 * 3 * (1 - 0.2)", 6000),
        ("-7 // 2 + 7 % 4", -1),
        ("sqrt(16) + factorial(5) + max(1, 2)", 126),
        ("round(2.675, 2)", 2.68),
        ("round(-2.5)", -3),
        ("round(1250, -2)", 1300),
        ("2**200", 2**200),
    ],
)
def test_values(expression, value):
    result = calculator.invoke({"expression": expression})
    assert (result, type(result)) == (value, type(value))


@pytest.mark.parametrize(
    ("expression", "says"),
    [
        ("9**9**9", "too large"),
        ("9**3999999", "too large"),
        ("pow(10**900, 900)", "too large"),
        ("10**900 * 10**900", "too large"),
        ("factorial(10**9)", "too large"),
        ("round(1, -10**9)", "too large"),
        ("1e999", "too large"),
        ("1 / 0", "zero"),
        ("(-8) ** 0.5", "not a real number"),
        ("sqrt", "not a real number"),
        ("price * 2", "'price' is not known"),
        ("open(1)", "'open' is not known"),
        ("1,5 + 2", "decimal point"),
        ("1,000 * 3", "decimal point"),
        ("'a' * 9", "Only numbers"),
        ("(1).__class__", "Only numbers"),
        ("1; 2", "not an arithmetic"),
        ("", "not an arithmetic"),
        ("1+" * 600 + "1", "longer than"),
    ],
)
def test_refusals(expression, says):
    with pytest.raises(ToolError, match=says):
        calculator(expression)


PIECES = [*"()+-*/%^,.", "0", "9", "99999", "1e308", "pi", "sqrt(", "factorial(", "round(", "log("]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_any_text_gives_a_number_or_a_tool_error(expression):
    try:
        assert type(calculator(expression)) in (int, float)
    except ToolError as error:
        assert str(error)
