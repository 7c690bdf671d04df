"""Answers six requests and appends their trace to a file.

    python examples/parcels/use.py trace.jsonl [--model PROVIDER:NAME] [--base-url URL]

Without a model, a script makes the calls that a good one would.
"""

import argparse
import json
import re
from pathlib import Path

from toolhone import Agent, ToolCall, load
from toolhone.execution.tracing import Tracer
from toolhone.models import ScriptedModel, resolve_model

HERE = Path(__file__).parent
REQUESTS = [
    "Where is my parcel? I'm mia@example.com",
    "nico@example.com asks how far the delivery has got",
    "Has the package for olga@example.com moved yet?",
    "I'm pau@example.com and I want to cancel my order",
    "Please cancel what quim@example.com ordered",
    "rosa@example.com changed her mind: cancel the order",
]


def scripted(request):
    asked = request.messages[0].text
    if request.last.role == "user":
        return ToolCall("1", "find_customer", {"email": re.search(r"\w+@[\w.]+\w", asked)[0]})
    result = request.last.tool_results[0]
    if result.name == "find_customer":
        return ToolCall("2", "get_open_order", json.loads(result.text))
    if result.name != "get_open_order":
        return result.text
    order = json.loads(result.text)
    if "cancel" in asked.lower():
        return ToolCall("3", "cancel_order", {"order_id": order["order_id"]})
    return ToolCall("3", "track_parcel", {"tracking_number": order["tracking_number"]})


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("trace")
    parser.add_argument("--model")
    parser.add_argument("--base-url")
    args = parser.parse_args()
    agent = Agent(
        resolve_model(
            args.model or ScriptedModel(scripted), base_url=args.base_url, max_tokens=200
        ),
        load(HERE / "plan.yaml"),
        system=(HERE / "system.txt").read_text().strip(),
        middleware=[Tracer(args.trace, record=True)],
    )
    for request in REQUESTS:
        run = agent.run(request)
        print(f"{request}\n  {run.text} ({run.model_calls} model calls)")


if __name__ == "__main__":
    main()
