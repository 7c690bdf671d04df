"""What a trial may change in a plan, most promising first. None touches a person's edit."""

from collections.abc import AsyncIterator, Iterable, Iterator, Sequence

from toolhone.core import Catalog
from toolhone.curate.merge import MergeWriter
from toolhone.curate.propose import PRECEDENTS, with_boundaries, with_layout
from toolhone.curate.revise import (
    generated_merges,
    with_descriptions,
    with_merges,
    with_names,
    without,
)
from toolhone.curate.trials.bench import Bench
from toolhone.curate.writer import ATTEMPTS, Writer
from toolhone.models import Model
from toolhone.plan import Describe, Merge, Plan
from toolhone.plan.edits import MergeStyle
from toolhone.text.language import language_of
from toolhone.text.sentences import followed_by

_EXAMPLES_PER_TOOL = 2
_LONGEST_EXAMPLE = 120

Candidate = tuple[str, Plan]

_K_WITH_PRECEDENTS = 8
# With no more tools than top k shows, a deferred layout saves nothing.
_WAY_OUT = 2
_STYLES: tuple[MergeStyle, ...] = ("selector", "description")


def with_examples(curated: Catalog, operations: Iterable[str]) -> Iterator[Describe]:
    """The operations' descriptions, each followed by its shortest training requests."""
    for name in operations:
        queries = sorted(curated.examples.get(name, ()), key=len)[:_EXAMPLES_PER_TOOL]
        description = curated.operations[name].spec.description
        language = language_of([description or name])
        quoted = [language.quote(query) for query in queries if len(query) <= _LONGEST_EXAMPLE]
        if quoted and quoted[0] not in description:
            sentence = language.sentences.for_requests.format(language.listed(quoted))
            yield Describe(
                describe=name,
                description=followed_by(description, sentence),
                reason="shows requests from the train split",
            )


def namespaced_names(curated: Catalog, *, suffix: bool) -> dict[str, str]:
    """Every operation's name with its source, unless the name holds it already."""
    return {
        name: f"{tool.original_name}_{tool.source}" if suffix else f"{tool.source}_{name}"
        for name, tool in curated.operations.items()
        if tool.source and tool.source not in (tool.original_name if suffix else name)
    }


async def precedents(bench: Bench, counts: Sequence[int]) -> AsyncIterator[Candidate]:
    for count in counts if bench.curated.solved else ():
        # Other numbers are worth trying only once precedents have shown that they help.
        if count == PRECEDENTS or bench.plan.layout.precedents:
            yield f"{count} precedents", with_layout(bench.plan, precedents=count)


async def deferred(bench: Bench, precedents: int | None) -> AsyncIterator[Candidate]:
    """The layout that is likeliest to pay where the plan runs.

    A gateway can show precedents only with search results, so there they are tried together.
    """
    layout = bench.plan.layout
    if bench.plan.target == "mcp":
        if len(bench.curated) > layout.k + _WAY_OUT:
            count = layout.precedents if precedents is None else precedents
            yield "search layout", with_layout(bench.plan, kind="search", precedents=count)
        return
    # The precedents' tools take some of the places.
    k = _K_WITH_PRECEDENTS if layout.precedents and layout.kind != "top-k" else layout.k
    if len(bench.curated) > k + _WAY_OUT:
        yield f"top {k}", with_layout(bench.plan, kind="top-k", k=k)


async def top_k_sizes(bench: Bench) -> AsyncIterator[Candidate]:
    start = bench.plan.layout.k
    for k in (start // 2 + 1, 2 * start):
        if bench.curated.layout.kind == "top-k" and bench.plan.layout.k == start:
            yield f"top {k}", with_layout(bench.plan, k=k)


async def other_layouts(bench: Bench) -> AsyncIterator[Candidate]:
    if len(bench.curated) > bench.plan.layout.k + _WAY_OUT:
        yield "search layout", with_layout(bench.plan, kind="search")
    yield "flat layout", with_layout(bench.plan, kind="flat")


async def written(
    bench: Bench, model: Model | None, merger: MergeWriter | None
) -> AsyncIterator[Candidate]:
    if model is None or merger is None:
        return
    writer = Writer(model, merger, bench.original, await bench.confusions())
    merged, single = writer.tools_to_word(bench.plan)
    if not bench.budget.affords(ATTEMPTS * (len(merged) + len(single)) + len(bench.budget.dev)):
        bench.short_of_requests = True
        return
    plan, names = await writer.worded(bench.plan)
    yield "the writer's descriptions", plan
    reason = f"named by {model.name}"
    yield "the writer's names", with_names(bench.plan, bench.curated, names, reason)


async def wording(bench: Bench) -> AsyncIterator[Candidate]:
    # A flat layout pays for every description on every turn, so there only the missed ones grow.
    flat = bench.plan.layout.kind == "flat"
    confusions = await bench.confusions()
    operations = (
        dict.fromkeys(each.expected for each in confusions) if flat else bench.curated.operations
    )
    # Precedents show the same requests, and only where they bear on the one at hand.
    if not bench.plan.layout.precedents:
        changes = with_examples(bench.curated, operations)
        yield "example requests", with_descriptions(bench.plan, bench.curated, changes)

    confused = [
        (each.chosen, each.expected, f"a model chose it in place of {each.expected}")
        for each in confusions
    ]
    yield "boundary clauses", with_boundaries(bench.plan, bench.curated.operations, confused)

    yield "the sources' descriptions", without(bench.plan, bench.plan.edits_of(Describe))


async def names(bench: Bench) -> AsyncIterator[Candidate]:
    if len({tool.source for tool in bench.original}) > 1:
        plan, curated = bench.plan, bench.curated
        for place in ("prefix", "suffix"):
            new = namespaced_names(curated, suffix=place == "suffix")
            label = f"the source as a {place}"
            yield label, with_names(plan, curated, new, label)


async def merges_at_once(bench: Bench, suggestions: Sequence[Merge]) -> AsyncIterator[Candidate]:
    yield "no merges", without(bench.plan, generated_merges(bench.plan))
    yield "suggested merges", with_merges(bench.plan, suggestions)


async def merges(bench: Bench, suggestions: Sequence[Merge]) -> AsyncIterator[Candidate]:
    """The merges in each style, then undone or made one by one."""
    made = [merge for merge in generated_merges(bench.plan) if merge not in suggestions]
    for label, group in (("merges", made), ("suggested merges", suggestions)):
        for candidate in _styled(bench, label, group):
            yield candidate
    for merge in generated_merges(bench.plan):
        yield f"undo {merge.merge}", without(bench.plan, [merge])
    for merge in sorted([*made, *suggestions], key=lambda merge: merge.tokens or 0):
        if all(merge.merge != other.merge for other in bench.plan.edits_of(Merge)):
            yield f"merge into {merge.merge}", with_merges(bench.plan, [merge])


def _styled(bench: Bench, label: str, group: Sequence[Merge]) -> Iterator[Candidate]:
    for style in _STYLES if group else ():
        yield f"{label}, {style} style", with_merges(bench.plan, group, style)
