"""A plan as a source: its own sources, curated."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from toolhone.sources.source import FileSource, Reference, Source, distinguish

if TYPE_CHECKING:
    from toolhone.plan import Plan

_TOP_KEY = re.compile(r"^(\w+):", re.M)


@dataclass(eq=False, kw_only=True)
class PlanFile(FileSource):
    plan: Plan = field(repr=False)
    sources: list[Source]

    @property
    def inner(self) -> Sequence[Source]:
        return self.sources


def find(reference: Reference) -> list[Source] | None:
    # YAML is slow to parse, so a file whose top-level keys are a plan's is parsed only as one.
    outline = dict.fromkeys(_TOP_KEY.findall(reference.text))
    if reference.path is None or not (
        _is_plan(outline) or (reference.document and _is_plan(reference.document.value))
    ):
        return None
    from toolhone.plan.file import parse_plan

    plan = parse_plan(reference.text, reference.path)
    reference.refuse_selector()
    found = [source for entry in plan.sources for source in reference.find_entry(entry)]
    return [PlanFile(reference.name, reference.path, plan=plan, sources=distinguish(found))]


def _is_plan(value: object) -> bool:
    if not isinstance(value, dict) or not value or "tools" in value:
        return False
    from toolhone.plan.file import is_plan

    return is_plan(value)
