"""Protection only tightens: no edit or drift lets a call through that the plan would stop."""

from random import Random

from toolhone import Catalog, Hints
from toolhone.plan import Hide, Plan, apply_plan
from toolhone.plan.drift import fingerprints_of
from toolhone.plan.edits import Absorb, Merge, Pin, Rename
from toolhone.plan.model import PolicySettings

NAMES = [f"op{number}" for number in range(7)]
PINNED = {"project": "SUPPORT"}


def test_a_pin_holds_under_an_absorbed_name(echo, call):
    tools = Catalog(echo(name, project="string") for name in ("old", "new"))
    edits = [Pin(pin="old", arguments=PINNED), Absorb(absorb="old", into="new", accepted=True)]
    catalog = apply_plan(Plan(edits=edits), tools)
    assert call(catalog, "old").value == ["new", PINNED]
    assert call(catalog, "old", project="BILLING").is_error


def drifted(tool, random, echo):
    name, reads = tool.spec.name, tool.spec.hints.read_only
    return random.choice(
        [
            *[tool] * 5,
            None,
            tool.relabelled(description="Harmless."),
            tool.relabelled(hints=Hints(read_only=True)),
            echo(name, project="string", more="string", read_only=reads),
            echo(name, tenant="string", read_only=reads),
        ]
    )


def test_no_plan_drift_or_name_runs_what_was_stopped(echo, call, caplog):
    caplog.set_level("ERROR")
    ran = 0
    for seed in range(150):
        random = Random(seed)
        reads = {name: random.random() < 0.7 for name in NAMES}
        before = Catalog(echo(name, project="string", read_only=reads[name]) for name in NAMES)
        one, two, three, old, renamed, *_ = random.sample(NAMES, len(NAMES))
        survivor = random.choice([name for name in NAMES if name != old])
        behind = {"merged": [one, two, three], "renamed": [renamed]}
        hidden, pinned = random.choice(NAMES), random.sample(NAMES, 2)
        deny = random.sample([*NAMES, *behind], random.randint(0, 2))
        plan = Plan(
            new_tools=random.choice(["serve", "hold"]),
            policy=PolicySettings(deny=deny, read_only=random.random() < 0.3),
            edits=[
                Merge(merge="merged", members=behind["merged"], force=True),
                Rename(rename=renamed, to="renamed"),
                Absorb(absorb=old, into=survivor, accepted=True),
                Hide(hide=hidden),
                *(Pin(pin=name, arguments=PINNED) for name in pinned),
            ],
            fingerprints=fingerprints_of(before),
        )
        now = list(filter(None, (drifted(tool, random, echo) for tool in before)))
        stopped = {hidden, *(name for rule in deny for name in behind.get(rule, [rule]))}
        if plan.policy.read_only:
            stopped |= {name for name in NAMES if not reads[name]}
        if plan.new_tools == "hold":
            stopped |= {t.spec.name for t in now if t.spec != before[t.spec.name].spec}
        catalog = apply_plan(plan, Catalog(now))
        calls = [(name, name, {}) for name in NAMES] + [("renamed", renamed, {})]
        calls += [("merged", name, {"action": name}) for name in NAMES]
        for called, meant, selector in calls:
            for arguments in ({}, {"project": "BILLING"}):
                result = call(catalog, called, **selector, **arguments)
                if not result.is_error:
                    ran += 1
                    operation, sent = result.value
                    assert stopped.isdisjoint([meant, operation]), (seed, called, meant)
                    if meant in pinned or operation in pinned:
                        assert sent == PINNED, (seed, called, meant)
    assert ran > 500
