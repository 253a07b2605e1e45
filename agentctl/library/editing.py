"""Creates, edits, renames, deletes and restores agents."""

import json
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from agentctl.catalog.agent_file import parse_agent, read_agent_text, with_fields
from agentctl.catalog.names import check_new_name
from agentctl.catalog.registry import Registry
from agentctl.core.agent import NAMESPACE, AgentSpec
from agentctl.core.errors import AgentctlError, AgentNotFound, InvalidInput
from agentctl.core.limits import AGENT_FILE_BYTES, MB
from agentctl.core.typos import did_you_mean
from agentctl.journal.calls import CallSelection, CallTransfer
from agentctl.journal.removals import Removal
from agentctl.library import remote_agents
from agentctl.library.agent_files import (
    EditableKind,
    NotEditable,
    StoredAgent,
    agent_path,
    bare_name,
    editable_kind,
    find_editable_file,
    remove_agent_file,
    render_new_file,
    require_name_available,
)
from agentctl.library.usage import build_registry_entry, credit_calls, select_temp_calls
from agentctl.library.versions import save_file_version
from agentctl.project.project import Project
from agentctl.project.transaction import WorkspaceTransaction


def init_workspace(project: Project) -> list[str]:
    """Creates the workspace's missing folders and registry, and returns their paths."""
    workspace = project.workspace
    folders = (workspace.agents_dir, workspace.temp_dir, workspace.workflows_dir)
    created = [f"{workspace.display(folder)}/" for folder in folders if not folder.is_dir()]
    with project.transaction() as transaction:
        for folder in folders:
            folder.mkdir(exist_ok=True)
        if not workspace.registry_path.exists():
            registry = Registry.load(workspace.registry_path)
            transaction.write(workspace.registry_path, None, registry.dump().encode())
            created.append(workspace.display(workspace.registry_path))
    return created


def check_name_available(project: Project, name: str, kind: EditableKind) -> None:
    """Raises if the name is taken, so that a dialogue can refuse it before asking for the rest."""
    preview = project.preview()
    _available_path(preview, name, kind)
    if kind == "permanent":
        preview.entry(name)  # Raises if the registry is broken.


def create_agent(
    project: Project, name: str, kind: EditableKind, fields: Mapping[str, object], prompt: str
) -> AgentSpec:
    name = check_new_name(name)
    if not prompt.strip():
        raise InvalidInput("The prompt is empty.", "Say what the agent is to do.")
    try:
        json.dumps([fields, prompt], ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise InvalidInput("The agent's text is not valid UTF-8.", "Convert it to UTF-8.") from None
    agent = _validate_file(name, render_new_file(name, kind, fields, prompt))
    with project.transaction() as transaction:
        path = _available_path(transaction, name, kind)
        transaction.write(path, None, agent.content)
        return _register(transaction, replace(agent, path=path), kind)


def open_for_edit(project: Project, reference: str) -> tuple[StoredAgent, EditableKind]:
    agent, kind = find_editable_file(project, reference, "edited")
    assert agent.path is not None
    read_agent_text(agent.path)  # Raises unless it is text that an editor can open.
    return agent, kind


def validate_edit(before: StoredAgent, text: str, *, may_rename: bool = False) -> StoredAgent:
    """Validates the text from an editor, and normalizes its frontmatter to strict YAML."""
    name = parse_agent(text, default_name=before.name).name
    if name != before.name and not may_rename:
        raise InvalidInput(
            f"The edit changes the name from {before.name!r} to {name!r}.",
            f"Keep the name here, and use `agentctl rename {before.name} {name}`, "
            "which keeps its usage history.",
        )
    name = name if name == before.name else check_new_name(name)
    return replace(_validate_file(name, with_fields(text, {})), path=before.path)


def save_edit(
    project: Project, before: StoredAgent, after: StoredAgent, kind: EditableKind
) -> AgentSpec:
    assert before.path is not None
    with project.transaction() as transaction:
        if not before.path.exists() or before.path.read_bytes() != before.content:
            label = transaction.workspace.display(before.path)
            message = f"{label} changed while it was being edited, and was not overwritten."
            raise AgentctlError(message)
        save_file_version(transaction.journal, before, kind)
        if not before.is_valid:
            remove_agent_file(transaction, replace(before, path=None), kind, "overwritten")
        transaction.write(
            transaction.provenance.resolve(before.path), before.content, after.content
        )
        return _register(transaction, after, kind)


def rename_agent(project: Project, reference: str, new_name: str) -> tuple[AgentSpec, AgentSpec]:
    new_name = check_new_name(new_name)
    # Check before locking, so that a typo does not create a workspace in this folder.
    editable_kind(project.resolve(reference).agent, "renamed")
    with project.transaction() as transaction:
        old = project.resolve(reference, transaction.catalog).agent
        kind = editable_kind(old, "renamed")
        source = Path(old.path or "")
        target = source.with_name(f"{new_name}.md")
        hint = f"Choose another name, or first `agentctl delete {new_name}`."
        if target != source or transaction.catalog.named(new_name, kind):
            require_name_available(transaction, new_name, kind, target, hint)
        before = StoredAgent.read(old)
        after = before.renamed(new_name, kind)
        transaction.move(source, target)
        transaction.write(target, before.content, after.content)
        new = after.parsed.to_spec(kind, path=target)
        journal, catalog = transaction.journal, transaction.catalog
        if kind == "temp":
            calls = select_temp_calls(journal, catalog, old.name, old.version)
            transaction.transfer(CallTransfer(calls, new.id, kind))
        else:
            entry = build_registry_entry(transaction, new, transaction.entry(old.name))
            transaction.set_entry(new_name, entry)
            transaction.set_entry(old.name, None)
            last = journal.calls.last_number()
            credit_calls(transaction, CallSelection(old.id, kind, last), new)
            if not catalog.named(old.name, "temp"):
                # Calls from before its promotion belong to its history too.
                calls = CallSelection(old.id, "temp", last)
                transaction.transfer(CallTransfer(calls, new.id, "temp"))
        return old, new


def delete_agent(project: Project, reference: str) -> tuple[str, str | None]:
    """Deletes an agent. Returns its name and path, or None for a registry entry with no file."""
    if registered := remote_agents.find_registered_name(project, reference):
        return registered, remote_agents.unregister(project, registered)
    try:
        find_editable_file(project, reference, "deleted")
    except (AgentNotFound, NotEditable) as error:
        is_broken = isinstance(error, AgentNotFound) and error.broken_file
        if is_broken or error.name not in project.catalog().registry.entries:
            raise
        with project.transaction() as transaction:
            transaction.set_entry(error.name, None)
        return error.name, None
    with project.transaction() as transaction:
        agent, kind = find_editable_file(project, reference, "deleted")
        is_permanent = kind == "permanent"
        path = remove_agent_file(transaction, agent, kind, "deleted", drop_entry=is_permanent)
        return agent.name, path


def restore_agent(
    project: Project, reference: str, new_name: str | None = None
) -> AgentSpec | Path:
    """Restores the last removed agent of that name. Returns only the path if its file is broken."""
    name = bare_name(reference)
    if not (removals := project.journal.removals.restorable(name)):
        suggestion = did_you_mean(name, project.journal.removals.restorable_names())
        raise InvalidInput(
            f"No agent called {name!r} has been cleaned up or deleted here.",
            suggestion or "`agentctl cleanup --log` lists what can be restored.",
        )
    if removals[0].kind == "remote":
        return remote_agents.restore(project, removals[0], new_name)
    with project.transaction() as transaction:
        removal = next(iter(transaction.journal.removals.restorable(name)), None)
        if removal is None or removal.content is None:
            raise AgentctlError(f"Another process has just restored {name!r}.")
        kind: EditableKind = "temp" if removal.kind == "temp" else "permanent"
        agent, path = (
            StoredAgent(name, removal.content),
            _path_to_restore(transaction, removal, kind),
        )
        if new_name is not None:
            name = check_new_name(new_name)
            path = agent_path(transaction, name, kind)
            agent = agent.renamed(name, kind) if agent.is_valid else agent
        hint = f"Give it another: `agentctl restore {removal.name} --as {name}-old`."
        require_name_available(transaction, name, kind, path, hint)
        transaction.write(path, None, agent.content)
        transaction.mark_restored(removal)
        entry = json.loads(removal.entry or "null")
        if not agent.is_valid:
            if entry:
                transaction.set_entry(name, entry)
            return path
        spec = agent.parsed.to_spec(kind, path=path)
        if kind == "permanent":
            transaction.set_entry(name, build_registry_entry(transaction, spec, entry))
        if name != removal.name:
            _transfer_calls(transaction, removal, spec)
        return spec


def _path_to_restore(
    transaction: WorkspaceTransaction, removal: Removal, kind: EditableKind
) -> Path:
    """Where the file was, if an agent can be there. A stranger's journal could name any file."""
    path, folder = (
        transaction.workspace.root / removal.path,
        agent_path(transaction, "", kind).parent,
    )
    parts = path.relative_to(folder).parts if path.is_relative_to(folder) else ()
    is_plain = parts and not any(part.startswith(".") or "\0" in part for part in parts)
    if is_plain and path.suffix.lower() == ".md":
        return path
    return agent_path(transaction, check_new_name(removal.name), kind)


def _transfer_calls(transaction: WorkspaceTransaction, removal: Removal, agent: AgentSpec) -> None:
    """Moves past calls to an agent that is restored under a new name.

    Calls made after the removal, and those of an overwritten agent, stay with the old name.
    """
    old_id = NAMESPACE + removal.name
    last = transaction.journal.calls.last_number_before(removal.time)
    if agent.kind == "temp":
        calls = CallSelection(old_id, "temp", last, agent.version)
        transaction.transfer(CallTransfer(calls, agent.id, "temp"))
    elif removal.reason == "deleted":
        calls = CallSelection(old_id, "permanent", last)
        transaction.transfer(CallTransfer(calls, agent.id, "permanent", mark_counted=False))


def _available_path(transaction: WorkspaceTransaction, name: str, kind: EditableKind) -> Path:
    path = agent_path(transaction, name, kind)
    hint = f"Change it with `agentctl edit {name}`, or choose another name."
    require_name_available(transaction, name, kind, path, hint)
    return path


def _validate_file(name: str, text: str) -> StoredAgent:
    agent = StoredAgent(name, text.encode())
    if len(agent.content) > AGENT_FILE_BYTES:
        limit = f"An agent file is limited to {AGENT_FILE_BYTES // MB} MB."
        raise InvalidInput(limit, "Shorten the prompt.")
    parse_agent(text, default_name=name)
    return agent


def _register(
    transaction: WorkspaceTransaction, agent: StoredAgent, kind: EditableKind
) -> AgentSpec:
    spec = agent.parsed.to_spec(kind, path=agent.path)
    save_file_version(transaction.journal, agent, kind, if_new=True)
    if kind == "permanent":
        transaction.set_entry(spec.name, build_registry_entry(transaction, spec))
    return spec
