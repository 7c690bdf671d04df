"""Says what a catalog costs, and what to fix in it."""

from toolhone.audit.findings import Finding, Severity
from toolhone.audit.job import Audit, audit
from toolhone.audit.rules import RULES

__all__ = ["RULES", "Audit", "Finding", "Severity", "audit"]
