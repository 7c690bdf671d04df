"""What every layout answers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar

from toolhone.core import Catalog


class LayoutKind(ABC):
    """One way to show a catalog. Its settings are the catalog's `layout`.

    Attributes:
        summary: Ends the sentence "the search layout, ...".
        shows_all: Every tool is listed as itself, so nothing is ranked or looked up.
        keeps_turns: The model makes the same calls under it, so that logs can be replayed.
        stand_in: For a layout that chooses tools by the request, the one that takes its place
            where there is none to read.
        scripted: The model calls tools from a script, so its first call shows no choice.
    """

    name: ClassVar[str]
    summary: ClassVar[str]
    shows_all: ClassVar[bool] = False
    keeps_turns: ClassVar[bool] = True
    stand_in: ClassVar[str | None] = None
    scripted: ClassVar[bool] = False

    @property
    def per_request(self) -> bool:
        """Whether what is shown depends on the request."""
        return self.stand_in is not None

    @abstractmethod
    def show(self, catalog: Catalog, query: str, in_use: Iterable[str]) -> Catalog:
        """The catalog whose tools are those to show, with the layout's own among them."""
