"""What a trial may change in a plan, most promising first. None touches a person's edit."""

from collections.abc import AsyncIterator, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from toolhone.core import Catalog, Route, ToolSpec, rent
from toolhone.core.names import is_portable
from toolhone.core.secrets import redact
from toolhone.curate.propose import PRECEDENTS, with_boundaries, with_layout
from toolhone.curate.trials.bench import Bench
from toolhone.curate.trials.writer import ATTEMPTS, rewritten
from toolhone.models import Model
from toolhone.plan import Describe, Edit, Merge, Plan, Rename
from toolhone.plan.edits import MergeStyle
from toolhone.text.language import language_of
from toolhone.text.sentences import followed_by

_EXAMPLES_PER_TOOL = 2
_LONGEST_EXAMPLE = 120

Candidate = tuple[str, Plan]

_K_WITH_PRECEDENTS = 8
# With no more tools than top k shows, a deferred layout saves nothing.
_WAY_OUT = 2
_MOST_REWRITTEN = 20
_STYLES: tuple[MergeStyle, ...] = ("selector", "description")


def generated_merges(plan: Plan) -> list[Merge]:
    return [merge for merge in plan.edits_of(Merge) if not merge.by_person]


def without(plan: Plan, edits: Collection[Edit]) -> Plan:
    return plan.with_edits(edit for edit in plan.edits if edit.by_person or edit not in edits)


def with_merges(plan: Plan, merges: Sequence[Merge], style: MergeStyle | None = None) -> Plan:
    """Adds the merges, or words them anew if the plan has them."""
    members = {name for merge in merges for name in merge.operations}
    placing = [*plan.edits_of(Merge), *plan.edits_of(Rename)]
    plan = without(plan, [edit for edit in placing if members.intersection(edit.operations)])
    styled = (
        merge.model_copy(update={"style": style or merge.style}).stamped() for merge in merges
    )
    return _adding(plan, styled)


def with_descriptions(plan: Plan, curated: Catalog, texts: Mapping[str, str], reason: str) -> Plan:
    """New descriptions by operation."""
    earlier = {edit.describe: edit for edit in plan.edits_of(Describe)}
    written = []
    for name, text in texts.items():
        old, spec = earlier.get(name), curated.operations[name].spec
        if (old and old.by_person) or text == spec.description or redact(text) != text:
            continue
        old = old or Describe(describe=name)
        changes = {"description": text, "reason": f"{old.reason}; {reason}".lstrip("; ")}
        tokens = (old.tokens or 0) + _effect(spec, replace(spec, description=text))
        written.append(old.model_copy(update=changes).stamped(tokens))
    replaced = [earlier[edit.describe] for edit in written if edit.describe in earlier]
    return _adding(without(plan, replaced), written)


def with_names(plan: Plan, curated: Catalog, names: Mapping[str, str], reason: str) -> Plan:
    """New names by operation, for those that are shown as they are."""
    taken = {*curated.names, *curated.aliases, *curated.routes}
    written = []
    for name, new in names.items():
        spec = curated.operations[name].spec
        if curated.routes[name] == Route(name) and new not in taken and is_portable(new):
            taken.add(new)
            tokens = _effect(spec, replace(spec, name=new))
            written.append(Rename(rename=name, to=new, reason=reason).stamped(tokens))
    return _adding(plan, written)


def example_texts(curated: Catalog, operations: Iterable[str]) -> dict[str, str]:
    """The operations' descriptions, each followed by its shortest training requests."""
    texts = {}
    for name in operations:
        queries = sorted(curated.examples.get(name, ()), key=len)[:_EXAMPLES_PER_TOOL]
        description = curated.operations[name].spec.description
        language = language_of([description or name])
        quoted = [language.quote(query) for query in queries if len(query) <= _LONGEST_EXAMPLE]
        if quoted and quoted[0] not in description:
            sentence = language.sentences.for_requests.format(language.listed(quoted))
            texts[name] = followed_by(description, sentence)
    return texts


def namespaced_names(curated: Catalog, *, suffix: bool) -> dict[str, str]:
    """Every operation's name with its source, unless the name holds it already."""
    return {
        name: f"{tool.original_name}_{tool.source}" if suffix else f"{tool.source}_{name}"
        for name, tool in curated.operations.items()
        if tool.source and tool.source not in (tool.original_name if suffix else name)
    }


def _adding(plan: Plan, edits: Iterable[Edit]) -> Plan:
    """A person's edits stay last, where they have the last word."""
    return plan.with_edits(sorted([*plan.edits, *edits], key=lambda edit: edit.by_person))


def _effect(old: ToolSpec, new: ToolSpec) -> int:
    return rent([new]) - rent([old])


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


async def written(bench: Bench, writer: Model | None) -> AsyncIterator[Candidate]:
    if writer is None:
        return
    missed = dict(list((await _rivals(bench)).items())[:_MOST_REWRITTEN])
    if not bench.budget.affords(ATTEMPTS * len(missed) + len(bench.budget.dev)):
        bench.short_of_requests = True
        return
    wordings, by = await rewritten(writer, bench.curated, missed), f"by {writer.name}"
    texts = {name: each.description for name, each in wordings.items()}
    plan = with_descriptions(bench.plan, bench.curated, texts, f"rewritten {by}")
    yield "the writer's descriptions", plan
    new = {name: each.name for name, each in wordings.items()}
    yield "the writer's names", with_names(bench.plan, bench.curated, new, f"named {by}")


async def wording(bench: Bench) -> AsyncIterator[Candidate]:
    def described(texts: dict[str, str], reason: str) -> Plan:
        return with_descriptions(bench.plan, bench.curated, texts, reason)

    # A flat layout pays for every description on every turn, so there only the missed ones grow.
    flat = bench.plan.layout.kind == "flat"
    operations = await _rivals(bench) if flat else bench.curated.operations
    # Precedents show the same requests, and only where they bear on the one at hand.
    texts = {} if bench.plan.layout.precedents else example_texts(bench.curated, operations)
    yield "example requests", described(texts, "shows requests from the train split")

    confused = [
        (each.chosen, each.expected, f"a model chose it in place of {each.expected}")
        for each in await bench.confusions()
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


async def _rivals(bench: Bench) -> dict[str, list[str]]:
    """What was chosen in place of each operation that was missed, the most missed first."""
    rivals: dict[str, list[str]] = {}
    for expected, chosen, _ in await bench.confusions():
        rivals.setdefault(expected, []).append(chosen)
    return rivals
