"""The plan file, and applying it to a catalog."""

from toolhone.plan.apply import apply_plan
from toolhone.plan.drift import Drift, find_drift, fingerprints_of
from toolhone.plan.edits import (
    Absorb,
    Annotate,
    Describe,
    Edit,
    Hide,
    KeepApart,
    Merge,
    Pin,
    Rename,
    Slim,
)
from toolhone.plan.file import is_plan, read_plan, write_plan
from toolhone.plan.lossless import Coverage, check_lossless
from toolhone.plan.model import LayoutSettings, Plan, PolicySettings
from toolhone.plan.source_entry import SourceEntry

__all__ = [
    "Absorb", "Annotate", "Coverage", "Describe", "Drift", "Edit", "Hide", "KeepApart",
    "LayoutSettings", "Merge", "Pin", "Plan", "PolicySettings", "Rename", "Slim",
    "SourceEntry", "apply_plan", "check_lossless", "find_drift", "fingerprints_of", "is_plan",
    "read_plan", "write_plan",
]  # fmt: skip
