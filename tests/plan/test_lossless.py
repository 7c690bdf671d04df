from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st
from mcp.shared.inbound import find_invalid_x_mcp_header

from toolhone import Catalog
from toolhone.core.catalog import Route
from toolhone.plan import Hide, Plan, Slim, apply_plan, check_lossless
from toolhone.plan.edits import Absorb, Merge
from toolhone.schema import slim
from toolhone.schema.sampling import sample_arguments
from toolhone.schema.validate import compile_schema

NAMES = st.sampled_from(["id", "title", "type", "action", "query", "properties", "$top", "a_id"])
LEAVES = st.sampled_from(
    [
        {"type": "string", "title": "Title"},
        {"type": "string", "minLength": 9, "description": "Never empty."},
        {"type": "integer", "minimum": 3, "default": 4},
        {"type": "boolean"},
        {"enum": ["a", "b"]},
        {"anyOf": [{"type": "string"}, {"type": "integer"}]},
        {"type": "object", "additionalProperties": {}, "propertyNames": {"type": "string"}},
        {"$ref": "#/$defs/Row", "description": "A row."},
        {"$ref": "#/$defs/Row"},
        {},
    ]
)


def objects(values):
    return st.dictionaries(NAMES, values, max_size=4).flatmap(
        lambda properties: st.fixed_dictionaries(
            {
                "type": st.just("object"),
                "properties": st.just(properties),
                "required": st.integers(0, 2).map(lambda count: list(properties)[:count]),
            },
            optional={"additionalProperties": st.booleans()},
        )
    )


VALUES = st.recursive(
    LEAVES,
    lambda inner: (
        inner.map(lambda item: {"type": "array", "items": item})
        | inner.map(lambda one: {"anyOf": [one, {"type": "null"}], "default": None})
        | objects(inner)
    ),
    max_leaves=4,
)
ROWS = st.sampled_from(
    [{"type": "integer"}, {"type": "object", "properties": {"next": {"$ref": "#/$defs/Row"}}}]
)
SCHEMAS = st.builds(lambda body, row: body | {"$defs": {"Row": row}}, objects(VALUES), ROWS)


@settings(max_examples=100)
@given(st.lists(SCHEMAS, min_size=2, max_size=3), st.integers(), st.booleans())
def test_any_valid_call_arrives_unchanged_through_a_merge(echo, call, schemas, seed, several):
    original = Catalog(echo(f"op{index}", schema=schema) for index, schema in enumerate(schemas))
    unified = {
        tool.spec.name: {next(iter(tool.spec.parameters)): "shared"}
        for tool in original
        if tool.spec.parameters
    }
    members = dict(zip("abc", original.names, strict=False))
    merge = Merge(merge="all", members=members, renamed=unified, several=several)
    plan = Plan(edits=[Slim(slim="all"), merge])
    curated = apply_plan(plan, original)
    assert check_lossless(original, curated, plan).losses == {}
    shown = compile_schema(curated["all"].spec.input_schema)
    for tool in original:
        arguments = sample_arguments(tool.spec.input_schema, Random(seed), 0.7)
        if compile_schema(tool.spec.input_schema).is_valid(arguments):
            sent = curated.routes[tool.spec.name].arguments_for(arguments)
            assert shown.is_valid(sent)
            assert call(curated, "all", **sent).value == [tool.spec.name, arguments]


@settings(max_examples=100)
@given(SCHEMAS, SCHEMAS, st.integers())
def test_a_slimmed_schema_passes_and_fails_the_same_arguments(schema, other, seed):
    before, after = compile_schema(schema), compile_schema(slim(schema))
    random = Random(seed)
    for source in (schema, other, schema, other):
        arguments = sample_arguments(source, random, 0.7)
        for sent in (arguments, dict.fromkeys(arguments)):
            assert before.is_valid(sent) == after.is_valid(sent)


def test_members_that_mirror_one_header_make_a_tool_that_clients_list(echo, call):
    def member(name, parameter, kind):
        mirrored = {"type": kind, "x-mcp-header": "Region"}
        return echo(name, schema={"type": "object", "properties": {parameter: mirrored}})

    original = Catalog(
        [
            member("a", "region", "string"),
            member("b", "zone", "string"),
            member("c", "zone", "integer"),
        ]
    )
    curated = apply_plan(Plan(edits=[Merge(merge="all", members={n: n for n in "abc"})]), original)
    assert find_invalid_x_mcp_header(curated["all"].spec.input_schema) is None
    assert curated.operations["b"].spec.parameters["zone"]["x-mcp-header"] == "Region"
    assert call(curated, "all", action="b", zone="eu").value == ["b", {"zone": "eu"}]


def test_the_check_finds_each_kind_of_loss(desk):
    narrower = {"type": "object", "properties": {"year": {"type": "string"}}}
    broken = Catalog(
        [
            desk["find_by_title"].relabelled(input_schema={"type": "object"}),
            desk["find_by_year"].relabelled(input_schema=narrower),
            *desk.tools[2:5],
        ]
    )
    broken.routes["get_owner"] = Route("get_state")
    losses = check_lossless(desk, broken).losses
    assert "does not show its parameter" in losses.pop("find_by_title")
    assert "refuses the valid call" in losses.pop("find_by_year")
    assert "arrives as" in losses.pop("get_owner")
    assert losses == {"old_find": "it has no route"}


def test_hiding_is_no_loss_but_absorbing_into_a_misfit_is(desk):
    absorb = Absorb(absorb="old_find", into="find_by_year", renamed={"text": "year"}, accepted=True)
    plan = Plan(edits=[Hide(hide="get_owner"), absorb])
    coverage = check_lossless(desk, apply_plan(plan, desk), plan)
    assert (coverage.withheld, list(coverage.losses)) == (("get_owner",), ["old_find"])
    assert (coverage.routed, coverage.lossless) == (4, False)
