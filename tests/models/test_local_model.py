"""A real model under Ollama, which serves all three wire protocols."""

import os

import pytest

from toolhone import Agent
from toolhone.agent import Limits, TextDelta
from toolhone.models import resolve_model
from toolhone.stdtools import calculator

pytestmark = [pytest.mark.local_model, pytest.mark.timeout(900)]

NAME = os.environ.get("TOOLHONE_LOCAL_MODEL_NAME", "smollm2-tools")
PROTOCOLS = ["openai-chat", "openai", "anthropic"]


def local_agent(provider):
    model = resolve_model(
        f"{provider}:{NAME}",
        base_url="http://127.0.0.1:11434/v1",
        max_tokens=120,
        options={"temperature": 0},
    )
    return Agent(model, [calculator], limits=Limits(turns=4))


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
