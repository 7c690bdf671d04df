"""Embeddings on disk, shared by every process. Holds hashes of texts, never the texts."""

import hashlib
import logging
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]

# The version is part of the file's name, so that releases never read each other's files.
FILE_NAME = "embeddings-v1.sqlite"
MAX_VECTORS = 200_000
_LOCK_WAIT_SECONDS = 5

logger = logging.getLogger("toolhone.search")


class VectorCache:
    """One model's vectors. A cache that cannot be read or written costs time, never a result."""

    def __init__(self, folder: Path, model: str) -> None:
        self._path = folder / FILE_NAME
        self._model = model
        self._warned = False

    def get(self, texts: Sequence[str]) -> dict[str, Vectors]:
        found = {}
        with self._tolerating_faults(), closing(self._connect()) as database:
            for text in texts:
                query = "SELECT vector FROM vectors WHERE key = ?"
                if row := database.execute(query, (self._key(text),)).fetchone():
                    found[text] = np.frombuffer(row[0], "<f4")
        return found

    def put(self, vectors: Mapping[str, Vectors]) -> None:
        rows = [(self._key(text), row.astype("<f4").tobytes()) for text, row in vectors.items()]
        with self._tolerating_faults(), closing(self._connect()) as database, database:
            database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
            database.execute(
                "DELETE FROM vectors WHERE rowid <= (SELECT max(rowid) FROM vectors) - ?",
                (MAX_VECTORS,),
            )

    def _key(self, text: str) -> bytes:
        return hashlib.sha256(f"{self._model}\0{text}".encode(errors="replace")).digest()

    def _connect(self) -> sqlite3.Connection:
        # A connection for each use is cheap, and safe across threads and forks.
        self._path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(self._path, timeout=_LOCK_WAIT_SECONDS)
        try:
            database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB UNIQUE, vector BLOB)")
        except sqlite3.Error:
            database.close()
            raise
        return database

    @contextmanager
    def _tolerating_faults(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if not self._warned:
                self._warned = True
                logger.warning(
                    "Cannot use the embedding cache %s (%s), so search starts more slowly. "
                    "The file is safe to delete.",
                    self._path,
                    error,
                )
