import pytest

from toolhone import Executor, ToolCall, load
from toolhone.core import rent
from toolhone.evals import read_cases

ARGUMENTS = {
    "doc_id": "D5", "numero": 2, "consulta": "muerte de Magallanes", "titulo": "playa",
    "autor": "taller austral", "anio": 2021, "tema": "batallas", "lugar": "cebu",
    "personaje": "Lapulapu", "tipo": "crónica", "editorial": "Libros del Sur",
    "frase": "cayó en la orilla", "texto": "Hola", "contenido": "Hola", "url": "https://example.org",
}  # fmt: skip


@pytest.fixture
def library(repo):
    return load(repo / "examples/magallanes/tools.py")


def test_all_forty_tools_work(library):
    calls = [
        ToolCall(spec.name, spec.name, {name: ARGUMENTS[name] for name in spec.parameters})
        for spec in library.specs
    ]
    results = {result.call_id: result for result in Executor(library).run(calls)}
    assert len(results) == 40
    assert all(result.value and not result.is_error for result in results.values())
    assert all("D5" in results[name].text for name in results if name.startswith("buscar"))
    assert results["leer_capitulo"].value["titulo"] == "La batalla"


def test_the_cases_cover_every_tool(library, repo):
    cases = read_cases(repo / "examples/magallanes/cases.jsonl", library)
    assert {name for case in cases for name in case.expected} == set(library.names)


def test_the_designed_plan_still_fits_the_tools(library, repo):
    designed = load(repo / "examples/magallanes/designed.yaml")
    assert (len(designed), designed.routes.keys()) == (10, set(library.names))
    assert (rent(library.specs), rent(designed.specs)) == (1867, 954)
