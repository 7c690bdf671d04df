"""The executor as the tool node of a `StateGraph`, where tutorials once used `ToolExecutor`.

    python examples/langgraph_tool_node.py "What is 25 * 4?" --model openai:gpt-4.1-mini

It needs the `langchain` extra and LangChain's package for the provider, such as langchain-openai.
"""

import argparse

from langchain.chat_models import init_chat_model
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition

from toolhone import Executor
from toolhone.langchain import to_langchain
from toolhone.stdtools import calculator


def build_graph(model, tools):
    executor = Executor(tools)
    model = model.bind_tools(to_langchain(tools, unguarded=True))

    def think(state: MessagesState):
        return {"messages": [model.invoke(state["messages"])]}

    def act(state: MessagesState):
        # LangChain's call dicts go in and ToolMessages come out, in the same order.
        return {"messages": executor.run(state["messages"][-1].tool_calls)}

    graph = StateGraph(MessagesState)
    graph.add_node("model", think)
    graph.add_node("tools", act)
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition)
    graph.add_edge("tools", "model")
    return graph.compile()


def main() -> None:
    parser = argparse.ArgumentParser(description="Answer a request with a calculator.")
    parser.add_argument("request")
    parser.add_argument("--model", required=True, help="as init_chat_model takes it")
    args = parser.parse_args()

    graph = build_graph(init_chat_model(args.model), [calculator])
    state = graph.invoke({"messages": [("user", args.request)]}, {"recursion_limit": 20})
    for message in state["messages"]:
        message.pretty_print()


if __name__ == "__main__":
    main()
