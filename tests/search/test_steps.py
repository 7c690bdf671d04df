"""What must run first comes along: by output schemas, by names and by sequences seen in use."""

import json

import pytest

from toolhone import ToolSpec, load
from toolhone.evals import read_cases
from toolhone.evals.runner import score_retrieval
from toolhone.search import SearchIndex
from toolhone.search.ids import IdLinks


def thing(**fields):
    return {"type": "object", "properties": fields}


def spec(name, description, needs=(), gives=None):
    needs = needs if isinstance(needs, dict) else dict.fromkeys(needs, "")
    inputs = thing(**{key: {"type": "string", "description": note} for key, note in needs.items()})
    return ToolSpec(name, description, inputs | {"required": list(needs)}, gives)


def many(item):
    return {"type": "array", "items": item}


ALBUM = {"$ref": "#/$defs/AlbumObject"}
DEFINED = {"$defs": {"AlbumObject": thing(id={}, reissue_of=ALBUM)}}
MUSIC = [
    spec("get_tracks", "Get the songs on a record.", {"id": "The id of the album."}),
    spec("find", "Look in the catalogue.", ["q"], thing(hits=many(ALBUM)) | DEFINED),
    spec("create_album", "Make a new one.", ["title"], thing(album_id={})),
    spec("get_lyrics", "Get the words of songs."),
    spec("get_charts", "Get the songs of the week."),
]


def first(specs, query, k=2, **options):
    return [hit.name for hit in SearchIndex(specs, **options).search(query, k)]


def suppliers(*specs):
    links = IdLinks(specs, {})
    kinds = links.needs.get(0, [])
    return [specs[each.row].name for kind in kinds for each in links.suppliers[kind]]


@pytest.mark.parametrize("embedder", ["default", None])
def test_the_search_that_gives_a_needed_id_comes_second(embedder):
    found = first(MUSIC, "get the songs on the record Abbey Road", embedder=embedder)
    assert found == ["get_tracks", "find"]


@pytest.mark.parametrize("stated", ["4aawyAB9vm", "#12", "ALB-7", "80213", "with id 7"])
def test_it_does_not_when_the_request_has_the_id(stated):
    assert "find" not in first(MUSIC, f"get the songs on the record {stated}", embedder=None)


def test_an_id_is_not_looked_up_in_another_source():
    sources = {each.name: "music" for each in MUSIC} | {"find": "shop"}
    query = "get the songs on the record Abbey Road"
    assert "find" not in first(MUSIC, query, embedder=None, sources=sources)


def test_only_what_reads_and_is_not_told_the_id_supplies_it():
    echo = spec("get_album", "", ["album_id"], thing(id={}))
    assert suppliers(*MUSIC, echo) == ["find"]


@pytest.mark.parametrize(
    ("needed", "supplier"),
    [
        ("customerId", spec("search_customers", "", ["query"])),
        ("page_id", spec("wiki_search", "Search the wiki's pages.", ["cql"])),
        ("id_cliente", spec("buscar_clientes", "", ["nombre"])),
        ("customer_id", spec("get_order", "", ["ref"], thing(customer=thing(id={})))),
        ("customer_ids", spec("get_order", "", ["ref"], thing(customerId={}))),
        ("customer_id", spec("get_top_customers", "", (), thing(data=many(thing(id={}))))),
    ],
)
def test_a_supplier_is_known_by_its_result_or_else_its_name(needed, supplier):
    other = spec("list_products", "", (), many(thing(id={})))
    assert suppliers(spec("refund", "", [needed]), supplier, other) == [supplier.name]


def test_a_search_by_name_does_not_count_as_one_for_what_its_results_hold():
    issues = spec("search_issues", "", ["q"], many(thing(id={}, labels=many(thing(id={})))))
    labels = spec("list_labels", "List the labels.", (), many(thing(id={})))
    specs = [spec("delete_label", "Delete a label.", ["label_id"]), issues, labels]
    assert first(specs, "delete the label 'Urgent'") == ["delete_label", "list_labels"]


def test_a_thing_under_another_name_is_known_by_its_fields():
    person = thing(id={}, login={}, avatar={}, email={})
    getter = spec("get_user", "", ["user_id"], person)
    assert suppliers(getter, spec("get_team", "", (), thing(lead=person))) == ["get_team"]


def test_a_tool_is_found_by_a_field_of_its_result():
    specs = [spec("get_person", "Get details.", (), thing(birthday={})), *MUSIC]
    assert first(specs, "her birthday", embedder=None) == ["get_person"]


def test_what_came_before_in_solved_requests_comes_along():
    specs = [spec("sign_in", "Start a session."), *MUSIC]
    solved = [(request, ["sign_in", "get_charts"]) for request in ("top ten", "number one")]
    query = "songs of the week"
    assert "sign_in" not in first(specs, query, embedder=None)
    assert first(specs, query, embedder=None, sequences=solved) == ["get_charts", "sign_in"]


def test_recall_on_a_real_api_with_no_examples(shared_data):
    folder = shared_data / "selection" / "restbench-tmdb"
    with load(folder / "openapi.json") as catalog:
        scores = score_retrieval(catalog, read_cases(folder / "cases.jsonl"))
    if "MiniLM" not in json.dumps(scores.to_json()):
        pytest.skip("needs the embedding model")
    assert scores.recall_at_5 >= 0.65
