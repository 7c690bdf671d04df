"""Where toolhone keeps what it can make again."""

import os
from pathlib import Path


def cache_dir() -> Path:
    """`$TOOLHONE_CACHE`, else `toolhone` in the user's cache folder. It may not exist yet."""
    if chosen := os.environ.get("TOOLHONE_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "toolhone"
