"""What a model is shown of a catalog: all of it, the top k for a request, or a search tool."""

from collections.abc import Callable, Iterable, Sequence

from toolhone.core import Catalog, Hints, Invocation, Proceed, Tool, ToolResult, ToolSpec
from toolhone.core.call import parse_arguments
from toolhone.core.catalog import Layout
from toolhone.core.errors import ArgumentError, Problem, ToolError
from toolhone.core.jsontext import Json, to_json
from toolhone.core.risk import Risk, risk_of
from toolhone.core.router import Router, Target, operations_of
from toolhone.search.finder import finder_of
from toolhone.search.overview import overview
from toolhone.search.precedents import nearest_precedents
from toolhone.search.search_tool import MOST_RESULTS, SearchTool
from toolhone.search.top_k import cited_by, named, top_k

_USAGE = 'Expected: {"name": the tool\'s name, "arguments": an object with its arguments}.'

_SEARCH_HINTS = Hints(read_only=True, idempotent=True, open_world=False)
_SEARCH_DESCRIPTION = (
    "Find the tools for a task. Most tools are not listed, so search before you say that "
    "something cannot be done. Returns each tool's name, input schema and `call_with`, the tool "
    "that runs it."
)
_SEARCH_PARAMETERS = {
    "query": {"type": "string", "description": "The task in plain words, or tools' names."},
    "limit": {"type": "integer", "description": f"How many tools, at most {MOST_RESULTS}."},
}
_SOURCE_PARAMETER = {
    "source": {"type": "string", "description": "Only its tools. With no query, lists them all."}
}
_CALL_PARAMETERS = {
    "name": {"type": "string", "description": "The name of the tool that was found."},
    "arguments": {"type": "object", "description": "Its arguments.", "additionalProperties": True},
}
_CALL_TOOLS = {
    Risk.READ: ("call_read_tool", "only reads", Hints(read_only=True)),
    # It also takes tools that declare nothing, so it cannot promise that it destroys nothing.
    Risk.WRITE: ("call_write_tool", "may create or change things", Hints(read_only=False)),
    Risk.DESTRUCTIVE: (
        "call_destructive_tool",
        "may delete or overwrite things",
        Hints(read_only=False, destructive=True),
    ),
}


def call_class(tool: Tool) -> Risk:
    """The class of a tool's riskiest operation. Only a declaration makes one a read."""
    classes = [risk_of(operation.spec) for operation in operations_of(tool)]
    risks = [Risk.WRITE if guessed and risk is Risk.READ else risk for risk, guessed in classes]
    return max(risks, key=lambda risk: risk.level, default=Risk.WRITE)


class CallTool(Router):
    """Calls any tool of the catalog by name, up to a class of risk.

    `caller` gives the name of the call tool that suits a tool, for the refusal of a riskier one.
    """

    def __init__(
        self, spec: ToolSpec, catalog: Catalog, ceiling: Risk, caller: Callable[[Tool], str]
    ) -> None:
        self.spec = spec
        self._catalog, self._ceiling, self._caller = catalog, ceiling, caller

    @property
    def members(self) -> Sequence[Tool]:
        return list(filter(self._admits, (*self._catalog, *self._catalog.aliases.values())))

    def select(self, arguments: Json) -> Sequence[Target]:
        name, inner = self._read(arguments)
        if (tool := self._catalog.get(name)) is None:
            raise self._catalog.unknown(name)
        if not self._admits(tool):
            raise ToolError(
                f"{self.spec.name} cannot call {name}, which is in a riskier class. "
                f"Call it with {self._caller(tool)}. {_schema_of(tool)}",
                failure="denied",
            )
        try:
            return [Target(tool, parse_arguments(name, inner))]
        except ArgumentError as error:
            raise self.explain(Target(tool, {}), error) from None

    def explain(self, target: Target, error: ArgumentError) -> ArgumentError:
        return ArgumentError(target.tool.spec.name, error.problems, _schema_of(target.tool))

    def _admits(self, tool: Tool) -> bool:
        return call_class(tool).level <= self._ceiling.level

    def _read(self, arguments: Json) -> tuple[str, Json | str | None]:
        name = arguments.get("name")
        if not isinstance(name, str):
            raise ArgumentError(self.spec.name, [Problem(("name",), "must be a string")], _USAGE)
        if stray := [key for key in arguments if key not in ("name", "arguments")]:
            problems = [Problem((key,), "belongs inside 'arguments'") for key in stray]
            tool = self._catalog.get(name)
            advice = f"{_USAGE} {_schema_of(tool)}" if tool else _USAGE
            raise ArgumentError(self.spec.name, problems, advice)
        return name, arguments.get("arguments")


def _schema_of(tool: Tool) -> str:
    return f"The input schema of {tool.spec.name}: {to_json(tool.spec.input_schema)}"


def present(catalog: Catalog, query: str | None = None, *, in_use: Iterable[str] = ()) -> Catalog:
    """The tools that a model sees under `catalog.layout`. Every other name stays callable.

    Top k needs the request: without one it gives the search layout. Apply any policy first,
    since search offers whatever the given catalog holds. Under top k, the tools named in
    `in_use` are shown too, after the others, so that the list only grows during a run.
    """
    catalog, layout = catalog.for_model, catalog.layout
    if layout.kind == "flat":
        return catalog
    shown = named(catalog, layout.pinned)
    if layout.kind == "top-k" and query and query.strip():
        if len(catalog) <= len(shown) + layout.k:
            return _showing(catalog, catalog.tools)
        shown += _top_k(catalog, query, shown)
        used = named(catalog, in_use)
        shown += [tool for tool in catalog if tool in used and tool not in shown] if used else []
        return _showing(catalog, [*shown, *_way_out(catalog)])
    return _showing(catalog, [*_search_layout(catalog), *shown])


def _top_k(catalog: Catalog, query: str, pinned: Sequence[Tool]) -> list[Tool]:
    finder, k = finder_of(catalog), catalog.layout.k
    hits = (catalog[hit.name] for hit in finder.search(query, k + len(pinned)))
    cited = cited_by(catalog, nearest_precedents(catalog, query))
    ranked, cited = ([tool for tool in own if tool not in pinned] for own in (hits, cited))
    return top_k(ranked[:k], cited, k, firm=max(len(finder.index.named_in(query)), 1))


def _search_layout(catalog: Catalog) -> list[Tool]:
    def caller(tool: Tool) -> str:
        return _free(_CALL_TOOLS[call_class(tool)][0], catalog)

    search = _free("search_tools", catalog)
    description, schema = _SEARCH_DESCRIPTION, _schema(_SEARCH_PARAMETERS, "query")
    if sources := overview(catalog):
        description += f" Sources, and what their tools are about: {sources}."
        schema = {"type": "object", "properties": _SEARCH_PARAMETERS | _SOURCE_PARAMETER}
    spec = ToolSpec(search, description, schema, hints=_SEARCH_HINTS)
    tools: list[Tool] = [SearchTool(spec, catalog, finder_of(catalog), caller, precedents=True)]
    # An empty class keeps its tool, for a server may join later; a read-only policy is for good.
    read_only = any(getattr(middleware, "read_only", False) for middleware in catalog.middleware)
    for risk in [Risk.READ] if read_only else Risk:
        name, effect, hints = _CALL_TOOLS[risk]
        description = f"Run a tool that {search} found and that {effect}."
        schema = _schema(_CALL_PARAMETERS, "name")
        spec = ToolSpec(_free(name, catalog), description, schema, hints=hints)
        tools.append(CallTool(spec, catalog, risk, caller))
    return tools


def _way_out(catalog: Catalog) -> list[Tool]:
    """Search and one call tool, in few words. In process, approval goes by operation anyway."""
    search, call = _free("search_tools", catalog), _free("call_tool", catalog)
    search_schema = _schema({"query": {"type": "string"}}, "query")
    call_schema = _schema({"name": {"type": "string"}, "arguments": {"type": "object"}}, "name")
    finding = ToolSpec(search, "Find more tools if none fits.", search_schema, hints=_SEARCH_HINTS)
    calling = ToolSpec(call, f"Run a tool found by {search}.", call_schema)
    return [
        SearchTool(finding, catalog, finder_of(catalog), lambda _: call),
        CallTool(calling, catalog, Risk.DESTRUCTIVE, lambda _: call),
    ]


def _showing(catalog: Catalog, shown: Sequence[Tool]) -> Catalog:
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


def _free(name: str, catalog: Catalog) -> str:
    return _free(f"toolhone_{name}", catalog) if name in catalog else name


def _schema(parameters: Json, required: str) -> Json:
    return {"type": "object", "properties": parameters, "required": [required]}
