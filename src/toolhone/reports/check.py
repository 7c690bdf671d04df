"""A check of a plan in the terminal."""

import shlex

from toolhone.audit.findings import counted
from toolhone.core.jsontext import Json
from toolhone.reports.terminal import note, say

_STYLES = {"+": "green", "-": "red"}


def print_check(result: Json) -> None:
    """Render what `toolhone check --json` prints."""
    for warning in result["warnings"]:
        note(f"Warning: {warning}")
    # One new address moves every operation of an API, and is shown once.
    alike: dict[object, list[Json]] = {}
    for index, each in enumerate(result["differences"]):
        changed = tuple(line for line in each["diff"] if line[:1] in _STYLES)
        alike.setdefault(changed if each["kind"] == "moved" else index, []).append(each)
    for group in alike.values():
        for each in group:
            source = f"[{each['source']}] " if each["source"] else ""
            say(f"{source}{each['summary']}.", "bold")
        for line in group[0]["diff"]:
            say(f"  {line}", _STYLES.get(line[:1], ""))
        say()
    for mistake in result["mistakes"]:
        say(f"Mistake: {mistake}", "red")
    if found := len(result["differences"]):
        say(f"{counted(found, 'difference')} from what the plan has accepted.", "bold")
        say(f"To accept all, or some: toolhone plan accept {shlex.quote(result['plan'])} [NAME...]")
    else:
        say(f"The sources are as the plan accepted them: {counted(result['operations'], 'tool')}.")
