import pytest

from toolhone import ArgumentError, ToolSpec
from toolhone.schema import slim
from toolhone.schema.providers import export_tools
from toolhone.schema.validate import ArgumentCheck, SchemaTool


def upstream(properties, **keywords):
    return SchemaTool(ToolSpec("up", "", {"type": "object", "properties": properties, **keywords}))


def test_only_nulls_that_the_server_takes_are_sent():
    tool = upstream({"limit": {"type": "integer"}, "owner": {"type": ["string", "null"]}})
    assert tool.prepare({}) == {}
    assert tool.prepare({"limit": None, "owner": None}) == {"owner": None}


def test_json_text_is_decoded_through_any_local_pointer():
    tool = upstream(
        {
            "start": {"$ref": "#/definitions/Row"},
            "end": {"$ref": "#/properties/start"},
            "self": {"type": "string"},
        },
        definitions={"Row": {"type": "object", "properties": {"n": {"type": "integer"}}}},
    )
    assert tool.prepare({"end": '{"n":"2"}', "self": "[1]"}) == {"end": {"n": 2}, "self": "[1]"}


def test_an_error_names_the_parameter_and_the_shape():
    tool = upstream({"id": {"type": "integer"}, "to": {"enum": ["a", "b"]}}, required=["id"])
    with pytest.raises(ArgumentError) as raised:
        tool.prepare({})
    assert str(raised.value) == (
        "Invalid arguments for up: id: required, but missing. "
        'Expected: {id: integer, to?: "a"|"b"}.'
    )


def test_aliases_of_illegal_keys_are_mapped_back():
    tool = upstream({name: {"type": "integer"} for name in ("$limit", "page[size]", "page_size")})
    aliases = list(export_tools([tool.spec], "anthropic")[0]["input_schema"]["properties"])
    sent = dict(zip(aliases, [1, 2, 3], strict=True))
    assert aliases[0] == "limit"
    assert tool.prepare(sent) == {"$limit": 1, "page[size]": 2, "page_size": 3}


def test_slim_drops_only_what_says_nothing():
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "addArguments",
        "type": "object",
        "properties": {
            "title": {"title": "Title", "type": "string", "default": {"title": "kept"}},
            "n": {"title": "Copies to print", "$ref": "#/$defs/Used"},
        },
        "$defs": {"Used": {"type": "integer"}, "Unused": {"$ref": "#/$defs/Unused"}},
    }
    assert slim(schema) == {
        "type": "object",
        "properties": {
            "title": {"type": "string", "default": {"title": "kept"}},
            "n": {"title": "Copies to print", "type": "integer"},
        },
    }


def test_slim_keeps_the_draft_that_a_keyword_needs():
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "properties": {"pair": {"items": [{"type": "string"}]}},
    }
    assert slim(schema) == schema


@pytest.mark.parametrize(
    "broken",
    [{"type": "decimal"}, {"$ref": "#/$defs/gone"}, {"pattern": "("}, {"required": True}],
)
def test_a_broken_keyword_leaves_the_rest_of_the_schema_in_force(broken):
    properties = {"amount": broken, "n": {"type": "integer", "maximum": 5}}
    check = ArgumentCheck("pay", {"type": "object", "properties": properties, "required": ["n"]})
    assert check({"amount": "1,5", "n": 2}) == {"amount": "1,5", "n": 2}
    for wrong in ({"n": 6}, {"amount": 1}):
        with pytest.raises(ArgumentError):
            check(wrong)
