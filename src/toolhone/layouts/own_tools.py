"""What the layouts that have tools of their own share."""

from collections.abc import Sequence

from toolhone.core import Catalog, Hints, Invocation, Proceed, Tool, ToolResult
from toolhone.core.catalog import Layout
from toolhone.core.jsontext import Json
from toolhone.layouts.search_tool import SearchTool

SEARCH_HINTS = Hints(read_only=True, idempotent=True, open_world=False)


def showing(catalog: Catalog, shown: Sequence[Tool]) -> Catalog:
    return catalog.replace(
        tools=shown,
        aliases=catalog.aliases | dict(zip(catalog.names, catalog, strict=True)),
        layout=Layout(),
        middleware=(_answer_searches, *catalog.middleware) if catalog.middleware else (),
    )


async def _answer_searches(invocation: Invocation, proceed: Proceed) -> ToolResult:
    """Keeps the catalog's own middleware off the search tool.

    An allow list does not name it, and a cap on results would cut a schema in half.
    """
    tool = invocation.tool
    if not isinstance(tool, SearchTool):
        return await proceed(invocation)
    return ToolResult.of(await tool.execute(tool.prepare(invocation.arguments)))


def object_schema(parameters: Json, required: str) -> Json:
    return {"type": "object", "properties": parameters, "required": [required]}
