"""Climbs the ladder: from a catalog and what a person has already decided, to a plan."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import inf

from toolhone.core import Catalog, Tool, rent
from toolhone.core.jsontext import Json
from toolhone.core.names import unique_names
from toolhone.core.secrets import redact
from toolhone.core.spec import declaration
from toolhone.curate.absorb import DEPRECATED, absorb_candidates
from toolhone.curate.merge import MergeWriter, choose_families
from toolhone.curate.settings import Settings
from toolhone.curate.tidying import tidied
from toolhone.evals import Case, examples_from, score_retrieval
from toolhone.evals.cases import Splits, precedents_from
from toolhone.evals.evaluation import Evaluation
from toolhone.families.family import Family
from toolhone.families.grouping import Kinship
from toolhone.plan import Absorb, Describe, Hide, KeepApart, Merge, Plan, Rename, Slim, apply_plan
from toolhone.plan.edits import KINDS, Edit
from toolhone.plan.mentions import pointing_to
from toolhone.plan.model import SolvedCall, SolvedRequest
from toolhone.plan.operations import edited
from toolhone.schema import slim
from toolhone.search.finder import finder_of
from toolhone.search.multilingual_model import MULTILINGUAL_MODEL
from toolhone.usage.masking import masked

MOST_EXAMPLES = 30
_MOST_PRECEDENTS = 300
_LEAST_CONFUSIONS = 2
_FEW_CLAUSES = 200
PRECEDENTS = 5


def slimming(plan: Plan, catalog: Catalog) -> list[Edit]:
    slimmed = (replace(spec, input_schema=slim(spec.input_schema)) for spec in catalog.specs)
    tokens = rent(slimmed) - rent(catalog.specs)
    if tokens >= 0 or plan.edits_of(Slim):
        return []
    reason = "drops what validates nothing: $schema, generated titles, unused definitions"
    return [Slim(slim="all", reason=reason).stamped(tokens)]


def tidying(plan: Plan, catalog: Catalog) -> list[Edit]:
    described = {edit.describe for edit in plan.edits_of(Describe)}
    tools = edited(plan, catalog, ())
    proposed = [
        edit
        for name, tool in tools.items()
        if name not in described and _may_copy(tool) and (edit := tidied(tool.spec))
    ]
    after = edited(plan.with_edits(proposed), tools.values(), ())
    effects = [rent([after[e.describe].spec]) - rent([tools[e.describe].spec]) for e in proposed]
    # A token or two is not worth a second copy of the text in the plan.
    return [
        edit.stamped(tokens)
        for edit, tokens in zip(proposed, effects, strict=True)
        if tokens < -2 or (tokens <= 0 and edit.parameters and edit.description)
    ]


def with_boundaries(
    plan: Plan,
    tools: Mapping[str, Tool],
    pairs: Iterable[tuple[str, str, str]],
    allowance: float = inf,
) -> Plan:
    """Point each (tool, neighbour, reason) to its neighbour, while `allowance` tokens last."""
    describes = {edit.describe: edit for edit in plan.edits_of(Describe)}
    done = {name for name, edit in describes.items() if edit.by_person or edit.neighbour}
    done |= {name for merge in plan.edits_of(Merge) for name in merge.operations}
    written: dict[str, Describe] = {}
    for name, neighbour, reason in pairs:
        if name in done or name not in tools or neighbour not in tools:
            continue
        spec, theirs = tools[name].spec, tools[neighbour].spec.description
        text = pointing_to(spec.description, neighbour, theirs)
        tokens = rent([replace(spec, description=text)]) - rent([spec])
        if 0 < tokens <= allowance and not DEPRECATED.search(theirs):
            allowance -= tokens
            done.add(name)
            old = describes.get(name) or Describe(describe=name)
            changes = {"neighbour": neighbour, "reason": f"{old.reason}; {reason}".lstrip("; ")}
            written[name] = old.model_copy(update=changes).stamped((old.tokens or 0) + tokens)
    rest = [e for e in plan.edits if not (isinstance(e, Describe) and e.describe in written)]
    return plan.with_edits([*rest, *written.values()])


def suffixing(tools: Mapping[str, Tool], taken: Collection[str]) -> list[Edit]:
    """Moves the source from the front of each name that clashed to its end."""
    clashed = [t for t in tools.values() if t.spec.name == f"{t.source}_{t.original_name}"]
    given = [(tool.source, tool.original_name) for tool in clashed]
    names = unique_names(given, {*taken, *(name for _, name in given)}, suffix=True)
    return [
        Rename(rename=tool.spec.name, to=name, reason="several sources use its name").stamped(
            rent([replace(tool.spec, name=name)]) - rent([tool.spec])
        )
        for tool, name in zip(clashed, names, strict=True)
    ]


def _may_copy(tool: Tool) -> bool:
    """A server may echo a secret in a description, and that must stay out of the plan."""
    text = declaration(tool.spec)
    return redact(text) == text


@dataclass(frozen=True)
class Proposal:
    """A plan, the merges that it leaves to a person or a model's eval, and what limited it."""

    plan: Plan
    suggestions: Sequence[Merge] = ()
    obstacles: Counter[str] = field(default_factory=Counter)
    """How often each limit stopped two related groups from joining."""
    assumes_precedents: bool = False
    """Nobody asked for the plan's precedents, so a model's trials must show that they help."""
    merger: MergeWriter | None = None
    """Writes the merge for any other group that a writer model proposes."""
    evaluation: Evaluation | None = None
    """Before and after on the held-out cases."""
    warnings: Sequence[str] = ()
    report: Json = field(default_factory=dict)
    """What the steps add to the JSON result."""

    def warning(self, *warnings: str) -> "Proposal":
        return replace(self, warnings=[*self.warnings, *warnings])

    def telling(self, **keys: object) -> "Proposal":
        return replace(self, report=self.report | keys)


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
    # A plan that has learnt from cases for a target has had its number of precedents decided.
    undecided = settings.precedents is None and not (plan.target and plan.learnt_from)
    plan = _as_asked(plan, settings)
    plan = _with(plan, slimming(plan, catalog))
    plan = _with(plan, tidying(plan, catalog))
    if splits is not None:
        plan = with_solved(plan, catalog, splits)
    tidy = apply_plan(plan, catalog)
    tools = _free_tools(plan, catalog, tidy)
    kinship = Kinship(tools.values())
    pairs = kinship.confusable_pairs()
    judged = {name for edit in plan.edits_of(Absorb) for name in edit.operations}
    absorbs = absorb_candidates({n: t for n, t in tools.items() if n not in judged}, pairs)

    writer = MergeWriter(catalog, tools, kinship, settings, plan.examples)
    surplus = len(tidy) - (settings.max_tools or len(tidy))
    apart = [edit.operations for edit in plan.edits_of(KeepApart)]
    again = [merge.operations for merge in earlier_merges] if restore else []
    choice = choose_families(writer, surplus, apart, again)
    taken = {*catalog.names, *tidy.names, *(edit.merge for edit in plan.edits_of(Merge))}
    merges = list(_written(writer, choice.merged, taken, earlier_merges))
    suggestions = list(_written(writer, choice.suggested, taken, ()))
    plan = _with(plan, [*absorbs, *merges])

    if settings.namespace == "suffix":
        placed = placed_by(merges)
        plan = _with(plan, suffixing({n: t for n, t in tools.items() if n not in placed}, taken))
    # Boundary clauses are paid for with what the other rungs saved, and leave half of a large sum.
    saved = rent(catalog.specs) - rent(tidy.specs) - sum(merge.tokens or 0 for merge in merges)
    allowance = min(saved, max(saved // 2, _FEW_CLAUSES))
    mistaken = _mistaken(tidy, splits.train if splits and allowance > 0 else ())
    plan = with_boundaries(
        plan, tools, [*mistaken, *_look_alikes(pairs, merges, kinship)], allowance
    )
    solved = plan.examples or any(each.calls for each in plan.precedents)
    assumed = bool(undecided and splits and solved and not plan.layout.precedents)
    if assumed:
        plan = with_layout(plan, precedents=PRECEDENTS)
    # English is the default, and is left unsaid so that cases in another language can change it.
    if finder_of(apply_plan(plan, catalog)).model == MULTILINGUAL_MODEL:
        plan = with_layout(plan, embedder=plan.layout.embedder or MULTILINGUAL_MODEL)
    return Proposal(_in_order(plan), suggestions, choice.obstacles, assumed, writer)


def with_layout(plan: Plan, **changes: object) -> Plan:
    return plan.replace(layout=plan.layout.model_copy(update=changes))


def _as_asked(plan: Plan, settings: Settings) -> Plan:
    asked = {"kind": settings.layout, "precedents": settings.precedents}
    plan = with_layout(plan, **{key: value for key, value in asked.items() if value is not None})
    return plan.replace(target=settings.target or plan.target)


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
        if name in tidy.routes and name not in placed and not tool.base.traits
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


def _look_alikes(
    pairs: Sequence[tuple[str, str, float]], merges: Sequence[Merge], kinship: Kinship
) -> list[tuple[str, str, str]]:
    """Both ways round: tools that read alike, then each merged tool and its neighbour."""
    alike = [(one, other) for one, other, _ in pairs]
    alike += [
        (merge.neighbour, merge.operations[0])
        for merge in merges
        if merge.neighbour and kinship.share_a_subject([merge.neighbour, *merge.operations])
    ]
    return [(a, b, f"reads much like {b}") for pair in alike for a, b in (pair, pair[::-1])]


def _mistaken(tidy: Catalog, train: Sequence[Case]) -> list[tuple[str, str, str]]:
    """The operations whose own words draw the train requests of another."""
    confusions = score_retrieval(tidy, train, examples=False).confusions if train else []
    return [
        (chosen, expected, f"chosen in place of {expected} in {times} training cases")
        for expected, chosen, times in confusions
        if times >= _LEAST_CONFUSIONS
    ]


def with_solved(plan: Plan, catalog: Catalog, splits: Splits) -> Plan:
    """The plan with the train requests in place of those it learnt before. A person's stay."""
    learnt = set(plan.learnt_from)
    train = [_without_personal_values(case, catalog) for case in splits.train]
    examples = {
        name: [query for query in queries if Case(query).key not in learnt]
        for name, queries in plan.examples.items()
    }
    for name, queries in examples_from(train).items():
        examples[name] = list(dict.fromkeys([*examples.get(name, []), *queries[:MOST_EXAMPLES]]))
    own = [each for each in plan.precedents if _is_persons(each, learnt)]
    new = [
        SolvedRequest(request=each.request, calls=[SolvedCall(name=name) for name, _ in each.calls])
        for each in precedents_from(train)
        if all(each.request != kept.request for kept in own)
    ]
    return plan.replace(
        examples={name: queries for name, queries in examples.items() if queries},
        precedents=[*own, *new[:_MOST_PRECEDENTS]],
        learnt_from=sorted({case.key for case in (*train, *splits.train, *splits.dev)}),
    )


def _without_personal_values(case: Case, catalog: Catalog) -> Case:
    calls = [(call.operation, dict(call.accepted)) for call in case.arguments]
    return replace(case, query=masked(case.query, calls, catalog))


def _is_persons(precedent: SolvedRequest, learnt: Collection[str]) -> bool:
    """Curation writes no arguments, so a precedent that has some was written or accepted."""
    has_arguments = any(call.arguments for call in precedent.calls)
    return has_arguments or Case(precedent.request).key not in learnt


def placed_by(edits: Sequence[Edit]) -> set[str]:
    """The operations whose name or tool these edits settle, so that no new merge may take them."""
    placed: set[str] = set()
    for edit in edits:
        alone = isinstance(edit, KeepApart) and len(edit.operations) == 1
        if isinstance(edit, Merge | Rename | Hide) or alone:
            placed.update(edit.operations)
        elif isinstance(edit, Absorb) and edit.accepted:
            placed.add(edit.absorb)
    return placed
