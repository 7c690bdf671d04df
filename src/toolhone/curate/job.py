"""The main job: load, propose, check, score and write."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from toolhone.core import Catalog, Json, run_blocking
from toolhone.core.catalog import LayoutKind
from toolhone.core.errors import InputError, ToolhoneError
from toolhone.curate.constraints import lost_constraints
from toolhone.curate.propose import Proposal, inherited, propose
from toolhone.curate.result import Curation
from toolhone.curate.settings import Limits, Settings
from toolhone.evals import Evaluation, Splits, evaluate_retrieval, read_cases, split_cases
from toolhone.evals.cases import MIN_TEST_CASES
from toolhone.files import read_text, write_atomic
from toolhone.plan import (
    Absorb,
    Coverage,
    Describe,
    Merge,
    Pin,
    Plan,
    apply_plan,
    check_lossless,
    find_drift,
    read_plan,
    write_plan,
)
from toolhone.plan.drift import under_planned_names
from toolhone.plan.model import Target
from toolhone.search.finder import finder_of
from toolhone.sources import aload, declare
from toolhone.sources.find import find_sources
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
    layout: LayoutKind | None = None,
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
) -> Curation:
    """`improve` gets the proposal before it is checked, and scores it in place of the search."""
    path = None if output is None else Path(output)
    earlier = _plan_at(path)
    declared = declare(sources, path, skip) if path else None
    async with _opened(sources, skip) as loaded:
        source_plan = _source_plan(sources, loaded)
        if source_plan is not None:
            earlier, loaded = read_plan(source_plan), loaded.uncurated
        if not len(loaded):
            raise InputError(
                "the sources have no tools", remedy="Check them with 'toolhone export'."
            )
        settings = settings.aimed(_default_target(earlier, sources, skip))
        catalog = under_planned_names(earlier, loaded)
        splits = None if cases is None else split_cases(read_cases(Path(cases), catalog))
        refresh = source_plan is not None and settings.max_tools is None
        curation = await _curated(catalog, earlier, settings, splits, refresh, improve)
    if path is None or declared is None:
        return curation
    plan = curation.plan.replace(sources=list(declared.entries))
    if source_plan is not None and not path.exists():
        write_atomic(path, read_text(source_plan))  # its comments come along
    write_plan(plan, path)
    if plan.layout.kind != "flat" or plan.layout.precedents:
        finder_of(curation.catalog).warm()  # so that the first request does not wait for vectors
    proposal = replace(curation.proposal, plan=plan)
    return replace(curation, proposal=proposal, variables=list(declared.variables))


async def _curated(
    catalog: Catalog,
    earlier: Plan,
    settings: Settings,
    splits: Splits | None,
    refresh: bool,
    improve: Improver | None,
) -> Curation:
    drift = find_drift(earlier, catalog)
    base = inherited(earlier, catalog, drift, refresh=refresh)
    dropped = [merge for merge in earlier.edits_of(Merge) if merge not in base.edits]
    proposal = propose(catalog, base, settings, splits, dropped, restore=refresh)
    evaluation = None
    report: Json = {}
    if improve is not None:
        plan, evaluation, report = await improve(proposal, catalog, splits)
        proposal = replace(proposal, plan=plan)
    curated = apply_plan(proposal.plan, catalog)
    coverage = _proven(catalog, curated, proposal.plan)
    warnings = _checked_constraints(catalog, curated, proposal.plan)
    if dropped and not refresh and settings.max_tools is None and improve is None:
        warnings.append(
            f"{len(dropped)} generated merges of the earlier plan are gone, since --max-tools was "
            "not given. Give it again to have them back."
        )
    if splits is not None and not splits.enough:
        warnings.append(
            f"Too few cases to split: {len(splits.test)} are held out, and a claim needs "
            f"{MIN_TEST_CASES} (about {4 * MIN_TEST_CASES} in all). Accuracy was not measured."
        )
    elif splits is not None and improve is None:
        evaluation = evaluate_retrieval(curated, splits.test)
    return Curation(
        catalog, curated, proposal, settings, coverage, evaluation, drift, (), warnings, report
    )


def _default_target(earlier: Plan, sources: Sequence[Any], skip: Collection[str]) -> Target:
    if earlier.target or earlier.layout.kind == "top-k":
        return earlier.target or "agent"
    found = each_source(find_sources(sources, skip))
    return "mcp" if any(isinstance(source, Server) for source in found) else "agent"


def _plan_at(path: Path | None) -> Plan:
    if path is not None and path.is_dir():
        raise InputError("is a folder", path=path, remedy="Give -o a file, such as toolhone.yaml.")
    return read_plan(path) if path and path.is_file() and read_text(path).strip() else Plan()


def _source_plan(sources: Sequence[Any], loaded: Catalog) -> Path | None:
    """The plan that is the only source, if one is. It is then revised, not built upon."""
    if len(sources) == 1 and isinstance(sources[0], str | os.PathLike):
        return None if loaded.original is None else Path(sources[0])
    return None


@asynccontextmanager
async def _opened(sources: Sequence[Any], skip: Collection[str]) -> AsyncIterator[Catalog]:
    """The sources' catalog. One that the caller opened is left open."""
    if len(sources) == 1 and isinstance(sources[0], Catalog):
        if sources[0].failures:
            raise sources[0].failures[0]
        yield sources[0]
    else:
        async with await aload(*sources, skip=skip) as catalog:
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
