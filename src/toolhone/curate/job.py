"""The main job, in a straight line: load, propose, judge, check and write."""

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from toolhone.audit.findings import listed
from toolhone.core import Catalog
from toolhone.core.errors import InputError, ToolhoneError
from toolhone.core.loops import in_thread, run_blocking
from toolhone.curate.constraints import dropped_sentences, lost_constraints
from toolhone.curate.designer.rounds import designed
from toolhone.curate.inherit import inherited, reworded_by_a_person
from toolhone.curate.labelled import Labelled
from toolhone.curate.offers import declined, offers_note, with_offers
from toolhone.curate.propose import Proposal, propose
from toolhone.curate.result import Curation
from toolhone.curate.revise import generated_merges, is_designed
from toolhone.curate.saving import Pricing, lowest_bill
from toolhone.curate.settings import Limits, Settings
from toolhone.curate.start import Start
from toolhone.curate.trials.loop import Trials
from toolhone.evals import read_cases
from toolhone.evals.evaluation import evaluate_retrieval
from toolhone.evals.tasks.task import read_tasks
from toolhone.models import resolve_model
from toolhone.models.resolve import ModelLike
from toolhone.plan import Plan, apply_plan, check_lossless
from toolhone.plan.drift import find_drift
from toolhone.plan.edits import Describe, Merge, Rename
from toolhone.plan.lossless import Coverage
from toolhone.plan.mentions import stale_mentions, stale_warnings
from toolhone.plan.model import Target
from toolhone.plan.output import PlanOutput
from toolhone.plan.policy import mistakes_in
from toolhone.runtime import ranks
from toolhone.search.finder import finder_of
from toolhone.sources.given import client_of

PathLike = str | os.PathLike[str]
DraftCases = Callable[[Catalog], PathLike]
"""Writes cases for the tools that it is given, and says where."""


def curate(
    *sources: Any,
    output: PathLike | None = None,
    cases: PathLike | None = None,
    tasks: PathLike | None = None,
    skip: Collection[str] = (),
    writer: "ModelLike | None" = None,
    trials: Trials | None = None,
    max_tools: int | None = None,
    layout: str | None = None,
    limits: Limits | None = None,
    target: Target | None = None,
    precedents: int | None = None,
    **more: Any,
) -> Curation:
    """Do what `toolhone curate` does. Without `output`, nothing is written.

    `sources` are what `load` takes. Only files, modules and servers can go into a written plan.
    The keywords from `max_tools` on are those of `Settings`.
    """
    more |= {"limits": limits or Limits(), "target": target, "precedents": precedents}
    settings = Settings(max_tools, layout, **more)
    given: dict[str, Any] = {"output": output, "cases": cases, "tasks": tasks, "skip": skip}
    return run_blocking(acurate(sources, settings, writer=writer, trials=trials, **given))


async def acurate(
    sources: Sequence[Any],
    settings: Settings,
    *,
    output: PathLike | None = None,
    cases: PathLike | DraftCases | None = None,
    tasks: PathLike | None = None,
    skip: Collection[str] = (),
    writer: "ModelLike | None" = None,
    trials: Trials | None = None,
) -> Curation:
    """The async form of `curate`. Each step takes the proposal so far, and gives the next."""
    file = None if output is None else PlanOutput(output, [None if callable(cases) else cases])
    start = await Start.load(sources, skip, file)
    catalog, earlier, settings = start.catalog, start.earlier, settings.aimed(start.target)
    drift = find_drift(earlier, catalog)
    refresh = start.is_refresh and settings.max_tools is None
    base = inherited(earlier, catalog, drift, refresh=refresh, redesign=writer is not None)
    before = apply_plan(base, catalog, quiet=True)
    for mistake in mistakes_in(base, before):
        raise mistake
    logged = apply_plan(earlier, catalog, quiet=True) if settings.traces else before
    pricing = await in_thread(Pricing.of, logged, settings, client_of(sources))
    settings = replace(settings, use=pricing.sample.calls)
    if callable(cases):
        cases = await in_thread(cases, before)
    labelled = Labelled.of(
        catalog,
        None if cases is None else read_cases(Path(cases), catalog),
        [] if tasks is None else read_tasks(Path(tasks)),
    )

    dropped = [merge for merge in generated_merges(earlier) if merge not in base.edits]
    proposal = propose(catalog, base, settings, labelled.splits, dropped, restore=refresh)
    if writer is not None:
        model = resolve_model(writer)
        proposal = await designed(proposal, catalog, settings, labelled.splits, model)
    proposal = lowest_bill(proposal, pricing, settings, judged=trials is not None)
    if trials is not None:
        start.catalog = catalog = await trials.with_result_types(catalog, labelled)
        proposal = await trials.judge(proposal, catalog, labelled, settings)

    curated = apply_plan(proposal.plan, catalog)
    coverage = _proven(catalog, curated, proposal.plan)
    proposal = proposal.warning(*_lost_by_a_person(catalog, curated, proposal.plan))
    proposal = _scored_by_search(proposal, curated, labelled)
    if dropped and not refresh and settings.max_tools is None and not (trials or writer):
        proposal = proposal.warning(
            f"{len(dropped)} generated merges of the earlier plan are gone, since --max-tools was "
            "not given. Give it again to have them back."
        )
    proposal = _for_review(proposal, curated, earlier, settings.system)
    plan = with_offers(proposal.plan, catalog, curated, declined(earlier, drift))
    curation = Curation(
        catalog, curated, replace(proposal, plan=plan), settings, coverage, pricing, drift
    )
    if file is None or curation.refused:
        return curation

    plan = start.write(plan, file, pricing.sample.result_types)
    if ranks(curated):
        finder_of(curated).warm()  # so that the first request does not wait for vectors
    return replace(
        curation,
        proposal=replace(proposal, plan=plan).warning(*start.gathered.warnings),
        variables=start.gathered.variables,
        notes=[*start.notes(), *offers_note(plan, str(file.path))],
    )


def _scored_by_search(proposal: Proposal, curated: Catalog, labelled: Labelled) -> Proposal:
    """The built-in search scores the test cases, unless a model has."""
    if shortage := labelled.shortage:
        return proposal.warning(shortage)
    if proposal.evaluation is not None or labelled.splits is None or not labelled.splits.test:
        return proposal
    return replace(proposal, evaluation=evaluate_retrieval(curated, labelled.splits.test))


def _for_review(
    proposal: Proposal, curated: Catalog, earlier: Plan, system: str | None
) -> Proposal:
    """With what a design dropped or has lost, and the system prompt's names that are gone."""
    plan = proposal.plan
    if any(map(is_designed, plan.edits)):
        dropped = dropped_sentences(curated.uncurated, curated)
        plan = plan.replace(evidence=plan.evidence | {"dropped": dropped})
        proposal = replace(proposal, plan=plan).telling(dropped=dropped)
    names = [*(e.merge for e in earlier.edits_of(Merge)), *(e.to for e in earlier.edits_of(Rename))]
    stale = stale_mentions(system or "", curated, names)
    designed = (e for e in earlier.edits if is_designed(e) and isinstance(e, Merge | Describe))
    kept = {edit.auto for edit in plan.edits}
    undone = [edit.subject for edit in designed if edit.auto not in kept]
    if undone and "designer" not in proposal.report:
        proposal = proposal.warning(
            f"The design of {listed(undone)} no longer fits its operations, which are shown as "
            "their source gives them. Give --writer again."
        )
    return proposal.telling(stale_names=stale).warning(*stale_warnings(stale))


def _proven(original: Catalog, curated: Catalog, plan: Plan) -> Coverage:
    coverage = check_lossless(original, curated, plan)
    for name, problem in coverage.losses.items():
        raise InputError(
            f"the plan would lose the operation '{name}': {problem}. Nothing was written",
            path=plan.path,
            remedy=f"Change the edit that names it, or add 'keep_apart: {name}'.",
        )
    return coverage


def _lost_by_a_person(original: Catalog, curated: Catalog, plan: Plan) -> list[str]:
    """A person may drop a warning, and is told so. A generated edit never may."""
    deliberate, warnings = reworded_by_a_person(plan), []
    for name, rules in lost_constraints(original, curated).items():
        loss = f"{name} no longer shows: {'; '.join(map(str, rules)):.300}"
        if name not in deliberate:
            raise ToolhoneError(
                f"{loss}. Nothing was written. Add 'keep_apart: {name}' to the plan."
            )
        warnings.append(f"After your edit, {loss}")
    return warnings
