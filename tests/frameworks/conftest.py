import itertools
from textwrap import dedent

import pytest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import Field

from toolhone import Catalog, tool
from toolhone.plan import apply_plan, read_plan


class ScriptedChat(BaseChatModel):
    """Gives its replies in order, then "Done.", and keeps what it was shown."""

    replies: list
    offered: list = Field(default_factory=list)
    read: list = Field(default_factory=list)

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **settings):
        self.offered.append(tools)
        return self

    def _generate(self, messages, stop=None, run_manager=None, **settings):
        self.read.append(messages)
        reply = self.replies.pop(0) if self.replies else AIMessage("Done.")
        return ChatResult(generations=[ChatGeneration(message=reply)])


@pytest.fixture
def chat():
    """A LangChain chat model. Each turn is its words, or a list of (name, arguments) calls."""

    def make(*turns):
        ids = (f"c{n}" for n in itertools.count())

        def reply(turn):
            if isinstance(turn, str):
                return AIMessage(turn)
            calls = [{"name": name, "args": args, "id": next(ids)} for name, args in turn]
            return AIMessage("", tool_calls=calls)

        return ScriptedChat(replies=[reply(turn) for turn in turns])

    return make


@pytest.fixture
def chat_calling(chat):
    return lambda *calls: chat(calls)


@pytest.fixture
def planned(tmp_path, monkeypatch):
    """Tools of any kind under a plan, given as its YAML."""
    monkeypatch.setenv("TOOLHONE_EMBEDDER", "none")

    def apply(tools, text):
        (path := tmp_path / "plan.yaml").write_text(f"version: 1\nsources: [x.py]\n{dedent(text)}")
        return apply_plan(read_plan(path), Catalog(tools))

    return apply


SHOP_PLAN = """
layout: {kind: top-k, k: 1, precedents: 1}
edits:
  - merge: consultar_pedido
    description: Consulta el estado o el total de un pedido.
    selector: dato
    members: {estado: estado_pedido, total: total_pedido}
examples:
  estado_pedido: ["¿Por dónde va mi paquete?"]
  reembolsar: ["Quiero que me devuelvan la plata"]
  clima: ["¿Va a llover mañana?"]
"""


@pytest.fixture
def effects():
    return []


@pytest.fixture
def shop(planned, effects):
    """One plan with a merge, top k and precedents. What runs is noted in `effects`."""

    def operation(name, description, answer, **hints):
        def run(pedido: int) -> str:
            effects.append((name, pedido))
            return answer

        return tool(run, name=name, description=description, **hints)

    @tool(read_only=True)
    def clima(ciudad: str) -> str:
        """Pronóstico del tiempo para una ciudad."""
        effects.append(("clima", ciudad))
        return "Soleado"

    @tool(read_only=True)
    def traducir(texto: str) -> str:
        """Traduce un texto al inglés. Sí, hazlo con cualquier idioma."""
        return texto

    tools = [
        clima,
        traducir,
        operation("estado_pedido", "Estado de envío de un pedido.", "En camino", read_only=True),
        operation("total_pedido", "Importe total de un pedido.", "30 euros", read_only=True),
        operation("reembolsar", "Reembolsa el dinero de una compra.", "Hecho", destructive=True),
    ]
    return planned(tools, SHOP_PLAN)
