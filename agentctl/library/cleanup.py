"""Removes temp agents and scratch files. Each removed agent can be restored."""

import os
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from agentctl.journal.errors import logger
from agentctl.journal.removals import Removal
from agentctl.library.agent_files import (
    StoredAgent,
    agents_of_kind,
    find_temp_file,
    remove_agent_file,
)
from agentctl.library.promotion import is_promoted, list_temp_agents
from agentctl.project.locks import scratch_dir, with_live_status
from agentctl.project.project import Project
from agentctl.project.transaction import WorkspaceTransaction
from agentctl.system.disk import remove_tree


class CleanupResult(msgspec.Struct):
    agents: list[tuple[str, str]] = []
    """Names and paths."""
    scratch: list[str] = []
    kept: dict[str, str] = {}
    """Agents that stay, and the run that needs each."""

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.agents]

    @property
    def files(self) -> list[str]:
        return [*(path for _, path in self.agents), *self.scratch]


def clean_after_run(project: Project, run: str, agents: list[StoredAgent]) -> CleanupResult:
    result = CleanupResult()
    with project.transaction() as transaction:
        in_use = _agents_in_use(project)
        for agent in agents:
            file = find_temp_file(transaction.catalog, agent.name, agent.version)
            if file and agent.name in in_use:
                result.kept[agent.name] = in_use[agent.name]
            elif file:
                path = remove_agent_file(transaction, file, "temp", "cleaned up", run=run)
                result.agents.append((file.name, path))
            elif agent.path is None and not _is_already_saved(transaction, agent):
                # It never got a file because its name was taken, but it must be restorable too.
                remove_agent_file(transaction, agent, "temp", "cleaned up", run=run)
        _log_scratch(project, transaction, [run], result)
    _drop_unremoved(project, result, remove_scratch(project, [run]))
    return result


def removable_temp_agents(project: Project) -> list[StoredAgent]:
    """Returns the temp agents that `clean_all` would remove."""
    in_use = _agents_in_use(project)
    return [agent for agent in list_temp_agents(project) if agent.name not in in_use]


def clean_all(project: Project, *, dry_run: bool) -> CleanupResult:
    """Removes the temp agents that no live or paused run needs, and completed runs' scratch."""
    unfinished = {run.id for run in project.journal.runs.unfinished()}
    folders = scratch_dir(project, "").glob("*")
    completed = {run.id for run in project.journal.runs.latest()} - unfinished
    runs = sorted(folder.name for folder in folders if folder.name in completed)
    result = _plan_cleanup(project, project.preview(), runs)
    if dry_run or not (result.agents or runs):
        return result
    with project.transaction() as transaction:
        result = _plan_cleanup(project, transaction, runs)
    _drop_unremoved(project, result, remove_scratch(project, runs))
    return result


def _plan_cleanup(
    project: Project, transaction: WorkspaceTransaction, runs: list[str]
) -> CleanupResult:
    result = CleanupResult()
    in_use = _agents_in_use(project)
    for agent in sorted(agents_of_kind(transaction.catalog, "temp"), key=lambda agent: agent.name):
        if agent.name in in_use:
            result.kept[agent.name] = in_use[agent.name]
            continue
        with suppress(FileNotFoundError):  # A preview holds no lock, so files may move.
            label = remove_agent_file(transaction, StoredAgent.read(agent), "temp", "cleaned up")
            result.agents.append((agent.name, label))
    _log_scratch(project, transaction, runs, result)
    return result


def _is_already_saved(transaction: WorkspaceTransaction, agent: StoredAgent) -> bool:
    """Whether another run has already promoted it or cleaned it up."""
    removals = transaction.journal.removals.restorable_temp(agent.name, agent.version)
    return bool(removals) or is_promoted(transaction.catalog, agent)


def _agents_in_use(project: Project) -> dict[str, str]:
    journal = project.journal
    runs = (with_live_status(project, run) for run in journal.runs.unfinished())
    holders = [run for run in runs if run.status in ("running", "paused")]
    holders += journal.temporal_links.awaiting_promotion()
    return {name: run.id for run in holders for name in journal.runs.needed_temp_agents(run)}


def _log_scratch(
    project: Project, transaction: WorkspaceTransaction, runs: list[str], result: CleanupResult
) -> None:
    for run in runs:
        for path in _files_in(scratch_dir(project, run)):
            label = project.workspace.display(path).encode(errors="replace").decode()
            result.scratch.append(label)
            transaction.log_removal(Removal("", "scratch", label, "cleaned up", time.time(), run))


def remove_scratch(project: Project, runs: list[str]) -> list[Path]:
    """Removes the runs' scratch folders. Warns of those that remain, and returns them."""
    left = []
    with project.locked():  # A finishing run and `cleanup` may remove the same folder.
        for folder in (scratch_dir(project, run) for run in runs):
            if folder.is_symlink():
                folder.unlink()
            elif folder.is_dir() and (reason := remove_tree(folder)):
                left.append(folder)
                text = "%s could not be removed completely: %s. Remove it by hand."
                logger.warning(text, project.workspace.display(folder), reason)
    return left


def _files_in(folder: Path) -> list[Path]:
    """The files and links in a tree. A folder that is gone or cannot be read is skipped."""
    files: list[Path] = []
    pending = [] if folder.is_symlink() else [folder]
    while pending:
        with suppress(OSError):
            for entry in list(os.scandir(pending.pop())):
                (pending if entry.is_dir(follow_symlinks=False) else files).append(Path(entry))
    return sorted(files)


def _drop_unremoved(project: Project, result: CleanupResult, left: list[Path]) -> None:
    if left:
        root = project.workspace.root
        result.scratch = [name for name in result.scratch if not os.path.lexists(root / name)]
