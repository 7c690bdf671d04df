"""Recognises a plan or config that would load itself."""

import os
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from toolhone.core.errors import InputError
from toolhone.sources.kinds import Server
from toolhone.sources.servers import start_folder
from toolhone.sources.variables import Expander

_SHELL_WORD = re.compile(r""""([^"]*)"|'([^']*)'|([^\s"';&|]+)""")


class Loop(InputError):
    """Refuses the whole load, even one that would go on without a source that failed."""

    @classmethod
    def through(cls, files: Sequence[Path]) -> "Loop":
        problem = f"would load itself: {' -> '.join(file.name for file in files)}"
        return cls(problem, path=files[0], remedy="Take that source out, or use another file.")


def served_by(server: Server) -> tuple[Path, list[str], list[str]]:
    """If the server runs `toolhone serve`: its folder, its files, and the sources that it skips."""
    expand = Expander()
    folder, words = start_folder(server, expand), []
    for word in map(expand, [server.entry.command or "", *server.entry.args]):
        is_script = re.search(r"toolhone\S*\s.*serve", word) and not os.path.exists(word)
        words += ["".join(each) for each in _SHELL_WORD.findall(word)] if is_script else [word]
    if "serve" not in words:
        return folder, [], []
    launcher, rest = words[: words.index("serve")], words[words.index("serve") + 1 :]
    if not any(re.match(r"toolhone\b", os.path.basename(word)) for word in launcher):
        return folder, [], []
    for flag, value in pairwise(launcher):
        folder = folder / value if flag in ("--directory", "cd") else folder
    rest = [part for word in rest for part in (word.split("=", 1) if word[:2] == "--" else [word])]
    skipped = [value for flag, value in pairwise(rest) if flag == "--skip-source"]
    files = [word for word in rest if not word.startswith("-") and "://" not in word]
    return folder, [word for word in files if word not in skipped], skipped
