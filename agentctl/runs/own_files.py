"""Finds an agent's file to change it, and refuses one that is not this workspace's own."""

import shlex
from pathlib import Path

from agentctl.core.agent import NAMESPACE, AgentSpec
from agentctl.core.errors import AgentNotFound, InvalidInput
from agentctl.runs.agent_files import (
    OwnKind,
    Stored,
)
from agentctl.runs.project import Project


class NotOurs(InvalidInput):
    def __init__(self, name: str, path: str, verb: str) -> None:
        owner = "comes with a plugin" if ":" in name else "is one of Claude Code's files"
        super().__init__(
            f"{name} {owner}, so it cannot be {verb} here.",
            f"Make a copy of your own with `agentctl import {shlex.quote(path)}`.",
        )
        self.name = name


def own_file(project: Project, written: str, verb: str) -> tuple[Stored, OwnKind]:
    """Also finds a file that is too broken to resolve, so that it can be mended or deleted."""
    try:
        agent = project.resolve(written).agent
    except AgentNotFound as error:
        path, workspace = Path(error.broken_file or ""), project.workspace
        is_temp = path.is_relative_to(workspace.temp_dir)
        if not error.broken_file or path.is_symlink() or path.parent == workspace.remotes_dir:
            raise
        if not (is_temp or path.is_relative_to(workspace.agents_dir)):
            raise NotOurs(error.name, str(path), verb) from None
        return Stored(error.name, path.read_bytes(), path), "temp" if is_temp else "permanent"
    return Stored.read(agent), own_kind(agent, verb)


def own_kind(agent: AgentSpec, verb: str) -> OwnKind:
    if agent.kind == "permanent" or agent.kind == "temp":
        return agent.kind
    if agent.remote:
        raise InvalidInput(
            f"{agent.name} is a remote agent, so it cannot be {verb} here.",
            "Register it again to refresh its card, with --as NAME for another name.",
        )
    if agent.kind == "builtin":
        raise InvalidInput(
            f"{agent.id} comes with agentctl, so it cannot be {verb} here.",
            f'To vary it, define $mine := {{base: "{agent.id}", prompt: "..."}} in a flow.',
        )
    raise NotOurs(agent.id.removeprefix(NAMESPACE), agent.path or "", verb)
