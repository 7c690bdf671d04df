"""An evaluation in the terminal."""

from collections.abc import Callable

from toolhone.core.jsontext import Json
from toolhone.reports.terminal import print_table, say
from toolhone.usage.prices import dollars

_CONFUSIONS_SHOWN = 8
VERDICT_STYLES = {"better": "bold green", "no worse and cheaper": "bold green", "worse": "bold red"}


def percent(share: float) -> str:
    return f"{share:.1%}"


def accuracy_with_interval(side: Json) -> str:
    if side["whole_accuracy"] is None:
        return "not measured"
    low, high = side["whole_interval"]
    return f"{percent(side['whole_accuracy'])} ({low:.0%} to {high:.0%})"


def headline(selector: str) -> str:
    """The search ranks operations and writes no arguments."""
    return "Retrieval accuracy" if selector.startswith("retrieval") else "Whole calls right"


def cost_sentence(result: Json) -> str:
    """What the count of gains and losses leaves open, and whose prices made the bill."""
    said = []
    if lost := result.get("values_lost"):
        said.append(
            f"Argument values went wrong in {lost} of the cases that both sides got right, "
            f"and became right in {result['values_gained']}."
        )
    if result.get("verdict") == "no worse and cheaper":
        saving = 1 - result["after"]["bill"] / result["before"]["bill"]
        said.append(
            f"The bill is {saving:.0%} lower. A sample of this size cannot rule out a loss of "
            f"{100 * result['margin']:.0f} points."
        )
    if result["bill"] is not None:
        said.append(
            f"The bill is at the prices of {result['prices']['name']}, with a prompt cache."
        )
    return " ".join(said)


_MEASURES: list[tuple[str, str, Callable[[float], str]]] = [
    ("Accuracy by tool", "tool_accuracy", percent),
    ("Recall at 5", "recall_at_5", percent),
    ("nDCG at 5", "ndcg_at_5", "{:.3f}".format),
    ("Valid arguments", "arguments_valid", percent),
    ("Right argument values", "argument_values", percent),
    ("Prompt tokens per case", "prompt_tokens", "{:,.0f}".format),
    ("  of them cached", "cached_tokens", "{:,.0f}".format),
    ("Reply tokens per case", "reply_tokens", "{:,.0f}".format),
    ("Bill per case", "bill", dollars),
    ("Median seconds", "median_seconds", "{:.2f}".format),
]
_KINDS = {"one_tool": "one tool", "several_tools": "several tools", "no_tool": "no tool"}


def print_evaluation(result: Json) -> None:
    """Render `Evaluation.to_json()`."""
    sides = result.get("layouts", [result])
    say(f"{result['cases']:,} cases, chosen by {result['selector']}", "bold")
    if result["selector"].startswith("retrieval"):
        say("The built-in search stands in for a model. Pass --model to measure a real one.")
    say()
    header = ["", *(side["layout"] for side in sides)]
    print_table(header, measure_rows(sides), right=range(1, len(header)))
    if "verdict" in result:
        say()
        say(_verdict(result), VERDICT_STYLES.get(result["verdict"], "bold"))
    if costs := cost_sentence(result):
        say(costs)
    if confusions := result["confusions"][:_CONFUSIONS_SHOWN]:
        say()
        rows = [(pair["expected"], pair["chosen"], pair["times"]) for pair in confusions]
        print_table(["Most confused: expected", "Chosen", "Times"], rows, right=[2])


def measure_rows(sides: list[Json]) -> list[list[str]]:
    def row(title: str, cell: Callable[[Json], object]) -> list[str]:
        return [title, *(str(cell(side)) for side in sides)]

    rows = [
        row("Tools shown", lambda side: side["tools"]),
        row("Spec tokens", lambda side: f"{side['tokens']:,}"),
        row(f"{headline(sides[0]['selector'])} (95%)", accuracy_with_interval),
        row("Right", lambda side: f"{side['whole_calls']} of {side['scored']}"),
    ]
    if any(side["precedents"] for side in sides):
        rows.insert(2, row("Precedents shown", lambda side: side["precedents"]))
    kinds = [kind for kind in _KINDS if any(kind in side["by_kind"] for side in sides)]
    for kind in kinds if len(kinds) > 1 else ():
        tallies = [side["by_kind"].get(kind) for side in sides]
        cells = ["{right} of {cases}".format(**tally) if tally else "" for tally in tallies]
        rows.append([f"  needing {_KINDS[kind]}", *cells])
    if any(side["arguments_valid"] is not None for side in sides):
        rows.append(row("Right operation", lambda side: f"{side['right']} of {side['scored']}"))
    for title, key, show in _MEASURES:
        cells = ["" if side[key] is None else show(side[key]) for side in sides]
        if any(cells):
            rows.append([title, *cells])
    if any(side["errors"] for side in sides):
        rows.append(row("Errors (not scored)", lambda side: side["errors"]))
    if len(sides) > 2 and not sides[0]["selector"].startswith("retrieval"):
        rows.append(row(f"Against {sides[0]['layout']}", _against))
    return rows


def _against(side: Json) -> str:
    comparison = side.get("against_before")
    return f"{comparison['verdict']} (p = {comparison['p']:.2g})" if comparison else ""


def _verdict(result: Json) -> str:
    evidence = f"{result['gained']} cases gained and {result['lost']} lost, p = {result['p']:.2g}"
    if result["verdict"] != "unmeasured":
        sides = f"{result['after']['layout']} against {result['before']['layout']}"
        return f"Verdict: {result['verdict']} ({sides}: {evidence})"
    if not result["paired"]:
        return "Verdict: unmeasured (no case was scored on both sides)"
    if not result["selector"].startswith("retrieval"):
        return "Verdict: unmeasured (too many cases ended in an error)"
    return f"Verdict: unmeasured. Only a model can judge merged tools. In retrieval, {evidence}."
