"""Reads a plan file."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from toolhone.core.errors import InputError, did_you_mean
from toolhone.files import read_text
from toolhone.files.yaml import line_of, parse_yaml, plain
from toolhone.plan.blocks import split_blocks
from toolhone.plan.edits import KINDS
from toolhone.plan.model import PLAN_VERSION, Plan
from toolhone.plan.section import Origin, clean_key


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
    document = parse_yaml(text, path)
    if not is_plan(document):
        remedy = "A plan has 'version' and 'sources'; 'toolhone curate' writes one."
        raise InputError("is not a toolhone plan", path=path, remedy=remedy)
    keys = {clean_key(key): key for key in document}
    version = document.get(keys.get("version"), PLAN_VERSION)
    if isinstance(version, int | float) and version > PLAN_VERSION:
        raise InputError(
            f"the plan is in format {version}, and this toolhone reads up to {PLAN_VERSION}",
            path=path,
            line=line_of(document, keys["version"]),
            remedy="Upgrade toolhone.",
        )
    try:
        plan = Plan.model_validate(plain(document))
    except ValidationError as error:
        # In a union the deepest complaint is from the branch that was meant.
        first = error.errors()[0]["loc"][:3]
        related = [detail for detail in error.errors() if detail["loc"][:3] == first]
        raise _explained(max(related, key=lambda d: len(d["loc"])), document, path) from None
    plan._origin = Origin(str(path), document=document)
    blocks = split_blocks(text, document).edits if plan.edits else []
    for index, edit in enumerate(plan.edits):
        commented = index < len(blocks) and bool(blocks[index].comments)
        edit._origin = Origin(str(path), line_of(document, keys["edits"], index), None, commented)
    return plan


def _explained(detail: ErrorDetails, document: Any, path: str | Path) -> InputError:
    context = detail.get("ctx", {})
    steps = _as_written(document, [*detail["loc"], *([context["key"]] if "key" in context else [])])
    place = ".".join(str(step) for step in steps if not isinstance(step, int))
    message = detail["msg"].removeprefix("Value error, ")
    problem, remedy = f"{place}: {message[0].lower()}{message[1:]}", ""
    if detail["type"] == "unknown_key":
        problem, remedy = message, context["advice"]
    elif detail["type"] == "missing":
        problem, remedy = f"{place}: '{detail['loc'][-1]}' is missing", "Add that key."
    elif detail["type"] == "union_tag_not_found" and detail["loc"][0] == "edits":
        given = detail["input"]
        first = str(next(iter(given), "")) if isinstance(given, dict) else ""
        problem = f"unknown kind of edit '{first}'" if first else "this is not an edit"
        remedy = did_you_mean(first, KINDS) or f"An edit starts with one of: {', '.join(KINDS)}."
    return InputError(problem, path=path, line=line_of(document, *steps), remedy=remedy)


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
