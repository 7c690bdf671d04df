"""What to try, most promising first. Each candidate builds on the best plan at that moment."""

from collections.abc import AsyncIterator, Iterator, Sequence
from typing import get_args

from toolhone.curate.trials import changes
from toolhone.curate.trials.bench import Bench
from toolhone.curate.trials.writer import ATTEMPTS, rewritten
from toolhone.models import Model
from toolhone.plan import Describe, Merge, Plan
from toolhone.plan.edits import MergeStyle

Candidate = tuple[str, Plan]

_OTHER_SIZES = (3, 10)
# With no more tools than top k shows, a deferred layout saves nothing.
_WAY_OUT = 2
_MOST_REWRITTEN = 20


async def layouts(bench: Bench) -> AsyncIterator[Candidate]:
    if len(bench.curated) > bench.plan.layout.k + _WAY_OUT:
        yield f"top {bench.plan.layout.k}", changes.with_layout(bench.plan, "top-k")
    async for candidate in top_k_sizes(bench):
        yield candidate


async def top_k_sizes(bench: Bench) -> AsyncIterator[Candidate]:
    start = bench.plan.layout.k
    for k in _OTHER_SIZES:
        if bench.plan.layout.kind == "top-k" and bench.plan.layout.k == start:
            yield f"top {k}", changes.with_layout(bench.plan, "top-k", k)


async def other_layouts(bench: Bench) -> AsyncIterator[Candidate]:
    if len(bench.curated) > bench.plan.layout.k + _WAY_OUT:
        yield "search layout", changes.with_layout(bench.plan, "search")
    yield "flat layout", changes.with_layout(bench.plan, "flat")


async def wording(bench: Bench, writer: Model | None) -> AsyncIterator[Candidate]:
    def described(texts: dict[str, str], reason: str) -> Plan:
        return changes.with_descriptions(bench.plan, bench.curated, texts, reason)

    # A flat layout pays for every description on every turn, so there only the missed ones grow.
    flat = bench.plan.layout.kind == "flat"
    operations = await _rivals(bench) if flat else bench.curated.operations
    texts = changes.example_texts(bench.curated, operations)
    yield "example requests", described(texts, "shows requests from the train split")

    confused = [(each.expected, each.chosen) for each in await bench.confusions()]
    texts = changes.boundary_texts(bench.curated, confused)
    yield "boundary clauses", described(texts, "points to the tool it was chosen in place of")

    missed = dict(list((await _rivals(bench)).items())[:_MOST_REWRITTEN])
    if writer and bench.budget.affords(ATTEMPTS * len(missed) + len(bench.budget.dev)):
        written, reason = await rewritten(writer, bench.curated, missed), f"by {writer.name}"
        texts = {name: each.description for name, each in written.items()}
        yield "the writer's descriptions", described(texts, f"rewritten {reason}")
        new = {name: each.name for name, each in written.items()}
        yield (
            "the writer's names",
            changes.with_names(bench.plan, bench.curated, new, f"named {reason}"),
        )
    elif writer:
        bench.short_of_requests = True
    yield "the sources' descriptions", changes.without(bench.plan, bench.plan.edits_of(Describe))


async def names(bench: Bench) -> AsyncIterator[Candidate]:
    if len({tool.source for tool in bench.original}) > 1:
        plan, curated = bench.plan, bench.curated
        for place in ("prefix", "suffix"):
            new = changes.namespaced_names(curated, suffix=place == "suffix")
            label = f"the source as a {place}"
            yield label, changes.with_names(plan, curated, new, label)


async def merges(bench: Bench, suggestions: Sequence[Merge]) -> AsyncIterator[Candidate]:
    """The plan's merges undone or reworded, then the suggested ones; all at once, then singly."""
    made = changes.generated_merges(bench.plan)
    yield "no merges", changes.without(bench.plan, made)
    for label, group in (("merges", made), ("suggested merges", suggestions)):
        for candidate in _styled(bench, label, group):
            yield candidate
    for merge in changes.generated_merges(bench.plan):
        yield f"undo {merge.merge}", changes.without(bench.plan, [merge])
    for merge in sorted([*made, *suggestions], key=lambda merge: merge.tokens or 0):
        if all(merge.merge != other.merge for other in bench.plan.edits_of(Merge)):
            yield f"merge into {merge.merge}", changes.with_merges(bench.plan, [merge])


def _styled(bench: Bench, label: str, group: Sequence[Merge]) -> Iterator[Candidate]:
    for style in get_args(MergeStyle) if group else ():
        yield f"{label}, {style} style", changes.with_merges(bench.plan, group, style)


async def _rivals(bench: Bench) -> dict[str, list[str]]:
    """What was chosen in place of each operation that was missed, the most missed first."""
    rivals: dict[str, list[str]] = {}
    for expected, chosen, _ in await bench.confusions():
        rivals.setdefault(expected, []).append(chosen)
    return rivals
