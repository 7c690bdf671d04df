"""Decides whether a selector's calls were the right ones. Nothing is run."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from toolhone.core import Catalog, ToolCall
from toolhone.core.call import parse_arguments
from toolhone.core.errors import ToolError
from toolhone.core.jsontext import Json
from toolhone.core.risk import Risk, risk_at_worst
from toolhone.core.router import Target
from toolhone.core.secrets import redact
from toolhone.evals.cases import Case, ExpectedCall
from toolhone.evals.scores import Outcome

_LONGEST_PROBLEM = 300


def serving(catalog: Catalog, operation: str) -> str:
    """The operation that does this one's work: itself, or the survivor that absorbed it."""
    if route := catalog.routes.get(operation):
        with suppress(ToolError):
            targets = catalog.resolve(route.tool, route.fixed)
            if len(targets) == 1:
                return targets[0].tool.spec.name
    return operation


def right_answers(catalog: Catalog, case: Case) -> list[frozenset[str]]:
    """The case's answers, as operations that the catalog still has."""
    return [frozenset(serving(catalog, name) for name in answer) for answer in case.answers]


def judge(case: Case, calls: Sequence[ToolCall], catalog: Catalog, shown: Catalog) -> Outcome:
    """Score one turn's calls, which were made to `shown`, a presentation of `catalog`."""
    targets: list[Target] = []
    chosen: list[str] = []
    tools: set[str] = set()
    for call in calls:
        if reached := _reach(shown, call):
            targets += reached
            names = [target.tool.spec.name for target in reached]
            chosen += names
            tools |= _tools_of(catalog, names)
        else:
            chosen.append(f"{call.name[:80]} (no operation)")
            tools.add(call.name)
    answers = right_answers(catalog, case)
    if frozenset(chosen) in answers:
        chosen += [f"{name} (extra call)" for name in _overdone(case, targets, catalog)]
    right = frozenset(chosen) in answers
    checks_values = right and any(call.operation in chosen for call in case.arguments)
    # A selector that gives only names has no arguments to judge.
    problems = [_problem(shown, call) for call in calls if call.arguments is not None]
    return Outcome(
        case,
        chosen=tuple(dict.fromkeys(chosen)),
        right=right,
        tool_right=right or any(tools == _tools_of(catalog, answer) for answer in case.answers),
        arguments_valid=not any(problems) if problems else None,
        problem=next(filter(None, problems), None),
        values_right=_values_fit(case.arguments, targets) if checks_values else None,
    )


def _overdone(case: Case, targets: Sequence[Target], catalog: Catalog) -> Iterator[str]:
    """The operations that may write, and are called more often than the case lists them.

    A case that lists no call of one may be about any number of items, so only a repeat is extra.
    """
    listed = Counter(serving(catalog, call.operation) for call in case.arguments)
    made: dict[str, list[Json]] = {}
    for tool, arguments, _ in targets:
        name = tool.spec.name
        earlier = made.setdefault(name, [])
        extra = len(earlier) >= listed[name] if name in listed else arguments in earlier
        if extra and risk_at_worst(tool.spec).risk is not Risk.READ:
            yield name
        earlier.append(arguments)


def _reach(shown: Catalog, call: ToolCall) -> list[Target]:
    # Broken arguments still tell which plain tool was picked.
    for arguments in (call.arguments, None):
        with suppress(ToolError):
            return shown.resolve(call.name, arguments)
    return []


def _tools_of(catalog: Catalog, operations: Iterable[str]) -> set[str]:
    return {catalog.routes[name].tool if name in catalog.routes else name for name in operations}


def _problem(shown: Catalog, call: ToolCall) -> str | None:
    try:
        if (tool := shown.get(call.name)) is None:
            raise shown.unknown(call.name)
        tool.prepare(parse_arguments(call.name, call.arguments))
    except ToolError as error:
        return redact(str(error))[:_LONGEST_PROBLEM]
    return None


def _values_fit(wanted: Sequence[ExpectedCall], targets: Sequence[Target]) -> bool:
    return all(
        any(
            target.tool.spec.name == call.operation and _accepts(call.accepted, target.arguments)
            for target in targets
        )
        for call in wanted
    )


def _accepts(accepted: Mapping[str, list[Any]], given: Json) -> bool:
    return all(
        any(_same(given[name], value) for value in values)
        if given.get(name) is not None
        else "" in values or None in values
        for name, values in accepted.items()
    )


def _same(given: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict) and isinstance(given, dict):
        # BFCL lists the accepted values inside nested objects too.
        nested = {k: [v, *v] if isinstance(v, list) else [v] for k, v in wanted.items()}
        return _accepts(nested, given)
    if isinstance(wanted, list) and isinstance(given, list):
        return len(given) == len(wanted) and all(map(_same, given, wanted))
    if isinstance(wanted, str) and isinstance(given, str):
        return given.strip().casefold() == wanted.strip().casefold()
    return bool(given == wanted) and isinstance(given, bool) == isinstance(wanted, bool)
