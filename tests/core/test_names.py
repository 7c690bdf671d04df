from hypothesis import given
from hypothesis import strategies as st

from toolhone.core.names import is_portable, split_words, unique_names


def test_words_of_any_naming_style():
    assert split_words("API-getHTTPStatus.by_userIDs") == "api get http status by user ids".split()
    assert split_words("buscar_por_año") == ["buscar", "por", "ano"]


def test_names_change_only_where_they_clash_or_are_illegal():
    tools = [("hub", "create_issue"), ("lab", "create_issue"), ("hub", "fork"), ("m", "math.sum")]
    assert unique_names(tools) == ["hub_create_issue", "lab_create_issue", "fork", "math_sum"]


def test_names_that_clash_after_prefixing_or_cleaning_stay_distinct_in_any_order():
    tools = [
        ("crm", "list_open"), ("x", "list_open"), ("crm_list", "open"), ("y", "open"),
        ("db", "get.row"), ("db", "get_row"), ("db", "n" * 79 + "a"), ("db", "n" * 79 + "b"),
    ]  # fmt: skip
    names = unique_names(tools)
    assert len(set(names)) == len(tools)
    assert names[5] == "get_row"
    assert unique_names(tools[::-1]) == names[::-1]


@given(st.lists(st.tuples(st.text("ab.é", max_size=2), st.text("ab_.1出", max_size=70))))
def test_any_names_become_portable_and_distinct(tools):
    names = unique_names(tools)
    assert len(set(names)) == len(tools)
    assert all(map(is_portable, names))
