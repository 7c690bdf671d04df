import json

import pytest

SHOP = '''
from toolhone import tool

made, closed = [], []


class Shop:
    def __init__(self, task):
        self.stock = {"tea": 5, "rice": 2} | task.get("stock", {})
        made.append(self)

        @tool(read_only=True)
        def count_stock(item: str) -> int:
            """How many of an item are left."""
            return self.stock[item]

        @tool(read_only=False)
        def add_stock(item: str, amount: int) -> str:
            """Put more of an item on the shelf."""
            self.stock[item] += amount
            return "added"

        @tool(read_only=False)
        def set_stock(item: str, amount: int) -> str:
            """Correct the count of an item."""
            self.stock[item] = amount
            return "set"

        self.tools = [count_stock, add_stock, set_stock]

    def state(self):
        return self.stock

    def close(self):
        closed.append(self)
'''
REAL_TOOLS = '''
from pathlib import Path
from toolhone import tool


def ran():
    Path(__file__).with_name("ran").touch()


@tool(read_only=True)
def count_stock(item: str) -> int:
    """The warehouse's count of an item."""
    ran()


@tool(read_only=False)
def add_stock(item: str, amount: int) -> str:
    """Book a delivery."""
    ran()


@tool(read_only=False)
def set_stock(item: str, amount: int) -> str:
    """Book an inventory."""
    ran()
'''


class Folder:
    def __init__(self, path):
        self.path = path
        (path / "shop.py").write_text(SHOP)
        (path / "real.py").write_text(REAL_TOOLS)
        self.environment = ("--environment", f"{path / 'shop.py'}:Shop")

    def write(self, name, text):
        (self.path / name).write_text(text)
        return self.path / name

    def tasks(self, *tasks):
        lines = "".join(json.dumps(task) + "\n" for task in tasks)
        return ("--tasks", self.write("tasks.jsonl", lines), *self.environment)

    def deliveries(self, count, **more):
        """Tasks such as "add 3 tea"."""
        return self.tasks(*(self.delivery(number) | more for number in range(1, count + 1)))

    @staticmethod
    def delivery(amount):
        call = {"name": "add_stock", "arguments": {"item": "tea", "amount": amount}}
        return {"id": f"t{amount}", "turns": [{"query": f"add {amount} tea", "calls": [call]}]}


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.fixture
def clerk(server):
    """A model that does "add 3 tea" with the tool of that name, if it is shown one."""

    def answer(request):
        last = request["messages"][-1]
        if last["role"] == "tool":
            return f"The tool said {last['content']}."
        verb, amount, item = last["content"].split()[-3:]
        names = [each["function"]["name"] for each in request["tools"]]
        if f"{verb}_stock" not in names:
            return "I have no tool for that."
        return f"{verb}_stock", {"item": item} | (
            {"amount": int(amount)} if verb != "count" else {}
        )

    server.answer = answer
    return server
