"""What a caller's failed programs wrote, so that calling one again repeats none of it."""

from collections.abc import Iterator
from contextlib import contextmanager

from cachetools import TTLCache

from toolhone.core.tool import caller_name
from toolhone.execution.journal import ProgramHost, program_host
from toolhone.mcp.client.exchange import current_caller

_SECONDS_TO_REPAIR = 600
# A gateway cannot tell one request from the next. This outlives a reload of the plan.
_hosts: TTLCache[tuple[str, object], ProgramHost] = TTLCache(1024, _SECONDS_TO_REPAIR)


@contextmanager
def remembering_writes() -> Iterator[None]:
    caller = current_caller.get()
    key = caller_name.get(), caller.client if caller and caller.client is not caller else None
    host = _hosts.setdefault(key, ProgramHost())
    known, token = list(host.unrepaired), program_host.set(host)
    try:
        yield
    finally:
        program_host.reset(token)
        if list(host.unrepaired) != known:
            _hosts[key] = host  # its time starts again
