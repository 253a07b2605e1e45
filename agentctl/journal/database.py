"""The SQLite connection: durable commits, migrations, and errors in the user's words."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from agentctl.core.errors import AgentctlError
from agentctl.journal.migrations import MIGRATIONS, Migration

_BUSY_SECONDS = 60
_HINTS = {
    "SQLITE_BUSY": "Another program keeps it locked. Close that program and try again.",
    "SQLITE_FULL": "Free some disk space, then go on with `agentctl resume`.",
    "SQLITE_CORRUPT": "Move it aside to start a new history; your agents are not in it.",
    "SQLITE_NOTADB": "Move it aside to start a new history; your agents are not in it.",
}


class Database:
    def __init__(self, path: Path | None, migrations: Sequence[Migration] = MIGRATIONS) -> None:
        """Without a path it is empty and in memory, for reading a workspace that has no journal."""
        self._path = path
        self._migrations = migrations
        with self._explained():
            self._connection = sqlite3.connect(
                path or ":memory:", timeout=_BUSY_SECONDS, isolation_level=None
            )
            self._connection.execute("PRAGMA synchronous = FULL")
            self._migrate()

    def close(self) -> None:
        self._connection.close()

    def rows(self, query: str, *values: object) -> list[Any]:
        with self._explained():
            return self._connection.execute(query, values).fetchall()

    def stream(self, query: str, *values: object) -> Iterator[Any]:
        with self._explained():
            yield from self._connection.execute(query, values)

    def run(self, statement: str, *values: object) -> int:
        """Gives the number of the row inserted."""
        with self._explained():
            return self._connection.execute(statement, values).lastrowid or 0

    def run_many(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        with self._explained():
            self._connection.executemany(statement, rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.run("BEGIN IMMEDIATE")
        with self._explained(), self._connection:
            yield

    def _version(self) -> int:
        version: int = self.rows("PRAGMA user_version")[0][0]
        if version > len(self._migrations):
            raise AgentctlError(
                f"{self._path} was written by a newer agentctl (format {version}; "
                f"this one reads up to {len(self._migrations)}).",
                "Upgrade agentctl. The journal has not been changed.",
            )
        return version

    def _migrate(self) -> None:
        if self._version() == len(self._migrations):
            return
        self.rows("PRAGMA journal_mode = WAL")
        with self.transaction():
            for migration in self._migrations[self._version() :]:
                for step in migration:
                    if isinstance(step, str):
                        self.run(step)
                    else:
                        step(self)
            self.run(f"PRAGMA user_version = {len(self._migrations)}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            code = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
            raise AgentctlError(
                f"The journal {self._path} cannot be used: {error}.",
                _HINTS.get(code, "Check that its folder is writable and the disk is not full."),
            ) from error
