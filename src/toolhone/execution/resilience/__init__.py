"""Middleware for tools that hang, fail or cost too much to call twice.

Outermost first, the usual order is: Fallback, Cache, Retry, CircuitBreaker, ConcurrencyLimit,
Timeout. All of them take their time from the event loop's clock.
"""

from toolhone.execution.resilience.breaker import CircuitBreaker
from toolhone.execution.resilience.cache import Cache
from toolhone.execution.resilience.fallback import Fallback
from toolhone.execution.resilience.limit import ConcurrencyLimit
from toolhone.execution.resilience.retry import Retry
from toolhone.execution.resilience.timeout import Timeout

__all__ = ["Cache", "CircuitBreaker", "ConcurrencyLimit", "Fallback", "Retry", "Timeout"]
