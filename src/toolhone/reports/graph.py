"""The dependency graph as a table, as Mermaid and as JSON."""

import re
from collections.abc import Callable, Mapping, Sequence

from toolhone.compose.graph import Finding, Node
from toolhone.core.jsontext import Json
from toolhone.reports.terminal import note, say

_WIDEST_NAME = 40


def graph_json(nodes: Mapping[str, Node], findings: Sequence[Finding]) -> Json:
    tools = [
        {"name": n.name, "level": n.level, "calls": n.calls, "undeclared": n.undeclared}
        for n in _top_down(nodes)
    ]
    return {"tools": tools, "findings": findings}


def render_graph(nodes: Mapping[str, Node], findings: Sequence[Finding]) -> None:
    width = min(max([4, *map(len, nodes)]), _WIDEST_NAME)
    lines = []
    for node in _top_down(nodes):
        calls = ", ".join(f"{name}{'*' * (name in node.undeclared)}" for name in node.calls)
        lines.append(f"{node.level:>5}  {node.name:<{width}}  {calls}".rstrip())
    say(f"Level  {'Tool':<{width}}  Calls", "bold")
    say("\n".join(lines))
    if any(node.undeclared for node in nodes.values()):
        say("\n* Found in the code or a trace, and not declared in uses=.")
    say("" if findings else "\nNo findings.")
    _render_findings(findings, say)


def render_mermaid(nodes: Mapping[str, Node], findings: Sequence[Finding]) -> None:
    """The chart goes to stdout alone, so that it can be piped to a file."""
    ids = {name: f"t{index}" for index, name in enumerate(nodes)}
    lines = ["flowchart TD"]
    for node in _top_down(nodes):
        label = re.sub(r"[^\w .-]", lambda match: f"#{ord(match[0])};", node.name)
        lines.append(f'    {ids[node.name]}["{label} (level {node.level})"]')
    for node in _top_down(nodes):
        for name in node.calls:
            arrow = "-.->" if name in node.undeclared else "-->"
            lines.append(f"    {ids[node.name]} {arrow} {ids[name]}")
    say("\n".join(lines))
    _render_findings(findings, note)


def _top_down(nodes: Mapping[str, Node]) -> list[Node]:
    return sorted(nodes.values(), key=lambda node: -node.level)


def _render_findings(findings: Sequence[Finding], write: Callable[[str], None]) -> None:
    for finding in findings:
        write(f"{finding.rule}: {finding.message}\n  {finding.fix}")
