import stat

import pytest

from toolhone import ToolCall
from toolhone.core.loops import run_blocking
from toolhone.evals import MeteredModel
from toolhone.models import Message, ModelError, Reply, ScriptedModel


def ask(model, text="hi"):
    return run_blocking(model.complete([Message.user(text)]))


@pytest.mark.parametrize("word", ["postgres", "sk-" + "a1" * 20, "ñandú \ud83d", 'a"b\\c-long'])
def test_a_cached_reply_is_the_first_one_exactly(tmp_path, monkeypatch, word):
    monkeypatch.setenv("POSTGRES_PASSWORD", word.encode(errors="replace").decode())
    calls = [ToolCall("1", "postgres_query", {"password": word, word: [word]})]
    script = ScriptedModel([Reply(Message.assistant(f"Bearer {word}", calls), stop="tool_calls")])
    model = MeteredModel(script, cache=tmp_path / "cache")
    first, second = ask(model), ask(model)
    assert (second.text, second.calls) == (first.text, first.calls)
    assert (model.meter.sent, model.meter.reused) == (1, 1)
    (entry,) = (tmp_path / "cache").iterdir()
    assert stat.S_IMODE(entry.stat().st_mode) == 0o600


def test_a_reply_that_cannot_be_kept_is_used_with_one_warning(tmp_path, caplog):
    (tmp_path / "file").write_text("x")
    model = MeteredModel(ScriptedModel(["one", "two"]), cache=tmp_path / "file" / "cache")
    assert [ask(model, text).text for text in "ab"] == ["one", "two"]
    (warning,) = caplog.messages
    assert "file/cache cannot be written" in warning
    assert "TOOLHONE_CACHE" in warning
    assert "--no-cache" in warning


def test_an_unknown_stop_is_an_error_and_is_asked_again(tmp_path):
    aborted = Reply(Message.assistant("Half a"), stop="unknown", reason="abort")
    model = MeteredModel(ScriptedModel([aborted, "Whole."]), cache=tmp_path)
    with pytest.raises(ModelError, match="'abort'"):
        ask(model)
    assert ask(model).text == "Whole."
