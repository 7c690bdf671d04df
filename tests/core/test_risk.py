import pytest

from toolhone import Hints, ToolSpec
from toolhone.core import risk_of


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
