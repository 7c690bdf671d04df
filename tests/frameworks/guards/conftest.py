"""Each framework behind one interface, with the same guards and a restart at each pause."""

import asyncio
import json
from dataclasses import dataclass, field

import agents
import pydantic_ai as pai
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_model_call, wrap_tool_call
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from openai.types import responses
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ModelMessagesTypeAdapter
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from toolhone.langchain import ToolhoneMiddleware
from toolhone.openai_agents import to_openai_agents
from toolhone.pydantic_ai import to_capability

agents.set_tracing_disabled(True)


@dataclass
class Host:
    """`turns` are the model's replies: lists of (name, arguments). After them it says "Done."."""

    catalog: object
    turns: list
    withheld: tuple = ()
    reviewed: tuple = ()
    limits: dict = field(default_factory=dict)
    decide: object = lambda name, arguments: True
    restarts: object = lambda: True
    options: dict = field(default_factory=dict)
    streams: bool = False

    def __post_init__(self):
        self.turns, self.limits = list(self.turns), dict(self.limits)
        self.hooked, self.questions, self.shown, self.read, self.made = [], [], [], [], []

    def reply(self, tools, results, calls):
        self.shown.append(json.dumps(tools))
        self.read, self.made = results, calls
        turn = self.turns.pop(0) if self.turns else []
        return [(f"c{len(self.shown)}n{n}", *call) for n, call in enumerate(turn)]

    def refusal(self, name, arguments):
        """A hook and a call limit."""
        self.hooked.append((name, arguments))
        self.limits[name] = self.limits.get(name, 1000) - 1
        return "Over the limit." if self.limits[name] < 0 else None

    def answers(self, asked):
        self.questions.append(asked)
        return [self.decide(*each) for each in asked]


class LangGraph(Host):
    def agent(self, saver):
        host = self

        class Model(BaseChatModel):
            _llm_type = "scripted"

            def bind_tools(self, tools, **settings):
                return self.bind(tools=list(map(convert_to_openai_tool, tools)))

            def _generate(self, messages, stop=None, run_manager=None, tools=(), **settings):
                results = [each.text for each in messages if isinstance(each, ToolMessage)]
                made = [
                    (c["name"], c["args"]) for m in messages for c in getattr(m, "tool_calls", ())
                ]
                calls = [
                    dict(zip(("id", "name", "args"), c, strict=True))
                    for c in host.reply(tools, results, made)
                ]
                message = AIMessage("" if calls else "Done.", tool_calls=calls)
                return ChatResult(generations=[ChatGeneration(message=message)])

        @wrap_model_call
        def by_role(request, handler):
            tools = [each for each in request.tools if each.name not in self.withheld]
            return handler(request.override(tools=tools))

        @wrap_tool_call
        def hook(request, handler):
            call = request.tool_call
            refusal = self.refusal(call["name"], call["args"])
            return ToolMessage(refusal, tool_call_id=call["id"]) if refusal else handler(request)

        review = HumanInTheLoopMiddleware(dict.fromkeys(self.reviewed, True))
        layers = [ToolhoneMiddleware(self.catalog, **self.options), by_role, review, hook]
        order = -1 if self.streams else 1
        return create_agent(Model(), middleware=layers[::order], checkpointer=saver)

    def run(self):
        agent, config = self.agent(saver := InMemorySaver()), {"configurable": {"thread_id": "1"}}
        state = agent.invoke({"messages": [("user", "Go")]}, config)
        while pauses := state.get("__interrupt__"):
            resume = {}
            for pause in pauses:
                asked = [(each["name"], each["args"]) for each in pause.value["action_requests"]]
                kinds = ["approve" if yes else "reject" for yes in self.answers(asked)]
                resume[pause.id] = {"decisions": [{"type": kind} for kind in kinds]}
            agent = self.agent(saver) if self.restarts() else agent
            state = agent.invoke(Command(resume=resume), config)
        return state["messages"][-1].text


class PydanticAI(Host):
    def agent(self):
        host = self

        def model(messages, info):
            parts = [part for message in messages for part in message.parts]
            results = [
                str(p.content) for p in parts if p.part_kind in ("tool-return", "retry-prompt")
            ]
            made = [(p.tool_name, p.args_as_dict()) for p in parts if p.part_kind == "tool-call"]
            tools = [(t.name, t.description, t.parameters_json_schema) for t in info.function_tools]
            calls = [pai.ToolCallPart(n, a, key) for key, n, a in self.reply(tools, results, made)]
            return pai.ModelResponse(calls or [pai.TextPart("Done.")])

        async def streamed(messages, info):
            for at, part in enumerate(model(messages, info).parts):
                if isinstance(part, pai.TextPart):
                    yield part.content
                else:
                    arguments, key = part.args_as_json_str(), part.tool_call_id
                    yield {at: DeltaToolCall(part.tool_name, arguments, tool_call_id=key)}

        class Guards(AbstractCapability):
            async def prepare_tools(self, ctx, tool_defs):
                return [each for each in tool_defs if each.name not in host.withheld]

            async def wrap_tool_execute(self, ctx, *, call, tool_def, args, handler):
                is_due = ctx.tool_call_approved or call.tool_name not in host.reviewed
                if is_due and (refusal := host.refusal(call.tool_name, args)):
                    raise ToolFailed(refusal)
                return await handler(args)

        def reviewed(toolset):
            return toolset.approval_required(lambda ctx, tool, args: tool.name in self.reviewed)

        return pai.Agent(
            FunctionModel(model, stream_function=streamed),
            capabilities=[to_capability(self.catalog, wrap=reviewed, **self.options), Guards()],
            output_type=[str, pai.DeferredToolRequests],
        )

    def run(self):
        async def drain(ctx, events):
            async for _ in events:
                pass

        agent, more = self.agent(), {"event_stream_handler": drain if self.streams else None}
        done = asyncio.run(agent.run("Go", **more))
        while isinstance(done.output, pai.DeferredToolRequests):
            calls = done.output.approvals
            answers = self.answers([(call.tool_name, call.args_as_dict()) for call in calls])
            approvals = dict(zip((call.tool_call_id for call in calls), answers, strict=True))
            more["deferred_tool_results"] = pai.DeferredToolResults(approvals=approvals)
            more["message_history"] = ModelMessagesTypeAdapter.validate_json(
                done.all_messages_json()
            )
            agent = self.agent() if self.restarts() else agent
            done = asyncio.run(agent.run(**more))
        return done.output


class OpenAIAgents(Host):
    def agent(self):
        host = self

        class Model(agents.Model):
            async def get_response(self, system_instructions, input, model_settings, tools, **_):
                items = [] if isinstance(input, str) else input
                assert "toolhone" not in json.dumps(items)
                results = [item["output"] for item in items if "output" in item]
                made = [(i["name"], json.loads(i["arguments"])) for i in items if "arguments" in i]
                listed = [(each.name, each.description, each.params_json_schema) for each in tools]
                calls = [
                    responses.ResponseFunctionToolCall(
                        type="function_call", call_id=key, name=name, arguments=json.dumps(given)
                    )
                    for key, name, given in host.reply(listed, results, made)
                ]
                words = responses.ResponseOutputText(
                    type="output_text", text="Done.", annotations=[]
                )
                done = responses.ResponseOutputMessage(
                    id="m", type="message", role="assistant", status="completed", content=[words]
                )
                return agents.ModelResponse(calls or [done], agents.Usage(), None)

            async def stream_response(self, **request):
                output = (await self.get_response(**request)).output
                response = responses.Response.model_construct(id="r", output=output, usage=None)
                yield responses.ResponseCompletedEvent(
                    type="response.completed", response=response, sequence_number=0
                )

        @agents.tool_input_guardrail
        def hook(given):
            verdicts, context = agents.ToolGuardrailFunctionOutput, given.context
            refusal = self.refusal(context.tool_name, json.loads(context.tool_arguments))
            return verdicts.reject_content(refusal) if refusal else verdicts.allow()

        tools = to_openai_agents(self.catalog, **self.options)
        for each in tools:
            each.tool_input_guardrails = [hook]
            each.needs_approval = each.name in self.reviewed or each.needs_approval
        offered = [each for each in tools if each.name not in self.withheld]
        return agents.Agent("shop", tools=offered, model=tools.model(Model()))

    async def _run(self, agent, given):
        if not self.streams:
            return await agents.Runner.run(agent, given, max_turns=100)
        done = agents.Runner.run_streamed(agent, given, max_turns=100)
        async for _ in done.stream_events():
            pass
        return done

    def run(self):
        done = asyncio.run(self._run(agent := self.agent(), "Go"))
        while done.interruptions:
            agent = self.agent() if self.restarts() else agent
            state = asyncio.run(agents.RunState.from_string(agent, done.to_state().to_string()))
            items = state.get_interruptions()
            asked = [(item.name, json.loads(item.arguments)) for item in items]
            for item, yes in zip(items, self.answers(asked), strict=True):
                (state.approve if yes else state.reject)(item)
            done = asyncio.run(self._run(agent, state))
        return done.final_output


@pytest.fixture(params=[LangGraph, PydanticAI, OpenAIAgents])
def host(request):
    return request.param


@pytest.fixture
def langgraph():
    return LangGraph
