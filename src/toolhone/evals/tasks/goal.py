"""The state that a task should leave, found by replaying its calls."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from toolhone.core.jsontext import Json, to_json
from toolhone.core.secrets import redact
from toolhone.evals.case_files import operation_named
from toolhone.evals.tasks.environment import Environment, Subject
from toolhone.execution import Executor

_MOST_DIFFERENCES = 5
_LONGEST_VALUE = 200
_ABSENT = object()


@dataclass(frozen=True)
class Goal:
    """
    Attributes:
        results: Each of the task's own calls that worked: its name, arguments and result.
        idle: Doing nothing would pass.
        complaint: What the first of the task's own calls that failed said.
        unjudged: Why no attempt can be judged, if so.
    """

    state: Any
    idle: bool = False
    complaint: str | None = None
    unjudged: str | None = None
    results: Sequence[tuple[str, Json, str]] = ()


async def replay(environment: Environment, subject: Subject) -> Goal:
    """Run the task's own calls, on the tools as they are before any plan."""
    task, own = environment.task, environment.catalog.uncurated
    if slip := task.slip:
        return Goal(None, unjudged=slip)
    runnable = Subject().bound(own, within=environment)
    start, complaint, results = await environment.state(), None, []
    for name, arguments in (call for turn in task.turns for call in turn.calls):
        tools = runnable
        if name not in own:
            tools = Subject(subject.sources).bound(own, within=environment)
            name = operation_named(task.row, name, tools)
        result = await Executor(tools).dispatch(name, arguments)
        if result.failure in ("invalid_arguments", "unavailable"):
            return Goal(None, unjudged=redact(f"Its own call cannot be replayed. {result.text}"))
        if result.is_error:
            complaint = complaint or redact(f"{name}: {result.text}")
        else:
            results.append((name, arguments, result.text))
    state = await environment.state()
    idle = not (differences(state, start) or task.needs or task.unsaid([""] * len(task.turns)))
    if idle and complaint:  # the call that failed may be the one that was to change something
        return Goal(None, unjudged=f"Its own call failed, and left nothing to check. {complaint}")
    return Goal(state, idle, complaint, results=results)


def differences(expected: Any, found: Any) -> list[str]:
    """The first few places where two states differ. None, only if they are equal."""
    if expected == found:
        return []
    listed = list(islice(_differences(expected, found, "state"), _MOST_DIFFERENCES))
    return listed or ["state is not equal to the expected one"]


def _differences(expected: Any, found: Any, place: str) -> Iterator[str]:
    if expected == found:
        return
    if isinstance(expected, list | tuple) and type(expected) is type(found):
        expected, found = dict(enumerate(expected)), dict(enumerate(found))
    if isinstance(expected, Mapping) and isinstance(found, Mapping):
        for key in {**expected, **found}:
            step = f".{key}" if isinstance(key, str) and key.isidentifier() else f"[{key!r}]"
            yield from _differences(
                expected.get(key, _ABSENT), found.get(key, _ABSENT), place + step
            )
    else:
        yield redact(f"{place} is {_shown(found)}, and should be {_shown(expected)}")


def _shown(value: Any) -> str:
    text = "absent" if value is _ABSENT else redact(to_json(value))
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"
