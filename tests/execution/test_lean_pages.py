import json
import re
import tracemalloc
from xml.etree import ElementTree

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolhone import Executor, ToolCall, ToolError, ToolResult, tool
from toolhone.core.jsontext import to_json
from toolhone.core.spec import count_tokens
from toolhone.execution import Approval
from toolhone.execution.lean import ResultRule, with_lean_results
from toolhone.execution.lean.pages import PageStore, PageStyle, Position, cut

ROWS = [{"id": n, "title": f"Sala número {n}", "tags": ["a", "b"]} for n in range(300)]


def serving(value, output_schema=None, **rule):
    @tool
    def fetch(query: str):
        """Fetch it."""
        return value

    shown = fetch.relabelled(output_schema=output_schema)
    return Executor(with_lean_results([shown], {"fetch": ResultRule(**rule)}))


def call(executor, arguments, name="fetch"):
    return executor.run([ToolCall("1", name, arguments)])[0]


def offered(text):
    found = re.search(r'_page\\?":\\?"([\w-]+)', text)
    return found and {"_page": found[1]}


def all_pages(executor):
    pages = [call(executor, {"query": "x"})]
    while following := offered(pages[-1].text):
        pages.append(call(executor, following))
    assert not any(page.is_error for page in pages)
    return pages


def test_a_short_result_and_the_tool_list_are_untouched():
    result = ToolResult("1", "fetch", '{ "a": 1 }', structured={"a": 1})
    executor = serving(result)
    assert call(executor, {"query": "x"}) is result
    assert executor.catalog.names == ["fetch"]
    assert list(executor.catalog["fetch"].spec.parameters) == ["query"]


def test_json_pages_are_valid_within_the_cap_and_hold_every_item_once():
    pages = all_pages(serving({"rows": ROWS, "total": 300}, max_tokens=500))
    parsed = [json.loads(page.text) for page in pages]
    assert len(pages) > 5
    assert max(count_tokens(page.text) for page in pages) <= 500
    assert [row for page in parsed for row in page["part"]["rows"]] == ROWS
    first = parsed[0]
    assert first["part"]["total"] == 300
    assert (
        f"from rows[{len(first['part']['rows'])}] on (the list has 300 items)" in first["left_out"]
    )
    assert pages[0].value == {"rows": ROWS, "total": 300}


def test_text_is_cut_at_line_ends():
    text = "".join(f"[INFO] línea {n} 出口\n" for n in range(400))
    bodies = [
        page.text.split("\n\n[Left out: ")[0] for page in all_pages(serving(text, max_tokens=400))
    ]
    assert len(bodies) > 5
    assert all(body.endswith("出口\n") for body in bodies)
    assert "".join(bodies) == text


def test_every_page_is_in_the_chosen_format():
    for page in all_pages(serving(ROWS, max_tokens=800, format="markdown")):
        assert page.text.startswith("|id|title|tags|")
    pages = all_pages(serving(ROWS, max_tokens=800, format="xml"))
    ids = [node.text for page in pages for node in ElementTree.fromstring(page.text).iter("id")]
    assert ids == [str(n) for n in range(300)]


def test_indented_json_that_fits_once_compact_needs_no_second_page():
    (page,) = all_pages(serving(json.dumps(ROWS[:20], indent=8), max_tokens=500))
    assert json.loads(page.text) == ROWS[:20]


def leaves(node, path=()):
    if isinstance(node, dict | list):
        for key, item in node.items() if isinstance(node, dict) else (("[]", x) for x in node):
            yield from leaves(item, (*path, key))
    else:
        yield from ((path, part) for part in (node if isinstance(node, str) else [node]))


JSON = st.recursive(
    st.none() | st.integers(-99, 99) | st.text('ab é出"\\\n\x01,:[]{}un', max_size=150),
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(st.text('k",:', max_size=3), inner),
    max_leaves=25,
)


@settings(max_examples=150)
@given(st.lists(JSON, max_size=5), st.integers(120, 300))
def test_any_json_is_cut_into_json_that_loses_nothing(data, size):
    whole, position, found = to_json(data).encode(), Position(), []
    while position is not None:
        piece = cut(whole, position, size)
        found += leaves(json.loads(piece.text))
        position = piece.following
    assert found == list(leaves(data))


def test_json_that_cannot_be_cut_as_json_goes_on_as_text():
    data = {"k" * 9000: 1}
    pages = all_pages(serving(data, max_tokens=300))
    assert json.loads("".join(page.text.split("\n\n[Left")[0] for page in pages)) == data


def test_reading_a_page_runs_nothing_and_asks_nobody():
    asked, ran = [], []

    @tool
    def rebuild(target: str):
        """Rebuild it."""
        ran.append(target)
        return ROWS

    catalog = with_lean_results([rebuild], {"*": ResultRule(max_tokens=300)})
    executor = Executor(catalog, [Approval(lambda request: not asked.append(request))])
    following = offered(call(executor, {"target": "all"}, "rebuild").text)
    second = call(executor, following, "rebuild")
    assert json.loads(second.text)["part"][0]["id"] > 0
    assert call(executor, following | {"target": "all"}, "rebuild").text == second.text
    assert (ran, len(asked)) == (["all"], 1)


def test_the_page_tool_is_listed_only_on_request():
    executor = serving(ROWS, max_tokens=300, page_tool=True)
    assert executor.catalog.names == ["fetch", "read_result_page"]
    first = call(executor, {"query": "x"}).text
    assert "call read_result_page" in first
    assert json.loads(call(executor, offered(first), "read_result_page").text)["part"][0]["id"] > 0


def test_an_unknown_or_skipped_page_says_what_to_do():
    executor = serving(ROWS, max_tokens=300)
    reference = offered(call(executor, {"query": "x"}).text)["_page"]
    assert "make the original call again" in call(executor, {"_page": "nope-2"}).text
    assert f"'{reference}'" in call(executor, {"_page": reference[:-1] + "9"}).text


def test_the_store_drops_the_least_recently_read():
    store, style = PageStore(25_000), PageStyle(200, "fetch")
    first, second = (offered(store.first_page("word " * 2000, style).text)["_page"] for _ in "ab")
    store.page(first)
    store.first_page("word " * 2000, style)
    assert store.page(first).text.startswith("word")
    with pytest.raises(ToolError, match="no page"):
        store.page(second)


def test_a_result_longer_than_the_store_says_that_its_end_is_lost():
    store = PageStore(3000)
    page = store.first_page("word " * 2000, PageStyle(300, "fetch"))
    while following := offered(page.text):
        page = store.page(following["_page"])
    assert "7,000 bytes, too many to keep" in page.text


def test_huge_results_are_capped_by_default_and_not_all_kept():
    executor = serving("palabra " * 2_500_000)
    tracemalloc.start()
    sizes = [count_tokens(call(executor, {"query": "x"}).text) for _ in range(6)]
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert all(10_000 < size <= 20_000 for size in sizes)
    assert held < 70 * 2**20


def closed(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def test_a_structured_part_that_repeats_the_text_follows_it():
    text = "line\n" * 2000
    result = ToolResult(text=text, structured={"content": text})
    pages = all_pages(serving(result, closed(content={"type": "string"}), max_tokens=400))
    assert [page.structured for page in pages] == [{"content": page.text} for page in pages]


@pytest.mark.parametrize("text", [json.dumps({"rows": ROWS, "total": 300}), "row\n" * 3000])
def test_every_pages_structured_part_follows_the_output_schema(text):
    schema = closed(rows={"type": "array"}, total={"type": "integer"})
    result = ToolResult(text=text, structured={"rows": ROWS, "total": 300})
    pages = all_pages(serving(result, schema, max_tokens=900))
    assert all(jsonschema_rs.is_valid(schema, page.structured) for page in pages)
    assert [row for page in pages for row in page.structured["rows"]] == ROWS


def test_a_long_structured_part_is_cut_under_a_short_text():
    result = ToolResult(text="Found 300 rows", structured={"rows": ROWS})
    capped = call(serving(result, max_tokens=500), {"query": "x"})
    assert capped.text == "Found 300 rows"
    assert 0 < len(capped.structured["rows"]) < 50
    assert offered(capped.structured["more"])


def test_an_image_and_the_error_flag_survive_the_cut():
    image = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
    text = "trace " * 2000
    blocks = ({"type": "text", "text": text}, image)
    result = ToolResult(text=text, content=blocks, failure="tool_error")
    capped = call(serving(result, max_tokens=300), {"query": "x"})
    assert capped.is_error
    assert count_tokens(capped.text) <= 300
    assert capped.content == ({"type": "text", "text": capped.text}, image)


def test_zero_means_no_cap():
    assert call(serving("a b " * 50_000, max_tokens=0), {"query": "x"}).text == "a b " * 50_000
