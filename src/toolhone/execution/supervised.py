"""Builds the executor for calls that a model makes."""

from collections.abc import Iterable

from toolhone.core.catalog import Catalog
from toolhone.core.tool import Middleware
from toolhone.execution.executor import Executor
from toolhone.execution.lean import with_lean_results
from toolhone.execution.middleware import supervised


def supervised_executor(catalog: Catalog, middleware: Iterable[Middleware]) -> Executor:
    catalog = with_lean_results(catalog)
    return Executor(catalog.replace(middleware=supervised((*middleware, *catalog.middleware))))
