"""Runs one agent and the advised team on the real tools, through the task eval."""

from dataclasses import dataclass
from pathlib import Path

from toolhone.core import Catalog
from toolhone.core.errors import InputError
from toolhone.evals import Runner, evaluate_tasks
from toolhone.evals.case_files import Row
from toolhone.evals.tasks.environment import Subject
from toolhone.evals.tasks.results import TaskEvaluation
from toolhone.evals.tasks.task import Task, Turn
from toolhone.execution import Policy, restrict
from toolhone.split.advice import Advice


@dataclass(frozen=True)
class _Live:
    """An environment whose state cannot be seen."""

    tools: Catalog

    def state(self) -> None:
        return None


async def run_both(
    advice: Advice,
    catalog: Catalog,
    runner: Runner,
    *,
    allow_writes: bool,
    most: int,
    max_steps: int,
) -> TaskEvaluation:
    """A request is done when every operation that it needs has run, and it is answered.

    Args:
        allow_writes: Without it, only operations that are declared read-only are offered.
    """
    allowed = restrict(catalog, Policy(read_only=not allow_writes)).replace(upstreams=())
    if not len(allowed):
        remedy = "Declare some, in code or with a plan's annotate edit, or add --allow-writes."
        raise InputError("no tool is declared read-only, so none may run", remedy=remedy)
    needs = {e.request.text: e.request.operations for e in advice.requests if e.request.text}
    if barred := {name for own in needs.values() for name in own} - {*allowed.operations}:
        runner.notify(f"Not run without --allow-writes: what needs {', '.join(sorted(barred))}.")
    tasks = [
        Task(f"#{number}", (Turn(text),), Row(Path("requests"), number, {}), needs=own)
        for number, (text, own) in enumerate(needs.items(), 1)
        if barred.isdisjoint(own)
    ][:most]
    if not tasks:
        remedy = "Add --request, --cases, or traces that hold the requests."
        raise InputError("there is no request to run", remedy=remedy)
    team = advice.team
    layouts = ["original" if catalog.original is None else "curated", *(["team"] if team else [])]
    subject = Subject(team=team.planned() if team else None)
    return await evaluate_tasks(
        tasks, lambda _: _Live(allowed), runner, subject, layouts=layouts, max_steps=max_steps
    )
