"""A scripted writer checks what is kept of a model's wording. It is no evidence of quality."""

import json

import pytest

from toolhone import load
from toolhone.curate import curate
from toolhone.models import Message, Reply

AXES = ("name", "email", "phone", "passport")


class Writer:
    """Answers for the family of searches, and with nothing of use for the rest."""

    name = "scripted"

    def __init__(self, **changes):
        values = [
            {
                "operation": f"find_guest_by_{a}",
                "value": f"by_{a}",
                "description": f"Match the {a}.",
            }
            for a in changes.pop("axes", AXES)
        ]
        self.prompts = []
        self.wording = {
            "name": "find_guests",
            "description": "Finds guests. For a room, use get_room_details.",
            "parameters": [{"name": "value", "description": "What to look for."}],
            "values": values,
        } | changes

    async def complete(self, messages, **options):
        self.prompts.append(messages[0].text)
        ours = '"find_guest_by_name"' in messages[0].text
        wording = self.wording if ours else {"name": "", "description": ""}
        return Reply(Message.assistant(json.dumps(wording)))


@pytest.fixture
def worded(hotel):
    def run(writer):
        return curate(load(hotel), max_tools=4, writer=writer).catalog

    return run


def test_it_writes_the_name_the_description_each_value_and_each_parameter(worded):
    writer = Writer()
    spec = worded(writer)["find_guests"].spec
    assert spec.description == "Finds guests. For a room, use get_room_details."
    assert spec.parameters["action"]["enum"] == [f"by_{axis}" for axis in AXES]
    assert "by_email: Match the email." in spec.parameters["action"]["description"]
    assert spec.parameters["value"]["description"] == "What to look for."
    [prompt] = [each for each in writer.prompts if '"find_guest_by_name"' in each]
    assert "- get_room_details: Get the floor, price, size or view of a room" in prompt


def test_it_may_leave_an_operation_out(worded):
    routes = worded(Writer(axes=AXES[:3])).routes
    assert routes["find_guest_by_passport"].tool == "find_guest_by_passport"
    assert routes["find_guest_by_email"].tool == "find_guests"


def test_it_cannot_bring_in_a_riskier_operation(worded):
    writer = Writer()
    writer.wording["values"].append({"operation": "delete_room", "value": "x", "description": "X."})
    assert worded(writer).routes["delete_room"].tool == "delete_room"


@pytest.mark.parametrize(
    "text",
    ["Use find_guest_by_name first.", "Busca a los huéspedes del hotel.", "Word. " * 200, ""],
    ids=["a name that is gone", "another language", "too long", "empty"],
)
def test_a_description_that_fails_a_check_is_left_out(worded, text):
    description = worded(Writer(description=text))["find_guests"].spec.description
    assert description.startswith("Find a guest by name, email, phone or passport.")


@pytest.mark.parametrize("name", ["delete_room", "not a name"])
def test_a_name_that_is_taken_or_illegal_is_left_out(worded, name):
    assert worded(Writer(name=name)).routes["find_guest_by_name"].tool == "find_guest"


def test_a_warning_survives_the_writer(hotel):
    class Gentle(Writer):
        async def complete(self, messages, **options):
            return Reply(Message.assistant('{"name": "x", "description": "Delete a room."}'))

    shown = curate(load(hotel), writer=Gentle()).catalog["delete_room"].spec
    assert "cannot be undone" in shown.description
