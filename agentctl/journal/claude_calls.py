"""A per-user database of Claude Code's sub-agent calls, which outlives its transcripts."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import astuple

from agentctl.journal.database import Database

_MIGRATIONS: list[tuple[str, ...]] = [
    (
        # `agent` is NULL for a background task whose start has not been read, or was no agent's.
        """CREATE TABLE calls (
            id TEXT PRIMARY KEY,
            agent TEXT,
            time REAL,
            status TEXT,
            seconds REAL,
            ended REAL
        ) WITHOUT ROWID""",
        """CREATE TABLE transcripts (
            path BLOB PRIMARY KEY,
            stamp TEXT NOT NULL,
            offset INTEGER NOT NULL,
            fingerprint BLOB NOT NULL,
            unknown_lines INTEGER NOT NULL,
            earliest REAL
        ) WITHOUT ROWID""",
    )
]


class ClaudeCall(msgspec.Struct, frozen=True):
    id: str
    agent: str
    time: float


class ClaudeCallEnd(msgspec.Struct, frozen=True):
    id: str
    status: Literal["passed", "failed"]
    seconds: float | None
    time: float
    in_background: bool = False
    """If so, it may be in another transcript than its call, and be read first."""


class Bookmark(msgspec.Struct):
    """How far a transcript has been read."""

    stamp: str = ""
    """Identifies the file's state when it was read to the end; empty while there is more."""
    offset: int = 0
    fingerprint: bytes = b""
    unknown_lines: int = 0
    earliest: float | None = None


class ClaudeCallStats(msgspec.Struct, frozen=True):
    agent: str
    calls: int = 0
    passed: int = 0
    failed: int = 0
    last: float | None = None


class TranscriptCoverage(msgspec.Struct, frozen=True):
    transcripts: int
    unknown_lines: int
    earliest: float | None


class ClaudeCallStore:
    def __init__(self, path: Path | None) -> None:
        self._db = Database(path, _MIGRATIONS)
        # A bookmark commits with its calls, so whatever a power cut loses is read again.
        self._db.execute("PRAGMA synchronous = NORMAL")
        self.close = self._db.close

    def bookmark(self, transcript: Path) -> Bookmark:
        rows = self._db.query("SELECT * FROM transcripts WHERE path = ?", os.fsencode(transcript))
        return Bookmark(*rows[0][1:]) if rows else Bookmark()

    def record(
        self, transcript: Path, bookmark: Bookmark, entries: Iterable[ClaudeCall | ClaudeCallEnd]
    ) -> None:
        """Stores calls and the bookmark. Idempotent, since resumed sessions repeat lines."""
        with self._db.transaction():
            for entry in entries:
                if isinstance(entry, ClaudeCall):
                    self._record_start(entry)
                else:
                    self._record_end(entry)
            self._db.execute(
                "INSERT OR REPLACE INTO transcripts VALUES (?, ?, ?, ?, ?, ?)",
                *(os.fsencode(transcript), *astuple(bookmark)),
            )

    def _record_start(self, call: ClaudeCall) -> None:
        self._db.execute(
            "INSERT INTO calls (id, agent, time) VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE "
            "SET agent = ?2, time = min(coalesce(time, ?3), ?3)",
            *(call.id, call.agent, call.time),
        )

    def _record_end(self, end: ClaudeCallEnd) -> None:
        if end.in_background:
            self._db.execute("INSERT OR IGNORE INTO calls (id) VALUES (?)", end.id)
        self._db.execute(
            "UPDATE calls SET status = ?2, seconds = coalesce(?3, seconds), ended = ?4 "
            "WHERE id = ?1 AND coalesce(ended, ?4) <= ?4",
            *(end.id, end.status, end.seconds, end.time),
        )

    def since(self, time: float) -> list[ClaudeCallStats]:
        """Totals by agent since `time`, the most called first."""
        rows = self._db.query(
            "SELECT agent, count(*), sum(status IS 'passed'), sum(status IS 'failed'), max(time) "
            "FROM calls WHERE time >= ? GROUP BY agent ORDER BY 2 DESC, 1",
            time,
        )
        return [ClaudeCallStats(*row) for row in rows]

    def durations(self, since: float) -> dict[str, list[float]]:
        found: dict[str, list[float]] = {}
        query = "SELECT agent, seconds FROM calls WHERE time >= ? AND seconds IS NOT NULL"
        for agent, seconds in self._db.stream(query, since):
            found.setdefault(agent, []).append(seconds)
        return found

    def coverage(self) -> TranscriptCoverage:
        query = "SELECT count(*), coalesce(sum(unknown_lines), 0), min(earliest) FROM transcripts"
        return TranscriptCoverage(*self._db.query(query)[0])
