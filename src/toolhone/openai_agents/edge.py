"""The plan, applied between the SDK and the model."""

import inspect
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol
from uuid import uuid4

import agents
from agents import Model, ModelResponse
from agents.models.fake_id import FAKE_RESPONSES_ID
from openai.types import responses

from toolhone.adapter.adapter import Adapter, Turn
from toolhone.adapter.steps import step_of
from toolhone.adapter.tools import Declared, Heard, beside
from toolhone.core import ToolCall
from toolhone.core.call import parse_arguments
from toolhone.core.errors import ToolError
from toolhone.core.jsontext import Json, to_text

_KEY = "toolhone_v1"  # sessions store it, in a call's `provider_data`


_REQUEST_FIELDS = list(inspect.signature(Model.stream_response).parameters)[1:]


class Planned(Protocol):
    adapter: Adapter

    def shown(self, declared: Declared, held: agents.Tool | None) -> agents.Tool: ...


class PlannedModel(Model):
    def __init__(
        self, tools: Planned, inner: Model, named: agents.ModelSettings | None = None
    ) -> None:
        self.tools, self.inner, self._named = tools, inner, named
        # Default settings, retry advice and clean-up are the real model's.
        for name, member in vars(Model).items():
            if inspect.isfunction(member) and name not in Model.__abstractmethods__:
                setattr(self, name, getattr(inner, name))

    def _edge(self, args: tuple[Any, ...], options: Json) -> "_Edge":
        request = dict(zip(_REQUEST_FIELDS, args, strict=False)) | options
        given = request["model_settings"]
        # The SDK has defaults for a model's name, which it does not send for an object.
        is_plain = given.temperature is given.top_p is given.extra_args is request["prompt"] is None
        if self._named and is_plain and isinstance(self.inner, agents.OpenAIResponsesModel):
            request["model_settings"] = self._named.resolve(given)
        return _Edge(self.tools, request)

    async def get_response(self, *args: Any, **options: Any) -> ModelResponse:
        edge = self._edge(args, options)
        if output := await edge.own_reply():
            return ModelResponse(output, agents.Usage(), None)
        response = await self.inner.get_response(**edge.request)
        return replace(response, output=edge.for_host(response.output))

    async def stream_response(self, *args: Any, **options: Any) -> AsyncIterator[Any]:
        edge = self._edge(args, options)
        if output := await edge.own_reply():
            for event in _events(output):
                yield event
            return
        async for event in self.inner.stream_response(**edge.request):
            if event.type == "response.output_item.done":
                for item in edge.for_host([event.item]):
                    yield event.model_copy(update={"item": item})
            elif event.type == "response.completed":
                output = edge.for_host(event.response.output)
                response = event.response.model_copy(update={"output": output})
                yield event.model_copy(update={"response": response})
            else:
                yield event


class _Edge:
    """One request, changed for the model, and its reply, changed for the SDK."""

    def __init__(self, tools: Planned, request: Json) -> None:
        self._tools, self.request = tools, request
        self._items: list[Any] = agents.ItemHelpers.input_to_new_input_list(request["input"])
        self._heard = heard_in(self._items)
        self._turn: Turn | None = None
        users = [at for at, each in enumerate(self._heard) if each.role == "user"]
        self._start = min(users[-2:], default=0)
        since = self._items[max(users, default=0) :]
        earlier = [kept for item in since if "turn" in (kept := kept_in(item))]
        self._ids: Json = {
            "request": earlier[-1]["request"] if earlier else uuid4().hex,
            "turn": earlier[-1]["turn"] if earlier else 0,
        }

    async def own_reply(self) -> list[Any]:
        """A program's next calls or last words. If there are none, `request` is for the model."""
        adapter, request = self._tools.adapter, self.request
        ours = {*adapter.operations, *adapter.others}
        held = {tool.name: tool for tool in request["tools"] if tool.name in ours}
        if not held:
            return []
        if request["previous_response_id"] or request["conversation_id"]:
            adapter.require_history()
        self._turn = turn = await adapter.turn(
            self._heard,
            held,
            request_id=self._ids["request"],
            may_finish=request["output_schema"] is None,
        )
        if turn.reply is not None:
            return [*map(self._step, turn.reply.calls)] or [_message(turn.reply.text)]
        self._ids["turn"] += 1
        shown = [self._tools.shown(each, held.get(each.name)) for each in turn.tools]
        forced = str(request["model_settings"].tool_choice)
        ours -= {forced} - {each.name for each in turn.tools}
        tools = [*shown, *(tool for tool in request["tools"] if tool.name not in ours)]
        self.request = request | {"tools": tools}
        if (items := self._for_model(turn)) != self._items:
            self.request["input"] = items
        return []

    def _step(self, call: ToolCall) -> Any:
        kept, step = dict(self._ids), step_of(call.id)
        if step is not None and step.turn == 0:
            # A tool is not told the run's history, and after a restart the journal is nowhere else.
            kept["items"] = self._history()
        blank = responses.ResponseFunctionToolCall(
            type="function_call", call_id="", name="", arguments=""
        )
        return _as_item(blank, call, kept)

    def _history(self) -> list[Any]:
        return [_bare(item) for item in self._items[self._start :]]

    def for_host(self, output: Sequence[Any]) -> list[Any]:
        items, kept = [], dict(self._ids)
        last = next((each.calls for each in reversed(self._heard) if each.calls), ())
        if any(step_of(call.id) for call in last):  # the next call may repeat one of its writes
            kept["items"] = self._history()
        for item in output:
            if self._turn is None or item.type != "function_call":
                items.append(item)
                continue
            calls, made = self._turn.inward(
                parsed(ToolCall(item.call_id, item.name, item.arguments))
            )
            adapter = self._turn.adapter
            if all(
                each.name in adapter.operations or each.name in adapter.others for each in calls
            ):
                items += [_as_item(item, call, kept | {"made": made}) for call in calls]
            else:
                items.append(item)
        return items

    def _for_model(self, turn: Turn) -> list[Any]:
        shown = []
        for at, item in enumerate(self._items):
            if (key := item.get("call_id")) in turn.hidden:
                continue
            item = _bare(item)
            if (call := turn.calls.get((at, key))) is not None:
                item = item | {"name": call.name, "arguments": to_text(call.arguments)}
            elif (result := turn.results.get((at, key))) is not None:
                item = item | {"output": result.flagged_text}
            elif (text := turn.requests.get(at)) is not None:
                content, added = item["content"], {"type": "input_text", "text": beside(text)}
                item = item | {"content": text if isinstance(content, str) else [*content, added]}
            shown.append(item)
        return shown


def kept_in(item: Any) -> Json:
    data = (
        item.get("provider_data")
        if isinstance(item, dict)
        else getattr(item, "provider_data", None)
    )
    kept: Json = (data or {}).get(_KEY, {})
    return kept


def _bare(item: Json) -> Json:
    """The item without what we keep in it."""
    if not kept_in(item):
        return item
    data = {key: each for key, each in item["provider_data"].items() if key != _KEY}
    rest = {key: each for key, each in item.items() if key != "provider_data"}
    return rest | ({"provider_data": data} if data else {})


def _as_item(item: Any, call: ToolCall, kept: Json) -> Any:
    data = {**(getattr(item, "provider_data", None) or {}), _KEY: kept}
    changes: Json = {"call_id": call.id, "name": call.name, "provider_data": data}
    if call != parsed(ToolCall(item.call_id, item.name, item.arguments)):
        changes["arguments"] = to_text(call.arguments)
    if call.id != item.call_id and item.id:
        changes["id"] = None
    return item.model_copy(update=changes)


def parsed(call: ToolCall) -> ToolCall:
    with suppress(ToolError):
        return replace(call, arguments=parse_arguments(call.name, call.arguments))
    return call


def _message(text: str) -> Any:
    words = responses.ResponseOutputText(type="output_text", text=text, annotations=[])
    return responses.ResponseOutputMessage(
        id=FAKE_RESPONSES_ID, type="message", role="assistant", status="completed", content=[words]
    )


def _events(output: list[Any]) -> list[Any]:
    """A reply of ours, as a model would have streamed it."""
    texts = [part.text for item in output for part in getattr(item, "content", ())]
    deltas = [
        responses.ResponseTextDeltaEvent(
            type="response.output_text.delta",
            delta=text,
            item_id=FAKE_RESPONSES_ID,
            content_index=0,
            output_index=0,
            logprobs=[],
            sequence_number=0,
        )
        for text in texts
    ]
    response = responses.Response.model_construct(id=FAKE_RESPONSES_ID, output=output, usage=None)
    end = responses.ResponseCompletedEvent(
        type="response.completed", response=response, sequence_number=1
    )
    return [*deltas, end]


def heard_in(items: Sequence[Any]) -> list[Heard]:
    heard = []
    for item in items:
        if item.get("type") == "function_call":
            call = parsed(ToolCall(item["call_id"], item["name"], item["arguments"]))
            heard.append(Heard("assistant", "", [call], made=kept_in(item).get("made", {})))
        elif item.get("type") == "function_call_output":
            heard.append(Heard("tool", answers={item["call_id"]: _text_of(item["output"])}))
        else:
            heard.append(Heard(item.get("role", "other"), _text_of(item.get("content") or "")))
    return heard


def _text_of(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content if "text" in part)
