import pytest

from toolhone.functions.signature import read_docstring

OPENING = "Book a slot.\n\nIt cannot be undone.\n\n"
SECTIONS = {
    "google": "Args:\n    when (str): Start of the slot,\n        format: HH:MM\n"
    "    room: Which room.\n\nReturns:\n    The booking.",
    "spanish": "Parámetros:\n    when: Start of the slot,\n        format: HH:MM\n"
    "    room: Which room.",
    "numpy": "Parameters\n----------\nwhen : str\n    Start of the slot,\n    format: HH:MM\n"
    "room : str\n    Which room.\n\nReturns\n-------\ndict\n    The booking.",
    "sphinx": ":param str when: Start of the slot,\n    format: HH:MM\n"
    ":param room: Which room.\n:type room: str\n:returns: The booking.",
}


@pytest.mark.parametrize("style", SECTIONS)
def test_each_style_gives_the_same_docs(style):
    assert read_docstring(OPENING + SECTIONS[style]) == (
        "Book a slot.\n\nIt cannot be undone.",
        {"when": "Start of the slot, format: HH:MM", "room": "Which room."},
    )


def test_a_warning_after_the_arguments_stays_in_the_description():
    docs = read_docstring("Purge.\n\nArgs:\n    path: Where.\n\nWarning:\n    Deletes for good.")
    assert docs == ("Purge.\n\nWarning:\n    Deletes for good.", {"path": "Where."})


def test_a_section_that_cannot_be_parsed_is_not_lost():
    assert "just words" in read_docstring("Do it.\n\nArgs:\n    just words").description


def test_a_note_that_was_wrapped_to_the_margin_stays_whole():
    text = "Get it.\n\nArgs:\n    id: Its id, which\nmust be upper\ncase.\n    n: How many."
    assert read_docstring(text) == (
        "Get it.",
        {"id": "Its id, which must be upper case.", "n": "How many."},
    )
