"""A task eval in the terminal."""

from collections.abc import Callable

from toolhone.audit.findings import counted
from toolhone.core.jsontext import Json
from toolhone.reports.eval import VERDICT_STYLES, cost_sentence, percent
from toolhone.reports.terminal import excerpt, print_table, say
from toolhone.usage.prices import dollars

_FAILURES_SHOWN = 8
_MEANS = (
    ("model_calls", "model calls", ".2f"),
    ("tool_calls", "tool calls", ".2f"),
    ("tool_errors", "tool errors", ".2f"),
    ("tokens", "tokens", ",.0f"),
    ("seconds", "seconds", ",.1f"),
)


def print_tasks(result: Json) -> None:
    """Render `TaskEvaluation.to_json()`."""
    repeats = f", {result['repeats']} times each" if result["repeats"] > 1 else ""
    say(f"{counted(result['tasks'], 'task')}{repeats}, done by {result['agent']}", "bold")
    say()
    header = ["", *(side["layout"] for side in result["layouts"])]
    print_table(header, task_rows(result), right=range(1, len(header)))
    if "verdict" in result:
        say()
        say(f"Verdict: {result['verdict']}", VERDICT_STYLES.get(result["verdict"], "bold"))
        say(verdict_sentence(result))
    if costs := cost_sentence(result):
        say(costs)
    after = next(side for side in result["layouts"] if side["layout"] == result["layout"])
    failed = {each["id"]: each for each in after["attempts"] if each["success"] is False}
    if failed:
        say()
        rows = [(name, excerpt(each["faults"][0], 160)) for name, each in failed.items()]
        print_table([f"Failed under {after['layout']}", "Why"], rows[:_FAILURES_SHOWN])
        more = f"And {len(rows) - _FAILURES_SHOWN} more. " if rows[_FAILURES_SHOWN:] else ""
        say(f"{more}--html FILE and --json have each transcript.")


def task_rows(result: Json) -> list[list[str]]:
    sides = result["layouts"]

    def row(title: str, cell: Callable[[Json], str]) -> list[str]:
        return [title, *map(cell, sides)]

    rows = [row("Success (95%)", _success), row("Tasks scored", lambda side: str(side["scored"]))]
    if result["repeats"] > 1:
        rows.append(row("Success in every repeat", lambda side: _share(side["always"])))
    rows.append(row("Doing nothing would score", lambda side: _share(side["doing_nothing"])))
    for key, words, form in _MEANS:
        cells = [_mean(side[key], side["intervals"][key], form) for side in sides]
        rows.append([f"{words.capitalize()} a task", *cells])
    rows.append(
        row("Cached tokens a task", lambda side: _mean(side["cached_tokens"], None, ",.0f"))
    )
    rows.append(row("Bill a task", lambda side: dollars(side["bill"]) if side["bill"] else ""))
    rows.append(row("Spec tokens a request", lambda side: _mean(side["spec_tokens"], None, ",.0f")))
    rows.append(row("Crashed or cut short", lambda side: str(side["cut_short"] or "")))
    rows.append(row("Errors (not scored)", lambda side: str(side["errors"] or "")))
    if sides[2:]:
        rows.append(row(f"Against {sides[0]['layout']}", _against))
    return [cells for cells in rows if any(cells[1:])]


def _share(share: float | None) -> str:
    return "" if share is None else percent(share)


def _success(side: Json) -> str:
    if side["success"] is None:
        return "not measured"
    low, high = side["interval"]
    return f"{percent(side['success'])} ({low:.0%} to {high:.0%})"


def _mean(value: float | None, interval: tuple[float, float] | None, form: str) -> str:
    if value is None:
        return ""
    low, high = (format(end, form) for end in interval or (value, value))
    return format(value, form) + ("" if low == high else f" ({low} to {high})")


def _against(side: Json) -> str:
    comparison = side.get("against_before")
    return f"{comparison['verdict']} (p = {comparison['p']:.2g})" if comparison else ""


def verdict_sentence(result: Json) -> str:
    """The evidence for the verdict, and each cost that surely changed."""
    if not result["paired"]:
        return "No task was scored on both sides."
    sentences = [
        f"Against {result['before']['layout']}, {result['after']['layout']} gained "
        f"{counted(result['gained'], 'task')} and lost {result['lost']} (p = {result['p']:.2g})."
    ]
    for key, words, form in _MEANS[:-1]:
        change = result["changes"][key]
        if change and change["verdict"] != "inconclusive":
            way = "fewer" if change["verdict"] == "better" else "more"
            sentences.append(
                f"It had {way} {words} in {change[way]} tasks "
                f"({change['mean']:+{form}} a task, p = {change['p']:.2g})."
            )
    return " ".join(sentences)
