"""Starts a private Ray instance on loopback, or joins a cluster."""

import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from toolhone.core.errors import InputError, ToolhoneError, require_extra

_ANY_RAY = {"RAY_USAGE_STATS_ENABLED": "0"}
# Despite its name, this is what makes Ray use 127.0.0.1 on every platform. Without it, Ray finds
# the machine's address by opening a socket towards 8.8.8.8, and listens there.
_LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_OBJECT_STORE_BYTES = 256 * 2**20


@contextmanager
def ray_instance(address: str | None, cpus: int) -> Iterator[Any]:
    """The `ray` module, connected. An instance that the caller has started is used as it is."""
    with ExitStack() as undo:
        # Ray reads these when it is imported, and so do the processes that it starts.
        undo.enter_context(patch.dict(os.environ, _ANY_RAY | ({} if address else _LOOPBACK_ONLY)))
        ray = require_extra("ray", "ray")
        if not ray.is_initialized():
            if threading.current_thread() is threading.main_thread():  # Ray replaces the handler
                undo.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
            undo.callback(ray.shutdown)
            if address is None:
                _start_private(ray, cpus, undo)
            else:
                _join(ray, address)
        yield ray


def _start_private(ray: Any, cpus: int, undo: ExitStack) -> None:
    internals = ray._private
    # For a program that had imported Ray already.
    undo.enter_context(patch.object(internals.ray_constants, "ENABLE_RAY_CLUSTER", False))
    # Even with the dashboard and usage stats off, Ray starts an API server that probes three
    # clouds' metadata addresses. It has no switch for that, and a batch needs no such server.
    with patch.object(internals.node.Node, "start_api_server", lambda *args, **options: None):
        try:
            ray.init(
                address="local",
                num_cpus=cpus,
                resources={"TPU": 0},  # describing a TPU would ask the metadata server too
                include_dashboard=False,
                object_store_memory=_OBJECT_STORE_BYTES,
                logging_level=logging.ERROR,
            )
        except Exception as error:  # Ray raises this very class
            raise ToolhoneError(
                f"Ray did not start: {str(error).partition('. ')[0].rstrip('.')}. On a busy "
                "machine its agents miss their deadline. Run the command again, or leave out "
                "--engine ray: either resumes the same output."
            ) from error


def _join(ray: Any, address: str) -> None:
    try:
        ray.init(address=address, logging_level=logging.ERROR)
    except (ConnectionError, ValueError) as error:
        remedy = "Check the address, or leave it out to start a local instance."
        raise InputError(f"Ray is not reachable at {address} ({error})", remedy=remedy) from None
