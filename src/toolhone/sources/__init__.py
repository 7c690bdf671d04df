"""Turns anything that holds tools, a plan included, into a catalog."""

from typing import TYPE_CHECKING

from toolhone.core.lazy import lazy_exports

if TYPE_CHECKING:
    from toolhone.sources.loader import aload, load

__all__ = ["aload", "load"]

if not TYPE_CHECKING:
    __getattr__, __dir__ = lazy_exports(
        globals(),
        {
            ".loader": "aload load",
        },
    )
