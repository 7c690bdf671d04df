"""The calls that a program has made, with their results, so that none is made twice.

A program is a pipeline or a script. Given a journal it runs again from its start, takes each result
from there, and stops at the calls that have none. Whoever holds the journal makes those calls and
resumes it, in this process or in another.
"""

import json
import re
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from datetime import datetime
from hashlib import sha256
from typing import Any, NamedTuple

from toolhone.core.call import ToolCall, ToolResult
from toolhone.core.errors import NotSent, control_flow_in
from toolhone.core.jsontext import Json, to_json
from toolhone.core.risk import Risk, risk_of
from toolhone.core.router import Router, Target
from toolhone.core.spec import ToolSpec
from toolhone.core.tool import Invocation, Proceed, Tool
from toolhone.schema.validate import SchemaTool, repair
from toolhone.schema.walk import types_of

FINISHED = "toolhone/finished"
"""Set in the `meta` of a program's result, if its text is the answer for the user."""
PARTIAL = "toolhone/partial"
"""In a failed program's `meta`: it had written something by then."""
REMARK = "toolhone/remark"
"""In a recorded result's `meta`: what someone added to it, such as that they edited the call."""

TOOK_EFFECT = "have taken effect"
"""The words by which a failure says that the call may have worked."""
NO_FALLBACK = "Its fallback was not called, since this call may have taken effect. Check first."

STEP, READ, WRITE = "p", "r", "w"
_EDITED = "The user changed its arguments to "
_ID = re.compile(r"(?i:(^|_)(id|number))$|I[dD]$")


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
    """It is not kept past this request, and a model is told when it is not made again."""
    asked: Json | None = None
    """The program's own arguments, if a person changed them."""
    is_told: bool = False
    """A call that resembled it was stopped, so the next such call is meant."""

    @classmethod
    def of(cls, call: Wanted, result: ToolResult) -> "Written":
        remark = (result.meta or {}).get(REMARK, "")
        with suppress(ValueError):  # there was no edit, or a guard has masked it
            made, _ = json.JSONDecoder().raw_decode(remark.partition(_EDITED)[2])
            return cls(call.tool.spec.name, made, result, asked=call.arguments)
        return cls(call.tool.spec.name, call.arguments, result)

    def is_call(self, tool: Tool, arguments: Json) -> bool:
        """Whether it is this call, however either is spelt."""
        return self.name == tool.spec.name and any(
            each == arguments or _meant(tool, each) == _meant(tool, arguments)
            for each in (self.arguments, self.asked)
            if each is not None
        )

    def resembles(self, spec: ToolSpec, arguments: Json) -> bool:
        """Whether nothing shows that a call to the same operation is about another thing.

        An amount or a text does not: a script may work out another each time that it runs.
        """

        def differs(name: str) -> bool:
            pair = [str(each.get(name)) for each in (self.arguments, arguments)]
            kinds = {*types_of(spec.parameters[name], spec.input_schema)}
            return "number" not in kinds and pair[0] != pair[1] and " " not in "".join(pair)

        required = [name for name in spec.parameters if name in spec.required]
        return not any(map(differs, [*required[:1], *filter(_ID.search, required)]))


def _meant(tool: Tool, arguments: Json) -> Any:
    schema, parameters = tool.spec.input_schema, tool.spec.parameters
    defaults = [
        (name, each["default"])
        for name, each in parameters.items()
        if isinstance(each, dict) and "default" in each
    ]
    given = dict(each for each in repair(arguments, schema, schema).items() if each not in defaults)
    with suppress(Exception):  # a person's edit may be invalid
        if isinstance(prepared := tool.prepare(given), dict):
            return prepared
    return given


def as_edited(result: ToolResult, arguments: object) -> ToolResult:
    return replace(result, meta={**(result.meta or {}), REMARK: _EDITED + to_json(arguments)})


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


async def without_repeats(invocation: Invocation, proceed: Proceed) -> ToolResult:
    """Middleware for a model's plain call, which may be its repair of a script."""
    host, tool = program_host.get(), invocation.tool
    if host and host.unrepaired and invocation.parent is None and seems_to_write(tool.spec):
        for at, each in enumerate(known := [*host.unrepaired]):
            if not each.is_told and each.is_call(tool, invocation.arguments):
                known[at], host.unrepaired = each._replace(is_told=True), known
                text = (
                    "Not run again, since a script has made this call. Ask once more if you mean "
                    f"to make it twice. Its answer was: {each.result.text}"
                )
                return ToolResult(text=text, failure="denied")
    return await proceed(invocation)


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
    return is_unsure(result)


def is_unsure(result: ToolResult) -> bool:
    """It timed out, or its source says so itself, as for a reply that broke off or a 504."""
    return result.failure == "timeout" or (result.is_error and TOOK_EFFECT in result.text)
