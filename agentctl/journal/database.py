"""The SQLite connection: durable commits, migrations, and a read-only fallback."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import msgspec

from agentctl.journal import errors

Migration = Sequence[str | Callable[["Database"], None]]

# SQLite blocks this long at a time, and cannot be interrupted by signals meanwhile.
BUSY_TIMEOUT_SECONDS = 2.0
LOCK_TIMEOUT_SECONDS = 60.0
# A commit rewrites a whole page of each table and index that it changes, so pages are small.
# A journal keeps the size that it was created with.
_PAGE_BYTES = 2048
# After this many pages SQLite reuses the WAL, which is quicker to sync than a file that grows.
_WAL_PAGES = 250

should_stop_waiting: ContextVar[Callable[[], bool]] = ContextVar(
    "stop_waiting", default=lambda: False
)
"""Ends the wait for a lock early, for a caller whose Ctrl-C raises nothing."""


class Database:
    def __init__(self, path: Path | None, migrations: Sequence[Migration]) -> None:
        """Opens and migrates it. Without a path it is empty and in memory."""
        self._path = path
        self._migrations = migrations
        self._is_read_only = False
        self._inode: int | None = None
        self.on_removed: Callable[[], None] = lambda: None
        """Called before a transaction if the open file is no longer at its path."""
        self._connection = _connect(":memory:")
        if path is None:
            self._migrate()
            return
        try:
            self._open_to_write(path)
        except errors.JournalUnwritable:
            if not os.access(path, os.R_OK):
                raise
            self._open_to_read(path)

    def close(self) -> None:
        self._connection.close()

    def is_removed(self) -> bool:
        """Whether the open file was deleted or replaced. In a folder that was moved, it is not."""
        if self._path is None or self._inode is None:
            return False
        try:
            return self._path.stat().st_ino != self._inode
        except FileNotFoundError:
            return self._path.parent.parent.exists()
        except OSError:
            return False

    def write_back(self) -> None:
        """Writes a removed database to its path again, from the connection that is still open."""
        assert self._path
        path, draft = self._path, Path(f"{self._path}.{os.getpid()}.tmp")
        stale = [file for end in ("-wal", "-shm") if (file := Path(f"{path}{end}")).exists()]
        try:
            with self._translate_errors(), closing(_connect(draft)) as copy:
                self._connection.backup(copy)
            os.link(draft, path)  # Unlike a rename, it never replaces another process's journal.
        except FileExistsError:
            raise errors.JournalError(
                f"The journal {path} was removed during the run, and another has taken its place."
            ) from None
        finally:
            draft.unlink(missing_ok=True)
        for file in stale:
            file.unlink(missing_ok=True)
        self._open_to_write(path)

    def query(self, query: str, *values: object) -> list[Any]:
        with self._translate_errors():
            return self._execute_with_retry(query, values).fetchall()

    def stream(self, query: str, *values: object) -> Iterator[Any]:
        with self._translate_errors():
            yield from self._execute_with_retry(query, values)

    def execute(self, statement: str, *values: object) -> int:
        """Runs a statement that writes, and returns the id of the row that it inserted."""
        if self._is_read_only and self._path:
            self._open_to_write(self._path)
        try:  # As `_translate_errors`, which takes longer than most statements.
            return self._execute_with_retry(statement, values).lastrowid or 0
        except sqlite3.DatabaseError as error:
            raise errors.to_journal_error(error, self._path) from error

    def execute_many(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        with self._translate_errors():
            self._connection.executemany(statement, rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self.is_removed():
            self.on_removed()
        self.execute("BEGIN IMMEDIATE")
        try:
            with self._connection:
                yield
        except sqlite3.DatabaseError as error:
            raise errors.to_journal_error(error, self._path) from error

    def _execute_with_retry(self, statement: str, values: Sequence[object]) -> sqlite3.Cursor:
        started, has_warned = time.monotonic(), False
        while True:
            try:
                return self._connection.execute(statement, values)
            except sqlite3.OperationalError as error:
                waited = time.monotonic() - started
                can_retry = errors.is_locked(error) and waited <= LOCK_TIMEOUT_SECONDS
                if not can_retry or should_stop_waiting.get()():
                    raise
            if waited >= BUSY_TIMEOUT_SECONDS and not has_warned:
                has_warned = True
                text = "Another program has locked %s. Waiting for up to %g seconds."
                errors.logger.warning(text, self._path, LOCK_TIMEOUT_SECONDS)
            time.sleep(0.01)  # SQLite does not wait at all for some locks.

    def _open_to_write(self, path: Path) -> None:
        if path.exists() and not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
            message = f"The journal {path} is read-only."
            raise errors.JournalUnwritable(message, errors.WRITE_ACCESS_HINT)
        if _has_wal(path):
            # Check the format read-only: closing a writable connection would checkpoint the WAL
            # into a file that must be left alone.
            with self._try_connection(_uri(path, "mode=ro"), keep=False):
                self._version()
        with self._try_connection(path, keep=True):
            self.query("PRAGMA synchronous = FULL")
            self.query(f"PRAGMA wal_autocheckpoint = {_WAL_PAGES}")
            self._migrate()
        self._inode = path.stat().st_ino

    def _open_to_read(self, path: Path) -> None:
        """Opens it read-only. An older format is migrated in an in-memory copy."""
        # Without a WAL the file is complete, and `immutable` keeps SQLite from creating one.
        parameters = "mode=ro&readonly_shm=1" if _has_wal(path) else "immutable=1"
        with self._try_connection(_uri(path, parameters), keep=True):
            if self._version() < len(self._migrations):
                with closing(self._connection) as stored:
                    self._connection = _connect(":memory:")
                    stored.backup(self._connection)
                self._migrate()
        self._is_read_only = True

    @contextmanager
    def _try_connection(self, target: Path | str, *, keep: bool) -> Iterator[None]:
        """Switches to a new connection, and back again on an error or unless `keep` is set."""
        before = self._connection, self._is_read_only
        with self._translate_errors():
            self._connection, self._is_read_only = _connect(target), False
            is_kept = False
            try:
                yield
                is_kept = keep
            finally:
                (before[0] if is_kept else self._connection).close()
                if not is_kept:
                    self._connection, self._is_read_only = before

    def _version(self) -> int:
        version: int = self.query("PRAGMA user_version")[0][0]
        if version > len(self._migrations):
            raise errors.newer_format_error(self._path, version, len(self._migrations))
        return version

    def _migrate(self) -> None:
        if self._version() == len(self._migrations):
            return
        self.query(f"PRAGMA page_size = {_PAGE_BYTES}")
        self.query("PRAGMA journal_mode = WAL")
        with self.transaction():
            for migration in self._migrations[self._version() :]:
                for step in migration:
                    if isinstance(step, str):
                        self.execute(step)
                    else:
                        step(self)
            self.execute(f"PRAGMA user_version = {len(self._migrations)}")

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
            raise errors.to_journal_error(error, self._path) from error


class Store:
    """Base class for the queries on one subject of a database."""

    def __init__(self, database: Database) -> None:
        self._db = database


def _connect(target: Path | str) -> sqlite3.Connection:
    is_uri = isinstance(target, str)
    return sqlite3.connect(target, timeout=BUSY_TIMEOUT_SECONDS, isolation_level=None, uri=is_uri)


def _uri(path: Path, parameters: str) -> str:
    return f"{path.absolute().as_uri()}?{parameters}"


def _has_wal(path: Path) -> bool:
    try:
        return Path(f"{path.resolve()}-wal").stat().st_size > 0
    except OSError:
        return False
