import os
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parent))


@pytest.fixture
def real(tmp_path):
    """Makes one of the real clients, with an empty home and project."""
    from harness import CLIENTS

    if not (installed := os.environ.get("TOOLHONE_CLIENTS")):
        pytest.skip("needs the real MCP clients; run 'make clients'")
    for name in ("home", "project/src"):
        (tmp_path / name).mkdir(parents=True)
    return lambda name: CLIENTS[name](installed, tmp_path / "home", tmp_path / "project")
