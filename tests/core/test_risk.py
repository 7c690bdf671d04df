import pytest

from toolhone import Hints, ToolSpec
from toolhone.core.risk import risk_at_worst, risk_of


@pytest.mark.parametrize(
    ("name", "risk"),
    [
        ("get_commit", "read"),
        ("buscar_por_autor", "read"),
        ("get_or_create_user", "write"),
        ("frobnicate", "write"),
        ("find_and_delete", "destructive"),
        ("borrarNota", "destructive"),
    ],
)
def test_without_hints_the_class_is_inferred(name, risk):
    assert risk_of(ToolSpec(name)) == (risk, True)


def test_hints_win_over_the_name():
    assert risk_of(ToolSpec("delete_preview", hints=Hints(read_only=True))) == ("read", False)
    assert risk_of(ToolSpec("get_next", hints=Hints(read_only=False))).risk == "write"


def test_combined_hints_never_claim_more_than_every_part():
    read, write = Hints(read_only=True), Hints(read_only=False, destructive=False, idempotent=True)
    assert Hints.most_cautious([read, write]) == write
    assert Hints.most_cautious([read, Hints()]) == Hints()
    assert Hints.most_cautious([write, Hints(destructive=True)]).destructive is True


@pytest.mark.parametrize(
    ("name", "description"),
    [
        ("reembolsar", "Devuelve el dinero al cliente."),
        ("devolver_pedido", "Devuelve un pedido."),
        ("dinero", "Devuelve el dinero al cliente."),
        ("check_out_book", "Check out a book."),
        ("check_in", ""),
        ("xreadgroup", "Read entries from a stream as a member of a group."),
        ("refund", "Returns the money."),
        ("get_next_job", "Gets a job and marks it as taken."),
        ("leer_mensaje", "Lee el mensaje y lo borra."),
        ("read_message", "Read a message. Deletes it afterwards."),
        ("fetch_and_ack", ""),
        ("share_list", ""),
        ("refresh_view", "Refreshes a materialized view."),
        ("compartir_lista", "Comparte una lista."),
        ("tabs", "List, create or close tabs."),
        ("get_refund", "Issues a refund for an order."),
        ("obtener_reembolso", "Tramita el reembolso de un pedido."),
        ("view_count_increment", ""),
    ],
)
def test_words_that_only_sound_like_reading_make_no_read(name, description):
    assert risk_of(ToolSpec(name, description)).risk != "read"


@pytest.mark.parametrize(
    ("name", "description"),
    [
        ("obtener_total_pedido", "Devuelve el total del pedido."),
        ("ticket_list", "List the open tickets."),
        ("git_status", "Shows the working tree status."),
        ("weather", "Returns the weather in a city."),
        ("list_issues", "List issues. Set limit to 0 for all."),
    ],
)
def test_strong_evidence_makes_a_read(name, description):
    assert risk_of(ToolSpec(name, description)) == ("read", True)


@pytest.mark.parametrize(
    ("name", "description", "parameter", "risk"),
    [
        ("query_database", "Query the database with any SQL.", "text", "destructive"),
        ("get_output", "Gets the output.", "command", "destructive"),
        ("run_job", "", "id", "destructive"),
        ("frobnicate", "", "id", "destructive"),
        ("olvidar_cliente", "No se puede deshacer.", "id", "destructive"),
        ("close_account", "Close an account. This cannot be undone.", "id", "destructive"),
        ("archive_chat", "Archives a chat and deletes its files.", "id", "destructive"),
        ("update_config", "Update a setting.", "id", "destructive"),
        ("ficha", "Modifica la ficha.", "id", "destructive"),
        ("create_note", "Create a note.", "text", "write"),
        ("obtener_total_del_pedido", "Devuelve el total del pedido.", "id", "read"),
    ],
)
def test_what_is_unknown_may_destroy(name, description, parameter, risk):
    spec = ToolSpec(name, description, {"properties": {parameter: {}}})
    assert risk_at_worst(spec) == (risk, True)
