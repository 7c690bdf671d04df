"""Keeps a thread that a tool starts inside that tool's call.

Python gives a new thread no context variables, so `other.invoke(...)` there would silently leave
the executor, and with it policy, approval and tracing. No hook exists for this, so `Thread.start`
and `ThreadPoolExecutor.submit` are wrapped. Outside a tool's call the wrappers change nothing,
and a thread that outlives its call leaves it.
"""

import asyncio
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import Context, copy_context
from dataclasses import replace
from functools import cache, partial, wraps
from typing import Any

from toolhone.core.loops import Loop, _start_loop
from toolhone.core.tool import Execution, Invocation, current_invocation


@cache
def follow_threads() -> None:
    """From now on, threads and pool jobs that a tool starts stay inside its call."""
    if os.environ.get("TOOLHONE_FOLLOW_THREADS") == "0":
        return
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    @wraps(start)
    def start_in_call(thread: threading.Thread) -> None:
        running = current_invocation.get()
        # Our own threads outlive the call that starts them, and get a context with each job.
        if running is not None and not thread.name.startswith("toolhone-"):
            vars(thread)["run"] = partial(_run_once, thread, thread.run, _inherited(running))
        start(thread)

    @wraps(submit)  # type: ignore[arg-type]
    def submit_in_call(
        pool: ThreadPoolExecutor, job: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Future[Any]:
        if (running := current_invocation.get()) is None:
            return submit(pool, job, *args, **kwargs)
        # The job belongs to this call; a worker that the pool starts for it does not.
        token = current_invocation.set(None)
        try:
            # It may run after the call has returned, and is still that call's work.
            context = _inherited(replace(running, execution=Execution()))
            return submit(pool, context.run, job, *args, **kwargs)
        finally:
            current_invocation.reset(token)

    threading.Thread.start = start_in_call  # type: ignore[method-assign,assignment]
    ThreadPoolExecutor.submit = submit_in_call  # type: ignore[method-assign,assignment]


def _run_once(thread: threading.Thread, run: Callable[[], None], context: Context) -> None:
    vars(thread).pop("run", None)
    context.run(run)


def _inherited(running: Invocation) -> Context:
    if asyncio._get_running_loop() is running.loop:
        # An async tool may block its loop while it waits for the thread.
        running = replace(running, loop=_side_loop(os.getpid()))
    # Only ours: a worker would keep the host's variables, such as its tenant, for later callers.
    context = Context()
    for variable, value in copy_context().items():
        if variable.name.startswith("toolhone_"):
            context.run(variable.set, value)
    context.run(current_invocation.set, running)
    return context


@cache
def _side_loop(process: int) -> Loop:
    return Context().run(_start_loop)
