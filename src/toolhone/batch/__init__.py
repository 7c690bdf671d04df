"""Streams a file of records through a tool, and resumes where an earlier run stopped."""

from toolhone.batch.job import BatchSummary, Engine, run_batch
from toolhone.batch.local import LocalEngine

__all__ = ["BatchSummary", "Engine", "LocalEngine", "run_batch"]
