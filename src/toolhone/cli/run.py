"""`toolhone run`: streams a file of records through a tool or pipeline."""

import os
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from toolhone.cli.options import (
    add_json,
    add_policy,
    add_sources,
    add_trace_options,
    load_sources,
    policy_from,
    positive,
    trace_middleware,
)
from toolhone.core.errors import InputError

if TYPE_CHECKING:
    from toolhone.batch.job import Engine
    from toolhone.execution import Executor


def configure(parser: ArgumentParser) -> None:
    add_sources(parser)
    add = parser.add_argument
    add("--tool", required=True, metavar="NAME", help="the tool or pipeline")
    add("--input", required=True, metavar="FILE", help="JSON Lines: a call's arguments on each")
    add("--output", required=True, metavar="FILE", help="JSON Lines; an unfinished one is resumed")
    add("--concurrency", type=positive, default=8, metavar="N", help="calls at once (default 8)")
    add("--engine", choices=["local", "ray"], default="local", help="where the calls run")
    add("--workers", type=positive, metavar="N", help="Ray workers (default: a CPU each, up to 8)")
    add("--ray-address", metavar="ADDRESS", help="a Ray cluster (default: start a local instance)")
    add_policy(parser)
    add_trace_options(parser)
    add_json(parser)


def run(args: Namespace) -> int:
    from toolhone.batch import run_batch
    from toolhone.batch.ray_engine import configure_ray
    from toolhone.files.stdout import stdout_to_stderr
    from toolhone.reports.batch import render_batch
    from toolhone.reports.terminal import print_json, progress_bar

    if args.engine != "ray" and (args.workers or args.ray_address):
        raise InputError("--workers and --ray-address are for Ray", remedy="Add --engine ray.")
    if args.engine == "ray":
        configure_ray(args.ray_address)
    executor = _executor(args)
    with executor.catalog as catalog, stdout_to_stderr():
        if args.tool not in catalog:
            raise InputError(str(catalog.unknown(args.tool)))
        bar = partial(progress_bar, args.tool)
        summary = run_batch(_engine(args, executor), args.tool, args.input, args.output, bar)
    if args.json:
        print_json(summary)
    else:
        render_batch(summary, args.output)
    return 1 if summary.errors else 0


def _executor(args: Namespace) -> "Executor":
    from toolhone.execution import Executor, restrict

    middleware = trace_middleware(args)
    with ExitStack() as on_failure:
        catalog = on_failure.enter_context(load_sources(args))
        executor = Executor(restrict(catalog, policy_from(args, catalog)), middleware)
        on_failure.pop_all()
    return executor


def _engine(args: Namespace, executor: "Executor") -> "Engine":
    from toolhone.batch import LocalEngine
    from toolhone.batch.ray_engine import RayEngine

    local = LocalEngine(executor, args.concurrency)
    if args.engine == "local":
        return local
    writes = not local.repeats(args.tool)
    executor.catalog.close()  # it has served to check the sources; each worker loads its own
    workers = args.workers or min(os.cpu_count() or 1, 8)
    return RayEngine(partial(_executor, args), workers, args.concurrency, args.ray_address, writes)
