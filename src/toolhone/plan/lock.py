"""`toolhone.lock`: each operation's whole spec as it was accepted, for every plan in a folder.

The plan's fingerprints decide what is accepted, so a lost or altered lock opens nothing. The lock
is what lets a person read a change, and a command work with no server.
"""

import json
import re
import shlex
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import unified_diff
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from toolhone.core.catalog import Catalog
from toolhone.core.errors import InputError
from toolhone.core.jsontext import Json, to_json
from toolhone.core.secrets import redact
from toolhone.core.spec import ToolSpec
from toolhone.core.tool import Tool
from toolhone.files.json import json_line, parse_json
from toolhone.files.text import read_text
from toolhone.mcp.config import offers_of
from toolhone.plan.drift import drift_of, find_drift, instructions_hash, masked
from toolhone.plan.model import Plan
from toolhone.schema.validate import SchemaTool

LOCK_VERSION = 2
LOCK_NAME = "toolhone.lock"
LOCK_DRAFT, PLAN_DRAFT = ".toolhone.lock.tmp", ".toolhone.plan.tmp"

_NOT_ASCII = re.compile(r"[^\x00-\x7e]")
_SCHEMAS = ("inputSchema", "outputSchema")
_NUMBERED = re.compile(r" #\d+\Z")
_REWRITE = "Restore it, or delete it and run 'toolhone plan accept' on each plan in its folder."


@dataclass(frozen=True)
class Lock:
    """One plan's part of the file.

    Attributes:
        operations: By the name that the plan knows each by. They cannot be called.
        instructions: What each server tells a model about itself.
        results: By operation, the type of its result as it was learnt from use.
        offers: By server, whether it has `prompts` and `resources`, where that is known.
    """

    operations: dict[str, Tool] = field(default_factory=dict)
    instructions: dict[str, str] = field(default_factory=dict)
    results: dict[str, Json] = field(default_factory=dict)
    offers: dict[str, dict[str, bool]] = field(default_factory=dict)

    def catalog(self) -> Catalog:
        """The sources' catalog as it was accepted, before any edit."""
        return Catalog(self.operations.values())

    def specs_of(self, source: str) -> list[ToolSpec] | None:
        """Under the names that the source gave them. None if the lock does not know the source."""
        specs = [tool.base.spec for tool in self.operations.values() if tool.source == source]
        return specs or None


def lock_path(plan_path: str | PathLike[str]) -> Path:
    return Path(plan_path).resolve().with_name(LOCK_NAME)


def _joined(text: Any) -> Any:
    is_lines = isinstance(text, list) and all(isinstance(line, str) for line in text)
    return "\n".join(text) if is_lines else text


def _in_lines(text: str) -> str | list[str]:
    """A diff then shows the line that changed, and not the whole text."""
    return text.split("\n") if "\n" in text else text


_Text = Annotated[str, BeforeValidator(_joined)]


class _Stored(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", defer_build=True)


class _StoredSpec(_Stored):
    model_config = ConfigDict(extra="allow")

    name: str = Field(min_length=1)
    title: str | None = None
    description: _Text
    inputSchema: Json
    outputSchema: Json | None = None
    annotations: dict[str, bool] | None = None


class _StoredOperation(_Stored):
    source: str
    endpoint: str = ""
    server: str = ""
    sends: str = ""
    spec: _StoredSpec
    result: Json | None = None


class _StoredPlan(_Stored):
    instructions: dict[str, _Text] = Field(default_factory=dict)
    offers: dict[str, dict[str, bool]] = Field(default_factory=dict)
    operations: dict[str, _StoredOperation]
    definitions: Json = Field(default_factory=dict)
    """What the schemas have under `$defs`, each once. A schema lists the keys of its own."""


class _StoredFile(_Stored):
    version: int
    plans: dict[str, _StoredPlan]


def read_locks(path: Path) -> dict[str, Lock]:
    """Each plan's lock, by the name of the plan's file."""
    if is_half_written(path):
        with suppress(InputError):  # the writer has just finished
            return parse_locks(read_text(path.with_name(LOCK_DRAFT)), path)
    return parse_locks(read_text(path), path) if path.exists() else {}


def is_half_written(path: Path) -> bool:
    """Whether a plan was replaced, and its lock is still the draft: see `PlanOutput.write`."""
    return path.with_name(LOCK_DRAFT).exists() and not path.with_name(PLAN_DRAFT).exists()


def parse_locks(text: str, path: Path) -> dict[str, Lock]:
    try:
        document = parse_json(text, path)
    except InputError as error:
        raise InputError(error.problem, path=path, line=error.line, remedy=_REWRITE) from None
    version = document.get("version") if isinstance(document, dict) else None
    if isinstance(version, int) and version > LOCK_VERSION:
        problem = f"the lock is in format {version}, and this toolhone reads up to {LOCK_VERSION}"
        raise InputError(problem, path=path, remedy="Upgrade toolhone.")
    try:
        stored = _StoredFile.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"][-3:])) or "its top"
        problem = f"is not a toolhone lock ({place}: {first['msg'].lower()})"
        line = json_line(text, *first["loc"])
        raise InputError(problem, path=path, line=line, remedy=_REWRITE) from None
    return {name: _lock_of(section) for name, section in stored.plans.items()}


def _lock_of(section: _StoredPlan) -> Lock:
    operations = {}
    for name, each in section.operations.items():
        spec = dict(each.spec)
        for key in _SCHEMAS:
            if spec[key] and isinstance(keys := spec[key].get("$defs"), list):
                own = {_NUMBERED.sub("", k): section.definitions.get(k) for k in map(str, keys)}
                spec[key] = spec[key] | {"$defs": own}
        operations[name] = _recorded(name, ToolSpec.from_mcp(spec), each)
    results = {name: each.result for name, each in section.operations.items() if each.result}
    return Lock(operations, section.instructions, results, section.offers)


def _recorded(name: str, spec: ToolSpec, like: _StoredOperation | Tool, source: str = "") -> Tool:
    tool = SchemaTool(spec, source or like.source)
    tool.endpoint, tool.server, tool.sends = like.endpoint, like.server, like.sends
    return tool if name == spec.name else tool.relabelled(name=name)


def _locked(tool: Tool) -> Tool:
    """The operation as the file will give it back."""
    spec = masked(replace(tool.spec, name=tool.original_name))
    return _recorded(tool.spec.name, spec, tool.base, tool.source)


def read_lock(plan: Plan) -> Lock | None:
    """The lock of a plan that was read from a file, or None. Raises InputError if it is damaged."""
    if plan.path is None:
        return None
    locks = read_locks(lock_path(plan.path))
    # A plan that was renamed or copied finds its part by what it has accepted.
    twins = (lock for lock in locks.values() if _agrees(plan, lock))
    if (lock := locks.get(Path(plan.path).resolve().name) or next(twins, None)) is None:
        return None
    # A formatter may have sorted the keys, and the order of tools matters to a model.
    ordered = {name: lock.operations[name] for name in plan.fingerprints if name in lock.operations}
    texts = {
        source: text
        for source, text in lock.instructions.items()
        if plan.instructions.get(source) in (None, instructions_hash(text))
    }
    return replace(lock, operations=ordered | lock.operations, instructions=texts)


def learnt_results(plan: Plan) -> dict[str, Json]:
    """The result types in the plan's lock. They only guide scripts, so a damaged lock has none."""
    with suppress(InputError, OSError):
        if plan.path and b'"result": {' in lock_path(plan.path).read_bytes():
            return (read_lock(plan) or Lock()).results
    return {}


def has_accepted(plan: Plan, lock: Lock | None, source: str, text: str) -> bool:
    """Whether these are a server's accepted instructions. Without a hash, the lock says."""
    if source in plan.instructions:
        return plan.instructions[source] == instructions_hash(text)
    return redact(text) == (lock.instructions.get(source, "") if lock else "")


def shown_instructions(plan: Plan, lock: Lock | None, source: str, live: str | None) -> str:
    """What a model may read of a server's instructions. `live` is None until it has started."""
    if live is not None and (plan.new_tools == "serve" or has_accepted(plan, lock, source, live)):
        return live
    return lock.instructions.get(source, "") if lock else ""


def _agrees(plan: Plan, lock: Lock) -> bool:
    return bool(plan.fingerprints) and not find_drift(plan, lock.catalog())


def require_lock(plan: Plan) -> Lock:
    """A lock that can stand for the plan's sources."""
    command = f"toolhone plan accept {shlex.quote(plan.path or 'PLAN')}"
    remedy = f"Run '{command}' where its sources can start, and commit the lock."
    if (lock := read_lock(plan)) is None:
        raise InputError(f"is not in a {LOCK_NAME} beside it", path=plan.path, remedy=remedy)
    for each in find_drift(plan, lock.catalog()):
        problem = f"does not agree with its {LOCK_NAME} on '{each.operation}'"
        raise InputError(problem, path=plan.path, remedy=remedy)
    return lock


def updated_lock(
    earlier: Lock | None,
    plan: Plan,
    live: Catalog,
    instructions: Mapping[str, str],
    accepted: Collection[str],
) -> Lock:
    """The lock that goes with the plan's fingerprints.

    Args:
        live: The sources' tools today, under the plan's names.
        instructions: The servers' today.
        accepted: The operations, and the servers' instructions, that are taken as they are today.
            The rest stay as they were, and are filled in only if they have not drifted.
    """
    earlier, today = earlier or Lock(), dict(zip(live.names, live, strict=True))
    operations = {}
    for name, mark in plan.fingerprints.items():
        old, new = earlier.operations.get(name), today.get(name)
        if old is not None and name not in accepted and not drift_of(old, mark):
            operations[name] = old
        elif new is not None and not drift_of(new, mark):
            operations[name] = _locked(new)
    known = {tool.source for tool in earlier.operations.values()} | plan.instructions.keys()
    texts = {}
    for source in (sources := dict.fromkeys(tool.source for tool in operations.values())):
        text = instructions.get(source)
        is_taken = source not in known or instructions_key(source) in accepted
        if text is not None and (is_taken or has_accepted(plan, earlier, source, text)):
            texts[source] = redact(text)
        elif source in earlier.instructions:
            texts[source] = earlier.instructions[source]
    results = {
        name: result
        for name, result in earlier.results.items()
        if name in operations
        and drift_of(earlier.operations[name], plan.fingerprints[name]) in (None, "reworded")
    }
    heard = earlier.offers | offers_of(live)
    offers = {source: each for source, each in heard.items() if source in sources}
    return Lock(operations, texts, results, offers)


def instructions_key(source: str) -> str:
    """The name by which a server's instructions are reported and accepted."""
    return f"{source}:instructions"


def lock_text(lock: Lock, plan_path: str | PathLike[str]) -> str:
    """The file with this plan's part replaced. Other plans' parts stay."""
    path = lock_path(plan_path)
    locks = {
        name: other
        for name, other in read_locks(path).items()
        # The same operations under the name of a file that is gone: this plan, before a rename.
        if other.operations.keys() != lock.operations.keys() or (path.parent / name).exists()
    }
    locks[Path(plan_path).resolve().name] = lock
    plans = {name: _section(locks[name]) for name in sorted(locks)}
    return _readable({"version": LOCK_VERSION, "plans": plans}) + "\n"


def _section(lock: Lock) -> Json:
    definitions: Json = {}

    def key_of(name: str, schema: Any) -> str:
        keys = (f"{name} #{n}" if n > 1 or _NUMBERED.search(name) else name for n in count(1))
        held = ((key, definitions.setdefault(key, schema)) for key in keys)
        # As text, since Python takes 1 and true for equal.
        return next(key for key, its in held if its is schema or to_json(its) == to_json(schema))

    operations = {}
    for name, tool in lock.operations.items():
        spec = _stored_spec(tool)
        for key in _SCHEMAS:
            if isinstance(own := spec.get(key, {}).get("$defs"), dict):
                spec[key] = spec[key] | {"$defs": [key_of(*each) for each in own.items()]}
        result = {"result": lock.results[name]} if name in lock.results else {}
        operations[name] = {"source": tool.source, **_address(tool), "spec": spec, **result}
    texts = {source: _in_lines(text) for source, text in lock.instructions.items() if text}
    parts = {
        "instructions": texts,
        "offers": lock.offers,
        "operations": operations,
        "definitions": definitions,
    }
    return {key: part for key, part in parts.items() if part or key == "operations"}


def _address(tool: Tool) -> Json:
    address = {"endpoint": tool.base.endpoint, "server": tool.base.server, "sends": tool.base.sends}
    return {key: text for key, text in address.items() if text}


def _stored_spec(tool: Tool) -> Json:
    spec = tool.base.spec
    return spec.to_mcp() | {"description": _in_lines(spec.description)}


def _readable(value: object, *, sort_keys: bool = False) -> str:
    """JSON in which a character that a reviewer could not see is spelt out."""
    text = json.dumps(json.loads(to_json(value)), ensure_ascii=False, indent=2, sort_keys=sort_keys)
    return _NOT_ASCII.sub(lambda m: m[0] if m[0].isprintable() else json.dumps(m[0])[1:-1], text)


def spec_diff(locked: Tool | None, live: Tool | None) -> list[str]:
    """A unified diff of two versions of an operation. The order of keys does not count."""
    sides = (locked, live and _locked(live))
    return _diff(*(tool and _address(tool) | _stored_spec(tool) for tool in sides))


def text_diff(locked: str, live: str) -> list[str]:
    return _diff(_in_lines(locked) or None, _in_lines(redact(live)) or None)


def _diff(old: object, new: object) -> list[str]:
    if old == new:
        return []
    before, after = (_readable(side, sort_keys=True) if side else "" for side in (old, new))
    lines = list(unified_diff(before.splitlines(), after.splitlines(), lineterm="", n=2))
    return [" ..." if line.startswith("@@") else line for line in lines[3:]]
