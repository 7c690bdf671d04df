"""Each tool as a function, and one tool that runs a script of them."""

from collections.abc import Iterable, Sequence

from toolhone.compose.scripts.stubs import Function, functions_of
from toolhone.compose.scripts.tool import ScriptTool
from toolhone.core import Catalog, Hints, Tool, ToolSpec
from toolhone.core.errors import require_extra
from toolhone.core.jsontext import Json
from toolhone.core.risk import Risk
from toolhone.core.spec import count_tokens
from toolhone.execution.journal import without_repeats
from toolhone.layouts.call_tool import CallTool
from toolhone.layouts.kind import LayoutKind
from toolhone.layouts.own_tools import SEARCH_HINTS, object_schema, showing
from toolhone.layouts.picking import CALL_TOOL, free_name, named
from toolhone.layouts.search_tool import SearchTool
from toolhone.search.finder import finder_of

RUN_SCRIPT = "run_script"
# Below this, a search costs more than it saves: it is one more model call, and stubs are cached.
_MOST_STUB_TOKENS = 16_000
_MOST_NAMES = 300
_RULES = (
    "Run a Python script that calls the functions below. Do the whole task in one script where "
    "you can: look things up, decide, and act.\n"
    "- Call them with keyword arguments, and no import or await. Results are plain data, and "
    "JSON in a text arrives parsed. A call that fails raises.\n"
    "- Change only what was asked for, and nothing as a precaution. If a call needs something done "
    "first, its error will say so. You then correct the script, and no write is repeated.\n"
    "- You read what the script prints. Variables do not last from one script to the next.\n"
    "- It can import json, re, math, datetime, collections, itertools and statistics. It has no "
    "files or network.\n"
)
_FINISH = (
    "- If the script can word the answer, end it with finish(text). The user is given that text, "
    "and you are asked again only if something went wrong."
)
_ASKS = "- The user is asked once about all its writes, before any is made."


class Code(LayoutKind):
    name = "code"
    keeps_turns = False
    summary = "in which a model writes a script that calls the tools"
    scripted = True

    def show(self, catalog: Catalog, query: str, in_use: Iterable[str]) -> Catalog:
        require_extra("pydantic_monty", "code")
        functions = functions_of(catalog)
        catalog = catalog.replace(middleware=(*catalog.middleware, without_repeats))
        scripted = [each.tool for each in functions.values()]
        plain = [tool for tool in catalog if tool not in scripted]
        if catalog.layout.target == "mcp":  # the client has each write under its own name
            return showing(catalog, [*_script_tools(catalog, functions), *plain])
        call = free_name(CALL_TOOL, catalog)
        schema = object_schema(
            {"name": {"type": "string"}, "arguments": {"type": "object"}}, "name"
        )
        calling = ToolSpec(call, "Call one function plainly, and read its whole result.", schema)
        caller = CallTool(calling, catalog, Risk.DESTRUCTIVE, lambda _: call)
        return showing(catalog, [*_script_tools(catalog, functions), caller, *plain])


KIND = Code()


def _script_tools(catalog: Catalog, functions: dict[str, Function]) -> list[Tool]:
    """The one that runs a script, and a search if the stubs are too many to show."""
    shown = _much_used(catalog, list(functions.values()))
    text = "\n".join(each.stub for each in shown)
    tools: list[Tool] = []
    if others := [name for name, each in functions.items() if each not in shown]:
        search = free_name("search_tools", catalog)
        names = f": {', '.join(others)}" if len(others) <= _MOST_NAMES else ""
        text += f"\n\nGet the stub from {search} before you use one of {len(others)} more{names}."
        words = "Get the stubs of more functions, by their names or by the task in plain words."
        schema = object_schema({"query": {"type": "string"}}, "query")
        tools.append(
            _StubSearch(ToolSpec(search, words, schema, hints=SEARCH_HINTS), catalog, functions)
        )
    hints = Hints.most_cautious(each.tool.spec.hints for each in functions.values())
    code = {"type": "string"}
    if catalog.layout.target == "mcp":  # some clients cut a long description, but no schema
        code["description"], text = text, _RULES.replace("below", "in `code`") + _ASKS
    else:
        text = f"{_RULES}{_FINISH}\n\n{text}"
    schema = object_schema({"code": code}, "code")
    spec = ToolSpec(free_name(RUN_SCRIPT, catalog), text, schema, hints=hints)
    return [ScriptTool(spec, functions, catalog.result_types), *tools]


def _much_used(catalog: Catalog, functions: Sequence[Function]) -> list[Function]:
    """All, if they fit. Otherwise the pinned ones, or without pins those that were seen in use."""
    if sum(len(each.stub) for each in functions) <= _MOST_STUB_TOKENS:
        return list(functions)
    if count_tokens("\n".join(each.stub for each in functions)) <= _MOST_STUB_TOKENS:
        return list(functions)
    chosen = named(catalog, catalog.layout.pinned)
    if not chosen:
        used, room = named(catalog, [*catalog.result_types, *catalog.examples]), _MOST_STUB_TOKENS
        for each in (function for function in functions if function.tool in used):
            room -= count_tokens(each.stub)
            chosen += [each.tool] * (room >= 0)
    return [each for each in functions if each.tool in chosen]


class _StubSearch(SearchTool):
    def __init__(self, spec: ToolSpec, catalog: Catalog, functions: dict[str, Function]) -> None:
        super().__init__(spec, catalog, finder_of(catalog), lambda _: RUN_SCRIPT)
        self._stubs = {each.tool.spec.name: each.stub for each in functions.values()}

    def entry(self, tool: Tool) -> Json:
        name = tool.spec.name
        return {"name": name, "stub": self._stubs.get(name, "It is a tool of its own.")}
