"""Climbs the ladder: from a catalog and what a person has already decided, to a plan."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from toolhone.core import Catalog, Tool, rent
from toolhone.core.secrets import redact
from toolhone.curate.absorbing import absorb_candidates
from toolhone.curate.budget import choose_families
from toolhone.curate.inheriting import placed_by
from toolhone.curate.merging import MergeWriter
from toolhone.curate.safe_rungs import slimming, suffixing, tidying, with_boundaries
from toolhone.curate.settings import Settings
from toolhone.evals import Case, Splits, examples_from, score_retrieval
from toolhone.families import Family, Kinship
from toolhone.plan import Absorb, Edit, KeepApart, Merge, Plan, apply_plan
from toolhone.plan.edits import KINDS

_MOST_EXAMPLES = 30
_LEAST_CONFUSIONS = 2


@dataclass(frozen=True)
class Proposal:
    """A plan, the merges that it leaves to a person or a model's eval, and what limited it."""

    plan: Plan
    suggestions: Sequence[Merge] = ()
    obstacles: Counter[str] = field(default_factory=Counter)
    """How often each limit stopped two related groups from joining."""


def propose(
    catalog: Catalog,
    plan: Plan,
    settings: Settings,
    splits: Splits | None = None,
    earlier_merges: Sequence[Merge] = (),
    *,
    restore: bool = False,
) -> Proposal:
    """Add edits to `plan`, whose own all stay. The test split is never read.

    A family of `earlier_merges` keeps its name, since users' allowlists hold it. With `restore`,
    what is left of each is merged again whatever the budget.
    """
    plan = _with(plan, slimming(plan, catalog))
    plan = _with(plan, tidying(plan, catalog))
    tidy = apply_plan(plan, catalog)
    tools = _free_tools(plan, catalog, tidy)
    kinship = Kinship(tools.values())
    pairs = kinship.confusable_pairs()
    judged = {name for edit in plan.edits_of(Absorb) for name in edit.operations}
    absorbs = absorb_candidates({n: t for n, t in tools.items() if n not in judged}, pairs)

    writer = MergeWriter(catalog, tools.values(), kinship.profiles, settings)
    surplus = len(tidy) - (settings.max_tools or len(tidy))
    apart = [edit.operations for edit in plan.edits_of(KeepApart)]
    again = [merge.operations for merge in earlier_merges] if restore else []
    choice = choose_families(kinship, writer, surplus, apart, again)
    taken = {*catalog.names, *tidy.names, *(edit.merge for edit in plan.edits_of(Merge))}
    merges = list(_written(writer, choice.merged, taken, earlier_merges))
    suggestions = list(_written(writer, choice.suggested, taken, ()))
    plan = _with(plan, [*absorbs, *merges])

    placed = placed_by(merges)
    alone = {name: tool for name, tool in tools.items() if name not in placed}
    if settings.namespace == "suffix":
        plan = _with(plan, suffixing(alone, taken))
        alone = {name: tool for name, tool in alone.items() if name not in placed_by(plan.edits)}
    # Boundary clauses are paid for with half of what slimming and tidying saved.
    allowance = (rent(catalog.specs) - rent(tidy.specs)) // 2
    plan = _bounded(plan, catalog, alone, pairs, allowance, splits)
    if splits is not None:
        plan = _with_examples(plan, splits)
    return Proposal(_in_order(plan), suggestions, choice.obstacles)


def _with(plan: Plan, edits: Sequence[Edit]) -> Plan:
    return plan.with_edits([*plan.edits, *edits])


def _in_order(plan: Plan) -> Plan:
    """Generated edits by rung, then a person's, which therefore have the last word."""
    generated = [edit for edit in plan.edits if not edit.by_person]
    generated.sort(key=lambda edit: KINDS.index(edit.kind))
    return plan.with_edits([*generated, *(edit for edit in plan.edits if edit.by_person)])


def _free_tools(plan: Plan, catalog: Catalog, tidy: Catalog) -> dict[str, Tool]:
    """The operations that curation may still place, with their specs as edited so far."""
    placed = placed_by(plan.edits) | set(plan.layout.pinned)
    return {
        name: tool.relabelled(**{key: getattr(tidy[name].spec, key) for key in _EDITABLE})
        for name, tool in zip(catalog.names, catalog, strict=True)
        if name in tidy.routes and name not in placed
    }


_EDITABLE = ("description", "input_schema", "hints")


def _written(
    writer: MergeWriter, families: Sequence[Family], taken: set[str], earlier: Sequence[Merge]
) -> Iterator[Merge]:
    """The largest family gets the first pick of names. Each name is added to `taken`."""
    homes = {name: merge for merge in earlier for name in merge.operations}
    for family in sorted(families, key=lambda family: -len(family.members)):
        name = ""
        for home in filter(None, map(homes.get, family.members)):
            common = len(set(home.operations).intersection(family.members))
            same = 3 * common >= 2 * max(len(family.members), len(home.members))
            if same and (home.merge not in taken or home.merge in family.members):
                name = home.merge
        edit = writer.write(family, taken, name).edit
        taken.add(edit.merge)
        yield edit


def _bounded(
    plan: Plan,
    catalog: Catalog,
    alone: Mapping[str, Tool],
    pairs: Sequence[tuple[str, str, float]],
    allowance: int,
    splits: Splits | None,
) -> Plan:
    """Boundary clauses for train confusions and look-alikes, unless they cost dev accuracy."""
    wanted = [
        (name, neighbour, f"reads much like {neighbour}")
        for one, other, _ in pairs
        for name, neighbour in ((one, other), (other, one))
    ]
    if splits is None or not splits.dev or allowance <= 0:
        return with_boundaries(plan, alone, wanted, allowance)
    plain = apply_plan(plan, catalog)
    mistaken = [
        (chosen, expected, f"chosen in place of {expected} in {times} training cases")
        for expected, chosen, times in score_retrieval(
            plain, splits.train, examples=False
        ).confusions
        if times >= _LEAST_CONFUSIONS
    ]
    bounded = with_boundaries(plan, alone, [*mistaken, *wanted], allowance)

    def right(curated: Catalog) -> int:
        return score_retrieval(curated, splits.dev, examples=False).right

    return bounded if right(apply_plan(bounded, catalog)) >= right(plain) else plan


def _with_examples(plan: Plan, splits: Splits) -> Plan:
    """The train split's requests, after those that a person wrote into the plan."""
    learnt = set(plan.learnt_from)
    examples = {
        name: [query for query in queries if Case(query).key not in learnt]
        for name, queries in plan.examples.items()
    }
    for name, queries in examples_from(splits.train).items():
        safe = [query for query in queries if redact(query) == query][:_MOST_EXAMPLES]
        examples[name] = list(dict.fromkeys([*examples.get(name, []), *safe]))
    return plan.replace(
        examples={name: queries for name, queries in examples.items() if queries},
        learnt_from=sorted({case.key for case in (*splits.train, *splits.dev)}),
    )
