"""Has a model work through a day's requests, and logs them as OpenAI messages.

python examples/backoffice/record.py MODEL [BASE_URL] > examples/backoffice/log.jsonl
"""

import asyncio
import json
import random
import sys

from tools import tools

from toolhone import Agent
from toolhone.models import resolve_model

SYSTEM = "You work in a wholesaler's back office. Do what you are asked, and answer briefly."
# The commonest come first.
REQUESTS = [
    "What state is order ORD-{n} in?",
    "Which invoices are overdue?",
    "When will the shipment of order ORD-{n} arrive?",
    "How many boxes of PRO-{n} are left?",
    "What is the credit limit of the customer who placed ORD-{n}?",
    "Mark invoice INV-{n} as paid.",
    "List the new tickets.",
    "Order 6 boxes of PRO-{n} for CUS-{n}, wanted by 2026-12-04.",
    "Cancel order ORD-{n}.",
    "Ticket TIC-{n} is solved.",
    "Which orders has CUS-{n} placed?",
    "Refund 25 euros of ORD-{n}: two boxes came broken.",
    "How long does the supplier of PRO-{n} take to deliver?",
    "Until when does quote QUO-{n} hold?",
    "Approve expense EXP-{n}.",
    "Which vans are in repair?",
    "Make a coupon WINTER{n} for 10 percent.",
    "Has any payment bounced?",
]


async def converse(agent, requests):
    conversation = None
    for request in requests:
        conversation = (await agent.arun(request, conversation=conversation)).conversation
    said = [{"role": "system", "content": SYSTEM}]
    for message in conversation.messages:
        for result in message.tool_results:
            said += [{"role": "tool", "tool_call_id": result.call_id, "content": result.text}]
        calls = [
            {
                "id": call.id,
                "function": {"name": call.name, "arguments": json.dumps(call.arguments)},
            }
            for call in message.calls
        ]
        if message.role != "tool":
            said += [{"role": message.role, "content": message.text, "tool_calls": calls}]
    return said


async def main(name, base_url=None):
    agent = Agent(resolve_model(name, base_url=base_url, timeout=7200), tools, system=SYSTEM)
    draw, weights = random.Random(0), [1 / rank for rank in range(1, len(REQUESTS) + 1)]
    talks = [
        [each.format(n=draw.randrange(1, 41)) for each in draw.choices(REQUESTS, weights, k=2)]
        for _ in range(50)
    ]
    for said in await asyncio.gather(*(converse(agent, requests) for requests in talks)):
        print(json.dumps({"messages": said}))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
