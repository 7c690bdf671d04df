"""What picks the tools for a request, and a model as one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from toolhone.core import Catalog, ToolCall, count_tokens, rent
from toolhone.evals.fit import DoesNotFit, check_limits, check_whole, is_refusal_for_size
from toolhone.evals.metering import MeteredModel
from toolhone.execution import Executor
from toolhone.models import Message, ModelError, Reply, Usage
from toolhone.search import SearchTool

MOST_TURNS = 3


class Decision(NamedTuple):
    """A selector's first calls, leaving out its searches for tools."""

    calls: Sequence[ToolCall]
    seconds: float
    usage: Usage | None = None


class Selector(Protocol):
    @property
    def name(self) -> str: ...

    async def select(self, query: str, shown: Catalog) -> Decision:
        """Decide among the tools of `shown`. Raises ModelError."""
        ...


def is_tool_search(call: ToolCall, shown: Catalog) -> bool:
    """Whether the call goes to the layout's own search, the one tool that an eval runs."""
    return isinstance(shown.get(call.name), SearchTool)


@dataclass(frozen=True)
class ModelSelector:
    """A bare model. When it searches for tools it gets the results, and decides again."""

    model: MeteredModel
    system: str | None = None
    context: int | None = None
    """The model's context size in tokens, if it is known."""

    @property
    def name(self) -> str:
        return self.model.name

    def forecast(self, query: str, shown: Catalog) -> int:
        """About how many prompt tokens the first request will cost: 0 if it is cached."""
        if self.model.has_answered([Message.user(query)], shown.specs, self.system):
            return 0
        return rent(shown.specs) + count_tokens(f"{self.system or ''}{query}")

    async def select(self, query: str, shown: Catalog) -> Decision:
        messages, usage, seconds = [Message.user(query)], Usage(), 0.0
        for _ in range(MOST_TURNS):
            reply, took = await self._ask(messages, shown)
            usage, seconds = usage + reply.usage, seconds + took
            calls = [call for call in reply.calls if not is_tool_search(call, shown)]
            if calls or not reply.calls:
                return Decision(calls, seconds, usage)
            results = await Executor(shown).arun(reply.calls)
            messages = [*messages, reply.message, Message.results(results)]
        return Decision([], seconds, usage)

    async def _ask(self, messages: list[Message], shown: Catalog) -> tuple[Reply, float]:
        text = f"{self.system or ''}{messages[0].text}"
        check_limits(self.name, shown.specs, text, self.context)
        try:
            reply, seconds = await self.model.timed(messages, shown.specs, self.system)
        except ModelError as error:
            if is_refusal_for_size(error):
                raise DoesNotFit(str(error), status=error.status) from error
            raise
        check_whole(self.name, shown.specs, text, self.context, reply)
        if reply.stop == "max_tokens" and not (reply.calls or reply.text):
            raise ModelError("The reply was cut off before any decision. Raise --max-tokens.")
        return reply, seconds
