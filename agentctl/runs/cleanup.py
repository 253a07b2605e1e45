"""Takes temp agents and scratch files away, keeping each agent so that it can be restored."""

import shutil
import time
from dataclasses import dataclass, field

from agentctl.journal.removals import Removal
from agentctl.runs.agent_files import Stored, remove
from agentctl.runs.changes import Change
from agentctl.runs.locks import scratch_dir, with_true_status
from agentctl.runs.project import Project
from agentctl.runs.promotion import temp_agents


@dataclass
class Cleaned:
    agents: list[tuple[str, str]] = field(default_factory=list)
    """Names and paths."""
    scratch: list[str] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)
    """Agents that stay, and the run that needs each."""


def clean_after_run(project: Project, run: str, agents: list[Stored]) -> Cleaned:
    cleaned = Cleaned()
    with project.changing() as change:
        needed = _needed(project)
        for agent in agents:
            files = map(Stored.read, change.catalog.named(agent.name, "temp"))
            file = next((file for file in files if file.version == agent.version), None)
            if file and agent.name in needed:
                cleaned.kept[agent.name] = needed[agent.name]
            elif file:
                cleaned.agents.append(
                    (file.name, remove(change, file, "temp", "cleaned up", run=run))
                )
            elif agent.path is None:
                # Another file had its name, so it never got one. It can be restored all the same.
                remove(change, agent, "temp", "cleaned up", run=run)
        _log_scratch(project, change, [run], cleaned)
    _remove_scratch(project, [run])
    return cleaned


def clean_all(project: Project, *, dry_run: bool) -> Cleaned:
    """Every temp agent that no live or paused run needs, and the scratch of completed runs."""
    unfinished = {run.id for run in project.journal.runs.unfinished()}
    folders = scratch_dir(project, "").glob("*")
    known = {run.id for run in project.journal.runs.latest()} - unfinished
    runs = sorted(folder.name for folder in folders if folder.name in known)
    preview = Change(project.workspace, project.journal, project.catalog())
    cleaned = _plan_all(project, preview, runs)
    if dry_run or not (cleaned.agents or runs):
        return cleaned
    with project.changing() as change:
        cleaned = _plan_all(project, change, runs)
    _remove_scratch(project, runs)
    return cleaned


def _plan_all(project: Project, change: Change, runs: list[str]) -> Cleaned:
    cleaned = Cleaned()
    needed = _needed(project)
    for agent in temp_agents(project):
        if agent.name in needed:
            cleaned.kept[agent.name] = needed[agent.name]
        else:
            cleaned.agents.append((agent.name, remove(change, agent, "temp", "cleaned up")))
    _log_scratch(project, change, runs, cleaned)
    return cleaned


def _needed(project: Project) -> dict[str, str]:
    runs = (with_true_status(project, run) for run in project.journal.runs.unfinished())
    return {
        name: run.id
        for run in runs
        if run.status in ("running", "paused")
        for name in project.journal.runs.needs(run)
    }


def _log_scratch(project: Project, change: Change, runs: list[str], cleaned: Cleaned) -> None:
    for run in runs:
        for path in sorted(scratch_dir(project, run).rglob("*")):
            if path.is_symlink() or not path.is_dir():
                shown = project.workspace.display(path).encode(errors="replace").decode()
                cleaned.scratch.append(shown)
                change.log_removal(Removal("", "scratch", shown, "cleaned up", time.time(), run))


def _remove_scratch(project: Project, runs: list[str]) -> None:
    for folder in (scratch_dir(project, run) for run in runs):
        if folder.is_dir():
            shutil.rmtree(folder)
