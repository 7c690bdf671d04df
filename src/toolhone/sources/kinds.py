"""The kinds of source. A new kind is one module like `specs.py`, and one row here.

Its `find` gets a `Reference` and returns its sources, or None if the reference is another kind's.
Each `Source` says how it is opened and how a plan writes it.
"""

from collections.abc import Callable

from toolhone.sources import configs, plans, python, servers, specs
from toolhone.sources.openapi import source as openapi
from toolhone.sources.source import Reference, Source

# The first kind that answers takes the reference, so the more particular come first.
KINDS: tuple[Callable[[Reference], list[Source] | None], ...] = (
    python.find,
    openapi.find,
    plans.find,
    configs.find,
    specs.find,
    servers.find,
)
