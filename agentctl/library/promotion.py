"""Promotes a temp agent to a permanent one, keeping its usage history."""

import shlex
from collections.abc import Iterator
from pathlib import Path

import msgspec

from agentctl.catalog.catalog import Catalog
from agentctl.catalog.names import check_new_name
from agentctl.core.agent import AgentSpec
from agentctl.core.errors import AgentctlError, AgentNotFound, InvalidInput
from agentctl.core.typos import did_you_mean
from agentctl.journal.aggregates import CallStats
from agentctl.library.agent_files import (
    StoredAgent,
    agent_path,
    agents_of_kind,
    bare_name,
    conflicting_files,
    find_temp_file,
    remove_agent_file,
    require_name_available,
)
from agentctl.library.usage import build_registry_entry, credit_calls, select_temp_calls
from agentctl.project.project import Project
from agentctl.project.transaction import WorkspaceTransaction


class PromotionCandidate(msgspec.Struct, frozen=True):
    agent: StoredAgent
    stats: CallStats

    @property
    def name(self) -> str:
        return self.agent.name


def promotion_candidates(project: Project, agents: list[StoredAgent]) -> list[PromotionCandidate]:
    journal, catalog = project.journal, project.catalog()
    selections = (select_temp_calls(journal, catalog, temp.name, temp.version) for temp in agents)
    return list(map(PromotionCandidate, agents, map(journal.calls.uncounted, selections)))


def is_promoted(catalog: Catalog, agent: StoredAgent) -> bool:
    return any(other.version == agent.version for other in catalog.named(agent.name, "permanent"))


def list_temp_agents(project: Project) -> list[StoredAgent]:
    agents = agents_of_kind(project.catalog(), "temp")
    return sorted(map(StoredAgent.read, agents), key=lambda agent: agent.name)


def promotable_agents(project: Project) -> list[StoredAgent]:
    """Returns one temp agent per name: those with files, then cleaned-up ones, newest first."""
    files = {agent.name: agent for agent in list_temp_agents(project)}
    removed = (agent for agent in cleaned_up_agents(project) if agent.name not in files)
    return [*files.values(), *removed]


def cleaned_up_agents(project: Project) -> Iterator[StoredAgent]:
    """Yields the last cleaned-up definition of each name, unless since restored or promoted."""
    permanent = {agent.name: agent for agent in agents_of_kind(project.catalog(), "permanent")}
    for removal in project.journal.removals.last_cleaned_up():
        if (existing := permanent.get(removal.name)) and (
            existing.version == removal.version
            or Path(existing.path or "").stat().st_mtime > removal.time
        ):
            continue
        yield StoredAgent(removal.name, removal.content or b"")


def find_temp_agent(project: Project, reference: str) -> StoredAgent:
    """Returns the temp agent of that name, or else the one that was last cleaned up."""
    try:
        return _find_temp_agent(project, reference)
    except (AgentNotFound, FileNotFoundError):
        if not project.journal.runs.latest(1):
            raise
    with project.locked():  # Another process may have been moving it into the journal.
        return _find_temp_agent(project, reference)


def _find_temp_agent(project: Project, reference: str) -> StoredAgent:
    name = bare_name(reference)
    catalog = project.catalog()
    removals = project.journal.removals.restorable_temp(name)
    try:
        agent = catalog.resolve(f"${name}").agent
    except AgentNotFound as error:
        if error.broken_file:
            raise
        agent = None
    if agent and agent.kind == "temp":
        return StoredAgent.read(agent)
    if removals:
        return StoredAgent(name, removals[0].content or b"")
    try:
        agent = project.resolve(name, catalog).agent
    except AgentNotFound as error:
        others = (other for other in project.journal.removals.restorable_names() if other != name)
        raise AgentNotFound(name, error.message, did_you_mean(name, others) or error.hint) from None
    if agent.kind == "claude":
        raise InvalidInput(
            f"{agent.id} is one of Claude Code's files; only temp agents are promoted.",
            f"Make a copy of your own with `agentctl import {shlex.quote(agent.path or '')}`.",
        )
    raise InvalidInput(f"{agent.id} is a {agent.kind} agent already; only temp ones are promoted.")


def promote_agent(
    project: Project,
    agent: StoredAgent,
    *,
    edited: StoredAgent | None = None,
    new_name: str | None = None,
    force: bool = False,
) -> AgentSpec:
    """Makes the agent permanent. A taken name raises `NameTaken`, unless `force` is set.

    An agent that `force` overwrites can be restored.
    """
    name = check_new_name((edited or agent).name if new_name is None else new_name)
    promoted = (edited or agent).renamed(name, "permanent")
    with project.transaction() as transaction:
        transaction.entry(name)  # A broken registry stops the promotion before any file is touched.
        # Since the agent was offered, another run may have cleaned it up, or replaced it.
        source = find_temp_file(transaction.catalog, agent.name, agent.version)
        if source and _frontmatter(source) != _frontmatter(agent):
            if agent.path:
                raise AgentctlError(
                    f"{transaction.workspace.display(agent.path)} changed after it was offered.",
                    f"Look at it, then run `agentctl promote {agent.name}`.",
                )
            source = None
        if spec := _find_identical_permanent(transaction.catalog, promoted):
            if source and source.path:
                transaction.write(source.path, source.content, None)
        else:
            if not force:
                hint = f"Use `agentctl promote {agent.name} --as NEW`, or --force to overwrite it."
                target = agent_path(transaction, name, "permanent")
                require_name_available(transaction, name, "permanent", target, hint)
            spec = _write_permanent(transaction, source, promoted)
        for removal in transaction.journal.removals.restorable_temp(agent.name, agent.version):
            transaction.mark_restored(removal)
        transaction.set_entry(name, build_registry_entry(transaction, spec))
        calls = select_temp_calls(project.journal, transaction.catalog, agent.name, agent.version)
        credit_calls(transaction, calls, spec)
        return spec


def _find_identical_permanent(catalog: Catalog, promoted: StoredAgent) -> AgentSpec | None:
    """Finds an identical permanent agent: several runs may promote the same definition."""
    match catalog.named(promoted.name, "permanent"):
        case [other] if other.version == promoted.version:
            is_same = _frontmatter(promoted) == _frontmatter(StoredAgent.read(other))
            return other if is_same else None
    return None


def _frontmatter(agent: StoredAgent) -> dict[str, object]:
    """Returns the frontmatter without `created`, which differs between copies of a definition."""
    return {**agent.parsed.fields, "created": None}


def _write_permanent(
    transaction: WorkspaceTransaction, source: StoredAgent | None, promoted: StoredAgent
) -> AgentSpec:
    name = promoted.name
    target = agent_path(transaction, name, "permanent")
    for path in conflicting_files(transaction, name, "permanent", target):
        # The agent that a file defines may not have the file's name.
        owners = (agent.name for agent in transaction.catalog.agents() if agent.path == str(path))
        old = StoredAgent(next(owners, name), path.read_bytes(), path)
        # As with an edit, the registry entry and its usage count stay with the name.
        remove_agent_file(transaction, old, "permanent", "overwritten", drop_entry=old.name != name)
    if source and source.path:
        # One rename, so that the agent is in exactly one place at every instant.
        transaction.move(source.path, target)
    transaction.write(target, source.content if source else None, promoted.content)
    return promoted.parsed.to_spec("permanent", path=target)
