"""A real model under Ollama, which serves all three wire protocols."""

import asyncio
import os

import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from pydantic import BaseModel

from toolhone import Agent, load
from toolhone.agent import Limits, TextDelta
from toolhone.langchain import to_langchain
from toolhone.models import extract, resolve_model
from toolhone.stdtools import calculator

pytestmark = [pytest.mark.local_model, pytest.mark.timeout(900)]

NAME = os.environ.get("TOOLHONE_LOCAL_MODEL_NAME", "smollm2-tools")
PROTOCOLS = ["openai-chat", "openai", "anthropic"]
URL = "http://127.0.0.1:11434/v1"
ROOMS = '''
from toolhone import tool

@tool(read_only=True)
def room_capacity(room: str) -> str:
    """How many people a room seats."""
    return f"{room} seats 17 people."

@tool(read_only=True)
def room_price(room: str) -> str:
    """What a room costs."""
    return f"{room} costs 25 euros an hour."
'''
PLAN = """
version: 1
sources: [rooms.py]
edits:
  - merge: room_info
    description: Get the capacity or the price of a meeting room.
    selector: field
    members: {capacity: room_capacity, price: room_price}
"""


def local_agent(provider):
    model = resolve_model(
        f"{provider}:{NAME}",
        base_url=URL,
        max_tokens=120,
        options={"temperature": 0},
    )
    return Agent(model, [calculator], limits=Limits(turns=2))


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("provider", PROTOCOLS)
def test_a_product_is_answered_through_the_calculator(provider, streamed):
    events = []
    run = local_agent(provider).run("What is 25 * 4?", on_event=events.append if streamed else None)
    print(run)

    assert [result.value for result in run.conversation.messages[2].tool_results] == [100]
    assert run.stop == "answered" and "100" in run.text
    assert run.usage.input_tokens > 0 and run.usage.output_tokens > 0
    if streamed:
        assert "100" in "".join(event.text for event in events if isinstance(event, TextDelta))


@pytest.mark.parametrize("provider", PROTOCOLS)
def test_a_two_part_request_gets_two_calls_in_one_turn(provider):
    run = local_agent(provider).run("Calculate 25 * 4 and also calculate 144 / 12.")
    print(run)
    assert [result.value for result in run.conversation.messages[2].tool_results] == [100, 12]


def test_a_curated_catalog_runs_in_our_loop_and_in_langgraph(tmp_path):
    (tmp_path / "rooms.py").write_text(ROOMS)
    (tmp_path / "toolhone.yaml").write_text(PLAN)
    request = "What is the capacity of the Focus room?"
    chat = ChatOpenAI(model=NAME, base_url=URL, api_key="unused", temperature=0, max_tokens=120)

    with load(tmp_path / "toolhone.yaml") as catalog:
        run = Agent(local_agent("ollama").model, catalog, limits=Limits(turns=3)).run(request)
        print(run, run.conversation.messages[1].calls)
        state = create_agent(chat, to_langchain(catalog, unguarded=True)).invoke(
            {"messages": [("user", request)]}, {"recursion_limit": 8}
        )
        print(state)

    assert run.conversation.messages[2].tool_results[0].text == "Focus seats 17 people."
    assert state["messages"][2].content == "Focus seats 17 people."
    assert "17" in run.text and "17" in state["messages"][-1].text


@pytest.mark.parametrize("provider", PROTOCOLS)
def test_structured_output(provider):
    class Booking(BaseModel):
        room: str
        hours: int

    asking = extract(local_agent(provider).model, "Book the Focus room for 3 hours.", Booking)
    booking = asyncio.run(asking)
    assert "Focus" in booking.room and booking.hours == 3
