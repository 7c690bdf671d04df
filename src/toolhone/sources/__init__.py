"""Turns anything that holds tools, a plan included, into a catalog."""

from typing import TYPE_CHECKING

from toolhone.core.lazy import lazy_exports

if TYPE_CHECKING:
    from toolhone.sources.declaration import Declared, declare
    from toolhone.sources.loader import aload, load
    from toolhone.sources.snippet import client_snippet

__all__ = ["Declared", "aload", "client_snippet", "declare", "load"]

if not TYPE_CHECKING:
    __getattr__, __dir__ = lazy_exports(
        globals(),
        {".declaration": "Declared declare", ".loader": "aload load", ".snippet": "client_snippet"},
    )
