"""An agent's file as a change handles it: its bytes, its text and what it defines."""

import json
import os
import time
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from agentctl.catalog.agent_file import AgentFile, parse_agent, render_agent, with_fields
from agentctl.catalog.catalog import Catalog
from agentctl.core.agent import NAMESPACE, AgentSpec
from agentctl.core.errors import AgentctlError, InvalidInput
from agentctl.journal.removals import Removal
from agentctl.runs.changes import Change
from agentctl.runs.clock import today

OwnKind = Literal["permanent", "temp"]


class NameTaken(AgentctlError):
    pass


@dataclass(frozen=True)
class Stored:
    """`path` is None for an agent that has no file at present."""

    name: str
    content: bytes
    path: Path | None = None

    @classmethod
    def read(cls, agent: AgentSpec) -> "Stored":
        path = Path(agent.path or "")
        return cls(agent.name, path.read_bytes(), path)

    @classmethod
    def of_definition(cls, agent: AgentSpec) -> "Stored":
        fields = {
            "description": agent.description,
            "tools": agent.tools,
            "disallowedTools": agent.disallowed_tools or None,
            "model": agent.model,
        }
        return cls(agent.name, new_file(agent.name, "temp", fields, agent.prompt).encode())

    @property
    def text(self) -> str:
        return self.content.decode("utf-8-sig")

    @cached_property
    def parsed(self) -> AgentFile:
        return parse_agent(self.text, default_name=self.name)

    @property
    def version(self) -> str:
        return self.parsed.spec("temp").version

    @property
    def is_usable(self) -> bool:
        """A broken file can be deleted, overwritten and restored too, as mere bytes."""
        try:
            _ = self.parsed
        except (InvalidInput, UnicodeDecodeError):
            return False
        return True

    def called(self, name: str, kind: OwnKind) -> "Stored":
        """The same agent, as a file of that name and kind must read."""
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
        return Stored(name, with_fields(self.text, changes).encode(), self.path)


def bare_name(written: str) -> str:
    return unicodedata.normalize("NFC", written).removeprefix("$").removeprefix(NAMESPACE)


def temp_file(catalog: Catalog, name: str, version: str) -> Stored | None:
    """The file of this very temp agent, and not of a namesake."""
    same = (agent for agent in catalog.named(name, "temp") if agent.version == version)
    return next(map(Stored.read, same), None)


def new_file(name: str, kind: OwnKind, fields: Mapping[str, object], prompt: str) -> str:
    header = {
        "name": name,
        "namespace": NAMESPACE + name if kind == "permanent" else None,
        **{
            key: list(value) if isinstance(value, tuple) else value for key, value in fields.items()
        },
        "created": date.fromisoformat(today()),
        "usage": f'{"$" if kind == "temp" else ""}{name}:"Your task":result',
    }
    return render_agent(header, prompt)


def path_for(change: Change, name: str, kind: OwnKind) -> Path:
    workspace = change.workspace
    return (workspace.temp_dir if kind == "temp" else workspace.agents_dir) / f"{name}.md"


def occupants(change: Change, name: str, kind: OwnKind, target: Path) -> list[Path]:
    """The files in the way of an agent called `name` at `target`."""
    paths = [Path(agent.path or "") for agent in change.catalog.named(name, kind)]
    return list(dict.fromkeys([*paths, *([target] if os.path.lexists(target) else [])]))


def require_free(change: Change, name: str, kind: OwnKind, target: Path, hint: str) -> None:
    if taken := occupants(change, name, kind, target):
        shown = change.workspace.display(taken[0])
        raise NameTaken(f"The name {name!r} is taken: {shown} already exists.", hint)


def remove(
    change: Change,
    agent: Stored,
    kind: OwnKind,
    reason: Literal["cleaned up", "deleted", "overwritten"],
    *,
    run: str | None = None,
    entry: dict[str, Any] | None = None,
) -> str:
    """Take the file away and keep it in the journal. Gives the path as messages show it."""
    if agent.path:
        change.write(agent.path, agent.content, None)
    shown = change.workspace.display(agent.path or path_for(change, agent.name, kind))
    kept = json.dumps(entry) if entry else None
    version = agent.version if agent.is_usable else None
    change.log_removal(
        Removal(agent.name, kind, shown, reason, time.time(), run, kept, agent.content, version)
    )
    return shown
