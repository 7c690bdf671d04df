"""Says what a catalog costs, and what to fix in it."""

from toolhone.audit.job import audit

__all__ = ["audit"]
