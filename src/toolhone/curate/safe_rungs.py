"""Rungs 1 to 3: the edits that are applied without being asked for."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from toolhone.core import Catalog, Tool, rent
from toolhone.core.names import unique_names
from toolhone.core.secrets import redact
from toolhone.core.tokens import declaration
from toolhone.curate.boundaries import boundary_clause, with_clause
from toolhone.curate.tidying import tidied
from toolhone.plan import Describe, Edit, Plan, Rename, Slim
from toolhone.plan.editing import edited
from toolhone.schema.compact import compact


def slimming(plan: Plan, catalog: Catalog) -> list[Edit]:
    slimmed = (replace(spec, input_schema=compact(spec.input_schema)) for spec in catalog.specs)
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
    plan: Plan, tools: Mapping[str, Tool], pairs: Iterable[tuple[str, str, str]], allowance: int
) -> Plan:
    """Add a boundary clause for each (tool, neighbour, reason) while `allowance` tokens last."""
    describes = {edit.describe: edit for edit in plan.edits_of(Describe)}
    done = {name for name, edit in describes.items() if edit.by_person}
    written: dict[str, Describe] = {}
    for name, neighbour, reason in pairs:
        if name in done or name not in tools or neighbour not in tools:
            continue
        spec = tools[name].spec
        if _may_copy(tools[name]) and (clause := boundary_clause(spec, tools[neighbour].spec)):
            text = with_clause(spec.description, clause)
            tokens = rent([replace(spec, description=text)]) - rent([spec])
            if tokens <= allowance:
                allowance -= tokens
                done.add(name)
                old = describes.get(name) or Describe(describe=name)
                changes = {"description": text, "reason": f"{old.reason}; {reason}".lstrip("; ")}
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
