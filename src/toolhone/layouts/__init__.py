"""What a model is shown of a catalog. A layout is one module here, and one row in `LAYOUTS`."""

from collections.abc import Iterable
from dataclasses import replace
from importlib import import_module

from toolhone.core import Catalog
from toolhone.core.errors import InputError, did_you_mean
from toolhone.layouts.kind import LayoutKind

# Each module is imported on first use, so that a flat catalog pays for no other.
LAYOUTS = {
    "flat": "toolhone.layouts.flat",
    "top-k": "toolhone.layouts.top_k",
    "search": "toolhone.layouts.search",
    "code": "toolhone.layouts.code",
}


def kind_named(name: str) -> LayoutKind:
    if name not in LAYOUTS:
        remedy = did_you_mean(name, LAYOUTS) or f"Choose from {', '.join(LAYOUTS)}."
        raise InputError(f"'{name}' is not a layout", remedy=remedy)
    kind: LayoutKind = import_module(LAYOUTS[name]).KIND
    return kind


def kind_of(catalog: Catalog) -> LayoutKind:
    return kind_named(catalog.layout.kind)


def kinds() -> list[LayoutKind]:
    return [kind_named(name) for name in LAYOUTS]


def without_request(catalog: Catalog) -> Catalog:
    """The catalog as it is run by a host that never sees the request, such as an MCP server."""
    stand_in = kind_of(catalog).stand_in
    return catalog.replace(layout=replace(catalog.layout, kind=stand_in)) if stand_in else catalog


def present(catalog: Catalog, query: str | None = None, *, in_use: Iterable[str] = ()) -> Catalog:
    """The tools that a model sees under `catalog.layout`. Every other name stays callable.

    Top k needs the request: without one it gives the search layout. Apply any policy first,
    since search offers whatever the given catalog holds. Under top k, the tools named in
    `in_use` are shown too, after the others, so that the list only grows during a run.
    """
    catalog, kind = catalog.for_model, kind_of(catalog)
    if kind.stand_in and not (query and query.strip()):
        kind = kind_named(kind.stand_in)
    return kind.show(catalog, query or "", in_use)
