"""A research agent's catalog as it looks after a year of "just one more tool".

`buscar`, `leer` and `escribir_seccion` do the job. The other 37 work too, but they overlap and say
little about themselves, on purpose: they are what `toolhone curate` is given to improve.
"""

import json
import unicodedata
from pathlib import Path

from toolhone import tool

LIBRARY = {
    document["id"]: document
    for document in json.loads(Path(__file__).with_name("biblioteca.json").read_text("utf-8"))
}
# The report being written, as Markdown blocks. It lasts as long as the process.
REPORT: list[str] = []


def _fold(value: object) -> str:
    letters = unicodedata.normalize("NFD", json.dumps(value, ensure_ascii=False).casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter)).strip('"')


def _card(document: dict) -> dict:
    return {key: document[key] for key in ("id", "titulo", "autor", "anio")}


def _matching(field: str, wanted: object) -> list[dict]:
    return [_card(doc) for doc in LIBRARY.values() if _fold(wanted) in _fold(doc[field])]


def _document(doc_id: str) -> dict:
    if doc_id.upper() not in LIBRARY:
        raise ValueError(f"No existe el documento {doc_id!r}. Hay: {', '.join(LIBRARY)}.")
    return LIBRARY[doc_id.upper()]


def _paragraphs(document: dict) -> list[str]:
    chapters = [chapter["texto"] for chapter in document["capitulos"]]
    return [document["introduccion"], *chapters, document["conclusion"]]


def _numbered(items: list, number: int):
    if not 1 <= number <= len(items):
        raise ValueError(f"El número debe estar entre 1 y {len(items)}.")
    return items[number - 1]


def _append(block: str) -> str:
    REPORT.append(block)
    return "\n\n".join(REPORT)


# The three real tools.


@tool(read_only=True)
def buscar(consulta: str) -> list[dict]:
    """Busca documentos de la biblioteca con una consulta libre y devuelve los más relevantes.

    Args:
        consulta: Qué se quiere encontrar.
    """
    words = [word for word in _fold(consulta).split() if len(word) > 3] or [_fold(consulta)]
    hits = {key: sum(word in _fold(doc) for word in words) for key, doc in LIBRARY.items()}
    return [_card(LIBRARY[key]) for key in sorted(hits, key=hits.get, reverse=True) if hits[key]]


@tool(read_only=True)
def leer(doc_id: str) -> str:
    """Lee el texto completo de un documento de la biblioteca.

    Args:
        doc_id: Identificador del documento, como D1.
    """
    document = _document(doc_id)
    return "\n\n".join([document["titulo"], *_paragraphs(document)])


@tool(read_only=False, destructive=False)
def escribir_seccion(titulo: str, contenido: str) -> str:
    """Escribe una sección completa del informe, con su título y su contenido.

    Args:
        titulo: Título de la sección.
        contenido: Texto de la sección, en Markdown.
    """
    return _append(f"## {titulo}\n\n{contenido}")


# Search by one axis.


@tool(read_only=True)
def buscar_por_titulo(titulo: str) -> list[dict]:
    """Busca documentos en la biblioteca por título."""
    return _matching("titulo", titulo)


@tool(read_only=True)
def buscar_por_autor(autor: str) -> list[dict]:
    """Busca documentos en la biblioteca según el autor."""
    return _matching("autor", autor)


@tool(read_only=True)
def buscar_por_anio(anio: int) -> list[dict]:
    """Busca documentos en la biblioteca por fecha."""
    return [_card(document) for document in LIBRARY.values() if document["anio"] == anio]


@tool(read_only=True)
def buscar_por_tema(tema: str) -> list[dict]:
    """Busca documentos relacionados en la biblioteca."""
    return _matching("temas", tema)


@tool(read_only=True)
def buscar_por_lugar(lugar: str) -> list[dict]:
    """Encuentra documentos de la biblioteca sobre un sitio."""
    return _matching("lugares", lugar)


@tool(read_only=True)
def buscar_por_personaje(personaje: str) -> list[dict]:
    """Encuentra documentos de la biblioteca sobre alguien."""
    return _matching("personajes", personaje)


@tool(read_only=True)
def buscar_por_tipo(tipo: str) -> list[dict]:
    """Busca documentos de una clase en la biblioteca."""
    return _matching("tipo", tipo)


@tool(read_only=True)
def buscar_por_editorial(editorial: str) -> list[dict]:
    """Busca documentos en la biblioteca según su procedencia."""
    return _matching("editorial", editorial)


@tool(read_only=True)
def buscar_por_frase(frase: str) -> list[dict]:
    """Busca un texto en los documentos de la biblioteca."""
    return [_card(doc) for doc in LIBRARY.values() if _fold(frase) in _fold(_paragraphs(doc))]


# Read one part.


@tool(read_only=True)
def leer_resumen(doc_id: str) -> str:
    """Lee la versión corta de un documento."""
    return _document(doc_id)["resumen"]


@tool(read_only=True)
def leer_introduccion(doc_id: str) -> str:
    """Lee el principio de un documento."""
    return _document(doc_id)["introduccion"]


@tool(read_only=True)
def leer_conclusion(doc_id: str) -> str:
    """Lee el final de un documento."""
    return _document(doc_id)["conclusion"]


@tool(read_only=True)
def leer_capitulo(doc_id: str, numero: int) -> dict:
    """Lee una parte de un documento."""
    return _numbered(_document(doc_id)["capitulos"], numero)


@tool(read_only=True)
def leer_parrafo(doc_id: str, numero: int) -> str:
    """Lee un fragmento de un documento."""
    return _numbered(_paragraphs(_document(doc_id)), numero)


@tool(read_only=True)
def leer_indice(doc_id: str) -> list[str]:
    """Lee el contenido de un documento."""
    return [chapter["titulo"] for chapter in _document(doc_id)["capitulos"]]


@tool(read_only=True)
def leer_notas(doc_id: str) -> list[str]:
    """Lee la información adicional de un documento."""
    return _document(doc_id)["notas"]


@tool(read_only=True)
def leer_bibliografia(doc_id: str) -> list[str]:
    """Lee las fuentes de un documento."""
    return _document(doc_id)["bibliografia"]


@tool(read_only=True)
def leer_cronologia(doc_id: str) -> list[str]:
    """Lee las fechas de un documento."""
    return _document(doc_id)["cronologia"]


# Write in tiny steps.


@tool(read_only=False, destructive=False)
def agregar_titulo(texto: str) -> str:
    """Agrega un título al informe."""
    return _append(f"# {texto}")


@tool(read_only=False, destructive=False)
def agregar_subtitulo(texto: str) -> str:
    """Agrega un encabezado al informe."""
    return _append(f"## {texto}")


@tool(read_only=False, destructive=False)
def agregar_parrafo(texto: str) -> str:
    """Agrega texto al informe."""
    return _append(texto)


@tool(read_only=False, destructive=False)
def agregar_vineta(texto: str) -> str:
    """Agrega un punto al informe."""
    return _append(f"- {texto}")


@tool(read_only=False, destructive=False)
def agregar_cita(texto: str, doc_id: str) -> str:
    """Agrega al informe texto de un documento."""
    return _append(f"> {texto} ({_document(doc_id)['titulo']})")


@tool(read_only=False, destructive=False)
def agregar_nota(texto: str) -> str:
    """Agrega información adicional al informe."""
    number = 1 + sum(block.startswith("[^") for block in REPORT)
    return _append(f"[^{number}]: {texto}")


@tool(read_only=False, destructive=False)
def agregar_referencia(doc_id: str) -> str:
    """Agrega un documento al informe."""
    return _append("{autor} ({anio}). *{titulo}*. {editorial}.".format(**_document(doc_id)))


@tool(read_only=False, destructive=False)
def agregar_enlace(texto: str, url: str) -> str:
    """Agrega un recurso externo al informe."""
    return _append(f"[{texto}]({url})")


@tool(read_only=False, destructive=False)
def agregar_imagen(texto: str, url: str) -> str:
    """Agrega un elemento visual al informe."""
    return _append(f"![{texto}]({url})")


# One-field getters.


@tool(read_only=True)
def obtener_titulo(doc_id: str) -> str:
    """Devuelve el nombre de un documento."""
    return _document(doc_id)["titulo"]


@tool(read_only=True)
def obtener_autor(doc_id: str) -> str:
    """Devuelve el responsable de un documento."""
    return _document(doc_id)["autor"]


@tool(read_only=True)
def obtener_anio(doc_id: str) -> int:
    """Devuelve la fecha de un documento."""
    return _document(doc_id)["anio"]


@tool(read_only=True)
def obtener_editorial(doc_id: str) -> str:
    """Devuelve la procedencia de un documento."""
    return _document(doc_id)["editorial"]


@tool(read_only=True)
def obtener_idioma(doc_id: str) -> str:
    """Devuelve la lengua de un documento."""
    return _document(doc_id)["idioma"]


@tool(read_only=True)
def obtener_licencia(doc_id: str) -> str:
    """Devuelve las condiciones de un documento."""
    return _document(doc_id)["licencia"]


@tool(read_only=True)
def obtener_tipo(doc_id: str) -> str:
    """Devuelve la clase de un documento."""
    return _document(doc_id)["tipo"]


@tool(read_only=True)
def obtener_signatura(doc_id: str) -> str:
    """Devuelve el código de un documento."""
    return _document(doc_id)["signatura"]


@tool(read_only=True)
def obtener_temas(doc_id: str) -> list[str]:
    """Devuelve las etiquetas de un documento."""
    return _document(doc_id)["temas"]


@tool(read_only=True)
def obtener_extension(doc_id: str) -> int:
    """Devuelve el tamaño de un documento."""
    return sum(len(paragraph.split()) for paragraph in _paragraphs(_document(doc_id)))
