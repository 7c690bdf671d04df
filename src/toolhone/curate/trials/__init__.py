"""Lets a model decide what a plan keeps: prototype, evaluate, improve."""

from toolhone.curate.trials.loop import Trials

__all__ = ["Trials"]
