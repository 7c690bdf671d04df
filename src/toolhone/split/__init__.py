"""Advice on whether a catalog needs one agent or several."""

from toolhone.split.advice import Evidence, advise, decide

__all__ = ["Evidence", "advise", "decide"]
