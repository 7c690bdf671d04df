"""A progress bar on stderr."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from toolhone.reports.terminal import note, printable

_SECONDS_BETWEEN_LINES = 15


@contextmanager
def progress_bar(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with the count done so far. A log gets a line now and then."""
    if not sys.stderr.isatty():
        yield _logged(label, total)
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    console = Console(stderr=True)
    with progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(printable(label), total=total)
        yield lambda done: bar.update(task, completed=done)


def _logged(label: str, total: int | None) -> Callable[[int], None]:
    due = time.monotonic() + _SECONDS_BETWEEN_LINES

    def update(done: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _SECONDS_BETWEEN_LINES
            note(f"{label}: {done:,}" + (f" of {total:,}" if total else ""))

    return update
