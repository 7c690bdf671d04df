"""Renders a page. It has no script, loads nothing, and shows users' text only as text."""

from functools import cache
from pathlib import Path
from typing import Literal

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from toolhone.audit.finding import counted
from toolhone.core import Catalog, Json
from toolhone.core.tokens import TOKENIZER
from toolhone.core.version import __version__
from toolhone.files import write_atomic
from toolhone.reports.eval import percent
from toolhone.reports.html.contents import audit_contents, curate_contents, eval_contents
from toolhone.reports.terminal import printable

PageKind = Literal["audit", "eval", "curate"]
_CONTENTS = {"audit": audit_contents, "eval": eval_contents, "curate": curate_contents}


def write_page(path: str | Path, kind: PageKind, result: Json, catalog: Catalog) -> None:
    """Write the page for what a command prints with --json. A curated catalog adds its changes."""
    template = _environment().get_template(f"{kind}.html.jinja")
    write_atomic(path, template.render(result=result, **_CONTENTS[kind](result, catalog)))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_safe_to_show,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": "{:,}".format, "percent": percent, "counted": counted}
    environment.globals |= {"version": __version__, "tokenizer": TOKENIZER}
    return environment


def _safe_to_show(value: object) -> object:
    """Escaping would disguise a secret, so each value loses its secrets first."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
