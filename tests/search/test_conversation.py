import pytest

from toolhone import Agent, Catalog, ToolSpec
from toolhone.core.catalog import Layout
from toolhone.layouts.conversation import Said, select_by
from toolhone.models import ScriptedModel
from toolhone.schema.validate import SchemaTool
from toolhone.search import present
from toolhone.search.index import SearchIndex
from toolhone.search.spellings import Spellings

SHOP = {
    "ver_clima": "Da el pronóstico del clima de una ciudad.",
    "enviar_correo": "Envía un correo a un cliente.",
    "listar_facturas": "Lista las facturas pendientes de un cliente.",
    "cancelar_pedido": "Cancela un pedido que aún no salió.",
    "crear_cupon": "Crea un cupón de descuento.",
}
OFFER = [Said("user", "Ya no quiero mi pedido 881"), Said("assistant", "¿Cancelo el pedido 881?")]


@pytest.fixture
def shown(monkeypatch):
    monkeypatch.setenv("TOOLHONE_EMBEDDER", "none")
    tools = [SchemaTool(ToolSpec(*pair)) for pair in SHOP.items()]
    catalog = Catalog(tools, layout=Layout("top-k", 1))

    def names(*messages):
        query, in_use = select_by(catalog, messages)
        return [name for name in present(catalog, query, in_use=in_use).names if name in SHOP]

    return names


@pytest.mark.parametrize("reply", ["sí, hazlo", "dale", "claro que sí, adelante, muchas gracias"])
def test_a_confirmation_selects_what_it_confirms(shown, reply):
    assert shown(*OFFER, Said("user", reply)) == ["cancelar_pedido"]


def test_the_subject_outlasts_two_short_replies(shown):
    sure = [Said("user", "sí"), Said("assistant", "¿Seguro?"), Said("user", "seguro")]
    assert shown(*OFFER, *sure) == ["cancelar_pedido"]


def test_a_new_subject_comes_first_and_a_short_one_is_still_shown(shown):
    assert shown(*OFFER, Said("user", "Mejor crea un cupón de descuento"))[0] == "crear_cupon"
    assert "ver_clima" in shown(*OFFER, Said("user", "¿y el clima?"))


def test_a_tool_stays_while_it_is_in_use_and_then_goes(shown):
    used = [Said("user", "Mis facturas"), Said("assistant", "", ("enviar_correo",))]
    later = Said("user", "Crea un cupón de descuento")
    assert shown(*used) == ["listar_facturas", "enviar_correo"]
    assert "enviar_correo" in shown(*used, later)
    assert shown(*used, later, later, later) == ["crear_cupon"]


def test_an_agent_ranks_a_request_once_for_its_tools_and_its_precedents(monkeypatch):
    monkeypatch.setenv("TOOLHONE_EMBEDDER", "none")
    ranked = []

    def count(kind, name):
        own = getattr(kind, name)
        monkeypatch.setattr(kind, name, lambda *given: ranked.append(name) or own(*given))

    count(SearchIndex, "_scored")
    count(Spellings, "cosines")
    tools = [SchemaTool(ToolSpec(*pair)) for pair in SHOP.items()]
    examples = {"ver_clima": ["¿Qué clima hace en Quito?"]}
    catalog = Catalog(tools, layout=Layout("top-k", 1, precedents=1), examples=examples)

    run = Agent(ScriptedModel(["Sol."]), catalog).run("Dame el clima de Lima")

    assert run.conversation.tools[0].name == "ver_clima"
    assert ranked == ["_scored", "cosines"]
