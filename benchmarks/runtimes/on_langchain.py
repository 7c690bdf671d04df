from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool

STARTUP = """
from langchain_core.tools import tool
@tool
def add(a: int, b: int) -> int:
    "Add two numbers."
    return a + b
assert add.invoke({"a": 1, "b": 2}) == 3
"""


def direct_call(function):
    return tool(function).invoke


def threaded_call(function):
    return tool(function).ainvoke


def agent_run(functions, script):
    upcoming = []

    class Scripted(BaseChatModel):
        _llm_type = property(lambda self: "scripted")

        def bind_tools(self, tools, **options):
            return self

        def _generate(self, messages, stop=None, run_manager=None, **options):
            return ChatResult(generations=[ChatGeneration(message=upcoming.pop())])

        async def _agenerate(self, messages, stop=None, run_manager=None, **options):
            return self._generate(messages)

    agent = create_agent(Scripted(), [tool(function) for function in functions])

    def message(turn, calls):
        listed = [
            {"id": f"c{turn}_{index}", "name": name, "args": arguments}
            for index, (name, arguments) in enumerate(calls)
        ]
        return AIMessage("", tool_calls=listed)

    turns = [message(turn, calls) for turn, calls in enumerate(script)]

    async def run():
        upcoming[:] = [AIMessage("done"), *reversed(turns)]
        state = await agent.ainvoke({"messages": [("user", "go")]}, {"recursion_limit": 10**6})
        return sum(each.type == "tool" and each.status == "success" for each in state["messages"])

    return run
