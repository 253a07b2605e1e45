"""The nonces of recent requests. They are on disk, so that a restart forgets none."""

import hashlib
import sqlite3
import threading
from pathlib import Path

import platformdirs

from agentctl.core.errors import AgentctlError

CAPACITY = 100_000


class NoncesFull(Exception):
    pass


class Nonces:
    """One file serves all of a user's servers, so that none takes a request meant for another."""

    def __init__(self, path: Path | None = None, capacity: int = CAPACITY) -> None:
        path = path or platformdirs.user_state_path("agentctl") / "nonces.db"
        path.parent.mkdir(parents=True, exist_ok=True)
        self._capacity = capacity
        self._lock = threading.Lock()
        try:
            self._db = sqlite3.connect(path, check_same_thread=False)
            self._db.executescript(
                "CREATE TABLE IF NOT EXISTS nonces (digest BLOB PRIMARY KEY, until REAL NOT NULL);"
                "CREATE INDEX IF NOT EXISTS by_time ON nonces (until);"
            )
        except sqlite3.Error as error:
            raise AgentctlError(
                f"{path}, which guards against replayed requests, cannot be used: {error}.",
                "Check its permissions, or delete it.",
            ) from None

    def claim(self, nonce: str, *, now: float, until: float) -> bool:
        """False if it was claimed before. None is ever dropped early to make room."""
        digest = hashlib.sha256(nonce.encode()).digest()[:16]
        with self._lock, self._db as db:
            db.execute("DELETE FROM nonces WHERE until < ?", (now,))
            added = db.execute("INSERT OR IGNORE INTO nonces VALUES (?, ?)", (digest, until))
            if not added.rowcount:
                return False
            if db.execute("SELECT count(*) FROM nonces").fetchone()[0] > self._capacity:
                raise NoncesFull
            return True

    def close(self) -> None:
        with self._lock:
            self._db.close()
