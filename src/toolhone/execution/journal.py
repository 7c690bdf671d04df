"""The calls that a program has made, with their results, so that none is made twice.

A program is a pipeline or a script. Given a journal it runs again from its start, takes each result
from there, and stops at the calls that have none. Whoever holds the journal makes those calls and
resumes it, in this process or in another.
"""

from abc import abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import sha256
from typing import NamedTuple

from toolhone.core.call import ToolCall, ToolResult
from toolhone.core.errors import NotSent, control_flow_in
from toolhone.core.jsontext import Json, to_json
from toolhone.core.risk import Risk, risk_of
from toolhone.core.router import Router, Target
from toolhone.core.spec import ToolSpec
from toolhone.core.tool import Tool
from toolhone.schema.validate import SchemaTool

FINISHED = "toolhone/finished"
"""Set in the `meta` of a program's result, if its text is the answer for the user."""
PARTIAL = "toolhone/partial"
"""In a failed program's `meta`: it had written something by then."""
REMARK = "toolhone/remark"
"""In a recorded result's `meta`: what someone added to it, such as that they edited the call."""

EDITED = "The user changed its arguments."
NO_FALLBACK = "Its fallback was not called, since this call may have taken effect. Check first."

STEP, READ, WRITE = "p", "r", "w"


def place_of(kind: str, *identity: object) -> str:
    """Names one call of a program, the same on every run. It begins with the kind of call."""
    return kind + sha256(to_json(identity).encode(errors="replace")).hexdigest()[:11]


class Wanted(NamedTuple):
    """A call to one operation, which a program asks for."""

    place: str
    tool: Tool
    arguments: Json


class Written(NamedTuple):
    """A write that took effect, or may have."""

    name: str
    arguments: Json
    result: ToolResult
    is_old: bool = False
    """It was made for the request before this one."""


def carried(unrepaired: Sequence[Written]) -> list[Written]:
    """What the next request must not repeat: it may only say "try again". A later one may."""
    return [each._replace(is_old=True) for each in unrepaired if not each.is_old]


class Unanswered(BaseException):
    """Stops a program at calls that its journal lacks. No step's error rule may catch it."""


@dataclass
class Journal:
    """One run of a program.

    Attributes:
        started: The program's clock, which stands still so that every replay goes the same way.
        answers: By place.
        unrepaired: What the failed programs of this request wrote. A program takes their results
            instead of repeating them, and leaves here what the next one must not repeat.
        wanted: The calls to make next, once `Unanswered` has been raised.
        in_order: They must be made one by one, and each only while the program still asks for it.
        looks_ahead: The program may ask for its later writes too, so that they are shown together.
        rehearses: Without it, a script asks for nothing but its very next call.
    """

    started: datetime = field(default_factory=lambda: datetime.now().astimezone())
    answers: dict[str, ToolResult] = field(default_factory=dict)
    unrepaired: Sequence[Written] = ()
    wanted: list[Wanted] = field(default_factory=list)
    in_order: bool = False
    looks_ahead: bool = True
    rehearses: bool = True

    def answer(self, call: Wanted) -> ToolResult:
        if (recorded := self.answers.get(call.place)) is None:
            self.wanted.append(call)
            raise Unanswered
        return recorded


Make = Callable[[], Awaitable[ToolResult]]


@dataclass
class ProgramHost:
    """What the programs of one request share.

    Attributes:
        unrepaired: What the failed ones wrote.
        around: Makes each of a script's calls, for a host that counts or shows them.
    """

    unrepaired: Sequence[Written] = ()
    around: Callable[[ToolCall, Make], Awaitable[ToolResult]] = lambda call, make: make()


program_host: ContextVar[ProgramHost | None] = ContextVar("toolhone_scripts", default=None)


class Program(SchemaTool):
    """A tool that only asks for calls. `execute` makes them; `resume` leaves that to a host."""

    delegates = True

    @abstractmethod
    async def resume(self, prepared: Json, journal: Journal) -> ToolResult:
        """The result, if the journal is complete. Otherwise it raises `Unanswered`."""


def cannot_pause(error: BaseException, writes: Sequence[Written]) -> ToolResult | None:
    """The result of a program that a host would resume from its start, if that repeats a write."""
    if not (writes and control_flow_in(error)):
        return None
    done = ", ".join(dict.fromkeys(each.name for each in writes))
    text = f"Pausing here would repeat what is done ({done}). Call the rest directly."
    return ToolResult(text=text, failure="denied", meta={PARTIAL: True})


def picks(tool: Tool) -> bool:
    """Whether a host would not know this tool. It does know an operation that was absorbed."""
    return isinstance(tool, Router) and tool.stands_for is None


def parts_of(tool: Tool, arguments: Json) -> list[Target]:
    """The calls that a host would have seen for this one, without a plan. Raises ToolError."""
    if not (isinstance(tool, Router) and picks(tool)):
        return [Target(tool, arguments)]
    return [part for each in tool.select(arguments) for part in parts_of(each.tool, each.arguments)]


def is_repeatable(spec: ToolSpec) -> bool:
    return bool(spec.hints.read_only or spec.hints.idempotent)


def seems_to_write(spec: ToolSpec) -> bool:
    return not is_repeatable(spec) and risk_of(spec).risk is not Risk.READ


def may_have_written(spec: ToolSpec, result: ToolResult) -> bool:
    """Whether a call that failed may have had an effect that a second call would double."""
    if is_repeatable(spec) or isinstance(result.exception, NotSent | ConnectionRefusedError):
        return False
    if result.failure in ("exception", "unavailable") or PARTIAL in (result.meta or ()):
        return seems_to_write(spec)
    # A source says so itself, as for a reply that broke off or a gateway's 504.
    return result.failure == "timeout" or (result.is_error and "have taken effect" in result.text)
