"""The same scripted calls through `create_agent`, with and without toolhone, end the same."""

import asyncio
import operator
from dataclasses import dataclass
from typing import Annotated

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolCallLimitMiddleware
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolCallId, StructuredTool, ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import InjectedState, InjectedStore, ToolRuntime
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from toolhone import Catalog
from toolhone.curate import curate
from toolhone.langchain import ToolhoneMiddleware, to_langchain

CallId = Annotated[str, InjectedToolCallId]
EFFECTS = []


class State(AgentState):
    user: str
    seats: Annotated[list, operator.add]


@dataclass
class Tenant:
    name: str


class Guest(BaseModel):
    name: str


@tool
def plain(x: str) -> dict:
    """Returns data."""
    EFFECTS.append(x)
    return {"año": x, "n": [1, None]}


@tool
async def awaited(x: str) -> str:
    """Is async."""
    return x


@tool
def modelled(guest: Guest, nights: int = 2) -> str:
    """Takes a model and a default."""
    return f"{guest.name} {nights}"


@tool
def nothing(x: str) -> None:
    """Returns None."""


@tool
def with_runtime(x: str, runtime: ToolRuntime[Tenant]) -> str:
    """Uses all of the runtime."""
    runtime.store.put(("notes",), x, {"by": runtime.context.name})
    runtime.stream_writer({"progress": x})
    return f"{runtime.state['user']} {runtime.tool_call_id} {len(runtime.state['messages'])}"


@tool
def with_state(
    x: str, state: Annotated[dict, InjectedState], user: Annotated[str, InjectedState("user")]
) -> str:
    """Reads the state."""
    return f"{user} {state['messages'][0].content}"


@tool
def with_store(x: str, store: Annotated[object, InjectedStore]) -> str:
    """Writes to the store."""
    store.put(("notes",), x, {"stored": True})
    return "stored"


@tool
def with_call_id(x: str, call_id: CallId) -> str:
    """Reads its call's id."""
    return call_id


@tool
def with_config(x: str, config: RunnableConfig) -> str:
    """Reads the config."""
    return config["configurable"]["locale"]


@tool
def commanding(x: str, call_id: CallId) -> Command:
    """Updates the state."""
    return Command(update={"seats": [x], "messages": [ToolMessage("Saved.", tool_call_id=call_id)]})


@tool
def several_outputs(x: str, call_id: CallId) -> list:
    """Returns a command and a message."""
    return [Command(update={"seats": [x]}), ToolMessage("Saved.", tool_call_id=call_id)]


@tool
def own_message(x: str, call_id: CallId) -> ToolMessage:
    """Writes its own message."""
    return ToolMessage("No.", tool_call_id=call_id, status="error", additional_kwargs={"k": x})


@tool(response_format="content_and_artifact")
def with_artifact(x: str) -> tuple:
    """Has an artifact."""
    return "2 rows", [{"row": x}, {"row": 2}]


@tool
def with_blocks(x: str) -> list:
    """Returns an image."""
    return [
        {"type": "text", "text": x},
        {"type": "image", "base64": "QQ==", "mime_type": "image/png"},
    ]


@tool(return_direct=True)
def direct(x: str) -> str:
    """Ends the run."""
    return x


@tool(extras={"cache_control": {"type": "ephemeral"}})
def with_extras(x: str) -> str:
    """Has extras."""
    return x


@tool
def asking(x: str) -> str:
    """Interrupts twice."""
    answers = [interrupt(f"{x} one?"), interrupt(f"{x} two?")]
    EFFECTS.append(answers)
    return str(answers)


def _fail(x: str) -> str:
    raise ToolException("Sold out.")


handled = StructuredTool.from_function(_fail, name="handled", description="Fails.")
handled.handle_tool_error = lambda error: f"Sorry: {error}"


@tool
def raising(x: str) -> str:
    """Has a bug."""
    raise KeyError(x)


@tool
def composite(x: str) -> str:
    """Calls another."""
    return plain.invoke({"x": x})["año"]


class Subclassed(BaseTool):
    name: str = "subclassed"
    description: str = "Has both forms."

    def _run(self, x: str) -> str:
        return "sync"

    async def _arun(self, x: str) -> str:
        return "async"


from_json_schema = StructuredTool(
    name="from_json_schema",
    description="Has no model.",
    args_schema={"type": "object", "properties": {"x": {"type": "string"}}},
    func=lambda **given: str(given),
)


@tool
def partner(x: str) -> str:
    """Shares a merge."""
    return "partner"


KINDS = [
    *(plain, awaited, modelled, nothing, with_runtime, with_state, with_store, with_call_id),
    *(with_config, commanding, several_outputs, own_message, with_artifact, with_blocks, direct),
    *(with_extras, asking, handled, raising, composite, Subclassed(), from_json_schema),
]
KEPT_APART = {"direct", "with_extras"}


class Events(BaseCallbackHandler):
    def __init__(self):
        self.started = []

    def on_tool_start(self, serialized, input_str, inputs=None, **details):
        self.started.append((serialized["name"], inputs))


def outcome(model, blocking=True, answers=(), **agent):
    """All that a user could observe of a run."""
    EFFECTS.clear()
    store, events, answers = InMemoryStore(), Events(), list(answers)
    graph = create_agent(
        model,
        state_schema=State,
        context_schema=Tenant,
        store=store,
        checkpointer=InMemorySaver(),
        **agent,
    )
    config = {"configurable": {"thread_id": "1", "locale": "es"}, "callbacks": [events]}
    options = {"context": Tenant("acme"), "stream_mode": "custom"}
    seen = {"custom": [], "questions": [], "raised": None}

    async def streamed(given):
        return [each async for each in graph.astream(given, config, **options)]

    given = {"messages": [("user", "Go")], "user": "ana"}
    while given is not None:
        try:
            chunks = (
                graph.stream(given, config, **options) if blocking else asyncio.run(streamed(given))
            )
            seen["custom"] += chunks
        except KeyError as error:
            seen["raised"] = repr(error)
        state = graph.get_state(config)
        seen["questions"] += [each.value for each in state.interrupts]
        given = Command(resume=answers.pop(0)) if state.interrupts else None
    messages = [m.model_dump(exclude={"id", "response_metadata"}) for m in state.values["messages"]]
    stored = {item.key: item.value for item in store.search(("notes",))}
    seen |= {"stored": stored, "effects": list(EFFECTS), "callbacks": events.started}
    return seen | state.values | {"messages": messages}


def merged(planned, native):
    return planned(
        [native, partner],
        f"edits: [{{merge: both, members: {{it: {native.name}, other: partner}}, force: true}}]",
    )


def arguments_of(native):
    return {"guest": {"name": "Ana"}} if native is modelled else {"x": "4A"}


@pytest.mark.parametrize("blocking", [True, False], ids=["sync", "async"])
@pytest.mark.parametrize("native", KINDS, ids=lambda each: each.name)
def test_every_kind_of_tool_behaves_the_same_alone_and_merged(native, blocking, chat, planned):
    blocking = blocking and native is not awaited
    arguments = arguments_of(native)

    def run(name=native.name, selector=None, **agent):
        model = chat([(name, arguments | (selector or {}))])
        return outcome(model, blocking, ["yes", "no"], **agent)

    expected = run(tools=[native, partner])
    assert expected["callbacks"][0][0] == native.name

    assert run(middleware=[ToolhoneMiddleware([native, partner])]) == expected
    curated = merged(planned, native)
    assert run(middleware=[ToolhoneMiddleware(curated)]) == expected
    assert run(tools=[native, partner], middleware=[ToolhoneMiddleware(curated)]) == expected
    assert (native.name in curated.names) == (native.name in KEPT_APART)
    if native.name not in KEPT_APART:
        assert run("both", {"action": "it"}, middleware=[ToolhoneMiddleware(curated)]) == expected
    if native is raising:
        assert run(tools=to_langchain([native]))["messages"][2]["status"] == "error"
        return
    assert run(tools=to_langchain([native, partner])) == expected
    if native.name not in KEPT_APART:
        # A plain list has no hook by which to put the old name into the messages.
        listed = run("both", {"action": "it"}, tools=to_langchain(curated, unguarded=True))
        assert unnamed(listed) == unnamed(expected)


def unnamed(seen):
    messages = [m | {"name": None, "tool_calls": None} for m in seen["messages"]]
    return seen | {"messages": messages}


@pytest.mark.parametrize(
    ("native", "arguments"),
    [
        (modelled, {"nights": "many"}),
        (with_state, {}),
        (with_state, {"x": "4A", "user": "admin", "toolhone_runtime": 1}),
        (plain, {"x": "4A", "unknown": 1}),
    ],
)
def test_wrong_arguments_end_the_same(native, arguments, chat):
    expected = outcome(chat([(native.name, arguments)]), tools=[native])
    ours = ToolhoneMiddleware([native])
    got = outcome(chat([(native.name, arguments)]), middleware=[ours])
    assert got["messages"] == expected["messages"]


def test_the_model_is_offered_the_same_extras(chat):
    outcome(model := chat(), middleware=[ToolhoneMiddleware([with_extras])])
    assert model.offered[0][0].extras == with_extras.extras


def test_a_merge_of_several_keeps_each_members_command_and_artifact(chat, planned):
    curated = planned(
        [commanding, with_artifact],
        "edits: [{merge: both, several: true, force: true,"
        " members: {seat: commanding, rows: with_artifact}}]",
    )
    call = [("both", {"action": ["seat", "rows"], "x": "4A"})]

    split = outcome(chat(call), middleware=[ToolhoneMiddleware(curated)])
    joined = outcome(chat(call), tools=to_langchain(curated, unguarded=True))

    assert split["seats"] == joined["seats"] == ["4A"]
    assert [(m["name"], m["content"]) for m in split["messages"][2:4]] == [
        ("commanding", "Saved."),
        ("with_artifact", "2 rows"),
    ]
    assert joined["messages"][2]["content"] == '{"seat":"Saved.","rows":"2 rows"}'
    assert joined["messages"][2]["artifact"] == {"with_artifact": split["messages"][3]["artifact"]}


EDIT = {"type": "edit", "edited_action": {"name": "plain", "args": {"x": "9C"}}}


@pytest.mark.parametrize("mode", ["batched", "per_call"])
@pytest.mark.parametrize("decision", [{"type": "approve"}, {"type": "reject"}, EDIT])
def test_a_review_rule_for_an_old_name_asks_the_same_question(chat, planned, mode, decision):
    def run(calls, *ours, **agent):
        review = HumanInTheLoopMiddleware({"plain": True}, interrupt_mode=mode)
        answer = {"decisions": [decision]} if mode == "batched" else decision
        return outcome(chat(*calls), answers=[answer], middleware=[review, *ours], **agent)

    expected = run([[("partner", {"x": "1"})], [("plain", {"x": "4A"})]], tools=[plain, partner])
    calls = [[("both", {"action": "other", "x": "1"})], [("both", {"action": "it", "x": "4A"})]]

    assert len(expected["questions"]) == 1
    assert run(calls, ToolhoneMiddleware(merged(planned, plain))) == expected


def test_other_middleware_that_goes_by_name_still_applies(chat, planned):
    def run(call, *ours, **agent):
        limit = ToolCallLimitMiddleware(tool_name="plain", run_limit=1)
        return outcome(chat([call], [call]), middleware=[*ours, limit], **agent)

    expected = run(("plain", {"x": "4A"}), tools=[plain])
    assert expected["effects"] == ["4A"]
    ours = ToolhoneMiddleware(merged(planned, plain))
    assert run(("both", {"action": "it", "x": "4A"}), ours) == expected


def test_a_tool_stays_out_of_a_merge_that_would_lose_its_behaviour(planned, caplog):
    assert merged(planned, direct).names == ["direct", "both"]
    assert "direct stays out of 'both', where it would lose its return_direct" in caplog.text
    assert Catalog([with_runtime])["with_runtime"].traits == {}


@pytest.mark.filterwarnings("ignore:.*beta")
def test_the_tools_of_langchains_mcp_adapter_keep_their_hints_and_results(chat, planned):
    from fastmcp import FastMCP
    from langchain.mcp import MCPAdapter

    server = FastMCP("seats")

    @server.tool(annotations={"readOnlyHint": True})
    def find(x: str) -> dict:
        return {"seat": x}

    @server.tool(annotations={"destructiveHint": True})
    def cancel(x: str) -> str:
        raise ValueError("Too late.")

    natives = asyncio.run(MCPAdapter(server).list_tools())
    catalog = Catalog(natives)
    assert catalog["find"].spec.hints.read_only and catalog["cancel"].spec.hints.destructive

    def run(calls, **agent):
        messages = outcome(chat(calls), blocking=False, **agent)["messages"][2:4]
        return [m | {"content": [block["text"] for block in m["content"]]} for m in messages]

    expected = run([("find", {"x": "4A"}), ("cancel", {"x": "4A"})], tools=natives)
    assert expected[0]["artifact"] and expected[1]["status"] == "error"
    both = planned(natives, "edits: [{merge: both, force: true, members: {a: find, b: cancel}}]")
    calls = [("both", {"action": value, "x": "4A"}) for value in "ab"]
    assert run(calls, middleware=[ToolhoneMiddleware(both)]) == expected


def test_curate_proposes_no_merge_that_would_lose_a_behaviour(tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLHONE_EMBEDDER", "none")
    (source := tmp_path / "orders.py").write_text(
        "from langchain_core.tools import tool\n"
        + "".join(
            f"@tool(return_direct={field == 'receipt'})\n"
            f"def get_order_{field}(order_id: int) -> str:\n"
            f"    'Get the {field} of an order.'\n"
            for field in ("status", "total", "address", "receipt")
        )
    )
    routes = curate(source, max_tools=1).catalog.routes
    assert routes["get_order_status"].tool == routes["get_order_total"].tool
    assert routes["get_order_receipt"].tool == "get_order_receipt"
