"""Finds, renders and removes the agent files that a workspace may change."""

import codecs
import json
import os
import shlex
import time
import unicodedata
from collections.abc import Mapping
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Literal

import msgspec

from agentctl.catalog.agent_file import AgentFile, parse_agent, render_agent, with_fields
from agentctl.catalog.agent_options import option_fields
from agentctl.catalog.catalog import Catalog
from agentctl.catalog.frontmatter.document import split_document, with_unix_newlines
from agentctl.core.agent import NAMESPACE, AgentSpec
from agentctl.core.errors import AgentctlError, AgentNotFound, InvalidInput
from agentctl.journal.removals import Removal
from agentctl.project.project import Project
from agentctl.project.timestamps import today
from agentctl.project.transaction import WorkspaceTransaction

EditableKind = Literal["permanent", "temp"]


class NameTaken(AgentctlError):
    """Another file already has the agent's name or path."""


class NotEditable(InvalidInput):
    def __init__(self, name: str, path: str, verb: str) -> None:
        owner = "comes with a plugin" if ":" in name else "is one of Claude Code's files"
        super().__init__(
            f"{name} {owner}, so it cannot be {verb} here.",
            f"Make a copy of your own with `agentctl import {shlex.quote(path)}`.",
        )
        self.name = name


class StoredAgent(msgspec.Struct, frozen=True, dict=True):
    """An agent file's bytes. `path` is None if the agent currently has no file."""

    name: str
    content: bytes
    path: Path | None = None

    @classmethod
    def read(cls, agent: AgentSpec) -> "StoredAgent":
        path = Path(agent.path or "")
        return cls(agent.name, path.read_bytes(), path)

    @classmethod
    def from_spec(cls, agent: AgentSpec) -> "StoredAgent":
        fields = defining_fields(agent) | option_fields(agent.options)
        text = render_new_file(agent.name, "temp", fields, agent.prompt)
        return cls(agent.name, text.encode())

    @property
    def text(self) -> str:
        return self.content.decode("utf-8-sig")

    @property
    def encoding(self) -> str:
        """The encoding that keeps its BOM, if it has one."""
        return "utf-8-sig" if self.content.startswith(codecs.BOM_UTF8) else "utf-8"

    @cached_property
    def parsed(self) -> AgentFile:
        return parse_agent(self.text, default_name=self.name)

    @property
    def version(self) -> str:
        return self.parsed.to_spec("temp").version

    @property
    def is_valid(self) -> bool:
        """Whether it parses. A broken file can still be deleted, overwritten and restored."""
        try:
            _ = self.parsed
        except (InvalidInput, UnicodeDecodeError):
            return False
        return True

    def with_prompt(self, prompt: str) -> "StoredAgent":
        """Returns a copy with another prompt. Its frontmatter, BOM and line endings stay."""
        document = split_document(self.text)
        gap = document.body[: len(document.body) - len(document.body.lstrip("\r\n"))]
        body = f"{with_unix_newlines(prompt).strip()}\n".replace("\n", document.newline)
        text = document.opening + document.header + document.closing + gap + body
        return StoredAgent(self.name, text.encode(self.encoding), self.path)

    def renamed(self, name: str, kind: EditableKind) -> "StoredAgent":
        """Returns a copy with its frontmatter updated for the given name and kind."""
        parsed = self.parsed
        changes: dict[str, object] = {}
        if parsed.name != name or "name" not in parsed.fields:
            changes["name"] = name
        if kind == "permanent" or "namespace" in parsed.fields:
            changes["namespace"] = NAMESPACE + name
        usage = parsed.fields.get("usage")
        if isinstance(usage, str) and usage.lstrip("$").startswith(f"{parsed.name}:"):
            sigil = "$" if kind == "temp" else ""
            changes["usage"] = sigil + name + usage.lstrip("$").removeprefix(parsed.name)
        return StoredAgent(name, with_fields(self.text, changes).encode(), self.path)


def bare_name(reference: str) -> str:
    return unicodedata.normalize("NFC", reference).removeprefix("$").removeprefix(NAMESPACE)


def agents_of_kind(catalog: Catalog, kind: EditableKind) -> list[AgentSpec]:
    return [agent for agent in catalog.agents() if agent.kind == kind]


def find_temp_file(catalog: Catalog, name: str, version: str) -> StoredAgent | None:
    """Returns the temp agent's file, only if it holds exactly this version."""
    matches = (agent for agent in catalog.named(name, "temp") if agent.version == version)
    return next(map(StoredAgent.read, matches), None)


def defining_fields(spec: AgentSpec) -> dict[str, object]:
    return {
        "description": spec.description,
        "tools": None if spec.tools is None else list(spec.tools),
        "disallowedTools": list(spec.disallowed_tools) or None,
        "model": spec.model,
    }


def render_new_file(
    name: str, kind: EditableKind, fields: Mapping[str, object], prompt: str
) -> str:
    frontmatter = {
        "name": name,
        "namespace": NAMESPACE + name if kind == "permanent" else None,
        **{key: list(item) if isinstance(item, tuple) else item for key, item in fields.items()},
        "created": date.fromisoformat(today()),
        "usage": f'{"$" if kind == "temp" else ""}{name}:"Your task":result',
    }
    return render_agent(frontmatter, prompt)


def agent_path(transaction: WorkspaceTransaction, name: str, kind: EditableKind) -> Path:
    workspace = transaction.workspace
    return (workspace.temp_dir if kind == "temp" else workspace.agents_dir) / f"{name}.md"


def conflicting_files(
    transaction: WorkspaceTransaction, name: str, kind: EditableKind, target: Path
) -> list[Path]:
    """Returns the files that already use the name or the target path."""
    paths = [Path(agent.path or "") for agent in transaction.catalog.named(name, kind)]
    return list(dict.fromkeys([*paths, *([target] if os.path.lexists(target) else [])]))


def require_name_available(
    transaction: WorkspaceTransaction, name: str, kind: EditableKind, target: Path, hint: str
) -> None:
    if conflicts := conflicting_files(transaction, name, kind, target):
        label = transaction.workspace.display(conflicts[0])
        raise NameTaken(f"The name {name!r} is taken: {label} already exists.", hint)


def remove_agent_file(
    transaction: WorkspaceTransaction,
    agent: StoredAgent,
    kind: EditableKind,
    reason: Literal["cleaned up", "deleted", "overwritten"],
    *,
    run: str | None = None,
    drop_entry: bool = False,
) -> str:
    """Removes the file, saving it in the journal for `restore`. Returns its display path.

    `drop_entry` removes and saves its registry entry too.
    """
    entry = transaction.entry(agent.name) if drop_entry else None
    if entry is not None:
        transaction.set_entry(agent.name, None)
    if agent.path:
        transaction.write(agent.path, agent.content, None)
    label = transaction.workspace.display(agent.path or agent_path(transaction, agent.name, kind))
    saved_entry = json.dumps(entry) if entry else None
    version = agent.version if agent.is_valid else None
    removal = Removal(
        agent.name, kind, label, reason, time.time(), run, saved_entry, agent.content, version
    )
    transaction.log_removal(removal)
    return label


def find_editable_file(
    project: Project, reference: str, verb: str
) -> tuple[StoredAgent, EditableKind]:
    """Finds an agent's file, even a broken one, so that it can be fixed or deleted."""
    try:
        agent = project.resolve(reference).agent
    except AgentNotFound as error:
        path, workspace = Path(error.broken_file or ""), project.workspace
        is_temp = path.is_relative_to(workspace.temp_dir)
        if not error.broken_file or path.is_symlink() or path.parent == workspace.remotes_dir:
            raise
        if not (is_temp or path.is_relative_to(workspace.agents_dir)):
            raise NotEditable(error.name, str(path), verb) from None
        return StoredAgent(error.name, path.read_bytes(), path), "temp" if is_temp else "permanent"
    return StoredAgent.read(agent), editable_kind(agent, verb)


def editable_kind(agent: AgentSpec, verb: str) -> EditableKind:
    """Returns the agent's kind, or raises if it is not this workspace's to change."""
    if agent.kind == "permanent" or agent.kind == "temp":
        return agent.kind
    if agent.remote:
        hint = "Register it again to refresh its card, with --as NAME for another name."
        raise InvalidInput(f"{agent.name} is a remote agent, so it cannot be {verb} here.", hint)
    if agent.kind == "builtin":
        hint = f'To vary it, define $mine := {{base: "{agent.id}", prompt: "..."}} in a flow.'
        raise InvalidInput(f"{agent.id} comes with agentctl, so it cannot be {verb} here.", hint)
    raise NotEditable(agent.id.removeprefix(NAMESPACE), agent.path or "", verb)
