"""How a document becomes specs, and how a plan keeps it."""

import json
from random import Random

import pytest

from toolhone import load
from toolhone.core.catalog import Layout
from toolhone.core.errors import InputError
from toolhone.core.risk import Risk, risk_at_worst, risk_of
from toolhone.plan.file import parse_plan
from toolhone.schema.admit import unresolved_references
from toolhone.schema.faults import first_fault
from toolhone.schema.sampling import sample_arguments
from toolhone.search import present
from toolhone.sources.find import find_sources
from toolhone.sources.servers import Server

TEXT = {"type": "string"}
SHOP = {
    "/books": {"get": {"operationId": "books.list", "tags": ["books"]}},
    "/books/{id}": {"delete": {"operationId": "removeBook", "tags": ["books", "admin"]}},
    "/users": {"get": {"operationId": "listUsers", "tags": ["users"]}},
}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def both_ways(schema):
    content = {"content": {"application/json": {"schema": schema}}}
    return {"requestBody": content, "responses": {"201": content}}


def test_an_operation_as_a_model_sees_it(write, snapshot):
    document = """
        openapi: 3.0.3
        paths:
          /shelves/{shelf}/books:
            parameters:
              - {name: shelf, in: path, schema: {type: integer, format: int64}}
              - {name: dry, in: query, description: Overridden.}
            post:
              operationId: addBook
              summary: Add a book
              description: It must not be on another shelf.
              deprecated: true
              parameters:
                - {name: dry, in: query, description: Only check, schema: {type: boolean}}
              requestBody: {$ref: '#/components/requestBodies/Book'}
              responses:
                201: {$ref: '#/components/requestBodies/Book'}
        components:
          requestBodies:
            Book:
              content:
                application/xml: {}
                application/json: {schema: {$ref: '#/components/schemas/Book'}}
          schemas:
            Id: {type: integer, readOnly: true}
            Book:
              allOf:
                - properties:
                    id: {$ref: '#/components/schemas/Id'}
                    title: {type: string, example: Emma, x-order: 1}
                    pin: {type: string, writeOnly: true}
                    price: {type: number, minimum: 0, exclusiveMinimum: true, nullable: true}
                    published: {type: string, format: date, default: 2020-01-01}
                - required: [id, title]
        """
    assert (
        json.dumps(load(write("shop.yaml", document))["addBook"].spec.to_mcp(), indent=1)
        == snapshot
    )


def test_names_and_risks(api):
    paths = {
        "/a/{id}": {method: {} for method in ("get", "put", "post", "patch", "delete")},
        "/b": {"get": {"operationId": "deleteAll"}, "post": {"operationId": "cancel order"}},
        "/c": {"post": {"operationId": "getReport"}, "put": {"operationId": "getReport"}},
    }
    catalog = api(paths)
    assert {spec.name: risk_of(spec).risk for spec in catalog.specs} == {
        "get_a_id": Risk.READ,
        "put_a_id": Risk.WRITE,
        "post_a_id": Risk.WRITE,
        "patch_a_id": Risk.WRITE,
        "delete_a_id": Risk.DESTRUCTIVE,
        "deleteAll": Risk.DESTRUCTIVE,
        "cancel_order": Risk.DESTRUCTIVE,
        "getReport": Risk.WRITE,
        "put_c": Risk.WRITE,
    }
    assert catalog["cancel_order"].original_name == "cancel order"


def test_a_circular_schema_is_checked_at_any_depth(one, call, server):
    children = {"type": "array", "items": ref("Node")}
    node = {"properties": {"id": TEXT | {"readOnly": True}, "name": TEXT, "children": children}}
    components = {"schemas": {"Node": node | {"required": ["id", "name"]}}}
    catalog = one("POST /x", both_ways(ref("Node")), components=components)
    tree = {"name": "a", "children": [{"name": "b", "children": [{"name": "c"}]}]}
    assert not call(catalog, **tree).is_error
    assert json.loads(server.last.body) == tree
    assert (
        "children.0.children.0.name"
        in call(catalog, name="a", children=[tree | {"children": [{}]}]).text
    )
    assert unresolved_references(catalog["op"].spec.output_schema) == []


def test_a_union_whose_options_extend_it(one, call):
    pet = {"oneOf": [ref("Cat"), ref("Dog")], "properties": {"kind": TEXT}}
    cat, dog = ({"allOf": [ref("Pet"), {"properties": {n: TEXT}, "required": [n]}]} for n in "cd")
    components = {"schemas": {"Pet": pet, "Cat": cat, "Dog": dog}}
    catalog = one("POST /x", both_ways(ref("Pet")), components=components)
    assert set(catalog["op"].spec.parameters) == {"kind", "c", "d"}
    assert catalog["op"].spec.description.endswith("Give one of: c; or d.")
    catalog = one("POST /x", both_ways({"properties": {"pet": ref("Pet")}}), components=components)
    assert not call(catalog, pet={"kind": "cat", "c": "1"}).is_error


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"type": "string", "enum": [0, 1]}, "1"),
        ({"type": "integer", "enum": ["0", "1"]}, "1"),
        ({"type": "array", "items": TEXT, "enum": ["0", "1"]}, ["1"]),
    ],
)
def test_an_enum_that_contradicts_its_type_can_still_be_met(one, call, server, schema, value):
    catalog = one("GET /x", {"parameters": [{"name": "n", "in": "query", "schema": schema}]})
    assert (call(catalog, n="7").is_error, call(catalog, n=value).is_error) == (True, False)
    assert server.last.target == "/v1/x?n=1"


def test_a_profile_needs_no_credential_of_an_api_that_it_leaves_out(api, write):
    api(SHOP)
    sources = [
        {"name": "open", "path": "api.json:users"},
        {"name": "shut", "path": "api.json:books", "headers": {"X-Key": "${NOT_SET}"}},
    ]
    plan = {"version": 1, "sources": sources, "profiles": {"guest": {"sources": ["open"]}}}
    assert list(load(write("plan.yaml", plan), profile="guest").names) == ["listUsers"]


def test_references_across_files(write):
    write("shared/types.yaml", "Name: {type: string, maxLength: 3}")
    write(
        "api/parts/book.yaml",
        "properties: {title: {$ref: '../../shared/types.yaml#/Name'}, next: {$ref: '#'}}",
    )
    write("api/parts/the path.json", {"post": both_ways({"$ref": "book.yaml"})})
    file = write(
        "api/api.json", {"openapi": "3.1.0", "paths": {"/x": {"$ref": "parts/the%20path.json"}}}
    )
    tool = load(file)["post_x"]
    assert tool.prepare({"next": {"title": "abc"}})
    with pytest.raises(ValueError, match=r"next\.next\.title"):
        tool.prepare({"next": {"next": {"title": "abcd"}}})


def test_what_cannot_be_expressed_is_named_and_the_rest_load(api, start, write, caplog):
    other = start()
    xml = {"content": {"application/xml": {"schema": {"type": "object"}}}}
    operations = {
        "missing": both_ways(ref("Nothing")),
        "circle": both_ways(ref("A")),
        "remote": both_ways({"$ref": f"{other.url}/a.json"}),
        "absolute": both_ways({"$ref": str(write("a.json", TEXT))}),
        "no_file": both_ways({"$ref": "gone.yaml"}),
        "xml": {"requestBody": xml},
        "styled": {"parameters": [{"name": "a", "in": "header", "style": "deepObject"}]},
        "garbled": {"parameters": [7]},
        "fine": {"responses": both_ways(ref("Nothing"))["responses"]},
        "sloppy": {"parameters": [{"name": "a", "in": "query", "schema": {"type": "date"}}]},
    }
    paths = {
        f"/{name}": {"post": each | {"operationId": name}} for name, each in operations.items()
    }
    catalog = api(paths, components={"schemas": {"A": ref("B"), "B": ref("A")}})
    assert (list(catalog.names), other.seen) == (["fine", "sloppy"], [])
    for name in list(operations)[:-2]:
        assert f"'{name}' (POST /{name}) is left out: " in caplog.text
    assert first_fault(catalog["sloppy"].spec.input_schema) is None


def test_a_document_in_which_everything_refers_to_everything_stays_small(one):
    schemas = {
        f"S{n}": {"properties": {f"p{step}": ref(f"S{(n * 7 + step) % 2000}") for step in range(5)}}
        for n in range(2000)
    }
    spec = one("POST /x", both_ways(ref("S1")), components={"schemas": schemas})["op"].spec
    assert len(json.dumps(spec.to_mcp())) < 60_000
    assert unresolved_references(spec.input_schema) == []


@pytest.mark.parametrize(
    ("selector", "entry", "names"),
    [
        (":books", {}, ["books_list", "removeBook"]),
        (":admin,/users", {}, ["removeBook", "listUsers"]),
        ("", {"paths": ["/books/*"]}, ["removeBook"]),
        ("", {"paths": ["/books/{id}"], "tags": ["users"]}, ["removeBook", "listUsers"]),
        ("", {"tags": ["books"], "disabled_tools": ["books_list"]}, ["removeBook"]),
        ("", {"enabled_tools": ["books.*"]}, ["books_list"]),
    ],
)
def test_selection(api, selector, entry, names):
    assert list(api(SHOP, entry | {"path": f"api.json{selector}"}).names) == names


def test_a_search_does_not_spend_tokens_on_the_output_schema(one, call):
    catalog = one("POST /x", both_ways({"properties": {"title": TEXT}}))
    shown = present(catalog.replace(layout=Layout(kind="search")))
    (found,) = call(shown, "search_tools", query="op").value["tools"]
    assert ("inputSchema" in found, "outputSchema" in found) == (True, False)


def test_merged_operations_still_send_their_own_requests(api, cli, call, server, stack, write):
    status = {"name": "status", "in": "query", "schema": TEXT}
    listed = both_ways({"properties": {"status": TEXT | {"enum": ["new", "sold"]}}})
    api(
        {
            "/pet": {"put": {"operationId": "updatePet"} | listed},
            "/pet/{id}": {"post": {"operationId": "updatePetWithForm", "parameters": [status]}},
        }
    )
    merge = {"merge": "pet", "members": {"whole": "updatePet", "form": "updatePetWithForm"}}
    write("plan.yaml", {"version": 1, "sources": [{"path": "api.json"}], "edits": [merge]})
    curated = cli("curate", "plan.yaml", "-o", "plan.yaml")
    assert curated.code == 0, curated.err
    catalog = stack.enter_context(load("plan.yaml"))
    (merged,) = catalog.specs
    assert '["new","sold"]' in merged.parameters["status"]["description"]
    for name, arguments in (("updatePet", {}), ("updatePetWithForm", {"id": "7"})):
        call(
            catalog,
            merged.name,
            **catalog.routes[name].arguments_for(arguments | {"status": "new"}),
        )
    assert [(seen.method, seen.target, seen.body) for seen in server.seen] == [
        ("PUT", "/v1/pet", b'{"status":"new"}'),
        ("POST", "/v1/pet/7?status=new", b""),
    ]


def test_a_tag_that_nothing_has_is_a_mistake(api):
    with pytest.raises(
        InputError, match=r"api.json: no operation has the tag 'book'.*mean 'books'"
    ):
        api(SHOP, {"tags": ["book"]})


def test_where_calls_go(one, call, server):
    variables = {"port": {"default": server.server_port}, "stage": {"default": "live"}}
    servers = [{"url": "http://127.0.0.1:{port}/{stage}/", "variables": variables}, {"url": "/no"}]
    own = {"servers": [{"url": f"{server.url}/own"}]}
    call(one("GET /x", servers=servers))
    call(one("GET /x", own))
    call(one("GET /x", own, {"base_url": f"{server.url}/plan/?v=2"}))
    assert [seen.target for seen in server.seen] == ["/live/x", "/own/x", "/plan/x?v=2"]


@pytest.mark.parametrize("place", ["/docs/openapi.json", "/docs/v3/api-docs"])
@pytest.mark.parametrize(
    "top",
    [{"openapi": "3.1.0", "servers": [{"url": "/v1"}]}, {"swagger": "2.0", "basePath": "/v1"}],
)
def test_a_document_at_a_url(server, call, cli, folder, place, top):
    server.answer(place, top | {"paths": SHOP | {"/users": {"$ref": "/users.yaml"}}})
    server.answer("/users.yaml", b"get: {operationId: listUsers, tags: [users]}", kind="text/yaml")
    assert cli("curate", f"{server.url}{place}#users", "-o", "plan.yaml").code == 0
    with load("plan.yaml") as catalog:
        assert list(catalog.names) == ["listUsers"]
        assert call(catalog, "listUsers").value == {}
    assert server.last.target == "/v1/users"
    asked = len(server.seen)
    assert list(load("plan.yaml", locked=True).names) == ["listUsers"]
    assert len(server.seen) == asked


def test_a_document_at_a_url_reads_no_file_and_no_other_server(server, start, write, caplog):
    other, file = start(), write("item.json", {"get": {}})
    paths = SHOP | {"/a": {"$ref": file.as_uri()}, "/b": {"$ref": f"{other.url}/item.json"}}
    server.answer("/api.json", {"openapi": "3.0.0", "paths": paths})
    assert (len(load(f"{server.url}/api.json")), other.seen) == (3, [])
    assert caplog.text.count("only the document's own server is read") == 2


def test_the_apis_headers_go_to_no_other_keeper_of_its_document(server, start, write):
    other = start()
    other.answer("/api.json", {"openapi": "3.0.0", "paths": SHOP})
    server.answer("/api.json", status=302, Location=f"{other.url}/api.json")
    for keeper in (other, server):
        entry = {"url": f"{keeper.url}/api.json", "base_url": server.url, "headers": {"X-Key": "k"}}
        load(write("plan.yaml", {"version": 1, "sources": [entry]}))
    assert [seen.headers["X-Key"] for seen in [*other.seen, *server.seen]] == [None, None, "k"]


def test_any_other_url_is_still_an_mcp_server(server):
    server.answer("/", status=405)
    server.answer("/events", b"", kind="text/event-stream")
    for path in ("/", "/events", "/tools", "/openapi/mcp"):
        assert isinstance(find_sources([server.url + path])[0], Server)
    assert "/openapi/mcp" not in [seen.target for seen in server.seen]


@pytest.mark.parametrize(
    ("answer", "says"),
    [
        ({"status": 404}, "HTTP 404"),
        ({"body": b"<html>\n<a: b: c>", "kind": "text/html"}, "not of a page about it"),
        ({"body": {"tools": []}}, "is no OpenAPI document"),
        ({"body": {"openapi": "4.0.0"}}, "version 4.0.0"),
    ],
)
def test_a_url_that_gives_no_document(server, answer, says):
    server.answer("/api.json", **answer)
    with pytest.raises(InputError, match=says):
        load(f"{server.url}/api.json")


def test_a_plan_keeps_the_settings_and_tells_of_a_change(api, cli, folder, server, monkeypatch):
    components = {"securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}}
    api(
        SHOP,
        {"base_url": server.url, "auth": {"key": "plain-s3cret"}, "tags": ["books"]},
        components=components,
    )
    assert cli("curate", "plan.yaml", "-o", "out/new.yaml").code == 0
    text = (folder / "out/new.yaml").read_text()
    (entry,) = parse_plan(text, "new.yaml").sources
    assert (entry.path, entry.base_url, entry.tags) == ("../api.json", server.url, ["books"])
    assert entry.auth == {"key": "${API_KEY_SECRET}"}
    assert "s3cret" not in text + (folder / "out/toolhone.lock").read_text()
    monkeypatch.setenv("API_KEY_SECRET", "plain-s3cret")
    assert cli("check", "out/new.yaml").code == 0
    api(SHOP | {"/books": {"delete": SHOP["/books"]["get"]}}, components=components)
    changed = cli("check", "out/new.yaml")
    assert (changed.code, "books_list" in changed.out) == (1, True)


@pytest.mark.parametrize(
    ("file", "tools", "with_output"),
    [
        ("openapi/gitea.swagger2.json", 485, 328),
        ("openapi/ollama.openapi31.yaml", 12, 10),
        ("openapi/petstore.openapi30.yaml", 19, 14),
        ("selection/restbench-tmdb/openapi.json", 54, 54),
    ],
)
def test_every_operation_of_a_real_document_can_be_called(
    shared_data, write, server, call, stack, caplog, file, tools, with_output
):
    entry = {"path": str(shared_data / file), "base_url": server.url}
    catalog = stack.enter_context(load(write("plan.yaml", {"version": 1, "sources": [entry]})))
    outputs = [spec.output_schema for spec in catalog.specs if spec.output_schema]
    assert (len(catalog), len(outputs), caplog.text) == (tools, with_output, "")
    assert not any(map(unresolved_references, outputs))
    for spec in catalog.specs:
        result = call(catalog, spec.name, **sample_arguments(spec.input_schema, Random(1), 1))
        assert not result.is_error, (spec.name, result.text)
    assert len(server.seen) == tools


@pytest.mark.parametrize(
    ("path", "operation", "risk"),
    [
        ("/a", {"operationId": "logoutUser", "summary": "Logs out the user"}, Risk.WRITE),
        ("/a", {"operationId": "session", "summary": "Signs out"}, Risk.WRITE),
        ("/a", {"operationId": "cerrarSesion"}, Risk.WRITE),
        ("/lists/1/unsubscribe", {}, Risk.WRITE),
        ("/a", {"operationId": "loginHistory"}, Risk.READ),
        ("/a", {"operationId": "loginAttempts", "summary": "List failed attempts"}, Risk.READ),
        ("/a", {"operationId": "bookById", "summary": "Returns a book"}, Risk.READ),
        ("/history", {"description": "Deletes the history."}, Risk.DESTRUCTIVE),
        ("/add-ons", {"summary": "All extras"}, Risk.READ),
        ("/addresses", {}, Risk.READ),
        ("/a", {"operationId": "Users_DeleteById"}, Risk.DESTRUCTIVE),
        ("/a", {"operationId": "UsersController_update"}, Risk.WRITE),
        ("/users/remove/{id}", {}, Risk.DESTRUCTIVE),
        ("/users/{id}/delete", {"operationId": "getUsersIdDelete"}, Risk.DESTRUCTIVE),
        ("/api.php?action=purge", {}, Risk.DESTRUCTIVE),
        ("/cancel-reasons", {"operationId": "getCancelReasons"}, Risk.READ),
    ],
)
def test_a_get_that_acts_is_no_read(api, path, operation, risk):
    [spec] = api({path: {"get": operation}}).specs
    assert risk_of(spec).risk is risk


@pytest.mark.parametrize("operation", [{}, {"operationId": "legacyX", "summary": "Old screen"}])
def test_a_get_that_does_not_say_what_it_does_is_not_read_only(api, operation):
    [spec] = api({"/admin.php": {"get": operation}}).specs
    assert spec.hints.read_only is None and risk_at_worst(spec).risk is Risk.DESTRUCTIVE


@pytest.mark.parametrize(
    ("name", "summary", "reads"),
    [
        ("getKey", "Get a key. Note: this permanently revokes it.", False),
        ("verMensaje", "Muestra el mensaje y lo archiva.", False),
        ("getExport", "Returns the export, which is removed afterwards.", False),
        ("verCupon", "Muestra el cupón. El cupón se anula.", False),
        ("getQuote", "Issues a quote.", False),
        ("readAndAck", "Read a message.", False),
        ("expulsarSocio", "Devuelve el acta.", False),
        ("socios", "Devuelve los socios.", True),
        ("getSeats", "Get seats and prices. Set limit to 0 for all.", True),
    ],
)
def test_all_of_a_gets_words_count(api, name, summary, reads):
    [spec] = api({"/a": {"get": {"operationId": name, "summary": summary}}}).specs
    assert bool(spec.hints.read_only) is reads


def test_a_mistyped_disabled_tool_is_still_left_out(api):
    paths = {f"/{name}": {"post": {"operationId": name}} for name in ("addUser", "addUsers", "ban")}
    assert api(paths, {"disabled_tools": ["addUser", "bann"]}).names == ["addUsers"]


@pytest.mark.parametrize(("value", "reads"), [("delete", None), ("approve", None), ("count", True)])
def test_a_get_whose_action_may_write_is_not_read_only(api, value, reads):
    action = {"name": "action", "in": "query", "schema": {"enum": ["show", value]}}
    [spec] = api({"/cars": {"get": {"operationId": "getCars", "parameters": [action]}}}).specs
    assert spec.hints.read_only is reads
