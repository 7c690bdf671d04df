"""The advice on one agent or several, with its evidence."""

import shlex
from collections import Counter

from toolhone.core.jsontext import Json
from toolhone.reports.tasks import print_tasks
from toolhone.reports.terminal import print_table, say, some_of

_HEADLINES = {
    "single": "keep one agent",
    "parallel_calls": "keep one agent, with parallel calls",
    "curate_first": "curate first",
}
_MOST_LINES = 5


def print_advice(result: Json) -> None:
    choice = result["recommendation"]
    say(f"Recommendation: {_HEADLINES.get(choice, 'try a team')} ({choice})", "bold")
    for reason in result["reasons"]:
        say(f"  {reason}")
    say()
    groups = zip(result["group_names"], result["groups"], strict=True)
    print_table(
        ["Group", "Tools", "Names"], ([n, len(g), some_of(g)] for n, g in groups), right=[1]
    )
    _separability(result["separability"])
    _expertise(result["expertise"])
    say("\n3. Context isolation, in tokens", "bold")
    header = ["Group", "Own definitions", "Others' definitions, each turn", "Unused results"]
    print_table(header, map(_side, result["context"]), right=(1, 2, 3))
    if measured := result.get("measured"):
        say("\nOn the real tools. A request is done when the operations that it needs have run.")
        print_tasks(measured)
    if result["team"]:
        plan = shlex.quote(result.get("plan") or result.get("already_in", "PLAN"))
        say()
        if "plan" in result:
            say(f"Wrote the team into {plan}.")
        elif "already_in" not in result:
            say("To put this team in a plan: toolhone split PLAN --write")
        say("A team makes more model calls. Before you run one, let whole tasks judge it:")
        say(
            f"  toolhone eval {plan} --layouts curated,team --tasks tasks.jsonl "
            "--environment env.py:Environment --model openai:gpt-4.1-mini"
        )


def _separability(signal: Json) -> None:
    say(f"\n1. Separability: {signal['verdict'].replace('_', ' ')}", "bold")
    requests = signal["requests"]
    shapes = Counter(each["verdict"].replace("_", " ") for each in requests)
    counts = ", ".join(f"{count} {shape}" for shape, count in shapes.most_common())
    say(f"  Requests: {counts or 'unknown; give --cases, --traces or --request'}.")
    telling = [
        r for r in requests if r["verdict"] != "one_step" or r["operations_from"] == "search"
    ]
    for each in telling[:_MOST_LINES]:
        guessed = ", guessed by search" if each["operations_from"] == "search" else ""
        asked = f'"{each["query"]:.100}" ' if each["query"] else ""
        say(f"  {asked}({some_of(each['operations'])}{guessed})")
        say(f"    {each['verdict'].replace('_', ' ')}: {each['why']}")
    say(f"  Links from one group's output to another's input: {signal['link_count']}.")
    for link in signal["links"][:_MOST_LINES]:
        say("    {producer} feeds {consumer}: {detail} ({basis})".format_map(link))
    if count := signal["without_output_schema"]:
        say(
            f"  Operations whose result has no known fields: {count}. A trace shows what they feed."
        )


def _expertise(signal: Json) -> None:
    say("\n2. Distinct expertise", "bold")

    def pairs(key: str) -> str:
        found = signal[key]
        return f"{found['pairs']:,}" + "".join(f" (as {a}, {b})" for a, b in found["first"][:1])

    likeness = [signal[f"likeness_{where}"] for where in ("within", "across")]
    rows = [
        ["Pairs with one schema", pairs("collisions_within"), pairs("collisions_across")],
        ["Pairs described alike", pairs("confusable_within"), pairs("confusable_across")],
        ["Mean likeness, 0 to 1", *("none" if n is None else f"{n:.2f}" for n in likeness)],
    ]
    print_table(["", "Within groups", "Across groups"], rows)


def _side(side: Json) -> list[str]:
    results = side["unused_result_tokens"]
    tokens = (f"{side[key]:,}" for key in ("tokens", "unused_tokens"))
    return [side["group"], *tokens, "unknown" if results is None else f"{results:,}"]
