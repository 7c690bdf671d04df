"""`toolhone curate`: propose a plan, and let a model decide what it keeps."""

import shlex
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING

from toolhone.cli import cases, model_options, options, task_options
from toolhone.cli.options import add_html, add_json, add_sources, positive
from toolhone.layouts import LAYOUTS

if TYPE_CHECKING:
    from toolhone.core import Catalog
    from toolhone.core.jsontext import Json
    from toolhone.curate import Trials
    from toolhone.evals.model_cache import Meter, MeteredModel

_KINDS = ("precedents", "layout", "wording", "names", "merges", "team")
_TEAM = """\
from toolhone import load
from toolhone.teams import planned_team

team = planned_team(model, load({!r}))
"""


def configure(parser: ArgumentParser) -> None:
    add_sources(parser, profile=False)
    parser.set_defaults(in_place=True)
    parser.add_argument(
        "-o",
        "--output",
        default="toolhone.yaml",
        metavar="PLAN",
        help="the plan to write; your edits in it are kept (default toolhone.yaml)",
    )
    options.add_traces(parser, "to choose the plan with the lowest bill for them")
    options.add_client(parser)
    parser.add_argument("--cases", metavar="FILE", help="labelled requests, to measure accuracy")
    parser.add_argument(
        "--tasks",
        metavar="FILE",
        help="whole tasks to learn from; with --environment, a plan that does worse on the "
        "held-out ones is refused",
    )
    parser.add_argument(
        "--max-tools", type=positive, metavar="N", help="merge related tools until N are left"
    )
    parser.add_argument(
        "--token-budget",
        type=positive,
        metavar="N",
        help="the most tokens that --writer's tools may take (default: no more than now)",
    )
    parser.add_argument(
        "--layout",
        choices=list(LAYOUTS),
        help="show a model every tool (default), the best few for a request, or a search tool",
    )
    parser.add_argument(
        "--for",
        dest="target",
        choices=["agent", "mcp"],
        help="where the plan will run: in your Python code, which sees each request, or as an MCP "
        "gateway, which does not (default: mcp for a client's config, else agent)",
    )
    parser.add_argument(
        "--namespace",
        choices=["prefix", "suffix"],
        default="prefix",
        help="where a source's name goes in a tool's name (default prefix)",
    )
    add_trial_options(parser)
    task_options.add_task_options(parser)
    options.add_prices(parser)
    add_json(parser)
    add_html(parser)
    limits = parser.add_argument_group("limits of one merged tool")
    for flag, default, unit in (
        ("--max-operations", 10, "operations"),
        ("--max-parameters", 12, "parameters"),
        ("--max-description", 2048, "bytes of description"),
    ):
        explanation = f"at most N {unit} (default {default})"
        limits.add_argument(flag, type=positive, default=default, metavar="N", help=explanation)


def run(args: Namespace) -> int:
    from toolhone.core.loops import run_blocking
    from toolhone.curate.job import acurate
    from toolhone.curate.settings import Limits, Settings
    from toolhone.evals.model_cache import Meter
    from toolhone.files.stdout import stdout_to_stderr
    from toolhone.reports.curate import print_curation
    from toolhone.reports.terminal import print_json
    from toolhone.serving.entries import client_snippet

    limits = Limits(args.max_operations, args.max_parameters, args.max_description)
    settings = Settings(
        args.max_tools,
        args.layout,
        args.namespace,
        limits,
        args.target,
        args.precedents,
        token_budget=args.token_budget,
        system=options.system_prompt(args),
        prices=args.prices,
        traces=args.traces,
        client=args.client,
    )
    with stdout_to_stderr():
        meter = Meter(args.max_requests)
        job = acurate(
            args.sources,
            settings,
            output=args.output,
            cases=_drafting(args, meter) if args.draft_cases else args.cases,
            tasks=args.tasks,
            skip=args.skip_source,
            writer=_writer(args, meter),
            trials=_trials(args, meter),
        )
        curation = run_blocking(job)
    target = curation.plan.target
    result: Json = curation.to_json() | {
        "plan": args.output,
        "eval_command": _eval_command(args),
        "snippet": client_snippet(
            args.output, args.sources, curation.variables, target=target, client=args.client
        ),
    }
    if result.get("tasks", {}).get("layout") == "team":
        result["snippet"] = _TEAM.format(args.output)
    if warning := _over_limit(args, result):
        result["warnings"].append(warning)
        result["notes"].append(warning)  # beside the entry, where whoever pastes it will look
    if args.html:
        from toolhone.reports.html.page import write_page

        write_page(args.html, "curate", result, curation.catalog)
    if args.json:
        print_json(result)
    else:
        print_curation(result)
    return 1 if curation.refused or curation.verdict == "worse" else 0


def _over_limit(args: Namespace, result: "Json") -> str | None:
    """What to say if the plan lists more tools than a client or a provider takes."""
    from toolhone.clients import CLIENTS
    from toolhone.schema.limits import TOOL_LIMITS
    from toolhone.sources.given import client_of

    if result["target"] == "mcp":
        own = client_of(args.sources)
        clients = [own] if own and own.most_tools else CLIENTS.values()
        limits, layout = {each.title: each.most_tools for each in clients}, "search"
    else:
        limits, layout = {who: most for most, who in TOOL_LIMITS.values()}, "search"
    tools = result["after"]["tools"]
    over = [f"{who} ({most})" for who, most in limits.items() if most and tools > most]
    if not over:
        return None
    return (
        f"The plan lists {tools:,} tools, which is over the tool limit of {' and '.join(over)}. "
        f"To stay under it, curate again with --layout {layout}."
    )


def _eval_command(args: Namespace) -> str:
    cases = ["--cases", args.cases, "--split", "test"] if args.cases else ["--cases", "cases.jsonl"]
    if args.tasks and not args.cases:
        cases = ["--tasks", args.tasks, "--split", "test", "--environment", "env.py:Environment"]
    return shlex.join(["toolhone", "eval", args.output, *cases, "--model", "openai:gpt-4.1-mini"])


def add_trial_options(parser: ArgumentParser) -> None:
    options.add_model(parser, "the model whose choices decide what the plan keeps")
    model_options.add_selector_options(parser)
    parser.add_argument(
        "--writer",
        metavar="PROVIDER:NAME",
        help="a model that designs the whole catalog: its groups, names and wording",
    )
    parser.add_argument(
        "--writer-base-url", metavar="URL", help="where the writer's API is (default: --base-url)"
    )
    parser.add_argument(
        "--draft-cases",
        action="store_true",
        help="have the writer or the model draft cases into --cases, or a file beside the plan",
    )
    cases.add_draft_options(parser)
    group = parser.add_argument_group("trials with a model")
    group.add_argument(
        "--try",
        dest="kinds",
        type=_kinds,
        default=_KINDS,
        metavar="A,B",
        help=f"the kinds of candidate (default {','.join(_KINDS)})",
    )
    for flag, explanation in (
        ("--max-trials", "try at most N candidates"),
        ("--dev-limit", "judge each on N dev cases (default: what --max-requests affords)"),
        ("--test-limit", "score N test cases (default: what --max-requests affords)"),
    ):
        group.add_argument(flag, type=options.positive, metavar="N", help=explanation)
    model_options.add_request_options(parser)


def _kinds(text: str) -> list[str]:
    kinds = [kind.strip() for kind in text.split(",")]
    if not set(kinds) <= set(_KINDS):
        raise ArgumentTypeError(f"choose from {', '.join(_KINDS)}")
    return kinds


def _trials(args: Namespace, meter: "Meter") -> "Trials | None":
    from toolhone.curate import Trials

    runner = model_options.runner_from(args, meter)
    how: Json = {"runner": runner}
    if args.tasks is None:
        task_options.refuse_without_tasks(args)
    # With cases, a model or an agent has other work than running the tasks.
    elif args.environment or (runner and not (args.cases or args.draft_cases)):
        how = task_options.settings_from(args, runner)
    sizes = {key: getattr(args, key) for key in ("kinds", "max_trials", "dev_limit", "test_limit")}
    return None if runner is None else Trials(**how, **sizes)


def _writer(args: Namespace, meter: "Meter") -> "MeteredModel | None":
    from toolhone.reports.terminal import note

    # With --draft-cases and no judge, a writer was asked for cases and no more.
    if not args.writer or (args.draft_cases and not (args.model or args.selector)):
        return None
    note(f"{args.writer} will design the catalog, which can take a few minutes.")
    return model_options.metered_model(args, args.writer, meter, writes=True)


def _drafting(args: Namespace, meter: "Meter") -> "Callable[[Catalog], str] | str":
    """A file that exists is used as it is, since a person may have corrected it."""
    from pathlib import Path

    from toolhone.core.errors import InputError
    from toolhone.evals.case_files import cases_text
    from toolhone.files.output import OutputFile
    from toolhone.reports.terminal import note

    if not (model := args.writer or args.model):
        raise InputError("--draft-cases needs a model", remedy="Add --model or --writer.")
    path = args.cases = args.cases or str(Path(args.output).with_suffix(".cases.jsonl"))
    if Path(path).exists():
        note(f"Using the cases in {path}. Delete the file to draft them again.")
        return str(path)
    output = OutputFile(path, [args.output, args.html and args.html.path])

    def draft(catalog: "Catalog") -> str:
        output.write(cases_text(cases.drafted(args, catalog, model, meter)))
        note(f"Wrote the drafted cases to {path}.")
        return str(path)

    return draft
