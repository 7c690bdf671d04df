"""Tells how a catalog differs from the one that a plan has accepted."""

import json
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any, Literal

from toolhone.core.catalog import Catalog
from toolhone.core.jsontext import Json, to_json
from toolhone.core.names import unique_names
from toolhone.core.risk import Risk, risk_of
from toolhone.core.router import Router
from toolhone.core.secrets import redact
from toolhone.core.spec import ToolSpec
from toolhone.core.tool import Tool
from toolhone.plan.edits import Hide, Merge, Rename
from toolhone.plan.model import Fingerprint, Plan
from toolhone.schema.validate import SchemaTool
from toolhone.schema.walk import transform

DriftKind = Literal["added", "removed", "changed", "reworded", "moved"]

_PROSE = ("description", "title", "examples", "$comment")
# A weak password such as "string" must not change what a schema means.
_STRUCTURE = ("type", "required", "$ref")
FACTS = {
    "added": "is new",
    "removed": "is gone",
    "changed": "has another schema or other hints",
    "reworded": "has another description",
    "moved": "has another address, method, path or credentials",
}
_EFFECTS = {
    "added": ", and is offered as its source gives it",
    "removed": ", so the edits that name it are skipped",
    "changed": ", so it is offered alone, as its source gives it",
    "moved": "",
    "reworded": "; the plan's wording, if any, still replaces it",
}


@dataclass(frozen=True)
class Drift:
    operation: str
    kind: DriftKind

    def __str__(self) -> str:
        return f"{self.operation} {FACTS[self.kind]}{_EFFECTS[self.kind]}"


def masked(spec: ToolSpec) -> ToolSpec:
    """The spec without the secrets that a server may echo in it. Names stay as they are."""
    text = to_json(spec.to_mcp())
    if redact(text) == text:
        return spec
    return ToolSpec.from_mcp(_redacted(json.loads(text)) | {"name": spec.name})


def _redacted(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _redacted(item, name) for name, item in value.items()}
    if key in _STRUCTURE:
        return value
    if isinstance(value, list):
        return [_redacted(item) for item in value]
    return redact(value) if isinstance(value, str) else value


def fingerprints_of(tools: Iterable[Tool]) -> dict[str, Fingerprint]:
    """The `fingerprints` section for a catalog as it was loaded."""
    return {tool.spec.name: _fingerprint(tool) for tool in tools}


def _fingerprint(tool: Tool) -> Fingerprint:
    spec = replace(tool.spec, name=tool.original_name)
    without_secrets = masked(spec)
    risk = risk_of(spec).risk
    return Fingerprint(
        source=tool.source,
        name=None if spec.name == tool.spec.name else spec.name,
        risk="write" if risk is Risk.READ and not spec.hints.read_only else risk.value,
        interface=_interface_hash(spec),
        spec=_spec_hash(spec),
        output=_output_hash(spec),
        endpoint=_hash("e", tool.base.endpoint) if tool.base.endpoint else None,
        sends=_hash("w", tool.base.sends) if tool.base.sends else None,
        server=_hash("h", tool.base.server) if tool.base.server else None,
        masked=None if without_secrets is spec else _masked_hash(without_secrets),
    )


def _hash(letter: str, value: object) -> str:
    """The letter keeps YAML from reading a digest as a number."""
    return letter + sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:9]


def _interface_hash(spec: ToolSpec) -> str:
    def without_prose(node: Json) -> Json:
        return {key: value for key, value in node.items() if key not in _PROSE}

    return _hash("i", [transform(spec.input_schema, without_prose), spec.hints.to_mcp()])


def _spec_hash(spec: ToolSpec) -> str:
    return f"s{spec.fingerprint[:9]}"


def _output_hash(spec: ToolSpec) -> str | None:
    return None if spec.output_schema is None else _hash("o", spec.output_schema)


def _masked_hash(spec: ToolSpec) -> str:
    return _hash("m", [spec.fingerprint, spec.output_schema])


def drift_of(tool: Tool, mark: Fingerprint | None) -> DriftKind | None:
    """How an operation differs from its fingerprint, if it does."""
    if mark is not None and _has_moved(tool.base, mark):
        return "moved"
    if mark is None or mark.gone:
        return "added"
    if mark.sends and tool.base.sends and mark.sends != _hash("w", tool.base.sends):
        return "changed"
    spec = replace(tool.spec, name=tool.original_name)
    if mark.masked is not None and mark.masked == _masked_hash(masked(spec)):
        return None
    # Fingerprints that were written without `risk` had no `output` either.
    if mark.risk is not None and mark.output != _output_hash(spec):
        return "changed"
    if mark.spec == _spec_hash(spec):
        return None
    return "reworded" if mark.interface == _interface_hash(spec) else "changed"


def _has_moved(tool: Tool, mark: Fingerprint) -> bool:
    """A `base_url` is the user's own choice, and leaves `server` empty."""
    if mark.endpoint is None or not tool.endpoint:
        return False
    is_elsewhere = bool(tool.server) and mark.server != _hash("h", tool.server)
    return is_elsewhere or mark.endpoint != _hash("e", tool.endpoint)


def is_held(drift: Drift, plan: Plan, catalog: Catalog) -> bool:
    """Whether it is withheld until it is accepted. Editing one's own code is no stranger's act."""
    if drift.kind in ("changed", "reworded") and _is_own_code(catalog[drift.operation].base):
        return False
    if drift.kind == "added":  # under another name, it may still go to a server that has moved
        tool, marks = catalog[drift.operation], plan.fingerprints.values()
        if server := tool.base.server:
            known = {mark.server for mark in marks if mark.source == tool.source and mark.endpoint}
            if known and _hash("h", server) not in known:
                return True
    return drift.kind == "moved" or plan.new_tools == "hold"


def held(plan: Plan, catalog: Catalog) -> list[str]:
    """The operations that wait for `plan accept`. `catalog` has the plan's names."""
    return [each.operation for each in find_drift(plan, catalog) if is_held(each, plan, catalog)]


def _is_own_code(tool: Tool) -> bool:
    """A function or a class, ours or a framework's, and not a schema that came from elsewhere."""
    if (native := getattr(tool, "native", None)) is not None:
        return not isinstance(getattr(native, "args_schema", None), dict)
    return not isinstance(tool, SchemaTool | Router)


def instructions_hash(text: str) -> str:
    return _hash("t", redact(text))


def has_changed(drift: Drift, plan: Plan, catalog: Catalog) -> bool:
    """Whether it has other parameters or hints than its edits were written for.

    One that was gone counts as new when it comes back, and may have changed too.
    """
    mark = plan.fingerprints.get(drift.operation)
    if drift.kind != "added" or mark is None:
        return drift.kind == "changed"
    return drift_of(catalog[drift.operation], mark.model_copy(update={"gone": False})) == "changed"


def no_safer_than_accepted(tool: Tool, mark: Fingerprint) -> Tool:
    """A drifted operation whose new hints or words do not lower its risk class."""
    hints = tool.spec.hints
    if mark.risk == "destructive" and risk_of(tool.spec).risk is not Risk.DESTRUCTIVE:
        return tool.relabelled(hints=replace(hints, read_only=False, destructive=True))
    if mark.risk == "write" and hints.read_only:
        return tool.relabelled(hints=replace(hints, read_only=False))
    return tool


def disabled_in(plan: Plan) -> list[str]:
    """The names and globs of the tools that the plan's sources do not load."""
    return [name for entry in plan.sources for name in entry.disabled_tools]


def under_planned_names(plan: Plan, catalog: Catalog) -> Catalog:
    """The catalog with each tool named as the plan knows it. A newcomer gives way in a clash.

    Loading prefixes a name only while it clashes, so names shift when a server is down or gains
    a tool. Edits must not shift with them.
    """
    if not plan.fingerprints:
        return catalog
    planned = {(mark.source, mark.name or name): name for name, mark in plan.fingerprints.items()}
    present = {tool.source for tool in catalog} | {error.source for error in catalog.failures}
    known = {mark.source for mark in plan.fingerprints.values()}

    def planned_name(tool: Tool) -> str | None:
        mark = plan.fingerprints.get(tool.spec.name)
        if mark and mark.source not in present and tool.source not in known:
            return tool.spec.name  # its source was renamed
        return planned.get((tool.source, tool.original_name))

    names: list[str | None] = []
    used: set[str | None] = set()
    for tool in catalog:
        name = planned_name(tool)
        names.append(None if name in used else name)
        used.add(name)
    taken = {*plan.fingerprints, *plan.pipelines, *disabled_in(plan)}
    taken |= {mark.name for mark in plan.fingerprints.values() if mark.name}
    taken |= {edit.merge for edit in plan.edits_of(Merge)}
    taken |= {edit.to for edit in plan.edits_of(Rename) if edit.accepted}
    new = [tool for tool, name in zip(catalog, names, strict=True) if name is None]
    fresh = iter(unique_names([(tool.source, tool.original_name) for tool in new], taken))
    return renamed(catalog, [name or next(fresh) for name in names])


def renamed(catalog: Catalog, names: list[str]) -> Catalog:
    """An uncurated catalog with a name for each of its tools."""
    if names == catalog.names:
        return catalog
    tools = [tool.relabelled(name=name) for tool, name in zip(catalog, names, strict=True)]
    return catalog.replace(tools=tools, routes=None, aliases={})


def find_drift(plan: Plan, catalog: Catalog) -> list[Drift]:
    """What changed in the sources' catalog since the plan accepted it.

    The tools of a source that failed to load are not counted as removed.
    """
    if not plan.fingerprints and plan.new_tools == "serve":
        return []
    now = {tool.spec.name: tool for tool in under_planned_names(plan, catalog)}
    down = {error.source for error in catalog.failures}
    drift = [Drift(name, "added") for name in now if name not in plan.fingerprints]
    for name, mark in plan.fingerprints.items():
        if name in now:
            if kind := drift_of(now[name], mark):
                drift.append(Drift(name, kind))
        elif not mark.gone and mark.source not in down:
            drift.append(Drift(name, "removed"))
    return drift


def with_fingerprints(plan: Plan, tools: Iterable[Tool], gone: Collection[str] = ()) -> Plan:
    """The plan with these tools accepted as they are now, and these names as gone.

    One that is gone keeps its fingerprint while the plan names it, since only that tells it from a
    misspelt one. What a person wrote of it holds again if it comes back.
    """
    marks = plan.fingerprints | fingerprints_of(tools)
    written = plan.replace(
        fingerprints={}, instructions={}, examples={}, precedents=[], evidence={}, sources=[]
    )
    written = written.with_edits(edit for edit in plan.edits if edit.by_person)
    words = set(re.findall(r"[\w-]+", text := to_json(written.to_document())))
    words.update(name for edit in plan.edits for name in edit.operations)
    rules = [rule for policy in plan.policies for rule in (*(policy.allow or ()), *policy.deny)]
    rules += [name for edit in plan.edits_of(Hide) for name in edit.operations]
    missing = recorded(plan, gone)
    ruled = {tool.spec.name for rule in rules for tool in missing.matching(rule)}
    for tool in missing:
        name = tool.spec.name
        is_renamed = tool.original_name != name and tool.original_name in text
        if name in ruled or name in words or is_renamed:
            marks[name] = marks[name].model_copy(update={"gone": True})
        else:
            del marks[name]
    sources = {mark.source for mark in marks.values()}
    texts = {source: text for source, text in plan.instructions.items() if source in sources}
    return plan.replace(fingerprints=marks, instructions=texts)


def recorded(plan: Plan, names: Iterable[str]) -> Catalog:
    """Stand-ins for fingerprinted operations, so that rules can match them while they are away."""
    marks = ((name, plan.fingerprints[name]) for name in names)
    return Catalog(
        SchemaTool(ToolSpec(mark.name or name), mark.source).relabelled(name=name)
        for name, mark in marks
    )
