"""A plan's policy and profiles: what they take away, and which of their rules name nothing."""

import logging
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from glob import escape
from typing import NamedTuple

from toolhone.core.catalog import Catalog, fits, is_glob, nearly_named
from toolhone.core.errors import InputError, did_you_mean
from toolhone.execution.policy import Policy, allowing_no_namesake, restrict
from toolhone.plan.drift import disabled_in, recorded
from toolhone.plan.edits import Absorb, Edit, Hide, Merge, Rename
from toolhone.plan.globs import meant_by
from toolhone.plan.model import Plan, PolicySettings
from toolhone.plan.operations import pinned_arguments
from toolhone.plan.sections import Place

log = logging.getLogger("toolhone")


def selected_tools(plan: Plan, catalog: Catalog, profile: str | None) -> Catalog:
    """The uncurated catalog with only the profile's sources."""
    sources = plan.profile(profile).sources
    if profile is None or sources is None:
        return catalog
    for error in _unknown_sources(plan, catalog, profile):
        raise error
    return catalog.only(lambda operation: operation.source in sources)


def _unknown_sources(plan: Plan, catalog: Catalog, profile: str) -> Iterator[InputError]:
    known = {operation.source for operation in catalog.operations.values()}
    known |= {error.source for error in catalog.failures} | {each.name for each in plan.sources}
    known |= {mark.source for mark in plan.fingerprints.values()}
    known.discard("")
    for index, name in enumerate(plan.profiles[profile].sources or ()):
        if name not in known:
            remedy = did_you_mean(name, known) or f"The sources are: {', '.join(sorted(known))}."
            place = ("profiles", profile, "sources", index)
            yield plan.error(f"there is no source named '{name}'", *place, remedy=remedy)


def policy_of(settings: PolicySettings, plan: Plan) -> Policy:
    """A namesake must not take the place of an allowed operation whose server is away."""
    known = recorded(plan, plan.fingerprints if settings.allow else ()).tools
    return allowing_no_namesake(Policy(settings.read_only, settings.allow, settings.deny), known)


def under_policy(
    plan: Plan, curated: Catalog, profile: str | None, unsteady: Collection[str]
) -> Catalog:
    """The catalog less what the plan's policy or the profile's refuses.

    `unsteady` are the operations that have changed or are away today.
    """
    policies = [
        _denying_near_misses(policy_of(each, plan), plan, curated)
        for each in (plan.policy, plan.profile(profile).policy)
    ]
    narrowed = curated
    for policy in policies:
        before, narrowed = narrowed, restrict(narrowed, policy)
        warn_of_missing_hints(before, policy)
    # While an absorb has lapsed, what guarded the survivor would no longer guard the old name.
    pinned = pinned_arguments(plan)
    exposed = {
        edit.absorb
        for edit in plan.edits_of(Absorb)
        if edit.accepted and (edit.absorb in unsteady or edit.into in unsteady)
        if edit.into in pinned or (any(policies) and edit.into not in narrowed.routes)
    }
    if exposed := exposed & narrowed.routes.keys():
        names = ", ".join(sorted(exposed))
        log.warning("Withheld, since a pin or rule reached it only through its absorb: %s.", names)
        return narrowed.only(lambda operation: operation.spec.name not in exposed)
    return narrowed


def _denying_near_misses(policy: Policy, plan: Plan, curated: Catalog) -> Policy:
    """A mistyped deny rule must not leave open what it was written for."""
    idle = [rule for rule in policy.deny if not _names_something(rule, plan, curated)]
    names = [*curated.uncurated.names, *curated.names]
    meant = nearly_named([rule.rpartition("/")[2] for rule in idle], names)
    return replace(policy, deny=[*policy.deny, *map(escape, meant)])


def lacking_hints(catalog: Catalog, policy: Policy) -> list[str]:
    """The operations that a read-only policy drops only because nobody said what they do."""
    if not policy.read_only:
        return []
    otherwise = restrict(catalog, Policy(False, policy.allow, policy.deny))
    return [
        name
        for name, operation in otherwise.operations.items()
        if operation.spec.hints.read_only is None and not operation.spec.hints.destructive
    ]


def warn_of_missing_hints(catalog: Catalog, policy: Policy) -> None:
    if names := lacking_hints(catalog, policy):
        log.warning(
            "The read-only policy dropped %d %s for lack of hints (%s). 'toolhone curate' drafts "
            "hints, and 'toolhone plan accept PLAN --hints' accepts them.",
            len(names),
            "tool" if len(names) == 1 else "tools",
            ", ".join(names[:3]) + (", ..." if names[3:] else ""),
        )


class IdleRule(NamedTuple):
    error: InputError
    forbids: bool
    """Whether something runs that its writer meant to stop."""


def idle_rules(plan: Plan, curated: Catalog, profiles: Iterable[str]) -> Iterator[IdleRule]:
    """The rules of the plan and these profiles that match nothing, here or away."""
    fingerprinted = {mark.source for mark in plan.fingerprints.values()}
    if any(error.source not in fingerprinted for error in curated.uncurated.failures):
        return  # any rule may be about that source
    sections: list[tuple[Place, PolicySettings]] = [(("policy",), plan.policy)]
    sections += [(("profiles", name, "policy"), plan.profiles[name].policy) for name in profiles]
    for place, policy in sections:
        for key, rules in (("allow", policy.allow or ()), ("deny", policy.deny)):
            for index, rule in enumerate(rules):
                if not _names_something(rule, plan, curated):
                    problem = f"the {key} rule '{rule}' matches no operation"
                    error = plan.error(problem, *place, key, index, remedy=_advice(rule, curated))
                    yield IdleRule(error, key == "deny")


def _names_something(rule: str, plan: Plan, curated: Catalog) -> bool:
    if curated.matching(rule, hidden=True) or recorded(plan, plan.fingerprints).matching(rule):
        return True
    return any(fits(name, rule) for name in (*curated.planned, *plan.pipelines, *disabled_in(plan)))


def _advice(rule: str, curated: Catalog) -> str:
    names = [*curated.uncurated.names, *curated.names]
    return did_you_mean(rule, names) or "Correct it or take it out; 'toolhone export' lists names."


def mistakes_in(plan: Plan, curated: Catalog) -> list[InputError]:
    """What fails `curate` and `check`, though the plan loads: it protects less than it reads."""
    original = curated.uncurated
    mistakes = [rule.error for rule in idle_rules(plan, curated, plan.profiles) if rule.forbids]
    for profile in plan.profiles:
        mistakes += _unknown_sources(plan, original, profile)
    for edit in plan.edits_of(Hide):
        for glob in filter(is_glob, edit.operations):
            if not original.failures and not meant_by(glob, plan, original):
                mistakes.append(edit.error(f"'{glob}' hides no operation", _advice(glob, curated)))
    return mistakes


def with_named_edits_kept(plan: Plan) -> Plan:
    """The plan with each generated merge or rename that a person's rule names made theirs.

    If `curate` wrote it anew, the rule would come to mean other operations, or none.
    """
    denied = [rule for policy in plan.policies for rule in policy.deny]
    named = {rule for policy in plan.policies for rule in policy.allow or ()}
    named |= {*plan.resilience, *plan.results, *plan.layout.pinned}

    def is_named(edit: Edit) -> bool:
        if not isinstance(edit, Merge | Rename) or edit.by_person:
            return False
        name = edit.merge if isinstance(edit, Merge) else edit.to
        return name in named or any(
            fits(name, rule) and not all(fits(member, rule) for member in edit.operations)
            for rule in denied
        )

    return plan.with_edits(
        edit.model_copy(update={"auto": None}) if is_named(edit) else edit for edit in plan.edits
    )
