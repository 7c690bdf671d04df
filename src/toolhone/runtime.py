"""Assembles what a host runs. An agent, the gateway, a framework and an eval all start here."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

from toolhone.core.catalog import Catalog, Route
from toolhone.core.errors import DefinitionError
from toolhone.core.tool import Middleware, Tool, as_tool
from toolhone.execution.executor import Executor
from toolhone.execution.lean import with_lean_results
from toolhone.execution.middleware import supervised
from toolhone.execution.policy import Policy, restrict
from toolhone.layouts import kind_of, present


@dataclass(frozen=True)
class Runnable:
    """A catalog made ready for one request, or for any.

    Attributes:
        catalog: Its tools are those that the model is shown, and every other name stays callable.
        executor: Runs the model's calls, under all the middleware.
        request: The request as the model should read it, after its precedents. Keep the user's
            own words for anything else.
    """

    catalog: Catalog
    executor: Executor
    request: str | None


def gather_tools(tools: Catalog | Iterable[Any]) -> Catalog:
    """One catalog. Tools listed beside a catalog join it, and are shown in every layout."""
    if isinstance(tools, Catalog):
        return tools
    if isinstance(tools, str | PathLike | Tool):
        raise DefinitionError("Give tools as a list, or as the catalog that load(SOURCE) returns.")
    given = list(tools)
    catalogs = [each for each in given if isinstance(each, Catalog)]
    loose = [_as_tool(each) for each in given if not isinstance(each, Catalog)]
    if len(catalogs) > 1:
        raise DefinitionError("An agent takes one catalog. Load the sources together: load(a, b).")
    if not catalogs:
        return Catalog(loose)
    catalog, names = catalogs[0], [tool.spec.name for tool in loose]
    return catalog.replace(
        tools=[*catalog, *loose],
        routes=catalog.routes | {name: Route(name) for name in names},
        layout=replace(catalog.layout, pinned=(*catalog.layout.pinned, *names)),
    )


def _as_tool(candidate: Any) -> Any:
    candidate = as_tool(candidate)
    # Whatever is neither a tool nor a function is left for Catalog to refuse, with the remedy.
    if isinstance(candidate, Tool) or not callable(candidate) or hasattr(candidate, "ainvoke"):
        return candidate
    from toolhone.functions import tool

    return tool(candidate)


def runnable(
    catalog: Catalog | Iterable[Tool],
    *,
    request: str | None = None,
    query: str | None = None,
    in_use: Sequence[str] = (),
    policy: Policy | None = None,
    middleware: Sequence[Middleware] = (),
    apps: bool = False,
) -> Runnable:
    """Apply a policy, the layout, the cap on results and the middleware, in that order.

    It blocks while it ranks, if `ranks(catalog)`.

    Args:
        request: The user's words. Without them, top k becomes the search layout.
        query: What to rank tools and precedents by, if more than the request.
        in_use: Tools that stay shown under top k.
        policy: What it refuses is neither shown, found nor run. A host that calls this for each
            request should `restrict` the catalog once instead, so that its index is kept.
        middleware: Wraps every operation, outside the catalog's own, each at its `Stage`.
        apps: Keep what only an app's view may call as aliases, for a host that can tell a view's
            call from a model's. No layout shows, finds or routes to those.
    """
    permitted = restrict(Catalog.of(catalog), policy or Policy())
    allowed = permitted.for_model
    shown = present(allowed, query or request, in_use=in_use)
    if request and allowed.layout.precedents:
        from toolhone.layouts.precedents import after_precedents, nearest_precedents

        request = after_precedents(allowed, nearest_precedents(allowed, query or request), request)
    if apps and allowed is not permitted:
        theirs = (name for name, tool in permitted.operations.items() if not tool.spec.for_model)
        aliases = {name: permitted[name] for name in theirs if name in permitted}
        shown = shown.replace(aliases=aliases | shown.aliases)
    shown = with_lean_results(shown)
    shown = shown.replace(middleware=supervised((*middleware, *shown.middleware)))
    return Runnable(shown, Executor(shown), request)


def ranks(catalog: Catalog) -> bool:
    """Whether `runnable` may take long enough that async code should call it in a thread."""
    return not kind_of(catalog).shows_all or catalog.layout.precedents > 0
