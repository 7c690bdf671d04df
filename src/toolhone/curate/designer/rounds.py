"""The exchange with a designer: the brief, its design, our answer, and again for a few rounds."""

import asyncio
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import inf

from toolhone.audit.findings import listed
from toolhone.core import Catalog, Tool, rent
from toolhone.core.names import portable
from toolhone.curate.designer.answer import Design, DesignedTool, Division
from toolhone.curate.designer.brief import Brief, Budget, again, confused
from toolhone.curate.designer.checks import Checks
from toolhone.curate.designer.review import Review, Reviewer
from toolhone.curate.propose import Proposal, free_tools, in_order, may_copy
from toolhone.curate.revise import DESIGNED, generated_merges, without
from toolhone.curate.settings import Settings
from toolhone.evals import score_retrieval
from toolhone.evals.cases import Splits
from toolhone.evals.scores import Confusion
from toolhone.models import Message, Model, ModelError, extract
from toolhone.plan import Plan, apply_plan
from toolhone.plan.edits import Describe, KeepApart
from toolhone.plan.model import SpecialistSettings, TeamSettings

_log = logging.getLogger("toolhone")

ROUNDS = 4
"""The design, and three corrections."""
# What one reply can hold: a design runs to about a hundred tokens an operation.
_MOST_AT_ONCE, _MOST_TOKENS_AT_ONCE = 100, 40_000
_DOMAIN_SIZES = range(8, 50)
_MOST_TO_SORT = 400
_AT_A_TIME = 4
_LARGEST_NAMED = 10


@dataclass
class _Part:
    """The operations that one conversation designs."""

    names: list[str]
    domain: str = ""
    budget: Budget = field(default_factory=lambda: Budget(None, 0))
    conversation: list[Message] = field(default_factory=list)
    tools: list[DesignedTool] = field(default_factory=list)

    def take(self, changed: Sequence[DesignedTool]) -> None:
        """No group outlives the loss of a member, since its name was written for them all."""
        names = {name for tool in changed for name in tool.names}
        titles = {tool.name for tool in changed}
        kept = (t for t in self.tools if t.name not in titles and names.isdisjoint(t.names))
        self.tools = [*kept, *changed]


async def designed(
    proposal: Proposal, original: Catalog, settings: Settings, splits: Splits | None, model: Model
) -> Proposal:
    """The proposal with the model's design in place of the rules' merges."""
    base = without(proposal.plan, generated_merges(proposal.plan))
    tidy = apply_plan(base, original, quiet=True)
    worded = {edit.describe for edit in base.edits_of(Describe) if edit.by_person}
    free = free_tools(base, original, tidy)
    tools = {name: tool for name, tool in free.items() if name not in worded and may_copy(tool)}
    if not tools:
        return proposal
    train = splits.train if splits else []
    confusions = score_retrieval(tidy, train, examples=False).confusions if train else []
    others = [name for name in tidy.names if name not in tools]
    taken = {*original.names, *tidy.names, *tidy.reserved, *tidy.planned}
    apart = [edit.operations for edit in base.edits_of(KeepApart)]
    checks = Checks(tools, taken, settings.limits, f"{DESIGNED} {model.name}", apart)
    brief = Brief(tools, others, settings, base.examples, confusions)
    budget = Budget(settings.max_tools, settings.token_budget or rent(tidy.specs))
    designer = Designer(model, brief, Reviewer(original, base, checks), budget, tidy)
    plan, left_out = await designer.first()
    warnings = [f"Left out of the design, '{name}': {why[0]}" for name, why in left_out.items()]
    proposal = replace(
        proposal, plan=plan, suggestions=(), undesigned=proposal.plan, redesign=designer.revised
    )
    told = {"designer": model.name, "domains": designer.domains, "left_out": list(left_out)}
    return proposal.warning(*warnings).telling(**told)


@dataclass
class Designer:
    """`tidy` is the catalog before the design."""

    model: Model
    brief: Brief
    reviewer: Reviewer
    budget: Budget
    tidy: Catalog
    parts: list[_Part] = field(default_factory=list)
    domains: dict[str, str] = field(default_factory=dict)

    async def first(self) -> tuple[Plan, Mapping[str, list[str]]]:
        """The plan, and why each tool that is not in it was left out."""
        self.parts = await self._divided()
        self._share_out()
        return await self._rounds(
            [self.brief.design(part.names, part.budget, self._about(part)) for part in self.parts]
        )

    async def revised(self, confusions: Sequence[Confusion]) -> Plan:
        """The design again, aimed at the operations that an agent mistook for each other."""
        opening = "An agent made these mistakes with your tools. Set the operations apart."
        mistakes = (confused(confusions, part.names).splitlines() for part in self.parts)
        return (await self._rounds([(own and again(opening, own)) or "" for own in mistakes]))[0]

    async def _rounds(self, prompts: list[str]) -> tuple[Plan, Mapping[str, list[str]]]:
        places = asyncio.Semaphore(_AT_A_TIME)
        for number in range(1, ROUNDS + 1):
            asked = [(part, text) for part, text in zip(self.parts, prompts, strict=True) if text]
            if not any(await asyncio.gather(*(self._ask(*each, places) for each in asked))):
                break
            if number < ROUNDS:
                review = self.reviewer.review(self._tools)
                problems = (list(self._problems(part, review)) for part in self.parts)
                prompts = [again("Our checks found:", own) if own else "" for own in problems]
        most = max(self.budget.tokens, rent(self.tidy.specs))
        plan, review = self.reviewer.settled(self._tools, most)
        return in_order(plan).replace(team=plan.team or self._team()), review.problems

    async def _ask(self, part: _Part, prompt: str, places: asyncio.Semaphore) -> bool:
        """Whether it changed anything. A failed correction leaves the design as it was."""
        try:
            async with places:
                design = await extract(self.model, prompt, Design, conversation=part.conversation)
        except ModelError as error:
            if not part.tools:
                raise
            _log.warning("The design was not corrected further. %s", error)
            return False
        if not part.domain:
            self.domains |= design.domains
        before = part.tools
        part.take(design.tools)
        return part.tools != before

    @property
    def _tools(self) -> list[DesignedTool]:
        return [tool for part in self.parts for tool in part.tools]

    def _problems(self, part: _Part, review: Review) -> Iterator[str]:
        for tool in part.tools:
            yield from (f"{tool.name}: {each}" for each in review.problems.get(tool.name, ()))
        placed = {name for tool in part.tools for name in tool.names}
        if missing := [name for name in part.names if name not in placed]:
            yield f"These operations are in no tool: {', '.join(missing)}."
        # A refused tool counts as if it were mended, so that the designer does not cut too much.
        curated, refused = review.curated, [t for t in part.tools if t.name not in review.standing]
        waiting = {*missing, *(name for tool in refused for name in tool.names)}
        own = {curated.routes[name].tool for name in part.names if name not in waiting}
        sizes = {name: rent([curated[name].spec]) for name in sorted(own)}
        count, tokens = len(own) + len(refused), sum(sizes.values())
        if len(curated) > (self.budget.tools or inf) and count > (part.budget.tools or inf):
            yield f"There are {count} tools, and the budget is {part.budget.tools}."
        if rent(curated.specs) > self.budget.tokens and tokens > part.budget.tokens:
            largest = sorted(sizes, key=lambda name: -sizes[name])[:_LARGEST_NAMED]
            yield (
                f"The tools take {tokens:,} tokens, and the budget is {part.budget.tokens:,}. "
                "Merge more, share more parameters, or say less. The largest: "
                + listed([f"{name} ({sizes[name]})" for name in largest], _LARGEST_NAMED)
            )
        elif own and (refused or any(t.name in review.problems for t in part.tools)):
            yield f"Those that stand take {tokens:,} of the {part.budget.tokens:,} tokens."

    async def _divided(self) -> list[_Part]:
        """All at once if a reply can hold the design, and otherwise domain by domain."""
        tools = self.brief.tools
        if len(parts := list(_batches(tools, list(tools)))) == 1:
            return [_Part(parts[0])]
        homes: dict[str, str] = {}
        for start in range(0, len(tools), _MOST_TO_SORT):
            names = list(tools)[start : start + _MOST_TO_SORT]
            prompt = self.brief.divide(names, self.domains, _DOMAIN_SIZES)
            for domain in (await extract(self.model, prompt, Division)).domains:
                self.domains.setdefault(domain.name, domain.description)
                homes = dict.fromkeys(domain.operations, domain.name) | homes
        members: dict[str, list[str]] = {}
        for name in tools:
            members.setdefault(homes.get(name, ""), []).append(name)
        return [
            _Part(batch, domain)
            for domain, own in members.items()
            for batch in _batches(tools, own)
        ]

    def _share_out(self) -> None:
        """Each part's share of the budget, less what the tools outside the design take."""
        tools, others = self.brief.tools, self.brief.others
        count = self.budget.tools and self.budget.tools - len(others)
        tokens = self.budget.tokens - rent(self.tidy[name].spec for name in others)
        whole = rent(tool.spec for tool in tools.values())
        for part in self.parts:
            share = rent(tools[name].spec for name in part.names) / whole
            most = None if count is None else max(1, count * len(part.names) // len(tools))
            part.budget = Budget(most, max(0, int(tokens * share)))

    def _about(self, part: _Part) -> str:
        return f"{part.domain}: {self.domains[part.domain]}" if part.domain else ""

    def _team(self) -> TeamSettings | None:
        """A specialist for each domain. A gateway runs no agents."""
        members: dict[str, list[str]] = {}
        for part in self.parts:
            for tool in part.tools:
                if (domain := part.domain or tool.domain) in self.domains:
                    members.setdefault(domain, []).extend(n for n in tool.names if n in part.names)
        specialists = {
            portable(name): SpecialistSettings(description=self.domains[name], tools=own)
            for name, own in members.items()
            if own and name.strip()
        }
        if len(specialists) < 2 or self.reviewer.base.target == "mcp":
            return None
        return TeamSettings(specialists=specialists)


def _batches(tools: Mapping[str, Tool], names: Sequence[str]) -> Iterator[list[str]]:
    """The names in as few runs of about one size as a reply can design."""
    tokens = rent(tools[name].spec for name in names)
    count = max(-(-len(names) // _MOST_AT_ONCE), -(-tokens // _MOST_TOKENS_AT_ONCE))
    size = -(-len(names) // count)
    return (list(names[start : start + size]) for start in range(0, len(names), size))
