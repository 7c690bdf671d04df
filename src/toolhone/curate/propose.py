"""Climbs the ladder: from a catalog and what a person has already decided, to a plan."""

from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from toolhone.core import Catalog, Tool, rent
from toolhone.core.jsontext import Json
from toolhone.core.names import unique_names
from toolhone.core.secrets import redact
from toolhone.core.spec import declaration
from toolhone.curate.absorb import absorb_candidates
from toolhone.curate.merge import PlainMerges
from toolhone.curate.revise import is_designed
from toolhone.curate.settings import Settings
from toolhone.curate.tidying import tidied
from toolhone.evals import Case, examples_from
from toolhone.evals.cases import FROM_A_TASK, Splits, precedents_from
from toolhone.evals.evaluation import Evaluation
from toolhone.evals.scores import Confusion
from toolhone.families.kinship import Kinship
from toolhone.plan import Hide, Plan, Slim, apply_plan
from toolhone.plan.edits import KINDS, Absorb, Describe, Edit, KeepApart, Merge, Rename
from toolhone.plan.model import SolvedCall, SolvedRequest
from toolhone.plan.operations import edited
from toolhone.schema import slim
from toolhone.search.finder import finder_of
from toolhone.search.multilingual_model import MULTILINGUAL_MODEL
from toolhone.usage.masking import masked

MOST_EXAMPLES = 30
_MOST_PRECEDENTS = 300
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
        if name not in described and may_copy(tool) and (edit := tidied(tool.spec))
    ]
    after = edited(plan.with_edits(proposed), tools.values(), ())
    effects = [rent([after[e.describe].spec]) - rent([tools[e.describe].spec]) for e in proposed]
    # A token or two is not worth a second copy of the text in the plan.
    return [
        edit.stamped(tokens)
        for edit, tokens in zip(proposed, effects, strict=True)
        if tokens < -2 or (tokens <= 0 and edit.parameters and edit.description)
    ]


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


def may_copy(tool: Tool) -> bool:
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
    undesigned: Plan | None = None
    """The plan as the rules left it, if a designer has changed it."""
    redesign: Callable[[Sequence[Confusion]], Awaitable[Plan]] | None = None
    """Sends the designer back to what an agent confused."""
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
    tools = free_tools(plan, catalog, tidy)
    kinship = Kinship(tools.values())
    pairs = kinship.confusable_pairs()
    judged = {name for edit in plan.edits_of(Absorb) for name in edit.operations}
    absorbs = absorb_candidates({n: t for n, t in tools.items() if n not in judged}, pairs)

    apart = [edit.operations for edit in plan.edits_of(KeepApart)]
    taken = {*catalog.names, *tidy.names, *(edit.merge for edit in plan.edits_of(Merge))}
    namespaced = len({tool.source for tool in catalog}) > 1
    plain = PlainMerges(tools, settings, taken, namespaced, apart, earlier_merges)
    # A designed description was written for a tool that stands alone.
    worded = {
        name for edit in plan.edits_of(Describe) if is_designed(edit) for name in edit.operations
    }
    found = plain.among([each for each in kinship.profiles if each.name not in worded])
    again = {name for merge in earlier_merges if restore for name in merge.operations}
    merges, suggestions = _within_budget(
        found, len(tidy) - (settings.max_tools or len(tidy)), again
    )
    plan = _with(plan, [*absorbs, *merges])
    if settings.namespace == "suffix":
        placed = placed_by(merges)
        plan = _with(plan, suffixing({n: t for n, t in tools.items() if n not in placed}, taken))

    solved = plan.examples or any(each.calls for each in plan.precedents)
    assumed = bool(undecided and splits and solved and not plan.layout.precedents)
    if assumed:
        plan = with_layout(plan, precedents=PRECEDENTS)
    # English is the default, and is left unsaid so that cases in another language can change it.
    if finder_of(tidy).model == MULTILINGUAL_MODEL:
        plan = with_layout(plan, embedder=plan.layout.embedder or MULTILINGUAL_MODEL)
    return Proposal(in_order(plan), suggestions, plain.obstacles, assumed)


def with_layout(plan: Plan, **changes: object) -> Plan:
    return plan.replace(layout=plan.layout.model_copy(update=changes))


def _as_asked(plan: Plan, settings: Settings) -> Plan:
    asked = {"kind": settings.layout, "precedents": settings.precedents}
    plan = with_layout(plan, **{key: value for key, value in asked.items() if value is not None})
    return plan.replace(target=settings.target or plan.target)


def _with(plan: Plan, edits: Sequence[Edit]) -> Plan:
    return plan.with_edits([*plan.edits, *edits])


def in_order(plan: Plan) -> Plan:
    """Generated edits by rung, then a person's, which therefore have the last word."""
    generated = [edit for edit in plan.edits if not edit.by_person]
    generated.sort(key=lambda edit: KINDS.index(edit.kind))
    return plan.with_edits([*generated, *(edit for edit in plan.edits if edit.by_person)])


def free_tools(plan: Plan, catalog: Catalog, tidy: Catalog) -> dict[str, Tool]:
    """The operations that curation may still place, with their specs as edited so far."""
    placed = placed_by(plan.edits) | set(plan.layout.pinned)
    return {
        name: tool.relabelled(**{key: getattr(tidy[name].spec, key) for key in _EDITABLE})
        for name, tool in zip(catalog.names, catalog, strict=True)
        if name in tidy.routes and name not in placed and not tool.base.traits
    }


_EDITABLE = ("description", "input_schema", "hints")


def _within_budget(
    found: Sequence[Merge], surplus: int, again: Collection[str]
) -> tuple[list[Merge], list[Merge]]:
    """The merges to make until there are `surplus` fewer tools, and those only to suggest."""
    made, suggested = [], []
    for merge in found:
        if surplus > 0 or any(name in again for name in merge.operations):
            made.append(merge)
            surplus -= len(merge.members) - 1
        else:
            suggested.append(merge)
    return made, suggested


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
    """A task's arguments are one user's data. A case's are its author's choice of an example."""
    own = case.arguments if case.labels == FROM_A_TASK else ()
    calls = [(call.operation, dict(call.accepted)) for call in own]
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
