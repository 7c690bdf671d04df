"""What a curation aims for, and the limits that it keeps."""

from dataclasses import dataclass
from typing import Literal

from toolhone.core.catalog import LayoutKind
from toolhone.core.errors import InputError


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
    layout: LayoutKind | None = None
    """None keeps the earlier plan's layout, which is flat for a new one."""
    namespace: Literal["prefix", "suffix"] = "prefix"
    limits: Limits = Limits()

    def __post_init__(self) -> None:
        if self.max_tools is not None and self.max_tools < 1:
            raise InputError(f"max_tools is {self.max_tools}", remedy="Give a number above 0.")
        if self.layout not in (None, "flat", "top-k", "search"):
            raise InputError(
                f"'{self.layout}' is not a layout", remedy="Use flat, top-k or search."
            )
