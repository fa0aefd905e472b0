"""Encoded prompts on disk, so that a restart or a repeated query does not load the text encoder."""

import contextlib
import hashlib
import logging
import sqlite3
from collections.abc import Iterator, Mapping

lazy import numpy as np
lazy import platformdirs
lazy from numpy.typing import NDArray

MAX_PROMPT_COUNT = 10_000  # about 40 MB
logger = logging.getLogger(__name__)


class PromptCache:
    """Keeps the newest vectors by the hash of their text. A failure to read or write is a cache miss."""

    def __init__(self, model_name: str) -> None:
        self._path = platformdirs.user_cache_path("streamseg") / "prompts" / f"{model_name}.sqlite"

    def read_vector(self, text: str) -> NDArray[np.float32] | None:
        with contextlib.suppress(OSError, sqlite3.Error), self._connect() as database:
            for (vector,) in database.execute("SELECT vector FROM prompts WHERE key = ?", [_hash_text(text)]):
                return np.frombuffer(vector, np.float32)
        return None

    def write_vectors(self, vectors: Mapping[str, NDArray[np.float32]]) -> None:
        rows = [(_hash_text(text), vector.tobytes()) for text, vector in vectors.items()]
        try:
            with self._connect() as database:
                database.executemany("INSERT OR REPLACE INTO prompts VALUES (?, ?)", rows)
                database.execute(
                    "DELETE FROM prompts WHERE rowid <= (SELECT max(rowid) FROM prompts) - ?",
                    [MAX_PROMPT_COUNT],
                )
        except (OSError, sqlite3.Error) as error:
            logger.warning("cannot cache encoded prompts in %s: %s", self._path, error)

    @contextlib.contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with contextlib.closing(sqlite3.connect(self._path)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS prompts (key BLOB UNIQUE, vector BLOB)")
            yield database


def _hash_text(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()
