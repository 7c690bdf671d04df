"""A plan and its lock as a command's output."""

import os
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from toolhone.core.errors import InputError
from toolhone.files.output import OutputFile
from toolhone.files.text import alone_with, read_text, write_draft, writing
from toolhone.plan.drift import instructions_hash
from toolhone.plan.file import parse_plan, plan_text
from toolhone.plan.lock import (
    LOCK_DRAFT,
    PLAN_DRAFT,
    Lock,
    is_half_written,
    lock_path,
    lock_text,
    parse_locks,
    read_lock,
    read_locks,
)
from toolhone.plan.model import Plan

_LONGEST_WAIT = 60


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
        """Write both or neither, and nothing that would not open again.

        Args:
            lock: None leaves the lock as it is.
            template: The text whose comments a new file starts with.
        """
        if lock is not None:
            hashes = {source: instructions_hash(text) for source, text in lock.instructions.items()}
            plan = plan.replace(instructions=plan.instructions | hashes)
        text = plan_text(plan, self._text if self.plan.path else template, self.path)
        path = lock_path(self.path)
        with writing(self.path), alone_with(path, _LONGEST_WAIT):
            _settle(path)
            self._file.refuse_if_changed(text)
            locks = lock and lock_text(lock, self.path)
            try:
                # Replacing the plan is the one step that counts. From then on the lock's draft,
                # with no plan's draft beside it, is read as the lock, even after a kill.
                write_draft(path.with_name(PLAN_DRAFT), text, self.path)
                if locks and not (path.exists() and read_text(path) == locks):
                    write_draft(path.with_name(LOCK_DRAFT), locks, path)
                    _require_readable(path)
                os.replace(path.with_name(PLAN_DRAFT), self.path.resolve())
            finally:
                _settle(path)
        self._file, self._text = OutputFile(self.path), text


def _settle(lock: Path) -> None:
    """Finish a write that has replaced its plan, and undo one that has not."""
    if is_half_written(lock):
        os.replace(lock.with_name(LOCK_DRAFT), lock.resolve())
    for draft in (LOCK_DRAFT, PLAN_DRAFT):
        lock.with_name(draft).unlink(missing_ok=True)


def _require_readable(lock: Path) -> None:
    try:
        parse_locks(read_text(lock.with_name(LOCK_DRAFT)), lock)
    except InputError as error:
        problem = f"would not open again, since it {error.problem}. Nothing was written"
        remedy = "Select fewer operations, or keep this plan in a folder of its own."
        raise InputError(problem, path=lock, remedy=remedy) from None
