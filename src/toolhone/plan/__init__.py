"""The plan file, and applying it to a catalog."""

from toolhone.plan.apply import apply_plan
from toolhone.plan.edits import Hide, Slim
from toolhone.plan.file import read_plan
from toolhone.plan.lossless import check_lossless
from toolhone.plan.model import Plan

__all__ = ["Hide", "Plan", "Slim", "apply_plan", "check_lossless", "read_plan"]
