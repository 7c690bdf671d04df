"""An audit in the terminal: the few things worth doing first, then the rent."""

import shutil
import textwrap
from collections.abc import Sequence

from toolhone.audit.findings import Finding, counted, listed
from toolhone.audit.job import Audit
from toolhone.audit.rules import RULES
from toolhone.core.spec import TOKENIZER
from toolhone.layouts import kind_named
from toolhone.reports.bill import print_spending
from toolhone.reports.terminal import note, print_table, printable, say

# However many errors there are, each one fails every request.
_LAST_PLACE_SHOWN = {"error": len(RULES), "warning": 5, "info": 3}
_FINDINGS_SHOWN = 2
_TOOLS_SHOWN = 5
_STYLES = {"error": "bold red", "warning": "bold yellow", "info": "bold"}


def print_audit(report: Audit, *, everything: bool = False) -> None:
    if report.spending:
        print_spending(report.spending, everything)
    tools = counted(len(report.rents), "tool")
    say(f"{tools}, {report.tokens:,} tokens on every turn ({TOKENIZER})", "bold")
    if not kind_named(report.layout).shows_all:
        say(f"In the {report.layout} layout a turn starts with {report.tokens_shown:,} of them.")
    counts = report.counts
    say(
        f"{counted(counts['error'], 'error')}, {counted(counts['warning'], 'warning')}, "
        f"{counts['info']:,} info"
    )
    groups = report.groups
    shown = [
        group
        for place, group in enumerate(groups)
        if everything or place < _LAST_PLACE_SHOWN[group[0].severity]
    ]
    for number, group in enumerate(shown, 1):
        _print_group(number, group, everything)
    if rest := groups[len(shown) :]:
        say()
        others = ", ".join(f"{group[0].rule} ({len(group)} {group[0].severity})" for group in rest)
        _wrapped(f"Also: {others}. --all shows everything.", "", "")
    _print_rent(report, everything)


def note_gate(failing: Sequence[Finding]) -> None:
    rules = listed(finding.rule for finding in failing)
    note(f"The audit failed on {counted(len(failing), 'finding')}: {rules}.")


def _print_group(number: int, group: Sequence[Finding], everything: bool) -> None:
    first = group[0]
    shown = group if everything or first.severity == "error" else group[:_FINDINGS_SHOWN]
    part = f", {len(shown)} of {len(group):,}" if len(shown) < len(group) else ""
    say()
    title = f"{number}. {RULES[first.rule].title} ({first.severity}: {first.rule}{part})"
    say(title, _STYLES[first.severity])
    by_fix: dict[str, list[Finding]] = {}
    for finding in shown:
        by_fix.setdefault(finding.fix, []).append(finding)
    for fix, findings in by_fix.items():
        for finding in findings:
            _wrapped(finding.message, "   - ", "     ")
            if everything and not all(name in finding.message for name in finding.tools):
                _wrapped(", ".join(finding.tools), "     Tools: ", "     ")
        _wrapped(fix, "   Fix: ", "        ")


def _print_rent(report: Audit, everything: bool) -> None:
    def share(tokens: int) -> str:
        return f"{tokens / report.tokens:.0%}"

    if not report.rents:
        return
    several = len(sources := report.sources) > 1
    if several:
        say()
        rows = [(each.name, each.tools, f"{each.tokens:,}", share(each.tokens)) for each in sources]
        print_table(["Source", "Tools", "Tokens", "Share"], rows, right=(1, 2, 3))
    rents = report.rents if everything else report.rents[:_TOOLS_SHOWN]
    say()
    print_table(
        ["Tool" if len(rents) == len(report.rents) else "Costliest tools", "Tokens", "Share"],
        [
            (
                f"{each.source}/{each.name}" if several else each.name,
                f"{each.tokens:,}",
                share(each.tokens),
            )
            for each in rents
        ],
        right=(1, 2),
    )


def _wrapped(text: str, first: str, rest: str) -> None:
    width = min(shutil.get_terminal_size((120, 24)).columns, 120)
    wrapper = textwrap.TextWrapper(
        width, first, rest, break_long_words=False, break_on_hyphens=False
    )
    say(wrapper.fill(printable(text)))
