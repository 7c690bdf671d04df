"""Proposes edits to a plan from traces of its use."""

from toolhone.learn.job import learn

__all__ = ["learn"]
