"""What picks the tools for a request: a model, or a user's own agent or graph."""

import inspect
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from traceback import walk_tb
from typing import Any, Literal, NamedTuple, Protocol

from toolhone.agent.loop import unanswered
from toolhone.core import Catalog, Tool, ToolCall, ToolSpec, rent
from toolhone.core.catalog import Layout, Precedent
from toolhone.core.errors import InputError
from toolhone.core.jsontext import Json
from toolhone.core.loops import in_thread, stops_the_caller
from toolhone.core.spec import count_tokens
from toolhone.evals.model_cache import CapReached, MeteredModel
from toolhone.evals.returned import field_of, is_message, why_unfinished
from toolhone.execution import Executor
from toolhone.execution.call_shapes import read_call
from toolhone.files.python import import_object
from toolhone.functions.signature import signature_of
from toolhone.layouts.search_tool import SearchTool
from toolhone.models import Message, ModelError, Reply, Usage
from toolhone.models.prompt_fit import DoesNotFit, check_context, check_whole, is_refusal_for_size
from toolhone.models.protocol import SetupError

MOST_TURNS = 3
_MOST_CAUSES = 10
_OUTAGES = (401, 402, 403, 408, 429)
# By name, since each provider's library has its own and few of them are installed.
_UNREACHABLE = ("ConnectionError", "APIConnectionError", "TransportError")
_MODEL_CLIENTS = re.compile(
    r"(openai|anthropic|ollama|litellm|groq|mistralai|cohere|google\.genai|pydantic_ai\.models"
    r"|langchain_core\.language_models)\b"
)
ToolChoice = Literal["auto", "required"]


class Sent(NamedTuple):
    """One model call, as `Bill.add` takes it."""

    messages: Sequence[Message]
    tools: Sequence[ToolSpec]
    system: str | None
    used: Usage


class Crash(Exception):
    """The agent failed by itself, which counts against it. An outage is a `ModelError`."""


class Decision(NamedTuple):
    """A selector's first calls, leaving out its searches for tools."""

    calls: Sequence[ToolCall]
    seconds: float
    usage: Usage | None = None
    sent: Sequence[Sent] = ()
    """Its model calls, where they are known."""
    failure: str | None = None
    """Why it neither called a tool nor answered."""


class Question(NamedTuple):
    """What comes with a request, beside the tools."""

    history: Sequence[tuple[str, str]] = ()
    precedents: Sequence[Precedent] = ()
    """Under the names that are shown."""
    as_read: Sequence[tuple[str, str]] = ()
    """The history and the request as the model reads them, if that is more than was said."""
    needs_no_tool: bool = False


_PLAIN = Question()


class Selector(Protocol):
    @property
    def name(self) -> str: ...

    async def select(self, query: str, shown: Catalog) -> Decision:
        """Decide among the tools of `shown`. Raises ModelError or Crash."""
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
    tool_choice: ToolChoice = "auto"
    """`required` makes it call some tool, except in the cases that need none."""

    @property
    def name(self) -> str:
        return self.model.name

    def forecast(self, query: str, shown: Catalog, question: Question = _PLAIN) -> int:
        """About how many prompt tokens the first request will cost: 0 if it is cached."""
        messages = _opening(query, question)
        if self._model_for(question).has_answered(messages, shown.specs, self.system):
            return 0
        return rent(shown.specs) + count_tokens(self._text(messages))

    async def select(self, query: str, shown: Catalog, question: Question = _PLAIN) -> Decision:
        model, messages = self._model_for(question), _opening(query, question)
        usage, seconds, sent = Usage(), 0.0, list[Sent]()
        for _ in range(MOST_TURNS):
            reply, took = await self.ask(model, messages, shown.specs)
            usage, seconds = usage + reply.usage, seconds + took
            sent.append(Sent(messages, shown.specs, self.system, reply.usage))
            calls = [
                replace(call, arguments=call.arguments or {})
                for call in reply.calls
                if not is_tool_search(call, shown)
            ]
            if calls and reply.stop != "refusal":
                return Decision(calls, seconds, usage, sent)
            if calls or not reply.calls:
                stop = unanswered(reply)
                remedy = " Raise --max-tokens." if reply.stop == "max_tokens" else ""
                return Decision([], seconds, usage, sent, stop.reason + remedy if stop else None)
            results = await Executor(shown).arun(reply.calls)
            messages = [*messages, reply.message, Message.results(results)]
        return Decision([], seconds, usage, sent, f"It only searched, {MOST_TURNS} times.")

    def _model_for(self, question: Question) -> MeteredModel:
        forced = self.tool_choice == "required" and not question.needs_no_tool
        return self.model.requiring_call() if forced else self.model

    def _text(self, messages: Sequence[Message]) -> str:
        return "".join([self.system or "", *(message.text for message in messages)])

    async def ask(
        self, model: MeteredModel, messages: Sequence[Message], specs: Sequence[ToolSpec]
    ) -> tuple[Reply, float]:
        """One reply and its seconds. Raises DoesNotFit if the model did not read it all."""
        text = self._text(messages)
        check_context(specs, text, self.context)
        try:
            reply, seconds = await model.timed(messages, specs, self.system)
        except ModelError as error:
            if is_refusal_for_size(error):
                raise DoesNotFit(str(error), status=error.status) from error
            raise
        check_whole(self.name, specs, text, self.context, reply)
        return reply, seconds


def _opening(query: str, question: Question) -> list[Message]:
    return [
        Message.assistant(text) if role == "assistant" else Message.user(text)
        for role, text in question.as_read or (*question.history, ("user", query))
    ]


class FunctionSelector:
    """Calls `function(query)` or `function(query, tools)`, sync or async.

    `tools` is a catalog of stand-ins that record calls and run nothing. The function returns
    names, calls, a message with calls, an `AgentRun` or a graph's state; or it just calls the
    stand-ins. Its answers are not cached, because its code may have changed.

    `query` is the user's own words. The precedents come with `tools`, where an `Agent` or a
    framework adapter finds them. A parameter named `history` gets the earlier messages.
    """

    def __init__(self, function: Callable[..., Any], name: str = "") -> None:
        self.name = name or getattr(function, "__name__", "selector")
        self._function = function
        self.takes_history = _names_history(function)
        named = ["history"] if self.takes_history else []
        self.takes_tools = _accepts(function, 2, named)
        if not (self.takes_tools or _accepts(function, 1, named)):
            remedy = "Define it as function(query) or function(query, tools)."
            raise InputError(f"the selector '{self.name}' cannot be called", remedy=remedy)

    @classmethod
    def load(cls, reference: str) -> "FunctionSelector":
        """From `module:function` or `file.py:function`."""
        try:
            function = import_object(reference)
        except InputError as error:
            problem = f"the selector did not load: {error.problem}"
            raise InputError(
                problem, path=error.path, line=error.line, remedy=error.remedy
            ) from error
        return cls(function, reference)

    async def call(self, query: str, tools: Catalog, earlier: Sequence[tuple[str, str]]) -> Any:
        """What the function returns or raises. It is given only what it takes."""
        history = [{"role": role, "content": text} for role, text in earlier]
        named = {"history": history} if self.takes_history else {}
        given = [tools] if self.takes_tools else []
        try:
            answer = await in_thread(partial(self._function, query, *given, **named))
            return await answer if inspect.isawaitable(answer) else answer
        except BaseException as error:
            if isinstance(error, Exception) or stops_the_caller(error):
                raise
            # Left to escape, an agent's `sys.exit()` would stop the loop that runs the eval.
            raise RuntimeError(f"it raised {error!r}") from error

    def failure(self, error: Exception) -> ModelError | Crash:
        message = f"{self.name} failed: {type(error).__name__}: {error}"
        return ModelError(message) if _is_outage(error) else Crash(message)

    async def select(self, query: str, shown: Catalog, question: Question = _PLAIN) -> Decision:
        recorded: list[ToolCall] = []
        tools = _stand_ins(shown, question, recorded)
        started = time.perf_counter()
        try:
            answer = await self.call(query, tools, question.history)
            # Text beside recorded calls is the agent's last word, not a tool's name.
            turns = [] if recorded and isinstance(answer, str) else list(_turns(answer))
        except Exception as error:
            raise self.failure(error) from error
        decisions = ([call for call in turn if not is_tool_search(call, shown)] for turn in turns)
        usage = getattr(answer, "usage", None)
        calls = next(filter(None, decisions), recorded)
        return Decision(
            calls,
            time.perf_counter() - started,
            usage if isinstance(usage, Usage) else None,
            failure=None if calls else why_unfinished(answer, needs_words=True),
        )


def _is_outage(error: BaseException | None) -> bool:
    """Whether a provider was down, busy or not set up, by the error or one that led to it.

    The agent's own code and its tools lose connections too, so only a model's client is believed.
    """
    of_a_model = False
    for _ in range(_MOST_CAUSES):
        if error is None:
            break
        names = {kind.__name__ for kind in type(error).__mro__}
        if of_a_model := of_a_model or "ModelAPIError" in names or _is_a_models(error):
            status = getattr(error, "status_code", None) or getattr(error, "status", None)
            if isinstance(status, int):
                return status in _OUTAGES or status >= 500
            if isinstance(error, SetupError | CapReached) or not names.isdisjoint(_UNREACHABLE):
                return True
        error = error.__cause__
    return False


def _is_a_models(error: BaseException) -> bool:
    """Some clients let their transport's errors through, so where it was raised counts too."""
    passed = (str(frame.f_globals.get("__name__")) for frame, _ in walk_tb(error.__traceback__))
    modules = (type(error).__module__, *passed)
    return isinstance(error, ModelError) or any(map(_MODEL_CLIENTS.match, modules))


def _names_history(function: Callable[..., Any]) -> bool:
    try:
        return "history" in list(signature_of(function).parameters)[1:]
    except (TypeError, ValueError):
        return False


def _accepts(function: Callable[..., Any], count: int, named: Sequence[str]) -> bool:
    try:
        signature_of(function).bind(*range(count), **dict.fromkeys(named))
    except (TypeError, ValueError):
        return False
    return True


class _StandIn(Tool):
    def __init__(self, spec: ToolSpec, recorded: list[ToolCall]) -> None:
        self.spec, self._recorded = spec, recorded

    def prepare(self, arguments: Json) -> Json:
        return arguments

    async def execute(self, prepared: Json) -> str:
        self._recorded.append(ToolCall("", self.spec.name, prepared))
        return "This is an evaluation, so the call was only recorded. Make no further call."


def _stand_ins(shown: Catalog, question: Question, recorded: list[ToolCall]) -> Catalog:
    def stand_in(tool: Tool) -> Tool:
        return tool if isinstance(tool, SearchTool) else _StandIn(tool.spec, recorded)

    aliases = {name: stand_in(tool) for name, tool in shown.aliases.items()}
    layout = Layout(precedents=len(question.precedents))
    return Catalog(
        map(stand_in, shown), aliases=aliases, layout=layout, precedents=question.precedents
    )


def _turns(answer: Any) -> Iterator[list[ToolCall]]:
    """The calls of each turn in whatever the function returned."""
    transcript = field_of(getattr(answer, "conversation", answer), "messages")
    if transcript is None and isinstance(answer, list) and any(map(is_message, answer)):
        transcript = answer
    if hasattr(answer, "new_messages"):  # of Pydantic AI
        for message in answer.new_messages():
            calls = getattr(message, "tool_calls", ())
            yield [ToolCall("", call.tool_name, call.args or {}) for call in calls]
    elif transcript is not None or is_message(answer):
        yield from map(_calls_of, [answer] if transcript is None else transcript)
    elif hasattr(answer, "raw_responses"):  # of the OpenAI Agents SDK
        for reply in answer.raw_responses:
            yield [read_call(item)[0] for item in reply.output if item.type == "function_call"]
    elif isinstance(answer, str):
        if len(answer.split()) == 1:
            yield [ToolCall("", answer.strip())]
    elif answer is not None:
        items = answer if isinstance(answer, list | tuple | set) else [answer]
        yield [
            ToolCall("", item) if isinstance(item, str) else read_call(item)[0] for item in items
        ]


def _calls_of(message: Any) -> list[ToolCall]:
    calls = field_of(message, "tool_calls") or field_of(message, "calls")
    if not calls and isinstance(blocks := field_of(message, "content"), list):
        calls = [block for block in blocks if field_of(block, "type") == "tool_use"]
    return [read_call(call)[0] for call in calls or ()]
