"""`${VAR}` and `${VAR:-default}` in a source's definition. `$${` stands for a literal `${`."""

import os
import re
from collections.abc import Collection

from toolhone.core.errors import InputError

VARIABLE = re.compile(r"\$\$\{|\$\{(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^}]*))?\}", re.ASCII)


def variable_name(*words: str) -> str:
    """A name that any shell can set, such as GITHUB_API_KEY for `github` and `api-key`."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", "_".join(words)).strip("_").upper()
    return name if name[:1].isalpha() else f"_{name}"


def escaped(text: str) -> str:
    return text.replace("${", "$${")


def needed_variables(text: str) -> list[str]:
    """The variables without a default."""
    found = VARIABLE.finditer(text)
    return [match["name"] for match in found if match["name"] and match["default"] is None]


class Expander:
    """Expands many texts from the environment, and then reports every missing variable at once."""

    def __init__(self) -> None:
        self._missing: dict[str, None] = {}
        self.used: list[tuple[str, str]] = []
        """Each variable that was filled in, with its value."""

    def __call__(self, text: str, *, keep: Collection[str] = ()) -> str:
        """The variables in `keep` stay as they are written, if they are not set."""

        def value_of(match: re.Match[str]) -> str:
            if not (name := match["name"]):
                return "${"
            if match["default"] is None and name not in os.environ:
                self._missing |= {} if name in keep else {name: None}
                return match[0]
            self.used.append((name, value := os.environ.get(name) or match["default"] or ""))
            return value

        return VARIABLE.sub(value_of, text)

    def check(self) -> None:
        if names := list(self._missing):
            subject = (
                f"variables {', '.join(names)} are" if names[1:] else f"variable {names[0]} is"
            )
            remedy = f"Set {'them' if names[1:] else 'it'}, as in: export {names[0]}=..."
            raise InputError(f"the {subject} not set", remedy=remedy)
