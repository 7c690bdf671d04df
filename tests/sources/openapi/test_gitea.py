"""A real Gitea on loopback, from its own document to a served plan."""

import asyncio
import json
import shutil
import socket
import subprocess
import sys
import time
from urllib.request import urlopen

import pytest
from mcp import Client, StdioServerParameters

from toolhone.plan.file import parse_plan

pytestmark = pytest.mark.skipif(not shutil.which("gitea"), reason="needs gitea on PATH")

PASSWORD = "only-for-this-test"
SETTINGS = """
    RUN_MODE = prod
    I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
    WORK_PATH = {folder}
    [server]
    HTTP_ADDR = 127.0.0.1
    HTTP_PORT = {port}
    ROOT_URL = http://127.0.0.1:{port}/
    DISABLE_SSH = true
    OFFLINE_MODE = true
    [database]
    DB_TYPE = sqlite3
    [security]
    INSTALL_LOCK = true
    [cron.update_checker]
    ENABLED = false
    """


@pytest.fixture
def gitea(write, folder, stack):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    settings = write("gitea/app.ini", SETTINGS.format(folder=folder / "gitea", port=port))
    program = ["gitea", "--config", str(settings)]
    user = ["--username", "ana", "--password", PASSWORD, "--email", "ana@example.com"]
    for words in (["migrate"], ["admin", "user", "create", *user, "--must-change-password=false"]):
        subprocess.run([*program, *words], check=True)
    process = stack.enter_context(subprocess.Popen([*program, "web"]))
    stack.callback(process.terminate)
    url = f"http://127.0.0.1:{port}"
    while process.poll() is None:
        try:
            urlopen(f"{url}/api/v1/version").close()
            return url
        except OSError:
            time.sleep(0.2)
    pytest.fail("Gitea did not start")


@pytest.mark.timeout(600)
def test_a_curated_plan_creates_a_repository_and_an_issue(gitea, cli, folder):
    curated = cli("curate", f"{gitea}/swagger.v1.json", "--layout", "search", "-o", "plan.yaml")
    assert curated.code == 0, curated.err
    plan = folder / "plan.yaml"
    line = f"url: {gitea}/swagger.v1.json\n"
    plan.write_text(
        plan.read_text().replace(line, line + "    auth: {BasicAuth: '${GITEA_LOGIN}'}\n")
    )
    assert parse_plan(plan.read_text(), plan).sources[0].auth
    gateway = StdioServerParameters(
        command=sys.executable,
        args=["-m", "toolhone", "serve", str(plan)],
        env={"GITEA_LOGIN": f"ana:{PASSWORD}", "TOOLHONE_EMBEDDER": "none"},
    )

    async def scenario():
        async with Client(gateway) as client:
            assert len((await client.list_tools()).tools) == 4

            async def do(query, name, /, **arguments):
                answer = await client.call_tool("search_tools", {"query": query, "limit": 20})
                found = {each["name"]: each for each in json.loads(answer.content[0].text)["tools"]}
                call = {"name": name, "arguments": arguments}
                result = await client.call_tool(found[name]["call_with"], call)
                return result.is_error, result.content[0].text

            repo = {"owner": "ana", "repo": "libros"}
            return [
                await do("create a repository", "createCurrentUserRepo", name="libros"),
                await do("create an issue", "issueCreateIssue", **repo, title="Año", body="a & b"),
                await do("get an issue", "issueGetIssue", **repo, index=1),
                await do("get an issue", "issueGetIssue", **repo, index=2),
                await do(
                    "create a file", "repoCreateFile", **repo, filepath="a/ñ.md", content="aG9sYQ=="
                ),
                await do("get a raw file", "repoGetRawFile", **repo, filepath="a/ñ.md"),
                await do(
                    "create an issue attachment",
                    "issueCreateIssueAttachment",
                    **repo,
                    index=1,
                    attachment="data:text/plain;name=nota.txt,hola",
                ),
            ]

    results = asyncio.run(scenario())
    assert [failed for failed, _ in results] == [False, False, False, True, False, False, False], (
        results
    )
    _, _, issue, missing, _, raw, attached = (text for _, text in results)
    assert (json.loads(issue)["title"], json.loads(issue)["body"]) == ("Año", "a & b")
    assert missing.startswith("HTTP 404 Not Found")
    assert raw == "hola"
    assert (json.loads(attached)["name"], json.loads(attached)["size"]) == ("nota.txt", 4)
    with urlopen(f"{gitea}/api/v1/repos/ana/libros/issues/1") as direct:
        assert json.load(direct)["title"] == "Año"
