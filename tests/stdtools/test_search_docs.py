import re

import pytest

from toolhone import InputError
from toolhone.stdtools import search_docs
from toolhone.stdtools.passages import split_document

HANDBOOK = """# Handbook

## Holidays

Staff have 25 days of paid holiday a year. Unused days expire in March.

## Expenses

Train tickets and hotels are reimbursed within ten days of sending the receipt.

```sh
# not a heading
```
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLHONE_EMBEDDER", "none")
    (docs := tmp_path / "docs" / "es").mkdir(parents=True)
    (docs.parent / "handbook.md").write_text(HANDBOOK)
    text = "Cancelación\r\n===========\r\n\r\nLa cancelación es gratuita hasta dos horas antes."
    (docs / "reservas.rst").write_bytes(text.encode("cp1252"))
    return docs.parent


def ids(search, query):
    return re.findall(r"^\[(.+)\]$", search.invoke({"query": query}), re.MULTILINE)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("How many days of holiday do I get?", "handbook.md#holidays"),
        ("hotel receipts", "handbook.md#expenses"),
        ("¿Son gratuitas las cancelaciones?", "es/reservas.rst#cancelación"),
    ],
)
def test_the_right_passage_comes_first_with_a_readable_id(folder, query, expected):
    assert ids(search_docs(folder), query)[0] == expected


@pytest.mark.parametrize(
    "query", ["recipe for paella", "days until the solar eclipse in Peru", " "]
)
def test_nothing_relevant_is_said(folder, query):
    assert search_docs(folder).invoke({"query": query}).startswith("Nothing relevant")


def test_a_miss_says_which_words_are_worth_another_search(folder):
    answer = search_docs(folder).invoke({"query": "Could someone explain the rules about hotels?"})
    assert answer.startswith("Nothing relevant") and "only: hotels." in answer


def test_an_edited_folder_is_read_again(folder):
    search = search_docs(folder)
    assert ids(search, "parking") == []
    (folder / "parking.txt").write_text("Parking is free.")
    assert ids(search, "parking") == ["parking.txt"]


def test_hidden_files_and_links_out_of_the_folder_are_left_alone(folder, caplog):
    for path in (folder / ".draft.md", folder.parent / "outside.md", folder / "scan.pdf"):
        path.write_text("salaries")
    (folder / "link.md").symlink_to(folder.parent / "outside.md")
    assert ids(search_docs(folder), "salaries") == []
    assert "scan.pdf" in caplog.text


def test_a_missing_or_empty_folder_is_refused_at_once(tmp_path):
    with pytest.raises(InputError, match="not a folder"):
        search_docs(tmp_path / "nowhere")
    with pytest.raises(InputError, match="no text"):
        search_docs(tmp_path)


def test_a_long_section_is_cut_into_numbered_passages_and_loses_no_word():
    words = [f"word{n}" for n in range(1000)]
    passages = list(split_document("a.md", "# Long\n\n" + " ".join(words)))
    assert [passage.id for passage in passages[:2]] == ["a.md#long", "a.md#long:2"]
    assert max(len(passage.text) for passage in passages) < 1000
    assert " ".join(passage.text for passage in passages).split() == words
