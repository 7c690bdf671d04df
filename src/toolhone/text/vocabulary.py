"""The English and Spanish words that tools are named with."""

from toolhone.core.risk import DESTRUCTIVE_VERBS, READ_VERBS, WRITE_VERBS


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SYNONYMS = {
    "get": "get fetch retrieve show view describe return lookup obtener obtiene obten ver mostrar "
    "muestra consultar consulta devolver devuelve dame recuperar describir",
    "read": "read open leer lee abrir abre",
    "list": "list enumerate listar lista",
    "search": "search find query scan buscar busca encontrar encuentra filtrar",
    "calculate": "calculate compute estimate calcular calcula estimar",
    "create": "create make crear crea",
    "add": "add append insert push agregar agrega anadir anade insertar inserta",
    "update": "update edit modify change patch actualizar actualiza editar edita modificar "
    "modifica cambiar cambia",
    "set": "set put store save write poner fijar establecer guardar guarda escribir escribe",
    "send": "send post publish reply enviar envia publicar publica responder",
    "delete": "delete del remove rm destroy erase purge pop borrar borra eliminar elimina quitar "
    "quita suprimir",
}
# Verbs that say nothing of risk, and are seldom nouns in a name.
_OTHER_VERBS = _words("""
    export transform sort format trace analyze analyse generate evaluate simulate translate predict
    navigate click hover drag press fill select resize wait take handle transition solve recommend
    pause resume complete resolve exportar ordenar analizar generar evaluar traducir navegar
    seleccionar pausar reanudar completar resolver recomendar
""")
_VERBS = {verb: verb for verb in READ_VERBS | WRITE_VERBS | DESTRUCTIVE_VERBS | _OTHER_VERBS} | {
    word: action for action, words in _SYNONYMS.items() for word in words.split()
}

AXIS_WORDS = _words("by por segun")
"""What follows one of these in a name is the axis of a variant."""

PREPOSITIONS = _words("of to for from in on at with by into onto al con de del en para por segun")
"""Less the Spanish "a", which is an English article."""
FUNCTION_WORDS = _words("""
    a an the and or of to for from in on at with by as into is it its this that your
    al con de del el en la las los o para por segun sobre un una y su sus
""")
VAGUE_WORDS = _words("""
    all any one each multiple single specific specified given existing new current available
    optional optionally detailed tool function api data value result information based using
    todo todos toda todas varios nuevo nueva actual dado especifico herramienta funcion datos valor
    informacion my most final two another other more first last about details info detalles
""")
"""Words that never say what a tool acts on."""

FILLER_WORDS = _words("""
    do does handle manage process perform execute run work deal use useful helper utility tool
    function method endpoint wrapper operation action task request data info information item
    object result value input output general generic main new existing given specified this
    description get return
    hace hacer gestiona gestionar maneja manejar procesa procesar realiza ejecuta sirve util
    herramienta funcion operacion accion tarea datos informacion elemento resultado valor general
    nuevo nueva existente descripcion obtiene devuelve
""")
"""A description made only of these says nothing."""

HEDGES = _words("""
    stuff thing things something various misc miscellaneous whatever tbd fixme lorem
    cosa cosas algo diversas
""")
"""A short description with one of these avoids saying what the tool does."""

SELECTOR_WORDS = _words("action operation op command method accion operacion")
"""A parameter whose name ends in one of these chooses among operations."""

KEY_WORDS = _words(
    "id ids key keys number path name uri url uuid slug code codigo clave numero ruta nombre"
)
"""A parameter named with one of these identifies something."""

ID_WORDS = _words("id ids uuid guid gid uri uris key keys sha identifier identificador clave")
"""A parameter named with one of these takes a value that people seldom know by heart."""

OPAQUE_WORDS = _words("id ids uuid uuids guid guids identificador")
"""A parameter named with one of these needs a word on where its value comes from."""

CONTAINER_WORDS = _words("""
    result results item items data value values entries records list page paging nodes node edges
    object response body resultado resultados datos elementos lista respuesta
""")
"""A field named with these holds things without saying what they are."""

FIELD_WORDS = _words("""
    ok success error status state type kind total amount price cost balance currency quantity sum
    average mean min rate score date time created updated deleted sent end email phone address city
    country user owner author label link lat latitude width height length weight version enabled
    exito estado tipo importe precio coste saldo moneda cantidad media fecha hora creado enviado
    correo telefono direccion ciudad pais usuario
""").union(CONTAINER_WORDS, KEY_WORDS)
"""A key with one of these names a field, and no person or thing."""

QUERY_WORDS = _words("q query keyword keywords search term name title consulta nombre titulo")
"""A parameter named with one of these finds a thing by what people call it."""

SEARCH_TEXT_WORDS = _words("q query search term keyword keywords consulta busqueda termino")
"""A parameter named only with these says no more than that it is looked for."""

CONTENT_WORDS = _words(
    "query text content body message title consulta texto contenido mensaje titulo"
)
"""A parameter named with one of these carries words, and identifies nothing."""

CARRIER_WORDS = CONTENT_WORDS - _words("query consulta") | _words("value data valor datos")
"""A parameter named with one of these may take what another tool returned."""

PAGING_WORDS = _words("""
    limit offset page per size cursor start at max results count token sort order direction
    limite pagina orden
""")
"""A parameter named only with these says nothing of what a tool is about."""


def action_of(word: str) -> str | None:
    """The action that a verb stands for, the same for its synonyms in either language."""
    return _VERBS.get(word)


def action_in_prose(word: str) -> str | None:
    """As `action_of`, for a description's first word: "Lists", "Searches"."""
    return (
        action_of(word) or action_of(word.removesuffix("s")) or action_of(word.removesuffix("es"))
    )
