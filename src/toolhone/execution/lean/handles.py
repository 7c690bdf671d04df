"""Short, readable stand-ins for UUIDs."""

import re
import threading
from hashlib import sha256
from typing import Any

from cachetools import LRUCache

from toolhone.core.errors import ToolError
from toolhone.core.tool import caller_name

MOST_HANDLES = 100_000
_DIGITS = 12
_UUID = re.compile(
    r"(?<![0-9A-Za-z])[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}(?![0-9A-Za-z])"
)
_HANDLE = re.compile(r"ref-([a-z]+)-([a-z]+)-\d{3,}")
_QUALITIES = """
    able air ash big blue bold brown busy calm clear cold cool dark deep dry east fair fast fine
    firm flat free fresh full gold good grand gray green half hard high hot kind large late light
    long loud low main new north old pink plain quick rare red rich round safe sharp slow small
    smart soft south tall thin warm west white wild
""".split()
_THINGS = """
    ant bag ball bank bar bear bell bird boat book box bridge cake camp cap car cat city cloud coin
    cup desk dog door duck eye farm field fire fish flag fox frame game gate glass hand hat hill
    horse house ice key lake land leaf map moon night oak park pen ring river road rock room rose
    sea ship star sun tree wood
""".split()


class Handles:
    """Remembers each caller's most recent handles, such as `ref-calm-fox-417093266581`.

    A handle is 52 bits of its id's hash. One that outlives its process is therefore unknown or
    right: with a full store, about one in 40 billion would fit another id.
    """

    def __init__(self, most: int = MOST_HANDLES) -> None:
        self._ids: LRUCache[tuple[str, str], str] = LRUCache(most)
        self._lock = threading.Lock()

    def shorten(self, text: str) -> str:
        """The text with a handle for each UUID."""
        with self._lock:
            return _UUID.sub(lambda match: self._handle(match[0]), text)

    def _handle(self, uuid: str) -> str:
        digest = sha256(uuid.encode()).digest()
        words = f"{_QUALITIES[digest[0] % len(_QUALITIES)]}-{_THINGS[digest[1] % len(_THINGS)]}"
        handle = f"ref-{words}-{int.from_bytes(digest[2:]) % 10**_DIGITS:0{_DIGITS}}"
        return handle if self._ids.setdefault((caller_name.get(), handle), uuid) == uuid else uuid

    def restore(self, value: Any) -> Any:
        """The arguments with each handle's id. Raises ToolError for an unknown handle."""
        if isinstance(value, str):
            return _HANDLE.sub(self._id, value) if "ref-" in value else value
        if isinstance(value, dict):
            return {self.restore(key): self.restore(item) for key, item in value.items()}
        return [self.restore(item) for item in value] if isinstance(value, list) else value

    def _id(self, match: re.Match[str]) -> str:
        handle = match[0]
        with self._lock:
            uuid = self._ids.get((caller_name.get(), handle))
        if uuid is not None:
            return uuid
        if match[1] not in _QUALITIES or match[2] not in _THINGS:
            return handle  # the user's own text, such as a branch called ref-fix-login-123
        # No near handle is suggested: it would be another thing's, or another client's.
        raise ToolError(
            f"'{handle}' is not a known handle, so the call was not made. Use one from an earlier "
            "result exactly as it was written; if it is old, list or search for the item again.",
            failure="invalid_arguments",
        )


HANDLES = Handles()
"""One for the process, so that a handle outlives a catalog that is built again."""
