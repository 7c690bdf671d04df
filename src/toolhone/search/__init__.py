"""Ranks tools for a request, and shows a model only those that it needs.

Names load on first use, so that a flat catalog never pays for numpy.
"""

from typing import TYPE_CHECKING

from toolhone.core.lazy import lazy_exports

if TYPE_CHECKING:
    from toolhone.search.embedder import Embedder, default_embedder
    from toolhone.search.finder import ToolFinder
    from toolhone.search.index import Hit, SearchIndex
    from toolhone.search.layouts import SearchTool, present
    from toolhone.search.passages import Passage, TextIndex
    from toolhone.text.words import looks_english, terms

__all__ = [
    "Embedder", "Hit", "Passage", "SearchIndex", "SearchTool", "TextIndex", "ToolFinder",
    "default_embedder", "looks_english", "present", "terms",
]  # fmt: skip

if not TYPE_CHECKING:
    __getattr__, __dir__ = lazy_exports(
        globals(),
        {
            ".embedder": "Embedder default_embedder",
            ".finder": "ToolFinder",
            ".index": "Hit SearchIndex",
            ".layouts": "SearchTool present",
            ".passages": "Passage TextIndex",
            "toolhone.text.words": "looks_english terms",
        },
    )
