import json
import os
import sys
from textwrap import dedent

import pytest

from toolhone import Catalog, ToolSpec
from toolhone.core import secrets
from toolhone.core.loops import run_blocking
from toolhone.schema.validate import SchemaTool
from toolhone.sources import aload, servers


@pytest.fixture(autouse=True)
def folder(tmp_path, tmp_path_factory, monkeypatch):
    """An empty current folder. What a test imports or registers as secret is forgotten."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    for name in filter(servers._OF_A_PLATFORM.fullmatch, list(os.environ)):
        monkeypatch.delenv(name)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(secrets, "_registered", set())
    before = set(sys.modules)
    yield tmp_path
    for name in set(sys.modules) - before:
        if str(tmp_path) in repr(vars(sys.modules[name]).get("__spec__")):
            del sys.modules[name]


@pytest.fixture
def write(folder):
    """Writes text as it is, less its indentation, and anything else as JSON."""

    def file(name, content):
        path = folder / os.path.expanduser(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        is_text = isinstance(content, str)
        path.write_text(dedent(content).lstrip("\n") if is_text else json.dumps(content), "utf-8")
        return path

    return file


@pytest.fixture
def started():
    """How each server of some sources would be started, by name."""

    def configs(*sources, **options):
        seen = {}

        async def connect(config):
            seen[config.name] = config
            return Catalog([SchemaTool(ToolSpec("ping"), config.name)])

        run_blocking(aload(*sources, connect=connect, **options))
        return seen

    return configs
