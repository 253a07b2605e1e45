"""Run locks: one process at a time owns a run, and the OS releases the lock if it dies."""

import fcntl
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from agentctl.core.errors import AgentctlError
from agentctl.journal.runs import RunRecord
from agentctl.project.project import Project, wait_for_lock
from agentctl.project.provenance import Provenance
from agentctl.system.orphans import children_inherit_lock

if TYPE_CHECKING:
    from filelock import BaseFileLock

# Long enough to outlast another process that is only probing the lock.
_ACQUIRE_TIMEOUT_SECONDS = 0.5


def scratch_dir(project: Project, run: str) -> Path:
    return _checked(project, project.workspace.run_dir(_file_name(run)))


def snapshots_dir(project: Project, run: str) -> Path:
    return _checked(project, project.workspace.state_dir / "snapshots" / _file_name(run))


def acquire_run_lock(project: Project, run: str) -> "BaseFileLock":
    """Locks a run. If its last process was killed, this waits for that one's children to end."""
    from filelock import FileLock, Timeout

    lock = FileLock(_lock_path(project, run), thread_local=False)
    with project.translate_write_errors(), ExitStack() as on_error:
        try:
            lock.acquire(timeout=_ACQUIRE_TIMEOUT_SECONDS, poll_interval=0.01)
        except Timeout:
            raise AgentctlError(
                f"Run {run} is still running in another process.",
                "Wait for it to end, or stop it there with Ctrl-C.",
            ) from None
        on_error.callback(lock.release)
        if (children := _lock_path(project, run, "children")).exists():
            holder = f"A program that run {run} started before it was killed"
            with wait_for_lock(FileLock(children), holder, "is still running"):
                children.unlink(missing_ok=True)
        on_error.pop_all()
    project.run_locks[run] = lock
    return lock


@contextmanager
def lock_for_children(project: Project, run: str) -> Iterator[None]:
    """Holds the lock that `acquire_run_lock` waits for if this process is killed in the block."""
    path = _lock_path(project, run, "children")
    with project.translate_write_errors():
        file = path.open("a+b")
    with file, children_inherit_lock(file):
        try:
            yield
        finally:
            # If it cannot be removed, the next process finds it unlocked.
            with suppress(OSError):
                path.unlink()


def is_run_locked(project: Project, run: str) -> bool:
    with _probe_lock(project, run) as held:
        return held


def with_live_status(project: Project, run: RunRecord) -> RunRecord:
    """Returns the run, marked as interrupted if its process died without recording that."""
    link = project.journal.temporal_links.latest(run) if run.status == "running" else None
    if run.status != "running" or (link and link.is_open):
        return run
    with _probe_lock(project, run.id) as held:
        if held:
            return run
        # It may have finished normally since it was read.
        run = project.journal.runs.find_by_prefix(run.id)[0]
        return replace(run, status="interrupted") if run.status == "running" else run


@contextmanager
def _probe_lock(project: Project, run: str) -> Iterator[bool]:
    """Yields whether a process owns the run. Unlike `FileLock`, it needs no write permission."""
    try:
        file = _lock_path(project, run).open("rb")
    except FileNotFoundError:
        yield False
        return
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            held = False
        except BlockingIOError:
            held = True
        yield held


def _lock_path(project: Project, run: str, suffix: str = "lock") -> Path:
    return _checked(project, project.workspace.state_dir / "locks" / f"{_file_name(run)}.{suffix}")


def _checked(project: Project, path: Path) -> Path:
    """The path, unless an untrusted link leads it elsewhere."""
    Provenance(project.workspace).resolve(path)
    return path


def _file_name(run: str) -> str:
    """A run's id as one name. In a stranger's journal, an id could be a path."""
    return re.sub(r"[^\w-]", "_", run)
