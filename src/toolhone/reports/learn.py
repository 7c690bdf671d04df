"""What traces suggest for a plan, in the terminal."""

import shlex
from collections.abc import Sequence
from itertools import groupby

from toolhone.audit.findings import counted
from toolhone.core.jsontext import Json
from toolhone.reports.terminal import excerpt, say, some_of
from toolhone.usage.prices import dollars

_TITLES = {
    "composites": "Sequences to run as one tool",
    "examples": "Requests to learn as examples",
    "precedents": "Requests of several steps to learn as precedents",
    "pins": "Tools to show always",
    "results": "Results to trim",
    "rename": "Tools to rename (take them with --only rename)",
}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def print_lessons(result: Json) -> None:
    """Render what `toolhone learn --json` prints."""
    conversations = counted(result["logs"]["conversations"], "conversation")
    say(f"Read {counted(result['spans'], 'call')} in {conversations}.", "bold")
    for kind, proposals in groupby(result["proposals"], lambda each: each["kind"]):
        if kind in _TITLES:
            _section(_TITLES[kind], [f"{each['id']}\n    {each['why']}" for each in proposals])
    _section(
        "Sequences that stay apart",
        [
            f"{' → '.join(each['steps'])}, {_times(each)}: {each['why']}."
            for each in result["rejected"]
        ],
    )
    _section(
        "Names that were called and do not exist", list(map(_unknown, result["unknown_names"]))
    )
    _section("Searches that found nothing", list(map(_empty, result["empty_searches"])))
    _section(
        "Results whose type goes in the lock, for scripts",
        [some_of(result["types"])] if result["types"] else [],
    )
    if unused := result["unused"]:
        title = f"{counted(len(unused), 'tool')} never used (--only hide takes them from the model)"
        _section(title, [some_of(unused)])
    say()
    for line in result["diff"].split("\n")[:-1]:
        say(line, _DIFF_STYLES.get(line[:1], ""))
    _print_outcome(result)


def _section(title: str, lines: Sequence[str]) -> None:
    if lines:
        say()
        say(title, "bold")
    for line in lines:
        say(f"  {line}")


def _times(found: Json) -> str:
    return "once" if found["times"] == 1 else f"{found['times']:,} times"


def _unknown(found: Json) -> str:
    line = f"{excerpt(found['name'])}, {_times(found)}"
    if found["withheld"]:
        return f"{line}: the plan withholds it."
    if found["then"]:
        return f"{line}: {excerpt(found['then'])} worked next."
    return f"{line}: the nearest is {found['nearest']}." if found["nearest"] else f"{line}."


def _empty(found: Json) -> str:
    query = f'"{excerpt(found["query"], 120)}"' if found["query"] else "(not recorded)"
    return f"{query}, {_times(found)}"


def _print_outcome(result: Json) -> None:
    if result["diff"]:
        say()
    if dearer := result["dearer"]:
        say(f"Left out, as they would raise the bill (--only takes them): {some_of(dearer)}.")
    if result["chosen"] and (bill := result["bill"])["conversations"]:
        say(
            f"The bill would go from {dollars(bill['before'])} to {dollars(bill['after'])} for the "
            f"latest {counted(bill['conversations'], 'conversation')}, at the prices of "
            f"{bill['prices']['name']}."
        )
    if any(name.startswith(("examples:", "precedents:")) for name in result["chosen"]):
        shown = ", and are shown to other users' models" if result["shows_precedents"] else ""
        say(f"Accepted requests go in the plan{shown}. Read each one.", "yellow")
    if result["written"]:
        say(
            f"Wrote {result['written']}, with {counted(len(result['chosen']), 'proposal')}.", "bold"
        )
        if result["written"] != result["plan"]:
            words = ["toolhone", "eval", result["written"], "--against", result["plan"]]
            say(f"To judge it, add --cases or --tasks to: {shlex.join(words)}")
    elif result["chosen"] or result["types"]:
        say("Nothing was written. Add -o FILE for a copy that eval can judge, or --accept.", "bold")
    else:
        say("There is no change to make.", "bold")
