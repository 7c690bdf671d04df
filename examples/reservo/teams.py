"""Reservo as one agent, and as a team in each of the five patterns.

python examples/reservo/teams.py supervisor "Quote Focus pro 3h" --model ollama:llama3.2
"""

import argparse
import json

from tools import book_room, get_quote, list_rooms, search_docs

from toolhone import Agent
from toolhone.agent import Limits
from toolhone.teams import AgentFanOut, AgentPipeline, Blackboard, Handoff, Supervisor


def booking_agent(model):
    return Agent(
        model,
        [list_rooms, get_quote, book_room],
        name="booking_agent",
        description="Lists meeting rooms, quotes their price and books them.",
        system="You handle rooms, quotes and bookings. Quote before you book. Prices are in cents.",
    )


def policy_agent(model):
    return Agent(
        model,
        [search_docs],
        name="policy_agent",
        description="Answers questions on policies, such as cancellation and no-shows.",
        system="You answer questions on policies, only from the documents that you find.",
    )


def single(model, **options):
    """A team of one, so that its ledger can be compared with the others'."""
    agent = Agent(model, [list_rooms, get_quote, book_room, search_docs], name="reservo")
    return AgentPipeline([agent], **options)


def supervisor(model, **options):
    lead = Agent(model, name="front_desk", system="Ask the right agents, then answer the customer.")
    return Supervisor(lead, [booking_agent(model), policy_agent(model)], **options)


def pipeline(model, **options):
    return AgentPipeline([booking_agent(model), policy_agent(model)], **options)


def fan_out(model, **options):
    return AgentFanOut([booking_agent(model), policy_agent(model)], **options)


def handoff(model, **options):
    return Handoff([booking_agent(model), policy_agent(model)], max_hops=2, **options)


def blackboard(model, **options):
    agents = [booking_agent(model), policy_agent(model)]
    return Blackboard(agents, until=lambda entries: len(entries) >= len(agents), **options)


SETUPS = {
    make.__name__: make for make in (single, supervisor, pipeline, fan_out, handoff, blackboard)
}


def ask(request):
    return input(f"Run {request.operation} with {request.arguments}? [y/N] ").lower() == "y"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("setup", choices=SETUPS)
    parser.add_argument("request")
    parser.add_argument("--model", required=True, metavar="PROVIDER:NAME")
    args = parser.parse_args()
    run = SETUPS[args.setup](args.model, limits=Limits(turns=12), approve=ask).run(args.request)
    print(run.text if run.ok else run.reason)
    print(json.dumps(run.ledger.to_json(), indent=2))
    return 0 if run.ok else 1


if __name__ == "__main__":
    raise SystemExit(main())
