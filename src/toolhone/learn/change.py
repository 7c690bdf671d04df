"""Shows a change to a plan's file as a diff, and writes it there or to a copy."""

import os
from dataclasses import replace
from difflib import unified_diff

from toolhone.core.errors import InputError
from toolhone.core.jsontext import Json
from toolhone.files.text import read_text
from toolhone.keeping.declare import declare
from toolhone.plan import Plan
from toolhone.plan.file import plan_text
from toolhone.plan.output import PlanOutput


class PlanChange:
    """Make it before the traces are read, so that an edit made meanwhile is noticed and kept."""

    def __init__(self, path: str, copy: str | None = None) -> None:
        if copy is not None and os.path.lexists(copy):
            remedy = "Delete it or choose another name. --accept changes the plan itself."
            raise InputError("exists already", path=copy, remedy=remedy)
        self._path, self._own, self._text = path, PlanOutput.existing(path), read_text(path)
        self._copy = None if copy is None else PlanOutput(copy)

    def diff(self, plan: Plan) -> str:
        texts = (self._text, plan_text(plan, self._text, self._path))
        before, after = (text.removesuffix("\n").split("\n") for text in texts)
        lines = unified_diff(before, after, self._path, self._path, lineterm="")
        return "".join(f"{line}\n" for line in lines)

    def write(self, plan: Plan, result_types: dict[str, Json] | None) -> None:
        """With `result_types`, the lock changes too."""
        own = self._own.lock
        lock = replace(own, results=result_types) if own and result_types else None
        if self._copy is None:
            self._own.write(plan, lock)
        elif self._copy.path.resolve().parent == self._own.path.resolve().parent:
            self._copy.write(plan, lock, self._text)  # with none, it finds the plan's own part
        else:
            sources = list(declare([self._path], self._copy.path).entries)
            self._copy.write(plan.replace(sources=sources), lock or own, self._text)
