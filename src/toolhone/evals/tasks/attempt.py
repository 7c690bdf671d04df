"""One attempt at one task, by a model in our loop or by the user's own agent."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

from toolhone.agent import Agent, AgentRun, Conversation, Limits, RunFailed, Scope
from toolhone.core import Catalog, Invocation, Proceed, ToolResult, ToolSpec, rent
from toolhone.core.jsontext import Json, to_text
from toolhone.core.secrets import redact
from toolhone.core.tool import Stage
from toolhone.evals.selectors import FunctionSelector, ModelSelector, field_of
from toolhone.evals.tasks.task import Task
from toolhone.models import Message, ModelError, Reply
from toolhone.models.prompt_fit import DoesNotFit
from toolhone.models.protocol import OnText

MEASURES = ("model_calls", "tool_calls", "tool_errors", "tokens", "seconds")
_LONGEST_ENTRY = 2000


@dataclass
class Attempt:
    """What was said and spent. None stands for what the user's agent did not let us count."""

    task: Task
    repeat: int = 0
    model_calls: int | None = None
    tool_calls: int = 0
    tool_errors: int = 0
    tokens: int | None = None
    seconds: float = 0.0
    spec_tokens: int | None = None
    """The rent of the tools that its first request showed."""
    answers: list[str] = field(default_factory=list)
    stops: list[str] = field(default_factory=list)
    """Why each turn that was cut short ended."""
    transcript: list[Json] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    error: str | None = None
    """Why it could not be judged."""

    @property
    def success(self) -> bool:
        return self.error is None and not self.faults

    def to_json(self) -> Json:
        summary = {
            "id": self.task.id,
            "repeat": self.repeat,
            "success": None if self.error else self.success,
            **{name: getattr(self, name) for name in MEASURES},
        }
        if self.success:
            return summary
        told = ("error", "faults", "stops", "transcript")
        return summary | {name: getattr(self, name) for name in told}

    def note(self, role: str, text: str, **more: object) -> None:
        text = redact(text)
        text = text if len(text) <= _LONGEST_ENTRY else f"{text[:_LONGEST_ENTRY]}…"
        self.transcript.append({"role": role, "text": text, **more})

    def note_call(self, name: str, arguments: object, result: ToolResult) -> None:
        self.tool_calls += 1
        self.tool_errors += result.is_error
        self.note("call", to_text(arguments or {}), name=redact(name))
        self.note("result", result.text, failed=result.is_error)

    def note_messages(self, messages: Sequence[Message]) -> None:
        for message, following in zip(messages, [*messages[1:], None], strict=False):
            if message.text:
                self.note(message.role, message.text)
            results = following.tool_results if following else ()
            for call, result in zip(message.calls, results, strict=False):
                self.note_call(call.name, call.arguments, result)

    def spend(self, model_calls: int, tokens: int | None) -> None:
        self.model_calls = (self.model_calls or 0) + model_calls
        if tokens:
            self.tokens = (self.tokens or 0) + tokens


async def by_model(attempt: Attempt, selector: ModelSelector, tools: Catalog, steps: int) -> None:
    """Raises ModelError, and DoesNotFit only if not even the first prompt fits."""
    model = _Asked(selector, attempt)
    agent = Agent(model, tools, limits=Limits(turns=steps))
    conversation = Conversation()
    for turn in attempt.task.turns:
        model.must_call = selector.tool_choice == "required" and bool(turn.calls)
        try:
            run = await agent.arun(turn.query, conversation=conversation)
        except RunFailed as failure:
            run, cause = failure.run, failure.__cause__
            # To outgrow the context on the way is a layout's own doing, and so is judged.
            if not (isinstance(cause, DoesNotFit) and attempt.model_calls):
                attempt.note_messages(run.conversation.messages[len(conversation.messages) :])
                raise (cause if isinstance(cause, ModelError) else failure) from None
        attempt.note_messages(run.conversation.messages[len(conversation.messages) :])
        _note_ending(attempt, run)
        conversation = run.conversation


def _note_ending(attempt: Attempt, run: AgentRun) -> None:
    attempt.answers.append(run.text if run.value is None else to_text(run.value))
    if not run.ok:
        attempt.stops.append(redact(run.reason))


class _Asked:
    """The eval's model for one attempt. Only a turn's first reply can be made to hold a call."""

    def __init__(self, selector: ModelSelector, attempt: Attempt) -> None:
        self.name, self.must_call = selector.name, False
        self._selector, self._attempt = selector, attempt
        self._model = selector.model.repeated(attempt.repeat)

    async def complete(
        self,
        messages: Sequence[Message],
        tools: Sequence[ToolSpec] = (),
        *,
        system: str | None = None,
        on_text: OnText | None = None,
    ) -> Reply:
        attempt, started = self._attempt, perf_counter()
        model = self._model.requiring_call() if self.must_call else self._model
        self.must_call = False
        if attempt.spec_tokens is None:
            attempt.spec_tokens = rent(tools)
        reply, seconds = await self._selector.ask(model, messages, tools)
        # A cached reply counts for as long as it took at first.
        attempt.seconds += seconds - (perf_counter() - started)
        attempt.spend(1, reply.usage.total_tokens)
        return reply


async def by_function(attempt: Attempt, agent: FunctionSelector, tools: Catalog) -> None:
    """Call the user's agent for each turn, on `watched` tools. Raises ModelError if it raises."""
    history: list[tuple[str, str]] = []
    for turn in attempt.task.turns:
        attempt.note("user", turn.query)
        with Scope() as scope:
            try:
                answer = await agent.call(turn.query, tools, history)
            except Exception as error:
                raise ModelError(f"{agent.name} failed: {type(error).__name__}: {error}") from error
        if scope.model_calls:
            attempt.spend(scope.model_calls, scope.usage.total_tokens)
        elif spent := _spent_on(answer):
            attempt.spend(*spent)
        if isinstance(answer, AgentRun):
            _note_ending(attempt, answer)
        else:
            attempt.answers.append(_words_of(answer))
        attempt.note("assistant", attempt.answers[-1])
        history += [("user", turn.query), ("assistant", attempt.answers[-1])]


def watched(tools: Catalog, attempt: Attempt) -> Catalog:
    """The tools, noting each call that an agent makes through any host."""
    return tools.replace(middleware=(_Watch(attempt), *tools.middleware))


class _Watch:
    stage = Stage.METRICS

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt

    async def __call__(self, invocation: Invocation, proceed: Proceed) -> ToolResult:
        result = await proceed(invocation)
        if invocation.parent is None:
            self._attempt.note_call(invocation.name, invocation.arguments, result)
        return result


def _replies(answer: Any) -> list[Any]:
    """The model's messages since the last request, in a graph's state or a list of messages."""
    messages = answer if isinstance(answer, list) else field_of(answer, "messages")
    replies: list[Any] = []
    for message in messages if isinstance(messages, list) else [answer]:
        role = field_of(message, "role") or field_of(message, "type")
        if role in ("user", "human"):
            replies.clear()
        elif role in ("assistant", "ai"):
            replies.append(message)
    return replies


def _spent_on(answer: Any) -> tuple[int, int | None] | None:
    """Model calls and tokens, as Pydantic AI, the OpenAI Agents SDK or LangChain report them."""
    usage = getattr(getattr(answer, "context_wrapper", answer), "usage", None)
    if not hasattr(usage, "requests") and callable(usage):
        usage = usage()
    if isinstance(requests := getattr(usage, "requests", None), int):
        return requests, getattr(usage, "total_tokens", None)
    replies = _replies(answer)
    counts = [field_of(field_of(reply, "usage_metadata"), "total_tokens") for reply in replies]
    # A lone message is the last of who knows how many.
    if not replies or replies[0] is answer:
        return None
    return len(replies), sum(filter(None, counts))


def _words_of(answer: Any) -> str:
    for name in ("final_output", "output"):
        if (output := field_of(answer, name)) is not None:
            return to_text(output)
    if replies := _replies(answer):
        return "".join(_texts(field_of(replies[-1], "content") or ""))
    return "" if answer is None else to_text(answer)


def _texts(content: Iterable[Any]) -> Iterator[str]:
    for block in [content] if isinstance(content, str) else content:
        yield block if isinstance(block, str) else field_of(block, "text") or ""
