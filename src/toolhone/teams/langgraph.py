"""A plan's team as LangGraph agents."""

from typing import Any

from toolhone.core import Catalog
from toolhone.core.errors import InputError, require_extra
from toolhone.teams.planned import Member, lead_prompt, members_of


def langgraph_team(
    model: Any, catalog: Catalog, *, system: str | None = None, **options: Any
) -> Any:
    """A lead that has each specialist as a tool, all made by `create_agent`.

    Args:
        options: For `create_agent`. Every agent gets the `middleware`, so that a guard holds
            wherever a tool runs. The lead alone gets the rest, such as a `checkpointer`.
    """
    require_extra("langchain", "langchain")
    from langchain.agents import create_agent
    from langchain_core.tools import StructuredTool

    from toolhone.langchain import ToolhoneMiddleware

    members, rest = members_of(catalog)
    if catalog.team and catalog.team.pattern != "supervisor":
        problem = f"the plan's team is a {catalog.team.pattern}, and this builds a supervisor"
        raise InputError(problem, remedy="Build your own graph from members_of(catalog).")
    guards = list(options.pop("middleware", ()))

    def agent(own: Catalog, prompt: str | None, **more: Any) -> Any:
        layers = [*guards, *([ToolhoneMiddleware(own)] if len(own) else [])]
        return create_agent(model, system_prompt=prompt, middleware=layers, **more)

    def as_tool(member: Member) -> Any:
        specialist = agent(member.tools, system, name=member.agent_name)

        def ask(request: str) -> str:
            return str(specialist.invoke({"messages": [("user", request)]})["messages"][-1].text)

        async def ask_async(request: str) -> str:
            state = await specialist.ainvoke({"messages": [("user", request)]})
            return str(state["messages"][-1].text)

        return StructuredTool.from_function(ask, ask_async, member.agent_name, member.description)

    return agent(rest, lead_prompt(system), tools=list(map(as_tool, members)), **options)
