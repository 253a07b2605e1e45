"""One process at a time owns a run. The system frees the lock when that process dies."""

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
    lock = _try_lock(project, run, _PATIENCE_SECONDS)
    if lock is None:
        raise AgentctlError(
            f"Run {run} is still running in another process.",
            "Wait for it to end, or stop it there with Ctrl-C.",
        )
    return lock


def is_held(project: Project, run: str) -> bool:
    if lock := _try_lock(project, run, 0.05):
        lock.release()
    return lock is None


def with_true_status(project: Project, run: RunRecord) -> RunRecord:
    """A run whose process died is interrupted, though it could not say so."""
    if run.status != "running" or ((link := project.journal.links.of(run)) and link.is_open):
        return run
    if (lock := _try_lock(project, run.id, 0.05)) is None:
        return run
    try:
        # It may have ended in good order since it was read.
        run = project.journal.runs.starting_with(run.id)[0]
        return replace(run, status="interrupted") if run.status == "running" else run
    finally:
        lock.release()


def _try_lock(project: Project, run: str, seconds: float) -> "BaseFileLock | None":
    from filelock import FileLock, Timeout

    lock = FileLock(project.workspace.state_dir / "locks" / f"{run}.lock", thread_local=False)
    try:
        lock.acquire(timeout=seconds, poll_interval=0.01)
    except Timeout:
        return None
    return lock
