"""The words that frame solved requests for a model, in those requests' language."""

from collections.abc import Iterable
from typing import NamedTuple

from toolhone.text.language import SPANISH, language_of


class Labels(NamedTuple):
    solved: str
    request: str
    no_tool: str


def labels_for(requests: Iterable[str]) -> Labels:
    if language_of(requests) is SPANISH:
        return Labels("Peticiones parecidas, ya resueltas:", "Petición:", "ninguna herramienta")
    return Labels("Similar requests, already solved:", "Request:", "no tool")
