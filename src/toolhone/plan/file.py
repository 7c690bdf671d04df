"""Reads a plan file, and writes one over it that keeps its comments."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from toolhone.core.errors import InputError, did_you_mean
from toolhone.files.document import Document, parse_document, yaml_document
from toolhone.files.text import read_text
from toolhone.plan.edits import KINDS, Pin
from toolhone.plan.model import PLAN_VERSION, Plan
from toolhone.plan.sections import FROM_FILE, Origin, clean_key

_HEADER = """\
# A toolhone plan. Loading it starts the programs that it names.
# Edit it freely: 'toolhone curate' keeps every edit that you add, change or comment on.
"""
_ON_ONE_LINE = {"args", "learnt_from", "pinned", "fingerprints"}


def is_plan(document: object) -> bool:
    """Whether parsed YAML or JSON is meant as a plan, rather than a catalog or a config."""
    keys = set(map(clean_key, document)) if isinstance(document, dict) else set()
    if keys & {"tools", "mcpservers", "servers", "mcp_servers"}:
        return False
    return bool(keys & {"sources", "edits", "pipelines", "fingerprints"})


def read_plan(path: str | Path) -> Plan:
    """Raises `InputError` with the line of the first mistake."""
    return parse_plan(read_text(path), path)


def parse_plan(text: str, path: str | Path) -> Plan:
    document = (parse_document if _is_json(text, path) else yaml_document)(text, Path(path))
    if not is_plan(document.value):
        remedy = "A plan has 'version' and 'sources'; 'toolhone curate' writes one."
        raise InputError("is not a toolhone plan", path=path, remedy=remedy)
    keys = {clean_key(key): key for key in document.value}
    version = document.value.get(keys.get("version"), PLAN_VERSION)
    if _is_newer(version):
        problem = f"the plan is in format {version}, and this toolhone reads up to {PLAN_VERSION}"
        raise document.error(problem, keys["version"], remedy="Upgrade toolhone.")
    try:
        plan = Plan.model_validate(document.value, context=FROM_FILE)
    except ValidationError as error:
        # In a union the deepest complaint is from the branch that was meant.
        first = error.errors()[0]["loc"][:3]
        related = [detail for detail in error.errors() if detail["loc"][:3] == first]
        raise _explained(max(related, key=lambda d: len(d["loc"])), document) from None
    plan._origin = Origin(str(path), document=document)
    if plan.edits:
        _note_origins(plan, document, keys["edits"], text)
    return plan


def _is_json(text: str, path: str | Path) -> bool:
    """A file with this ending may also hold YAML."""
    return Path(path).suffix.lower() in (".json", ".jsonc") and text.lstrip()[:1] in "{/"


def _note_origins(plan: Plan, document: Document, key: str, text: str) -> None:
    """An edit has the comments inside it, and those that lead up to it."""
    lines, comments = ["", *text.split("\n")], document.comments

    def top(line: int) -> int:
        while line > 1 and lines[line - 1].strip() in ("", "-", comments.get(line - 1)):
            line -= 1
        return line

    starts = [document.line(key, index) or 1 for index in range(len(plan.edits))]
    sections = (document.line(each) or 1 for each in document.value)
    ends = [*starts[1:], min((line for line in sections if line > starts[-1]), default=len(lines))]
    for edit, start, end in zip(plan.edits, starts, ends, strict=True):
        commented = any(line in comments for line in range(top(start), top(end)))
        edit._origin = Origin(plan.path, start, None, commented)
        for name, value in edit.arguments.items() if isinstance(edit, Pin) else ():
            blank = re.compile(rf"(?<!\w){re.escape(name)}['\"]?\s*:\s*(?:[#,}}]|$)")
            if value is None and any(map(blank.search, lines[start:end])):
                remedy = "Give it one, or write null to leave the argument out of every call."
                raise edit.error(f"the pinned '{name}' has no value", remedy)


def _is_newer(version: Any) -> bool:
    try:
        return float(version) > PLAN_VERSION
    except (TypeError, ValueError):
        return False  # validation says what is wrong with it


def _explained(detail: ErrorDetails, document: Document) -> InputError:
    context = detail.get("ctx", {})
    steps = _as_written(
        document.value, [*detail["loc"], *([context["key"]] if "key" in context else [])]
    )
    place = ".".join(str(step) for step in steps if not isinstance(step, int))
    message = detail["msg"].removeprefix("Value error, ")
    problem, remedy = f"{place}: {message[0].lower()}{message[1:]}", ""
    if "advice" in context:
        problem, remedy = message, context["advice"]
    elif detail["type"] == "missing":
        problem, remedy = f"{place}: '{detail['loc'][-1]}' is missing", "Add that key."
    elif detail["type"] == "union_tag_not_found" and detail["loc"][0] == "edits":
        given = detail["input"]
        first = str(next(iter(given), "")) if isinstance(given, dict) else ""
        problem = f"unknown kind of edit '{first}'" if first else "this is not an edit"
        remedy = did_you_mean(first, KINDS) or f"An edit starts with one of: {', '.join(KINDS)}."
    return document.error(problem, *steps, remedy=remedy)


def _as_written(node: Any, steps: list[str | int]) -> list[str | int]:
    """Pydantic's steps as the document spells them, without its labels for union branches."""
    found: list[str | int] = []
    for step in steps:
        if isinstance(node, dict):
            key = next((key for key in node if clean_key(key) == clean_key(step)), None)
        else:
            key = step if isinstance(node, list) and isinstance(step, int) else None
        if key is not None:
            found.append(key)
            node = node[key]
    return found


def plan_text(plan: Plan, old_text: str, path: str | Path) -> str:
    """The plan as YAML that opens again, with the comments of the text that it replaces."""
    from ruamel.yaml.error import YAMLError

    from toolhone.files.yaml_writer import YamlWriter

    writer, new, header = YamlWriter(_ON_ONE_LINE, clean_key), plan.to_document(), _HEADER
    if _is_json(old_text, path):
        try:
            json.loads(old_text.strip() or "{}")
        except ValueError:
            remedy = "Save it as YAML, or take them out."
            problem = "has comments or trailing commas, which writing it as JSON would lose"
            raise InputError(problem, path=path, remedy=remedy) from None
        return json.dumps(new, indent=2, ensure_ascii=False) + "\n"
    if old_text.strip():
        old = parse_plan(old_text, path)
        comments = old._origin.document.comments
        with suppress(InputError, YAMLError):  # anchors or flow style may tie its parts together
            text = writer.rewritten(old_text, comments, old.to_document(), new)
            if parse_plan(text, path).to_document() == new:
                return text
        header = "".join(f"{comment}\n" for comment in comments.values())
    try:
        parse_plan(text := header + writer.fresh(new), path)
    except InputError as error:
        problem = f"would not open again ({error.problem}). Nothing was written"
        raise InputError(problem, path=path, remedy=error.remedy) from None
    return text
