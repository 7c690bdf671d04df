"""Streams a file of records through a tool, and resumes where an earlier run stopped."""

from toolhone.batch.job import BatchSummary, Engine, LocalEngine, run_batch

__all__ = ["BatchSummary", "Engine", "LocalEngine", "run_batch"]
