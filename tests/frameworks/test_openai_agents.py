import asyncio
import json

import agents
import pytest
from agents import (
    Agent,
    Model,
    ModelResponse,
    RunContextWrapper,
    Runner,
    ToolGuardrailFunctionOutput,
    Usage,
    function_tool,
)
from agents.tool_context import ToolContext
from openai.types.responses import (
    Response,
    ResponseCompletedEvent,
    ResponseFunctionToolCall,
    ResponseOutputMessage,
    ResponseOutputText,
)

from toolhone import Catalog, DefinitionError, Executor, ToolCall
from toolhone.execution.approval import Approval
from toolhone.execution.tracing import Tracer
from toolhone.openai_agents import to_openai_agents

STATUS = ("consultar_pedido", {"dato": "estado", "pedido": 7})
agents.set_tracing_disabled(True)


class Script(Model):
    """Each turn is its words, or a (name, arguments) call."""

    def __init__(self, *turns):
        self.turns, self.tools, self.read = list(turns), [], []

    async def get_response(self, system_instructions, input, model_settings, tools, *_, **__):
        self.tools.append(tools)
        self.read.append(input)
        turn, key = self.turns.pop(0) if self.turns else "Done.", f"c{len(self.read)}"
        if isinstance(turn, str):
            words = [ResponseOutputText(type="output_text", text=turn, annotations=[])]
            item = ResponseOutputMessage(
                id=key, type="message", role="assistant", status="completed", content=words
            )
        else:
            item = ResponseFunctionToolCall(
                type="function_call", call_id=key, name=turn[0], arguments=json.dumps(turn[1])
            )
        return ModelResponse([item], Usage(), None)

    async def stream_response(self, *args, **options):
        output = (await self.get_response(*args, **options)).output
        response = Response.model_construct(id="r", output=output, usage=None)
        yield ResponseCompletedEvent(
            type="response.completed", response=response, sequence_number=0
        )

    @property
    def offered(self):
        return [{each.name for each in tools} for tools in self.tools]


def run(agent, given="Go"):
    context = {} if isinstance(given, agents.RunState) else {"context": "ana"}
    return asyncio.run(Runner.run(agent, given, **context))


def resumed(agent, paused, answer):
    state = paused.to_state()
    (state.approve if answer else state.reject)(paused.interruptions[0])
    return run(agent, state)


def outputs(done):
    return [item["output"] for item in done.to_input_list() if "output" in item]


def planned_agent(catalog, model, **options):
    tools = to_openai_agents(catalog, **options)
    return Agent("shop", tools=tools, model=tools.model(model))


def test_the_model_gets_top_k_and_precedents_and_the_history_keeps_neither(shop):
    done = run(planned_agent(shop, model := Script(STATUS)), "¿Por dónde va mi pedido 7?")

    assert model.offered == [{"consultar_pedido", "search_tools", "call_tool"}] * 2
    assert {items[0]["content"] for items in model.read} == {
        "Peticiones parecidas, ya resueltas:\n"
        '- "¿Por dónde va mi paquete?" → consultar_pedido(dato="estado")\n\n'
        "Petición: ¿Por dónde va mi pedido 7?"
    }
    assert done.to_input_list()[0]["content"] == "¿Por dónde va mi pedido 7?"
    assert outputs(done) == ["En camino"]


def test_the_list_alone_applies_the_plan_to_a_model_and_refuses_a_name(shop):
    run(Agent("shop", tools=to_openai_agents(shop), model=(model := Script())), "Mi paquete")
    assert model.offered == [{"consultar_pedido", "search_tools", "call_tool"}]

    with pytest.raises(DefinitionError, match=r"tools.model\('gpt-5.4', provider=...\)"):
        to_openai_agents(shop).model("gpt-5.4")


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("request_", ["El total de mi pedido", "Pronóstico del tiempo"])
def test_an_old_name_runs_whether_its_merge_is_shown_or_not(shop, effects, request_, streams):
    agent = planned_agent(shop, Script(("total_pedido", {"pedido": 7})))

    async def streamed():
        async for _ in Runner.run_streamed(agent, request_).stream_events():
            pass

    asyncio.run(streamed()) if streams else run(agent, request_)
    assert effects == [("total_pedido", 7)]


@pytest.mark.parametrize("answer", [True, False])
@pytest.mark.parametrize(
    "call",
    [
        ("reembolsar", {"pedido": 7}),
        ("call_tool", {"name": "reembolsar", "arguments": {"pedido": 7}}),
    ],
)
def test_a_write_pauses_the_run(shop, effects, call, answer):
    agent = planned_agent(shop, Script(STATUS, call), approve="pause")

    paused = run(agent, "Reembolsa mi compra")
    assert effects == [("estado_pedido", 7)]
    assert resumed(agent, paused, answer).final_output == "Done."
    assert effects[1:] == [("reembolsar", 7)] * answer


def test_a_trace_tells_two_runs_of_one_request_apart(shop):
    spans = []
    model = Script(STATUS, STATUS, "Done.", STATUS)
    agent = planned_agent(shop, model, middleware=[Tracer(on_span=spans.append, record=True)])
    run(agent, "Mi pedido"), run(agent, "Mi pedido")

    assert [span.prompt for span in spans] == ["Mi pedido"] * 3
    assert spans[0].request_id == spans[1].request_id != spans[2].request_id


def test_a_failure_is_text_for_the_model(shop):
    done = run(planned_agent(shop, Script(("consultar_pedido", {"dato": "x"}))), "Mi pedido")
    assert outputs(done)[0].startswith("Error: Invalid arguments for consultar_pedido")


@function_tool
def with_context(ctx: ToolContext[str], x: int) -> str:
    """Reads its context."""
    return f"{ctx.context} {ctx.tool_name} {ctx.tool_call_id} {x}"


def data(x: int, note: str | None = None) -> dict:
    """Returns data."""
    return {"x": x, "note": note}


@function_tool
async def picture(x: int) -> agents.ToolOutputImage:
    """Returns an image."""
    return agents.ToolOutputImage(image_url="data:image/png;base64,QQ==")


def fail(x: int) -> str:
    """Fails."""
    raise KeyError(x)


async def slow(x: int) -> None:
    """Takes too long."""
    await asyncio.sleep(5)


@function_tool
def partner(x: int) -> str:
    """Shares a merge."""
    return "partner"


@agents.tool_input_guardrail
def no_sevens(given):
    if json.loads(given.context.tool_arguments) == {"x": 7}:
        return ToolGuardrailFunctionOutput.reject_content("Not 7.")
    return ToolGuardrailFunctionOutput.allow()


@agents.tool_output_guardrail
def trips(given):
    return ToolGuardrailFunctionOutput.raise_exception()


async def only_sevens(ctx: RunContextWrapper[str], arguments, call_id):
    return arguments["x"] == 7


KINDS = {
    each.name: each
    for each in (
        with_context,
        picture,
        function_tool(data),
        function_tool(fail),
        function_tool(fail, name_override="worded", failure_error_function=lambda c, e: "Later."),
        function_tool(fail, name_override="raising", failure_error_function=None),
        function_tool(slow, timeout=0.01),
        function_tool(data, name_override="approved", needs_approval=True),
        function_tool(data, name_override="sometimes", needs_approval=only_sevens),
        function_tool(data, name_override="guarded", tool_input_guardrails=[no_sevens]),
        function_tool(data, name_override="tripping", tool_output_guardrails=[trips]),
    )
}


def answers(tools, call):
    agent = Agent("a", tools=tools, model=Script(call))
    try:
        done = run(agent)
    except agents.AgentsException as error:
        return type(error)
    if done.interruptions:
        return "paused", outputs(resumed(agent, done, True))
    return outputs(done)


@pytest.mark.parametrize("name", KINDS)
def test_every_kind_of_tool_behaves_the_same_alone_merged_and_found_by_search(name, planned):
    native = KINDS[name]
    edit = f"{{merge: both, force: true, members: {{it: {name}, other: partner}}}}"
    merged = to_openai_agents(planned([native, partner], f"edits: [{edit}]"))
    searched = to_openai_agents(planned([native, partner], "layout: {kind: search}"))
    expected = answers([native], (name, {"x": 7}))

    assert answers(to_openai_agents(native), (name, {"x": 7})) == expected
    assert answers(merged, ("both", {"action": "it", "x": 7})) == expected
    assert answers(merged, ("both", {"action": "other", "x": 7})) == ["partner"]
    found = ("call_destructive_tool", {"name": name, "arguments": {"x": 7}})
    assert answers(searched, found) == expected


def test_an_unchanged_tool_keeps_its_strict_schema():
    [ours], native = to_openai_agents(KINDS["data"]), KINDS["data"]
    assert (ours.strict_json_schema, ours.params_json_schema) == (True, native.params_json_schema)


def test_a_disabled_tool_is_neither_shown_nor_reached_by_search(planned):
    secret = function_tool(data, is_enabled=lambda ctx, agent: ctx.context == "admin")
    run(Agent("a", tools=to_openai_agents([secret, partner]), model=(model := Script())))
    assert model.offered == [{"partner"}]

    searched = to_openai_agents(planned([secret], "layout: {kind: search}"))
    found = ("call_destructive_tool", {"name": "data", "arguments": {"x": 7}})
    assert answers(searched, found)[0].startswith("Error: There is no tool named 'data'")


def test_an_agent_as_a_tool_still_pauses_for_its_own_tools():
    def inner():
        helper = Agent("helper", tools=[KINDS["approved"]], model=Script(("approved", {"x": 7})))
        return helper.as_tool("helper", "Helps.")

    call = ("helper", {"input": "Go"})
    assert (
        answers(to_openai_agents(inner()), call)
        == answers([inner()], call)
        == ("paused", ["Done."])
    )


def test_its_tools_run_outside_it_with_their_guardrails_and_approval():
    catalog = Catalog(
        KINDS[name] for name in ("data", "with_context", "guarded", "approved", "fail")
    )
    calls = [ToolCall("1", name, {"x": 7}) for name in catalog.names]
    results = Executor(catalog).run(calls)

    assert results[0].value == {"x": 7, "note": None}
    assert [each.failure for each in results[1:]] == [
        "unavailable",
        "denied",
        "denied",
        "exception",
    ]
    assert not Executor(catalog, [Approval(lambda request: True)]).run([calls[3]])[0].is_error


def test_a_stop_at_a_merged_tool_is_refused(shop, effects):
    stop = agents.StopAtTools(stop_at_tool_names=["consultar_pedido"])
    agent = Agent("a", tools=to_openai_agents(shop), model=Script(STATUS), tool_use_behavior=stop)
    with pytest.raises(DefinitionError, match="estado_pedido, total_pedido"):
        asyncio.run(Runner.run(agent, "hola"))
    assert not effects
