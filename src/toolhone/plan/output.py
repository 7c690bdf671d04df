"""A plan and its lock as a command's output."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from toolhone.core.errors import InputError
from toolhone.files.output import OutputFile
from toolhone.files.text import read_text
from toolhone.plan.file import parse_plan, plan_text
from toolhone.plan.lock import Lock, lock_path, read_lock, read_locks, write_lock
from toolhone.plan.model import Plan


class PlanOutput:
    """Make it before the work starts, so that an edit made meanwhile is noticed and kept.

    Attributes:
        plan: What the file holds now. It is empty, with no `path`, if there is none yet.
    """

    def __init__(self, path: str | PathLike[str], inputs: Iterable[object] = ()) -> None:
        self.path = Path(path)
        if self.path.is_dir():
            raise InputError("is a folder", path=path, remedy="Name a file, such as toolhone.yaml.")
        self._file = OutputFile(path, [*inputs, lock_path(path)])
        self._text = read_text(self.path) if self.path.is_file() else ""
        self.plan = parse_plan(self._text, self.path) if self._text.strip() else Plan()
        if self.plan.path is None:
            read_locks(lock_path(path))  # a damaged lock is reported before the work
        self.lock = read_lock(self.plan)

    @classmethod
    def existing(cls, path: str | PathLike[str]) -> "PlanOutput":
        output = cls(path)
        if output.plan.path is None:
            problem = "is empty" if output.path.exists() else "there is no such file"
            raise InputError(problem, path=path, remedy="'toolhone curate' writes a plan.")
        return output

    def write(self, plan: Plan, lock: Lock | None, template: str = "") -> None:
        """`template` is the text whose comments a new file starts with."""
        text = plan_text(plan, self._text if self.plan.path else template, self.path)
        # The lock goes first: a gateway reloads when the plan changes, and must find both.
        if lock is not None and not self._file.changed:
            write_lock(lock, self.path)
        self._file.write(text)
