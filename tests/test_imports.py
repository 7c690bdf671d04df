import subprocess
import sys

import pytest

import toolhone

HEAVY = {"mcp", "openai", "anthropic", "numpy", "onnxruntime", "rich", "langchain_core", "ray"}
DEFINE_AND_CALL = """
from toolhone import Executor, ToolCall, tool
Executor([tool(lambda: 1, name="one")]).run([ToolCall("c", "one")])
"""
HELP = """
import contextlib
from toolhone.cli.main import main
with contextlib.suppress(SystemExit):
    main(["--help"])
"""


def output_of(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    return done.stdout.splitlines()[-1].split()


@pytest.mark.parametrize(
    ("code", "also_not"),
    [
        ("import toolhone", {"pydantic", "asyncio", "argparse"}),
        (DEFINE_AND_CALL, {"argparse"}),
        ("from toolhone import Agent, Pipeline, Step, load", set()),
        (HELP, {"pydantic", "asyncio"}),
    ],
)
def test_nothing_heavy_is_loaded(code, also_not):
    assert not set(output_of(f"{code}\nimport sys; print(*sys.modules)")) & (HEAVY | also_not)


def test_importing_changes_no_global_state():
    state = "(threading.active_count(), logging.root.handlers[:], dict(os.environ))"
    code = f"import logging, os, threading; old = {state}; from toolhone import *"
    assert output_of(f"{code}; print(old == {state})") == ["True"]


def test_every_public_name_exists():
    assert all(getattr(toolhone, name).__name__ == name for name in toolhone.__all__)
