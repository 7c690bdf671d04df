"""A plan's servers as a client's config, for going on without the gateway."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from toolhone.clients.client import Client
from toolhone.clients.writer import ConfigWriter
from toolhone.core.catalog import is_glob
from toolhone.plan import Plan, apply_plan
from toolhone.plan.drift import recorded
from toolhone.plan.globs import expanded, hidden_by
from toolhone.plan.lock import Lock, read_lock
from toolhone.plan.model import PolicySettings
from toolhone.plan.operations import pinned_arguments
from toolhone.plan.policy import policy_of
from toolhone.plan.source_entry import SourceEntry
from toolhone.serving.placing import placed
from toolhone.sources.find import plan_file
from toolhone.sources.plans import PlanFile
from toolhone.sources.servers import Server
from toolhone.sources.source import Broken, Source


def eject(plan_path: Path, client: Client, project: Path | None) -> ConfigWriter:
    """Each server keeps its own restrictions, and gains those of the plan's policy."""
    writer = ConfigWriter(client, project)
    for server in _servers(plan_file(plan_path), writer):
        writer.add(placed(server, writer))
    return writer


def _servers(source: Source, writer: ConfigWriter) -> list[Server]:
    if isinstance(source, Broken):
        raise source.error
    if isinstance(source, Server):
        writer.unkept += map(str, source.restrictions.unkept)
        return [source]
    if not isinstance(source, PlanFile):
        if not source.is_skipped:
            writer.notes.append(f"'{source.name}' is not a server of a config, so it is left out.")
        return []
    servers = [server for each in source.sources for server in _servers(each, writer)]
    plan, lock = source.plan, read_lock(source.plan)
    refused = _refused(plan, lock)
    if refused is None:
        writer.unkept.append(
            f"The policy of {source.path} is left out, since no lock says which tools it refuses. "
            f"Run 'toolhone plan accept {source.path}', and eject again."
        )
    writer.notes += _left_behind(plan, lock, refused or {}, {server.name for server in servers})
    return [
        replace(server, entry=_limited(server, (refused or {}).get(server.name, []), lock, writer))
        for server in servers
    ]


def _left_behind(
    plan: Plan, lock: Lock | None, refused: dict[str, list[str]], servers: Collection[str]
) -> Iterator[str]:
    """A sentence for each kind of limit that only the gateway kept."""
    tools = lock.catalog() if lock else recorded(plan, plan.fingerprints)

    def offered(names: Iterable[str]) -> list[str]:
        """As the client will know them. A plan with no fingerprints knows only the names."""
        found = [tool for name in names if (tool := tools.get(name)) and tool.source in servers]
        if not plan.fingerprints:
            return list(names)
        return [
            f"{tool.original_name} ({tool.source})"
            for tool in found
            if tool.original_name not in refused.get(tool.source, ())
        ]

    if hidden := offered(sorted(hidden_by(expanded(plan, tools)))):
        yield (
            f"The plan hides {', '.join(hidden)}, which this config offers again. To keep "
            "one out, add it to the plan's 'policy: deny', and eject again."
        )
    if pinned := offered(list(pinned_arguments(plan))):
        yield f"No client can pin arguments, so {', '.join(pinned)} will take any value."
    if plan.profiles:
        yield f"The config is the whole plan's, without its profiles: {', '.join(plan.profiles)}."


def _refused(plan: Plan, lock: Lock | None) -> dict[str, list[str]] | None:
    """By source, its own names for the tools that the policy refuses. None if that is unknown."""
    if not (plan.policy.read_only or plan.policy.allow is not None or plan.policy.deny):
        return {}
    if lock is None:
        return None
    tools = lock.catalog()
    policy = policy_of(plan.policy, plan)
    unruled = apply_plan(plan.replace(policy=PolicySettings()), tools)
    allowed = apply_plan(plan, tools).routes
    refused: dict[str, list[str]] = {}
    for name, tool in lock.operations.items():
        # A hidden tool has no route either way, so the policy is asked about it directly.
        if name not in allowed and (name in unruled.routes or not policy.allows(tool)):
            refused.setdefault(tool.source, []).append(tool.original_name)
    return refused


def _limited(
    server: Server, refused: list[str], lock: Lock | None, writer: ConfigWriter
) -> SourceEntry:
    entry = server.entry.restricted(None, refused)
    specs = lock and lock.specs_of(server.name)
    has_globs = any(map(is_glob, [*(entry.enabled_tools or ()), *entry.disabled_tools]))
    if specs and has_globs and not writer.client.takes_globs:
        names = [spec.name for spec in specs if entry.offers(spec.name)]
        return entry.model_copy(update={"enabled_tools": names, "disabled_tools": []})
    return entry
