"""Proposes a plan for a smaller catalog, and proves that it loses nothing."""

from toolhone.curate.job import acurate, curate
from toolhone.curate.settings import Limits, Settings
from toolhone.curate.trials.loop import Trials

__all__ = ["Limits", "Settings", "Trials", "acurate", "curate"]
