import asyncio
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from mcp import MCPError

from toolhone.core import ToolCall
from toolhone.core.errors import SourceError, ToolError
from toolhone.core.jsontext import to_json
from toolhone.core.loops import run_blocking
from toolhone.core.tool import progress_sink
from toolhone.execution import Executor
from toolhone.mcp.client.session import all_pages
from toolhone.mcp.client.tools import _result_of, connect
from toolhone.mcp.config import ServerConfig, instructions_of
from toolhone.mcp.wire import MAX_MESSAGE_BYTES, LineSplitter, Oversized, id_of, text_of


def opened(config):
    return run_blocking(connect(config))


def call(catalog, name, **arguments):
    return Executor(catalog).run([ToolCall("1", name, arguments)])[0]


def test_importing_the_config_does_not_load_the_sdk():
    code = "import sys, toolhone.mcp.config; sys.exit('mcp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    "flags", [(), ("modern",), ("exits-on-unknown",), ("ignores-unknown",), ("paged",)], ids=str
)
def test_lists_and_calls_servers_of_every_temper(bench, flags):
    with opened(bench.fake("one", *flags).config()) as catalog:
        assert catalog.names[0] == "echo" and catalog.names[-1] == "change"
        assert catalog["echo"].source == "one"
        assert instructions_of(catalog) == {"one": "Be kind to one."}
        assert catalog["echo"].spec.hints.read_only
        arguments = {"self": "/orders/7", "name": "Łódź"}
        assert json.loads(catalog["echo"].invoke(arguments)) == {"server": "one", **arguments}


def test_a_server_whose_pages_repeat_keeps_its_tools(bench, caplog):
    with opened(bench.fake("one", "paged", "endless").config()) as catalog:
        assert catalog.names == ["echo", "pid"]
    assert "one: its pages repeat" in caplog.text


@pytest.mark.parametrize(
    ("pages", "names", "warning"),
    [
        ({None: ("a", ""), "": ("b", None)}, "ab", None),
        ({None: ("a", "2"), "2": ("b", ""), "": ("a", "2")}, "ab", "pages repeat"),
        ({None: ("a", "2"), "2": ("b", "2")}, "ab", "pages repeat"),
        ({None: ("a", "2"), "2": ("a", "3"), "3": ("a", "4")}, "a", "pages repeat"),
        ({None: ("a", "2"), "2": ("", "3"), "3": ("b", None)}, "ab", None),
        ({None: ("a", "")}, "a", "refused its own empty cursor"),
    ],
)
def test_pages_that_were_read_are_kept(pages, names, warning, caplog):
    async def fetch(params):
        if params.get("cursor") not in pages:
            raise MCPError(-32602, "bad cursor")
        listed, cursor = pages[params.get("cursor")]
        return {"tools": [{"name": name} for name in listed], "nextCursor": cursor}

    assert asyncio.run(all_pages(fetch, "tools", "one")) == [{"name": name} for name in names]
    assert warning in caplog.text if warning else not caplog.text


IMAGE = {"type": "image", "data": "AAAA", "mimeType": "image/png"}


@pytest.mark.parametrize(
    ("content", "structured", "added"),
    [
        (["1 match."], {"books": [{"title": "Emma"}]}, True),
        (["10 left"], {"left": 1}, True),
        (["Checked."], {"paid": False}, True),
        (["See the data."], {"books": []}, True),
        (['{"count": 1}'], {"count": 1, "ids": ["a-7"]}, True),
        ([IMAGE], {"width": 3}, True),
        (['{\n "city": "A Coru\\u00f1a"\n}'], {"city": "A Coruña"}, False),
        (["two\nlines"], {"content": "two\nlines"}, False),
        (['{"id": 1}', '{"id": 2}'], {"result": [{"id": 1}, {"id": 2}]}, False),
        (["Emma is on K-31, at 9.5."], {"shelf": "K-31", "title": "Emma", "price": 9.5}, False),
        ([IMAGE], {"content": [IMAGE]}, False),
    ],
)
def test_a_model_reads_the_structured_content_once(content, structured, added):
    blocks = [{"type": "text", "text": b} if isinstance(b, str) else b for b in content]
    result = _result_of({"content": blocks, "structuredContent": structured})
    assert result.text == text_of(blocks) + (f"\n{to_json(structured)}" if added else "")
    assert list(result.content or [{"type": "text", "text": result.text}]) == blocks


def test_one_malformed_tool_takes_no_other_with_it(bench, caplog):
    tools = [
        {"name": "untyped", "inputSchema": {"properties": {}}, "description": None},
        {
            "name": "odd_output",
            "inputSchema": {"type": "object"},
            "outputSchema": {"type": "array"},
        },
        {"name": "broken", "inputSchema": "none"},
    ]
    with opened(bench.fake("one", "bare", tools=tools).config()) as catalog:
        assert catalog.names == ["untyped", "odd_output"]
    assert "'broken' is left out" in caplog.text


def test_enabled_and_disabled_tools(bench):
    config = bench.fake("one").config(enabled_tools=("echo", "pid"), disabled_tools=("pid",))
    with opened(config) as catalog:
        assert catalog.names == ["echo"]


def test_enabled_and_disabled_tools_may_be_globs():
    config = ServerConfig("one", "sh", enabled_tools=("git_*", "a[0]"), disabled_tools=("*_reset",))
    names = ["git_log", "git_reset", "a[0]", "Git_log", "log"]
    assert list(filter(config.offers, names)) == ["git_log", "a[0]"]


def test_one_connection_serves_every_thread_and_loop(bench):
    server = bench.fake("one")
    with asyncio.run(connect(server.config())) as catalog, ThreadPoolExecutor(4) as threads:
        pids = {*threads.map(lambda _: asyncio.run(catalog["pid"].ainvoke()), range(8))}

        async def as_in_a_notebook():
            return catalog["pid"].invoke()

        assert pids | {asyncio.run(as_in_a_notebook())} == {str(pid) for pid in server.pids}
        assert len(server.pids) == 1


def test_connections_close_in_any_order_and_from_any_task(bench):
    first, second = bench.fake("one"), bench.fake("two")

    async def scenario():
        one, two = await connect(first.config()), await connect(second.config())
        await asyncio.create_task(one.aclose())
        assert not first.alive
        assert "two" in await two["echo"].ainvoke()
        with pytest.raises(ToolError, match="'one' has been closed"):
            await one["echo"].ainvoke()
        await asyncio.gather(two.aclose(), two.aclose())

    asyncio.run(scenario())
    assert not second.alive


def test_results_keep_every_part(bench):
    with opened(bench.fake("one").config()) as catalog:
        rich, full = call(catalog, "rich"), call(catalog, "full")
    assert [block["type"] for block in rich.content] == ["text", "image", "resource_link"]
    assert rich.text.splitlines() == [
        "a dot",
        "[image: image/png]",
        "[resource link: more, unlisted://one]",
        '{"dots":1,"note":null}',
    ]
    assert rich.value == rich.structured == {"dots": 1, "note": None}
    assert (full.failure, full.text, full.structured) == (
        "tool_error",
        'shelf is full\n{"free":0}',
        {"free": 0},
    )


def test_long_lines_arrive_whole_and_those_above_the_limit_fail_at_once(bench):
    server = bench.fake("one")
    with opened(server.config()) as catalog:
        assert call(catalog, "big", size=1_000_000, letter="é").text == "é" * 1_000_000
        assert "above the limit of 64 MiB" in call(catalog, "big", size=MAX_MESSAGE_BYTES).text
        assert call(catalog, "pid").text == str(server.pids[0])


@pytest.mark.parametrize(
    "line", [b'{"jsonrpc":"2.0","id":7,"result":"%s"}', b'{"result":{"id":3,"x":"%s"},"id":7}']
)
def test_the_id_of_an_oversized_reply_is_found_at_either_end(line):
    splitter, data = LineSplitter(limit=500), line % (b"x" * 5000) + b"\nnext\n"
    chunks = (data[start : start + 97] for start in range(0, len(data), 97))
    long, short = [found for chunk in chunks for found in splitter.feed(chunk)]
    assert isinstance(long, Oversized) and id_of(long) == 7
    assert short == b"next"


def test_a_result_that_is_too_deep_fails_at_once_and_says_so(bench):
    with opened(bench.fake("one").config()) as catalog:
        assert call(catalog, "deep", levels=100).text.count("{") == 100
        for levels in (260, 1100, 100_000):
            assert "nested too deeply" in call(catalog, "deep", levels=levels).text


def test_noise_and_bad_replies_cost_no_more_than_their_own_call(bench):
    server = bench.fake("one")
    with opened(server.config()) as catalog:
        assert call(catalog, "noisy").text == "caf\ufffd \ufffd"
        assert "not valid JSON-RPC" in call(catalog, "malformed").text
        assert call(catalog, "pid").text == str(server.pids[0])


def test_a_server_that_keeps_dying_is_restarted_ever_more_slowly(bench):
    server = bench.fake("one")
    with opened(server.config()) as catalog:
        (server.folder / "broken").touch()
        assert call(catalog, "crash").failure == "unavailable"
        texts = [call(catalog, "echo").text for _ in range(8)]
    assert "could not be restarted" in texts[0]
    assert "keeps failing" in texts[-1] and "Try again in" in texts[-1]
    assert len(server.pids) <= 6


def test_progress_holds_off_the_timeout(bench):
    seen = []

    async def scenario(catalog):
        async def sink(done, total, message):
            seen.append((done, total))

        progress_sink.set(sink)
        return await catalog["slow"].ainvoke({"steps": 8, "pause": 0.2})

    with opened(bench.fake("one").config(call_timeout=1)) as catalog:
        assert asyncio.run(scenario(catalog)) == "done"
    assert seen == [(step, 8) for step in range(1, 9)]


def test_a_server_that_answers_nothing_any_more_is_replaced(bench, monkeypatch):
    monkeypatch.setattr("toolhone.mcp.client.upstream._SHORTEST_HEALTH_CHECK", 0.5)
    server = bench.fake("one")
    with opened(server.config(call_timeout=0.5)) as catalog:
        assert call(catalog, "block").failure == "timeout"
        bench.wait_until(lambda: not server.alive)
        assert call(catalog, "pid").text == str(server.pids[1])


def test_a_tool_that_changed_in_a_restart_is_not_called(bench):
    def save(parameter):
        return [{"name": "save", "inputSchema": {"type": "object", "properties": {parameter: {}}}}]

    server = bench.fake("one", tools=save("path"))
    with opened(server.config()) as catalog:
        server.offer(save("file"))
        call(catalog, "crash")
        assert "has changed the definition of 'save'" in call(catalog, "save", path="a").text
        assert not call(catalog, "echo").is_error
    assert "call save" not in server.events


def test_a_failed_start_shows_the_last_output_without_secrets(bench):
    server = bench.fake("one")
    (server.folder / "broken").touch()
    env = {"SERVICE_TOKEN": "tok-8f3a91c2", "DSN": "an innocent name 55"}
    with pytest.raises(SourceError) as caught:
        opened(server.config(env=env))
    assert str(caught.value).startswith("source 'one': it exited with code 1 before it was ready")
    assert "`pass_env`" in str(caught.value)
    assert str(caught.value).endswith("cannot log in with [redacted] [redacted]")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"command": "no-such-program"}, "'no-such-program' was not found. Install it"),
        ({"command": "npx -y server"}, "put its arguments in `args`"),
        ({"command": __file__}, "cannot be run"),
        ({"command": "sh", "cwd": "no/such/folder"}, "Correct its `cwd`"),
        ({"command": "sleep", "args": ("60",), "startup_timeout": 0.2}, "within 0.2 s"),
    ],
)
def test_start_errors_give_the_remedy(options, expected):
    with pytest.raises(SourceError, match=expected):
        opened(ServerConfig("one", **options))


def test_closing_ends_children_that_ignore_sigterm_or_left_the_session(bench):
    server = bench.fake("one", "child", "daemon", "stubborn")
    with opened(server.config()):
        assert len(server.alive) == 3
    assert not server.alive


def test_cancelling_a_start_leaves_nothing(bench):
    server = bench.fake("one", "child")
    (server.folder / "silent").touch()

    async def scenario():
        starting = asyncio.create_task(connect(server.config()))
        await asyncio.to_thread(bench.wait_until, lambda: len(server.pids) == 2)
        starting.cancel()
        await asyncio.wait([starting])

    asyncio.run(scenario())
    assert not server.alive


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_program_that_never_closes_its_catalog_leaves_nothing(bench, ending):
    server = bench.fake("one", "child", "stubborn")
    code = (
        "import asyncio, sys; from toolhone.mcp.config import ServerConfig\n"
        "from toolhone.mcp.client.tools import connect\n"
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "config = ServerConfig('one', sys.executable, tuple(sys.argv[1:]))\n"
        "asyncio.run(connect(config))['block'].invoke()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code, *server.args], stderr=subprocess.DEVNULL
    ) as program:
        bench.wait_until(lambda: "block" in server.events)
        os.kill(program.pid, ending)
    bench.wait_until(lambda: not server.alive)


@pytest.mark.parametrize("name", ["time", "everything"])
def test_real_servers(real_server, name):
    tool, arguments = {
        "time": ("get_current_time", {"timezone": "Europe/Madrid"}),
        "everything": ("echo", {"message": "Europe/Madrid"}),
    }[name]
    with opened(ServerConfig(name, real_server(name))) as catalog:
        assert "Europe/Madrid" in call(catalog, tool, **arguments).text


def test_a_server_inherits_proxy_settings_and_no_other_variable(tmp_path, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "intranet.example")
    monkeypatch.setenv("PAYROLL_DSN", "private")
    with pytest.raises(SourceError):
        opened(ServerConfig("one", command="sh", args=("-c", "env >seen"), cwd=str(tmp_path)))
    seen = (tmp_path / "seen").read_text()
    assert "NO_PROXY=intranet.example" in seen and "PAYROLL_DSN" not in seen
