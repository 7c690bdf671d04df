import asyncio

import pytest
from pydantic import BaseModel, PositiveInt

from toolhone.models import ModelError, ScriptedModel, extract, summarise


class Booking(BaseModel):
    room: str
    hours: PositiveInt


VALID = '{"room": "Focus", "hours": 3}'
BOOKING = Booking(room="Focus", hours=3)


@pytest.mark.parametrize(
    "answer",
    [
        VALID,
        f"Here it is [as asked]:\n```json\n{VALID}\n```\nAnything else?",
        f'<think>{{"room": "draft", "hours": 1}}</think>{VALID}',
    ],
)
def test_json_is_found_in_the_answer(answer):
    assert asyncio.run(extract(ScriptedModel([answer]), "Focus, 3 h", Booking)) == BOOKING


def test_an_invalid_answer_is_retried_with_its_errors():
    model = ScriptedModel(['{"room": "Focus", "hours": 0}', VALID])
    assert asyncio.run(extract(model, "Focus, 3 h", Booking)) == BOOKING
    assert "hours: Input should be greater than 0" in model.requests[1].last.text


def test_retries_end():
    model = ScriptedModel(lambda request: f'{{"bookings": [{VALID}, ')
    with pytest.raises(ModelError, match="no valid Booking in 2 attempts"):
        asyncio.run(extract(model, "Focus, 3 h", Booking, retries=1))


@pytest.mark.parametrize(
    ("provider", "field"),
    [("openai-chat", "response_format"), ("openai", "text"), ("anthropic", "output_config")],
)
def test_the_server_is_asked_to_enforce_the_schema_and_may_decline(server, provider, field):
    server.send({"error": {"message": "unsupported"}}, 400)
    server.send(
        {
            "choices": [{"message": {"content": VALID}}],
            "content": [{"type": "text", "text": VALID}],
            "output": [{"type": "message", "content": [{"type": "output_text", "text": VALID}]}],
        }
    )
    assert asyncio.run(extract(server.model(provider), "Focus, 3 h", Booking)) == BOOKING
    assert "hours" in str(server.bodies[0][field])
    assert field not in server.bodies[1]
    assert "tool_choice" not in server.bodies[0]


def test_an_answer_with_free_keys_is_not_held_to_a_schema_that_allows_none(server):
    class Rooms(BaseModel):
        hours: dict[str, int]

    server.send({"content": [{"type": "text", "text": '{"hours": {"Focus": 3}}'}]})
    assert asyncio.run(extract(server.model("anthropic"), "Focus, 3 h", Rooms)).hours
    assert "output_config" not in server.bodies[0]


def test_a_summarised_text_stays_out_of_the_system_prompt():
    model = ScriptedModel([" Short. "])
    assert asyncio.run(summarise(model, "A long page.", focus="dates")) == "Short."
    assert "A long page." in model.requests[0].last.text
    assert "A long page." not in model.requests[0].system
