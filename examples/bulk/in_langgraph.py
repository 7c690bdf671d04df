"""A bulk refund with one approval, in LangGraph with a checkpointer.

    python examples/bulk/in_langgraph.py --model openai:gpt-5.4

Without `--model`, a stand-in gives the script below. For an MCP client, run
`toolhone plan entry examples/bulk/toolhone.yaml --client claude-code` and ask the same.
"""

import argparse
from pathlib import Path

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from toolhone import load
from toolhone.langchain import ToolhoneMiddleware

REQUEST = "Refund a tenth of every order that is more than three days late."
SCRIPT = """
late = [order for order in list_orders() if order["days_late"] > 3]
for order in late:
    refund_order(order_id=order["id"], amount=round(order["total"] / 10, 2))
finish(f"Refunded {len(late)} orders.")
"""


class StandIn(GenericFakeChatModel):
    def bind_tools(self, tools, **settings):
        return self


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", help="as init_chat_model takes it")
    call = {"name": "run_script", "args": {"code": SCRIPT}, "id": "1"}
    replies = iter([AIMessage("", tool_calls=[call]), "Nothing was refunded."])
    model = parser.parse_args().model or StandIn(messages=replies)

    catalog = load(Path(__file__).with_name("toolhone.yaml"))
    # The rule names the operation, as it would without toolhone.
    review = HumanInTheLoopMiddleware({"refund_order": True})
    agent = create_agent(
        model, middleware=[ToolhoneMiddleware(catalog), review], checkpointer=InMemorySaver()
    )
    thread = {"configurable": {"thread_id": "1"}}
    state = agent.invoke({"messages": [("user", REQUEST)]}, thread)
    while pauses := state.get("__interrupt__"):
        actions = pauses[0].value["action_requests"]
        for action in actions:
            print(action["name"], action["args"])
        decision = {"type": "approve" if input("Run these? [y/N] ") == "y" else "reject"}
        state = agent.invoke(Command(resume={"decisions": [decision] * len(actions)}), thread)
    print(state["messages"][-1].text)


if __name__ == "__main__":
    main()
