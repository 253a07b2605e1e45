"""Create, edit, rename, delete and restore agents."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from agentctl.catalog.agent_file import parse_agent, read_agent_text, with_fields
from agentctl.catalog.names import check_new_name
from agentctl.catalog.registry import Registry
from agentctl.core.agent import NAMESPACE, AgentSpec
from agentctl.core.errors import AgentctlError, AgentNotFound, InvalidInput
from agentctl.core.limits import AGENT_FILE_BYTES, MB
from agentctl.core.text import did_you_mean
from agentctl.journal.calls import Selection, Transfer
from agentctl.runs.agent_files import OwnKind, Stored, new_file, path_for, remove, require_free
from agentctl.runs.changes import Change
from agentctl.runs.project import Project
from agentctl.runs.usage import count_calls, entry_for


def initialise(project: Project) -> list[str]:
    """Make what a workspace lacks, and give the paths made."""
    workspace = project.workspace
    folders = (workspace.agents_dir, workspace.temp_dir, workspace.workflows_dir)
    made = [f"{workspace.display(folder)}/" for folder in folders if not folder.is_dir()]
    with project.changing() as change:
        for folder in folders:
            folder.mkdir(exist_ok=True)
        if not workspace.registry_path.exists():
            change.write(
                workspace.registry_path,
                None,
                Registry.load(workspace.registry_path).dump().encode(),
            )
            made.append(workspace.display(workspace.registry_path))
    return made


def check_free(project: Project, name: str, kind: OwnKind) -> None:
    """Lets a dialogue refuse a name before it asks for the rest."""
    _check_free(Change(project.workspace, project.journal, project.catalog()), name, kind)


def create(
    project: Project, name: str, kind: OwnKind, fields: Mapping[str, object], prompt: str
) -> AgentSpec:
    name = check_new_name(name)
    agent = _checked(name, new_file(name, kind, fields, prompt))
    with project.changing() as change:
        path = _check_free(change, name, kind)
        change.write(path, None, agent.content)
        return _register(change, replace(agent, path=path), kind)


def open_for_edit(project: Project, written: str) -> tuple[Stored, OwnKind]:
    """Also finds a file that is too broken to resolve, since editing is how it gets mended."""
    try:
        agent = project.resolve(written).agent
    except AgentNotFound as error:
        path, workspace = Path(error.broken_file or ""), project.workspace
        is_temp = path.is_relative_to(workspace.temp_dir)
        if path.is_symlink() or not (is_temp or path.is_relative_to(workspace.agents_dir)):
            raise
        read_agent_text(path)
        return Stored(error.name, path.read_bytes(), path), "temp" if is_temp else "permanent"
    return Stored.read(agent), _own_kind(agent, "edited")


def edited(before: Stored, text: str, *, may_rename: bool = False) -> Stored:
    """Check an editor's result, and make its YAML strict."""
    name = parse_agent(text, default_name=before.name).name
    if name != before.name and not may_rename:
        raise InvalidInput(
            f"The edit changes the name from {before.name!r} to {name!r}.",
            f"Keep the name here, and use `agentctl rename {before.name} {name}`, "
            "which takes the usage along.",
        )
    name = name if name == before.name else check_new_name(name)
    return replace(_checked(name, with_fields(text, {})), path=before.path)


def save_edit(project: Project, before: Stored, after: Stored, kind: OwnKind) -> AgentSpec:
    assert before.path is not None
    with project.changing() as change:
        if not before.path.exists() or before.path.read_bytes() != before.content:
            shown = change.workspace.display(before.path)
            raise AgentctlError(f"{shown} changed while it was being edited, and was left so.")
        change.write(before.path.resolve(), before.content, after.content)
        return _register(change, after, kind)


def rename(project: Project, written: str, new_name: str) -> tuple[AgentSpec, AgentSpec]:
    new_name = check_new_name(new_name)
    project.resolve(written)
    with project.changing() as change:
        old = project.resolve(written, change.catalog).agent
        kind = _own_kind(old, "renamed")
        source = Path(old.path or "")
        target = source.with_name(f"{new_name}.md")
        hint = f"Choose another name, or first `agentctl delete {new_name}`."
        if target != source or change.catalog.named(new_name, kind):
            require_free(change, new_name, kind, target, hint)
        before = Stored.read(old)
        after = before.called(new_name, kind)
        change.move(source, target)
        change.write(target, before.content, after.content)
        new = after.parsed.spec(kind, path=target)
        calls = Selection(old.id, kind, change.journal.calls.last_number())
        if kind == "temp":
            change.transfer(Transfer(calls, new.id, kind))
        else:
            change.set_entry(new_name, entry_for(change, new, change.entry(old.name)))
            change.set_entry(old.name, None)
            count_calls(change, calls, new)
        return old, new


def delete(project: Project, written: str) -> tuple[str, str | None]:
    """Gives the agent's name and its file's path; no path for a registry entry that had no file."""
    try:
        project.resolve(written)
    except AgentNotFound as error:
        if error.broken_file or error.name not in project.catalog().registry.entries:
            raise
        with project.changing() as change:
            change.set_entry(error.name, None)
        return error.name, None
    with project.changing() as change:
        agent = project.resolve(written, change.catalog).agent
        kind = _own_kind(agent, "deleted")
        entry = change.entry(agent.name) if kind == "permanent" else None
        if entry is not None:
            change.set_entry(agent.name, None)
        return agent.name, remove(change, Stored.read(agent), kind, "deleted", entry=entry)


def restore(project: Project, written: str, new_name: str | None = None) -> AgentSpec:
    name = written.removeprefix("$").removeprefix(NAMESPACE)
    if not project.journal.removals.restorable(name):
        near = did_you_mean(name, project.journal.removals.restorable_names())
        raise InvalidInput(
            f"No agent called {name!r} has been cleaned up or deleted here.",
            near or "`agentctl cleanup --log` lists what can be brought back.",
        )
    with project.changing() as change:
        removal = next(iter(change.journal.removals.restorable(name)), None)
        if removal is None or removal.content is None:
            raise AgentctlError(f"Another process has just restored {name!r}.")
        kind: OwnKind = "temp" if removal.kind == "temp" else "permanent"
        agent = Stored(name, removal.content, change.workspace.root / removal.path)
        path = change.workspace.root / removal.path
        if new_name:
            name = check_new_name(new_name)
            path = path_for(change, name, kind)
            agent = agent.called(name, kind)
        require_free(change, name, kind, path, f"Restore it with `--as {name}-old`.")
        change.write(path, None, agent.content)
        change.mark_restored(removal)
        spec = agent.parsed.spec(kind, path=path)
        if kind == "permanent":
            change.set_entry(name, entry_for(change, spec, json.loads(removal.entry or "null")))
        return spec


def _check_free(change: Change, name: str, kind: OwnKind) -> Path:
    path = path_for(change, name, kind)
    require_free(
        change, name, kind, path, f"Change it with `agentctl edit {name}`, or choose another name."
    )
    return path


def _checked(name: str, text: str) -> Stored:
    try:
        agent = Stored(name, text.encode())
    except UnicodeEncodeError:
        raise InvalidInput("The agent's text is not valid UTF-8.", "Convert it to UTF-8.") from None
    if len(agent.content) > AGENT_FILE_BYTES:
        raise InvalidInput(f"An agent file is limited to {AGENT_FILE_BYTES // MB} MB.")
    parse_agent(text, default_name=name)
    return agent


def _register(change: Change, agent: Stored, kind: OwnKind) -> AgentSpec:
    spec = agent.parsed.spec(kind, path=agent.path)
    if kind == "permanent":
        change.set_entry(spec.name, entry_for(change, spec))
    return spec


def _own_kind(agent: AgentSpec, verb: str) -> OwnKind:
    if agent.kind == "permanent" or agent.kind == "temp":
        return agent.kind
    owner = "agentctl" if agent.kind == "builtin" else "a plugin"
    raise InvalidInput(
        f"{agent.id} comes with {owner}, so it cannot be {verb} here.",
        f'To vary it, define $mine := {{base: "{agent.id}", prompt: "..."}} in a flow.',
    )
