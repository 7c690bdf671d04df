"""The gateway's clients as its upstream servers can reach them, during a request and between."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, get_args

from mcp import MCPError, types
from mcp.server import ServerRequestContext
from mcp.server.session import ServerSession
from mcp.server.subscriptions import ServerEvent
from mcp.shared.message import ServerMessageMetadata
from mcp.shared.subscriptions import event_from_wire
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import BaseModel, ValidationError

from toolhone.core.jsontext import Json
from toolhone.core.tool import caller_name, progress_sink
from toolhone.mcp.client.exchange import Answers, Host, Questions, current_caller
from toolhone.mcp.wire import on_wire, own_meta

Context = ServerRequestContext[Any, Any]

ANSWER_SECONDS = 600.0
_MOST_WAITING = 1000
_LEVELS = get_args(types.LoggingLevel)
_NONE = types.ClientCapabilities()
_CAPABILITIES = {
    "elicitation/create": "elicitation",
    "sampling/createMessage": "sampling",
    "roots/list": "roots",
}

_HANDSHAKE_SECONDS = 30.0
_ELICITATION = types.ClientCapabilities.model_validate({"elicitation": {"form": {}, "url": {}}})


def loud_enough(level: str, threshold: str | None) -> bool:
    return threshold in _LEVELS and _LEVELS.index(level) >= _LEVELS.index(threshold)


async def ask_session(
    session: ServerSession, questions: Questions, related: types.RequestId | None = None
) -> Answers:
    """Put questions to a client of the handshake era, as requests of our own."""
    _require(session.client_capabilities or _NONE, questions)
    answers = {}
    for key, question in questions.items():
        metadata = ServerMessageMetadata(related_request_id=related)
        answers[key] = await session.send_request(
            question, _answer_type(question), ANSWER_SECONDS, metadata
        )
    return answers


def _answer_type(question: types.InputRequest) -> type[Any]:
    if isinstance(question, types.CreateMessageRequest):
        with_tools = question.params.tools is not None
        return types.CreateMessageResultWithTools if with_tools else types.CreateMessageResult
    return (
        types.ElicitResult if isinstance(question, types.ElicitRequest) else types.ListRootsResult
    )


def _require(capabilities: types.ClientCapabilities, questions: Questions) -> None:
    for question in questions.values():
        if getattr(capabilities, needed := _CAPABILITIES[question.method]) is None:
            text = f"it needs {needed}, which this client does not offer through the gateway"
            data: Json = {"requiredCapabilities": {needed: {}}}
            raise MCPError(types.MISSING_REQUIRED_CLIENT_CAPABILITY, text, data)


class ClientRequest:
    """A `Caller`. A new client answers questions in a later request, which becomes `ctx`."""

    def __init__(self, ctx: Context, client: object | None, log_level: str) -> None:
        self.ctx = ctx
        self.client = self if client is None else client
        self.modern = ctx.protocol_version in MODERN_PROTOCOL_VERSIONS
        self.capabilities = ctx.session.client_capabilities or _NONE
        given = (ctx.params or {}).get("_meta") or {}
        self._log_level = given.get(types.LOG_LEVEL_META_KEY) if self.modern else log_level
        self.meta = own_meta(given)
        if self._log_level is not None:
            self.meta[types.LOG_LEVEL_META_KEY] = self._log_level
        self.open_questions: dict[str, tuple[types.InputRequest, asyncio.Future[Any]]] = {}
        self.asked = asyncio.Event()
        self.answers: dict[str, types.InputResponse] = {}
        self._progress = -1.0

    async def progress(self, done: float, total: float | None, message: str | None) -> None:
        # Progress must increase, but each step of a pipeline counts from zero.
        if done > self._progress:
            self._progress = done
            await self.ctx.session.report_progress(done, total, message)

    async def log(self, params: types.LoggingMessageNotificationParams) -> None:
        if loud_enough(params.level, self._log_level):
            notification = types.LoggingMessageNotification(params=params)
            await self.ctx.session.send_notification(notification, self.ctx.request_id)

    async def ask(self, questions: Questions) -> Answers:
        if not self.modern:
            return await ask_session(self.ctx.session, questions, self.ctx.request_id)
        _require(self.capabilities, questions)
        replies: dict[str, asyncio.Future[types.InputResponse]] = {}
        for key, question in questions.items():
            # The steps of a pipeline may ask at the same time, under the same key.
            label = key if key not in self.open_questions else f"{key}-{secrets.token_hex(4)}"
            replies[key] = asyncio.Future()
            self.open_questions[label] = question, replies[key]
        self.take_answers()
        return dict(zip(replies, await asyncio.gather(*replies.values()), strict=True))

    def give_up(self) -> None:
        """An old server's question outlives the call that it came with, so it must be settled."""
        for _, reply in self.open_questions.values():
            if not reply.done():
                reply.set_exception(MCPError(types.INTERNAL_ERROR, "the client did not answer"))

    def take_answers(self) -> None:
        """Hand over the answers that the client has sent. What it left out is asked again."""
        for label, (_, reply) in list(self.open_questions.items()):
            if label in self.answers and not reply.done():
                reply.set_result(self.answers.pop(label))
            if reply.done():
                del self.open_questions[label]
        if self.open_questions:
            self.asked.set()
        else:
            self.asked.clear()


class Callers:
    """Runs each request with a way back to its client.

    When a server has a question for a client of the new era, the work waits here while the client
    is sent `input_required`, and goes on when the client repeats the request with the answers.
    Nothing is run twice, whatever the server's era and however deep in a pipeline it asks.
    """

    def __init__(self, name: str, audience: Audience) -> None:
        self._name, self._audience = name, audience
        self._client = self if audience.one_client else None
        self._waiting: dict[str, tuple[ClientRequest, asyncio.Task[Json], asyncio.TimerHandle]] = {}

    async def run(
        self, ctx: Context, params: BaseModel, work: Callable[[], Awaitable[Json]]
    ) -> Json:
        answers = dict(getattr(params, "input_responses", None) or {})
        if (state := getattr(params, "request_state", None)) is not None:
            request, task = self._resume(state, ctx)
            request.answers = answers
            request.take_answers()
            request.answers = {}
            return await self._next_round(request, task)
        request = ClientRequest(ctx, self._client, self._audience.log_level)
        request.answers = answers

        async def as_caller() -> Json:
            # The SDK gives each request a task, and so a context, of its own.
            current_caller.set(request)
            caller_name.set(self._name)
            progress_sink.set(request.progress)
            return await work()

        offers = (getattr(request.capabilities, name) for name in _CAPABILITIES.values())
        if not request.modern or all(offer is None for offer in offers):
            return await as_caller()
        return await self._next_round(request, asyncio.create_task(as_caller()))

    def close(self) -> None:
        for state in list(self._waiting):
            self._abandon(state)

    async def _next_round(self, request: ClientRequest, task: asyncio.Task[Json]) -> Json:
        task.add_done_callback(lambda _: request.asked.set())
        try:
            await request.asked.wait()
        except BaseException:
            task.cancel()
            request.give_up()
            raise
        if task.done():
            request.give_up()
            return task.result()
        if len(self._waiting) >= _MOST_WAITING:
            self._abandon(next(iter(self._waiting)))
        state = secrets.token_urlsafe(24)
        expiry = asyncio.get_running_loop().call_later(ANSWER_SECONDS, self._abandon, state)
        self._waiting[state] = request, task, expiry
        questions = {label: on_wire(asked) for label, (asked, _) in request.open_questions.items()}
        return {"resultType": "input_required", "inputRequests": questions, "requestState": state}

    def _resume(self, state: str, ctx: Context) -> tuple[ClientRequest, asyncio.Task[Json]]:
        if state not in self._waiting or _subject(self._waiting[state][0].ctx) != _subject(ctx):
            raise MCPError(
                types.INVALID_PARAMS,
                "This requestState is unknown: it has expired, or belongs to another request or "
                "another replica of the gateway. Make the request again from the start.",
            )
        request, task, expiry = self._waiting.pop(state)
        expiry.cancel()
        request.ctx = ctx
        return request, task

    def _abandon(self, state: str) -> None:
        request, task, expiry = self._waiting.pop(state)
        expiry.cancel()
        task.cancel()
        request.give_up()


def _subject(ctx: Context) -> tuple[object, ...]:
    params = ctx.params or {}
    return ctx.method, params.get("name"), params.get("uri")


class Audience(Host):
    """Given the one stdio client's first message, it speaks to servers in that client's era and
    with its capabilities, so that they behave as they would without the gateway."""

    on_listed: Callable[[], object]
    on_event: Callable[[str, ServerEvent], Awaitable[None]]

    def __init__(self, *, one_client: bool, opening: Json | None = None) -> None:
        self.one_client = one_client
        self.log_level = "info"
        self.prefers_handshake = opening is not None and opening.get("method") == "initialize"
        self.capabilities = _capabilities(opening, self.prefers_handshake)
        self.client_name = _client_name(opening or {})
        self._session: asyncio.Future[ServerSession] = asyncio.Future()

    def greet(self, session: ServerSession) -> None:
        """Keep the session of a stdio client that has finished its handshake."""
        if not self._session.done():
            self._session.set_result(session)

    def listed(self, source: str) -> None:
        self.on_listed()

    async def ask(self, questions: Questions) -> Answers:
        if self.prefers_handshake:
            # Servers ask for roots as they start, which is before we have answered the client.
            await asyncio.wait([self._session], timeout=_HANDSHAKE_SECONDS)
        if not self._session.done():
            return await super().ask(questions)
        return await ask_session(self._session.result(), questions)

    async def notify(self, source: str, notification: types.ServerNotification) -> None:
        event = event_from_wire(notification.method, on_wire(notification).get("params"))
        if event is not None:
            await self.on_event(source, event)
        elif isinstance(notification, types.LoggingMessageNotification):
            if loud_enough(notification.params.level, self.log_level):
                await self.tell(notification)
        elif isinstance(notification, types.ElicitCompleteNotification):
            await self.tell(notification)

    async def tell(self, notification: types.ServerNotification) -> None:
        """Only a stdio client of the handshake era can be told a thing outside a request."""
        if self._session.done():
            await self._session.result().send_notification(notification)


def _client_name(opening: Json) -> str:
    with suppress(KeyError, TypeError, AttributeError):
        params = opening["params"]
        return str(
            (params.get("clientInfo") or params["_meta"][types.CLIENT_INFO_META_KEY])["name"]
        )
    return ""


def _capabilities(opening: Json | None, handshake: bool) -> types.ClientCapabilities:
    with suppress(KeyError, TypeError, ValidationError):
        params = (opening or {})["params"]
        key = types.CLIENT_CAPABILITIES_META_KEY
        declared = params["capabilities"] if handshake else params["_meta"][key]
        capabilities = types.ClientCapabilities.model_validate(declared)
        # An old server asks for roots between calls, when a new client cannot be reached.
        return capabilities if handshake else capabilities.model_copy(update={"roots": None})
    return _ELICITATION
