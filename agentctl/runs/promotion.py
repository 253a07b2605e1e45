"""Makes a temp agent permanent, with the uses that it had so far."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from agentctl.catalog.catalog import Catalog
from agentctl.catalog.names import check_new_name
from agentctl.core.agent import AgentSpec
from agentctl.core.errors import AgentctlError, AgentNotFound, InvalidInput
from agentctl.core.text import did_you_mean
from agentctl.journal.calls import Tally
from agentctl.runs.agent_files import (
    Stored,
    bare_name,
    occupants,
    path_for,
    remove,
    require_free,
    temp_file,
)
from agentctl.runs.changes import Change
from agentctl.runs.project import Project
from agentctl.runs.usage import count_calls, entry_for, temp_calls


@dataclass(frozen=True)
class Candidate:
    agent: Stored
    tally: Tally

    @property
    def name(self) -> str:
        return self.agent.name


def candidates(project: Project, agents: list[Stored]) -> list[Candidate]:
    journal, catalog = project.journal, project.catalog()
    selections = (temp_calls(journal, catalog, agent.name, agent.version) for agent in agents)
    return list(map(Candidate, agents, map(journal.calls.uncounted, selections)))


def is_promoted(catalog: Catalog, agent: Stored) -> bool:
    return any(twin.version == agent.version for twin in catalog.named(agent.name, "permanent"))


def temp_agents(project: Project) -> list[Stored]:
    found = (agent for agent in project.catalog().agents() if agent.kind == "temp")
    return sorted(map(Stored.read, found), key=lambda agent: agent.name)


def promotable(project: Project) -> list[Stored]:
    """One for each name: those that have files, then cleaned-up ones, the latest first."""
    files = {agent.name: agent for agent in temp_agents(project)}
    return [*files.values(), *(agent for agent in cleaned_up(project) if agent.name not in files)]


def cleaned_up(project: Project) -> Iterator[Stored]:
    """The last definition of each name, unless it has been restored or promoted since."""
    catalog = project.catalog()
    permanent = {agent.name: agent for agent in catalog.agents() if agent.kind == "permanent"}
    for removal in project.journal.removals.last_cleaned_up():
        if (heir := permanent.get(removal.name)) and (
            heir.version == removal.version or Path(heir.path or "").stat().st_mtime > removal.time
        ):
            continue
        yield Stored(removal.name, removal.content or b"")


def find_temp(project: Project, written: str) -> Stored:
    """The temp agent of that name, or else the one that was last cleaned up."""
    try:
        return _find_temp(project, written)
    except (AgentNotFound, FileNotFoundError):
        if not project.journal.runs.latest(1):
            raise
    with project.locked():  # Another process may have been moving it into the journal.
        return _find_temp(project, written)


def _find_temp(project: Project, written: str) -> Stored:
    name = bare_name(written)
    catalog = project.catalog()
    removals = project.journal.removals.restorable_temp(name)
    try:
        agent = catalog.resolve(f"${name}").agent
    except AgentNotFound as error:
        if error.broken_file:
            raise
        agent = None
    if agent and agent.kind == "temp":
        return Stored.read(agent)
    if removals:
        return Stored(name, removals[0].content or b"")
    try:
        agent = project.resolve(name, catalog).agent
    except AgentNotFound as error:
        others = (each for each in project.journal.removals.restorable_names() if each != name)
        raise AgentNotFound(name, error.message, did_you_mean(name, others) or error.hint) from None
    if agent.kind == "claude":
        raise InvalidInput(
            f"{agent.id} is one of Claude Code's files; only temp agents are promoted.",
            f"Make a copy of your own with `agentctl import {shlex.quote(agent.path or '')}`.",
        )
    raise InvalidInput(f"{agent.id} is a {agent.kind} agent already; only temp ones are promoted.")


def promote(
    project: Project,
    agent: Stored,
    *,
    edited: Stored | None = None,
    new_name: str | None = None,
    force: bool = False,
) -> AgentSpec:
    """Raises `NameTaken` unless `force`; what it overwrites can be restored."""
    name = check_new_name((edited or agent).name if new_name is None else new_name)
    result = (edited or agent).called(name, "permanent")
    with project.changing() as change:
        change.entry(name)  # A broken registry stops the promotion before any file is touched.
        # Since the agent was offered, another run may have cleaned it up, or made another.
        source = temp_file(change.catalog, agent.name, agent.version)
        if source and _header(source) != _header(agent):
            if agent.path:
                raise AgentctlError(
                    f"{change.workspace.display(agent.path)} changed after it was offered.",
                    f"Look at it, then run `agentctl promote {agent.name}`.",
                )
            source = None
        if spec := _already_there(change, result):
            if source and source.path:
                change.write(source.path, source.content, None)
        else:
            if not force:
                hint = f"Use `agentctl promote {agent.name} --as NEW`, or --force to overwrite it."
                require_free(change, name, "permanent", path_for(change, name, "permanent"), hint)
            spec = _place(change, source, result)
        for removal in change.journal.removals.restorable_temp(agent.name, agent.version):
            change.mark_restored(removal)
        change.set_entry(name, entry_for(change, spec))
        calls = temp_calls(change.journal, change.catalog, agent.name, agent.version)
        count_calls(change, calls, spec)
        return spec


def _already_there(change: Change, result: Stored) -> AgentSpec | None:
    """Several runs of one flow may all promote the same definition."""
    match change.catalog.named(result.name, "permanent"):
        case [twin] if twin.version == result.version:
            return twin if _header(result) == _header(Stored.read(twin)) else None
    return None


def _header(agent: Stored) -> dict[str, object]:
    """Without the date, in which two files of one definition may differ."""
    return {**agent.parsed.fields, "created": None}


def _place(change: Change, source: Stored | None, result: Stored) -> AgentSpec:
    name = result.name
    target = path_for(change, name, "permanent")
    for path in occupants(change, name, "permanent", target):
        old = _occupant(change, path, name)
        # As after an edit, the entry and its count stay with the name.
        entry = None if old.name == name else change.entry(old.name)
        remove(change, old, "permanent", "overwritten", entry=entry)
        if entry is not None:
            change.set_entry(old.name, None)
    if source and source.path:
        # One rename, so that the agent is in exactly one place at every instant.
        change.move(source.path, target)
    change.write(target, source.content if source else None, result.content)
    return result.parsed.spec("permanent", path=target)


def _occupant(change: Change, path: Path, name: str) -> Stored:
    """A file may define an agent of another name than its own."""
    owners = (agent.name for agent in change.catalog.agents() if agent.path == str(path))
    return Stored(next(owners, name), path.read_bytes(), path)
