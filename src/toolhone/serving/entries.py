"""What puts a plan to use: the gateway's entry in a client's dialect, or Python for an agent."""

import os
import socket
import sys
import sysconfig
from collections.abc import Iterable, Sequence
from math import inf
from pathlib import Path
from shutil import which

from toolhone.clients import CLIENTS, client_named, client_of_config, project_of
from toolhone.clients.client import GATEWAY, Client
from toolhone.clients.config import servers_in, servers_section
from toolhone.clients.settings import read_all
from toolhone.clients.writer import ConfigWriter
from toolhone.core.jsontext import Json
from toolhone.files.variables import escaped
from toolhone.layouts import kind_named
from toolhone.mcp.config import DEFAULT_STARTUP_TIMEOUT
from toolhone.plan import Plan
from toolhone.plan.file import is_plan
from toolhone.plan.sections import StepSettings
from toolhone.plan.source_entry import SourceEntry
from toolhone.serving.guards import Guards
from toolhone.sources.find import find_sources
from toolhone.sources.given import client_of, given_files
from toolhone.sources.plans import PlanFile
from toolhone.sources.python import framework_of
from toolhone.sources.source import Source, each_source

# By framework: what to import, and what makes its agent.
_AGENTS = {
    "": ("from toolhone import Agent, load", "agent = Agent(model, catalog)"),
    "LangGraph": (
        "from langchain.agents import create_agent\nfrom toolhone import load\n"
        "from toolhone.langchain import ToolhoneMiddleware",
        "agent = create_agent(model, middleware=[ToolhoneMiddleware(catalog)])",
    ),
    "pydantic-ai": (
        "from pydantic_ai import Agent\nfrom toolhone import load\n"
        "from toolhone.pydantic_ai import to_capability",
        "agent = Agent(model, capabilities=[to_capability(catalog)])",
    ),
    "openai-agents": (
        "from agents import Agent, MultiProvider\nfrom toolhone import load\n"
        "from toolhone.openai_agents import to_openai_agents",
        "tools = to_openai_agents(catalog)\n"
        "model = tools.model(model, provider=MultiProvider())\n"
        'agent = Agent(name="assistant", tools=tools, model=model)',
    ),
}
# The client may have been started in a subfolder of the project that holds the program.
_UPWARDS = 'until [ -x "$0" ] || [ "$PWD" = / ]; do cd ..; done; exec "$0" "$@"'


def client_snippet(
    plan_path: str | Path,
    sources: Iterable[object] = (),
    variables: Sequence[str] = (),
    *,
    target: str | None = None,
    client: str | None = None,
) -> str:
    """Text to paste into `client`, or the client whose config is among `sources`, or Claude Code.

    For a project's config, paths start from the project. With the `target` "agent", it is Python.
    """
    if target == "agent":
        return python_snippet(plan_path)
    given = list(sources)
    chosen = client_named(client) if client else client_of(given) or CLIENTS["claude-code"]
    configs = [
        path
        for path, value in given_files(given)
        if client_of_config(path, value) or servers_section(value) is not None
    ]
    project = project_of(configs[0]) if configs else None
    if not configs and any(is_plan(value) for _, value in given_files(given)):
        project = shared_folder(Path(plan_path))
    return gateway_entries(Path(plan_path), chosen, project, variables, configs=configs).dumps()


def shared_folder(plan_path: Path) -> Path | None:
    """The current folder, if it is a project that holds the plan."""
    here = Path.cwd()
    return here if here != Path.home() and plan_path.resolve().is_relative_to(here) else None


def python_snippet(plan_path: str | Path) -> str:
    """For the framework that the plan's tools were written for, or else our own agent."""
    framework = next(filter(None, map(framework_of, _sources_of(Path(plan_path)))), "")
    imports, agent = _AGENTS[framework]
    path = repr(str(plan_path))
    path = f'"{path[1:-1]}"' if '"' not in path else path
    return f"{imports}\n\ncatalog = load({path})\n{agent}"


def gateway_entries(
    plan_path: Path,
    client: Client,
    project: Path | None,
    variables: Sequence[str] = (),
    *,
    single: bool = False,
    configs: Sequence[Path] = (),
) -> ConfigWriter:
    """A config with an entry for each of the plan's sources, or one for them all.

    Args:
        variables: Those that must be set, beside what the plan's text names.
        configs: Files of the client beside its usual ones, whose entries are being replaced.
    """
    plan = plan_path.resolve()
    is_shared = project is not None and plan.is_relative_to(project.resolve())
    config = ConfigWriter(client, project if is_shared else None, is_gateway=True)
    found = _sources_of(plan_path)
    sources = [each for each in found if not (each.inner or each.is_skipped or each in found[:1])]
    root = found[0] if found else None
    groups = {GATEWAY: sources}
    is_lookup = isinstance(root, PlanFile) and not kind_named(root.plan.layout.kind).shows_all
    # Under one entry, servers' tools would change names, and one call tool would run every write.
    wants_many = not single and any(each.is_server or is_lookup for each in sources)
    if isinstance(root, PlanFile) and wants_many:
        if obstacle := _obstacle(root.plan, client):
            config.note(f"One entry serves all the servers, since {obstacle}.")
        else:
            groups = {GATEWAY: []} if _spans(root.plan) else {}
            groups |= {each.name: [each] for each in sources}
    program = [*_program(config, client), "serve", config.path(plan)]
    replaced = _entries_in(client, config.project or Path.cwd(), configs)
    for name, group in groups.items():
        is_own = name != GATEWAY or len(groups) > 1
        entry = _entry(group, variables if not is_own else (), client, is_own)
        words = [*program, *(["--source", escaped(name), "--client", client.name] * is_own)]
        kept = group[0].entry.client_settings if is_own and group and group[0].entry else {}
        now = {k: v for k, v in replaced.get(name, {}).items() if k in client.entry_keys}
        changes: Json = {"name": name, "command": words[0], "args": words[1:]}
        eager = client.eager_entry if name == GATEWAY and is_lookup else {}
        changes["client_settings"] = {client.name: eager | kept.get(client.name, {}) | now}
        config.add(entry.model_copy(update=changes))
    for source in sources:
        if source.name in replaced and source.name not in groups and source.is_server:
            config.note(f"Take '{source.name}' out of the client's config: it would run twice.")
    if GATEWAY in replaced and GATEWAY not in groups:
        config.note(f"Take '{GATEWAY}' out of the client's config: these replace it.")
    if list(groups) == [GATEWAY]:
        servers = [source.name for source in sources if source.is_server]
        _note_renamed(config, client, sources, servers, GATEWAY)
    elif GATEWAY in replaced and "--source" not in str(replaced[GATEWAY]):
        _note_renamed(config, client, sources, [GATEWAY], "SERVER")
    return config


def _obstacle(plan: Plan, client: Client) -> str | None:
    """Why this plan cannot have an entry for each server."""
    if _spans(plan) and not hasattr(socket, "send_fds"):
        return "the plan spans them, and entries cannot share a process on this system"
    writes = sum(mark.risk != "read" for mark in plan.fingerprints.values())
    if not kind_named(plan.layout.kind).shows_all and writes + 2 > (client.most_tools or inf):
        return (
            f"{writes} tools would be listed by name, and {client.title} takes {client.most_tools}"
        )
    return None


def _spans(plan: Plan) -> bool:
    """Whether it has tools of no one source: a layout's own, or a pipeline over several."""
    if not kind_named(plan.layout.kind).shows_all:
        return True
    for settings in plan.pipelines.values():
        steps = [step for step, _ in StepSettings(steps=settings.steps).walk(())]
        named = {name for step in steps for name in (step.tool, step.fallback_tool) if name}
        marks = [plan.fingerprints.get(name) for name in named]
        if not all(marks) or len({mark.source for mark in marks if mark}) != 1:
            return True
    return False


def _entry(
    sources: Sequence[Source], variables: Sequence[str], client: Client, is_lazy: bool
) -> SourceEntry:
    """What the client has to give these sources, and how long it has to wait for them."""
    read = [each for source in sources for each in source.variables().items()]
    needed = [*variables, *(name for name, is_needed in read if is_needed)]
    entries = [source.entry for source in sources if source.entry]
    startups = [entry.startup_timeout for entry in entries if entry.startup_timeout]
    calls = [entry.call_timeout for entry in entries if entry.call_timeout]
    startup = max(startups, default=DEFAULT_STARTUP_TIMEOUT)
    # The first call may have to wait for its server. A source that says nothing keeps the default.
    wait = max(calls) + startup * is_lazy if calls else None
    if wait and len(calls) < len(entries) and wait < (client.patience or 0):
        wait = None
    return SourceEntry(
        command=GATEWAY,
        env={name: f"${{{name}}}" for name in needed},
        pass_env=list(dict.fromkeys(name for name, _ in read if name not in needed)),
        inputs={name: prompt for entry in entries for name, prompt in entry.inputs.items()},
        startup_timeout=startup,
        call_timeout=wait,
    )


def _entries_in(client: Client, project: Path, configs: Sequence[Path]) -> dict[str, Json]:
    files = [*client.user_configs(), *(project / name for name in client.project_configs), *configs]
    found = (each for root in read_all(files, [project])[0] for each in servers_in(root).items())
    return {name: entry.value for name, entry in found if isinstance(entry.value, dict)}


def _note_renamed(
    config: ConfigWriter, client: Client, sources: Sequence[Source], old: Sequence[str], new: str
) -> None:
    """Names the rules about the `old` entries, whose tools move to the `new` one."""
    rules = Guards([client], None, sources).rules
    stale = (rule for rule in rules if not rule.covers(new) and any(map(rule.is_about, old)))
    for said in dict.fromkeys(map(str, stale)):
        name = client.tool_name(new, "NAME")
        config.note(f"Tools are now named {name}, so write {said} for those names.")


def _sources_of(plan_path: Path) -> list[Source]:
    return list(each_source(find_sources([plan_path]))) if plan_path.is_file() else []


def _program(writer: ConfigWriter, client: Client) -> list[str]:
    """This installation, which has the libraries that the user's Python tools import.

    A teammate has it in the same place in the project, or on the `PATH`. A desktop client's
    `PATH` is short, so a user's own config gets the full path.
    """
    script = which("toolhone", path=sysconfig.get_path("scripts"))
    words = [script] if script else [sys.executable, "-m", "toolhone"]
    if writer.project and Path(words[0]).is_relative_to(writer.project):
        upwards = ["sh", "-c", _UPWARDS] if client.looks_upwards and os.name != "nt" else []
        return [*upwards, writer.path(Path(words[0])), *words[1:]]
    if (
        writer.project
        and script
        and (found := which("toolhone"))
        and os.path.samefile(found, script)
    ):
        return ["toolhone"]
    if writer.project:
        writer.notes.append(
            "The command is a path on this machine. To share the entry, install toolhone in the "
            "project or on the PATH, and print it again."
        )
    return [escaped(words[0]), *words[1:]]
