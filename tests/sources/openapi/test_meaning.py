"""A request says what the document means, and a result what the reply does."""

import json
from time import monotonic
from urllib.parse import parse_qsl

import pytest

from toolhone import Executor, ToolCall
from toolhone.execution.lean import ResultRule, with_lean_results
from toolhone.execution.resilience import Retry

TEXT = {"type": "string"}
FORM = "application/x-www-form-urlencoded"


def of(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def body(schema, *kinds, **more):
    content = {kind: {"schema": schema} | more for kind in kinds or ["application/json"]}
    return {"requestBody": {"content": content}}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


@pytest.mark.parametrize(("method", "status"), [("POST", 301), ("POST", 302), ("DELETE", 302)])
def test_a_write_is_not_redirected_as_a_get(one, call, server, method, status):
    server.answer("/v1/x", status=status, Location="/v1/y")
    result = call(one(f"{method} /x"))
    assert result.is_error and "It points to /v1/y" in result.text and len(server.seen) == 1


def test_a_303_is_followed(one, call, server):
    server.answer("/v1/x", status=303, Location="/v1/y")
    assert not call(one("POST /x")).is_error
    assert [seen.method for seen in server.seen] == ["POST", "GET"]


def test_a_write_is_not_repeated_because_the_page_after_it_failed(one, server):
    server.answer("/v1/x", status=303, Location="/v1/y")
    server.answer("/v1/y", status=503)
    [result] = Executor(one("PUT /x"), [Retry(3, delay=0.001)]).run([ToolCall("1", "op")])
    assert "may have taken effect" in result.text
    assert [seen.method for seen in server.seen] == ["PUT", "GET"]


def test_a_retried_write_that_fails_says_that_the_first_may_have_worked(one, server):
    async def then_gone(invocation, proceed):
        server.answer("/v1/x", status=404 if server.seen else 504)
        return await proceed(invocation)

    executor = Executor(one("DELETE /x"), [Retry(2, delay=0.001), then_gone])
    [result] = executor.run([ToolCall("1", "op")])
    assert result.text == "HTTP 404 Not Found\nAn earlier attempt may have taken effect."


def test_a_required_list_is_not_left_out_when_it_is_empty(one, call, server):
    ids = {"name": "ids", "in": "query", "required": True, "schema": {"type": "array"}}
    result = call(one("DELETE /x", {"parameters": [ids]}), ids=[])
    assert result.failure == "invalid_arguments" and not server.seen


def test_null_removes_a_field_wherever_a_merge_patch_is_taken(one, call, server):
    call(
        one("PATCH /x", body(of(a=TEXT), "application/json", "application/merge-patch+json")),
        a=None,
    )
    assert server.last.body == b'{"a":null}'


def test_a_reply_keeps_its_accents_and_its_next_key(one, call, server):
    server.answer(
        "/v1/x", "Muñoz;3 €".encode("cp1252"), kind="text/csv", X_Next_Key="7", Api_Key="k"
    )
    result = call(one("GET /x", {"responses": {"200": {"headers": {"Api-Key": {}}}}}))
    assert result.text == "Muñoz;3 €\n\nReply headers:\nX-Next-Key: 7"


@pytest.mark.parametrize(
    ("method", "status", "wait", "sent", "cautions"),
    [
        ("GET", 503, "0", 2, False),
        ("GET", 429, "3600", 1, False),
        ("GET", 404, "0", 1, False),
        ("POST", 429, "0", 1, False),
        ("POST", 503, "0", 1, True),
        ("POST", 504, "0", 1, True),
        ("POST", 500, "0", 1, True),
    ],
)
def test_a_busy_api_is_retried_where_that_is_safe(
    one, server, method, status, wait, sent, cautions
):
    server.answer("/v1/x", status=status, Retry_After=wait)
    catalog = one(f"{method} /x", {"summary": "Get x"})
    [result] = Executor(catalog, [Retry(2, delay=0.001)]).run([ToolCall("1", "op")])
    assert (len(server.seen), "may have taken effect" in result.text) == (sent, cautions)


def test_a_retry_waits_as_long_as_it_is_asked(one, server):
    server.answer("/v1/x", status=429, Retry_After="1")
    executor, start = Executor(one("GET /x"), [Retry(2, delay=0.001)]), monotonic()
    executor.run([ToolCall("1", "op")])
    assert monotonic() - start >= 1


def test_paging_and_declared_headers_follow_the_body(one, call, server):
    headers = {"Link": '</x?page=2>; rel="next"', "X_Total_Count": "9", "X_Job": "7"}
    server.answer("/v1/x", [1], Set_Cookie="a=b", X_Auth_Token="t", X_Other="o", **headers)
    declared = {name: {} for name in ("X-Job", "Set-Cookie", "X-Auth-Token")}
    result = call(one("GET /x", {"responses": {"200": {"headers": declared}}}))
    assert result.value == [1]
    assert result.text.splitlines() == [
        *("[1]", "", "Reply headers:"),
        *('Link: </x?page=2>; rel="next"', "X-Total-Count: 9", "X-Job: 7"),
    ]


def test_a_result_rule_shapes_the_body_and_keeps_the_headers(one, call, server):
    server.answer("/v1/x", [{"id": 1, "private": 2}], X_Total_Count="9")
    lean = with_lean_results(one("GET /x"), {"op": ResultRule(fields=["id"])})
    assert call(lean).text == '[{"id":1}]\n\nReply headers:\nX-Total-Count: 9'


@pytest.mark.parametrize("required", [True, False])
def test_a_headers_default_is_sent(one, call, server, required):
    header = {"name": "V", "in": "header", "required": required, "schema": TEXT | {"default": "2"}}
    catalog = one("GET /x", {"parameters": [header]})
    call(catalog), call(catalog, V="1"), call(catalog, V=None)
    assert [seen.headers["V"] for seen in server.seen] == ["2", "1", "2"]


def test_reserved_signs_stay_unless_they_would_end_the_value(one, call, server):
    call(
        one("GET /x", {"parameters": [{"name": "q", "in": "query", "allowReserved": True}]}),
        q="a/b:c&d#",
    )
    assert server.last.target == "/v1/x?q=a/b:c%26d%23"


def test_an_object_in_a_form_is_json_under_its_name(one, call, server):
    call(one("POST /x", body(of(id=TEXT, at=of(id=TEXT)), FORM)), id="1", at={"id": "9"})
    assert parse_qsl(server.last.body.decode()) == [("id", "1"), ("at", '{"id":"9"}')]


@pytest.mark.parametrize("key", ["tenant", "Tenant", "tenant[]"])
def test_a_spread_object_cannot_set_another_parameter(one, call, server, key):
    query = [{"name": name, "in": "query"} for name in ("tenant", "f")]
    form = body(of(tenant=TEXT, f={"type": "object"}), FORM, encoding={"f": {"explode": True}})
    for operation in ({"parameters": query}, form):
        assert call(one("POST /x", operation), f={key: "b"}).failure == "invalid_arguments"
    assert not server.seen


def test_a_merge_patch_is_chosen_and_sends_its_nulls(one, call, server):
    kinds = ("application/json-patch+json", "application/merge-patch+json")
    schemas = {"Place": of("city", city=TEXT, zip=TEXT)}
    patch = body(of("title", title=TEXT, owner=TEXT, at=ref("Place")), *kinds)
    given = {"owner": None, "at": {"zip": None}}
    call(one("PATCH /x", patch, components={"schemas": schemas}), **given)
    assert (server.last.headers["Content-Type"], json.loads(server.last.body)) == (kinds[1], given)


@pytest.mark.parametrize("mapping", [{}, {"mapping": {"cat": "Cat", "dog": ref("Dog")["$ref"]}}])
def test_a_subtypes_fields_are_shown_and_sent(one, call, server, mapping):
    schemas = {
        "Pet": of("kind", kind=TEXT) | {"discriminator": {"propertyName": "kind"} | mapping},
        "Cat": {"allOf": [ref("Pet"), of(lives=TEXT)]},
        "Dog": {"allOf": [ref("Pet"), of("bark", bark=TEXT)]},
    }
    catalog = one("POST /x", body(ref("Pet")), components={"schemas": schemas})
    assert list(catalog["op"].spec.parameters) == ["kind", "lives", "bark"]
    call(catalog, kind="cat", lives="9")
    assert json.loads(server.last.body) == {"kind": "cat", "lives": "9"}


def test_a_read_only_property_of_a_union_is_not_required(one):
    made = TEXT | {"readOnly": True}
    for union in (
        {"oneOf": [of(id=made, a=TEXT), of(id=made, b=TEXT)], "required": ["id"]},
        {"oneOf": [of("id", a=TEXT), of("id", b=TEXT)], "properties": {"id": made}},
    ):
        spec = one("POST /x", body(union))["op"].spec
        assert (spec.required, list(spec.parameters)) == ([], ["a", "b"])


def test_a_unions_free_alternative_is_taken(one, call, server):
    call(one("POST /x", body({"oneOf": [of("a", a=TEXT), {"type": "object"}]})), other=1)
    assert json.loads(server.last.body) == {"other": 1}
