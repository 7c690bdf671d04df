"""Ranks tools for a request.

Names load on first use, so that a flat catalog never pays for numpy.
"""

from typing import TYPE_CHECKING

from toolhone.core.lazy import lazy_exports

if TYPE_CHECKING:
    from toolhone.layouts import present
    from toolhone.search.embedder import Embedder
    from toolhone.search.index import SearchIndex

__all__ = ["Embedder", "SearchIndex", "present"]

if not TYPE_CHECKING:
    __getattr__, __dir__ = lazy_exports(
        globals(),
        {
            ".embedder": "Embedder",
            ".index": "SearchIndex",
            "toolhone.layouts": "present",
        },
    )
