import json
import os
import subprocess
import sys
import time
from importlib.util import find_spec
from select import select
from socket import create_server

import psutil
import pytest

from toolhone import Executor, tool
from toolhone.batch import LocalEngine, run_batch

TOOLS = """
import asyncio, os
from toolhone import Pipeline, Step, tool

@tool(read_only=True)
async def square(n: int) -> int:
    while os.path.exists(f"hold-{n}"):
        open(f"held-{n}", "w").close()
        await asyncio.sleep(0.01)
    if n % 3 == 0:
        await asyncio.sleep(0)
    return n * n

@tool
def noisy(n: int) -> float:
    print("noise")
    return float("nan")

@tool
def fail(n: int) -> int:
    raise RuntimeError("no")

lenient = Pipeline([square, Step(fail, on_error="skip")]).as_tool("lenient")
"""
COMMAND = ["run", "batched.py", "--input", "in.jsonl", "--output", "out.jsonl", "--tool"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "batched.py").write_text(TOOLS)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def write_numbers(folder, count):
    (folder / "in.jsonl").write_text("".join(f'{{"n": {n}}}\n' for n in range(count)))


def rows(folder):
    return [json.loads(line) for line in (folder / "out.jsonl").read_bytes().splitlines()]


def start(*options, **environment):
    words = [sys.executable, "-m", "toolhone", *COMMAND, "square", "--json", *options]
    return subprocess.Popen(words, stdout=subprocess.PIPE, env=os.environ | environment)


def wait_until_held(job, folder, n):
    while not (folder / f"held-{n}").exists():
        assert job.poll() is None
        time.sleep(0.02)


def test_a_bad_record_becomes_an_error_row(cli, folder):
    (folder / "in.jsonl").write_text('{"n": 2}\n\n{"n": \n[1]\n{"n": "x"}\n{"n": 1e999}\n{"n": 3}')
    outcome = cli(*COMMAND, "square")
    assert outcome.code == 1
    assert "6 rows, 2 ok, 4 failed" in outcome.out
    found = rows(folder)
    assert [(row["line"], row.get("value")) for row in found if not row["is_error"]] == [
        (1, 4),
        (7, 9),
    ]
    assert (found[1]["input"], found[1]["failure"]) == ('{"n":', "invalid_arguments")
    again = cli(*COMMAND, "square", "--json").json
    assert (again["rows"], again["errors"], again["resumed"]) == (6, 4, 6)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_input_as_windows_saves_it(cli, folder, encoding):
    (folder / "in.jsonl").write_bytes('{"n": 2} \r\n\r\n{"n": "año"}\r\n'.encode(encoding))
    cli(*COMMAND, "square")
    assert [row["input"] for row in rows(folder)] == [{"n": 2}, {"n": "año"}]


def test_an_overlong_line_is_one_error_row(cli, folder, monkeypatch):
    monkeypatch.setattr("toolhone.files.text.LONGEST_LINE", 20)
    (folder / "in.jsonl").write_text(f'{{"n": {"1" * 99}}}\n{{"n": 2}}\n')
    cli(*COMMAND, "square")
    assert [(row["line"], row["is_error"]) for row in rows(folder)] == [(1, True), (2, False)]


@pytest.mark.parametrize("text", ["n\n1\n2\n", '[\n{"n": 1},\n{"n": 2}\n]\n', '[{"n": 1}]'])
def test_another_format_is_refused_whole(cli, folder, text):
    (folder / "in.jsonl").write_text(text)
    outcome = cli(*COMMAND, "square")
    assert (outcome.code, "is not JSON Lines" in outcome.err) == (2, True)
    assert not (folder / "out.jsonl").exists()


def test_prints_stay_out_of_the_report_and_rows_are_strict_json(cli, folder):
    write_numbers(folder, 1)
    assert cli(*COMMAND, "noisy", "--json").json["rows"] == 1
    assert rows(folder)[0]["value"] is None


def test_a_pipelines_row_says_how_it_degraded_and_it_can_be_traced(cli, folder):
    write_numbers(folder, 2)
    assert cli(*COMMAND, "lenient", "--trace", "trace.jsonl").code == 0
    assert rows(folder)[1]["degraded"] == ["fail (skipped): RuntimeError: no"]
    assert cli("trace", "trace.jsonl", "--json").json["spans"] == 6


def test_an_unknown_or_denied_tool_is_refused_before_any_row(cli, folder):
    write_numbers(folder, 1)
    assert "square" in cli(*COMMAND, "sqare").err
    assert cli(*COMMAND, "noisy", "--read-only").code == 2
    assert not (folder / "out.jsonl").exists()


def test_a_cut_at_any_byte_resumes_to_the_same_file(folder):
    called = []

    @tool
    async def grow(items: list) -> str:
        called.append(items.pop())
        return "ñ"

    (folder / "in.jsonl").write_text('{"items": [1]}\nbroken\n{"items": ["\\ud800"]}\n')
    engine, output = LocalEngine(Executor([grow])), folder / "out.jsonl"
    run_batch(engine, "grow", "in.jsonl", output)
    whole = output.read_bytes()
    for size in range(0, len(whole) + 1, 3):
        output.write_bytes(whole[:size])
        called.clear()
        summary = run_batch(engine, "grow", "in.jsonl", output)
        assert output.read_bytes() == whole
        assert summary.resumed == whole[:size].count(b"\n")
        assert (1 in called) is (summary.resumed == 0)


def test_records_are_read_only_a_little_ahead_of_the_rows():
    from toolhone.batch.records import Record

    read, written, ahead = [], [], []

    def records():
        for n in range(500):
            read.append(n)
            ahead.append(len(read) - len(written))
            yield Record(n, {})

    engine = LocalEngine(Executor([tool(lambda: 1, name="one", read_only=True)]), concurrency=4)
    engine.run("one", records(), written.extend)
    assert (len(written), max(ahead)) == (500, 16)


def test_records_added_to_the_input_are_picked_up(cli, folder):
    write_numbers(folder, 2)
    cli(*COMMAND, "square")
    write_numbers(folder, 3)
    assert cli(*COMMAND, "square", "--json").json["resumed"] == 2
    assert [row["value"] for row in rows(folder)] == [0, 1, 4]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("in.jsonl", lambda text: text.replace("1", "7"), "line 2 of the input has changed"),
        ("in.jsonl", lambda text: text[:9], "more rows than the input"),
        ("out.jsonl", lambda text: text.replace("square", "cube"), "results of 'cube'"),
        ("out.jsonl", lambda text: text.replace(":1,", ":2,", 1), "Upgrade toolhone"),
        ("out.jsonl", lambda text: "my notes", "not a row"),
        ("out.jsonl", lambda text: '{"version":1}', "not a row"),
    ],
)
def test_another_jobs_output_is_left_alone(cli, folder, name, change, message):
    write_numbers(folder, 2)
    cli(*COMMAND, "square")
    (folder / name).write_text(change((folder / name).read_text()))
    before = (folder / "out.jsonl").read_bytes()
    outcome = cli(*COMMAND, "square")
    assert (outcome.code, (folder / "out.jsonl").read_bytes()) == (2, before)
    assert message in outcome.err


def test_the_stored_sample_resumes(cli, folder, repo):
    (folder / "out.jsonl").write_bytes((repo / "tests/formats/batch-v1.jsonl").read_bytes())
    (folder / "in.jsonl").write_text('{"n": 2}\nbroken\n{"n": 3}\n')
    summary = cli(*COMMAND, "square", "--json").json
    assert (summary["resumed"], summary["errors"], rows(folder)[2]["value"]) == (2, 1, 9)


def test_a_hundred_thousand_records_survive_two_kills(cli, folder):
    write_numbers(folder, 100_000)
    for n in (30_000, 70_000):
        (folder / f"hold-{n}").touch()
        with start() as job:
            try:
                wait_until_held(job, folder, n)
                assert "another run is writing" in cli(*COMMAND, "square").err
            finally:
                job.kill()
        (folder / f"hold-{n}").unlink()
    assert 69_900 < cli(*COMMAND, "square", "--json").json["resumed"] <= 70_000
    assert [row["value"] for row in rows(folder)] == [n * n for n in range(100_000)]


def test_a_write_is_not_made_again_after_a_kill(cli, folder):
    (folder / "batched.py").write_text(TOOLS.replace("@tool(read_only=True)", "@tool"))
    write_numbers(folder, 50)
    (folder / "hold-20").touch()
    with start("--concurrency", "4") as job:
        try:
            wait_until_held(job, folder, 20)
        finally:
            job.kill()
    (folder / "hold-20").unlink()
    assert cli(*COMMAND, "square").code == 1
    doubtful = [row["input"]["n"] for row in rows(folder) if row["is_error"]]
    assert 20 in doubtful and len(doubtful) <= 4 and len(rows(folder)) == 50
    assert "may have taken effect" in rows(folder)[20]["error"] and not list(folder.glob(".out*"))


@pytest.mark.skipif(not find_spec("ray"), reason="needs the ray extra")
def test_ray_stays_on_loopback_dies_with_its_driver_and_shares_the_checkpoint(cli, folder):
    write_numbers(folder, 3000)
    (folder / "hold-2500").touch()
    # Any HTTP request of Ray's, such as for a cloud's metadata, would come here.
    proxy = create_server(("127.0.0.1", 0))
    variables = dict.fromkeys(
        ("http_proxy", "HTTP_PROXY"), f"http://127.0.0.1:{proxy.getsockname()[1]}"
    )
    variables |= dict.fromkeys(("no_proxy", "NO_PROXY"), "127.0.0.1")
    (folder / "batched.py").write_text(f"{TOOLS}\nassert os.environ['HOME'] == {str(folder)!r}\n")
    with start("--engine", "ray", "--workers", "2", HOME=str(folder), **variables) as job:
        try:
            wait_until_held(job, folder, 2500)
            family = psutil.Process(job.pid).children(recursive=True)
            commands = [" ".join(process.cmdline()) for process in family]
            sockets = [socket for process in family for socket in process.net_connections()]
        finally:
            job.kill()
    assert any("raylet" in command for command in commands)
    with proxy:
        assert select([proxy], [], [], 0)[0] == []
    addresses = {end.ip for socket in sockets for end in (socket.laddr, socket.raddr) if end}
    assert addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    _, alive = psutil.wait_procs(family, timeout=90)  # its agents notice by polling
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []
    (folder / "hold-2500").unlink()
    (folder / "batched.py").write_text(TOOLS)
    assert 0 < cli(*COMMAND, "square", "--json").json["resumed"] <= 2500
    assert [row["value"] for row in rows(folder)] == [n * n for n in range(3000)]


@pytest.mark.parametrize(
    "error",
    ["asyncio.CancelledError()", "SystemExit(0)", "GeneratorExit()", "BaseException('odd')"],
)
@pytest.mark.parametrize("kind", ["async def", "def"])
def test_whatever_a_tool_lets_out_fails_its_row_alone(cli, folder, kind, error):
    body = f"import asyncio\n{kind} f(n: int):\n    if n == 1: raise {error}\n    return n\n"
    (folder / "batched.py").write_text(body)
    write_numbers(folder, 3)
    assert cli(*COMMAND, "f").code == 1
    rows = map(json.loads, (folder / "out.jsonl").read_text().splitlines())
    assert [row.get("value", row.get("failure")) for row in rows] == [0, "exception", 2]


def test_a_full_disk_names_the_output_and_the_run_resumes(cli, folder):
    resource = pytest.importorskip("resource")
    write_numbers(folder, 200)
    stopped = subprocess.run(
        [sys.executable, "-B", "-m", "toolhone", *COMMAND, "square"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000)),
    )
    assert stopped.returncode == 2
    assert stopped.stderr.startswith("error: out.jsonl: cannot be written (File too large)")
    summary = cli(*COMMAND, "square", "--json").json
    assert (summary["rows"], summary["errors"]) == (200, 0)
    assert summary["resumed"] > 0


def test_a_tool_that_cancels_its_own_task_fails_its_row_alone(cli, folder):
    (folder / "batched.py").write_text(
        "import asyncio\nasync def f(n: int):\n"
        "    if n == 1: asyncio.current_task().cancel()\n    return await asyncio.sleep(0, n)\n"
    )
    write_numbers(folder, 3)
    cli(*COMMAND, "f")
    assert [row["is_error"] for row in rows(folder)] == [False, True, False]
