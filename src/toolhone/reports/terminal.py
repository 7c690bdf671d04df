"""Prints to a terminal. Users' text is never read as markup or as escape codes."""

import json
import re
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager

from toolhone.core.jsontext import to_json
from toolhone.core.secrets import redact

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_PIPED_WIDTH = 120
_LONGEST_SECRET = 8000
_MOST_NAMES = 10

_SECONDS_BETWEEN_LINES = 15


def printable(text: str) -> str:
    """The text without secrets, and with control characters spelt out."""
    return inert(redact(text))


def inert(text: str) -> str:
    """The text with control characters spelt out. For a result, which is never redacted."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def excerpt(text: str, longest: int = 70) -> str:
    """The start of a text, on one line."""
    # Secrets go first, or the cut could leave half of one.
    line = " ".join(printable(text[: longest + _LONGEST_SECRET]).split())
    return line if len(line) <= longest else f"{line[: longest - 3]}..."


def some_of(names: Sequence[str]) -> str:
    """Such as "a, b and 4 more"."""
    rest = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {rest} more" if rest > 0 else "")


def say(text: str = "", style: str = "") -> None:
    """A line of results, on stdout. `style` is a rich style, used only on a terminal."""
    if style and sys.stdout.isatty():
        from rich.console import Console
        from rich.text import Text

        Console(soft_wrap=True).print(Text(printable(text), style))
    else:
        print(printable(text))


def note(text: str) -> None:
    """A line of progress or a warning, on stderr."""
    print(printable(text), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    text = json.dumps(json.loads(to_json(value)), ensure_ascii=False, indent=2)
    if (sys.stdout.encoding or "").lower() != "utf-8":
        text = json.dumps(json.loads(text), indent=2)
    print(_CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text))


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], *, right: Collection[int] = ()
) -> None:
    """A table on stdout. `right` holds the indexes of the columns to align right."""
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, title in enumerate(header):
        justify = "right" if index in right else "left"
        table.add_column(Text(printable(title)), justify=justify, overflow="fold")  # type: ignore[arg-type]
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else _PIPED_WIDTH)
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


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
