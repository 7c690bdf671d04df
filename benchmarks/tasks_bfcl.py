"""Whole tasks on the 128 tools of BFCL's multi-turn set: the original beside a curated plan.

    pip install --no-deps bfcl-eval mpmath
    python benchmarks/tasks_bfcl.py DATA FOLDER --model MODEL [options of toolhone eval]

DATA holds `tasks/bfcl-multi-turn-base/{tools.json,tasks.jsonl}`. FOLDER gets the tasks as they were
split, and the plan. Both are made once, so that later runs are answered from the reply cache, and
`--layouts original` or `--layouts curated` runs one side. `--check` replays the right calls
through both sides in place of a model, which must score 100%. `--prepare` only writes the files.
Among them is `unlabelled.json`: the tools without the class that each names in its first sentences,
in the order of their names, for a designer to find the domains.

The held-out tasks are first turns, drawn by a seed from those that doing nothing would fail. The
plan learns from the other tasks alone. Both sides get the same system prompt and settings.
"""

import argparse
import json
import random
import sys
from copy import deepcopy
from functools import cache
from importlib import import_module
from pathlib import Path

from toolhone import load
from toolhone.cli.main import main as toolhone
from toolhone.core import ToolCall
from toolhone.core.errors import ToolError
from toolhone.core.loops import run_blocking
from toolhone.evals import MeteredModel, ModelSelector, Runner
from toolhone.evals.tasks.environment import Subject, fresh_environment
from toolhone.evals.tasks.evaluation import evaluate_tasks
from toolhone.evals.tasks.goal import replay
from toolhone.evals.tasks.task import read_tasks
from toolhone.models import ScriptedModel
from toolhone.schema.validate import SchemaTool

SEED = 16
# Chosen on the train tasks: the top 8 hold all the tools of as many first turns as the top 10.
K = 8
BACKENDS = {
    "GorillaFileSystem": "gorilla_file_system",
    "MathAPI": "math_api",
    "MessageAPI": "message_api",
    "TwitterAPI": "posting_api",
    "TicketAPI": "ticket_api",
    "TradingBot": "trading_bot",
    "TravelAPI": "travel_booking",
    "VehicleControlAPI": "vehicle_control",
}
SYSTEM = (
    "Do what the user asks by calling the tools, without asking questions. A request may take "
    "several calls: after each result, make the next call. Answer in words only when all is done."
)
SETTINGS = ["--tool-choice", "required", "--max-tokens", "200", "--max-steps", "6", "-k", K]


@cache
def specs_in(path):
    return load(path).specs


class Method(SchemaTool):
    def __init__(self, spec, method):
        super().__init__(spec)
        self._method = method

    async def execute(self, prepared):
        # It never awaits, so the calls of one reply run in their order, as they do in BFCL.
        result = self._method(**deepcopy(prepared))
        if isinstance(result, dict) and "error" in result:
            raise ToolError(str(result["error"]))
        return "Done." if result is None else deepcopy(result)


class Backends:
    """All eight backends, whichever the task needs, so that a stray write is a failure too."""

    def __init__(self, task):
        self._backends = {}
        for name, module in BACKENDS.items():
            home = import_module(
                f"bfcl_eval.eval_checker.multi_turn_eval.func_source_code.{module}"
            )
            backend = self._backends[name] = getattr(home, name)()
            if hasattr(backend, "_load_scenario"):
                backend._load_scenario(task["initial_state"].get(name, {}))
        self.tools = [Method(spec, self._method(spec.name)) for spec in specs_in(task["tools"])]

    def _method(self, name):
        (method,) = [getattr(each, name) for each in self._backends.values() if hasattr(each, name)]
        return method

    def state(self):
        """What BFCL's own checker compares: each backend's public attributes."""
        return {
            name: {key: plain(value) for key, value in vars(backend).items() if key[0] != "_"}
            for name, backend in self._backends.items()
        }


def plain(value):
    if hasattr(value, "contents"):
        return {name: plain(item) for name, item in value.contents.items()}
    return value.content if hasattr(value, "content") else value


def write_tasks(path, tasks):
    path.write_text("".join(json.dumps(task) + "\n" for task in tasks), encoding="utf-8")


async def goals_of(path):
    goals = {}
    for task in read_tasks(path):
        async with fresh_environment(Backends, task) as environment:
            goals[task.id] = await replay(environment, Subject())
    return goals


def prepare(source, folder, count, precedents, draw=1):
    folder.mkdir(parents=True, exist_ok=True)
    lines = (source / "tasks.jsonl").read_text(encoding="utf-8").splitlines()
    tasks = [json.loads(line) | {"tools": str(source / "tools.json")} for line in lines]
    firsts = [task | {"turns": task["turns"][:1], "split": "test"} for task in tasks]
    write_tasks(folder / "held-out.jsonl", firsts)
    goals = run_blocking(goals_of(folder / "held-out.jsonl"))
    idle = {name for name, goal in goals.items() if goal.idle}
    broken = {name for name, goal in goals.items() if goal.unjudged} - idle
    fit = [task for task in firsts if task["id"] not in idle | broken]
    held_out = random.Random(SEED).sample(fit, count * draw)[-count:]
    ids, asked = {t["id"] for t in held_out}, {t["turns"][0]["query"] for t in held_out}
    train = [
        task | {"split": "train"}
        for task in tasks
        if task["id"] not in ids and asked.isdisjoint(turn["query"] for turn in task["turns"])
    ]
    write_tasks(folder / "held-out.jsonl", held_out)
    write_tasks(folder / "train.jsonl", train)
    specs = [
        spec.to_mcp() | {"description": spec.description.rpartition("Tool description: ")[2]}
        for spec in sorted(specs_in(source / "tools.json"), key=lambda spec: spec.name.lower())
    ]
    unlabelled = [{key: value for key, value in spec.items() if key != "group"} for spec in specs]
    (folder / "unlabelled.json").write_text(json.dumps(unlabelled), encoding="utf-8")
    (folder / "system.txt").write_text(SYSTEM, encoding="utf-8")
    (folder / "split.txt").write_text(
        f"Of {len(tasks)} first turns, doing nothing passes {len(idle)}, and {len(broken)} have a "
        f"call that their tool's schema refuses. {count} of the other {len(fit)} are held out, and "
        f"the plan learnt from {len(train)} other tasks.\n"
    )
    words = ["curate", source / "tools.json", "--tasks", folder / "train.jsonl"]
    words += ["--layout", "top-k", "--precedents", precedents, "-o", folder / "plan.yaml"]
    if code := toolhone([str(word) for word in words]):
        sys.exit(code)


def check(folder):
    tasks = read_tasks(folder / "held-out.jsonl")

    def right_call(request):
        asked = request.messages[0].text
        turn = next(task.turns[0] for task in tasks if asked.endswith(task.turns[0].query))
        left = turn.calls[len(request.messages) // 2 :]
        return ToolCall("1", *left[0]) if left else "Done."

    runner = Runner(ModelSelector(MeteredModel(ScriptedModel(right_call))), concurrency=1)
    subject = Subject.load(folder / "plan.yaml")
    result = run_blocking(evaluate_tasks(tasks, Backends, runner, subject, k=K)).to_json()
    for side in result["layouts"]:
        print(
            f"{side['layout']}: {side['success']:.0%} of {side['scored']} tasks, "
            f"{side['tool_calls']:.2f} calls a task, {side['spec_tokens']:,.0f} spec tokens"
        )
    print(*result["warnings"], sep="\n")
    return int(any((side["success"], side["errors"]) != (1, 0) for side in result["layouts"]))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--held-out", type=int, default=40, help="how many tasks (default 40)")
    parser.add_argument("--draw", type=int, default=1, help="2 holds out other tasks than 1")
    parser.add_argument("--show", type=int, default=3, help="how many precedents (default 3)")
    parser.add_argument("--check", action="store_true", help="replay the right calls")
    parser.add_argument("--prepare", action="store_true", help="only write the files")
    args, rest = parser.parse_known_args()
    source, folder = args.data.resolve() / "tasks" / "bfcl-multi-turn-base", args.folder
    if not (folder / "plan.yaml").exists():
        prepare(source, folder, args.held_out, args.show, args.draw)
    print((folder / "split.txt").read_text(), end="", file=sys.stderr)
    if args.prepare:
        return 0
    if args.check:
        return check(folder)
    words = ["eval", folder / "plan.yaml", "--tasks", folder / "held-out.jsonl"]
    words += ["--environment", f"{__file__}:Backends", "--system", folder / "system.txt"]
    return toolhone([str(word) for word in (*words, *SETTINGS, *rest)])


if __name__ == "__main__":
    sys.exit(main())
