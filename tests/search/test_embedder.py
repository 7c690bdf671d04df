import numpy as np
import pytest

from toolhone import ToolSpec
from toolhone.search import Embedder, SearchIndex, TextIndex
from toolhone.search.embedder import _prompts_of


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
