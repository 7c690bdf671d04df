import json

import pytest

from toolhone import Catalog, Executor, Hints, ToolCall, ToolSpec, load
from toolhone.core import rent
from toolhone.core.risk import risk_of
from toolhone.core.spec import declaration
from toolhone.curate import curate
from toolhone.curate.constraints import dropped_sentences, lost_constraints
from toolhone.curate.tidying import tidied
from toolhone.plan import Plan, apply_plan
from toolhone.plan.edits import Absorb, Describe, Merge
from toolhone.schema.validate import SchemaTool
from toolhone.text.sentences import mentions

READ, TEXT = Hints(read_only=True), {"type": "string"}


def spec(description, **parameters):
    return ToolSpec("send_parcel", description, {"type": "object", "properties": parameters})


def catalog(description, **parameters):
    return Catalog([SchemaTool(spec(description, **parameters))])


def test_an_args_section_moves_to_the_parameters():
    text = "Send a parcel.\n\nArgs:\n    weight: In grams, at most 2000.\n"
    edit = tidied(spec(text, weight={"type": "integer"}))
    assert edit.description == "Send a parcel."
    assert edit.parameters == {"weight": "In grams, at most 2000."}


def test_a_tidy_description_is_left_alone():
    weight = {"type": "integer", "description": "In grams."}
    assert tidied(spec("Send a parcel. It must not hold liquids.", weight=weight)) is None


WIPES = "Useful for starting over, since it wipes all uncommitted work for good."


def test_no_sentence_is_tidied_away():
    text = f"Clean the workspace. {WIPES}\n\n    Returns:\n        A success message."
    [shown] = curate(catalog(text)).catalog.specs
    assert WIPES in shown.description and "A success message." in shown.description


@pytest.mark.parametrize(
    ("rule", "kept", "lost"),
    [
        ("It must not hold liquids.", "No liquids.", "It must hold liquids."),
        ("No se puede deshacer.", "Es irreversible.", "No es lento."),
        ("No incluye los gastos de envío.", "Sin gastos de envío.", "Con gastos de envío."),
        ("Solo si está pagado.", "Requiere que esté pagado.", "Si quieres."),
        (WIPES, "Wipes work permanently.", "Starts over."),
        ("Overwrites the label.", "Replaces the label.", "Sets the label."),
        ("Requires a manager's approval.", "Needs approval.", "Requires a box."),
        ("Up to 1,000 a day.", "Max 1000/day.", "Up to 100 a day."),
        ("Warning: the customer is charged at once.", "The customer is charged.", "Warning!"),
        ("The day, as YYYY-MM-DD.", "yyyy-mm-dd", "The day."),
        ("In ISO 8601, e.g. 2024-05-01.", "ISO8601", "A date."),
        ("El importe, en céntimos.", "Céntimos.", "El importe."),
        ("Separados por comas.", "Lista con comas.", "Una lista."),
        ("Formato: PED-00000.", "PED-00000", "Su número."),
        ("Use 'air' or 'sea'.", "air or sea", "air"),
        ("Prioridad: baja, media o alta.", "baja|media|alta", "baja o alta"),
        ("Mutually exclusive with 'how_file'.", "This or how_file, not both.", "See how_file."),
        ("Time in ms.", "Milliseconds.", "A time."),
        ("Höchstens 30 Stück.", "Max. 30", "Wenige."),
    ],
)
def test_a_warning_limit_format_or_value_may_be_reworded_and_not_lost(rule, kept, lost):
    def noted(text):
        return catalog("Send a parcel.", how={"type": "string", "description": text})

    assert not lost_constraints(noted(rule), noted(kept))
    for text in (lost, ""):
        assert list(lost_constraints(noted(rule), noted(text))) == ["send_parcel"]


@pytest.mark.parametrize(
    ("text", "reported"),
    [
        ("Useful for fragile birthday gifts.", True),
        ("If not given, the courier guesses it from the weight.", True),
        ("A size (e.g. 'small', 20).", False),
        ('Such a box: {"code": "BOX-12"}', False),
    ],
)
def test_other_sentences_may_be_dropped_and_those_that_say_much_are_reported(text, reported):
    before = catalog("Send a parcel.", how={"type": "string", "description": text})
    after = catalog("Send a parcel.", how={"type": "string"})
    assert not lost_constraints(before, after)
    assert dropped_sentences(before, after) == (
        {"send_parcel": [f"how: {text}"]} if reported else {}
    )


@pytest.mark.parametrize(
    ("rule", "kept", "lost"),
    [
        ("Transportistas: SEUR, MRW o Correos.", "Por SEUR, MRW o Correos.", "Por SEUR."),
        ("Carriers: DHL, UPS or FedEx.", "DHL|UPS|FedEx", "Any carrier."),
        ("Sin guiones ni espacios.", "Sin guiones.", "Con guiones."),
        ("El cliente no podrá hacer pedidos.", "Queda sin pedidos.", "Lo marca."),
        ("Ojo: incluye las reservadas.", "Incluye reservadas.", "Ojo."),
        ("Pide confirmación por escrito antes.", "Antes, confirmación por escrito.", "Hazlo."),
        ("Ask the user first.", "First ask the user.", "Go ahead."),
        ("Elimina un producto.", "Borra un producto.", "Oculta un producto."),
        ("Revoca todos sus accesos.", "Quita todos los accesos.", "Quita la ficha."),
        ("Also deletes its comments.", "Its comments are deleted too.", "Deletes it."),
    ],
)
def test_a_description_s_values_cautions_and_deletions_are_not_lost(rule, kept, lost):
    assert not lost_constraints(catalog(rule), catalog(kept))
    assert lost_constraints(catalog(rule), catalog(lost))


def test_the_fields_of_a_result_are_no_allowed_values():
    assert not lost_constraints(catalog("Send it. Returns: id, label, cost."), catalog("Send it."))


def test_tidying_keeps_a_guessed_risk():
    text = "Get server facts.\n\nArgs:\n    part: Which part of the info.\n"
    original = Catalog([SchemaTool(ToolSpec("info", text, {"properties": {"part": TEXT}}))])
    assert risk_of(curate(original).catalog.specs[0]).risk is risk_of(original.specs[0]).risk


def test_a_dropped_bound_is_found():
    before = catalog("Send a parcel.", weight={"type": "integer", "maximum": 2000})
    assert lost_constraints(before, catalog("Send a parcel.", weight={"type": "integer"}))


def test_real_catalogs_are_merged_with_their_constraints_and_risk_classes(shared_data):
    for path in sorted(shared_data.glob("catalogs/*.json")):
        original = load(path)
        curation = curate(original, max_tools=max(1, len(original) // 2))
        result = curation.to_json()
        assert result["routes"].keys() == set(original.names), path.name
        assert rent(curate(original).catalog.specs) <= result["before"]["tokens"], path.name
        for merge in curation.plan.edits_of(Merge):
            shown = curation.catalog[merge.merge].spec
            assert merge.tokens <= 0, merge.merge
            kept = {merge.merge, *merge.members}
            gone = [name for name in merge.operations if "_" in name and name not in kept]
            assert not any(mentions(declaration(shown), name) for name in gone), merge.merge
        assert len({merge.selector for merge in curation.plan.edits_of(Merge)}) <= 1
        assert not lost_constraints(original, curation.catalog), path.name
        risks = {tool["name"]: tool["risk"] for tool in result["tools"]}
        for operation in result["operations"]:
            tool = result["routes"][operation["name"]]["tool"]
            # Tidying may take away the words that a read was guessed from, but lowers no guess.
            unsure = tool == operation["name"] and operation["risk_inferred"]
            kept = {operation["risk"], "write" if unsure and operation["risk"] == "read" else ""}
            assert risks[tool] in kept


@pytest.mark.parametrize("text", ["Returns a parcel's label.", "Lists what is there."])
def test_gentler_words_do_not_lower_a_guessed_risk(text):
    original = Catalog([SchemaTool(ToolSpec("parcel_info", "Deletes a parcel's label.", {}))])
    curated = apply_plan(Plan(edits=[Describe(describe="parcel_info", description=text)]), original)
    assert risk_of(curated.specs[0]).risk == "destructive"


def test_the_manual_s_search_with_a_default_and_a_top_k_can_be_had(repo, tmp_path):
    manual = (repo / "docs" / "curate.md").read_text(encoding="utf-8")
    edits = manual.split("```yaml\n")[1].split("```")[0]
    source = json.dumps(str(repo / "examples" / "magallanes" / "tools.py"))
    (tmp_path / "plan.yaml").write_text(f"sources: [{{path: {source}}}]\n{edits}")
    tools = load(tmp_path / "plan.yaml")
    defaults = {name: each.get("default") for name, each in tools["buscar"].spec.parameters.items()}
    assert defaults == {"campo": "todos", "consulta": None, "top_k": 5}
    call = ToolCall("1", "buscar", {"consulta": "Magallanes", "top_k": 1})
    assert Executor(tools).run([call])[0].text.count('"id"') == 1


def test_names_with_one_stem_are_not_absorbed():
    specs = (
        ToolSpec(f"list_{who}", f"List a user's {who}.", {}) for who in ("followers", "following")
    )
    assert not curate(Catalog(map(SchemaTool, specs))).plan.edits_of(Absorb)


def test_a_whole_is_not_absorbed_into_its_part():
    said = {
        "obtener_producto": "Devuelve un producto.",
        "obtener_precio_producto": "Devuelve el precio de un producto.",
    }
    specs = (ToolSpec(name, text, {"properties": {"sku": TEXT}}) for name, text in said.items())
    assert not curate(Catalog(map(SchemaTool, specs))).plan.edits_of(Absorb)


def merges(hints=READ, **tools):
    """Each tool is its description and its required parameters."""
    specs = (
        ToolSpec(name, text, {"properties": dict.fromkeys(own, TEXT), "required": own}, hints=hints)
        for name, (text, *own) in tools.items()
    )
    return curate(Catalog(map(SchemaTool, specs)), max_tools=1).catalog


def test_a_look_up_says_what_it_finds():
    [spec] = merges(
        buscar_producto_por_nombre=["Busca productos por nombre.", "nombre"],
        buscar_producto_por_ean=["Busca un producto por EAN.", "ean"],
        buscar_producto_por_marca=["Busca los productos por marca.", "marca"],
    ).specs
    assert spec.description == "Busca producto por nombre, ean o marca."


def test_a_parameter_that_names_an_id_keeps_its_name():
    [spec] = merges(
        buscar_reservas=["Busca reservas.", "q"],
        buscar_reservas_por_socio=["Busca reservas de un socio.", "socio_id"],
        buscar_reservas_por_sala=["Busca reservas de una sala.", "sala"],
    ).specs
    assert "socio(socio_id): " in spec.parameters["accion"]["description"]
    assert "sala(consulta): " in spec.parameters["accion"]["description"]
    assert spec.required == ["accion"] and "default" not in spec.parameters["accion"]


def test_a_renamed_parameter_keeps_what_its_name_said():
    tools = merges(by_member=["", "member_id"], by_room=["", "room"], free=["", "q"])
    renamed = {"by_member": {"member_id": "q"}, "by_room": {"room": "q"}}
    members = {"member": "by_member", "room": "by_room", "free": "free"}
    edit = Merge(merge="find", description="Find.", members=members, renamed=renamed)
    [spec] = apply_plan(Plan(edits=[edit]), tools).specs
    assert spec.parameters["action"]["description"] == "member(q: member_id)"


@pytest.mark.parametrize(
    "tools",
    [
        {"close_ticket": ["Close a ticket.", "id"], "reopen_ticket": ["Reopen a ticket.", "id"]},
        {"delete_ticket_tag": ["Delete it.", "id"], "delete_ticket_note": ["Delete it.", "id"]},
        {"get_weather": ["Get the forecast.", "name"], "get_user": ["Get a user.", "name"]},
        {
            "buscar_por_cliente": ["Busca pedidos por cliente.", "cliente"],
            "buscar_por_marca": ["Busca productos por marca.", "marca"],
        },
    ],
)
def test_rules_make_no_merge_that_they_cannot_name_plainly(tools):
    assert merges(Hints(), **tools).names == list(tools)
