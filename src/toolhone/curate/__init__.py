"""Proposes a plan for a smaller catalog, and proves that it loses nothing."""

from toolhone.curate.job import acurate, curate
from toolhone.curate.settings import Limits

__all__ = ["Limits", "acurate", "curate"]
