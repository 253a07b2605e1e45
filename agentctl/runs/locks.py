"""One process at a time owns a run. The system frees the lock when that process dies."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from agentctl.core.errors import AgentctlError
from agentctl.journal.runs import RunRecord
from agentctl.runs.project import Project

if TYPE_CHECKING:
    from filelock import BaseFileLock

# Long enough to outlast another process that is only looking.
_PATIENCE_SECONDS = 0.5


def scratch_dir(project: Project, run: str) -> Path:
    return project.workspace.state_dir / "runs" / run


def take(project: Project, run: str) -> "BaseFileLock":
    from filelock import FileLock, Timeout

    lock = FileLock(_path(project, run), thread_local=False)
    with project.explaining_refusals():
        try:
            lock.acquire(timeout=_PATIENCE_SECONDS, poll_interval=0.01)
        except Timeout:
            raise AgentctlError(
                f"Run {run} is still running in another process.",
                "Wait for it to end, or stop it there with Ctrl-C.",
            ) from None
    return lock


def is_held(project: Project, run: str) -> bool:
    with _looking(project, run) as held:
        return held


def with_true_status(project: Project, run: RunRecord) -> RunRecord:
    """A run whose process died is interrupted, though it could not say so."""
    if run.status != "running" or ((link := project.journal.links.of(run)) and link.is_open):
        return run
    with _looking(project, run.id) as held:
        if held:
            return run
        # It may have ended in good order since it was read.
        run = project.journal.runs.starting_with(run.id)[0]
        return replace(run, status="interrupted") if run.status == "running" else run


@contextmanager
def _looking(project: Project, run: str) -> Iterator[bool]:
    """Whether a process owns the run. Unlike a `FileLock`, this needs no right to write."""
    try:
        file = _path(project, run).open("rb")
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


def _path(project: Project, run: str) -> Path:
    return project.workspace.state_dir / "locks" / f"{run}.lock"
