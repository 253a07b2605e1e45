"""Brings back an agent that was cleaned up, deleted or overwritten."""

import json
from pathlib import Path

from agentctl.catalog.names import check_new_name
from agentctl.core.agent import NAMESPACE, AgentSpec
from agentctl.core.errors import AgentctlError, InvalidInput
from agentctl.core.text import did_you_mean
from agentctl.journal.calls import Selection, Transfer
from agentctl.journal.removals import Removal
from agentctl.runs.agent_files import (
    OwnKind,
    Stored,
    bare_name,
    path_for,
    require_free,
)
from agentctl.runs.changes import Change
from agentctl.runs.project import Project
from agentctl.runs.remote import remotes
from agentctl.runs.usage import count_calls, entry_for


def restore(project: Project, written: str, new_name: str | None = None) -> AgentSpec | Path:
    """Gives only the path of a file that was no usable agent when it was removed."""
    name = bare_name(written)
    if not project.journal.removals.restorable(name):
        near = did_you_mean(name, project.journal.removals.restorable_names())
        raise InvalidInput(
            f"No agent called {name!r} has been cleaned up or deleted here.",
            near or "`agentctl cleanup --log` lists what can be brought back.",
        )
    if (latest := project.journal.removals.restorable(name)[0]).kind == "remote":
        return remotes.restore(project, latest, new_name)
    with project.changing() as change:
        removal = next(iter(change.journal.removals.restorable(name)), None)
        if removal is None or removal.content is None:
            raise AgentctlError(f"Another process has just restored {name!r}.")
        kind: OwnKind = "temp" if removal.kind == "temp" else "permanent"
        agent, path = Stored(name, removal.content), change.workspace.root / removal.path
        if new_name is not None:
            name = check_new_name(new_name)
            path = path_for(change, name, kind)
            agent = agent.called(name, kind) if agent.is_usable else agent
        hint = f"Give it another: `agentctl restore {removal.name} --as {name}-old`."
        require_free(change, name, kind, path, hint)
        change.write(path, None, agent.content)
        change.mark_restored(removal)
        entry = json.loads(removal.entry or "null")
        if not agent.is_usable:
            if entry:
                change.set_entry(name, entry)
            return path
        spec = agent.parsed.spec(kind, path=path)
        if kind == "permanent":
            change.set_entry(name, entry_for(change, spec, entry))
        if name != removal.name:
            _take_calls_along(change, removal, spec)
        return spec


def _take_calls_along(change: Change, removal: Removal, agent: AgentSpec) -> None:
    """Later calls of the old name are another agent's, and so are those of an overwritten one."""
    old_id, last = NAMESPACE + removal.name, change.journal.calls.last_number_before(removal.time)
    if agent.kind == "temp":
        change.transfer(Transfer(Selection(old_id, "temp", last, agent.version), agent.id, "temp"))
    elif removal.reason == "deleted":
        count_calls(change, Selection(old_id, "permanent", last), agent)
