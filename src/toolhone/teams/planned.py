"""The team that a plan holds, made ready to run."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Unpack

from toolhone.agent import Agent, Limits
from toolhone.core import Catalog, Tool
from toolhone.core.catalog import Layout
from toolhone.core.errors import InputError
from toolhone.core.names import portable
from toolhone.models.resolve import ModelLike
from toolhone.teams.patterns import AgentFanOut, AgentPipeline, Blackboard, Handoff, Supervisor
from toolhone.teams.team import Team, TeamOptions

_LEAD = (
    "Give each part of the request to the specialist that can do it, with every detail that it "
    "needs, since it sees nothing else. Then answer from their replies."
)
_WITHOUT_A_LEAD: dict[str, Callable[..., Team]] = {
    "pipeline": AgentPipeline,
    "fan_out": AgentFanOut,
    "handoff": Handoff,
    "blackboard": Blackboard,
}


class Member(NamedTuple):
    name: str
    description: str
    """What the plan says of it, and the names of all its tools."""
    tools: Catalog

    @property
    def agent_name(self) -> str:
        """A lead has it beside plain tools, so it must not pass for one."""
        return portable(f"{self.name}_agent")


def members_of(catalog: Catalog) -> tuple[list[Member], Catalog]:
    """The plan's specialists that have a tool today, and the tools that none of them has."""
    if catalog.team is None:
        remedy = "'toolhone split PLAN --write' or 'toolhone curate --writer' writes one."
        raise InputError("the plan has no team", remedy=remedy)
    members, owned = [], set[str]()
    for specialist in catalog.team.specialists:
        names = catalog.operations.keys() & specialist.tools
        globs = (glob for glob in specialist.tools if glob not in catalog.operations)
        names |= {tool.spec.name for glob in globs for tool in catalog.matching(glob)}
        if len(tools := _only(catalog, names)):
            description = f"{specialist.description} Its tools: {', '.join(tools.names)}.".strip()
            members.append(Member(specialist.name, description, tools))
            owned |= names
    return members, _only(catalog, catalog.operations.keys() - owned)


def lead_prompt(system: str | None) -> str:
    return f"{system or ''}\n\n{_LEAD}".strip()


def planned_team(
    model: ModelLike, catalog: Catalog, *, system: str | None = None, **options: Unpack[TeamOptions]
) -> Team:
    """The team of the plan that `catalog` was loaded from. Every agent gets `system`.

    A tool that no specialist has, such as a new one, goes to the lead, or else to one more agent.
    """
    members, rest = members_of(catalog)
    assert catalog.team is not None
    has_lead = catalog.team.pattern == "supervisor"
    if len(rest) and not has_lead:
        members.append(Member("others", f"Its tools: {', '.join(rest.names)}.", rest))
    limits = options.get("limits") or Limits()
    agents = [
        Agent(
            model,
            m.tools,
            system=system,
            name=m.agent_name,
            description=m.description,
            limits=limits,
        )
        for m in members
    ]
    if not has_lead:
        return _WITHOUT_A_LEAD[catalog.team.pattern](agents, **options)
    lead = Agent(model, rest, system=lead_prompt(system), name="team_lead", limits=limits)
    return Supervisor(lead, agents, **options)


def _only(catalog: Catalog, names: Iterable[str]) -> Catalog:
    """Each agent is shown all its own tools, which is what a team is for."""
    kept = set(names)

    def is_own(operation: Tool) -> bool:
        return operation.spec.name in kept

    layout = Layout(precedents=catalog.layout.precedents, embedder=catalog.layout.embedder)
    return catalog.only(is_own).replace(layout=layout, team=None)
