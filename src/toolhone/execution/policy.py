"""Which operations may run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from glob import escape
from typing import ClassVar

from toolhone.core.call import ToolResult
from toolhone.core.catalog import Catalog, is_glob
from toolhone.core.catalog import matches as matches
from toolhone.core.errors import ToolError
from toolhone.core.router import Router
from toolhone.core.tool import Invocation, Proceed, Stage, Tool


@dataclass(frozen=True)
class Policy:
    """Middleware that refuses operations, however they are reached. See also `restrict`.

    Attributes:
        read_only: Allow only what is declared read-only. A guess from a name is not enough.
        allow: Globs. If there are any, an operation must match one.
        deny: Globs that an operation must not match. They win over `allow`.
    """

    stage: ClassVar[Stage] = Stage.POLICY

    read_only: bool = False
    allow: Sequence[str] = ()
    deny: Sequence[str] = ()

    def __bool__(self) -> bool:
        return bool(self.read_only or self.allow or self.deny)

    def refusal(self, operation: Tool) -> str | None:
        """Why the operation may not run, or None if it may."""
        if any(matches(operation, pattern) for pattern in self.deny):
            return "a rule denies it"
        if self.allow and not any(matches(operation, pattern) for pattern in self.allow):
            return "it is not on the allow list"
        if self.read_only and not operation.spec.hints.read_only:
            return "only operations that are declared read-only may run"
        return None

    def allows(self, operation: Tool) -> bool:
        return self.refusal(operation) is None

    async def __call__(self, invocation: Invocation, proceed: Proceed) -> ToolResult:
        if reason := self.refusal(invocation.tool):
            invocation.tool.prepare(invocation.arguments)  # an unknown name is not a denied one
            raise ToolError(f"{invocation.name} is not allowed: {reason}.", failure="denied")
        return await proceed(invocation)


def restrict(catalog: Catalog, policy: Policy) -> Catalog:
    """The catalog without what the policy refuses, which also holds for nested calls."""
    if not policy:
        return catalog
    policy = _naming_operations(policy, catalog)
    kept = without_operations(catalog, policy.allows)
    return kept.replace(middleware=(policy, *catalog.middleware))


def without_operations(catalog: Catalog, allowed: Callable[[Tool], bool]) -> Catalog:
    """The catalog less the operations that are not allowed, down to a merged tool's values."""

    def narrowed(tool: Tool) -> Tool | None:
        if isinstance(tool, Router):
            return tool.restricted(allowed)
        return tool if allowed(tool) else None

    tools = [kept for tool in catalog if (kept := narrowed(tool)) is not None]
    aliases = {name: kept for name, tool in catalog.aliases.items() if (kept := narrowed(tool))}
    names = {tool.spec.name for tool in tools}
    gone = {name for name, operation in catalog.operations.items() if not allowed(operation)}
    gone |= catalog.aliases.keys() - aliases.keys()
    routes = {
        name: route
        for name, route in catalog.routes.items()
        if name not in gone and route.tool in names
    }
    examples = {name: queries for name, queries in catalog.examples.items() if name in routes}
    return catalog.replace(tools=tools, aliases=aliases, routes=routes, examples=examples)


def _naming_operations(policy: Policy, catalog: Catalog) -> Policy:
    """A rule that names a merged or renamed tool means the operations behind it."""
    # A glob may deny more than it seems to, but must not allow more.
    allowed = [catalog.matching(rule) for rule in policy.allow if not is_glob(rule)]
    denied = [catalog.matching(rule, hidden=True) for rule in policy.deny]
    return Policy(policy.read_only, _widened(policy.allow, allowed), _widened(policy.deny, denied))


def _widened(rules: Sequence[str], meant: Sequence[Sequence[Tool]]) -> list[str]:
    missed = (op for found in meant for op in found if not any(matches(op, r) for r in rules))
    return [*rules, *(escape(operation.spec.name) for operation in missed)]
