"""What a call sends, as a server on loopback receives it."""

import json
import posixpath
from email import message_from_bytes
from urllib.parse import unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

TEXT = {"type": "string"}
LIST, MAP = ["a", "b c"], {"R": 1, "G": True}
FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"


def taking(location, name="c", **fields):
    return {"parameters": [{"name": name, "in": location, "schema": {}} | fields]}


def body(schema, kind="application/json", encoding=None, **fields):
    return {"requestBody": {"content": {kind: {"schema": schema, "encoding": encoding}}} | fields}


def parts_of(seen):
    head = f"Content-Type: {seen.headers['Content-Type']}\r\n\r\n".encode()
    return [
        (
            part.get_param("name", header="content-disposition"),
            part.get_filename(),
            part["Content-Type"],
            part.get_payload(decode=True),
        )
        for part in message_from_bytes(head + seen.body).get_payload()
    ]


@pytest.mark.parametrize(
    ("style", "explode", "value", "sent"),
    [
        (None, None, "ñ/?#%", "%C3%B1%2F%3F%23%25"),
        (None, None, 3.0, "3"),
        (None, None, LIST, "a,b%20c"),
        (None, None, MAP, "R,1,G,true"),
        ("simple", True, MAP, "R=1,G=true"),
        ("label", False, LIST, ".a,b%20c"),
        ("label", True, LIST, ".a.b%20c"),
        ("label", True, MAP, ".R=1.G=true"),
        ("matrix", False, 0, ";c=0"),
        ("matrix", False, LIST, ";c=a,b%20c"),
        ("matrix", True, LIST, ";c=a;c=b%20c"),
        ("matrix", True, MAP, ";R=1;G=true"),
    ],
)
def test_path_styles(one, call, server, style, explode, value, sent):
    call(one("GET /x/{c}", taking("path", style=style, explode=explode)), c=value)
    assert server.last.target == f"/v1/x/{sent}"


@pytest.mark.parametrize(
    ("fields", "value", "sent"),
    [
        ({}, "a&b=c+d#", "?c=a%26b%3Dc%2Bd%23"),
        ({}, False, "?c=false"),
        ({}, "", "?c="),
        ({}, None, ""),
        ({}, [], ""),
        ({}, LIST, "?c=a&c=b%20c"),
        ({}, MAP, "?R=1&G=true"),
        ({"explode": False}, ["a,b", "c"], "?c=a%2Cb,c"),
        ({"explode": False}, MAP, "?c=R,1,G,true"),
        ({"style": "spaceDelimited"}, ["a", "b"], "?c=a%20b"),
        ({"style": "pipeDelimited"}, ["a", "b"], "?c=a%7Cb"),
        ({"style": "deepObject"}, {"R": 1, "n": {"m": 2}}, "?c%5BR%5D=1&c%5Bn%5D%5Bm%5D=2"),
        (
            {"content": {"application/json": {"schema": {}}}},
            {"a": [1]},
            "?c=%7B%22a%22%3A%5B1%5D%7D",
        ),
    ],
)
def test_query_styles(one, call, server, fields, value, sent):
    call(one("GET /x", taking("query", **fields)), c=value)
    assert server.last.target == f"/v1/x{sent}"


@pytest.mark.parametrize(
    ("collection", "sent"),
    [(None, "a,b"), ("ssv", "a%20b"), ("tsv", "a%09b"), ("pipes", "a%7Cb"), ("multi", "a&c=b")],
)
def test_swagger_collections(one, call, server, collection, sent):
    listed = {"name": "c", "in": "query", "type": "array", "items": TEXT}
    operation = {"parameters": [listed | {"collectionFormat": collection}]}
    call(one("GET /x", operation, swagger="2.0"), c=["a", "b"])
    assert server.last.target == f"/v1/x?c={sent}"


def test_headers_and_cookies(one, call, server):
    places = {"X-Tags": "header", "X-Name": "header", "a": "cookie", "b": "cookie"}
    declared = [{"name": name, "in": where, "schema": {}} for name, where in places.items()]
    arguments = {"X-Tags": LIST, "X-Name": "Begoña", "a": "1; admin=1", "b": 2}
    call(one("GET /x", {"parameters": declared}), **arguments)
    headers = server.last.headers
    assert (headers["X-Tags"], headers["Cookie"]) == ("a,b c", "a=1%3B%20admin%3D1; b=2")
    assert headers["X-Name"].encode("latin-1").decode() == "Begoña"


def test_a_clash_renames_only_the_later_argument(one, call, server):
    declared = [{"name": "id", "in": where, "schema": TEXT} for where in ("query", "path")]
    operation = {"parameters": declared} | body({"properties": {"id": TEXT, "page[size]": TEXT}})
    catalog = one("PUT /x/{id}", operation)
    assert list(catalog["op"].spec.parameters) == ["id", "id_query", "id_body", "page[size]"]
    call(catalog, id="p", id_query="q", id_body="b", page_size="9")
    assert server.last.target == "/v1/x/p?id=q"
    assert json.loads(server.last.body) == {"id": "b", "page[size]": "9"}


def test_a_json_body_has_what_was_given_and_no_default(one, call, server):
    owner = {"allOf": [TEXT], "nullable": True}
    schema = {"properties": {"owner": owner, "note": TEXT, "size": {"default": 3}}}
    catalog = one("PATCH /x", body(schema, "application/merge-patch+json"))
    call(catalog, owner=None, note=None)
    assert server.last.body == b'{"owner":null,"note":null}'
    assert server.last.headers["Content-Type"] == "application/merge-patch+json"
    call(catalog)
    assert server.last.body == b"{}"


def test_a_body_that_is_declared_optional_may_be_left_out(one, call, server):
    schema = {"properties": {"why": TEXT}, "required": ["why"]}
    catalog = one("POST /x", body(schema, required=False))
    assert catalog["op"].spec.description == "POST /x. A request with a body needs: why."
    assert not call(catalog).is_error
    assert (server.last.body, server.last.headers["Content-Type"]) == (b"", None)


def test_an_unknown_argument_is_refused_unless_the_body_takes_more(one, call, server):
    schema = {"properties": {"title": TEXT}}
    assert "titel: not a known parameter" in call(one("POST /x", body(schema)), titel="a").text
    call(one("POST /x", body(schema | {"additionalProperties": TEXT})), title="a", colour="red")
    assert [json.loads(seen.body) for seen in server.seen] == [{"title": "a", "colour": "red"}]


@pytest.mark.parametrize(
    ("kind", "schema", "value", "sent"),
    [
        ("application/json", {"type": "array"}, [1, None], b"[1,null]"),
        ("application/json", {"type": "object"}, {"a": 1}, b'{"a":1}'),
        ("application/json", TEXT, "año", '"año"'.encode()),
        ("text/plain", TEXT, "año\n", "año\n".encode()),
        (FORM, {"type": "object"}, {"a": "1 2"}, b"a=1%202"),
        ("application/octet-stream", {}, "data:;base64,AP8=", b"\0\xff"),
        ("image/png", TEXT | {"format": "binary"}, "api.json", b"api.json"),
    ],
)
def test_a_body_without_named_fields_is_one_argument(one, call, server, kind, schema, value, sent):
    call(one("POST /x", body(schema, kind)), body=value)
    assert (server.last.headers["Content-Type"], server.last.body) == (kind, sent)


def test_a_form(one, call, server):
    schema = {"properties": {"name": TEXT, "tags": {}, "meta": {}}}
    operation = body(schema, FORM, {"meta": {"style": "deepObject"}})
    call(one("POST /x", operation), name="a&b ñ", tags=[1, 2], meta={"k": "v"})
    assert server.last.body == b"name=a%26b%20%C3%B1&tags=1&tags=2&meta%5Bk%5D=v"


def test_a_multipart_body(one, call, server):
    files = {"type": "array", "items": TEXT | {"format": "binary"}}
    catalog = one("POST /x", body({"properties": {"n": {}, "meta": {}, "files": files}}, MULTIPART))
    picture = "data:image/png;name=..%2Fa.png;base64,AP8="
    call(catalog, n=2, meta={"a": 1}, files=["hola", picture])
    assert parts_of(server.last) == [
        ("n", None, None, b"2"),
        ("meta", None, "application/json", b'{"a":1}'),
        ("files", "files", "application/octet-stream", b"hola"),
        ("files", "a.png", "image/png", b"\0\xff"),
    ]
    assert "not hold valid base64" in call(catalog, files=["data:;base64,!"]).text


@pytest.mark.parametrize("kind", ["string", "file"])
def test_swagger_form_data(one, call, server, kind):
    operation = {"parameters": [{"name": "f", "in": "formData", "type": kind}]}
    call(one("POST /x", operation, swagger="2.0"), f="a b")
    if kind == "file":
        assert parts_of(server.last) == [("f", "f", "application/octet-stream", b"a b")]
    else:
        assert (server.last.headers["Content-Type"], server.last.body) == (FORM, b"f=a%20b")


@pytest.mark.parametrize(
    "value",
    ["..", ".", "", "/", "../admin", "a/../../b", "..\\b", "%2e%2e", "%252e%252e%252fb", "..;x"],
)
def test_a_path_argument_that_could_climb_is_refused(one, call, server, value):
    result = call(one("DELETE /files/{c}", taking("path")), c=value)
    assert (result.failure, server.seen) == ("invalid_arguments", [])
    assert "c: it is part of the path" in result.text


def test_no_path_argument_leaves_its_place(one, call, server, start):
    other = start()
    catalog = one("GET /{a}/x/{b}{c}")
    pieces = [".", "/", "\\", "%2e", "%2F", "?", "#", "@", ";", "a", " ", "\n", other.url]
    values = st.lists(st.sampled_from(pieces), min_size=1, max_size=4).map("".join)

    @settings(max_examples=150)
    @given(values, values, values)
    def check(a, b, c):
        result = call(catalog, a=a, b=b, c=c)
        if result.is_error:
            assert result.failure == "invalid_arguments"
        else:
            assert list(map(unquote, server.last.target.split("/"))) == ["", "v1", a, "x", b + c]
            assert ".." not in unquote(unquote(server.last.target)).replace("\\", "/").split("/")
            assert posixpath.normpath(unquote(server.last.target)).startswith("/v1/")

    check()
    assert len(server.seen) > 30
    assert other.seen == []


def test_no_argument_sets_the_host_or_adds_a_header(one, call, server):
    names = ["Host", "Authorization", "Content-Length", "X-HTTP-Method-Override", "X-Note"]
    catalog = one(
        "GET /x", {"parameters": [{"name": n, "in": "header", "schema": TEXT} for n in names]}
    )
    assert list(catalog["op"].spec.parameters) == ["X-Note"]
    for value in ("a\r\nX-Admin: 1", "\ud83d"):
        assert call(catalog, **{"X-Note": value}).failure == "invalid_arguments"
    assert server.seen == []
