"""The plan's `pipelines` section."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from toolhone.core.tool import Tool
from toolhone.plan.section import Section

if TYPE_CHECKING:
    from toolhone.plan.model import Plan


class PipelineSettings(Section):
    description: str = ""


def pipeline_tools(plan: "Plan", tools: Mapping[str, Tool], absent: set[str]) -> list[Tool]:
    """A tool for each pipeline. One that needs an `absent` operation is left out."""
    return []
