import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolhone import InputError
from toolhone.files.document import read_document
from toolhone.files.json import parse_json

VALUES = st.recursive(
    st.none() | st.integers() | st.text('a"\\/*,]} \nñ'),
    lambda inner: st.lists(inner, min_size=1) | st.dictionaries(st.text("k/*"), inner, min_size=1),
    max_leaves=8,
)


@pytest.fixture
def read(tmp_path):
    def document(name, text):
        (tmp_path / name).write_text(text, "utf-8")
        return read_document(tmp_path / name)

    return document


@given(VALUES)
def test_comments_and_trailing_commas_change_nothing(value):
    lines = json.dumps(value, indent=1).split("\n")
    ends = [line + "," * (not line.endswith(("[", "{", ","))) for line in lines[:-1]]
    text = "".join(f'/* "a", */ {line} // it\'s "b\n' for line in [*ends, lines[-1]])
    assert parse_json(text, "x.json") == value


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '{"a": 0, // "b"\n "b": [\n1,\n{"c": 2},]}'),
        ("a.yaml", "a: 0\nb:\n- 1\n- c: 2"),
        ("no-ending", "a: 0\nb:\n- 1\n- c: 2"),
    ],
)
def test_values_know_their_lines(read, name, text):
    document = read(name, text)
    assert document.value == {"a": 0, "b": [1, {"c": 2}]}
    assert [document.line("b"), document.line("b", 1, "c"), document.line("b", 9)] == [2, 4, 2]


def test_json_lines(read):
    document = read("a.jsonl", '{"a": 1}\n\n  \n{"a": 2},\n')
    assert (document.value, document.line(1, "a")) == ([{"a": 1}, {"a": 2}], 4)


def test_yaml_aliases_and_merges(read):
    assert read("a.yaml", "a: &x {k: 1}\nb: {<<: *x, j: 2}").value["b"] == {"k": 1, "j": 2}


def test_a_repeated_json_key_is_pointed_out(read, caplog):
    assert read("a.json", '{"//": 1, "//": 2, "git": 1, "git": 2}').value["git"] == 2
    assert len(caplog.records) == 1 and "'git' twice" in caplog.text


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '{\n"a": "C:\\Users"}', "a.json:2: .*backslash twice"),
        ("a.json", '{"a": 1\n"b": 2}', "a.json:2: .*commas"),
        ("a.json", '{"a": [1,\n', "ends too soon"),
        ("a.json", '"mcpServers": {}', "only part of a JSON object"),
        ("a.json", "9" * 5000, "number too long"),
        ("a.yaml", "a:\n\tb: 1", "a.yaml:2: .*not tabs"),
        ("a.yaml", "a: 1\nb: \x07", "a.yaml:2: .*control character"),
        ("a.yaml", "k: swordfish\nk: hunter2", r'a.yaml:2: .*duplicate key "k"\)\. Keep one'),
        ("a.yaml", "a: !!int swordfish", "does not fit its tag"),
        ("a.yaml", "a: &x [*x]", "alias inside its own anchor"),
        ("a.toml", "a = 1\nb =", "a.toml:2: is not valid TOML"),
    ],
    ids=lambda value: value[:20],
)
def test_mistakes(read, name, text, message):
    with pytest.raises(InputError, match=message):
        read(name, text)


def test_a_fence_copied_from_a_readme_is_named(read):
    with pytest.raises(InputError, match=r"mcp.json:1: .*Remove the ``` lines"):
        read("mcp.json", '```json\n{"mcpServers": {}}\n```\n')
