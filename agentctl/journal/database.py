"""The SQLite connection: durable commits, migrations, and reading where nothing can be written."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import msgspec

from agentctl.journal import troubles
from agentctl.journal.migrations import MIGRATIONS, Migration

# SQLite waits this long at a time, deaf to signals.
QUIET_SECONDS = 2.0
PATIENCE_SECONDS = 60.0

gives_up: ContextVar[Callable[[], bool]] = ContextVar("gives_up", default=lambda: False)
"""Ends the wait for a lock early, for a caller whose Ctrl-C raises nothing."""


class Database:
    def __init__(self, path: Path | None, migrations: Sequence[Migration] = MIGRATIONS) -> None:
        """Without a path it is empty and in memory, for reading a workspace that has no journal."""
        self._path = path
        self._migrations = migrations
        self._only_reads = False
        self._connection = _connect(":memory:")
        if path is None:
            self._migrate()
            return
        try:
            self._open_to_write(path)
        except troubles.Unwritable:
            if not os.access(path, os.R_OK):
                raise
            self._open_to_read(path)

    def close(self) -> None:
        self._connection.close()

    def rows(self, query: str, *values: object) -> list[Any]:
        try:
            return self._execute(query, values).fetchall()
        except sqlite3.DatabaseError as error:
            raise troubles.explained(error, self._path) from error

    def stream(self, query: str, *values: object) -> Iterator[Any]:
        with self._explained():
            yield from self._execute(query, values)

    def run(self, statement: str, *values: object) -> int:
        """Gives the number of the row inserted."""
        if self._only_reads and self._path:
            self._open_to_write(self._path)
        try:
            return self._execute(statement, values).lastrowid or 0
        except sqlite3.DatabaseError as error:
            raise troubles.explained(error, self._path) from error

    def run_many(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        with self._explained():
            self._connection.executemany(statement, rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.run("BEGIN IMMEDIATE")
        try:
            with self._connection:
                yield
        except sqlite3.DatabaseError as error:
            raise troubles.explained(error, self._path) from error

    def _execute(self, statement: str, values: Sequence[object]) -> sqlite3.Cursor:
        began, has_said = time.monotonic(), False
        while True:
            try:
                return self._connection.execute(statement, values)
            except sqlite3.OperationalError as error:
                waited = time.monotonic() - began
                if not troubles.is_locked(error) or waited > PATIENCE_SECONDS or gives_up.get()():
                    raise
            if waited >= QUIET_SECONDS and not has_said:
                has_said = True
                text = "Another program has locked %s. Waiting for up to %g seconds."
                troubles.logger.warning(text, self._path, PATIENCE_SECONDS)
            time.sleep(0.01)  # SQLite does not wait at all for some locks.

    def _open_to_write(self, path: Path) -> None:
        if path.exists() and not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
            raise troubles.Unwritable(f"The journal {path} is read-only.", troubles.GET_ACCESS)
        if _has_log(path):
            # Closing a connection that may write folds the log into the file, also a refused one.
            with self._trying(_uri(path, "mode=ro"), keep=False):
                self._version()
        with self._trying(path, keep=True):
            self.rows("PRAGMA synchronous = FULL")
            self._migrate()

    def _open_to_read(self, path: Path) -> None:
        """An older format is migrated in memory."""
        # Without a log the file is whole, and `immutable` keeps SQLite from making one.
        how = "mode=ro&readonly_shm=1" if _has_log(path) else "immutable=1"
        with self._trying(_uri(path, how), keep=True):
            if self._version() < len(self._migrations):
                with closing(self._connection) as stored:
                    self._connection = _connect(":memory:")
                    stored.backup(self._connection)
                self._migrate()
        self._only_reads = True

    @contextmanager
    def _trying(self, target: Path | str, *, keep: bool) -> Iterator[None]:
        """Uses another connection, and stays with it only if all goes well."""
        before = self._connection, self._only_reads
        with self._explained():
            self._connection, self._only_reads = _connect(target), False
            is_kept = False
            try:
                yield
                is_kept = keep
            finally:
                (before[0] if is_kept else self._connection).close()
                if not is_kept:
                    self._connection, self._only_reads = before

    def _version(self) -> int:
        version: int = self.rows("PRAGMA user_version")[0][0]
        if version > len(self._migrations):
            raise troubles.too_new(self._path, version, len(self._migrations))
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
        except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
            raise troubles.explained(error, self._path) from error


def _connect(target: Path | str) -> sqlite3.Connection:
    is_uri = isinstance(target, str)
    return sqlite3.connect(target, timeout=QUIET_SECONDS, isolation_level=None, uri=is_uri)


def _uri(path: Path, how: str) -> str:
    return f"{path.absolute().as_uri()}?{how}"


def _has_log(path: Path) -> bool:
    try:
        return Path(f"{path.resolve()}-wal").stat().st_size > 0
    except OSError:
        return False
