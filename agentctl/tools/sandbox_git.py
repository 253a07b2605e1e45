"""Finds the parts of a repository that git needs when the sandbox holds a linked worktree."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import msgspec

from agentctl.permissions.guarded_files import STATE_FOLDER
from agentctl.permissions.paths import real_path
from agentctl.system.git import repository_of


class LinkedWorktree(msgspec.Struct, frozen=True):
    top: Path
    git_dir: Path
    """Holds its HEAD and index."""

    @classmethod
    def find(cls, root: Path, writable: Sequence[Path]) -> Self | None:
        """The worktree that holds `root`, if its repository names it too.

        A command can write a `.git` file, but not the link back from another repository.
        """
        top = repository_of(root)
        with suppress(OSError, ValueError):
            if top and (top / ".git").is_file():
                git_dir = _read_link(top / ".git")
                is_exposed = any(git_dir.is_relative_to(folder) for folder in writable)
                is_named = _read_link(git_dir / "gitdir") == top / ".git"
                if is_named and git_dir.parent.name == "worktrees" and not is_exposed:
                    return cls(top, git_dir)
        return None

    @property
    def common_dir(self) -> Path:
        return self.git_dir.parent.parent

    @property
    def is_ours(self) -> bool:
        return self.top.parts[-3:-1] == (STATE_FOLDER, "worktrees")

    def written_by_commits(self) -> list[Path]:
        """The folders that a commit writes. In agentctl's worktrees, no branch of the user's."""
        shared = ("refs/heads/agentctl",) if self.is_ours else ("refs", "logs")
        folders = [self.git_dir, *(self.common_dir / name for name in ("objects", *shared))]
        for folder in folders:
            folder.mkdir(exist_ok=True)
        return folders

    def settings(self) -> list[Path]:
        """What in those folders leads git to settings or hooks. It is made, to be mounted."""
        folders = (self.git_dir / "modules", self.common_dir / "objects/info")
        for folder in folders:
            folder.mkdir(exist_ok=True)
        with suppress(FileExistsError):
            (self.git_dir / "config.worktree").touch(exist_ok=False)
        files = (self.git_dir / name for name in ("commondir", "gitdir", "config.worktree"))
        return [*folders, *files]


def _read_link(file: Path) -> Path:
    text = os.fsdecode(file.read_bytes()).removeprefix("gitdir: ").rstrip("\r\n")
    return real_path(file.parent / text)
