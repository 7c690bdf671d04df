"""`${VAR}` and `${VAR:-default}` in a source's definition. `$${` stands for a literal `${`."""

import os
import re
from collections.abc import Collection, Iterator
from io import StringIO
from pathlib import Path

from toolhone.core.errors import InputError
from toolhone.files.text import read_text

WORKSPACE = "${workspaceFolder}"
UNFILLED = "<the value of %s>"
"""Stands for a variable in the config of a client that expands none."""
PLACES = ("workspaceFolder", "workspaceFolderBasename", "userHome")
"""The variables that we fill in ourselves, so that a plan works in anybody's clone."""


def _default(depth: int) -> str:
    """The pattern of a default, which may hold variables with defaults of their own."""
    nested = rf"|\$\{{{_default(depth - 1)}\}}" if depth else ""
    return rf"(?:\$\$\{{{nested}|(?!\$\{{)[^}}])*+"


VARIABLE = re.compile(
    rf"\$\$\{{|\$\{{(?P<name>[A-Za-z_]\w*)(?::-(?P<default>{_default(8)}))?\}}", re.ASCII
)


def variable_name(*words: str) -> str:
    """A name that any shell can set, such as GITHUB_API_KEY for `github` and `api-key`."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", "_".join(words)).strip("_").upper()
    return name if name[:1].isalpha() else f"_{name}"


def escaped(text: str) -> str:
    return text.replace("${", "$${")


def variables_in(text: str) -> Iterator[tuple[str, bool]]:
    """Each variable that the text reads from the environment, and whether it has to be set."""
    for match in VARIABLE.finditer(text):
        if match["name"] and match["name"] not in PLACES:
            yield match["name"], match["default"] is None
            yield from ((name, False) for name, _ in variables_in(match["default"] or ""))


def _from_environment(name: str) -> str | None:
    """A client passes a variable that is not set as it was written, or as an empty token."""
    value = os.environ.get(name)
    is_unfilled = value in (f"${{{name}}}", f"${{env:{name}}}", UNFILLED % name)
    return None if is_unfilled or (not value and re.search("TOKEN$|KEY$", name)) else value


class Expander:
    """Expands many texts from the environment, and then reports every missing variable at once."""

    def __init__(self, workspace: Path) -> None:
        workspace = workspace.absolute()
        places = (str(workspace), workspace.name, os.path.expanduser("~"))
        self._places = dict(zip(PLACES, places, strict=True))
        self._missing: dict[str, None] = {}
        self.used: list[tuple[str, str]] = []
        """Each variable that was filled in, with its value."""

    def __call__(self, text: str, *, keep: Collection[str] = ()) -> str:
        """The variables in `keep` stay as they are written, if they are not set."""

        def value_of(match: re.Match[str]) -> str:
            if not (name := match["name"]):
                return "${"
            if name in self._places:
                return self._places[name]
            given = _from_environment(name)
            if match["default"] is None and given is None:
                self._missing |= {} if name in keep else {name: None}
                return match[0]
            value = given or self(match["default"] or "", keep=keep)
            self.used.append((name, value))
            return value

        return VARIABLE.sub(value_of, text)

    def check(self) -> None:
        if names := list(self._missing):
            subject = (
                f"variables {', '.join(names)} are" if names[1:] else f"variable {names[0]} is"
            )
            remedy = f"Set {'them' if names[1:] else 'it'}, as in: export {names[0]}=..."
            raise InputError(f"the {subject} not set", remedy=remedy)


def read_dotenv(path: Path) -> dict[str, str]:
    """The file's values in a plan's form, in which the shell's variables are not yet expanded."""
    from dotenv.parser import parse_stream

    env: dict[str, str] = {}
    for line in parse_stream(StringIO(read_text(path))):
        if line.error:
            remedy = "Write it as NAME=value, and close its quotes."
            raise InputError("is not a variable", path=path, line=line.original.line, remedy=remedy)
        if line.key is None or line.value is None:
            continue
        if re.match(r"[^=]*=\s*'", line.original.string):
            env[line.key] = escaped(line.value)
        else:
            env[line.key] = VARIABLE.sub(lambda match: env.get(match["name"], match[0]), line.value)
    return env
