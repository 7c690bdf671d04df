"""The requests in flight on one connection, and what the server sends back during them."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from mcp import ClientSession, MCPError, types
from pydantic import TypeAdapter

from toolhone.core.context import ProgressSink, progress_sink
from toolhone.mcp.client.deadline import Deadline
from toolhone.mcp.client.downstream import Caller, Host, current_caller
from toolhone.mcp.content import on_wire

_MAX_ROUNDS = 50
_POLL_SECONDS = 0.25
# The session has checked the result against the protocol revision; typed models would add nothing.
_AS_IS: TypeAdapter[Any] = TypeAdapter(Any)
_Request = types.Request[dict[str, Any], str]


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
        self._calls[call] = None
        try:
            async with call.deadline:
                answers: dict[str, Any] = {}
                for _ in range(_MAX_ROUNDS):
                    request = _Request(method=method, params={**params, **answers})
                    result: dict[str, Any] = await session.send_request(
                        request, _AS_IS, progress_callback=call.progress
                    )
                    self._last_answer = asyncio.get_running_loop().time()
                    if result.get("resultType") != "input_required":
                        async with call.forwarding:
                            return result
                    answers = await self._answers(call, result)
        finally:
            del self._calls[call]
        raise MCPError(types.INTERNAL_ERROR, f"it still asked for input after {_MAX_ROUNDS} rounds")

    async def _answers(self, call: _Call, result: dict[str, Any]) -> dict[str, Any]:
        asked = types.InputRequiredResult.model_validate(result, by_name=False)
        answers: dict[str, Any] = {}
        if asked.input_requests:
            with call.deadline.paused():
                given = await (call.caller or self._host).ask(asked.input_requests)
            answers["inputResponses"] = {key: on_wire(answer) for key, answer in given.items()}
        else:
            await asyncio.sleep(_POLL_SECONDS)
        if asked.request_state is not None:
            answers["requestState"] = asked.request_state
        return answers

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
