"""Every tool, as it is."""

from collections.abc import Iterable

from toolhone.core import Catalog
from toolhone.layouts.kind import LayoutKind


class Flat(LayoutKind):
    name = "flat"
    summary = "which shows every tool"
    shows_all = True

    def show(self, catalog: Catalog, query: str, in_use: Iterable[str]) -> Catalog:
        return catalog


KIND = Flat()
