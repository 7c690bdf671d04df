import json

import pytest

HOTEL = '''
from toolhone import tool


def _axis(name):
    @tool(name=f"find_guest_by_{name}", description=f"Find a guest by {name}.", read_only=True)
    def find(value: str) -> list:
        return [name, value]

    return find


def _getter(name):
    @tool(name=f"get_room_{name}", description=f"Get the {name} of a room.", read_only=True)
    def get(room_id: int) -> str:
        return f"{name} of {room_id}"

    return get


FINDERS = [_axis(name) for name in ("name", "email", "phone", "passport")]
GETTERS = [_getter(name) for name in ("floor", "price", "size", "view")]


@tool(destructive=True)
def delete_room(room_id: int) -> str:
    """Delete a room. Warning: this cannot be undone."""
    return "deleted"


@tool(read_only=True)
def convert_currency(amount: float, currency: str) -> float:
    """Convert euros to another currency."""
    return amount
'''


@pytest.fixture
def hotel(tmp_path, monkeypatch):
    """A module of ten tools in the working folder: two families of four, and two on their own."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hotel.py").write_text(HOTEL)
    return tmp_path / "hotel.py"


@pytest.fixture
def call_by_route(cli):
    """Calls an operation the way that a model would: through the tool that the plan shows."""

    def call(routes, operation, **arguments):
        route = routes[operation]
        sent = {route["renamed"].get(key, key): value for key, value in arguments.items()}
        words = ("--tool", route["tool"], "--args", json.dumps(sent | route["fixed"]))
        outcome = cli("call", "toolhone.yaml", *words)
        assert outcome.code == 0, outcome.err
        return outcome.out

    return call
