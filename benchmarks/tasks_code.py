"""Whole tasks of BFCL's multi-turn set, by plain calls and by scripts with learnt result types.

    python benchmarks/tasks_bfcl.py DATA SPLIT --prepare
    python benchmarks/tasks_code.py SPLIT FOLDER
    toolhone eval FOLDER/plan.yaml --tasks SPLIT/held-out.jsonl --system FOLDER/system.txt \\
        --environment benchmarks/tasks_bfcl.py:Backends --layouts original,curated --model MODEL

FOLDER gets a plan that only sets the layout, and a lock with the types that the other tasks' calls
returned. The held-out tasks' right calls are then played through both sides, which must score 100%.
"""

import sys
from dataclasses import replace
from pathlib import Path

from tasks_bfcl import Backends

from toolhone import ToolCall, load
from toolhone.cli.main import main as toolhone
from toolhone.core.loops import run_blocking
from toolhone.evals import MeteredModel, ModelSelector, Runner
from toolhone.evals.tasks.environment import Subject
from toolhone.evals.tasks.evaluation import evaluate_tasks, result_types
from toolhone.evals.tasks.task import read_tasks
from toolhone.models import ScriptedModel
from toolhone.plan import read_plan
from toolhone.plan.lock import read_lock
from toolhone.plan.output import PlanOutput

SYSTEM = "Do what the user asks with your tools, without asking questions. Then answer briefly."


def prepare(split, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_name("tools.json").write_bytes((split / "unlabelled.json").read_bytes())
    path.with_name("system.txt").write_text(SYSTEM, encoding="utf-8")
    path.write_text("version: 1\nsources: [tools.json]\nlayout: code\n", encoding="utf-8")
    if code := toolhone(["plan", "accept", str(path)]):
        sys.exit(code)
    train, plan = read_tasks(split / "train.jsonl"), read_plan(path)
    types = run_blocking(result_types(train, Backends, load(path).uncurated))
    PlanOutput(path).write(plan, replace(read_lock(plan), results=types))
    print(f"Learnt the results of {len(types)} operations from {len(train)} other tasks.")


def check(split, path):
    tasks = read_tasks(split / "held-out.jsonl")

    def right_calls(request):
        calls = next(
            t.turns[0].calls for t in tasks if t.turns[0].query == request.messages[0].text
        )
        done = len(request.messages) // 2
        if request.tools[0].name != "run_script":
            return ToolCall("1", *calls[done]) if calls[done:] else "Done."
        lines = [*(f"{name}(**{given!r})" for name, given in calls), "finish('Done.')"]
        return "Done." if done else ToolCall("1", "run_script", {"code": "\n".join(lines)})

    runner = Runner(ModelSelector(MeteredModel(ScriptedModel(right_calls))), concurrency=1)
    result = run_blocking(evaluate_tasks(tasks, Backends, runner, Subject.load(path))).to_json()
    for side in result["layouts"]:
        print(
            f"{side['layout']}: {side['success']:.0%} of {side['scored']} tasks, "
            f"{side['model_calls']:.2f} model calls and {side['tool_calls']:.2f} tool calls a "
            f"task, {side['spec_tokens']:,.0f} spec tokens"
        )
    return int(any((side["success"], side["errors"]) != (1, 0) for side in result["layouts"]))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    split, plan = Path(sys.argv[1]), Path(sys.argv[2]) / "plan.yaml"
    prepare(split, plan)
    sys.exit(check(split, plan))
