import pytest

from toolhone import ArgumentError, ToolSpec
from toolhone.schema.admit import normalise
from toolhone.schema.validate import SchemaTool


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


@pytest.mark.parametrize(
    "owner",
    [
        {"type": "string", "nullable": True},
        {"enum": ["ana"], "nullable": True},
        {"const": "ana", "nullable": True},
        {"$ref": "#/$defs/Name", "nullable": True},
        {"allOf": [{"$ref": "#/$defs/Name"}], "nullable": True},
        {"allOf": [{"$ref": "#/$defs/Name"}, {"nullable": True}]},
        {"type": "string", "allOf": [{"$ref": "#/$defs/Name"}], "nullable": True},
        {"oneOf": [{"type": "string"}, {"type": "array"}], "nullable": True},
        {"anyOf": [{"type": "string"}, {"type": "array"}], "nullable": True},
    ],
)
def test_a_null_is_sent_wherever_nullable_is_written(owner):
    schema = {"properties": {"owner": owner}, "$defs": {"Name": {"type": "string"}}}
    tool = SchemaTool(ToolSpec("assign", "", normalise(schema)))
    for value in (None, "ana"):
        assert tool.prepare({"owner": value}) == {"owner": value}
    with pytest.raises(ArgumentError):
        tool.prepare({"owner": 7})
