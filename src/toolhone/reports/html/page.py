"""Renders a page. It has no script, loads nothing, and shows users' text only as text."""

from collections.abc import Iterable
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from toolhone.audit.findings import counted
from toolhone.audit.rules import RULES
from toolhone.core import Catalog, rent
from toolhone.core.jsontext import Json
from toolhone.core.spec import TOKENIZER
from toolhone.core.version import __version__
from toolhone.files.output import OutputFile
from toolhone.layouts import kind_named
from toolhone.reports.bill import PARTS, basis, outcome, share, unused_sentence
from toolhone.reports.eval import measure_rows, percent
from toolhone.reports.html.changes import changes_of
from toolhone.reports.tasks import task_rows, verdict_sentence
from toolhone.reports.terminal import printable
from toolhone.usage.prices import dollars

PageKind = Literal["audit", "eval", "tasks", "curate"]


class Bar(NamedTuple):
    """A row of the chart of rent."""

    name: str
    tokens: int
    source: str = ""
    before: int | None = None


def audit_contents(result: Json, catalog: Catalog) -> Json:
    runs = groupby(result["findings"], key=lambda finding: (finding["rule"], finding["severity"]))
    several = len(result["sources"]) > 1
    return {
        **(_spending_contents(result["spending"]) if result["spending"] else {}),
        "sources": _source_names(catalog),
        "groups": [(RULES[rule].title, list(findings)) for (rule, _), findings in runs],
        "source_bars": [
            Bar(each["name"], each["tokens"], counted(each["tools"], "tool"))
            for each in result["sources"]
        ],
        "bars": [
            Bar(each["name"], each["tokens"], each["source"] if several else "")
            for each in result["rent"]
        ],
    }


def _spending_contents(spending: Json) -> Json:
    def bars(rows: Iterable[tuple[str, str, float]]) -> list[tuple[str, str, float]]:
        return sorted((row for row in rows if row[2]), key=lambda row: -row[2])

    return {
        "bill_basis": basis(spending),
        "unused_sentence": unused_sentence(spending),
        "part_bars": bars((PARTS[part], "", cost) for part, cost in spending["parts"].items()),
        "tool_bars": bars(
            (tool["name"], note, tool[f"{part}_bill"])
            for tool in spending["tools"]
            for part, note in (
                ("results", counted(tool["calls"] - tool["failed"], "result")),
                ("failures", counted(tool["failed"], "failure")),
            )
        ),
    }


def eval_contents(result: Json, catalog: Catalog) -> Json:
    return _catalog_contents(catalog) | _evaluation_contents(result)


def tasks_contents(result: Json, catalog: Catalog) -> Json:
    return _catalog_contents(catalog) | _task_contents(result)


def _task_contents(result: Json | None) -> Json:
    if result is None:
        return {}
    evidence = verdict_sentence(result) if "verdict" in result else ""
    return {"task_measures": task_rows(result), "task_evidence": evidence}


def curate_contents(result: Json, catalog: Catalog) -> Json:
    absorbs = [edit for edit in result["edits"] if edit["kind"] == "absorb"]
    return {
        **_catalog_contents(catalog),
        **_evaluation_contents(result["evaluation"]),
        **_task_contents(result.get("tasks")),
        "bill_lines": [*outcome(result["estimate"]), basis(result["estimate"])],
        "shows_all": kind_named(result["layout"]).shows_all,
        "absorbs": [edit for edit in absorbs if not edit["accepted"]],
    }


def _evaluation_contents(evaluation: Json | None) -> Json:
    if evaluation is None:
        return {"evaluation": None}
    sides = evaluation.get("layouts", [evaluation])
    return {
        "evaluation": evaluation,
        "sides": sides,
        "measures": measure_rows(sides),
        "by_search": evaluation["selector"].startswith("retrieval"),
    }


def _catalog_contents(catalog: Catalog) -> Json:
    changes, hidden = (
        ([], []) if catalog.original is None else changes_of(catalog, catalog.original)
    )
    bars = [Bar(change.name, change.tokens, before=change.tokens_before) for change in changes]
    bars = bars or [Bar(spec.name, rent([spec])) for spec in catalog.specs]
    return {
        "sources": _source_names(catalog.uncurated),
        "changes": changes,
        "hidden": hidden,
        "bars": sorted(bars, key=lambda bar: -max(bar.tokens, bar.before or 0)),
    }


def _source_names(catalog: Catalog) -> list[str]:
    return list(dict.fromkeys(tool.source for tool in catalog if tool.source))


_CONTENTS = {
    "audit": audit_contents,
    "eval": eval_contents,
    "tasks": tasks_contents,
    "curate": curate_contents,
}


def write_page(
    path: str | Path | OutputFile, kind: PageKind, result: Json, catalog: Catalog
) -> None:
    """Write the page for what a command prints with --json. A curated catalog adds its changes."""
    template = _environment().get_template(f"{kind}.html.jinja")
    output = path if isinstance(path, OutputFile) else OutputFile(path)
    output.write(template.render(result=result, **_CONTENTS[kind](result, catalog)))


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
    environment.filters |= {"dollars": dollars, "share": share}
    environment.globals |= {"version": __version__, "tokenizer": TOKENIZER}
    return environment


def _safe_to_show(value: object) -> object:
    """Escaping would disguise a secret, so each value loses its secrets first."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
