"""A bill that was estimated from conversations, in words for the terminal and the page."""

from toolhone.audit.findings import counted
from toolhone.clients import CLIENTS
from toolhone.core.jsontext import Json
from toolhone.reports.terminal import print_table, say, some_of
from toolhone.usage.prices import dollars

PARTS = {
    "definitions": "Tool definitions",
    "results": "Tool results",
    "failures": "Failed calls and their repeats",
    "searches": "Searches for tools",
    "system": "System prompt and the host's own tools",
    "messages": "Requests, calls and replies",
}
_TOOLS_SHOWN = 5
_NO_CHANGE = 0.03


def share(part: float, whole: float) -> str:
    return f"{part / whole:.0%}" if whole else "0%"


def basis(bill: Json) -> str:
    """What the estimate rests on, and the logs' own figure for the same conversations."""
    host = f" in {CLIENTS[bill['client']].title}" if bill["client"] else ""
    prices = f"at the prices of {bill['prices']['name']}, with its prompt cache"
    if bill.get("typical"):
        return (
            f"The bill is an estimate for {bill['conversations']} typical conversations{host}, "
            f"{prices}. Each has {bill['typical']}. Give --traces to price your own."
        )
    count = counted(bill["conversations"], "conversation")
    text = f"The bill is an estimate for {count}{host}, {prices}."
    if chosen := bill.get("chosen_on"):
        text += f" They are the latest; the plan was chosen on the {chosen:,} before them."
    if earlier := bill.get("before_the_plan"):
        text += f" Of those, {earlier:,} ran without this plan, and are priced as if they had it."
    if recorded := bill["recorded"]:
        calls = counted(recorded["model_calls"], "model call")
        uncached = "" if recorded["cached_tokens"] else ", with nothing read from a cache"
        text += f" The logs' own counts come to {dollars(recorded['bill'])} for {calls}{uncached}."
    return text


def outcome(estimate: Json) -> list[str]:
    """What a plan does to the bill, and at what price."""
    change = estimate["after"]["bill"] / (estimate["before"]["bill"] or 1) - 1
    client = CLIENTS.get(estimate["client"])
    if change < -_NO_CHANGE:
        lines = [f"This plan would lower your bill by {-change:.0%}."]
    elif change > _NO_CHANGE:
        lines = [f"This plan would raise your bill by {change:.0%}."]
    else:
        lines = ["This plan would save you nothing."]
    if client and client.defers_tools:
        lines += [f"{client.title} loads a tool's definition only when it needs that tool."]
    else:
        lines += [f"Always shown: {some_of(estimate['pinned'])}."] if estimate["pinned"] else []
        if searching := estimate["requests_that_search"]:
            lines += [
                f"In {share(searching, estimate['requests'])} of requests a needed tool would "
                "not be on offer, and the model would search for it first."
            ]
    if rules := estimate["results"]:
        lines += [f"Results that are reformatted or paged: {some_of(list(rules))}."]
    return lines


def unused_sentence(spending: Json) -> str:
    unused = spending["unused"]
    return (
        f"{len(unused['tools']):,} of {counted(unused['of'], 'tool')} never used, whose "
        f"definitions cost {dollars(unused['bill'])} ({share(unused['bill'], spending['bill'])})"
    )


def print_spending(spending: Json, everything: bool) -> None:
    total = spending["bill"]
    say(f"The bill: {dollars(total)} for {counted(spending['model_calls'], 'model call')}", "bold")
    say(basis(spending))
    say()
    parts = sorted(spending["parts"].items(), key=lambda item: -item[1])
    rows = [(PARTS[part], dollars(cost), share(cost, total)) for part, cost in parts if cost]
    print_table(["Where it goes", "Bill", "Share"], rows, right=(1, 2))
    if tools := spending["tools"][: None if everything else _TOOLS_SHOWN]:
        say()
        header = ["Tool", "Calls", "Mean tokens", "Results", "Failed", "Repeated", "Failures"]
        print_table(header, map(_tool_row, tools), right=range(1, len(header)))
    if names := spending["unused"]["tools"]:
        say()
        say(f"{unused_sentence(spending)}: {', '.join(names) if everything else some_of(names)}.")
    say("To lower it, give the same logs to 'toolhone curate --traces'.")
    say()


def _tool_row(tool: Json) -> list[str]:
    counts = [f"{tool[key]:,}" for key in ("calls", "mean_result_tokens", "failed", "repeats")]
    results, failures = dollars(tool["results_bill"]), dollars(tool["failures_bill"])
    return [tool["name"], *counts[:2], results, *counts[2:], failures]
