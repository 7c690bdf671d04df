"""Short, readable stand-ins for UUIDs."""

import re
import threading
from collections import OrderedDict
from hashlib import sha256
from typing import Any

from toolhone.core.errors import ToolError, did_you_mean

MOST_HANDLES = 100_000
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
    """Remembers the most recent handles, such as `ref-calm-fox-417`.

    A handle is derived from its id. One that outlives its process is therefore unknown or right,
    and not the name of whichever id came first in the next process.
    """

    def __init__(self, most: int = MOST_HANDLES) -> None:
        self._most = most
        self._ids: OrderedDict[str, str] = OrderedDict()
        self._lock = threading.Lock()

    def shorten(self, text: str) -> str:
        """The text with a handle for each UUID."""
        with self._lock:
            return _UUID.sub(lambda match: self._handle(match[0]), text)

    def _handle(self, uuid: str) -> str:
        digest = sha256(uuid.encode()).digest()
        words = f"{_QUALITIES[digest[0] % len(_QUALITIES)]}-{_THINGS[digest[1] % len(_THINGS)]}"
        digits, length = str(int.from_bytes(digest[2:]))[::-1], 3
        while self._ids.setdefault(handle := f"ref-{words}-{digits[:length]}", uuid) != uuid:
            length += 3
        self._ids.move_to_end(handle)
        if len(self._ids) > self._most:
            self._ids.popitem(last=False)
        return handle

    def restore(self, value: Any) -> Any:
        """The arguments with each handle's id. Raises ToolError for an unknown handle."""
        if isinstance(value, str):
            return _HANDLE.sub(self._id, value) if "ref-" in value else value
        if isinstance(value, dict):
            return {self.restore(key): self.restore(item) for key, item in value.items()}
        return [self.restore(item) for item in value] if isinstance(value, list) else value

    def _id(self, match: re.Match[str]) -> str:
        handle = match[0]
        if (uuid := self._ids.get(handle)) is not None:
            return uuid
        if match[1] not in _QUALITIES or match[2] not in _THINGS:
            return handle  # the user's own text, such as a branch called ref-fix-login-123
        with self._lock:
            alike = [each for each in self._ids if each.startswith(f"ref-{match[1]}-{match[2]}-")]
        raise ToolError(
            f"'{handle}' is not a known handle, so the call was not made. Use one from an earlier "
            "result exactly as it was written; if it is old, list or search for the item again. "
            f"{did_you_mean(handle, alike)}".strip(),
            failure="invalid_arguments",
        )


HANDLES = Handles()
"""One for the process, so that a handle outlives a catalog that is built again."""
