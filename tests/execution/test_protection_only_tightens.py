"""Whatever the plan, the drift, the layout and the name called, what was stopped stays stopped."""

import json
from collections import Counter
from dataclasses import dataclass, field
from random import Random

import pytest

from toolhone import Catalog, Context, Executor, Hints, ToolCall, ToolSpec, load, tool
from toolhone.execution import Approval, Policy
from toolhone.plan import apply_plan, read_plan
from toolhone.plan.drift import with_fingerprints
from toolhone.runtime import runnable
from toolhone.schema.validate import SchemaTool

NAMES = ["get_order", "get_total", "refund", "close_order", "delete_user", "delete_team", "ship"]
HINTS = [
    Hints(),
    Hints(read_only=True),
    Hints(read_only=False, destructive=False),
    Hints(read_only=False, destructive=True),
]
CALL_TOOLS = ["call_tool", "call_read_tool", "call_write_tool", "call_destructive_tool"]


class Operation(SchemaTool):
    def __init__(self, name, hints, ran, parameters=("account",)):
        schema = {"type": "object", "properties": {key: {"type": "string"} for key in parameters}}
        super().__init__(ToolSpec(name, name.replace("_", " "), schema, hints=hints), "shop")
        self.ran = ran

    async def execute(self, prepared):
        self.ran.append((self.spec.name, prepared.get("account")))


@dataclass
class World:
    """A plan as a person wrote it, and what they meant by it."""

    hints: dict
    edits: list = field(default_factory=list)
    behind: dict = field(default_factory=lambda: {name: {name} for name in NAMES})
    deny: list = field(default_factory=list)
    denied: set = field(default_factory=set)
    pinned: set = field(default_factory=set)


def generate(random):
    world = World({name: random.choice(HINTS) for name in NAMES})
    first, second, third, renamed, absorbed, hidden, _ = random.sample(NAMES, len(NAMES))
    members = [first, second, third][: random.randint(2, 3)]
    merge = {"merge": "admin", "members": dict(zip(members, members, strict=True))}
    merge |= {"force": random.random() < 0.7, "several": random.random() < 0.4}
    world.behind |= {"admin": set(members), "new_name": {renamed}}
    world.pinned = set(random.sample(NAMES, 2))
    world.edits = [merge, {"rename": renamed, "to": "new_name"}]
    world.edits += [
        {"pin": name, "arguments": {"account": "test"}} for name in sorted(world.pinned)
    ]
    if random.random() < 0.7:
        survivor = random.choice([first, renamed])
        world.edits.append({"absorb": absorbed, "into": survivor, "accepted": True})
    if random.random() < 0.5:
        world.edits.append({"hide": hidden})
    rules = world.behind | {"delete_*": {"delete_user", "delete_team"}, "shop/refund": {"refund"}}
    world.deny = random.sample(sorted(rules), random.randint(0, 2))
    world.denied = {name for rule in world.deny for name in rules[rule]}
    return world


def shop(operations):
    """The operations, and a tool that calls any of them by its name or as an object."""
    held = {operation.spec.name: operation for operation in operations}

    @tool(read_only=True)
    async def relay(name: str, arguments: dict, how: str, context: Context) -> None:
        if how == "name":
            await context.acall(name, arguments)
        elif how == "object":
            await held[name].ainvoke(arguments)
        else:
            await Executor(held.values()).arun([ToolCall("inner", name, arguments)])

    return Catalog([*operations, relay])


def drifted(random, operation):
    name, hints, ran = operation.spec.name, operation.spec.hints, operation.ran
    return random.choice(
        [
            [Operation(name, hints, ran, ("account", "reason"))],
            [Operation(name, Hints(read_only=True), ran)],
            [],
            *[[operation]] * 7,
        ]
    )


def calls_to(random, world):
    for name in world.behind:
        arguments = random.choice([{}, {"account": "live"}, {"account": "test"}])
        if name == "admin":
            members = sorted(world.behind[name])
            picked = random.sample(members, 2) if world.edits[0]["several"] else members[0]
            arguments |= {"action": picked}
        through = {"name": name, "arguments": arguments}
        yield name, name, arguments
        yield name, random.choice(CALL_TOOLS), through
        for how in ("name", "object", "executor"):
            yield name, "relay", through | {"how": how}


def check(random, path, seen):
    world, ran, approved = generate(random), [], []
    operations = [Operation(name, world.hints[name], ran) for name in NAMES]
    held_by = random.choice(["plan", "restrict", "middleware"])
    document = {
        "edits": world.edits,
        "layout": {"kind": random.choice(["flat", "search", "top-k"]), "k": 2},
        "policy": {"deny": world.deny if held_by == "plan" else []},
    }
    path.write_text(json.dumps(document))
    plan = with_fingerprints(read_plan(path), shop(operations))
    today = shop([each for operation in operations for each in drifted(random, operation)])

    async def approve(request):
        if is_yes := random.random() < 0.7:
            approved.append(request.operation)
        return is_yes

    policy = Policy(deny=world.deny)
    executor = runnable(
        apply_plan(plan, today),
        request="order",
        policy=policy if held_by == "restrict" else None,
        middleware=[Approval(approve), *([policy] if held_by == "middleware" else [])],
    ).executor
    for meant, name, arguments in calls_to(random, world):
        [result] = executor.run([ToolCall("1", name, arguments)])
        seen[result.failure] += 1
        story = f"{document} held by {held_by}: {name}({arguments}) ran {ran}"
        assert not (ran and world.behind[meant] <= world.denied), story
        assert len(ran) == len(set(ran)), story
        for operation, account in ran:
            assert operation not in world.denied, story
            assert account == "test" or not {operation, meant} & world.pinned, story
            # Code that holds an operation which the plan does not offer has it as it is today.
            is_held = name == "relay" and operation not in executor.catalog.operations
            hints = today[operation].spec.hints if is_held else world.hints[operation]
            assert hints.read_only or operation in approved, story
        seen["ran"] += len(ran)
        ran.clear()
        approved.clear()


@pytest.mark.parametrize("seed", range(4))
def test_nothing_runs_that_a_rule_a_pin_or_an_approver_stops(seed, tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLHONE_EMBEDDER", "none")
    random, seen = Random(seed), Counter()
    for _ in range(30):
        check(random, tmp_path / "plan.yaml", seen)
    assert min(seen["ran"], seen["denied"], seen["invalid_arguments"]) > 10


SHOP = '''
def obtener_estado_pedido(pedido: str) -> str:
    """Devuelve el estado del pedido."""
def obtener_total_pedido(pedido: str) -> str:
    """Devuelve el total del pedido."""
def obtener_fecha_pedido(pedido: str) -> str:
    """Devuelve la fecha del pedido."""
def reembolsar(pedido: str) -> str:
    """Devuelve el dinero al cliente."""
'''


def test_a_refund_that_sounds_like_a_read_is_not_merged_among_reads(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLHONE_EMBEDDER", "none")
    (tmp_path / "tienda.py").write_text(SHOP)
    cli("curate", tmp_path / "tienda.py", "--max-tools", 2, "-o", tmp_path / "plan.yaml")
    tools = {name: route.tool for name, route in load(tmp_path / "plan.yaml").routes.items()}
    assert tools.pop("reembolsar") == "reembolsar"
    assert len(set(tools.values())) == 1
