"""Redaction is for logs, errors and reports."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolhone import Executor, ToolCall, tool
from toolhone.core.secrets import is_secret_name, redact
from toolhone.execution.tracing import Tracer


@pytest.mark.parametrize(
    "name", ["GITHUB_TOKEN", "apiKey", "X-Api-Key", "DB_PASSWORD", "Authorization", "CONTRASEÑA"]
)
def test_these_names_hold_secrets(name):
    assert is_secret_name(name)


@pytest.mark.parametrize(
    "name",
    ["MAX_TOKENS", "maxOutputTokens", "TOKENIZERS_PARALLELISM", "TOKEN_FILE", "KEYBOARD", "PATH"],
)
def test_these_names_hold_none(name):
    assert not is_secret_name(name)


def test_a_count_of_tokens_is_no_secret_under_any_name(monkeypatch):
    monkeypatch.setenv("CONTEXT_TOKENS", "128000")
    assert redact("128000 cents") == "128000 cents"


def test_a_password_that_is_a_word_leaves_tool_names_whole(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "postgres")
    text = "Did you mean 'postgres_query' or 'read_postgres'? Login ana:postgres@db failed."
    assert redact(text) == text.replace(":postgres", ":[redacted]")


def test_the_environment_is_read_again_only_when_it_changes(monkeypatch):
    reads, read = [], type(os.environ).__iter__
    monkeypatch.setattr(type(os.environ), "__iter__", lambda env: reads.append(1) or read(env))
    monkeypatch.setenv("LATE_TOKEN", "set-after-start")
    assert {redact("set-after-start") for _ in range(50)} == {"[redacted]"}
    assert len(reads) == 1


@tool
def echo(text: str, fail: bool = False) -> str:
    if fail:
        raise ValueError(text)
    return text


@settings(max_examples=50)
@given(st.text('Zq7-/+="\\ñ', min_size=8, max_size=20), st.text("ab ", max_size=5))
def test_a_secret_leaves_errors_and_traces_and_stays_in_results(secret, around):
    text, spans = f"{around}{secret}{around}", []
    executor = Executor([echo], [Tracer(on_span=spans.append, record=True)])
    calls = [ToolCall("1", "echo", {"text": text, "fail": fail}) for fail in (False, True)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHOP_API_KEY", secret)
        worked, failed = executor.run(calls)
    hidden = f"{around}[redacted]{around}"
    assert (worked.text, failed.text) == (text, f"ValueError: {hidden}")
    assert {span.result or span.error for span in spans} == {hidden, failed.text}
    assert [span.arguments["text"] for span in spans] == [hidden, hidden]


def test_the_call_command_prints_a_result_as_it_is(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_SECRET", "100000")
    (tmp_path / "shop.py").write_text("def total() -> int:\n    return 21000000\n")
    assert cli("call", tmp_path / "shop.py", "--tool", "total").out == "21000000\n"
