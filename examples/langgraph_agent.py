"""A catalog, curated or not, inside LangChain's `create_agent`.

    python examples/langgraph_agent.py toolhone.yaml "Your request" --model openai:gpt-4.1-mini

It needs the `langchain` extra and LangChain's package for the provider, such as langchain-openai.
"""

import argparse

from langchain.agents import create_agent
from langchain.chat_models import init_chat_model

from toolhone import load
from toolhone.langchain import ToolhoneMiddleware


def main() -> None:
    parser = argparse.ArgumentParser(description="Answer a request with a LangGraph agent.")
    parser.add_argument("source", help="a plan, an MCP config or a Python file of tools")
    parser.add_argument("request")
    parser.add_argument("--model", required=True, help="as init_chat_model takes it")
    args = parser.parse_args()

    with load(args.source) as catalog:
        agent = create_agent(init_chat_model(args.model), middleware=[ToolhoneMiddleware(catalog)])
        state = agent.invoke({"messages": [("user", args.request)]}, {"recursion_limit": 20})
    for message in state["messages"]:
        message.pretty_print()


if __name__ == "__main__":
    main()
