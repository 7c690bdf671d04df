"""Turns the sources' catalog into the curated one. Evals, agents and the gateway all use this."""

import logging

from toolhone.core.catalog import Catalog, Layout
from toolhone.core.errors import did_you_mean
from toolhone.execution.policy import Policy, matches, restrict
from toolhone.plan.arranging import arranged
from toolhone.plan.checking import absent_operations, check_consistent, with_persons_edits_first
from toolhone.plan.drift import Drift, find_drift, under_planned_names
from toolhone.plan.editing import edited
from toolhone.plan.edits import Absorb
from toolhone.plan.model import Plan
from toolhone.plan.pipelines import pipeline_tools
from toolhone.plan.resilience import with_resilience
from toolhone.plan.results import with_results

log = logging.getLogger("toolhone")
_MOST_DRIFT_LINES = 10


def apply_plan(plan: Plan, catalog: Catalog) -> Catalog:
    """The curated catalog. It shares `catalog`'s connections, and has it as `original`.

    Drift is logged, and an operation whose parameters have changed is kept out of merges.
    """
    plan = with_persons_edits_first(plan)
    original = under_planned_names(plan, catalog)
    drift = find_drift(plan, original)
    _log_drift(plan, drift)
    changed = {each.operation for each in drift if each.kind == "changed"}
    absent = absent_operations(plan, original)
    check_consistent(plan, [*original.names, *plan.pipelines])
    tools = edited(plan, original, changed)
    absent |= set(original.names) - tools.keys()
    pipelines = pipeline_tools(plan, tools, absent, changed, partial=bool(original.failures))
    tools |= edited(plan, pipelines, changed)
    absent |= plan.pipelines.keys() - tools.keys()
    curated = arranged(plan, tools, changed)
    curated = curated.replace(
        examples=_examples(plan, curated),
        layout=_layout(plan, curated, absent),
        failures=original.failures,
        middleware=original.middleware,
        upstreams=original.upstreams,
        original=original,
    )
    curated = with_resilience(plan, curated, tools, absent)
    return with_results(plan, restrict(curated, _policy(plan, curated, original, absent)), absent)


def _log_drift(plan: Plan, drift: list[Drift]) -> None:
    if drift:
        lines = [f"  {each}" for each in drift[:_MOST_DRIFT_LINES]]
        if len(drift) > len(lines):
            lines.append(f"  and {len(drift) - len(lines)} more")
        path = plan.path or "PLAN"
        log.warning(
            "The sources have drifted from the plan:\n%s\nTo update it: toolhone curate %s -o %s",
            "\n".join(lines),
            path,
            path,
        )


def _examples(plan: Plan, curated: Catalog) -> dict[str, list[str]]:
    survivors = {edit.absorb: edit.into for edit in plan.edits_of(Absorb)}
    examples: dict[str, list[str]] = {}
    for name, queries in plan.examples.items():
        if name in curated.routes:
            owner = name if name in curated.operations else survivors.get(name, name)
            examples.setdefault(owner, []).extend(queries)
    return examples


def _layout(plan: Plan, curated: Catalog, absent: set[str]) -> Layout:
    pinned = []
    for index, name in enumerate(plan.layout.pinned):
        if name in curated:
            pinned.append(curated.routes[name].tool if name in curated.routes else name)
        elif not absent and not curated.failures:
            problem, remedy = f"there is no tool named '{name}'", did_you_mean(name, curated.names)
            raise plan.error(problem, "layout", "pinned", index, remedy=remedy)
    return Layout(plan.layout.kind, plan.layout.k, tuple(dict.fromkeys(pinned)))


def _policy(plan: Plan, curated: Catalog, original: Catalog, absent: set[str]) -> Policy:
    rules = plan.policy
    for pattern in [] if absent or original.failures else [*rules.allow, *rules.deny]:
        if not any(matches(tool, pattern) for tool in (*original, *curated)):
            advice = did_you_mean(pattern, original.names)
            log.warning("The policy rule '%s' matches no operation. %s", pattern, advice)
    return Policy(rules.read_only, rules.allow, rules.deny)
