"""Runs one agent and a team on the same requests, and keeps both ledgers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from toolhone.agent import Agent, Limits
from toolhone.core import Catalog, Invocation, Proceed, ToolResult
from toolhone.core.errors import InputError
from toolhone.core.jsontext import Json
from toolhone.core.router import operations_of
from toolhone.core.tool import Middleware
from toolhone.execution import Policy, restrict
from toolhone.models import ModelError
from toolhone.models.resolve import ModelLike
from toolhone.split.advice import Advice, Pattern
from toolhone.split.grouping import Groups
from toolhone.teams import AgentFanOut, AgentPipeline, Blackboard, Handoff, Supervisor
from toolhone.teams.ledger import Ledger
from toolhone.teams.team import Team
from toolhone.text.sentences import summary_of

_LEAD = "Give each part of the request to the agent that can do it, then answer from their replies."
_DESCRIBED_IN_FULL = 4


@dataclass
class Trial:
    """One set-up's measured runs.

    Attributes:
        finished: The requests that ended in an answer. Nobody checks that it is right.
        reached: Those in which every operation that the request needs ran without an error.
        ledger: The sum over all the requests.
    """

    setup: str
    finished: int = 0
    reached: int = 0
    ledger: Ledger = field(default_factory=Ledger)
    runs: list[Json] = field(default_factory=list)

    def to_json(self) -> Json:
        return vars(self) | {"requests": len(self.runs), "ledger": self.ledger.to_json()}


def team_for(
    pattern: Pattern,
    model: ModelLike,
    catalog: Catalog,
    groups: Groups,
    *,
    system: str | None = None,
    limits: Limits | None = None,
    middleware: Sequence[Middleware] = (),
) -> Team:
    """A team with an agent for each group that has tools in the catalog."""
    members = [
        Agent(model, own, name=f"{group}_agent", system=system, middleware=middleware)
        for group, names in groups.items()
        if len(own := _only(catalog, names))
    ]
    for member in members:
        if len(member.catalog) <= _DESCRIBED_IN_FULL:
            summaries = (summary_of(spec.description) or spec.name for spec in member.catalog.specs)
            member.description = f"An agent that can: {'; '.join(summaries)}."
    if pattern == "supervisor":
        lead = Agent(model, name="supervisor", system=f"{system or ''}\n{_LEAD}".strip())
        return Supervisor(lead, members, limits=limits)
    kinds: dict[str, Callable[..., Team]] = {
        "pipeline": AgentPipeline,
        "fan_out": AgentFanOut,
        "handoff": Handoff,
        "blackboard": Blackboard,
    }
    return kinds[pattern](members, limits=limits)


async def run_both(
    advice: Advice,
    catalog: Catalog,
    model: ModelLike,
    *,
    allow_writes: bool = False,
    system: str | None = None,
    most: int | None = None,
    max_turns: int = 24,
    notify: Callable[[str], object] = lambda _: None,
) -> list[Trial]:
    """Run the advice's requests through one agent and then its team. This calls the real tools.

    Args:
        allow_writes: Without it, only operations that are declared read-only are offered.
        most: Run only the first so many requests.
        max_turns: The model calls that each set-up may spend on one request.
    """
    allowed = restrict(catalog, Policy(read_only=not allow_writes))
    if not len(allowed):
        remedy = "Declare some, in code or with a plan's annotate edit, or add --allow-writes."
        raise InputError("no tool is declared read-only, so none may run", remedy=remedy)
    by_text = {each.request.text: each.request for each in advice.requests if each.request.text}
    if not (requests := list(by_text.values())[:most]):
        remedy = "Add --request, --cases, or traces that were recorded with --trace-content."
        raise InputError("there is no request to run", remedy=remedy)
    if barred := {name for each in requests for name in each.operations} - {*allowed.operations}:
        notify(f"Not offered without --allow-writes: {', '.join(sorted(barred))}.")
    ran: set[str] = set()

    async def watch(invocation: Invocation, proceed: Proceed) -> ToolResult:
        result = await proceed(invocation)
        ran.update(() if result.is_error else [invocation.name])
        return result

    limits = Limits(turns=max_turns, calls=2 * max_turns)
    alone = Agent(model, allowed, system=system, middleware=[watch])
    setups: dict[str, Team] = {"single": AgentPipeline([alone], limits=limits)}
    if len(advice.groups) > 1:
        setups[advice.pattern] = team_for(
            advice.pattern,
            model,
            allowed,
            advice.groups,
            system=system,
            limits=limits,
            middleware=[watch],
        )
    trials = [Trial(name) for name in setups]
    # One set-up at a time, so that a server's prompt cache helps both alike.
    for trial, team in zip(trials, setups.values(), strict=True):
        for number, request in enumerate(requests, 1):
            notify(f"{trial.setup}: request {number} of {len(requests)}")
            ran.clear()
            run = await team.arun(request.text)
            if not run.ledger.total.model_calls:
                raise ModelError(run.reason)
            trial.finished += run.ok
            trial.reached += ran.issuperset(request.operations)
            trial.ledger += run.ledger
            trial.runs.append({"query": request.text, "called": sorted(ran)} | run.to_json())
    return trials


def _only(catalog: Catalog, names: Sequence[str]) -> Catalog:
    """The catalog with these tools alone, under their old names too."""
    tools = (catalog[name] for name in names if name in catalog)
    kept = {operation.spec.name for tool in tools for operation in operations_of(tool)}
    return catalog.only(lambda operation: operation.spec.name in kept)
