"""Brings the store up to date with the transcripts, reading only what is new in them."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISREG
from typing import BinaryIO, Protocol

import platformdirs

from agentctl.journal.claude_calls import Bookmark, Call, ClaudeCalls, Ending
from agentctl.runs.transcripts.facts import UnknownLine, read_line
from agentctl.runs.transcripts.lines import read_lines

_BATCH_BYTES = 4 << 20
_FINGERPRINT_BYTES = 4096


class Watcher(Protocol):
    def progress(self, done: int, total: int) -> None: ...
    def warn(self, message: str) -> None: ...


@dataclass(frozen=True)
class _Pending:
    path: Path
    unread_bytes: int


@contextmanager
def claude_calls(folder: Path, watcher: Watcher) -> Iterator[ClaudeCalls]:
    """The store, with all that the transcripts in `folder` add to it."""
    path = platformdirs.user_data_path("agentctl") / "claude-calls.db"
    if not (os.path.lexists(folder) or path.exists()):
        with closing(ClaudeCalls(None)) as empty:
            yield empty
        return
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with closing(_open(path)) as store:
        _catch_up(store, folder, watcher)
        yield store


def _open(path: Path) -> ClaudeCalls:
    from filelock import FileLock

    # SQLite does not wait for another process when it turns a new file to WAL.
    with FileLock(path.with_suffix(".lock")):
        return ClaudeCalls(path)


def _catch_up(store: ClaudeCalls, folder: Path, watcher: Watcher) -> None:
    def skip(error: OSError) -> None:
        # Claude Code may drop a transcript at any time.
        if not isinstance(error, FileNotFoundError):
            watcher.warn(f"Skipped {error.filename or folder}: {error.strerror}.")

    pending = list(_changed(store, folder, skip))
    done, total = 0, sum(each.unread_bytes for each in pending)
    for each in pending:
        try:
            for read in _read(store, each.path):
                watcher.progress(done + min(read, each.unread_bytes), total)
        except OSError as error:
            skip(error)
        done += each.unread_bytes


def _changed(
    store: ClaudeCalls, folder: Path, skip: Callable[[OSError], None]
) -> Iterator[_Pending]:
    for parent, _, names in os.walk(folder, onerror=skip):
        for path in (Path(parent, name) for name in sorted(names) if name.endswith(".jsonl")):
            try:
                stat = path.stat()
            except OSError as error:
                skip(error)
                continue
            mark = store.bookmark(path)
            if S_ISREG(stat.st_mode) and mark.stamp != _stamp(stat):
                added = stat.st_size - mark.offset
                yield _Pending(path, added if added > 0 else stat.st_size)


def _read(store: ClaudeCalls, path: Path) -> Iterator[int]:
    """Yields the bytes read so far whenever it has stored a batch."""
    with path.open("rb") as file:
        stat, mark = os.fstat(file.fileno()), store.bookmark(path)
        if mark.fingerprint != _fingerprint(file, mark.offset):
            mark = Bookmark(earliest=mark.earliest)  # It shrank, or was replaced.
        start = stored = file.seek(mark.offset)
        facts: list[Call | Ending] = []

        def save(stamp: str) -> int:
            mark.stamp, mark.fingerprint = stamp, _fingerprint(file, mark.offset)
            store.record(path, mark, facts)
            facts.clear()
            return mark.offset

        time = stat.st_mtime
        for line, is_whole in read_lines(file):
            try:
                if line is None or not line.isspace():
                    time, found = read_line(line, time)
                    mark.earliest = min(time, mark.earliest or time)
                    facts += found
            except UnknownLine:
                mark.unknown_lines += is_whole
            if not is_whole:
                break  # Claude Code may still be writing it, so it is read again next time.
            mark.offset = file.tell()
            if mark.offset - stored > _BATCH_BYTES:
                stored = save("")
                yield stored - start
        save(_stamp(stat))
        yield file.tell() - start


def _stamp(stat: os.stat_result) -> str:
    return f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"


def _fingerprint(file: BinaryIO, offset: int) -> bytes:
    """Of both ends of what has been read."""
    size = min(offset, _FINGERPRINT_BYTES)
    ends = (os.pread(file.fileno(), size, start) for start in (0, offset - size))
    return hashlib.sha256(b"".join(ends)).digest()
