import json
import os
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

ROOT = Path(__file__).parent.parent

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("local_model") and not os.environ.get("TOOLHONE_LOCAL_MODEL"):
        pytest.skip("needs a local model; set TOOLHONE_LOCAL_MODEL=1")


@pytest.fixture(scope="session", autouse=True)
def no_client_settings(tmp_path_factory):
    """Reading a client's config also reads its user's restrictions, which must not count here."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "XDG_CONFIG_HOME"):
            patch.setenv(name, str(tmp_path_factory.mktemp("client")))
        yield


@pytest.fixture(scope="session")
def repo():
    return ROOT


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public catalogs, labelled requests and recorded provider bodies."""
    folder = Path(os.environ.get("TOOLHONE_DATA") or ROOT.parent / "shared" / "data")
    if not folder.is_dir():
        pytest.skip("needs the public data folder; set TOOLHONE_DATA")
    return folder


@pytest.fixture(scope="session")
def real_server():
    """The command of a real MCP server: filesystem, memory, everything, git or time."""

    def command(name):
        for folder in ("node_modules/.bin", "venv/bin"):
            if (program := ROOT / ".servers" / folder / f"mcp-server-{name}").exists():
                return str(program)
        pytest.skip(f"needs the {name} MCP server; run 'make servers' (with npm installed)")

    return command


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process."""
    from toolhone.cli.main import main

    def run(*words):
        capsys.readouterr()
        try:
            code = main([str(word) for word in words])
        except SystemExit as stop:
            code = stop.code
        return Outcome(code, *capsys.readouterr())

    return run
