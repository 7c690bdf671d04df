"""Ranks tools for a request, and shows a model only those that it needs.

Names load on first use, so that a flat catalog never pays for numpy.
"""

from typing import TYPE_CHECKING

from toolhone.core.lazy import lazy_exports

if TYPE_CHECKING:
    from toolhone.search.embedder import Embedder
    from toolhone.search.index import SearchIndex
    from toolhone.search.layouts import present

__all__ = ["Embedder", "SearchIndex", "present"]

if not TYPE_CHECKING:
    __getattr__, __dir__ = lazy_exports(
        globals(),
        {
            ".embedder": "Embedder",
            ".index": "SearchIndex",
            ".layouts": "present",
        },
    )
