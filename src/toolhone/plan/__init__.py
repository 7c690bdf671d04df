"""The plan file, and applying it to a catalog."""

from toolhone.plan.apply import apply_plan
from toolhone.plan.edits import (
    Absorb,
    Annotate,
    Describe,
    Hide,
    KeepApart,
    Merge,
    Pin,
    Rename,
    Slim,
)
from toolhone.plan.file import read_plan
from toolhone.plan.lossless import check_lossless
from toolhone.plan.model import Plan

__all__ = [
    "Absorb", "Annotate", "Describe", "Hide", "KeepApart", "Merge", "Pin", "Plan", "Rename", "Slim",
    "apply_plan", "check_lossless", "read_plan",
]  # fmt: skip
