"""What a model's trials accepted and rejected, in the terminal."""

from collections.abc import Sequence

from toolhone.core import Json
from toolhone.reports.terminal import print_table, say


def print_trials(trials: Sequence[Json]) -> None:
    rows = [
        (
            trial["candidate"],
            "{right} of {scored}".format(**trial) if "right" in trial else "",
            f"{trial['tokens']:,}" if "tokens" in trial else "",
            "kept" if trial["accepted"] else "rejected",
            trial["why"],
        )
        for trial in trials
    ]
    if rows:
        print_table(["Tried on dev", "Right", "Tokens", "Decision", "Why"], rows, right=(1, 2))
        say()
