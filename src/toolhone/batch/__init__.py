"""Streams a file of records through a tool, and resumes where an earlier run stopped."""

from toolhone.batch.job import LocalEngine, run_batch

__all__ = ["LocalEngine", "run_batch"]
