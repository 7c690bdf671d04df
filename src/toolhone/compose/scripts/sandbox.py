"""Runs a script in Monty, a Python with no files, network or environment, in another process."""

import atexit
import os
import threading
from collections.abc import Callable, Generator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache, lru_cache
from typing import Any, NamedTuple

from toolhone.core.errors import InputError, require_extra
from toolhone.core.jsontext import Json

SECONDS = 5
MEGABYTES = 128
MOST_PRINTED = 20_000
FIRST = "toolhone_first"
NO_CALLBACKS = "key=, map and filter cannot call the functions. Call them in a comprehension first."
_MOST_WORKERS = 256
_CLOSED = "A script has no files, network or environment, and cannot wait. Use the functions."
_starting = threading.Lock()


class Call(NamedTuple):
    name: str
    positional: tuple[Any, ...]
    named: Json


@dataclass
class Outcome:
    """Filled in as the script runs, so that what it printed outlives a crash."""

    printed: str = ""
    unprinted: int = 0
    """How many characters came after the limit."""
    value: Any = None
    error: str = ""

    def write(self, stream: str, text: str) -> None:
        room = max(MOST_PRINTED - len(self.printed), 0)
        self.printed += text[:room]
        self.unprinted += max(len(text) - room, 0)


def run(code: str, clock: datetime, outcome: Outcome) -> Generator[Call, Any, None]:
    """Yields each call that the script makes. Send its value, or an exception to raise there.

    It blocks. The same code, clock and values always give the same calls.
    """
    monty = require_extra("pydantic_monty", "code")
    limits = {
        "max_feed_duration_secs": SECONDS,
        "max_memory": MEGABYTES * 2**20,
        "max_suspensions": 10_000,
    }
    policy = {
        "datetime": clock.replace(tzinfo=None),
        "timezone": {"offset_seconds": int((clock.utcoffset() or timedelta()).total_seconds())},
        "random_start": {"seed": clock.isoformat()},
    }
    try:
        with _pool().checkout(limits=limits, os_policy=policy) as session:
            if FIRST in code:
                session.feed_run(
                    f"def {FIRST}(items, *default): return next(iter(items), *default)"
                )
            step = session.feed_start(code, print_callback=outcome.write)
            while not isinstance(step, monty.MontyComplete):
                if isinstance(step, monty.NameLookupSnapshot):
                    step = step.resume(value=_named(step.variable_name))
                elif step.function_name == "import":
                    step = step.resume_not_handled()
                elif step.is_os_function:
                    step = step.resume({"exception": PermissionError(_CLOSED)})
                else:
                    given = yield Call(step.function_name, step.args, step.kwargs)
                    kind = "exception" if isinstance(given, Exception) else "return_value"
                    step = step.resume({kind: given})
            outcome.value = step.output
    except monty.MontyCrashedError:
        outcome.error = "The sandbox stopped while the script ran."
    except monty.MontyError as error:
        outcome.error = _explained(error)


@lru_cache(256)
def has_module(name: str) -> bool:
    list(run(f"import {name}", datetime.now(), outcome := Outcome()))
    return not outcome.error


def _explained(error: Any) -> str:
    text = str(error)
    if text.startswith("TimeoutError"):
        text = f"It computed for more than its limit of {SECONDS} s."
    elif text.startswith("MemoryError"):
        text = f"It needed more than its limit of {MEGABYTES} MB."
    elif "cannot suspend" in text:
        text = NO_CALLBACKS
    frames = error.traceback() if hasattr(error, "traceback") else ()
    where = f"Line {frames[-1].line}: " if frames else ""
    return where + text.removeprefix("RuntimeError: ")[:MOST_PRINTED]


def _named(name: str) -> Callable[..., None]:
    """A function that a script holds as a value. Calling it comes back here under this name."""

    def function() -> None: ...

    function.__name__ = name
    return function


def _pool() -> Any:
    with _starting:
        return _pool_of(os.getpid())


@cache
def _pool_of(process: int) -> Any:
    monty = require_extra("pydantic_monty", "code")
    try:
        pool = monty.Monty(
            max_processes=_MOST_WORKERS, checkout_timeout=60, request_timeout=4 * SECONDS
        )
    except FileNotFoundError as error:
        remedy = "Reinstall it: pip install --force-reinstall pydantic-monty"
        raise InputError("the sandbox's program is missing", remedy=remedy) from error
    pool.__enter__()
    atexit.register(lambda: os.getpid() == process and pool.__exit__(None, None, None))
    return pool
