"""Makes results smaller before a model or a client reads them."""

from toolhone.execution.lean.middleware import with_lean_results
from toolhone.execution.lean.rules import ResultRule

__all__ = ["ResultRule", "with_lean_results"]
