"""Reads a script before it runs: finds its mistakes, and makes the form in which it is rehearsed.

Results are not checked, so a learnt type that is wrong can mislead a script but never refuse one.
"""

import ast
import builtins
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from functools import cached_property
from textwrap import dedent
from typing import Any, NamedTuple

from toolhone.compose.scripts.sandbox import FIRST, NO_CALLBACKS, has_module
from toolhone.compose.scripts.stubs import FINISH, Function
from toolhone.core.errors import ArgumentError, ToolError, nearest
from toolhone.core.jsontext import Json, to_json
from toolhone.core.router import resolve
from toolhone.schema.walk import alternatives

SITE = "toolhone_site"
GUESSING = "toolhone_guessing"
UNKNOWN = "\ue000unknown"
"""Stands for a result that a rehearsal does not have, and shows in whatever is made from it."""

_SIGNS = (UNKNOWN[0], "\\ue000", "toolhone_Unknown")
_MOST_MISTAKES = 8
_ATTEMPTS = 3
_NO_SITE = -2
_parsing = threading.Lock()
_FENCE = re.compile(r"\A\s*```\w*\n(.*?)\n?```\s*\Z", re.DOTALL)
_PRELUDE = f"""
class toolhone_Unknown:
    def __getitem__(self, key): return self
    def get(self, key, default=None): return self
    def __iter__(self): return iter([])
    def __contains__(self, key): return False
    def __repr__(self): return {UNKNOWN!r}
toolhone_unknown = toolhone_Unknown()
toolhone_supposed = []
def toolhone_result(value, writes):
    if not (isinstance(value, str) and value == {UNKNOWN!r}): return value
    if not toolhone_supposed: toolhone_supposed.append(writes)
    return toolhone_unknown
def toolhone_known(value):
    if True in toolhone_supposed and any([sign in repr(value) for sign in {_SIGNS!r}]):
        raise ValueError
    return value
"""
_LACKING: dict[type, str] = {
    ast.AsyncFunctionDef: "write plain functions, without async.",
    ast.Delete: "there is no del. Use pop().",
    **dict.fromkeys((ast.Yield, ast.YieldFrom), "there is no yield. Return a list."),
}
_LOOPS = (ast.For, ast.While, ast.comprehension)
_JUDGES = ("bool", "isinstance", "type", "any", "all")
_TAKE_ALL = ("list", "tuple", "set", "dict", "sorted", "sum", "min", "max", "join", "extend")
_BRANCHES = (ast.If, ast.IfExp, ast.BoolOp, ast.ExceptHandler, ast.FunctionDef, ast.Lambda)
_EXITS = (ast.Break, ast.Return, ast.Raise)


class Site(NamedTuple):
    """A place in a script where it calls a function."""

    certain: bool
    """It is reached whatever the earlier calls answer."""
    repeats: bool
    """Whether it is reached again cannot depend on its own answer."""
    before_a_write: bool


class Source:
    """A script that has been checked. Raises ToolError with every mistake that can be seen."""

    def __init__(self, code: str, functions: Mapping[str, Function]) -> None:
        code = _FENCE.sub(r"\1", code)
        self.code = _for_monty(dedent(code) if code.lstrip("\r\n")[:1].isspace() else code)
        self._tree = parsed(self.code)
        self._bound = Counter(bound_names(self._tree))
        self._functions = {n: each for n, each in functions.items() if n not in self._bound}
        self._constants = dict(self._find_constants())
        if mistakes := list(dict.fromkeys(self._mistakes())):
            raise ToolError("\n".join(["Nothing was run.", *mistakes[:_MOST_MISTAKES]]))

    def _mistakes(self) -> Iterator[str]:
        known = {*self._bound, *self._functions, FINISH, FIRST, *vars(builtins)}
        for node in sorted(ast.walk(self._tree), key=lambda node: getattr(node, "lineno", 0)):
            line = f"Line {getattr(node, 'lineno', 0)}:"
            if isinstance(node, ast.Name) and node.id not in known:
                close = nearest(node.id, {*self._functions, *self._bound})
                hint = f" The nearest are: {', '.join(close)}." if close else ""
                yield f"{line} '{node.id}' is not defined.{hint}"
            elif type(node) in _LACKING:
                yield f"{line} {_LACKING[type(node)]}"
            elif isinstance(node, ast.GeneratorExp) and self._writes_lazily(node):
                yield f"{line} a generator runs to its end here, with every write. Use a for loop."
            elif isinstance(node, ast.Call) and self._calls_back(node):
                yield f"{line} {NO_CALLBACKS}"
            elif isinstance(node, ast.Import | ast.ImportFrom):
                listed = [each.name for each in node.names]
                for module in listed if isinstance(node, ast.Import) else [node.module or "."]:
                    if module == "asyncio" or not has_module(module):
                        yield f"{line} there is no module {module}. The functions need no import."
            elif isinstance(node, ast.Call) and (function := self._called(node)):
                try:
                    self._check(function, node)
                except ToolError as error:
                    yield f"{line} {error}"

    def _reached(self, tree: ast.AST) -> list[Function]:
        """The functions that it names, also through the script's own."""
        names, left = set[str](), [tree]
        while left:
            new = {each.id for each in ast.walk(left.pop()) if isinstance(each, ast.Name)} - names
            names |= new
            left += [body for name, body in self._defined if name in new]
        return [self._functions[name] for name in names & self._functions.keys()]

    @cached_property
    def _defined(self) -> list[tuple[str, ast.AST]]:
        return [
            (node.name if isinstance(node, ast.FunctionDef) else ast.unparse(node.targets[0]), node)
            for node in ast.walk(self._tree)
            if isinstance(node, ast.FunctionDef)
            or (isinstance(node, ast.Assign) and isinstance(node.value, ast.Lambda | ast.Name))
        ]

    def _writes_lazily(self, generator: ast.GeneratorExp) -> bool:
        """Whether Python might make fewer writes than Monty, which makes a list of it at once."""
        first, *others = generator.generators
        lazy = [generator.elt, *first.ifs, *others]
        return not all(f.only_reads for part in lazy for f in self._reached(part)) and not any(
            isinstance(node, ast.Call) and generator in node.args and _name_of(node) in _TAKE_ALL
            for node in ast.walk(self._tree)
        )

    def _calls_back(self, call: ast.Call) -> bool:
        given = [each.value for each in call.keywords if each.arg == "key"]
        given = given if _name_of(call) in ("sorted", "sort", "min", "max") else []
        given += call.args[:1] if _name_of(call) in ("map", "filter") else []
        return _name_of(call) not in {*self._bound, *self._functions} and any(
            map(self._reached, given)
        )

    def _called(self, node: ast.AST) -> Function | None:
        name = getattr(node.func, "id", "") if isinstance(node, ast.Call) else ""
        return self._functions.get(name)

    def _check(self, function: Function, call: ast.Call) -> None:
        """Validates the call as the tool will, apart from the values that are not known yet."""
        spread = any(isinstance(each, ast.Starred) for each in call.args)
        positional = [] if spread else [self._value(each) for each in call.args]
        named = {each.arg: self._value(each.value) for each in call.keywords if each.arg}
        spread = spread or len(named) < len(call.keywords)
        given, spec = function.arguments(positional, named), function.tool.spec
        for name, own in function.parameters.items():
            node = next((each.value for each in call.keywords if each.arg == name), None)
            for value in self._possible(node) if given.get(own) == UNKNOWN else ():
                self._validate(function, given | {own: value}, spread)
            # Which operation it picks decides what else is needed.
            options = alternatives(spec.parameters[own], spec.input_schema)
            picks = any("enum" in o or "enum" in o.get("items", ()) for o in options)
            if picks and is_unknown(given.get(own)):
                with suppress(ToolError):
                    resolve(function.tool, given)
                    continue
                return
        self._validate(function, given, spread)

    def _validate(self, function: Function, given: Json, spread: bool) -> None:
        try:
            function.tool.prepare(given)
        except ArgumentError as error:
            sure = [each for each in error.problems if _is_certain(given, each.path, spread)]
            if sure:
                raise ArgumentError(function.name, sure, f"It is: {function.signature}") from None
        except Exception:  # a tool's own validator may not expect a stand-in
            return

    def _value(self, node: ast.expr) -> Any:
        if isinstance(node, ast.List | ast.Tuple):
            is_whole = not any(isinstance(each, ast.Starred) for each in node.elts)
            return [self._value(each) for each in node.elts] if is_whole else UNKNOWN
        if isinstance(node, ast.Dict):
            keys = [key and self._value(key) for key in node.keys]
            if all(isinstance(key, str) and key != UNKNOWN for key in keys):
                return dict(zip(keys, map(self._value, node.values), strict=True))
        with suppress(ValueError, TypeError):
            if isinstance(value := ast.literal_eval(node), str | int | float | None):
                return value
        return UNKNOWN

    def _possible(self, node: ast.expr | None) -> list[Any]:
        """The constants that an argument is written to have."""
        if isinstance(node, ast.IfExp):
            return [*self._possible(node.body), *self._possible(node.orelse)]
        if isinstance(node, ast.Name):
            return self._constants.get(node.id, [])
        value = UNKNOWN if node is None else self._value(node)
        return [] if is_unknown(value) else [value]

    def _find_constants(self) -> Iterator[tuple[str, list[Any]]]:
        for node in ast.walk(self._tree):
            if isinstance(node, ast.Assign):
                target, values = node.targets[0], [self._value(node.value)]
            elif isinstance(node, ast.For | ast.comprehension) and not _has(node, _BRANCHES):
                target, values = node.target, self._value(node.iter)
            else:
                continue
            is_fixed = isinstance(target, ast.Name) and self._bound[target.id] == 1
            if is_fixed and isinstance(values, list) and not getattr(node, "ifs", None):
                scalars = [each for each in values[:20] if isinstance(each, str | int | float)]
                yield ast.unparse(target), [each for each in scalars if each != UNKNOWN]

    @cached_property
    def rehearsal(self) -> tuple[str, list[Site]]:
        """The code in a form that goes on past what it cannot know, and its calls' sites."""
        tree, sites = deepcopy(self._tree), list[Site]()
        writers = {name for name, each in self._functions.items() if not each.only_reads}
        writing = [
            at
            for at, statement in enumerate(tree.body)
            if any(getattr(node, "id", None) in writers for node in ast.walk(statement))
        ]
        anywhere = any(_has(tree.body[at], (ast.FunctionDef, ast.Lambda)) for at in writing)

        def mark(node: ast.AST, site: Site) -> None:
            is_loop = isinstance(node, ast.For)
            if isinstance(node, ast.While) or (is_loop and _has(node, _EXITS)):
                site = site._replace(certain=False, repeats=False)
            filters = any(each.ifs for each in getattr(node, "generators", ()))
            if filters or isinstance(node, _BRANCHES) or (is_loop and _has(node, (ast.Continue,))):
                site = site._replace(certain=False)
            for child in ast.iter_child_nodes(node):
                mark(child, site)
            if isinstance(node, ast.Call) and (function := self._called(node)):
                tag = ast.keyword(SITE, ast.Constant(len(sites)))
                sites.append(site)
                inner = ast.Call(node.func, node.args, [*node.keywords, tag])
                node.func, node.keywords = ast.Name("toolhone_result", ast.Load()), []
                node.args = [inner, ast.Constant(not function.only_reads)]

        for at, statement in enumerate(tree.body):
            mark(statement, Site(True, True, anywhere or at <= max(writing, default=-1)))
        return _PRELUDE + ast.unparse(_Forgiving(self._reached).visit(tree)), sites


class _Forgiving(ast.NodeTransformer):
    """Once results are being guessed, a statement that fails is passed over.

    So is one that decides by a write's answer, and whatever it would have set is unknown.
    """

    def __init__(self, reached: Callable[[ast.AST], list[Function]]) -> None:
        self._reached = reached
        self._scope: ast.AST | None = None

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        outer, self._scope = self._scope, node
        super().generic_visit(node)
        self._scope = outer
        return node

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.ClassDef):  # its body may hold nothing but definitions
            for method in node.body:
                if isinstance(method, ast.FunctionDef):
                    self.visit(method)
            return node
        if not isinstance(node, ast.stmt) or isinstance(node, ast.Global | ast.Nonlocal):
            return _deciding(super().generic_visit(node))
        names = {*_changed(node)}
        # Setting a name in a function would make it that function's own.
        outer = names - {*bound_names(self._scope)} if self._scope else set()
        lost = "".join(f"\n  {name} = toolhone_unknown" for name in sorted(names - outer))
        site = _NO_SITE if outer else self._last_site(node)
        handler = f"if not {GUESSING}({site}): raise{lost}"
        guard: Any = parsed(f"try: pass\nexcept Exception:\n  {handler}")
        _deciding(super().generic_visit(node))
        guard.body[0].body = [node]
        wrapped: ast.AST = guard.body[0]
        return wrapped

    def _last_site(self, node: ast.stmt) -> int | None:
        """The call that it must have made, for the calls after it to be known. None needs none."""
        calls = bool(self._reached(node))
        leaves = any(getattr(each, "id", "") == FINISH for each in ast.walk(node))
        if leaves or _has(node, (ast.Break, ast.Continue, ast.Return)):
            return _NO_SITE
        if calls and _has(node, (*_BRANCHES, *_LOOPS)):
            return _NO_SITE
        tags: list[Any] = [n for n in ast.walk(node) if getattr(n, "arg", "") == SITE]
        return max((tag.value.value for tag in tags), default=_NO_SITE) if calls else None


def _deciding(node: ast.AST) -> ast.AST:
    """Makes whatever the node decides by fail, if that is unknown."""
    fields = ["test", "iter", "ifs", "subject", "operand", "comparators"]
    fields += ["left"] * isinstance(node, ast.Compare) + ["values"] * isinstance(node, ast.BoolOp)
    fields += ["args"] * (isinstance(node, ast.Call) and _name_of(node) in _JUDGES)

    def known(value: ast.expr) -> ast.expr:
        check = ast.Name("toolhone_known", ast.Load())
        return value if isinstance(value, ast.Starred) else ast.Call(check, [value], [])

    for name, value in ast.iter_fields(node):
        if name in fields:
            setattr(node, name, [*map(known, value)] if isinstance(value, list) else known(value))
    return node


def _changed(statement: ast.stmt) -> Iterator[str]:
    """The variables that it sets, or changes in place."""
    for node in ast.walk(statement):
        target: Any = node if isinstance(getattr(node, "ctx", None), ast.Store) else None
        if isinstance(node, ast.Expr) and isinstance(getattr(node.value, "func", 0), ast.Attribute):
            target = getattr(node.value, "func", None)
        while isinstance(target, ast.Attribute | ast.Subscript):
            target = target.value
        if isinstance(target, ast.Name):
            yield target.id


def _name_of(call: ast.Call) -> str:
    return getattr(call.func, "id", "") or getattr(call.func, "attr", "")


def is_unknown(value: Any) -> bool:
    """Whether a value was made from a result that is not known."""
    text = to_json(value)
    return any(sign in text for sign in _SIGNS)


def _is_certain(given: Any, path: tuple[str | int, ...], spread: bool) -> bool:
    for key in path:
        try:
            if given == UNKNOWN:
                return False
            given = given[key]
        except (KeyError, IndexError, TypeError):
            # It is missing, or the path names a union's member and says no more.
            return not spread and (key == path[-1] and isinstance(given, dict))
    return not (is_unknown(given) or (spread and not path))


def parsed(code: str) -> ast.Module:
    try:
        # Python 3.11 fails a parse that another thread's overlaps, and that may be the host's.
        with _parsing:
            for _ in range(_ATTEMPTS - 1):
                with suppress(SystemError):
                    return ast.parse(code)
            return ast.parse(code)
    except SyntaxError as error:
        raise ToolError(f"Nothing was run.\nLine {error.lineno}: {error.msg}.") from None
    except (ValueError, RecursionError, MemoryError, SystemError) as error:
        raise ToolError(f"Nothing was run. The script cannot be read ({error}).") from None


def _for_monty(code: str) -> str:
    """Without `await`, which no function needs, and `next(... for ...)`, which Monty lacks."""
    changes = []
    for node in ast.walk(parsed(code)) if "await" in code or "next" in code else ():
        if isinstance(node, ast.Await):
            changes.append((node.lineno, node.col_offset, "await", ""))
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") == "next":
            is_fresh = node.args and isinstance(node.args[0], ast.GeneratorExp)
            changes += [(node.func.lineno, node.func.col_offset, "next", FIRST)] * bool(is_fresh)
    lines = code.encode(errors="replace").splitlines(keepends=True)
    for line, column, old, new in sorted(changes, reverse=True):
        text = lines[line - 1]
        lines[line - 1] = text[:column] + new.encode() + text[column + len(old) :].lstrip(b" ")
    return b"".join(lines).decode() if changes else code


def _has(tree: ast.AST, kinds: tuple[type[ast.AST], ...]) -> bool:
    return any(isinstance(node, kinds) for node in ast.walk(tree))


def bound_names(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            yield node.id
        elif isinstance(node, ast.arg):
            yield node.arg
        elif isinstance(node, ast.alias):
            yield (node.asname or node.name).partition(".")[0]
        elif isinstance(name := getattr(node, "name", None), str):
            yield name
