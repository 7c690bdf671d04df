"""What can be told of a command's sources without loading them."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

from toolhone.clients import client_of_config, client_of_file
from toolhone.clients.client import Client
from toolhone.clients.config import is_server, servers_section
from toolhone.core.errors import InputError
from toolhone.files.document import read_document

_MAKES_SERVER = re.compile(rb"^\w[^=\n]*=\s*[\w.]*(MCPServer|FastMCP)\(", re.M)


def client_of(sources: Iterable[object]) -> Client | None:
    """The client whose config is among the sources, or that runs a plan among them."""
    found = (
        client_of_config(path, value) or (value and client_of_file(path))
        for path, value in given_files(sources)
    )
    return next(filter(None, found), None)


def target_of(sources: Iterable[object]) -> Literal["agent", "mcp"]:
    """`mcp` for a client's config, a server's URL or a plan of those; else `agent`."""
    given = list(sources)
    if any(isinstance(each, str) and re.match("https?://", each, re.I) for each in given):
        return "mcp"
    for path, value in given_files(given):
        if client_of_config(path, value) or servers_section(value) is not None:
            return "mcp"
        if (
            path.suffix == ".py"
            and os.path.isfile(path)
            and _MAKES_SERVER.search(path.read_bytes())
        ):
            return "mcp"
        if isinstance(value, dict) and isinstance(listed := value.get("sources"), list):
            target = value.get("target") or ("mcp" if any(map(is_server, listed)) else "agent")
            if target == "mcp":
                return "mcp"
    return "agent"


def given_files(sources: Iterable[object]) -> Iterator[tuple[Path, Any]]:
    """Each source's path and content, which is None for Python and for what `load` will refuse."""
    for each in sources:
        if isinstance(each, str | os.PathLike):
            path = path_and_selector(os.fspath(each), Path())[0]
            is_data = path.suffix.lower() != ".py" and os.path.isfile(path)
            try:
                value = read_document(path).value if is_data else None
            except InputError:
                value = None
            yield path, value


def path_and_selector(text: str, folder: Path) -> tuple[Path, str]:
    """`file` or `file:name`. A colon may also be part of a file's name, or follow a drive."""
    split = re.fullmatch(r"(.+?\.\w{2,6}):(.+)", text)
    whole = folder / os.path.expanduser(text)
    if split and not os.path.exists(whole):
        return folder / os.path.expanduser(split[1]), split[2]
    return whole / "__init__.py" if os.path.isfile(whole / "__init__.py") else whole, ""
