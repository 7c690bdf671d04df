import pytest

from toolhone import ToolSpec, schema_collisions
from toolhone.families.family import family_of
from toolhone.families.kinship import Kinship, confusable_pairs


def spec(name, description, **types):
    properties = {key: {"type": kind} for key, kind in types.items()}
    schema = {"type": "object", "properties": properties, "required": list(types)}
    return ToolSpec(name, description, schema)


SEARCHES = [
    spec(f"buscar_receta_por_{axis}", f"Busca recetas por {axis}.", **{axis: "string"})
    for axis in ("ingrediente", "cocinero", "temporada")
]
GETTERS = [
    spec(f"getInvoice{field}", f"Get an invoice's {field.lower()}.", invoiceId="string")
    for field in ("Total", "Customer", "Status")
]
LONERS = [
    spec("get_weather", "Get tomorrow's forecast for a city.", city="string"),
    spec("get_checksum", "Hash some bytes with SHA-256.", data="string"),
]


@pytest.mark.parametrize("embedder", ["default", None])
def test_families_are_found_in_both_languages_and_a_shared_verb_is_not_one(embedder):
    families = Kinship([*SEARCHES, *LONERS, *GETTERS], embedder=embedder).families()
    assert {frozenset(family.members) for family in families} == {
        frozenset(each.name for each in group) for group in (SEARCHES, GETTERS)
    }


def test_reading_and_deleting_are_not_one_family():
    deleting = spec("deleteInvoice", "Delete an invoice.", invoiceId="string")
    [family] = Kinship([*GETTERS, deleting]).families()
    assert "deleteInvoice" not in family.members


def test_tools_that_say_the_same_are_confusable():
    twin = spec("fetch_weather", "Get the forecast for a city for tomorrow.", town="string")
    [(one, other, _)] = confusable_pairs([*LONERS, twin, SEARCHES[0]])
    assert {one, other} == {"get_weather", "fetch_weather"}


def test_only_equal_schemas_collide():
    assert schema_collisions([*SEARCHES, *GETTERS, *LONERS]) == [[each.name for each in GETTERS]]


@pytest.mark.parametrize(
    "tools",
    [
        [("buscar_pedidos_por_fecha", "Busca pedidos por fecha."),
         ("buscar_productos_por_fecha", "Busca productos por fecha.")],
        [("buscar_por_cliente", "Busca pedidos por cliente."),
         ("buscar_por_marca", "Busca productos por marca.")],
        [("search_orders", "Search the shop's orders."),
         ("search_products", "Search the shop's products.")],
        [("list_product_reviews", "List the reviews of a product."),
         ("list_product_comments", "List the comments of a product.")],
    ],
)  # fmt: skip
def test_a_family_is_about_one_kind_of_thing(tools):
    kinship = Kinship(spec(name, text, product_id="string") for name, text in tools)
    assert family_of(kinship.profiles) is None


def test_an_opening_that_many_descriptions_share_is_no_subject():
    lead = "This tool belongs to the office suite. Purpose: "
    texts = {
        "spell": "Check a text's spelling.",
        "total": "Sum a column.",
        "page": "Number the pages.",
    }
    kinship = Kinship(spec(name, lead + text, value="string") for name, text in texts.items())
    assert [f"{profile.summary}." for profile in kinship.profiles] == list(texts.values())
