"""The plan's `resilience` section."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from toolhone.core.catalog import Catalog
from toolhone.core.tool import Tool
from toolhone.plan.section import Section

if TYPE_CHECKING:
    from toolhone.plan.model import Plan


class ResilienceSettings(Section):
    timeout: float | None = None


def with_resilience(
    plan: "Plan", catalog: Catalog, tools: Mapping[str, Tool], absent: set[str]
) -> Catalog:
    return catalog
