"""The settings that several kinds of resilience middleware share."""

from collections.abc import Collection
from typing import Literal, get_args

from toolhone.core.errors import DefinitionError, Failure
from toolhone.core.tool import Tool

Per = Literal["tool", "source"]

NO_ANSWER: tuple[Failure, ...] = ("timeout", "unavailable")
FAULTS: tuple[Failure, ...] = (*NO_ANSWER, "exception")


def scope_of(tool: Tool, per: Per) -> tuple[str, str]:
    """What shares a breaker or a limit. A tool without a source stands alone."""
    return tool.source, "" if per == "source" and tool.source else tool.spec.name


def check_positive(owner: str, **settings: float) -> None:
    for name, value in settings.items():
        if not value > 0:
            raise DefinitionError(f"{owner}: {name} must be above 0, not {value!r}.")


def checked_per(owner: str, per: Per) -> Per:
    if per not in get_args(Per):
        raise DefinitionError(f"{owner}: per must be 'tool' or 'source', not {per!r}.")
    return per


def checked_failures(owner: str, failures: Collection[Failure]) -> frozenset[Failure]:
    # Nothing may work round a refusal.
    known = [kind for kind in get_args(Failure) if kind != "denied"]
    if isinstance(failures, str) or any(kind not in known for kind in failures):
        raise DefinitionError(f"{owner}: 'on' must be a list of: {', '.join(known)}.")
    return frozenset(failures)
