"""What a trial may change in a plan. None touches a person's edit."""

from collections.abc import AsyncIterator, Sequence

from toolhone.curate.designer.rounds import ROUNDS
from toolhone.curate.propose import PRECEDENTS, Proposal, with_layout
from toolhone.curate.revise import generated_merges, is_designed, with_merges, with_names, without
from toolhone.curate.trials.bench import Bench, Candidate
from toolhone.evals.evaluation import TEAM
from toolhone.families.domains import Domains, operations_in
from toolhone.layouts import kind_of, kinds
from toolhone.plan.edits import Describe, Merge
from toolhone.plan.model import TeamSettings

Candidates = AsyncIterator[Candidate]

# With no more tools than top k shows, a deferred layout saves nothing.
_WAY_OUT = 2
_REDESIGNS = 2


async def precedents(bench: Bench, counts: Sequence[int]) -> Candidates:
    for count in counts if bench.curated.solved else ():
        # Other numbers are worth trying only once precedents have shown that they help.
        if count == PRECEDENTS or bench.plan.layout.precedents:
            yield Candidate(f"{count} precedents", with_layout(bench.plan, precedents=count))


async def layouts(bench: Bench, with_search: int | None, *, whole_tasks: bool) -> Candidates:
    """Each layout that the plan's target can run.

    A gateway can show precedents only with search results, so there they are tried together.
    """
    gateway = bench.plan.target == "mcp"
    runnable = (kind for kind in kinds() if not kind.scripted or (whole_tasks and not gateway))
    # Scripts are the likeliest to save model calls.
    for kind in sorted(runnable, key=lambda kind: not kind.scripted):
        k, changes = bench.plan.layout.k, {}
        if gateway and with_search is not None and not kind.shows_all:
            changes["precedents"] = with_search
        pays = kind.shows_all or kind.scripted or len(bench.curated) > k + _WAY_OUT
        if pays and not (gateway and kind.per_request):
            label = f"top {k}" if kind.per_request else f"{kind.name} layout"
            yield Candidate(label, with_layout(bench.plan, kind=kind.name, **changes))


async def top_k_sizes(bench: Bench) -> Candidates:
    start = bench.plan.layout.k
    for k in (start // 2 + 1, 2 * start):
        if kind_of(bench.curated).per_request and bench.plan.layout.k == start:
            yield Candidate(f"top {k}", with_layout(bench.plan, k=k))


async def wording(bench: Bench, proposal: Proposal) -> Candidates:
    """The designer's second thoughts, while they help; then the words that were there before."""
    if proposal.redesign is None or proposal.undesigned is None:
        tidied = [edit for edit in bench.plan.edits_of(Describe) if not is_designed(edit)]
        yield Candidate("the sources' descriptions", without(bench.plan, tidied))
        return
    for number in range(1, _REDESIGNS + 1):
        # A run on train, the designer's rounds, and a run on dev.
        if not bench.budget.affords(2 * bench.exam.requests(bench.curated) + ROUNDS):
            break
        if not (confusions := await bench.exam.confusions(bench.plan, bench.curated)):
            break
        plan = bench.plan.with_edits((await proposal.redesign(confusions)).edits)
        yield Candidate(f"redesign {number}", plan)
        if bench.plan is not plan:
            break
    yield Candidate("no design", bench.plan.with_edits(proposal.undesigned.edits))


async def team(bench: Bench) -> Candidates:
    """The plan's team, or one of the domains that the tools' names show."""
    plan, curated = bench.plan, bench.curated
    proposed = plan.team or TeamSettings.of(operations_in(curated, Domains(curated).divide()))
    if proposed and plan.target != "mcp":
        yield Candidate("a team", plan.replace(team=proposed), TEAM)


async def names(bench: Bench) -> Candidates:
    """Every operation's name with its source, unless the name holds it already."""
    plan, curated = bench.plan, bench.curated
    if len({tool.source for tool in bench.original}) < 2 or any(map(is_designed, plan.edits)):
        return
    for suffix, label in ((False, "the source as a prefix"), (True, "the source as a suffix")):
        new = {
            name: f"{tool.original_name}_{tool.source}" if suffix else f"{tool.source}_{name}"
            for name, tool in curated.operations.items()
            if tool.source and tool.source not in (tool.original_name if suffix else name)
        }
        yield Candidate(label, with_names(plan, curated, new, label))


async def merges_at_once(bench: Bench, suggestions: Sequence[Merge]) -> Candidates:
    yield Candidate("no merges", without(bench.plan, generated_merges(bench.plan)))
    yield Candidate("suggested merges", with_merges(bench.plan, suggestions))


async def merges(bench: Bench, suggestions: Sequence[Merge]) -> Candidates:
    """The values explained in the description, then each merge undone or made alone."""
    made = generated_merges(bench.plan)
    yield Candidate("values in the description", with_merges(bench.plan, made, "description"))
    for merge in generated_merges(bench.plan):
        yield Candidate(f"undo {merge.merge}", without(bench.plan, [merge]))
    for merge in sorted(suggestions, key=lambda merge: merge.tokens or 0):
        if all(merge.merge != other.merge for other in bench.plan.edits_of(Merge)):
            yield Candidate(f"merge into {merge.merge}", with_merges(bench.plan, [merge]))
