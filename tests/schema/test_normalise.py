import pytest

from toolhone.schema.admit import normalise


@pytest.mark.parametrize(
    ("given", "standard"),
    [
        ({"type": "float"}, {"type": "number"}),
        ({"minimum": "-0.5", "maximum": "20"}, {"minimum": -0.5, "maximum": 20}),
        ({"type": "any", "description": "x"}, {"description": "x"}),
        (
            {"type": "tuple", "items": {"type": "dict"}},
            {"type": "array", "items": {"type": "object"}},
        ),
        ({"type": ["str", "String", None]}, {"type": ["string", "null"]}),
        ({"type": "ARRAY", "min_items": "1"}, {"type": "array", "minItems": 1}),
        ({"any_of": [{"type": "INTEGER"}], "format": None}, {"anyOf": [{"type": "integer"}]}),
        (
            {"type": "STRING", "enum": ["a"], "nullable": True},
            {"type": ["string", "null"], "enum": ["a", None]},
        ),
        (
            {"properties": {"a": {"required": True}, "b": "int"}},
            {"properties": {"a": {}, "b": {"type": "integer"}}, "required": ["a"]},
        ),
        ({"properties": []}, {"properties": {}}),
        (
            {"default": {"type": "dict"}, "const": None},
            {"default": {"type": "dict"}, "const": None},
        ),
    ],
)
def test_dialects(given, standard):
    assert normalise({"properties": {"type": given}}) == {
        "type": "object",
        "properties": {"type": standard},
    }
