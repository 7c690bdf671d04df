"""Finds the tools that overlap or belong together.

Names load on first use, so that `schema_collisions` never pays for numpy.
"""

from typing import TYPE_CHECKING

from toolhone.core.lazy import lazy_exports

if TYPE_CHECKING:
    from toolhone.families.collisions import schema_collisions

__all__ = ["schema_collisions"]

if not TYPE_CHECKING:
    __getattr__, __dir__ = lazy_exports(
        globals(),
        {
            ".collisions": "schema_collisions",
        },
    )
