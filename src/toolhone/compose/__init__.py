"""Pipelines of tools, and the graph of which tools call which."""

from toolhone.compose.flow import Branches, FanOut, Switch
from toolhone.compose.pipeline import Pipeline
from toolhone.compose.step import Step

__all__ = ["Branches", "FanOut", "Pipeline", "Step", "Switch"]
