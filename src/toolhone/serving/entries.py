"""What puts a plan to use: the gateway's entry in a client's dialect, or Python for an agent."""

import os
import sys
import sysconfig
from collections.abc import Iterable, Sequence
from pathlib import Path
from shutil import which

from toolhone.clients import CLIENTS, client_named, client_of_config, project_of
from toolhone.clients.client import GATEWAY, Client
from toolhone.clients.config import servers_section
from toolhone.clients.writer import ConfigWriter
from toolhone.files.variables import escaped, variables_in
from toolhone.mcp.config import DEFAULT_CALL_TIMEOUT
from toolhone.plan.file import is_plan
from toolhone.plan.source_entry import SourceEntry
from toolhone.serving.placing import placed
from toolhone.sources.find import find_sources
from toolhone.sources.given import client_of, given_files
from toolhone.sources.python import framework_of
from toolhone.sources.secrets import variables_to_set
from toolhone.sources.servers import Server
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
        "from agents import Agent\nfrom toolhone import load\n"
        "from toolhone.openai_agents import to_openai_agents",
        "tools = to_openai_agents(catalog)\n"
        'agent = Agent(name="assistant", tools=tools, model=tools.model(model))',
    ),
}
_SHELLS_OWN = ("HOME", "PATH", "USER")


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
    return gateway_entry(Path(plan_path), chosen, project, variables).dumps()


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


def gateway_entry(
    plan_path: Path, client: Client, project: Path | None, variables: Sequence[str] = ()
) -> ConfigWriter:
    """A config with the gateway alone, which is given what each of the plan's servers needs."""
    plan = plan_path.resolve()
    project = project and project.resolve()
    writer = ConfigWriter(
        client, project if project and plan.is_relative_to(project) else None, is_gateway=True
    )
    entries = [source.entry for source in _sources_of(plan_path) if source.entry]
    needed = [*variables, *(name for entry in entries for name in variables_to_set(entry))]
    read = [name for entry in entries for text in entry.texts() for name, _ in variables_in(text)]
    optional = [name for name in read if name not in _SHELLS_OWN]
    optional += [name for entry in entries for name in entry.pass_env]
    command, *args = _program(writer)
    gateway = SourceEntry(
        command=command,
        args=[*args, "serve", writer.path(plan)],
        env={name: f"${{{name}}}" for name in needed},
        pass_env=optional,
        inputs={name: prompt for entry in entries for name, prompt in entry.inputs.items()},
        required=any(entry.required for entry in entries),
        startup_timeout=_longest([entry.startup_timeout for entry in entries]),
        call_timeout=_longest([entry.call_timeout for entry in entries]),
    )
    folder = writer.project or Path.cwd()
    writer.add(placed(Server(GATEWAY, folder, folder, entry=gateway), writer))
    return writer


def _sources_of(plan_path: Path) -> list[Source]:
    return list(each_source(find_sources([plan_path]))) if plan_path.is_file() else []


def _longest(timeouts: list[float | None]) -> float | None:
    """The client waits as long as for its slowest server, one that says nothing included."""
    return max(each or DEFAULT_CALL_TIMEOUT for each in timeouts) if any(timeouts) else None


def _program(writer: ConfigWriter) -> list[str]:
    """This installation, which has the libraries that the user's Python tools import.

    A teammate has it in the same place in the project, or on the `PATH`. A desktop client's
    `PATH` is short, so a user's own config gets the full path.
    """
    script = which("toolhone", path=sysconfig.get_path("scripts"))
    words = [script] if script else [sys.executable, "-m", "toolhone"]
    if writer.project and Path(words[0]).is_relative_to(writer.project):
        return [writer.path(Path(words[0])), *words[1:]]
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
