import pytest

from toolhone import Catalog, Executor, Hints, InputError, ToolCall, ToolSpec, load, tool
from toolhone.audit import audit
from toolhone.audit.rules import RULES
from toolhone.core.errors import SourceError
from toolhone.execution.tracing import Tracer, read_trace
from toolhone.schema.validate import SchemaTool

TEXT = {"type": "string", "description": "Any words, such as 'blue'."}
FORECAST = "Give the weather forecast of a city for the next days, with rain and wind."


def made(name="forecast", description=FORECAST, hints=None, schema=None, source="", **parameters):
    schema = schema or {"type": "object", "properties": parameters, "required": list(parameters)}
    spec = ToolSpec(name, description, schema, hints=hints or Hints(read_only=True))
    return SchemaTool(spec, source)


def found(rule, *tools, **options):
    report = audit(tools, disable=set(RULES) - {rule}, **options)
    assert all(finding.message and finding.fix for finding in report.findings)
    return [(finding.severity, *finding.tools) for finding in report.findings]


def test_a_sound_catalog_has_no_findings():
    invoice = made("send_invoice", "Email an invoice to a customer.", Hints(False, False), to=TEXT)
    assert audit([made(city=TEXT), invoice]).findings == ()
    assert audit([]).to_json()["tokens"] == 0


def test_names_that_load_repaired_are_found_as_the_sources_gave_them():
    catalog = load([made(source="a"), made(source="b"), made("get.row", "Read a table's row.")])
    assert catalog.names == ["a_forecast", "b_forecast", "get_row"]
    clash, illegal = audit(catalog).findings[:2]
    assert (clash.rule, clash.tools, clash.sources) == ("name-clash", ("forecast",), ("a", "b"))
    assert (illegal.rule, illegal.severity, illegal.tools) == (
        "illegal-name",
        "error",
        ("get.row",),
    )
    assert "as in get_row" in illegal.fix


@pytest.mark.parametrize(
    ("name", "providers"),
    [
        ("a" * 65, "OpenAI"),
        ("3d_view", "Gemini"),
        ("math.sum", "OpenAI and Anthropic"),
        ("añadir", "OpenAI, Anthropic and Gemini"),
    ],
)
def test_an_illegal_name_says_who_refuses_it(name, providers):
    assert audit([made(name)]).findings[0].message.startswith(f"{providers} would refuse")


def object_of(**properties):
    return {"type": "object", "properties": properties}


@pytest.mark.parametrize(
    ("rule", "refused", "accepted"),
    [
        ("illegal-parameter", object_of(**{"page[size]": TEXT}), object_of(**{"page.size": TEXT})),
        ("root-schema", object_of() | {"oneOf": [{}]}, object_of(oneOf={"oneOf": [TEXT]})),
        ("root-schema", {"type": "string"}, object_of(type=TEXT)),
        ("root-schema", {"type": "object"}, object_of()),
        (
            "array-without-items",
            object_of(box=object_of(tags={"type": ["array", "null"]})),
            object_of(tags={"type": "array", "items": TEXT, "default": [{"type": "array"}]}),
        ),
        ("invalid-schema", object_of(n={"minimum": "low"}), object_of(n={"minimum": 1})),
        ("invalid-schema", object_of(n={"$ref": "#/$defs/N"}), object_of(n={"$ref": "#"})),
    ],
)
def test_what_a_provider_refuses_is_an_error(rule, refused, accepted):
    tools = made("bad", schema=refused), made("good", schema=accepted)
    assert found(rule, *tools) == [("error", "bad")]


@pytest.mark.parametrize(("count", "levels"), [(40, []), (128, ["warning"]), (129, ["error"])])
def test_too_many_tools(count, levels):
    tools = [made(f"tool{n}") for n in range(count)]
    assert [severity for severity, *_ in found("too-many-tools", *tools)] == levels


def test_unused_definitions_are_bloat():
    unused = {f"Part{n}": object_of(name=TEXT) for n in range(40)}
    bloated = made("bloated", schema=object_of(city=TEXT) | {"$defs": unused})
    assert found("schema-bloat", bloated, made(city=TEXT)) == [("warning", "bloated")]


def test_mega_tools():
    tools = [
        made("wide", **{f"p{n}": TEXT for n in range(25)}),
        made("many", action={"enum": [f"step{n}" for n in range(11)]}),
        made("mixed", hints=Hints(), action={"enum": ["list", "delete"]}),
        made("long", "a" * 4097),
        made("fits", "ñ" * 4096),
        made("pay", payment_method={"enum": [f"card{n}" for n in range(11)]}),
    ]
    assert sorted(found("mega-tool", *tools)) == [
        ("warning", name) for name in ("long", "many", "mixed", "wide")
    ]


def twins(boundary=""):
    return (
        made("search_documents", "Search the documents for a phrase." + boundary, query=TEXT),
        made("find_documents", "Find documents by a phrase.", query=TEXT),
        made(query=TEXT, days=TEXT),
    )


def test_tools_that_read_alike():
    pair = ("search_documents", "find_documents")
    assert found("confusable", *twins()) == [("warning", *pair)]
    assert found("identical-schema", *twins()) == [("warning", *pair)]
    assert found("missing-boundary", *twins()) == [("info", *pair)]


@pytest.mark.parametrize("clause", [" For titles use find_documents.", " No la uses con títulos."])
def test_a_boundary_clause_is_recognised(clause):
    assert found("missing-boundary", *twins(clause)) == [("info", "find_documents")]


def test_the_same_schema_alone_is_only_info():
    tools = made(query=TEXT), made("translate", "Translate a text into French.", query=TEXT)
    assert found("identical-schema", *tools) == [("info", "forecast", "translate")]


def test_one_description_for_two_tools_is_confusable_whatever_their_names():
    assert found("confusable", made("alpha"), made("omega")) == [("warning", "alpha", "omega")]


def test_a_fragmented_family():
    variants = [
        made(f"buscar_por_{axis}", f"Busca libros por {axis}.", **{axis: TEXT})
        for axis in ("titulo", "autor", "editorial")
    ]
    assert found("fragmented-family", *variants, made(city=TEXT)) == [
        ("warning", "buscar_por_titulo", "buscar_por_autor", "buscar_por_editorial")
    ]


@pytest.mark.parametrize(
    ("name", "description", "levels"),
    [
        ("sync", "", ["warning"]),
        ("sync", "TODO", ["warning"]),
        ("helper", "Does stuff with things.", ["warning"]),
        ("get_data", "Gets the data.", ["warning"]),
        ("run", "This tool is used to process the data.", ["warning"]),
        ("procesar", "Procesa los datos.", ["warning"]),
        ("delete_page", "Delete an existing page.", ["info"]),
        ("checkout", "Switches branches", []),
        ("weather", "指定した都市の天気予報を返します", []),
    ],
)
def test_vague_descriptions(name, description, levels):
    assert found("vague-description", made(name, description)) == [(s, name) for s in levels]


def test_siblings_whose_descriptions_leave_out_what_their_names_add():
    def siblings(*descriptions):
        return map(made, ("read_index", "read_notes", "read_chapter"), descriptions)

    evasive = siblings("Read a book's content.", "Read a book's extras.", "Read a part of a book.")
    assert [finding[0] for finding in found("vague-description", *evasive)] == ["warning"]
    spanish = siblings("Lee el índice del libro.", "Lee las glosas del libro.", "Lee un capítulo.")
    assert found("vague-description", *spanish) == []


def test_a_parameter_can_be_documented_in_several_ways():
    bare = {"type": "string", "title": "Path"}
    tools = [
        made("bare", "Follow the path.", path=bare),
        made("in_prose", "Follow it.\n\nArgs:\n    path: Where to go.", path=bare),
        made("by_values", mode={"enum": ["fast", "safe"]}),
        made("inside", rows={"type": "array", "items": object_of(name=TEXT)}),
        made("paging", page={"type": "integer"}),
        made("by_ref", schema=object_of(city={"$ref": "#/$defs/C"}) | {"$defs": {"C": TEXT}}),
    ]
    assert found("undocumented-parameter", *tools) == [("info", "bare")]


def test_an_id_is_opaque_unless_its_origin_or_an_example_is_given():
    def described(name, text):
        return made(name, room_id={"type": "string", "description": text})

    tools = [
        described("opaque", "The id of the room."),
        described("origin", "As list_rooms returns it."),
        described("example", "Such as R-12."),
        made("optional", schema=object_of(room_id={"type": "string"})),
        made("no_id", grid={"type": "string"}),
    ]
    assert found("opaque-id", *tools) == [("info", "opaque")]


def test_risk_hints():
    reading, deleting = made("get_room", hints=Hints()), made("delete_room", hints=Hints())
    assert found("missing-risk-hints", reading, made()) == [("info", "get_room")]
    assert found("missing-risk-hints", reading, deleting) == [
        ("warning", "get_room", "delete_room")
    ]
    tools = made("delete_room"), made("get_reset_date")
    assert found("doubtful-risk-hints", *tools) == [("warning", "delete_room")]


def test_only_results_that_a_model_reads_are_oversized(tmp_path):
    @tool
    def dump(rows: int) -> str:
        """Dump rows."""
        return "row, " * rows

    @tool
    def count() -> int:
        """Count rows."""
        return len(dump.invoke({"rows": 30_000}))

    calls = [ToolCall("1", "count"), *(ToolCall("2", "dump", {"rows": n}) for n in (5, 6000))]
    Executor([dump, count], [Tracer(tmp_path / "trace.jsonl")]).run(calls)
    report = audit([dump, count], spans=read_trace(tmp_path / "trace.jsonl"))
    (finding,) = (each for each in report.findings if each.rule == "oversized-result")
    assert finding.tools == ("dump",)
    assert "in 1 of 2 calls, at most 12,0" in finding.message


def test_half_a_catalog_is_not_audited():
    with pytest.raises(InputError, match="did not start"):
        audit(Catalog([made()], failures=[SourceError("did not start", source="git")]))


@pytest.mark.parametrize(
    ("name", "text", "other", "theirs"),
    [
        ("buscar", "Busca documentos.", "buscar_papers", "Busca papers y documentos en la base."),
        ("find_docs", "Search files.", "find_pages", "Search the wiki's pages and attached files."),
    ],
)
def test_a_search_that_says_only_what_another_does_is_vague_and_confusable(
    name, text, other, theirs
):
    tools = made(name, text, query=TEXT), made(other, theirs, query=TEXT)
    assert found("vague-description", *tools) == [("warning", name)]
    assert found("confusable", *tools) == [("warning", name, other)]
