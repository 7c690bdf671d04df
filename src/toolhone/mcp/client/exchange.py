"""The requests in flight on one connection, and where a server's questions, logs and news go."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import TracebackType
from typing import Any, Protocol, Self

from mcp import ClientSession, MCPError, types
from pydantic import TypeAdapter, ValidationError

from toolhone.core.tool import ProgressSink, progress_sink
from toolhone.mcp.config import LONGEST_CALL
from toolhone.mcp.wire import on_wire

Questions = Mapping[str, types.InputRequest]
Answers = Mapping[str, types.InputResponse]

_MAX_ROUNDS = 50
_POLL_SECONDS = 0.1
# The session has checked the result against the protocol revision; typed models would add nothing.
_AS_IS: TypeAdapter[Any] = TypeAdapter(Any)
_Request = types.Request[dict[str, Any], str]


class Deadline:
    """Like `asyncio.timeout`, but progress restarts it and it stops while a person is asked."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.restarted = 0.0
        self.loop = asyncio.get_running_loop()
        self._latest = self.loop.time() + max(seconds, LONGEST_CALL)
        self._timeout = asyncio.timeout(seconds)
        self._pauses = 0
        self._open = False

    async def __aenter__(self) -> Self:
        await self._timeout.__aenter__()
        self._open = True
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._open = False
        await self._timeout.__aexit__(kind, error, traceback)

    def restart(self) -> None:
        if self._open and not self._timeout.expired():
            self.restarted = self.loop.time()
            when = min(self.restarted + self.seconds, self._latest)
            self._timeout.reschedule(None if self._pauses else when)

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._pauses += 1
        self.restart()
        try:
            yield
        finally:
            self._pauses -= 1
            self.restart()


class Caller(Protocol):
    """The request on whose behalf a server is being called."""

    @property
    def client(self) -> object:
        """The same object for all requests that are known to come from one client."""

    @property
    def meta(self) -> Mapping[str, Any]:
        """Entries for the `_meta` of each request made for it."""

    @property
    def capabilities(self) -> types.ClientCapabilities:
        """What it can be asked for."""

    async def ask(self, questions: Questions) -> Answers: ...

    async def log(self, params: types.LoggingMessageNotificationParams) -> None: ...


current_caller: ContextVar[Caller | None] = ContextVar("toolhone_mcp_caller", default=None)


class Host:
    """The program that holds the connections. This one, the library, answers no questions."""

    capabilities = types.ClientCapabilities()
    prefers_handshake = False

    async def ask(self, questions: Questions) -> Answers:
        """Answer questions that cannot be traced to one call."""
        raise MCPError(types.INVALID_REQUEST, "it asked for input, and no one here can give it")

    async def notify(self, source: str, notification: types.ServerNotification) -> None:
        """Take a notification that belongs to no call."""

    def listed(self, source: str) -> None:
        """Learn that a server has started, or that its list of tools has been read again."""


@dataclass(eq=False, slots=True)
class _Call:
    caller: Caller | None
    sink: ProgressSink | None
    deadline: Deadline
    forwarding: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Keeps notifications in order and before the result; the SDK gives each its own task."""

    async def progress(self, progress: float, total: float | None, message: str | None) -> None:
        self.deadline.restart()
        if self.sink is not None:
            async with self.forwarding:
                await self.sink(progress, total, message)


class Exchange:
    def __init__(self, source: str, host: Host) -> None:
        self._source = source
        self._host = host
        self._calls: dict[_Call, None] = {}
        self._last_answer = 0.0

    @property
    def last_heard(self) -> float:
        """The loop's time at the latest answer or progress of any call."""
        return max([self._last_answer, *(call.deadline.restarted for call in self._calls)])

    def __len__(self) -> int:
        return len(self._calls)

    async def request(
        self, session: ClientSession, method: str, params: Mapping[str, Any], timeout: float
    ) -> dict[str, Any]:
        """Send a request, and repeat it with answers for as long as the server asks for input."""
        call = _Call(current_caller.get(), progress_sink.get(), Deadline(timeout))
        if call.caller is not None and call.caller.meta:
            params = {**params, "_meta": call.caller.meta}

        async def send(
            answers: Answers | None = None, state: str | None = None
        ) -> dict[str, Any] | types.InputRequiredResult:
            sent = dict(params)
            if answers is not None:
                sent["inputResponses"] = {key: on_wire(each) for key, each in answers.items()}
            if state is not None:
                sent["requestState"] = state
            result: dict[str, Any] = await session.send_request(
                _Request(method=method, params=sent), _AS_IS, progress_callback=call.progress
            )
            self._last_answer = asyncio.get_running_loop().time()
            if result.get("resultType") == "input_required":
                return types.InputRequiredResult.model_validate(result, by_name=False)
            return result

        self._calls[call] = None
        try:
            async with call.deadline:
                result = await send()
                for _ in range(_MAX_ROUNDS):
                    if not isinstance(result, types.InputRequiredResult):
                        async with call.forwarding:
                            return result
                    answers = await self._answers(call, result.input_requests or {})
                    result = await send(answers or None, result.request_state)
            problem = f"it still asked for input after {_MAX_ROUNDS} rounds"
            raise MCPError(types.INTERNAL_ERROR, problem)
        finally:
            del self._calls[call]

    async def _answers(self, call: _Call, questions: Questions) -> Answers:
        if not questions:  # The server only wants to be asked again later.
            await asyncio.sleep(_POLL_SECONDS)
            return {}
        try:
            with call.deadline.paused():
                return await (call.caller or self._host).ask(questions)
        except ValidationError:
            raise MCPError(types.INVALID_PARAMS, "the answer was malformed") from None

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the clock of every call in flight."""
        with ExitStack() as stack:
            for call in self._calls:
                stack.enter_context(call.deadline.paused())
            yield

    def callbacks(self) -> dict[str, Any]:
        """Arguments for the session, which declares a capability for each callback that it gets."""
        wanted = self._host.capabilities
        return {
            "elicitation_callback": self._elicit if wanted.elicitation is not None else None,
            "elicitation_capabilities": wanted.elicitation,
            "sampling_callback": self._sample if wanted.sampling is not None else None,
            "sampling_capabilities": wanted.sampling,
            "list_roots_callback": self._roots if wanted.roots is not None else None,
            "logging_callback": self._log,
        }

    def _likely_call(self) -> _Call | None:
        """An old server does not say which call it speaks for. Never guess between two clients."""
        by_client = {id(call.caller.client): call for call in self._calls if call.caller}
        return by_client.popitem()[1] if len(by_client) == 1 else None

    async def _elicit(self, _: object, params: types.ElicitRequestParams) -> types.InputResponse:
        return await self._ask(types.ElicitRequest(params=params))

    async def _sample(
        self, _: object, params: types.CreateMessageRequestParams
    ) -> types.InputResponse:
        return await self._ask(types.CreateMessageRequest(params=params))

    async def _roots(self, _: object) -> types.InputResponse:
        return (await self._host.ask({"roots": types.ListRootsRequest()}))["roots"]

    async def _ask(self, request: types.InputRequest) -> types.InputResponse:
        call = self._likely_call()
        with self.paused():
            answers = await ((call and call.caller) or self._host).ask({"input": request})
        return answers["input"]

    async def _log(self, params: types.LoggingMessageNotificationParams) -> None:
        if (call := self._likely_call()) is not None and call.caller is not None:
            async with call.forwarding:
                await call.caller.log(params)
        else:
            await self._host.notify(self._source, types.LoggingMessageNotification(params=params))
