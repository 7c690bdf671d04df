"""Which operations may run."""

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from glob import escape
from typing import ClassVar

from toolhone.core.call import ToolResult
from toolhone.core.catalog import Catalog, is_glob, matches
from toolhone.core.errors import InputError, ToolError, did_you_mean
from toolhone.core.tool import Invocation, Proceed, Stage, Tool


@dataclass(frozen=True)
class Policy:
    """Middleware that refuses operations, however they are reached. See also `restrict`.

    Attributes:
        read_only: Allow only what is declared read-only. A guess from a name is not enough.
        allow: Globs, one of which an operation must match. An empty list allows nothing.
        deny: Globs that an operation must not match. They win over `allow`.
    """

    stage: ClassVar[Stage] = Stage.POLICY

    read_only: bool = False
    allow: Sequence[str] | None = None
    deny: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in ("allow", "deny"):
            # Read letter by letter, one name would deny nothing.
            if isinstance(rules := getattr(self, name), str):
                object.__setattr__(self, name, (rules,))

    def __bool__(self) -> bool:
        return bool(self.read_only or self.allow is not None or self.deny)

    def refusal(self, operation: Tool) -> str | None:
        """Why the operation may not run, or None if it may."""
        if any(matches(operation, pattern) for pattern in self.deny):
            return "a rule denies it"
        if self.allow is not None and not any(matches(operation, each) for each in self.allow):
            return "it is not on the allow list"
        if self.read_only and not operation.spec.hints.read_only:
            return "only operations that are declared read-only may run"
        return None

    def allows(self, operation: Tool) -> bool:
        return self.refusal(operation) is None

    def require(self, operation: Tool) -> None:
        """Raises ToolError if the operation may not run."""
        if reason := self.refusal(operation):
            raise ToolError(f"{operation.spec.name} is not allowed: {reason}.", failure="denied")

    async def __call__(self, invocation: Invocation, proceed: Proceed) -> ToolResult:
        if not self.allows(invocation.tool):
            invocation.tool.prepare(invocation.arguments)  # an unknown name is not a denied one
            self.require(invocation.tool)
        return await proceed(invocation)


def idle_rules(catalog: Catalog, rules: Iterable[str]) -> list[str]:
    """A sentence for each rule that names nothing. None while a source is down: it may be its."""
    if catalog.failures:
        return []
    known = [*catalog.names, *catalog.uncurated.operations]
    return [
        f"The rule '{rule}' matches no operation. {did_you_mean(rule, known)}".strip()
        for rule in rules
        if not catalog.matching(rule, hidden=True)
    ]


def require_known(catalog: Catalog, policy: Policy) -> Policy:
    """The policy, unless a deny rule names nothing: mistyped, it would leave its operation open."""
    if idle := idle_rules(catalog, policy.deny):
        raise InputError(" ".join(idle), remedy="Correct the deny rule, or remove it.")
    for sentence in idle_rules(catalog, policy.allow or ()):
        logging.getLogger("toolhone").warning("%s", sentence)
    return policy


def denying_by_any_name(policy: Policy, catalog: Catalog) -> Policy:
    """The policy, also denying the operations behind each merged or renamed tool that it denies."""
    deny = _widened(policy.deny, [catalog.matching(rule, hidden=True) for rule in policy.deny])
    return policy if len(deny) == len(policy.deny) else replace(policy, deny=deny)


def allowing_no_namesake(policy: Policy, operations: Collection[Tool]) -> Policy:
    """The policy, in which an allow rule that is one operation's name means that one alone.

    Otherwise a server that is added later would be let in by having a tool of the same name.
    """
    named = {operation.spec.name: operation for operation in operations}

    def exact(rule: str) -> str:
        meant = named.get(rule)
        if meant is None or not any(op is not meant and matches(op, rule) for op in named.values()):
            return rule
        return escape(f"{meant.source}/{meant.original_name}")

    return replace(policy, allow=list(map(exact, policy.allow))) if policy.allow else policy


def restrict(catalog: Catalog, policy: Policy) -> Catalog:
    """The catalog without what the policy refuses, which also holds for nested calls."""
    if not policy:
        return catalog
    policy = _naming_operations(policy, catalog)
    kept = catalog.only(policy.allows)
    return kept.replace(middleware=(policy, *catalog.middleware))


def _naming_operations(policy: Policy, catalog: Catalog) -> Policy:
    """A rule that names a merged or renamed tool means the operations behind it."""
    policy = allowing_no_namesake(policy, catalog.versions)
    if policy.allow:
        # A glob may deny more than it seems to, but must not allow more.
        allowed = [catalog.matching(rule) for rule in policy.allow if not is_glob(rule)]
        policy = replace(policy, allow=_widened(policy.allow, allowed))
    return denying_by_any_name(policy, catalog)


def _widened(rules: Sequence[str], meant: Sequence[Sequence[Tool]]) -> list[str]:
    missed = (op for found in meant for op in found if not any(matches(op, r) for r in rules))
    return [*rules, *(escape(operation.spec.name) for operation in missed)]
