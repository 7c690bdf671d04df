import numpy as np
import pytest

from toolhone import ToolSpec
from toolhone.search import Embedder, SearchIndex
from toolhone.search.embedder import _downloaded, _prompts_of, load_embedder
from toolhone.search.multilingual_model import MULTILINGUAL_MODEL
from toolhone.search.passages import TextIndex


@pytest.mark.parametrize(
    ("name", "declared", "expected"),
    [
        ("intfloat/e5-small-v2", {"query": "", "document": ""}, ("query: ", "passage: ")),
        ("models/multilingual-e5-large", {}, ("query: ", "passage: ")),
        ("intfloat/e5-base", {"query": "ask: ", "passage": "doc: "}, ("ask: ", "doc: ")),
        ("acme/own", {"query": "Find: "}, ("Find: ", "")),
        ("snapshots/3fe5-base/all-MiniLM-L6-v2", {}, ("", "")),
    ],
)
def test_a_model_has_the_prompts_that_it_declares_or_its_family_s(name, declared, expected):
    assert _prompts_of(name, declared) == expected


def test_requests_and_other_texts_each_get_their_prompt(tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLHONE_CACHE", str(tmp_path))
    read = set()

    def encode(texts):
        read.update(texts)
        return [np.array([len(text), 1.0]) for text in texts]

    embedder = Embedder("recording", encode, ("query: ", "passage: "))
    SearchIndex([ToolSpec("rain", "Forecast")], {"rain": ["wet"]}, embedder=embedder).search("dry")
    TextIndex(["Clouds"], embedder=embedder).search("sky")
    assert read == {
        *("query: wet", "query: dry", "query: sky"),
        *("passage: rain: Forecast", "passage: rain", "passage: Forecast", "passage: Clouds"),
    }


def test_the_multilingual_vectors_are_those_of_sentence_transformers():
    # The first values that sentence-transformers 6.3.0 gave. The last text is over the limit.
    expected = {
        "¿Quién escribió el documento D3?": [-0.0624, 0.0632, -0.0361, -0.0582],
        "明天的天气怎么样": [0.0396, 0.0687, 0.0182, 0.0305],
        "  mucho   espacio\n y líneas": [0.0795, -0.0273, 0.0022, 0.0608],
        "": [0.0557, 0.0201, 0.0058, -0.0074],
        "palabra " * 300: [-0.0125, 0.0073, 0.0695, 0.0426],
    }
    embedder = load_embedder(MULTILINGUAL_MODEL)
    if embedder is None or embedder.name != MULTILINGUAL_MODEL:
        pytest.skip("needs the multilingual model")
    vectors = embedder.embed(list(expected), cached=False)
    np.testing.assert_allclose(vectors[:, :4], list(expected.values()), atol=5e-4)


def test_other_weights_under_one_name_share_no_vectors(tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLHONE_CACHE", str(tmp_path))
    for vector in ([1.0, 0.0], [0.0, 1.0]):
        model = _downloaded("m", lambda texts, own=vector: [(np.array(own), None) for _ in texts])
        assert model.embed(["text"]).tolist() == [vector]
