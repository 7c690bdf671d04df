"""What curation writes, word for word. After a change that is meant, run with
`--snapshot-update` and read the difference."""

import json
import shutil
from pathlib import Path

import pytest


def spec(name, description, *, optional=(), hint="readOnlyHint", **parameters):
    properties = {
        key: {"type": "string", "title": key.title(), "description": text}
        for key, text in parameters.items()
    }
    required = [key for key in parameters if key not in optional]
    schema = {"type": "object", "properties": properties, "required": required}
    return {
        "name": name,
        "description": description,
        "inputSchema": {"$schema": "http://json-schema.org/draft-07/schema#", **schema},
        "annotations": {"readOnlyHint": False, "destructiveHint": False}
        | ({hint: True} if hint else {}),
    }


TICKET = {"ticket_id": "The ticket's id, such as T-104."}
HELP_DESK = [
    spec("find_tickets_by_title", "Find tickets by title.", title="Words of the title."),
    spec("find_tickets_by_author", "Find tickets by author.", author="Who opened it."),
    spec("find_tickets_by_label", "Find tickets by label. At most 50 are returned.", label="A tag"),
    spec("get_ticket_status", "Get the status of a ticket.", **TICKET),
    spec("get_ticket_owner", "Get the owner of a ticket.", **TICKET),
    spec("get_ticket_priority", "Get the priority of a ticket.", **TICKET),
    spec("close_ticket", "Close a ticket.", hint=None, **TICKET),
    spec("reopen_ticket", "Reopen a ticket.", hint=None, **TICKET),
    spec("delete_ticket", "Delete a ticket. Cannot be undone.", hint="destructiveHint", **TICKET),
    spec("read_article", "Read a help article. Deprecated: use read_article_text.", path="A path."),
    spec(
        "read_article_text",
        "Read a help article as text. Read a help article as text.",
        path="A path.",
        section="Only this section.",
        optional=["section"],
    ),
    spec("search_public_docs", "Search the public support docs by keyword.", query="Keywords."),
    spec("search_internal_docs", "Search the internal support docs by keyword.", query="Keywords."),
]

PEDIDO = {"id_pedido": "El número del pedido."}
TIENDA = [
    spec("buscar_productos_por_nombre", "Busca productos por nombre.", nombre="Parte del nombre."),
    spec("buscar_productos_por_marca", "Busca productos por marca.", marca="La marca."),
    spec("buscar_productos_por_color", "Busca productos por color.", color="El color."),
    spec("obtener_estado_pedido", "Devuelve el estado de un pedido.", **PEDIDO),
    spec("obtener_total_pedido", "Devuelve el total de un pedido, en euros.", **PEDIDO),
    spec("obtener_fecha_pedido", "Devuelve la fecha de un pedido.", **PEDIDO),
    spec("confirmar_pedido", "Confirma un pedido.", hint=None, **PEDIDO),
    spec("enviar_pedido", "Envía un pedido. Solo si está pagado.", hint=None, **PEDIDO),
    spec("borrar_pedido", "Borra un pedido. No se deshace.", hint="destructiveHint", **PEDIDO),
    spec("leer_factura", "Lee una factura. Obsoleta: usa leer_factura_texto.", numero="Su número."),
    spec(
        "leer_factura_texto",
        "Lee una factura como texto.",
        numero="Su número.",
        idioma="El idioma del texto.",
        optional=["idioma"],
    ),
    spec("buscar_ayuda_publica", "Busca en la ayuda pública de la tienda.", consulta="La duda."),
    spec("buscar_ayuda_interna", "Busca en la ayuda interna de la tienda.", consulta="La duda."),
]


@pytest.fixture(autouse=True)
def sources(repo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(repo / "examples" / "magallanes", "magallanes")
    Path("help_desk.json").write_text(json.dumps(HELP_DESK))
    Path("tienda.json").write_text(json.dumps(TIENDA))


@pytest.mark.parametrize(
    "words",
    [
        pytest.param("magallanes/tools.py --max-tools 12", id="magallanes-merged"),
        pytest.param("help_desk.json", id="help_desk"),
        pytest.param("help_desk.json --max-tools 7", id="help_desk-merged"),
        pytest.param("tienda.json", id="tienda"),
        pytest.param("tienda.json --max-tools 7", id="tienda-merged"),
    ],
)
def test_curation_writes(cli, snapshot, words):
    curated = cli("curate", *words.split())
    assert curated.code == 0, curated.err
    assert Path("toolhone.yaml").read_text(encoding="utf-8") == snapshot(name="plan")
    tools = cli("export", "toolhone.yaml", "--format", "mcp").json
    # As text, since a model also reads the order of the keys.
    assert json.dumps(tools, indent=1, ensure_ascii=False) == snapshot(name="tools")


@pytest.mark.parametrize("source", ["help_desk", "tienda"])
def test_the_snapshots_cover_absorbs(cli, source):
    cli("curate", f"{source}.json")
    plan = Path("toolhone.yaml").read_text(encoding="utf-8")
    assert "- absorb:" in plan
