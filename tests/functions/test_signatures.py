import asyncio
import functools
import sys
import warnings
from dataclasses import dataclass
from enum import Enum
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from toolhone import ArgumentError, BaseTool, DefinitionError, Hints, load, tool


@dataclass
class Box:
    kg: int
    label: str = "none"


class Circle(BaseModel):
    kind: Literal["circle"]
    radius: int


class Square(BaseModel):
    kind: Literal["square"]
    side: int


class Folder(BaseModel):
    subs: list["Folder"]


class Tier(Enum):
    BASIC = "basic"
    PRO = "pro"


def test_spec_comes_from_the_signature_and_the_function_stays_callable():
    @tool(read_only=True)
    def quote(
        room: Annotated[str, "The room's name"],
        hours: Annotated[int, Field(ge=1)] = 1,
        view: Literal["sea", "street"] | None = None,
    ) -> str:
        """Price a room."""
        return f"{room}:{hours}"

    assert (quote.spec.name, quote.spec.description) == ("quote", "Price a room.")
    assert quote.spec.hints == Hints(read_only=True)
    assert quote.spec.input_schema == {
        "type": "object",
        "properties": {
            "room": {"type": "string", "description": "The room's name"},
            "hours": {"type": "integer", "minimum": 1, "default": 1},
            "view": {"anyOf": [{"enum": ["sea", "street"], "type": "string"}, {"type": "null"}]},
        },
        "required": ["room"],
        "additionalProperties": False,
    }
    assert quote("Focus", 0) == "Focus:0"
    assert quote.invoke({"room": "Focus"}) == "Focus:1"
    assert asyncio.run(quote.ainvoke({"room": "Focus", "hours": 2})) == "Focus:2"
    with pytest.raises(ArgumentError, match="hours: Input should be greater than or equal to 1"):
        quote.invoke({"room": "Focus", "hours": 0})


def test_arguments_arrive_as_their_declared_types():
    @tool
    def draw(
        shapes: list[Annotated[Circle | Square, Field(discriminator="kind")]],
        tier: Tier = Tier.BASIC,
        copies: int = Field(2, description="How many"),
    ):
        return shapes, tier, copies

    assert draw.invoke({"shapes": [{"kind": "square", "side": 2}], "tier": "pro"}) == (
        [Square(kind="square", side=2)],
        Tier.PRO,
        2,
    )
    assert draw.spec.parameters["tier"]["default"] == "basic"
    assert draw.spec.required == ["shapes"]


@pytest.mark.parametrize(
    "name",
    "config context timeout args kwargs self cls name schema json model_config model_extra _rev "
    "title type properties function arguments copy".split(),
)
def test_no_parameter_name_is_reserved(name):
    scope = {}
    exec(f"def echo({name}: str): return {name}", scope)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        echo = tool(scope["echo"])
    assert echo.spec.parameters == {name: {"type": "string"}}
    assert echo.invoke({name: "blue"}) == echo(**{name: "blue"}) == "blue"


def test_a_default_that_looks_like_a_schema_is_left_alone():
    @tool
    def add_book(title: str, properties: dict = {"title": "none"}):  # noqa: B006
        return title

    assert add_book.spec.parameters["properties"]["default"] == {"title": "none"}
    assert add_book.spec.required == ["title"]


def test_a_recursive_model_stays_a_reference():
    @tool
    def count(root: Folder):
        return len(root.subs)

    assert count.spec.parameters["root"] == {"$ref": "#/$defs/Folder"}
    assert count.invoke({"root": {"subs": [{"subs": []}]}}) == 1


def test_json_text_is_decoded_only_where_a_string_cannot_be_meant():
    @tool
    def ship(box: Box, tags: list[str], note: str | None = None):
        return box, tags, note

    for note in ("1.10", "null", '{"a":1}'):
        sent = {"box": '{"kg":2}', "tags": '["glass"]', "note": note}
        assert ship.invoke(sent) == (Box(2), ["glass"], note)


def test_null_for_an_optional_that_takes_none_means_its_default():
    @tool
    def find(box: Box, limit: int = 10, owner: str | None = "me"):
        return box, limit, owner

    sent = {"box": {"kg": 1, "label": None}, "limit": None, "owner": None}
    assert find.invoke(sent) == (Box(1), 10, None)


def test_methods_hide_their_receiver():
    class Counter:
        def __init__(self, total):
            self.total = total

        @tool
        def add(self, amount: int) -> int:
            self.total += amount
            return self.total

        def peek(self) -> int:
            return self.total

    one, other = Counter(1), Counter(10)
    assert list(one.add.spec.parameters) == ["amount"]
    assert (one.add.invoke({"amount": 2}), other.add(5)) == (3, 15)
    assert tool(one.peek).invoke() == 3
    with pytest.raises(DefinitionError, match="instance"):
        Counter.add.invoke({"amount": 1})


def test_every_kind_of_async_callable_is_awaited():
    async def lookup(key: str, region: str):
        """Look a key up."""
        return f"{region}/{key}"

    class Lookup:
        async def __call__(self, key: str):
            return f"eu/{key}"

    @functools.wraps(lookup)
    def decorated(*args, **kwargs):
        return lookup(*args, **kwargs)

    partial = tool(functools.partial(lookup, region="eu"))
    assert (partial.spec.name, partial.spec.description) == ("lookup", "Look a key up.")
    assert list(partial.spec.parameters) == ["key"]
    for made in (partial, tool(Lookup()), tool(functools.partial(decorated, region="eu"))):
        assert made.invoke({"key": "k"}) == asyncio.run(made.ainvoke({"key": "k"})) == "eu/k"
    with pytest.raises(ArgumentError, match="region"):
        partial.invoke({"key": "k", "region": "us"})


def test_positional_only_and_extra_keywords():
    @tool
    def join(first: str, second: str = "b", /, **rest):
        return first, second, rest

    assert join.invoke({"first": "a", "more": 1}) == ("a", "b", {"more": 1})


def test_mistakes_raise_at_definition():
    class Connection: ...

    def query(sql: str, db: Connection): ...
    def spread(*items: str): ...

    with pytest.raises(DefinitionError, match="parameter 'db'"):
        tool(query)
    with pytest.raises(DefinitionError, match=r"\*items"):
        tool(spread)
    with pytest.raises(DefinitionError, match="no option 'readonly'"):
        tool(lambda: 1, name="one", readonly=True)
    assert list(tool(functools.partial(query, db=Connection())).spec.parameters) == ["sql"]


def test_base_tool_keeps_configuration_and_state():
    class TicketCounter(BaseTool):
        """Hand out the next ticket."""

        destructive = False

        def __init__(self, prefix):
            self.prefix, self.issued = prefix, 0

        async def run(self, step: int = 1) -> str:
            """
            Args:
                step: How far to advance.
            """
            self.issued += step
            return f"{self.prefix}{self.issued}"

    counter = TicketCounter("A")
    assert (counter.spec.name, counter.spec.description) == (
        "ticket_counter",
        "Hand out the next ticket.",
    )
    assert counter.spec.parameters["step"]["description"] == "How far to advance."
    assert [counter.invoke(), counter.invoke({"step": 2})] == ["A1", "A3"]
    with pytest.raises(DefinitionError, match="run"):
        type("Empty", (BaseTool,), {})()


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are lazy from Python 3.14")
def test_a_return_type_that_only_type_checkers_import_is_no_obstacle(tmp_path):
    (tmp_path / "lazy.py").write_text(
        "from typing import TYPE_CHECKING\n"
        "if TYPE_CHECKING:\n    from decimal import Decimal\n"
        "def price(item: str) -> Decimal:\n    return 3\n"
        "def today() -> list[Decimal]:\n    return [3]\n"
    )
    catalog = load(tmp_path / "lazy.py")
    assert catalog["price"].invoke({"item": "tea"}) == 3
    assert catalog["today"].result_schema() is None
