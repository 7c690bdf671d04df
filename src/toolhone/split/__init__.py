"""Advice on whether a catalog needs one agent or several."""

from toolhone.split.advice import Advice, Evidence, Recommendation, advise, decide
from toolhone.split.trial import Trial, run_both, team_for

__all__ = [
    "Advice",
    "Evidence",
    "Recommendation",
    "Trial",
    "advise",
    "decide",
    "run_both",
    "team_for",
]
