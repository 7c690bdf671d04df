"""A curation in the terminal."""

from collections import defaultdict
from collections.abc import Sequence

from toolhone.audit.findings import counted
from toolhone.core.jsontext import Json
from toolhone.layouts import kind_named
from toolhone.reports.bill import basis, outcome
from toolhone.reports.eval import VERDICT_STYLES, accuracy_with_interval, cost_sentence, headline
from toolhone.reports.tasks import print_tasks
from toolhone.reports.terminal import excerpt, note, print_table, say, some_of
from toolhone.usage.prices import dollars

_MOST_SUGGESTIONS = 12
_MOST_DROPPED = 8
_DRIFT = {"added": "new", "removed": "gone", "changed": "changed", "reworded": "reworded"}
_USES = {
    "agent": "To use the plan from Python, where `model` is your agent's model or a model's name:",
    "mcp": "To use the plan, put this in your client's config, in place of the plan's servers:",
}


def print_trials(trials: Sequence[Json]) -> None:
    rows = [
        (
            trial["candidate"],
            "{right} of {scored}".format(**trial) if "right" in trial else "",
            f"{trial['tokens']:,}" if "tokens" in trial else "",
            dollars(trial["bill"]) if trial.get("bill") else "",
            "kept" if trial["accepted"] else "rejected",
            trial["why"],
        )
        for trial in trials
    ]
    if rows:
        header = ["Tried on dev", "Right", "Tokens", "Bill", "Decision", "Why"]
        print_table(header, rows, right=(1, 2, 3))
        say()


def print_curation(result: Json) -> None:
    """Render what `toolhone curate --json` prints."""
    for warning in result["warnings"]:
        if warning not in result["notes"]:
            note(f"Warning: {warning}")
    _print_next_step(result["next_step"])
    _print_names(result)
    _print_design(result)
    _print_drift(result["drift"])
    print_trials(result.get("trials", []))
    _print_table(result)
    _print_verdict(result)
    _print_suggestions(result)
    say()
    if "tasks" in result:
        print_tasks(result["tasks"])
        say()
    if result.get("refused"):
        say(f"The plan is refused, and nothing was written: {result['refused']}.", "bold red")
        say("Curate with other options, or without a judge to write it all the same.")
        return
    say(f"Wrote {result['plan']} and its lock. Your edits are kept when you curate again.", "bold")
    if not (_judged_by_model(result) or "tasks" in result):
        say("To let a model judge it:")
        say(f"  {result['eval_command']}")
    if result["variables"]:
        say(f"The plan holds no secrets. Set these to use it: {', '.join(result['variables'])}")
    for line in result["notes"]:
        say(line)
    say()
    say(_USES[result["target"]])
    say()
    say(result["snippet"].rstrip())


def _print_next_step(step: Json | None) -> None:
    if step:
        say(f"What would help most: {step['effect']}", "bold")
        say(f"To do it, curate again with: {' '.join(step['flags'])}")
        say()


def _print_names(result: Json) -> None:
    """Old names beside new ones, since allowlists hold the old."""
    tools = {tool["name"]: tool for tool in result["tools"]}
    old_names = defaultdict(list)
    for operation in result["operations"]:
        name, given = operation["name"], operation["original_name"]
        route = result["routes"].get(name)
        if route and (route["tool"] != given or route["fixed"]):
            clashed = name != given and operation["source"]
            old_names[route["tool"]].append(
                f"{given} ({operation['source']})" if clashed else given
            )
    if old_names:
        rows = [(name, _risk(tools[name]), ", ".join(old)) for name, old in old_names.items()]
        print_table(["New name", "Risk", "Old names"], rows)
        say()


def _print_design(result: Json) -> None:
    """A few of the sentences that a designer dropped. The page has old beside new in full."""
    if "designer" not in result or "dropped" not in result:
        return
    dropped = result["dropped"]
    rows = [(name, excerpt(" ".join(sentences), 110)) for name, sentences in dropped.items()]
    count = counted(sum(map(len, dropped.values())), "sentence")
    say(f"Designed by {result['designer']}, which dropped {count}.", "bold")
    if rows:
        print_table(["From", "Dropped"], sorted(rows, key=lambda row: -len(row[1]))[:_MOST_DROPPED])
    say("Review it before you use it. --html FILE shows each tool beside what it replaces.")
    if team := result["team"]:
        say(f"Domains, written as a team to try: {', '.join(team['specialists'])}.")
    say()


def _risk(tool: Json) -> str:
    return f"{tool['risk']} (inferred)" if tool["risk_inferred"] else str(tool["risk"])


def _print_drift(drift: Sequence[Json]) -> None:
    if drift:
        say("The sources have drifted since the earlier plan:", "bold")
        for kind, label in _DRIFT.items():
            if names := [each["operation"] for each in drift if each["kind"] == kind]:
                say(f"  {label}: {some_of(names)}")
        say()


def _print_table(result: Json) -> None:
    before, after, coverage = result["before"], result["after"], result["coverage"]
    shown = "" if kind_named(result["layout"]).shows_all else f" shown ({result['layout']} layout)"
    rows = [
        [f"{title}{shown}", f"{before[key]:,}", f"{after[key]:,}", _change(before[key], after[key])]
        for title, key in (("Tools", "tools"), ("Tokens per turn", "tokens"))
    ]
    estimate = result["estimate"]
    calls = [estimate[side]["model_calls"] for side in ("before", "after")]
    bills = [before["bill"], after["bill"]]
    rows[:0] = [
        ["Estimated bill", *map(dollars, bills), _change(*bills)],
        ["Model calls", *(f"{count:,}" for count in calls), _change(*calls)],
    ]
    if result["precedents"]:
        rows.append(["Precedents shown", "0", str(result["precedents"]), ""])
    withheld = f"{len(coverage['withheld'])} hidden" if coverage["withheld"] else ""
    rows.append(["Operations routed", coverage["operations"], coverage["routed"], withheld])
    print_table(["", "Before", "After", "Change"], rows + _accuracy_rows(result), right=(1, 2, 3))
    tokens = [stage["tokens"] for stage in result["stages"].values()]
    merges = any(edit["kind"] == "merge" for edit in result["edits"])
    last = " and ".join(["merging"] * merges + ["hiding"] * bool(withheld)) or "other edits"
    rungs = zip(("slimming", "descriptions", last), tokens, tokens[1:], strict=False)
    effects = ", ".join(f"{rung} {now - was:+,}" for rung, was, now in rungs if now != was)
    say()
    for number, line in enumerate([*outcome(estimate), basis(estimate)]):
        say(line, "" if number else "bold")
    say(f"Tokens ({result['tokenizer']}): {effects or 'no edit changes them'}.")


def _accuracy_rows(result: Json) -> list[list[str]]:
    evaluation = result["evaluation"]
    if not evaluation or "before" not in evaluation:
        return [["Accuracy", "not measured", "not measured", ""]]

    def row(title: str, side: Json) -> list[str]:
        was, now = evaluation["before"]["whole_accuracy"], side["whole_accuracy"]
        change = "" if None in (was, now) else f"{100 * (now - was):+.1f} points"
        return [title, *map(accuracy_with_interval, (evaluation["before"], side)), change]

    title = headline(evaluation["selector"])
    bare = [side for side in evaluation["layouts"] if side["layout"].endswith("no examples")]
    rows = [
        row(f"{title} (95% interval)", evaluation["after"]),
        *(row("  without the train examples", side) for side in bare),
    ]
    was, now = (round(evaluation[side]["prompt_tokens"] or 0) for side in ("before", "after"))
    if was and now:
        rows.append(["Prompt tokens per case", f"{was:,}", f"{now:,}", _change(was, now)])
    was, now = (evaluation[side]["bill"] for side in ("before", "after"))
    if was and now:
        rows.append(["Bill per case", dollars(was), dollars(now), _change(was, now)])
    return rows


def _print_verdict(result: Json) -> None:
    evaluation = result["evaluation"]
    if not evaluation or "before" not in evaluation:
        if "tasks" not in result:
            unmeasured = "Accuracy was not measured: that takes enough --cases."
            say(f"Verdict: unmeasured. {unmeasured}", "bold")
    else:
        verdict = evaluation["verdict"]
        say(
            f"Scored on {evaluation['cases']} held-out cases by {evaluation['selector']}: "
            f"{evaluation['gained']} gained, {evaluation['lost']} lost, p = {evaluation['p']:.2g}."
        )
        unjudged = verdict == "unmeasured" and not _judged_by_model(result)
        why = " Search ranks operations, so only a model can judge the merges." if unjudged else ""
        if result["precedents"] and not _judged_by_model(result):
            judged = "merges and the precedents" if unjudged else "precedents"
            why = f" This is retrieval: only a model can judge the {judged}."
        say(f"Verdict: {verdict}.{why}", VERDICT_STYLES.get(verdict, "bold"))
        if costs := cost_sentence(evaluation):
            say(costs)
    if not result["budget_met"]:
        say(f"The budget is not met. {result['budget_reason']}", "yellow")


def _print_suggestions(result: Json) -> None:
    merges = sorted(result["suggestions"], key=lambda merge: merge["tokens"])
    absorbs = [e for e in result["edits"] if e["kind"] == "absorb" and not e["accepted"]]
    lines = [
        f"merge {some_of(list(merge['members'].values()))} into {merge['merge']} "
        f"({merge['tokens']:+,} tokens): {merge['reason']}"
        for merge in merges[:_MOST_SUGGESTIONS]
    ]
    lines += [
        f"absorb {edit['absorb']} into {edit['into']}: {edit['reason']}"
        for edit in absorbs[:_MOST_SUGGESTIONS]
    ]
    if more := len(merges) + len(absorbs) - len(lines):
        lines.append(f"and {more} more, which --json lists")
    say()
    say("Suggestions:" if lines else "Suggestions: none.", "bold")
    for line in lines:
        say(f"  - {line}")
    if merges:
        say("Merging can cost accuracy. Apply merges with --max-tools, or let --model judge them.")
    if absorbs:
        say("If an absorbed tool does the same as its survivor, set 'accepted: true' in the plan.")


def _judged_by_model(result: Json) -> bool:
    evaluation = result["evaluation"]
    return bool(evaluation) and not evaluation["selector"].startswith("retrieval")


def _change(before: float, after: float) -> str:
    return f"{after / before - 1:+.0%}" if before and after != before else ""
