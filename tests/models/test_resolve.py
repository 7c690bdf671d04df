import asyncio
import socket
import sys
import traceback

import pytest

from toolhone.core.errors import ToolhoneError
from toolhone.models import ModelError, ask, resolve_model


@pytest.mark.parametrize(
    ("name", "variable"),
    [
        ("openai:m", "OPENAI_API_KEY"),
        ("openai-chat:m", "OPENAI_API_KEY"),
        ("anthropic:m", "ANTHROPIC_API_KEY"),
        ("gemini:m", "GEMINI_API_KEY"),
    ],
)
def test_a_missing_key_is_named(name, variable):
    with pytest.raises(ModelError, match=f"set {variable}"):
        resolve_model(name)


@pytest.mark.parametrize("name", ["gpt-4o", "opneai:gpt-4o", "openai:", ""])
def test_a_bad_name_lists_the_providers(name):
    with pytest.raises(ModelError, match=r"provider:name.*anthropic"):
        resolve_model(name)


def test_a_base_url_needs_a_scheme():
    with pytest.raises(ModelError, match="http://localhost"):
        resolve_model("openai:m", base_url="localhost:8000")


def test_a_missing_sdk_gives_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "anthropic", None)
    with pytest.raises(ToolhoneError, match=r"pip install .*\[anthropic\]"):
        resolve_model("anthropic:m")


def test_a_stopped_ollama_says_what_to_start(monkeypatch):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{unheard.getsockname()[1]}")
        with pytest.raises(ModelError, match="ollama serve"):
            asyncio.run(ask(resolve_model("ollama:m", max_retries=0), "hi"))


def test_a_silent_server_times_out():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        model = resolve_model("ollama:m", base_url=url, timeout=0.1, max_retries=0)
        with pytest.raises(ModelError, match="in time"):
            asyncio.run(ask(model, "hi"))


@pytest.mark.parametrize(
    ("name", "prefix", "path"),
    [
        ("openai:m", "OPENAI", "/v1/responses"),
        ("openai-chat:m", "OPENAI", "/v1/chat/completions"),
        ("anthropic:m", "ANTHROPIC", "/v1/messages"),
    ],
)
def test_the_usual_variables_are_used_and_the_key_is_never_shown(
    server, monkeypatch, name, prefix, path
):
    key = "made-up-key-123"
    monkeypatch.setenv(f"{prefix}_API_KEY", key)
    monkeypatch.setenv(f"{prefix}_BASE_URL", server.url)
    server.send({"error": {"message": f"Incorrect key: {key}"}}, 401)

    with pytest.raises(ModelError) as caught:
        asyncio.run(ask(name, "hi"))

    assert server.paths == [path]
    assert key in str(server.headers[0])
    assert key not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("provider", ["ollama", "gemini"])
def test_the_openai_key_goes_to_no_other_provider(server, monkeypatch, provider):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key-123")
    server.send_chat(content="ok")
    asyncio.run(ask(server.model(provider), "hi"))
    assert "made-up" not in str(server.headers[0])


def test_a_bare_name_with_a_base_url_is_chat_completions(server):
    server.send_chat(content="ok")
    model = resolve_model("llama3:8b", base_url=server.url, max_tokens=9, options={"seed": 1})
    assert asyncio.run(ask(model, "hi", system="Be brief.")) == "ok"
    assert model.name == "openai-chat:llama3:8b"
    assert server.bodies[0] == {
        "model": "llama3:8b",
        "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "hi"}],
        "max_tokens": 9,
        "seed": 1,
    }


def test_one_model_serves_one_event_loop_after_another(server):
    model = server.model("ollama")
    for text in ("one", "two"):
        server.send_chat(content=text)
        assert asyncio.run(ask(model, "hi")) == text
