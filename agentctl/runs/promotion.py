"""Makes a temp agent permanent, with the uses that it had so far."""

from dataclasses import dataclass
from pathlib import Path

from agentctl.catalog.names import check_new_name
from agentctl.core.agent import NAMESPACE, AgentSpec
from agentctl.core.errors import AgentNotFound, InvalidInput
from agentctl.core.text import did_you_mean
from agentctl.journal.calls import Selection, Tally
from agentctl.runs.agent_files import Stored, occupants, path_for, remove, require_free
from agentctl.runs.changes import Change
from agentctl.runs.project import Project
from agentctl.runs.usage import count_calls, entry_for


@dataclass(frozen=True)
class Candidate:
    agent: Stored
    tally: Tally

    @property
    def name(self) -> str:
        return self.agent.name


def candidates(project: Project, agents: list[Stored]) -> list[Candidate]:
    tallies = project.journal.calls.uncounted_by_agent("temp")
    return [Candidate(a, tallies.get((NAMESPACE + a.name, "temp"), Tally())) for a in agents]


def temp_agents(project: Project) -> list[Stored]:
    found = (agent for agent in project.catalog().agents() if agent.kind == "temp")
    return sorted(map(Stored.read, found), key=lambda agent: agent.name)


def find_temp(project: Project, written: str) -> Stored:
    """The temp agent of that name, or else the one that was last cleaned up."""
    name = written.removeprefix("$").removeprefix(NAMESPACE)
    catalog = project.catalog()
    if catalog.named(name, "temp"):
        return Stored.read(catalog.resolve(f"${name}").agent)
    for removal in project.journal.removals.restorable(name):
        if removal.kind == "temp" and removal.content:
            return Stored(name, removal.content)
    try:
        agent = catalog.resolve(name).agent
    except AgentNotFound as error:
        near = did_you_mean(name, project.journal.removals.restorable_names())
        raise AgentNotFound(name, error.message, near or error.hint) from None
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
    name = check_new_name(new_name or (edited or agent).name)
    result = (edited or agent).called(name, "permanent")
    with project.changing() as change:
        change.entry(name)  # A broken registry stops the promotion before any file is touched.
        # Since the agent was offered, another run may have cleaned it up, or made another.
        files = [Stored.read(spec) for spec in change.catalog.named(agent.name, "temp")]
        source = next((file for file in files if file.version == agent.version), None)
        if spec := _already_there(change, result):
            if source:
                remove(change, source, "temp", "cleaned up")
        else:
            spec = _place(change, source, result, force)
        for removal in change.journal.removals.restorable(agent.name):
            if removal.kind == "temp":
                change.mark_restored(removal)
        change.set_entry(name, entry_for(change, spec))
        namesake = next((file.version for file in files if file is not source), None)
        last = change.journal.calls.last_number()
        count_calls(change, Selection(NAMESPACE + agent.name, "temp", last, None, namesake), spec)
        return spec


def _already_there(change: Change, result: Stored) -> AgentSpec | None:
    """Several runs of one flow may all promote the same definition."""
    match change.catalog.named(result.name, "permanent"):
        case [twin] if twin.version == result.version:
            mine, theirs = (dict(a.parsed.fields) for a in (result, Stored.read(twin)))
            return twin if mine | {"created": None} == theirs | {"created": None} else None
    return None


def _place(change: Change, source: Stored | None, result: Stored, force: bool) -> AgentSpec:
    name = result.name
    target = path_for(change, name, "permanent")
    if not force:
        origin = source.name if source else name
        hint = f"Use `agentctl promote {origin} --as NEW`, or --force to overwrite it."
        require_free(change, name, "permanent", target, hint)
    for path in occupants(change, name, "permanent", target):
        old = _occupant(change, path, name)
        remove(change, old, "permanent", "overwritten", entry=change.entry(old.name))
        if old.name != name:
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
