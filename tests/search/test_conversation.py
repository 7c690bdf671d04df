import pytest

from toolhone import Agent, Catalog, ToolSpec
from toolhone.core.catalog import Layout
from toolhone.layouts.conversation import Said, requests_as_shown, select_by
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
def catalog(monkeypatch):
    monkeypatch.setenv("TOOLHONE_EMBEDDER", "none")
    return Catalog(
        [SchemaTool(ToolSpec(*pair)) for pair in SHOP.items()], layout=Layout("top-k", 1)
    )


def listed(catalog, *messages):
    query, in_use = select_by(catalog, messages)
    return [name for name in present(catalog, query, in_use=in_use).names if name in SHOP]


def test_the_list_is_the_first_requests_for_the_whole_conversation(catalog):
    later = [Said("user", "sí"), Said("assistant", "Hecho."), Said("user", "Crea un cupón nuevo")]
    assert listed(catalog, *OFFER) == listed(catalog, *OFFER, *later) == ["cancelar_pedido"]


def test_a_later_request_brings_the_tools_that_the_list_lacks_once(catalog):
    coupon = Said("user", "Mejor crea un cupón de descuento")

    shown = requests_as_shown(catalog, [*OFFER, coupon, Said("assistant", "Hecho."), coupon])

    assert shown == {
        2: "Más herramientas, para usar con call_tool:\n"
        '{"name":"crear_cupon","description":"Crea un cupón de descuento.",'
        '"parameters":{"type":"object","properties":{}}}\n\n'
        "Petición: Mejor crea un cupón de descuento"
    }


@pytest.mark.parametrize("reply", ["sí, hazlo", "dale", "claro que sí, adelante, muchas gracias"])
def test_a_confirmation_brings_the_tool_that_it_confirms(catalog, reply):
    offer = [Said("user", "Mis facturas"), Said("assistant", "¿Cancelo el pedido que no salió?")]
    assert "cancelar_pedido" in requests_as_shown(catalog, [*offer, Said("user", reply)])[2]


def test_a_short_new_subject_brings_its_tool(catalog):
    assert "ver_clima" in requests_as_shown(catalog, [*OFFER, Said("user", "¿y el clima?")])[2]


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
