import pytest

from toolhone import ToolSpec
from toolhone.search import SearchIndex
from toolhone.search.embedder import default_embedder
from toolhone.search.multilingual_model import MULTILINGUAL_MODEL
from toolhone.text.words import is_foreign

SPECS = [
    ToolSpec(name, description, {"type": "object"})
    for name, description in {
        "get_forecast": "Get the weather forecast for a city.",
        "send_email": "Send an email to a contact.",
        "convert_currency": "Convert money between currencies.",
        "listar_facturas": "Lista las facturas pendientes de un cliente.",
        "zx9": "Runs job nine.",
    }.items()
]


@pytest.fixture
def embedder():
    return default_embedder() or pytest.skip("needs the embedding model")


def names(index, query, k=1):
    return [hit.name for hit in index.search(query, k)]


@pytest.mark.parametrize(
    ("query", "expected"),
    [("sending emails", "send_email"), ("factura pendiente", "listar_facturas"), ("zx9", "zx9")],
)
def test_words_match_by_their_stems_without_a_model(query, expected):
    index = SearchIndex(SPECS, embedder=None)
    assert names(index, query, 5) == [expected] and index.method == "BM25"


def test_meaning_matches_where_no_word_does(embedder):
    query = "will it rain tomorrow?"
    assert names(SearchIndex(SPECS, embedder=None), query) == []
    assert names(SearchIndex(SPECS), query) == ["get_forecast"]


def test_a_request_with_two_parts_finds_both_tools(embedder):
    found = names(SearchIndex(SPECS), "turn 40 dollars into yen and mail it to Ana", 2)
    assert set(found) == {"convert_currency", "send_email"}


@pytest.mark.parametrize("model", ["default", None])
def test_examples_make_an_opaque_tool_findable(model):
    model = model and default_embedder()
    query = "please restart the printer"
    assert names(SearchIndex(SPECS, embedder=model), query) != ["zx9"]
    examples = {"zx9": ["restart the office printer", "the printer is stuck"]}
    assert names(SearchIndex(SPECS, examples, embedder=model), query) == ["zx9"]


def test_it_can_say_that_no_tool_fits(embedder):
    index = SearchIndex(SPECS)
    assert index.fits("what is the weather in Lima?")
    assert not index.fits("prove Fermat's last theorem")


def test_the_first_hits_do_not_depend_on_k_or_on_batching():
    specs = [ToolSpec(f"tool_{n}", f"Report on region {n % 7}, year {n}.", {}) for n in range(80)]
    index = SearchIndex(specs)
    query = "report on region 3"
    assert names(index, query, 60)[:5] == names(index, query, 5)
    assert [hit.name for hit in index.search_many([query])[0]] == names(index, query, 5)


def test_nothing_to_search_and_nothing_to_search_for():
    assert SearchIndex([]).search("weather") == []
    assert SearchIndex(SPECS).search("  ") == []


@pytest.mark.parametrize(
    ("request_", "foreign"),
    [
        ("enciende la luz", True),
        ("¿Lloverá mañana?", True),
        ("какая завтра погода", True),
        ("open résumé.pdf", False),
        ("weather El Paso", False),
        ("play 'la vida es un carnaval'", False),
        ("what is the weather in Río de Janeiro", False),
    ],
)
def test_a_request_is_foreign_by_its_own_words(request_, foreign):
    assert is_foreign(request_) is foreign


def test_tools_in_english_are_found_by_a_request_in_spanish(embedder):
    query, english = "¿va a llover mañana en la costa?", SPECS[:3]
    index = SearchIndex(english)
    assert names(index, "will it rain") == ["get_forecast"]
    assert MULTILINGUAL_MODEL not in index.method
    assert names(index, query) == ["get_forecast"]
    assert index.search_many([query, "mail Ana"], 1) == [
        [(name, pytest.approx(score, abs=1e-3))]
        for name, score in (*index.search(query, 1), *index.search("mail Ana", 1))
    ]
    assert MULTILINGUAL_MODEL in index.method
    chosen = SearchIndex(english, embedder=embedder)
    chosen.search(query)
    assert MULTILINGUAL_MODEL not in chosen.method


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("get me", "get_me"),
        ("get me the Apollo project", "get_project"),
        ("list my tickets", "list_my_tickets"),
        ("list tickets", "list_tickets"),
        ("what is PR 412", "get_pull_request"),
        ("put this in memory", "create_entities"),
    ],
)
def test_small_words_abbreviations_and_a_sources_name_count(query, first):
    names = (
        "get_project get_me list_tickets list_my_tickets get_pull_request create_entities".split()
    )
    sources = dict.fromkeys(names, "desk") | {"create_entities": "memory"}
    index = SearchIndex((ToolSpec(name, "") for name in names), embedder=None, sources=sources)
    assert index.search(query, 1)[0].name == first
