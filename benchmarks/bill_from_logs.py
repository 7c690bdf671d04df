"""A plan made from logs alone, against the original, on 173 tools of nine real MCP servers.

    python benchmarks/bill_from_logs.py DATA FOLDER earlier --model MODEL [--base-url URL]
    python benchmarks/bill_from_logs.py DATA FOLDER later --model MODEL
    python benchmarks/bill_from_logs.py DATA FOLDER curated --model MODEL

DATA holds `catalogs/NAME.json`. The first two steps run 70 and 30 conversations on the original
catalog, and log them in FOLDER as OpenAI messages. The third curates from those logs, which
chooses on the 70, and runs the 30 under the plan. A conversation is two jobs of `bill_jobs.py`,
drawn by Zipf's law. The specs are the servers' own, and their answers are stand-ins.
"""

import argparse
import asyncio
import json
import random
from contextvars import ContextVar
from pathlib import Path

from bill_jobs import JOBS

from toolhone import Agent, Catalog, load
from toolhone.core.jsontext import to_text
from toolhone.curate import curate
from toolhone.models import resolve_model
from toolhone.plan import apply_plan, read_plan
from toolhone.schema.validate import SchemaTool
from toolhone.usage.bill import Bill
from toolhone.usage.prices import dollars, prices_for

SERVERS = "github slack notion filesystem git memory playwright redis time".split()
SYSTEM = "You help a developer with their tools. Do what they ask without asking back. Be brief."
EARLIER, LATER = 70, 30
waiting = ContextVar("waiting")


class StandIn(SchemaTool):
    async def execute(self, prepared):
        for need in waiting.get():
            names, value, answer = need
            if self.spec.name in names.split("|") and value in to_text(prepared):
                waiting.get().remove(need)
                return answer
        return "Nothing was found."


class Billed:
    def __init__(self, model, bill):
        self.name, self._model, self._bill, self.calls = model.name, model, bill, 0

    async def complete(self, messages, tools=(), *, system=None, on_text=None):
        reply = await self._model.complete(messages, tools, system=system)
        self._bill.add(messages, tools, system, reply.usage)
        self.calls += 1
        return reply


def conversations():
    draw, weights = random.Random(0), [1 / rank for rank in range(1, len(JOBS) + 1)]

    def filled(job):
        number = str(draw.randrange(200, 900))
        request, *needs = json.loads(json.dumps(job).replace("{n}", number))
        return request, [(names, value, to_text(answer)) for names, value, answer in needs]

    return [list(map(filled, draw.choices(JOBS, weights, k=2))) for _ in range(EARLIER + LATER)]


async def converse(agent, jobs):
    conversation, done = None, 0
    for request, needs in jobs:
        waiting.set(needs)
        run = await agent.arun(request, conversation=conversation)
        conversation, done = run.conversation, done + (run.ok and not needs)
    return done, conversation.messages


def as_openai(messages):
    yield {"role": "system", "content": SYSTEM}
    for message in messages:
        for result in message.tool_results:
            yield {"role": "tool", "tool_call_id": result.call_id, "content": result.flagged_text}
        calls = [
            {"id": call.id, "function": {"name": call.name, "arguments": to_text(call.arguments)}}
            for call in message.calls
        ]
        if message.role != "tool":
            yield {"role": message.role, "content": message.text, "tool_calls": calls}


async def run_all(agent, chosen):
    return await asyncio.gather(*(converse(agent, jobs) for jobs in chosen))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("step", choices=["earlier", "later", "curated"])
    parser.add_argument("--model", required=True)
    parser.add_argument("--base-url")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    sources = [args.data.resolve() / "catalogs" / f"{name}.json" for name in SERVERS]
    catalog = Catalog(StandIn(t.spec).relabelled(source=t.source) for t in load(*sources))
    if args.step == "curated":
        logs, plan = (
            [args.folder / f"{s}.jsonl" for s in ("earlier", "later")],
            args.folder / "plan.yaml",
        )
        print(
            json.dumps(curate(*sources, output=plan, traces=logs).to_json()["estimate"], indent=1)
        )
        catalog = apply_plan(read_plan(plan), catalog)
    chosen = conversations()[:EARLIER] if args.step == "earlier" else conversations()[EARLIER:]
    bill = Bill(prices_for())
    model = Billed(resolve_model(args.model, base_url=args.base_url, timeout=7200), bill)
    outcomes = asyncio.run(run_all(Agent(model, catalog, system=SYSTEM), chosen))
    lines = (json.dumps({"messages": list(as_openai(said))}) + "\n" for _, said in outcomes)
    (args.folder / f"{args.step}.jsonl").write_text("".join(lines), encoding="utf-8")
    print(
        f"{sum(done for done, _ in outcomes)} of {2 * len(chosen)} requests done, "
        f"{model.calls} model calls, {dollars(bill.dollars)} at the prices of {bill.prices.name}"
    )


if __name__ == "__main__":
    main()
