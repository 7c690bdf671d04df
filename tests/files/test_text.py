import pytest

from toolhone import InputError
from toolhone.files.text import read_lines, read_text, write_atomic

TEXT = "año: “CAFÉ”\nprecio: 5 €\n"


@pytest.mark.parametrize(
    "raw",
    [
        *(TEXT.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252")),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
    ],
)
def test_every_encoding_gives_the_same_text(tmp_path, raw):
    (tmp_path / "a").write_bytes(raw)
    assert read_text(tmp_path / "a") == TEXT


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    ["", "ñ", "sí", "¿Qué?\n", "«Él»…", "Nº 5 – ½", "{}\n\x1a", "x\n" * 150_000 + "año"],
    ids=len,
)
def test_short_files_and_late_accents_are_read_right(tmp_path, text, encoding):
    (tmp_path / "a").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "a") == text


@pytest.mark.parametrize(
    "encodings", [("utf-8-sig", "cp1252"), ("cp1252", "utf-8-sig"), ("utf-16", "utf-16")]
)
def test_lines_that_two_programs_appended_are_read_right(tmp_path, encodings):
    (tmp_path / "a").write_bytes(b"".join("¿Qué año…\r\n\r\n".encode(each) for each in encodings))
    assert list(read_lines(tmp_path / "a")) == [(1, "¿Qué año…"), (3, "¿Qué año…")]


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


@pytest.mark.parametrize(
    "encodings", [("utf-8", "cp1252"), ("utf-8-sig", "cp1252"), ("cp1252", "utf-8")]
)
def test_a_file_that_two_editors_wrote_is_read_whole(tmp_path, encodings):
    lines = ["¿Qué año?\n", "La canción del Niño\n"]
    (tmp_path / "mixed.txt").write_bytes(b"".join(map(str.encode, lines, encodings)))
    assert read_text(tmp_path / "mixed.txt") == "".join(lines)


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Покажи счета этого клиента"),
        ("shift_jis", "この顧客の請求書を見せて"),
        ("cp1250", "Pokaż wszystkie należności złożone przez klienta"),
        ("cp1252", "Muñoz"),
    ],
)
def test_other_code_pages_are_read_right(tmp_path, encoding, text):
    (tmp_path / "a").write_bytes((record := f'{{"n": 1, "name": "{text}"}}').encode(encoding))
    assert read_text(tmp_path / "a") == record
    assert list(read_lines(tmp_path / "a")) == [(1, record)]
