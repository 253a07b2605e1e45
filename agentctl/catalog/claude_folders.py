"""Locates Claude Code's configuration folders from a working folder."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import msgspec

from agentctl.catalog.workspace import Workspace
from agentctl.system.git import repository_of


class ClaudeFolders(msgspec.Struct, frozen=True):
    user: Path
    """`~/.claude`, or where `CLAUDE_CONFIG_DIR` puts it."""
    working_dir: Path
    projects: tuple[Path, ...]
    """Each `.claude` from the working folder up to the repository's root, the nearest first."""

    @property
    def transcripts(self) -> Path:
        return self.user / "projects"

    @classmethod
    def find(cls, workspace: Workspace, env: Mapping[str, str]) -> Self:
        # `os.path`, because these must not raise, whatever the permissions and the home folder.
        configured = os.path.expanduser(env.get("CLAUDE_CONFIG_DIR") or "~/.claude")  # noqa: PTH111
        user = Path(configured).absolute()
        working = (workspace.start or workspace.root).absolute()
        top = repository_of(working) or workspace.root.absolute()
        seen, projects = {os.path.realpath(user)}, []
        for folder in (working, *working.parents):
            candidate = folder / ".claude"
            if folder.is_relative_to(top) and os.path.realpath(candidate) not in seen:
                seen.add(os.path.realpath(candidate))
                projects.append(candidate)
        return cls(user, working, tuple(filter(os.path.isdir, projects)))
