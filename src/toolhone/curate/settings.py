"""What a curation aims for, and the limits that it keeps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Literal, Self

from toolhone.core.errors import InputError
from toolhone.layouts import kind_named
from toolhone.plan.model import Target

KINDS = ("precedents", "layout", "wording", "merges", "names", "team")
"""The kinds of candidate that trials know."""


@dataclass(frozen=True)
class Limits:
    """The most that one merged tool may hold.

    Attributes:
        parameters: The selector counts as one.
        description_bytes: The description and the selector's explanation of its values, together.
    """

    operations: int = 10
    parameters: int = 12
    description_bytes: int = 2048


@dataclass(frozen=True)
class Settings:
    max_tools: int | None = None
    layout: str | None = None
    """None keeps the earlier plan's layout, which is flat for a new one."""
    namespace: Literal["prefix", "suffix"] = "prefix"
    limits: Limits = Limits()
    target: Target | None = None
    """Where the plan will run. None takes the earlier plan's, or what the sources suggest."""
    precedents: int | None = None
    """How many to show. None keeps the earlier plan's number, or gives a new plan the default."""
    traces: Sequence[str | PathLike[str]] = ()
    """Files or folders of logs, whose bill then decides the layout and the rules for results."""
    client: str | None = None
    """The MCP client that will run the plan. None takes that of the config, or of the logs."""
    token_budget: int | None = None
    """The most that the designed tools may take. By default, no more than they did."""
    system: str | None = None
    """The agent's system prompt, which may name tools."""
    prices: str | None = None
    """As `--prices` takes them."""
    use: Mapping[str, int] = field(default_factory=dict)
    """How often each operation was called, for the designer."""

    def __post_init__(self) -> None:
        if self.max_tools is not None and self.max_tools < 1:
            raise InputError(f"max_tools is {self.max_tools}", remedy="Give a number above 0.")
        if self.target not in (None, "agent", "mcp"):
            raise InputError(f"'{self.target}' is not a target", remedy="Use agent or mcp.")
        if self.precedents is not None and self.precedents < 0:
            raise InputError(f"precedents is {self.precedents}", remedy="Give 0 or more.")
        if self._needs_the_request and self.target == "mcp":
            raise InputError(
                "an MCP server never sees the request, so it cannot show the top k tools",
                remedy="Use --layout search, or --for agent.",
            )

    def aimed(self, default: Target) -> Self:
        """These settings with a target. Asking for top k is asking for an agent."""
        fallback = "agent" if self._needs_the_request else "mcp" if self.client else default
        return replace(self, target=self.target or fallback)

    @property
    def _needs_the_request(self) -> bool:
        return self.layout is not None and kind_named(self.layout).per_request
