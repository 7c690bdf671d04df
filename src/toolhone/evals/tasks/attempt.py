"""One attempt at one task, by a model in our loop or by the user's own agent."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Any

from toolhone.agent import Agent, Limits, Scope
from toolhone.core import Catalog, Invocation, Proceed, ToolResult, ToolSpec, rent
from toolhone.core.jsontext import Json, to_text
from toolhone.core.names import portable
from toolhone.core.secrets import redact
from toolhone.core.tool import Stage
from toolhone.evals.returned import field_of, replies_of, why_unfinished, words_of
from toolhone.evals.runner import charged, reported
from toolhone.evals.selectors import FunctionSelector, ModelSelector, Sent
from toolhone.evals.tasks.task import Task
from toolhone.layouts.code import RUN_SCRIPT
from toolhone.models import Message, ModelError, Reply, Usage
from toolhone.models.prompt_fit import DoesNotFit
from toolhone.models.protocol import OnText
from toolhone.teams import Supervisor, planned_team
from toolhone.teams.team import Team
from toolhone.usage.bill import Bill

MEASURES = ("model_calls", "tool_calls", "tool_errors", "tokens", "bill", "seconds")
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
    cached_tokens: int | None = None
    bill: float | None = None
    seconds: float = 0.0
    spec_tokens: int | None = None
    """The rent of the tools that its first request showed."""
    answers: list[str] = field(default_factory=list)
    stops: list[str] = field(default_factory=list)
    """Why each turn that was cut short ended. Any of them fails the attempt."""
    transcript: list[Json] = field(default_factory=list)
    ran: set[str] = field(default_factory=set)
    """The operations that ran without an error."""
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

    def note_call(
        self, name: str, arguments: object, result: ToolResult, work: bool = True
    ) -> None:
        """A call that only passes work on, to a script or an agent, is not counted as one."""
        self.tool_calls += work
        self.tool_errors += result.is_error
        self.note("call", to_text(arguments or {}), name=redact(name))
        self.note("result", result.text, failed=result.is_error)

    def note_messages(
        self, messages: Sequence[Message], tools: Catalog, agents: Sequence[Agent]
    ) -> None:
        passing = (RUN_SCRIPT, *(portable(agent.name) for agent in agents))
        for message, following in zip(messages, [*messages[1:], None], strict=False):
            if message.text and message.role != "user":
                self.note(message.role, message.text)
            results = following.tool_results if following else ()
            for call, result in zip(message.calls, results, strict=False):
                tool = tools.get(call.name)
                passes_on = tool.delegates if tool else call.name.endswith(passing)
                self.note_call(call.name, call.arguments, result, not passes_on)

    def spend(self, model_calls: int, used: Usage, cost: tuple[float, int]) -> None:
        self.model_calls = (self.model_calls or 0) + model_calls
        if used.total_tokens:
            self.tokens = (self.tokens or 0) + used.total_tokens
            self.bill = (self.bill or 0) + cost[0]
            self.cached_tokens = (self.cached_tokens or 0) + cost[1]


async def by_model(
    attempt: Attempt, selector: ModelSelector, tools: Catalog, bill: Bill, steps: int
) -> None:
    """Raises ModelError, and DoesNotFit only if not even the first prompt fits."""
    model = _Asked(selector, attempt, bill)
    limits = Limits(turns=steps)
    if tools.team is None:
        alone = Agent(model, tools, system=selector.system, limits=limits)
        team: Team = Supervisor(alone, [])
    else:
        team = planned_team(model, tools, system=selector.system, limits=limits)
    run, noted = None, dict[str, int]()
    for turn in attempt.task.turns:
        attempt.note("user", turn.query)
        model.must_call = selector.tool_choice == "required" and bool(turn.calls)
        run = await team.arun(turn.query, after=run)
        for each in run.runs:
            messages = each.conversation.messages
            attempt.note_messages(messages[noted.get(each.agent, 0) :], tools, team.agents)
            # Where the team keeps a history, an agent's next run begins with this one.
            noted[each.agent] = 0 if isinstance(run.state, str) else len(messages)
        model.raise_outage()
        _note_ending(attempt, run.runs[-1] if tools.team is None else run)


def _note_ending(attempt: Attempt, answer: Any) -> None:
    attempt.answers.append(words_of(answer))
    if why := why_unfinished(answer):
        attempt.stops.append(redact(why))


class _Asked:
    """The eval's model for one attempt. Only a turn's first reply can be made to hold a call."""

    def __init__(self, selector: ModelSelector, attempt: Attempt, bill: Bill) -> None:
        self.name, self.must_call = selector.name, False
        self._selector, self._attempt, self._bill = selector, attempt, bill
        self._outage: ModelError | None = None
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
        try:
            reply, seconds = await replace(self._selector, system=system).ask(
                model, messages, tools
            )
        except ModelError as error:
            # To outgrow the context on the way is a layout's own doing, and so is judged.
            if not (isinstance(error, DoesNotFit) and attempt.model_calls):
                self._outage = error
            raise
        # A cached reply counts for as long as it took at first.
        attempt.seconds += seconds - (perf_counter() - started)
        cost = charged(self._bill, [Sent(messages, tools, system, reply.usage)])
        attempt.spend(1, reply.usage, cost)
        return reply

    def raise_outage(self) -> None:
        """Also one that an agent met as a tool of another, which went on without it."""
        if self._outage is not None:
            raise self._outage


async def by_function(
    attempt: Attempt, agent: FunctionSelector, tools: Catalog, bill: Bill
) -> None:
    """Call the user's agent for each turn, on `watched` tools. Raises ModelError or Crash."""
    history: list[tuple[str, str]] = []
    for turn in attempt.task.turns:
        attempt.note("user", turn.query)
        with Scope() as scope:
            try:
                answer = await agent.call(turn.query, tools, history)
            except Exception as error:
                raise agent.failure(error) from error
        calls, used = (scope.model_calls, scope.usage) if scope.model_calls else _spent_on(answer)
        if calls:
            attempt.spend(calls, used, reported(bill, used, calls))
        _note_ending(attempt, answer)
        attempt.note("assistant", attempt.answers[-1])
        history += [("user", turn.query), ("assistant", attempt.answers[-1])]


def watched(tools: Catalog, attempt: Attempt, *, only_nested: bool) -> Catalog:
    """The tools, noting each call that a model, a script or an agent makes through any host."""
    return tools.replace(middleware=(_Watch(attempt, only_nested), *tools.middleware))


@dataclass(frozen=True, eq=False)
class _Watch:
    attempt: Attempt
    only_nested: bool
    stage = Stage.METRICS

    async def __call__(self, invocation: Invocation, proceed: Proceed) -> ToolResult:
        result, parent = await proceed(invocation), invocation.parent
        self.attempt.ran.update(() if result.is_error else [invocation.name])
        if parent.tool.delegates if parent else not self.only_nested:
            work = not invocation.tool.delegates
            self.attempt.note_call(invocation.name, invocation.arguments, result, work)
        return result


def _spent_on(answer: Any) -> tuple[int, Usage]:
    """Model calls and tokens, as Pydantic AI, the OpenAI Agents SDK or LangChain report them."""
    usage = getattr(getattr(answer, "context_wrapper", answer), "usage", None)
    if not hasattr(usage, "requests") and callable(usage):
        usage = usage()
    if isinstance(requests := getattr(usage, "requests", None), int):
        return requests, _usage(usage)
    replies = replies_of(answer)
    # A lone message is the last of who knows how many.
    if not replies or replies[0] is answer:
        return 0, Usage()
    return len(replies), sum((_usage(field_of(r, "usage_metadata")) for r in replies), Usage())


def _usage(counts: Any) -> Usage:
    total, written = (field_of(counts, key) or 0 for key in ("total_tokens", "output_tokens"))
    cached = (
        field_of(counts, "cache_read_tokens")
        or field_of(field_of(counts, "input_tokens_details"), "cached_tokens")
        or field_of(field_of(counts, "input_token_details"), "cache_read")
    )
    return Usage(total - written, written, cached or 0)
