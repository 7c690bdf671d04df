import json
import re
from copy import deepcopy
from typing import Annotated, Literal

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from toolhone import ToolSpec, load, tool
from toolhone.schema.providers import export_tools
from toolhone.schema.validate import SchemaTool
from toolhone.schema.walk import lookup, references, walk

MODES = [
    ("openai", False),
    ("openai", True),
    ("openai-responses", True),
    ("anthropic", False),
    ("anthropic", True),
    ("gemini", False),
]
TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def record(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def schema_in(entry):
    entry = entry.get("function", entry)
    keys = ("parameters", "input_schema", "parametersJsonSchema", "inputSchema")
    return next(entry[key] for key in keys if key in entry)


def exported(schema, format="openai", strict=False):
    return schema_in(export_tools([ToolSpec("t", "", schema)], format, strict=strict)[0])


def assert_acceptable(entry, format):
    """The rules that the providers publish."""
    entry = entry.get("function", entry)
    schema = schema_in(entry)
    assert re.fullmatch(r"[A-Za-z_][\w-]{0,63}", entry["name"], re.ASCII)
    assert jsonschema_rs.meta.is_valid({k: v for k, v in schema.items() if k != "$schema"})
    assert schema["type"] == "object"
    assert not schema.keys() & {"oneOf", "anyOf", "allOf", "enum", "not", "$ref"}
    assert all(re.fullmatch(r"[\w.-]{1,64}", key, re.ASCII) for key in schema["properties"])
    assert all(lookup(schema, reference) is not None for reference in references(schema))
    for node in walk(schema):
        assert "array" not in node.get("type", "") or isinstance(node["items"], dict)
        if format == "gemini":
            assert not node.keys() & {"$schema", "const", "exclusiveMinimum", "format", "title"}
        if entry.get("strict"):
            assert_strict(node, format)


def assert_strict(node, format):
    assert node.keys() & {"type", "anyOf", "$ref"}
    assert not node.keys() & {"oneOf", "allOf", "not", "if", "default", "minLength", "prefixItems"}
    if "object" in node.get("type", ""):
        assert node["additionalProperties"] is False
        assert format == "anthropic" or node["required"] == list(node["properties"])
    if format == "anthropic":
        assert not node.keys() & {"minimum", "maximum", "maxItems"}
    else:
        assert "$ref" not in node or len(node) == 1


def test_the_shape_of_each_format():
    schema = record(["q"], q=TEXT)
    specs, named = [ToolSpec("find", "Finds.", schema)], {"name": "find", "description": "Finds."}
    assert {format: export_tools(specs, format)[0] for format, _ in [*MODES, ("mcp", 0)]} == {
        "mcp": named | {"inputSchema": schema},
        "openai": {"type": "function", "function": named | {"parameters": schema}},
        "openai-responses": {"type": "function", **named, "parameters": schema, "strict": False},
        "anthropic": named | {"input_schema": schema},
        "gemini": named | {"parametersJsonSchema": schema},
    }


def test_a_tool_without_parameters_gets_properties_and_its_spec_is_untouched():
    schema = {"type": "object"}
    assert exported(schema) == {"type": "object", "properties": {}}
    assert schema == {"type": "object"}


def test_a_union_at_the_root_becomes_one_object_that_says_the_choices():
    by_id = record(["kind", "id"], kind={"const": "id"}, id=NUMBER)
    by_name = record(["kind", "name"], kind={"const": "name"}, name=TEXT)
    schema = {"type": "object", "oneOf": [{"$ref": "#/$defs/Id"}, by_name], "$defs": {"Id": by_id}}
    assert exported(schema, "anthropic") == {
        **record(
            ["kind"], kind={"anyOf": [{"const": "id"}, {"const": "name"}]}, id=NUMBER, name=TEXT
        ),
        "description": "Give one of: kind='id', id; or kind='name', name.",
    }


def test_any_local_pointer_resolves_and_cycles_stay_references():
    folder = record(subs={"type": "array", "items": {"$ref": "#/definitions/Folder"}})
    schema = record(start=NUMBER, end={"$ref": "#/properties/start"}, top=folder)
    result = exported(schema | {"definitions": {"Folder": folder}})
    assert result["properties"]["end"] == {"$ref": "#/$defs/start"}
    assert result["$defs"]["start"] == NUMBER
    assert result["$defs"]["Folder"]["properties"]["subs"]["items"] == {"$ref": "#/$defs/Folder"}


@pytest.mark.parametrize("format", ["openai", "mcp"])
def test_a_remote_reference_becomes_any_value(format):
    remote = {"$ref": "https://example.invalid/a.json", "description": "A."}
    assert exported(record(a=remote), format)["properties"] == {"a": {"description": "A."}}


def test_arrays_and_tuples_get_items():
    pair = {"type": "array", "items": [NUMBER, TEXT], "additionalItems": False}
    assert exported(record(any={"type": "array"}, pair=pair))["properties"] == {
        "any": {"type": "array", "items": {}},
        "pair": {
            "type": "array",
            "prefixItems": [NUMBER, TEXT],
            "items": {"anyOf": [NUMBER, TEXT]},
            "maxItems": 2,
        },
    }


@pytest.mark.parametrize("wrap", [lambda s: s, lambda s: {"type": "object", "allOf": [s]}])
def test_illegal_keys_get_aliases_that_map_back(wrap):
    sent = {"$limit": 1, "page[size]": 2, "page_size": 3}
    schema = wrap(record(sent, **dict.fromkeys(sent, NUMBER)))
    aliases = exported(schema, "anthropic")["required"]
    assert len(set(aliases)) == 3 and all(re.fullmatch(r"\w+", alias) for alias in aliases)
    call = dict(zip(aliases, sent.values(), strict=True))
    assert SchemaTool(ToolSpec("t", "", schema)).prepare(call) == sent


class Circle(BaseModel):
    kind: Literal["circle"]


class Square(BaseModel):
    kind: Literal["square"]
    side: int = 1


def test_a_discriminated_union_is_strict_and_its_nulls_mean_not_set():
    @tool
    def draw(shapes: list[Annotated[Circle | Square, Field(discriminator="kind")]], ink: int = 2):
        return shapes, ink

    schema = exported(draw.spec.input_schema, strict=True)
    assert schema["properties"]["shapes"]["items"].keys() == {"anyOf"}
    call = {"shapes": [{"kind": "circle"}], "ink": None}
    assert jsonschema_rs.is_valid(schema, call)
    assert draw.invoke(call) == ([Circle(kind="circle")], 2)


def test_strict_keeps_a_dropped_bound_in_the_description():
    schema = record(n={"type": "integer", "minimum": 1, "description": "Rows."})
    assert exported(schema, "anthropic", True)["properties"]["n"] == {
        "type": "integer",
        "description": "Rows. (minimum: 1)",
    }


@pytest.mark.parametrize(
    ("format", "child", "reason"),
    [
        ("openai", {"type": "object", "additionalProperties": TEXT}, "keys are not all listed"),
        ("openai", {}, "any type"),
        ("openai", {"enum": list(range(1001))}, "1,000 enum values"),
        ("anthropic", {"$ref": "#"}, "recursive"),
        ("anthropic", record(**{f"p{n}": TEXT for n in range(25)}), "24 optional"),
    ],
)
def test_a_tool_with_no_strict_form_goes_without_it_alone(caplog, format, child, reason):
    specs = [ToolSpec("odd", "", record(a=child)), ToolSpec("plain", "", record(a=TEXT))]
    entries = export_tools(specs, format, strict=True)
    assert [entry.get("function", entry).get("strict") for entry in entries] == [None, True]
    assert re.search(f"{reason}.*: odd", caplog.text)


@pytest.mark.parametrize(("format", "strict"), MODES)
def test_real_catalogs_are_acceptable(shared_data, format, strict):
    files = [
        *shared_data.glob("catalogs/*.json"),
        shared_data / "selection/bfcl-multiple/tools.json",
    ]
    for entry in export_tools(load(*files).specs, format, strict=strict):
        assert_acceptable(entry, format)


# Each strategy gives a schema with a value that it accepts.
LEAVES = st.sampled_from(
    [
        (TEXT | {"minLength": 1, "format": "uri", "default": "a"}, "x"),
        (NUMBER | {"exclusiveMinimum": 0, "title": "N"}, 3),
        ({"type": ["number", "null"]}, None),
        ({"enum": ["a", 1]}, 1),
        ({"const": "k"}, "k"),
        ({"type": "array"}, [1]),
        ({"type": "object"}, {"z": 1}),
        ({"not": TEXT}, 1),
        ({"$ref": "#/$defs/Node", "description": "A node."}, {"next": {}}),
        ({"$ref": "#/$defs/Node/properties/next"}, {}),
        ({"$ref": "#leaf"}, "x"),
        ({"allOf": [TEXT, {"maxLength": 3}]}, "x"),
        (True, 1),
    ]
)
DEFINITIONS = {"Node": record(next={"$ref": "#/$defs/Node"}), "Leaf": TEXT | {"$anchor": "leaf"}}


def records(inner):
    def build(members, required):
        schemas = {name: schema for name, (schema, _) in members.items()}
        values = {name: value for name, (_, value) in members.items()}
        return record(list(members)[:required], **schemas), values

    keys = st.sampled_from(["a", "type", "properties", "items"])
    return st.builds(build, st.dictionaries(keys, inner, max_size=3), st.integers(0, 2))


def nested(inner):
    return st.one_of(
        records(inner),
        inner.map(lambda one: ({"type": "array", "items": one[0]}, [one[1]])),
        inner.map(
            lambda one: ({"type": "array", "prefixItems": [one[0]], "items": False}, [one[1]])
        ),
        inner.map(lambda one: ({"allOf": [one[0]], "description": "Wrapped."}, one[1])),
        st.tuples(inner, inner).map(lambda two: ({"anyOf": [two[0][0], two[1][0]]}, two[1][1])),
    )


ROOTS = records(st.recursive(LEAVES, nested, max_leaves=5))


@settings(max_examples=150)
@given(ROOTS, ROOTS, st.sampled_from(["plain", "allOf", "anyOf", "$ref"]))
def test_any_schema_is_acceptable_and_still_takes_its_valid_calls(one, other, form):
    (body, call), definitions = one, DEFINITIONS | {"Body": one[0]}
    root = {
        "plain": body,
        "allOf": {"allOf": [body, record(extra=TEXT)]},
        "anyOf": {"anyOf": [other[0] | {"additionalProperties": False}, body]},
        "$ref": {"$ref": "#/$defs/Body"},
    }[form]
    schema = json.loads(json.dumps(root | {"type": "object", "$defs": definitions}))
    untouched = deepcopy(schema)
    assert jsonschema_rs.is_valid(schema, call)
    for format, strict in MODES:
        [entry] = export_tools([ToolSpec("a.b", "", schema)], format, strict=strict)
        assert_acceptable(entry, format)
        # OpenAI's strict mode wants a null for each key that a call leaves out.
        if not (strict and format.startswith("openai")):
            assert jsonschema_rs.is_valid(schema_in(entry), call)
    assert schema == untouched
