import asyncio
import json

import pytest
from pydantic import BaseModel
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    BinaryContent,
    CachePoint,
    DeferredToolRequests,
    DeferredToolResults,
    FunctionToolset,
    ModelResponse,
    ModelRetry,
    RunContext,
    TextPart,
    Tool,
    ToolCallPart,
    ToolReturn,
)
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.tools import ToolAnnotations

from toolhone import Catalog, DefinitionError, Executor, ToolCall, ToolResult, tool
from toolhone.execution.tracing import Tracer
from toolhone.pydantic_ai import from_toolset, to_capability, to_toolset

STATUS = ("consultar_pedido", {"dato": "estado", "pedido": 7})
PRECEDENTS = (
    "Peticiones parecidas, ya resueltas:\n"
    '- "¿Por dónde va mi paquete?" → consultar_pedido(dato="estado")'
)


class Script(FunctionModel):
    """Each turn is its words, or a (name, arguments) call."""

    def __init__(self, *turns):
        self.turns, self.shown, self.read = list(turns), [], []
        super().__init__(self.reply, stream_function=self.streamed)

    def reply(self, messages, info):
        self.shown.append(info)
        self.read.append(messages)
        turn = self.turns.pop(0) if self.turns else "Done."
        call_id = f"c{len(self.read)}"
        return ModelResponse(
            [TextPart(turn) if isinstance(turn, str) else ToolCallPart(*turn, call_id)]
        )

    async def streamed(self, messages, info):
        [part] = self.reply(messages, info).parts
        if isinstance(part, TextPart):
            yield part.content
        else:
            yield {0: DeltaToolCall(part.tool_name, json.dumps(part.args))}

    @property
    def offered(self):
        return [[each.name for each in info.function_tools] for info in self.shown]


def run(model, prompt="Go", history=None, answers=None, **agent):
    made = Agent(model, output_type=[str, DeferredToolRequests], deps_type=str, **agent)
    running = made.run(prompt, deps="ana", message_history=history, deferred_tool_results=answers)
    return asyncio.run(running)


def approving(model, paused, answer, **agent):
    answers = DeferredToolResults(
        approvals={c.tool_call_id: answer for c in paused.output.approvals}
    )
    return run(model, None, paused.all_messages(), answers, **agent)


def test_the_capability_shows_top_k_and_precedents_and_stores_neither(shop):
    done = run(
        model := Script(STATUS), "¿Por dónde va mi pedido 7?", capabilities=[to_capability(shop)]
    )

    assert model.offered == [["consultar_pedido", "search_tools", "call_tool"]] * 2
    shown = f"{PRECEDENTS}\n\nPetición: ¿Por dónde va mi pedido 7?"
    assert [messages[0].parts[0].content for messages in model.read] == [shown] * 2
    assert model.shown[0].instructions is None
    assert done.all_messages()[0].parts[0].content == "¿Por dónde va mi pedido 7?"
    assert done.all_messages()[2].parts[0].content == "En camino"


def test_the_toolset_alone_shows_top_k_and_precedents_as_instructions(shop):
    run(
        model := Script(STATUS),
        "¿Por dónde va mi pedido 7?",
        toolsets=[to_toolset(shop, unguarded=True)],
    )

    assert model.offered == [["consultar_pedido", "search_tools", "call_tool"]] * 2
    assert [info.instructions for info in model.shown] == [PRECEDENTS] * 2


def test_a_toolset_that_would_hide_an_operation_is_refused_with_the_remedy(shop):
    with pytest.raises(DefinitionError, match="to_capability"):
        to_toolset(shop)


def test_a_cache_point_stays_where_it_was(shop):
    parts = ["Manual.", CachePoint(), "¿Por dónde va mi paquete?"]
    run(model := Script(), parts, capabilities=[to_capability(shop)])
    assert model.read[0][0].parts[0].content == [*parts, PRECEDENTS]


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("request_", ["El total de mi pedido", "Pronóstico del tiempo"])
def test_an_old_name_runs_whether_its_merge_is_shown_or_not(shop, effects, request_, streams):
    async def drain(ctx, events):
        async for _ in events:
            pass

    agent = Agent(Script(("total_pedido", {"pedido": 7})), capabilities=[to_capability(shop)])
    asyncio.run(agent.run(request_, event_stream_handler=drain if streams else None))
    assert effects == [("total_pedido", 7)]


@pytest.mark.parametrize("answer", [True, False])
@pytest.mark.parametrize(
    "call",
    [
        ("reembolsar", {"pedido": 7}),
        ("call_tool", {"name": "reembolsar", "arguments": {"pedido": 7}}),
    ],
)
def test_a_write_pauses_the_run_and_a_trace_ties_it_to_its_request(shop, effects, call, answer):
    spans = []
    tracer = Tracer(on_span=spans.append, record=True)
    ours = {"capabilities": [to_capability(shop, approve="pause", middleware=[tracer])]}

    paused = run(model := Script(STATUS, call), "Reembolsa mi compra", **ours)
    assert effects == [("estado_pedido", 7)]
    assert approving(model, paused, answer, **ours).output == "Done."

    assert effects[1:] == [("reembolsar", 7)] * answer
    assert {(span.prompt, span.request_id) for span in spans} == {
        ("Reembolsa mi compra", paused.run_id)
    }


def test_a_slip_is_retried_and_a_failure_is_told(shop):
    broken = tool(lambda: 1 / 0, name="broken", description="Breaks.")
    model = Script(("consultar_pedido", {"dato": "x"}), ("broken", {}))
    done = run(model, capabilities=[to_capability([shop["consultar_pedido"], broken])])

    slip, failure = (done.all_messages()[at].parts[0] for at in (2, 4))
    assert "Use one of: estado, total" in slip.content
    assert failure.outcome == "failed" and "ZeroDivisionError" in failure.content


@pytest.mark.parametrize("images", [False, True])
def test_structured_content_and_images_are_kept(images):
    image = {"type": "image", "data": "QUJD", "mimeType": "image/png"}
    result = ToolResult(text="A chart.", content=(image,), structured={"points": 3})
    chart = tool(lambda: result, name="chart", description="Draw.")

    done = run(Script(("chart", {})), toolsets=[to_toolset(chart, images=images)])

    parts = done.all_messages()[2].parts
    assert parts[0].metadata["structured"] == {"points": 3}
    assert len(parts) == 1 + images


class Seat(BaseModel):
    row: int


def with_context(ctx: RunContext[str], x: int) -> str:
    """Reads its context."""
    return f"{ctx.deps} {ctx.tool_name} {ctx.tool_call_id} {x}"


async def typed(x: int) -> Seat:
    """Returns a model."""
    return Seat(row=x)


def rich(x: int) -> ToolReturn:
    """Returns more than a value."""
    return ToolReturn("Drawn.", content=[BinaryContent(b"A", media_type="image/png")], metadata=x)


def retrying(x: int) -> str:
    """Asks for another try."""
    raise ModelRetry("Try 8.")


def failing(x: int) -> str:
    """Fails."""
    raise ToolFailed("Sold out.")


def asking(ctx: RunContext[str], x: int) -> str:
    """Asks for itself."""
    if not ctx.tool_call_approved:
        raise ApprovalRequired
    return "approved"


async def slow(x: int) -> None:
    """Takes too long."""
    await asyncio.sleep(5)


def refuse(ctx, x):
    raise ModelRetry("Not that one.")


def partner(x: int) -> str:
    """Shares a merge."""
    return "partner"


KINDS = [
    *map(Tool, (with_context, typed, rich, retrying, failing, asking)),
    Tool(typed, name="approved", requires_approval=True),
    Tool(typed, name="validated", args_validator=refuse),
    Tool(slow, timeout=0.01),
]


@pytest.mark.parametrize("native", KINDS, ids=lambda each: each.name)
def test_every_kind_of_tool_behaves_the_same_alone_and_merged(native, planned):
    def answers(call, **agent):
        done = run(model := Script(call), **agent)
        if paused := isinstance(done.output, DeferredToolRequests):
            done = approving(model, done, True, **agent)
        fields = ("part_kind", "content", "metadata", "outcome")
        parts = done.all_messages()[2].parts
        return paused, [[getattr(part, name, None) for name in fields] for part in parts]

    edit = f"{{merge: both, force: true, members: {{it: {native.name}, other: partner}}}}"
    curated = planned([native, Tool(partner)], f"edits: [{edit}]")
    expected = answers((native.name, {"x": 7}), tools=[native])

    assert answers((native.name, {"x": 7}), toolsets=[to_toolset(native)]) == expected
    merged = {"capabilities": [to_capability(curated)]}
    assert answers(("both", {"action": "it", "x": 7}), **merged) == expected
    assert not answers(("both", {"action": "other", "x": 7}), **merged)[0]


def test_a_tool_that_prepare_withholds_is_neither_shown_nor_reached_by_search(planned):
    ran = []
    secret = Tool(lambda: ran.append(1), name="secret", prepare=lambda ctx, definition: None)
    run(model := Script(), toolsets=[to_toolset([secret, Tool(partner)])])
    assert model.offered == [["partner"]]

    searched = to_capability(planned([secret], "layout: {kind: search}"))
    done = run(Script(("call_destructive_tool", {"name": "secret"})), capabilities=[searched])
    assert "no tool named 'secret'" in done.all_messages()[2].parts[0].content and not ran


def test_its_tools_run_outside_it_unless_they_need_its_context_or_a_person():
    marked = Tool(typed, annotations=ToolAnnotations(read_only=True))
    toolset = FunctionToolset([marked, with_context, KINDS[6], retrying])
    catalog = Catalog(from_toolset(toolset))
    results = Executor(catalog).run([ToolCall("1", name, {"x": 7}) for name in catalog.names])

    assert catalog["typed"].spec.hints.read_only
    assert (results[0].value, results[0].text) == (Seat(row=7), '{"row":7}')
    assert [each.failure for each in results[1:]] == ["unavailable", "denied", "tool_error"]


def test_a_request_after_a_structured_answer_is_read_and_a_tools_own_words_are_not(shop):
    def noted() -> ToolReturn:
        return ToolReturn("Done.", content="Pronóstico del tiempo, dice la nota")

    model = Script(("noted", {}), ("final_result", {"row": 1}), ("final_result", {"row": 2}))
    agent = Agent(model, output_type=Seat, tools=[noted], capabilities=[to_capability(shop)])
    history = asyncio.run(agent.run("Reembolsa el dinero de mi compra")).all_messages()
    asyncio.run(agent.run("¿Por dónde va mi paquete, el pedido 7?", message_history=history))

    assert model.offered[1] == model.offered[0]
    assert model.read[2][-1].parts[-1].content.count(PRECEDENTS) == 1
