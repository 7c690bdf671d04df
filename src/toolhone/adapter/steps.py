"""A program's calls as a host stores them. Their ids and results are all that a journal needs.

Checkpoints hold these forms, so they must not change.
"""

import asyncio
import json
import re
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import sha256
from typing import NamedTuple, get_args

from toolhone.core import ToolCall, ToolResult
from toolhone.core.errors import Failure, NotSent
from toolhone.core.jsontext import Json, to_json
from toolhone.execution.approval import AskedAhead
from toolhone.execution.journal import REMARK

_ID = re.compile(r"step_([0-9a-f]{6})_([prw][0-9a-f]{11})_(\d+)x([0-9a-f]{6})(?:_(\d+))?")
_RESULT, _ERROR, _STARTED = '{"result":', '{"error":', '{"toolhone_started":'
NOT_RUN = '{"not_run":"The calls before it did not go as was expected."}'
_STARTED_NOTE = "Its calls follow this one. If none does, nothing was done."
_SECONDS_TO_ARRIVE = 2.0


class Step(NamedTuple):
    """What a call's id says.

    Attributes:
        program: Stands for the id of the call that started the program.
        round: How many times the program has asked for calls.
        turn: Its place among calls that must be made in order.
    """

    program: str
    place: str
    round: int
    batch: str
    turn: int | None = None

    @property
    def id(self) -> str:
        order = "" if self.turn is None else f"_{self.turn}"
        return f"step_{self.program}_{self.place}_{self.round}x{self.batch}{order}"


def step_of(call_id: str | None) -> Step | None:
    if (found := _ID.fullmatch(call_id or "")) is None:
        return None
    turn = None if found[5] is None else int(found[5])
    return Step(found[1], found[2], int(found[3]), found[4], turn)


def mark_of(call_id: str) -> str:
    return sha256(call_id.encode(errors="replace")).hexdigest()[:6]


def started(arguments: Json | None) -> str:
    """The host's result for a call to a program. It has the arguments, if someone changed them."""
    changed = {} if arguments is None else {"arguments": arguments}
    now = datetime.now().astimezone().isoformat()
    return to_json({"toolhone_started": now, **changed, "note": _STARTED_NOTE})


def start_in(text: str) -> tuple[datetime, Json | None] | None:
    for line in text.split("\n"):
        if line.startswith(_STARTED):
            with suppress(ValueError):
                found = json.loads(line)
                return datetime.fromisoformat(found["toolhone_started"]), found.get("arguments")
    return None


def stored(result: ToolResult, value: object) -> str:
    """One line that only a real result has, so that a guard's refusal is never taken for one."""
    failed: Json = {"error": result.text, "failure": result.failure}
    if isinstance(result.exception, NotSent | ConnectionRefusedError):
        failed["unsent"] = True
    line = to_json(failed if result.is_error else {"result": value})
    return "\n".join(filter(None, [(result.meta or {}).get(REMARK), line]))


def restored(text: str) -> ToolResult | None:
    """What the host holds is what counts: a guard may have masked it. None if it was not run."""
    lines = text.split("\n")
    if NOT_RUN in lines:
        return None
    line = next((each for each in lines if each.startswith((_RESULT, _ERROR))), "")
    try:
        found = json.loads(line)
    except ValueError:  # no such line, or one in which a number was masked
        found = {"result": line[len(_RESULT) : -1]} if line.startswith(_RESULT) else {}
    if "result" in found:
        result = ToolResult.of(found["result"])
    elif found.get("failure") in get_args(Failure):
        unsent = NotSent(found["error"], failure=found["failure"]) if found.get("unsent") else None
        result = ToolResult(text=found["error"], failure=found["failure"], exception=unsent)
    else:
        return ToolResult(text=text, failure="denied")
    if remark := " ".join(each for each in lines if each and each != line):
        result.meta = {REMARK: remark}
    return result


@dataclass
class Batch:
    """The calls of one round, which a host starts at once. A restart loses it, and no result.

    Attributes:
        paused: The host's signal, once a guard holds one of them for a person.
        refusal: Why none of them may run, if an approver said no.
    """

    calls: list[ToolCall] = field(default_factory=list)
    ahead: AskedAhead = field(default_factory=AskedAhead)
    refusal: ToolResult | None = None
    paused: Exception | None = None
    results: dict[str, ToolResult] = field(default_factory=dict)
    _arrived: dict[int, Future[None]] = field(default_factory=dict)
    _ran: dict[int, Future[bool]] = field(default_factory=dict)

    async def arrive(self, turn: int) -> bool:
        """Wait for the call before this one. False if that was not run, or a guard holds it."""
        if (earlier := self._ran.get(turn)) and earlier.done():  # it paused, and is back
            del self._ran[turn]
        self._came(turn)
        if turn == 0:
            return True
        came = asyncio.wrap_future(self._arrived.setdefault(turn - 1, Future()))
        if not (await asyncio.wait([came], timeout=_SECONDS_TO_ARRIVE))[0]:
            return False
        return await asyncio.shield(asyncio.wrap_future(self._ran.setdefault(turn - 1, Future())))

    def resume(self) -> None:
        """Forget the calls that paused, since they will come again."""
        self.paused = None
        self._ran = {at: ran for at, ran in self._ran.items() if ran.done() and ran.result()}
        self._arrived = {at: self._arrived[at] for at in self._ran}

    def _came(self, turn: int) -> None:
        with suppress(InvalidStateError):
            self._arrived.setdefault(turn, Future()).set_result(None)

    def leave(self, turn: int, ran: bool) -> None:
        self._came(turn)
        with suppress(InvalidStateError):
            self._ran.setdefault(turn, Future()).set_result(ran)
