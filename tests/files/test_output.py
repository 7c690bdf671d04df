import os

import pytest

from toolhone import InputError
from toolhone.files.output import OutputFile


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_input_is_refused_under_any_name(tmp_path, link):
    (tmp_path / "cases").write_text("mine")
    link(tmp_path / "cases", tmp_path / "page")
    with pytest.raises(InputError, match="page: is also used by this command"):
        OutputFile(tmp_path / "page", [None, len, "tools.py:name", tmp_path / "cases"])


def test_two_outputs_cannot_share_a_file_that_is_not_there_yet(tmp_path):
    with pytest.raises(InputError, match="also used"):
        OutputFile(tmp_path / "a", [f"{tmp_path}/./a"])


def test_an_edit_made_meanwhile_stays_and_the_result_goes_beside_it(tmp_path):
    output = OutputFile(tmp_path / "plan.yaml")
    output.write("first")
    output.write("second")
    (tmp_path / "plan.yaml").write_text("edited")
    for name in ("plan.new.yaml", "plan.new1.yaml"):
        with pytest.raises(InputError, match=f"was changed while .* is in .*{name}"):
            output.write(name)
        assert (tmp_path / name).read_text() == name
    assert (tmp_path / "plan.yaml").read_text() == "edited"


def test_what_a_killed_command_left_is_cleared(tmp_path):
    (tmp_path / ".page.html.0123abcd.tmp").touch()
    OutputFile(tmp_path / "page.html").write("new")
    assert os.listdir(tmp_path) == ["page.html"]
