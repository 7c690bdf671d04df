import pytest

from toolhone import Catalog, ToolSpec
from toolhone.schema.validate import SchemaTool
from toolhone.usage.masking import LogMasker, masked


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        ("write to ana.ruiz@example.com today", "write to <email> today"),
        ("card 4111 1111 1111 1111, please", "card <card>, please"),
        ("tarjeta 4111-1111-1111-1111", "tarjeta <card>"),
        ("a la cuenta ES91 2100 0418 4502 0005 1332 ya", "a la cuenta <account> ya"),
        ("to GB29NWBK60161331926819", "to <account>"),
        ("llámame al +34 612 34 56 78.", "llámame al <phone>."),
        ("call (415) 555-0132 now", "call <phone> now"),
        ("mi DNI es 12345678Z", "mi DNI es <id>"),
        ("envíalo a Calle Mayor 12, 3º B, 28013 Madrid hoy", "envíalo a <address> hoy"),
        ("vivo en la avda. de la Constitución, 5", "vivo en la <address>"),
        ("a Avda. Irarrázaval 3450 depto 52, torre B ya", "a <address> ya"),
        ("en calle Sol 4, portal 2, 3º izq y gracias", "en <address> y gracias"),
        ("la visa caduca 09/28", "la visa caduca <date>"),
        ("nací el 3 de mayo de 1980", "nací el <date>"),
        ("my date of birth is 1980-05-03", "my date of birth is <date>"),
        ("ship it to 221B Baker Street tomorrow", "ship it to <address> tomorrow"),
        ("unlock it, my password is Tr0ub4dor", "unlock it, my password is <secret>"),
        ("mi contraseña es «dos palabras» y falla", "mi contraseña es <secret> y falla"),
        ("mi contrasen\u0303a es girasol", "mi contraseña es <secret>"),
        ("use ghp_16C7e42F292c6912E7710c83 here", "use <secret> here"),
        ("me llamo Ana de la Torre y quiero pagar", "me llamo <name> y quiero pagar"),
        ("see https://example.com/u/ana?x=1.", "see <url>."),
    ],
)
def test_a_personal_value_becomes_its_kind(said, kept):
    assert masked(said) == kept
    assert masked(kept) == kept


@pytest.mark.parametrize(
    "said",
    [
        "¿quién escribió el documento D3 el 2026-03-01?",
        "reset my password",
        "the 10 best films of 1999 on the way home",
        "¿hay plaza para mañana?",
    ],
)
def test_other_words_stay(said):
    assert masked(said) == said


def test_an_argument_becomes_its_parameter_unless_the_schema_lists_it():
    status = {"type": "string", "enum": ["open", "closed"]}
    schema = {"type": "object", "properties": {"status": status, "customer": {}, "lines": {}}}
    catalog = Catalog([SchemaTool(ToolSpec("find", "Find.", schema))])
    given = {"status": "open", "customer": "Ana Ruiz", "lines": [{"total": 1250.5, "to": "email"}]}

    said = masked("open orders of ana ruiz over 1.250,5 a@b.es", [("find", given)], catalog)

    assert said == "open orders of <customer> over <total> <email>"


def test_a_logs_proper_nouns_go_unless_the_tools_use_them():
    mask = LogMasker(Catalog([SchemaTool(ToolSpec("post", "Publica en Slack.", {}))]))

    said = mask("Hola, soy Íñigo de la O'Neill-Ruiz. Avisa por Slack a «Maripaz» del IVA de Ped-12")

    assert said == "Hola, soy <name>. Avisa por Slack a «<name>» del IVA de Ped-12"


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        ("soy marcos de la peña y quiero cita", "soy <name> y quiero cita"),
        ("me llamo uxue, soy paciente", "me llamo <name>, soy paciente"),
        ("contraseña girasol, la cita", "contraseña <secret>, la cita"),
        ("mi contra es sol", "mi contra es <secret>"),
        ("el código sms es 1234", "el código sms es <secret>"),
        ("cambiar la contraseña de la cita", "cambiar la contraseña de la cita"),
        ("la cita de íñigo muñoz", "la cita de <nombre>"),
    ],
)
def test_what_follows_a_cue_in_a_log_goes_unless_it_is_harmless(said, kept):
    mask = LogMasker(Catalog([SchemaTool(ToolSpec("marca", "Marca la cita de un paciente.", {}))]))
    assert mask(said, [("marca", {"nombre": "Inigo Munoz"})]) == kept
