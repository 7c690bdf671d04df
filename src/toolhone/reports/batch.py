"""The last word of `toolhone run`."""

from toolhone.batch.job import BatchSummary
from toolhone.reports.terminal import say


def render_batch(summary: BatchSummary, output: str) -> None:
    good = summary.rows - summary.errors
    say(f"{output}: {summary.rows:,} rows, {good:,} ok, {summary.errors:,} failed.", "bold")
    earlier = f"; {summary.resumed:,} were there from an earlier run" if summary.resumed else ""
    say(f"Wrote {summary.rows - summary.resumed:,} in {summary.seconds:.1f} s{earlier}.")
    if summary.errors:
        say('A failed row has "is_error": true, its input and the reason.')
