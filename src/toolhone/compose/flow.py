"""Steps that run other steps: over a list, side by side, or one of several."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from enum import Enum
from typing import Any, Unpack

from toolhone.compose.step import (
    Details,
    Flow,
    Step,
    StepOptions,
    StepRun,
    Work,
    as_step,
    first_failed,
    require_all,
)
from toolhone.compose.values import Reader, fields_of, shortened
from toolhone.core.errors import DefinitionError, ToolError
from toolhone.core.jsontext import to_text
from toolhone.core.loops import all_of
from toolhone.core.tool import Tool


class FanOut(Step):
    """Runs `each` on every item of a list, and passes on the successes in the list's order.

    It takes `Step`'s options too; its `transform` gives the list.

    Args:
        each: A tool, a step or a list of steps. Their transforms can read `outputs["item"]`.
        concurrency: How many items run at once.
        min_successes: The step fails with fewer. By default every item must succeed.
        max_item_chars: Each item's result is cut to this size.
    """

    def __init__(
        self,
        each: Work,
        *,
        concurrency: int = 8,
        min_successes: int | None = None,
        max_item_chars: int | None = None,
        **options: Unpack[StepOptions],
    ) -> None:
        if concurrency < 1 or (max_item_chars is not None and max_item_chars < 1):
            raise DefinitionError("A fan-out's concurrency and max_item_chars must be above 0.")
        self._each, self._concurrency = as_step(each), concurrency
        self._min_successes, self._max_item_chars = min_successes, max_item_chars
        self._configure(self._each.name, options)

    def entry(self) -> Tool | None:
        return None

    def _own_tools(self) -> Iterator[Tool]:
        return self._each.tools()

    async def _perform(self, given: Any, flow: Flow, details: Details) -> Any:
        if not isinstance(given, Iterable) or isinstance(given, str | bytes | Mapping):
            raise ToolError(f"a fan-out needs a list, and got {type(given).__name__}")
        items = list(given)
        waiting = iter(enumerate(items))
        runs: dict[int, StepRun] = {}

        async def work() -> None:
            for index, item in waiting:
                run = await self._each.run(item, flow.including("item", item), str(index))
                runs[index] = self._bounded(run)

        await all_of(
            work() for _ in range(min(1 if flow.one_by_one else self._concurrency, len(items)))
        )
        parts = details.parts = [runs[index] for index in range(len(items))]
        values = [run.value for run in parts if run.ok]
        needed = len(items) if self._min_successes is None else self._min_successes
        if len(values) < needed:
            raise _too_few(len(values), needed, parts)
        return values

    def _bounded(self, run: StepRun) -> StepRun:
        if self._max_item_chars is None or not run.ok:
            return run
        try:
            return replace(run, value=shortened(run.value, self._max_item_chars))
        except ToolError as error:
            return replace(run, status="failed", value=None, error=str(error), failure="tool_error")


def _too_few(successes: int, needed: int, parts: list[StepRun]) -> ToolError:
    message = f"{successes} of {len(parts)} items succeeded, and {needed} must"
    if (failed := first_failed(parts)) is None:
        return ToolError(message)
    cause = f"Item {failed.name}: {failed.error}"
    return ToolError(f"{message}. {cause}", failure=failed.failure or "tool_error")


class Branches(Step):
    """Gives the same value to every branch at once, and passes on their outputs by name.

    A branch that fails does not stop the others. It fails this step unless it has its own
    `on_error`.
    """

    def __init__(self, branches: Mapping[str, Work], **options: Unpack[StepOptions]) -> None:
        self._branches = _named_steps(branches, "Branches")
        self._configure("branches", options)

    def entry(self) -> Tool | None:
        first, *others = (step.entry() for step in self._branches.values())
        names = first and first.spec.parameters.keys()
        alike = all(other and other.spec.parameters.keys() == names for other in others)
        return first if alike else None

    def _own_tools(self) -> Iterator[Tool]:
        for step in self._branches.values():
            yield from step.tools()

    async def _perform(self, given: Any, flow: Flow, details: Details) -> Any:
        branches = self._branches.items()
        if flow.one_by_one:
            parts = [await step.run(given, flow, name) for name, step in branches]
        else:
            parts = await all_of(step.run(given, flow, name) for name, step in branches)
        details.parts = parts
        require_all(parts)
        return {run.name: run.value for run in parts}


class Switch(Step):
    """Routes the value to the one case that its key names.

    Args:
        key: A field of the value, or a function of `(value)` or `(value, outputs)`.
        cases: A tool, a step or a list of steps for each key.
        default: Runs for any other key. Without it, another key fails the step.
    """

    def __init__(
        self,
        key: str | Callable[..., Any],
        cases: Mapping[Any, Work],
        *,
        default: "Work | None" = None,
        **options: Unpack[StepOptions],
    ) -> None:
        self._key = Reader(_field(key) if isinstance(key, str) else key, "key")
        self._cases = {_label(case): step for case, step in _named_steps(cases, "Switch").items()}
        self._default = None if default is None else as_step(default)
        self._configure("switch", options)

    def entry(self) -> Tool | None:
        return None

    def _own_tools(self) -> Iterator[Tool]:
        for step in (*self._cases.values(), self._default):
            yield from step.tools() if step else ()

    async def _perform(self, given: Any, flow: Flow, details: Details) -> Any:
        label = _label(await self._key(given, flow.outputs))
        if (step := self._cases.get(label, self._default)) is None:
            raise ToolError(f"there is no case for '{label:.80}' among: {', '.join(self._cases)}")
        details.parts = [await step.run(given, flow, label if label in self._cases else "default")]
        require_all(details.parts)
        return details.parts[0].value


def _field(name: str) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        fields = fields_of(value)
        return getattr(value, name) if fields is None else fields.get(name)

    return read


def _label(key: Hashable) -> str:
    """Keys compare as text, so that an enum finds its value's case and YAML's `1` finds 1."""
    return to_text(key.value if isinstance(key, Enum) else key)


def _named_steps(works: Mapping[Any, Work], owner: str) -> dict[Any, Step]:
    if not isinstance(works, Mapping) or not works:
        raise DefinitionError(f"{owner} needs a dict with at least one tool or step.")
    return {name: as_step(work) for name, work in works.items()}
