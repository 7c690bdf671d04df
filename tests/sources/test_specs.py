import io
import json

import pytest
from ruamel.yaml import YAML

from toolhone import Hints, InputError, ToolSpec, load
from toolhone.schema.validate import compile_schema

SCHEMA = {"type": "object", "properties": {"año": {"type": "integer"}}, "required": ["año"]}
NAMED = {"name": "buscar", "description": "Búsqueda por año — rápida"}
MCP = NAMED | {"inputSchema": SCHEMA}
SPEC = ToolSpec(NAMED["name"], NAMED["description"], SCHEMA)
GEMINI = {"type": "OBJECT", "properties": {"año": {"type": "INTEGER"}}, "required": ["año"]}


def dump_yaml(document):
    YAML().dump(document, out := io.StringIO())
    return out.getvalue()


@pytest.mark.parametrize(
    "document",
    [
        MCP,
        [MCP, None, {}],
        {"tools": [MCP]},
        {"jsonrpc": "2.0", "id": 1, "result": {"tools": [MCP]}},
        [{"type": "function", "function": NAMED | {"parameters": SCHEMA}}],
        {"model": "m", "tools": [{"type": "function", **NAMED, "parameters": SCHEMA}]},
        {"functions": [NAMED | {"parameters": json.dumps(SCHEMA)}]},
        [NAMED | {"input_schema": SCHEMA}],
        {"tools": [{"functionDeclarations": [NAMED | {"parameters": GEMINI}]}]},
        {"function_declarations": [NAMED | {"parametersJsonSchema": SCHEMA}]},
        {"toolConfig": {"tools": [{"toolSpec": NAMED | {"inputSchema": {"json": SCHEMA}}}]}},
        {"tools": {"buscar": {"description": NAMED["description"], "parameters": SCHEMA}}},
        {"Tools ": [{"Name": " buscar ", "DESCRIPTION": SPEC.description, "Input Schema": SCHEMA}]},
    ],
)
def test_every_shape_gives_the_same_spec(write, document):
    assert load(write("tools.json", document)).specs == (SPEC,)
    assert load(write("tools.yaml", dump_yaml(document))).specs == (SPEC,)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("name", ["tools.json", "tools.yaml", "tools.txt"])
def test_as_windows_saves_it(folder, encoding, name):
    text = dump_yaml([MCP]) if "yaml" in name else json.dumps([MCP], indent=1, ensure_ascii=False)
    (folder / name).write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert load(name).specs == (SPEC,)


def test_yaml_words_stay_names(write):
    path = write(
        "tools.yaml",
        """
        - name: no
          annotations: {readOnlyHint: yes}
        - name: on
          parameters: {properties: {true: {type: string, enum: [yes, 007, 2026-01-31]}}}
        - name: true
        """,
    )
    catalog = load(path)
    assert catalog.names == ["no", "on", "true"]
    assert catalog["no"].spec.hints == Hints(read_only=True)
    assert catalog["on"].spec.parameters["true"]["enum"] == ["yes", "007", "2026-01-31"]


def test_json_lines_with_dotted_names(write):
    lines = [{"name": "math.hypot", "parameters": {"type": "dict"}}, {"name": "math.sin"}]
    catalog = load(write("bfcl.json", "\n".join(map(json.dumps, lines))))
    assert catalog.names == ["math_hypot", "math_sin"]
    assert catalog["math.hypot"].spec.input_schema == {"type": "object"}


def test_a_providers_own_tool_is_left_out_with_a_warning(write, caplog):
    assert load(write("tools.json", [{"type": "web_search"}, MCP])).names == ["buscar"]
    assert "web_search" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[\n{"name": "a"},\n{"description": "b"}]', "t.json:3: has a tool without a name"),
        ('[{"name": "a",\n"inputShema": {}}]', "t.json:2: 'inputShema' is not a key"),
        ('{"tools": [\n"a"]}', "t.json:2: has something other than a tool"),
        ('{\n"mcpServer": {"a": {}}}', "t.json:2: .*Did you mean 'mcpServers'"),
        ("[\n{'name': 'a'}]", "t.json:2: is not valid JSON.*double quotes"),
        ('{"asyncapi": "3", "servers": []}', "Give a list of tools"),
        ("", "is empty"),
    ],
)
def test_mistakes_give_the_line(write, text, message):
    with pytest.raises(InputError, match=message):
        load(write("t.json", text))


def test_a_misspelt_file_gets_the_nearest(write):
    write("tools.json", [MCP])
    with pytest.raises(InputError, match=r"no such file\. Did you mean 'tools\.json'"):
        load("tools.jsn")


def test_an_unusable_schema_costs_only_its_own_tool(write, caplog):
    deep = {"type": "string"}
    for _ in range(60):
        deep = {"type": "object", "properties": {"a": deep}}
    remote = {"type": "object", "properties": {"a": {"$ref": "https://example.invalid/a.json"}}}
    tools = [{"name": "deep", "inputSchema": deep}, {"name": "remote", "inputSchema": remote}, MCP]
    assert load(write("tools.json", tools)).names == ["remote", "buscar"]
    assert "'deep' is left out: its schema is nested deeper than the limit" in caplog.text
    assert "never fetched" in caplog.text
    with pytest.raises(InputError, match=r"only\.json: 'deep'.*limit of 100 levels"):
        load(write("only.json", tools[:1]))


def test_too_many_tools(write):
    with pytest.raises(InputError, match="limit of 20,000"):
        load(write("many.json", [{"name": f"t{n}"} for n in range(20_001)]))


def test_real_catalogs_load_unchanged_and_only_clashes_are_renamed(shared_data):
    files = sorted((shared_data / "catalogs").glob("*.json"))
    given = [tool for file in files for tool in json.loads(file.read_text("utf-8"))["tools"]]
    catalog = load(*files)
    assert [spec.input_schema for spec in catalog.specs] == [t["inputSchema"] for t in given]
    renamed = [tool for tool in catalog if tool.spec.name != tool.original_name]
    assert len(renamed) == 16
    assert {tool.spec.name.partition("_")[0] for tool in renamed} == {"github", "gitlab"}


def test_bfcl_becomes_valid_json_schema(shared_data):
    catalog = load(shared_data / "selection/bfcl-multiple/tools.json")
    assert len([compile_schema(spec.input_schema) for spec in catalog.specs]) == 443


def test_an_unknown_type_is_pointed_out(write, caplog):
    load(write("tools.json", [{"name": "a", "inputSchema": {"type": "object."}}]))
    assert "'a' has the unknown type 'object.'" in caplog.text
