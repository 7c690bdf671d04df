"""The middleware that a plan's `resilience` and `results` sections ask for."""

import logging
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any
from weakref import WeakValueDictionary

from toolhone.core.call import ToolResult
from toolhone.core.catalog import Catalog, is_glob, matches
from toolhone.core.errors import DefinitionError, did_you_mean
from toolhone.core.router import operations_of
from toolhone.core.tool import Invocation, Middleware, Proceed, Tool
from toolhone.execution import resilience
from toolhone.execution.journal import is_repeatable
from toolhone.execution.lean import ResultRule, with_lean_results
from toolhone.execution.middleware import chained
from toolhone.plan.lookup import find_operation, no_such_operation
from toolhone.plan.model import Plan

log = logging.getLogger("toolhone")

_OUTERMOST_FIRST = ("fallback", "cache", "retry", "breaker", "concurrency", "timeout")


_Layers = dict[str, Middleware | None]
"""Middleware by its key in the plan. None switches off what a wider entry set."""

# A gateway builds a plan again for each profile and each change, and a limit holds over them all.
_limits: WeakValueDictionary[tuple[str, str, str], Middleware] = WeakValueDictionary()


class _Resilience:
    """Gives an operation one layer of each kind, from the last entry that sets that kind."""

    def __init__(self, entries: Sequence[tuple[Sequence[str], _Layers]]) -> None:
        self._entries = entries

    async def __call__(self, invocation: Invocation, proceed: Proceed) -> ToolResult:
        chosen: _Layers = {}
        for patterns, layers in self._entries:
            if any(matches(invocation.tool, pattern) for pattern in patterns):
                chosen |= layers
        found = [layer for kind in _OUTERMOST_FIRST if (layer := chosen.get(kind)) is not None]
        return await chained(found, proceed)(invocation)


def with_resilience(
    plan: Plan, catalog: Catalog, tools: Mapping[str, Tool], absent: Collection[str]
) -> Catalog:
    """The catalog with the section's middleware. `tools` are its operations, hidden ones too."""
    if not plan.resilience:
        return catalog
    complete = not absent and not catalog.failures
    operations = [operation for tool in tools.values() for operation in operations_of(tool)]
    entries = []
    # A name wins over a glob, wherever it stands.
    for key in sorted(plan.resilience, key=lambda key: not is_glob(key)):
        named = [] if is_glob(key) else catalog.matching(key, hidden=True)
        patterns = [key, *(each.spec.name for each in named)]
        covered = [each for each in operations if any(matches(each, p) for p in patterns)]
        if not covered and complete:
            raise no_such_operation(plan, key, tools, "resilience", key)
        _warn_if_idle(plan, key, covered)
        entries.append((patterns, _layers(plan, key, tools, complete)))
    return catalog.replace(middleware=(*catalog.middleware, _Resilience(entries)))


def _layers(plan: Plan, key: str, tools: Mapping[str, Tool], complete: bool) -> _Layers:
    settings = plan.resilience[key]
    layers: _Layers = dict.fromkeys(settings.model_fields_set)
    makers: dict[str, Any] = {
        "retry": resilience.Retry,
        "breaker": resilience.CircuitBreaker,
        "cache": resilience.Cache,
        "concurrency": resilience.ConcurrencyLimit,
    }
    given = settings.model_dump(exclude_none=True)
    layers |= {kind: make(**given[kind]) for kind, make in makers.items() if kind in given}
    if plan.path and (limit := layers.get("concurrency")):
        identity = (os.path.abspath(plan.path), key, repr(given["concurrency"]))
        layers["concurrency"] = _limits.setdefault(identity, limit)
    if settings.timeout is not None:
        layers["timeout"] = resilience.Timeout(settings.timeout)
    if settings.fallback is not None:
        name = settings.fallback.tool
        if (tool := find_operation(name, tools)) is not None:
            layers["fallback"] = resilience.Fallback(**given["fallback"] | {"tool": tool})
        elif complete:
            raise no_such_operation(plan, name, tools, "resilience", key, "fallback")
    return layers


def _warn_if_idle(plan: Plan, key: str, covered: Sequence[Tool]) -> None:
    """Retry and cache pass over tools without the hints they need, which is easy to miss."""
    settings, specs = plan.resilience[key], [tool.spec for tool in covered]
    idle = []
    if settings.retry and not settings.retry.unsafe and not any(map(is_repeatable, specs)):
        idle.append(("retry", "read-only or idempotent"))
    if settings.cache and not any(spec.hints.read_only for spec in specs):
        idle.append(("cache", "read-only"))
    for kind, needed in idle if covered else ():
        problem = f"'{kind}' does nothing, since '{key}' is not declared {needed}"
        remedy = "If it is, say so with an 'annotate' edit."
        log.warning("%s", plan.error(problem, "resilience", key, kind, remedy=remedy))


def with_results(plan: Plan, catalog: Catalog, absent: set[str]) -> Catalog:
    """The catalog under the plan's rules for results, and under the default cap."""
    rules = {}
    for pattern, settings in plan.results.items():
        if not (absent or catalog.failures or catalog.matching(pattern, hidden=True)):
            remedy = did_you_mean(pattern, [*catalog.names, *catalog.operations])
            raise plan.error(f"no tool matches '{pattern}'", "results", pattern, remedy=remedy)
        try:
            rules[pattern] = ResultRule(**dict(settings))
        except DefinitionError as error:
            raise plan.error(str(error), "results", pattern) from None
    return with_lean_results(catalog, rules)
