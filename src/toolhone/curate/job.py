"""The main job: load, propose, check, score and write."""

import os
import shlex
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from toolhone.audit.findings import listed
from toolhone.core import Catalog
from toolhone.core.errors import InputError, ToolhoneError
from toolhone.core.jsontext import Json
from toolhone.core.loops import run_blocking
from toolhone.curate.constraints import lost_constraints
from toolhone.curate.inherit import as_accepted, inherited, refuse_to_replace, under_kept_names
from toolhone.curate.offers import declined, offers_note, with_offers
from toolhone.curate.propose import Proposal, propose
from toolhone.curate.result import Curation
from toolhone.curate.settings import Limits, Settings
from toolhone.curate.task_check import TaskCheck
from toolhone.evals import read_cases, split_cases
from toolhone.evals.cases import MIN_TEST_CASES, Splits
from toolhone.evals.evaluation import Evaluation, evaluate_retrieval
from toolhone.files.text import read_text
from toolhone.mcp.config import instructions_of
from toolhone.plan import Absorb, Describe, Merge, Pin, Plan, apply_plan, check_lossless, read_plan
from toolhone.plan.drift import find_drift
from toolhone.plan.file import is_plan
from toolhone.plan.lock import Lock, instructions_key, read_lock, updated_lock
from toolhone.plan.lossless import Coverage
from toolhone.plan.model import Target
from toolhone.plan.output import PlanOutput
from toolhone.plan.policy import mistakes_in, with_named_edits_kept
from toolhone.search.finder import finder_of
from toolhone.sources import aload, load
from toolhone.sources.clients import given_files, target_of
from toolhone.sources.declaration import declare
from toolhone.sources.find import find_sources
from toolhone.sources.keeping import Gathered, gather, names_of, sources_of
from toolhone.sources.servers import Server
from toolhone.sources.source import each_source

PathLike = str | os.PathLike[str]


class Improved(NamedTuple):
    """What a model's trials make of a proposal. `report` is added to the JSON result."""

    plan: Plan
    evaluation: Evaluation | None
    report: Json


Improver = Callable[[Proposal, Catalog, Splits | None], Awaitable[Improved]]


def curate(
    *sources: Any,
    output: PathLike | None = None,
    cases: PathLike | None = None,
    max_tools: int | None = None,
    layout: str | None = None,
    namespace: Literal["prefix", "suffix"] = "prefix",
    limits: Limits | None = None,
    skip: Collection[str] = (),
    target: Target | None = None,
    precedents: int | None = None,
) -> Curation:
    """Do what `toolhone curate` does. Without `output`, nothing is written.

    `sources` are what `load` takes. Only files, modules and servers can go into a written plan.
    """
    settings = Settings(max_tools, layout, namespace, limits or Limits(), target, precedents)
    return run_blocking(acurate(sources, settings, output=output, cases=cases, skip=skip))


async def acurate(
    sources: Sequence[Any],
    settings: Settings,
    *,
    output: PathLike | None = None,
    cases: PathLike | None = None,
    skip: Collection[str] = (),
    improve: Improver | None = None,
    tasks: TaskCheck | None = None,
) -> Curation:
    """`improve` gets the proposal before it is checked, and scores it in place of the search."""
    file = None if output is None else PlanOutput(output, [cases])
    start = _start(sources, skip, file)
    earlier, gathered = with_named_edits_kept(start.plan), start.gathered
    settings = settings.aimed(_default_target(earlier, sources, gathered))
    # Whoever adds a server has not looked at what the others changed.
    holds = earlier.new_tools == "hold" and bool(gathered.added and gathered.known)
    async with _opened(sources, gathered) as loaded:
        if not len(loaded):
            raise InputError(
                "the sources have no tools", remedy="Check them with 'toolhone export'."
            )
        catalog = under_kept_names(earlier, loaded, gathered)
        instructions, held = instructions_of(catalog), list[str]()
        if holds and start.lock is not None:
            catalog, held = as_accepted(earlier, start.lock, catalog, names_of(gathered.known))
        splits = None if cases is None else split_cases(read_cases(Path(cases), catalog))
        refresh = not gathered.restated and earlier.path is not None and settings.max_tools is None
        curation = await _curated(catalog, earlier, settings, splits, refresh, improve, tasks)
    if file is None or curation.refused:
        return curation
    plan = curation.plan.replace(sources=gathered.entries)
    if earlier.path is None:
        plan = plan.replace(new_tools="hold")
    accepted = {*catalog.names, *(instructions_key(tool.source) for tool in catalog)}
    if holds:
        accepted -= set(map(instructions_key, names_of(gathered.known)))
    file.write(plan, updated_lock(start.lock, plan, catalog, instructions, accepted), start.text)
    if plan.layout.kind != "flat" or plan.layout.precedents:
        finder_of(curation.catalog).warm()  # so that the first request does not wait for vectors
    return replace(
        curation,
        proposal=replace(curation.proposal, plan=plan),
        variables=gathered.variables,
        warnings=[*gathered.warnings, *curation.warnings],
        notes=[
            *_source_notes(earlier, gathered, curation, held),
            *offers_note(plan, str(file.path)),
        ],
    )


def _source_notes(
    earlier: Plan, gathered: Gathered, curation: Curation, still_held: Sequence[str]
) -> Iterator[str]:
    if still_held:
        yield (
            f"Only the new sources are accepted, and not the changes in {listed(still_held)}. "
            f"To review those: toolhone check {shlex.quote(earlier.path or 'PLAN')}"
        )
    if gathered.away:
        yield f"Skipped, and left in the plan: {', '.join(sorted(gathered.away))}."
    known = names_of(gathered.known)
    here = {tool.spec.name for tool in curation.original if tool.source in known}
    held = [each.operation for each in curation.drift if each.operation in here]
    if held and earlier.new_tools == "hold":
        yield f"Accepted what was held: {listed(held)}. Review the lock's diff."
    yield from gathered.notes


@contextmanager
def plan_sources(
    sources: Sequence[Any], output: PathLike, skip: Collection[str]
) -> Iterator[Catalog]:
    """The tools that curating `sources` into `output` starts from, under the earlier plan."""
    plan, gathered, *_ = _start(sources, skip, PlanOutput(output))
    with load(*gathered.known, *gathered.new) as loaded:
        catalog = under_kept_names(plan, loaded, gathered)
        yield apply_plan(plan.replace(new_tools="serve"), catalog, quiet=True)


class _Start(NamedTuple):
    """The earlier plan, which is empty if there is none, and the sources of the new one."""

    plan: Plan
    gathered: Gathered
    lock: Lock | None = None
    text: str = ""
    """Of a plan that is written to another file, whose comments come along."""


def _start(sources: Sequence[Any], skip: Collection[str], file: PlanOutput | None) -> _Start:
    """A plan that is the only source is revised, not built upon."""
    other = _only_plan(sources, file)
    if other is None:
        if file is None:
            return _Start(Plan(), Gathered([], [], find_sources(sources, skip)))
        return _Start(
            file.plan, gather(file.plan, file.path, sources, skip, update=True), file.lock
        )
    plan = read_plan(other)
    gathered = Gathered([], sources_of(plan, skip))
    if file is not None:
        gathered.entries = declare(sources, file.path, skip).entries
        only_there = names_of(sources_of(file.plan)) - names_of(gathered.known)
        refuse_to_replace(file.plan, plan, only_there)
    return _Start(plan, gathered, read_lock(plan), read_text(other))


def _only_plan(sources: Sequence[Any], file: PlanOutput | None) -> Path | None:
    """The one source, if it is a plan and not the output."""
    if len(sources) != 1 or not isinstance(sources[0], str | os.PathLike):
        return None
    if file is not None and file.path.resolve() == Path(sources[0]).resolve():
        return None
    return next((path for path, value in given_files(sources) if is_plan(value)), None)


async def _curated(
    catalog: Catalog,
    earlier: Plan,
    settings: Settings,
    splits: Splits | None,
    refresh: bool,
    improve: Improver | None,
    tasks: TaskCheck | None,
) -> Curation:
    drift = find_drift(earlier, catalog)
    base = inherited(earlier, catalog, drift, refresh=refresh)
    for mistake in mistakes_in(base, apply_plan(base, catalog, quiet=True)):
        raise mistake
    dropped = [merge for merge in earlier.edits_of(Merge) if merge not in base.edits]
    known = tasks.joined(splits, catalog) if tasks else splits
    proposal = propose(catalog, base, settings, known, dropped, restore=refresh)
    evaluation = None
    report: Json = {}
    if improve is not None:
        plan, evaluation, report = await improve(proposal, catalog, known)
        proposal = replace(proposal, plan=plan)
    curated = apply_plan(proposal.plan, catalog)
    coverage = _proven(catalog, curated, proposal.plan)
    offered = with_offers(proposal.plan, catalog, curated, declined(earlier, drift))
    proposal = replace(proposal, plan=offered)
    warnings = _checked_constraints(catalog, curated, proposal.plan)
    if dropped and not refresh and settings.max_tools is None and evaluation is None:
        warnings.append(
            f"{len(dropped)} generated merges of the earlier plan are gone, since --max-tools was "
            "not given. Give it again to have them back."
        )
    if splits is not None and not splits.enough:
        warnings.append(
            f"Too few cases to split: {len(splits.test)} are held out, and a claim needs "
            f"{MIN_TEST_CASES} (about {4 * MIN_TEST_CASES} in all). Accuracy was not measured."
        )
    elif splits is not None and evaluation is None:
        evaluation = evaluate_retrieval(curated, splits.test)
    if tasks is not None:
        plan, judged = await tasks.judge(proposal.plan, catalog)
        proposal, report = replace(proposal, plan=plan), report | judged
    return Curation(
        catalog, curated, proposal, settings, coverage, evaluation, drift, (), warnings, report
    )


def _default_target(earlier: Plan, sources: Sequence[Any], gathered: Gathered) -> Target:
    if earlier.target or earlier.layout.kind == "top-k":
        return earlier.target or "agent"
    has_server = any(isinstance(source, Server) for source in each_source(gathered.known))
    return "mcp" if has_server else target_of(sources)


@asynccontextmanager
async def _opened(sources: Sequence[Any], gathered: Gathered) -> AsyncIterator[Catalog]:
    """The sources' catalog. One that the caller opened is left open."""
    if len(sources) == 1 and isinstance(sources[0], Catalog):
        if sources[0].failures:
            raise sources[0].failures[0]
        yield sources[0]
    else:
        async with await aload(*gathered.known, *gathered.new) as catalog:
            yield catalog


def _proven(original: Catalog, curated: Catalog, plan: Plan) -> Coverage:
    coverage = check_lossless(original, curated, plan)
    for name, problem in coverage.losses.items():
        raise InputError(
            f"the plan would lose the operation '{name}': {problem}. Nothing was written",
            path=plan.path,
            remedy=f"Change the edit that names it, or add 'keep_apart: {name}'.",
        )
    return coverage


def _checked_constraints(original: Catalog, curated: Catalog, plan: Plan) -> list[str]:
    """A person may drop a warning, and is told so. A generated edit never may."""
    deliberate = {
        name
        for edit in plan.edits
        if edit.by_person and isinstance(edit, Describe | Merge | Absorb | Pin)
        for name in edit.operations
    }
    warnings = []
    for name, rules in lost_constraints(original, curated).items():
        loss = f"{name} no longer shows: {'; '.join(rules):.300}"
        if name not in deliberate:
            raise ToolhoneError(
                f"{loss}. Nothing was written. Add 'keep_apart: {name}' to the plan."
            )
        warnings.append(f"After your edit, {loss}")
    return warnings
