import pytest

from toolhone import InputError
from toolhone.files import read_text, write_atomic

TEXT = "año: “CAFÉ”\nprecio: 5 €\n"


@pytest.mark.parametrize(
    "raw",
    [
        *(TEXT.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252")),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        "año: “CAFÉ”\n".encode("utf-8-sig") + "precio: 5 €\n".encode("cp1252"),
    ],
)
def test_every_encoding_gives_the_same_text(tmp_path, raw):
    (tmp_path / "a").write_bytes(raw)
    assert read_text(tmp_path / "a") == TEXT


@pytest.mark.parametrize("raw", [b"ok\nPK\x03\x04\x00", b"ok\n\x81\x8d"])
def test_a_binary_file_is_refused(tmp_path, raw):
    (tmp_path / "a").write_bytes(raw)
    with pytest.raises(InputError, match="a:2: is not text"):
        read_text(tmp_path / "a")


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def interrupt(descriptor):
        raise KeyboardInterrupt

    write_atomic(tmp_path / "a", "old")
    monkeypatch.setattr("os.fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_atomic(tmp_path / "a", "new")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a", "old")]
