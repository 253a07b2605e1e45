"""Create, edit, rename, delete and restore agents."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from agentctl.catalog.agent_file import parse_agent, read_agent_text, with_fields
from agentctl.catalog.names import check_new_name
from agentctl.catalog.registry import Registry
from agentctl.core.agent import AgentSpec
from agentctl.core.errors import AgentctlError, AgentNotFound, InvalidInput
from agentctl.core.limits import AGENT_FILE_BYTES, MB
from agentctl.journal.calls import Selection, Transfer
from agentctl.runs.agent_files import (
    OwnKind,
    Stored,
    new_file,
    path_for,
    remove,
    require_free,
)
from agentctl.runs.changes import Change
from agentctl.runs.evidence.versions import keep_file
from agentctl.runs.own_files import NotOurs, own_kind
from agentctl.runs.own_files import own_file as own_file
from agentctl.runs.project import Project
from agentctl.runs.remote import remotes
from agentctl.runs.restoring import restore as restore
from agentctl.runs.usage import count_calls, entry_for, temp_calls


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
    preview = Change(project.workspace, project.journal, project.catalog())
    _check_free(preview, name, kind)
    if kind == "permanent":
        preview.entry(name)  # Raises if the registry is broken.


def create(
    project: Project, name: str, kind: OwnKind, fields: Mapping[str, object], prompt: str
) -> AgentSpec:
    name = check_new_name(name)
    if not prompt.strip():
        raise InvalidInput("The prompt is empty.", "Say what the agent is to do.")
    try:
        json.dumps([fields, prompt], ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise InvalidInput("The agent's text is not valid UTF-8.", "Convert it to UTF-8.") from None
    agent = _checked(name, new_file(name, kind, fields, prompt))
    with project.changing() as change:
        path = _check_free(change, name, kind)
        change.write(path, None, agent.content)
        return _register(change, replace(agent, path=path), kind)


def open_for_edit(project: Project, written: str) -> tuple[Stored, OwnKind]:
    agent, kind = own_file(project, written, "edited")
    assert agent.path is not None
    read_agent_text(agent.path)  # Raises if it is no text that an editor could be given.
    return agent, kind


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
        keep_file(change.journal, before, kind)
        if not before.is_usable:
            remove(change, replace(before, path=None), kind, "overwritten")
        change.write(before.path.resolve(), before.content, after.content)
        return _register(change, after, kind)


def rename(project: Project, written: str, new_name: str) -> tuple[AgentSpec, AgentSpec]:
    new_name = check_new_name(new_name)
    # Refused before the lock is taken, a slip makes no workspace of the folder.
    own_kind(project.resolve(written).agent, "renamed")
    with project.changing() as change:
        old = project.resolve(written, change.catalog).agent
        kind = own_kind(old, "renamed")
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
        if kind == "temp":
            calls = temp_calls(change.journal, change.catalog, old.name, old.version)
            change.transfer(Transfer(calls, new.id, kind))
        else:
            change.set_entry(new_name, entry_for(change, new, change.entry(old.name)))
            change.set_entry(old.name, None)
            last = change.journal.calls.last_number()
            count_calls(change, Selection(old.id, kind, last), new)
            if not change.catalog.named(old.name, "temp"):
                # Its earlier versions from before the promotion are part of its record.
                change.transfer(Transfer(Selection(old.id, "temp", last), new.id, "temp"))
        return old, new


def delete(project: Project, written: str) -> tuple[str, str | None]:
    """Gives the agent's name and its file's path; no path for a registry entry that had no file."""
    if registered := remotes.registered_name(project, written):
        return registered, remotes.unregister(project, registered)
    try:
        own_file(project, written, "deleted")
    except (AgentNotFound, NotOurs) as error:
        is_broken = isinstance(error, AgentNotFound) and error.broken_file
        if is_broken or error.name not in project.catalog().registry.entries:
            raise
        with project.changing() as change:
            change.set_entry(error.name, None)
        return error.name, None
    with project.changing() as change:
        agent, kind = own_file(project, written, "deleted")
        entry = change.entry(agent.name) if kind == "permanent" else None
        if entry is not None:
            change.set_entry(agent.name, None)
        return agent.name, remove(change, agent, kind, "deleted", entry=entry)


def _check_free(change: Change, name: str, kind: OwnKind) -> Path:
    path = path_for(change, name, kind)
    require_free(
        change, name, kind, path, f"Change it with `agentctl edit {name}`, or choose another name."
    )
    return path


def _checked(name: str, text: str) -> Stored:
    agent = Stored(name, text.encode())
    if len(agent.content) > AGENT_FILE_BYTES:
        limit = f"An agent file is limited to {AGENT_FILE_BYTES // MB} MB."
        raise InvalidInput(limit, "Shorten the prompt.")
    parse_agent(text, default_name=name)
    return agent


def _register(change: Change, agent: Stored, kind: OwnKind) -> AgentSpec:
    spec = agent.parsed.spec(kind, path=agent.path)
    keep_file(change.journal, agent, kind, if_new=True)
    if kind == "permanent":
        change.set_entry(spec.name, entry_for(change, spec))
    return spec
