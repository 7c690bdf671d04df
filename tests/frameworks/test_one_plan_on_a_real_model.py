"""One plan in all three frameworks, on a model behind a local OpenAI-compatible server."""

import asyncio
import os

import agents
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_openai import ChatOpenAI
from openai import AsyncOpenAI
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from toolhone import load
from toolhone.execution.tracing import Tracer
from toolhone.langchain import ToolhoneMiddleware
from toolhone.openai_agents import to_openai_agents
from toolhone.pydantic_ai import to_capability

pytestmark = [pytest.mark.local_model, pytest.mark.timeout(900)]

NAME = os.environ.get("TOOLHONE_LOCAL_MODEL_NAME", "smollm2-tools")
URL = os.environ.get("TOOLHONE_LOCAL_MODEL_URL", "http://127.0.0.1:11434/v1")
REQUEST = "¿Cuántas personas caben en la sala Andes?"
SETTINGS = {"max_tokens": 100, "temperature": 0}
ROOMS = '''
from toolhone import tool

@tool(read_only=True)
def aforo_sala(sala: str) -> str:
    """Cuántas personas caben en una sala."""
    return f"En {sala} caben 17 personas."

@tool(read_only=True)
def precio_sala(sala: str) -> str:
    """Cuánto cuesta una sala."""
    return f"{sala} cuesta 25 euros por hora."

@tool(read_only=True)
def clima(ciudad: str) -> str:
    """Pronóstico del tiempo."""
    return "Soleado."
'''
PLAN = """
version: 1
sources: [salas.py]
layout: {kind: top-k, k: 1, precedents: 1}
edits:
  - merge: consultar_sala
    description: Consulta el aforo o el precio de una sala.
    selector: dato
    members: {aforo: aforo_sala, precio: precio_sala}
examples:
  aforo_sala: ["¿Cuánta gente cabe en la sala Pampa?"]
  precio_sala: ["¿Qué vale alquilar Pampa?"]
"""


# Left to itself a small model often chats, so each first turn must be a call.
async def in_langgraph(catalog, **options):
    @wrap_model_call
    async def call_first(request, handler):
        choice = "required" if len(request.messages) == 1 else None
        return await handler(request.override(tool_choice=choice))

    model = ChatOpenAI(model=NAME, base_url=URL, api_key="unused", **SETTINGS)
    agent = create_agent(model, middleware=[ToolhoneMiddleware(catalog, **options), call_first])
    state = await agent.ainvoke({"messages": [("user", REQUEST)]}, {"recursion_limit": 6})
    return state["messages"][-1].text


async def in_pydantic_ai(catalog, **options):
    agent = pydantic_ai.Agent(
        OpenAIChatModel(NAME, provider=OpenAIProvider(base_url=URL, api_key="unused")),
        capabilities=[to_capability(catalog, **options)],
        model_settings=lambda ctx: (
            SETTINGS | {"tool_choice": "auto" if ctx.run_step > 1 else "required"}
        ),
    )
    return (await agent.run(REQUEST, usage_limits=pydantic_ai.UsageLimits(request_limit=3))).output


async def in_openai_agents(catalog, **options):
    tools = to_openai_agents(catalog, **options)
    model = agents.OpenAIChatCompletionsModel(NAME, AsyncOpenAI(base_url=URL, api_key="unused"))
    settings = agents.ModelSettings(tool_choice="required", **SETTINGS)
    agent = agents.Agent("salas", tools=tools, model=tools.model(model), model_settings=settings)
    config = agents.RunConfig(tracing_disabled=True)
    return (await agents.Runner.run(agent, REQUEST, max_turns=3, run_config=config)).final_output


@pytest.mark.parametrize("framework", [in_langgraph, in_pydantic_ai, in_openai_agents])
def test_the_plan_answers_a_request(framework, tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLHONE_EMBEDDER", "none")
    (tmp_path / "salas.py").write_text(ROOMS, encoding="utf-8")
    (tmp_path / "toolhone.yaml").write_text(PLAN, encoding="utf-8")
    spans = []

    with load(tmp_path / "toolhone.yaml") as catalog:
        tracer = Tracer(on_span=spans.append, record=True)
        answer = asyncio.run(framework(catalog, middleware=[tracer]))

    assert {(span.prompt, span.called_as, span.name, span.failure) for span in spans} == {
        (REQUEST, "consultar_sala", "aforo_sala", None)
    }
    assert "17" in answer
