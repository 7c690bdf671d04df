"""Embeddings on disk, shared by every process. Holds hashes of texts, never the texts."""

import hashlib
import logging
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from toolhone.search.embedding import Embedding

# The version is part of the file's name, so that releases never read each other's files.
FILE_NAME = "embeddings-v1.sqlite"
MAX_BYTES = 500_000_000
_LOCK_WAIT_SECONDS = 5

logger = logging.getLogger("toolhone.search")


class VectorCache:
    """One model's embeddings. A cache that cannot be read or written costs time, never a result.

    `keep` is the number of tokens that an entry was cut to, and is part of its key.
    """

    def __init__(self, folder: Path, model: str) -> None:
        self._path = folder / FILE_NAME
        self._model = model
        self._warned = False

    def get(self, texts: Sequence[str], keep: int) -> dict[str, Embedding]:
        found = {}
        query = "SELECT data FROM embeddings WHERE key = ?"
        with self._tolerating_faults(), closing(self._connect()) as database, database:
            database.execute("BEGIN")
            for text in texts:
                if row := database.execute(query, (self._key(text, keep),)).fetchone():
                    found[text] = Embedding.from_bytes(row[0])
        return found

    def put(self, embeddings: Mapping[str, Embedding], keep: int) -> None:
        rows = [(self._key(text, keep), each.to_bytes()) for text, each in embeddings.items()]
        with self._tolerating_faults(), closing(self._connect()) as database, database:
            database.executemany("INSERT OR REPLACE INTO embeddings VALUES (?, ?)", rows)
            if _bytes_in_use(database) > MAX_BYTES:
                database.execute(
                    "DELETE FROM embeddings WHERE rowid IN (SELECT rowid FROM embeddings "
                    "ORDER BY rowid LIMIT (SELECT count(*) / 2 FROM embeddings))"
                )

    def _key(self, text: str, keep: int) -> bytes:
        return hashlib.sha256(f"{self._model}\0{keep}\0{text}".encode()).digest()

    def _connect(self) -> sqlite3.Connection:
        # A connection for each use is cheap, and safe across threads and forks.
        self._path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(self._path, timeout=_LOCK_WAIT_SECONDS)
        try:
            database.execute("CREATE TABLE IF NOT EXISTS embeddings (key BLOB UNIQUE, data BLOB)")
        except sqlite3.Error:
            database.close()
            raise
        return database

    @contextmanager
    def _tolerating_faults(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, ValueError) as error:
            if not self._warned:
                self._warned = True
                logger.warning(
                    "Cannot use the embedding cache %s (%s), so search starts more slowly. "
                    "The file is safe to delete.",
                    self._path,
                    error,
                )


def _bytes_in_use(database: sqlite3.Connection) -> int:
    pages, free, size = (
        int(database.execute(f"PRAGMA {setting}").fetchone()[0])
        for setting in ("page_count", "freelist_count", "page_size")
    )
    return (pages - free) * size
