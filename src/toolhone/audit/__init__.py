"""Says what a catalog costs, and what to fix in it."""

from toolhone.audit.auditing import audit
from toolhone.audit.finding import Finding, Severity
from toolhone.audit.report import Audit
from toolhone.audit.rules import RULES

__all__ = ["RULES", "Audit", "Finding", "Severity", "audit"]
