"""The workspace: the paths of a project's agents, flows, settings and journal."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from agentctl.system.git import repository_of

SETTINGS_FILE = "agentctl.toml"


@dataclass(frozen=True)
class Workspace:
    root: Path
    start: Path | None = field(default=None, compare=False)
    """The working folder from which `find` located it."""

    @classmethod
    def find(cls, start: Path) -> Self:
        """The nearest folder, from `start` upward, with a registry or a journal; else `start`.

        The search ends at a repository's root, unless a registry or settings above it claim it.
        """
        start = start.resolve()
        upward = [cls(folder, start) for folder in (start, *start.parents)]
        for index, candidate in enumerate(upward):
            if candidate._is_used():
                return candidate
            # A home folder that is under version control does not claim all that is in it.
            if _is_repository(candidate.root) and not _is_home(candidate.root):
                for outer in upward[index:]:
                    if outer is not candidate and outer._is_declared():
                        return outer
                    if _is_linked_worktree(outer.root):
                        break
                inner = (each for each in upward[:index] if each._has(each.settings_path))
                return next(inner, upward[0] if upward[0]._has_agents_or_flows() else candidate)
        return cls(start)

    @property
    def repository(self) -> Path | None:
        """The root of the git repository or worktree that it is in."""
        return repository_of(self.root)

    def top_of_copy(self, folder: Path) -> Path:
        """The root of the worktree in which `folder` is this workspace's copy."""
        depth = len(self.root.relative_to(self.repository or self.root).parts)
        return [folder, *folder.parents][depth]

    @property
    def link_boundary(self) -> Path | None:
        """The folder within which links to agents are followed: its repository, but never home."""
        repository = self.repository
        return None if repository is None or _is_home(repository) else repository

    @property
    def above(self) -> "Workspace | None":
        """The nearest workspace above its repository. Earlier releases used that one instead."""
        parents = repository.parents if (repository := self.repository) else ()
        candidates = (Workspace(folder, self.start or self.root) for folder in parents)
        return next((each for each in candidates if each._is_used()), None)

    def _is_used(self) -> bool:
        return os.path.isdir(self.state_dir) or self._has(self.registry_path)  # noqa: PTH112

    def _is_declared(self) -> bool:
        return self._has(self.registry_path) or self._has(self.settings_path)

    def _has_agents_or_flows(self) -> bool:
        wanted = {self.agents_dir: "*.md", self.temp_dir: "*.md", self.workflows_dir: "*.flow"}
        with suppress(OSError):
            return any(any(folder.rglob(pattern)) for folder, pattern in wanted.items())
        return False

    @staticmethod
    def _has(file: Path) -> bool:
        # Unlike `Path.is_file`, it does not raise for someone else's folder further up.
        return os.path.isfile(file)  # noqa: PTH113

    @property
    def agents_dir(self) -> Path:
        return self.root / "agents"

    @property
    def temp_dir(self) -> Path:
        return self.root / "temp-agents"

    @property
    def workflows_dir(self) -> Path:
        return self.root / "workflows"

    @property
    def registry_path(self) -> Path:
        return self.agents_dir / "registry.json"

    @property
    def settings_path(self) -> Path:
        return self.root / SETTINGS_FILE

    @property
    def state_dir(self) -> Path:
        return self.root / ".agentctl"

    @property
    def remotes_dir(self) -> Path:
        return self.state_dir / "remotes"

    @property
    def worktrees_dir(self) -> Path:
        return self.state_dir / "worktrees"

    def run_dir(self, run: str) -> Path:
        return self.state_dir / "runs" / run

    def display(self, path: Path | str) -> str:
        """A path as messages show it: relative to the root when it is inside."""
        path = Path(path)
        return str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)


def is_within(path: Path | str, folder: Path) -> bool:
    """Whether a path is in a folder once its links are followed, and not in `.git`."""
    real, top = Path(os.path.realpath(path)), os.path.realpath(folder)
    # A clone's config holds its URL, with any credentials.
    return real.is_relative_to(top) and ".git" not in map(str.lower, real.relative_to(top).parts)


def _is_repository(folder: Path) -> bool:
    return os.path.lexists(folder / ".git")


def _is_home(folder: Path) -> bool:
    return os.path.realpath(os.path.expanduser("~")) == str(folder)  # noqa: PTH111 (never raises)


def _is_linked_worktree(folder: Path) -> bool:
    """A submodule's `.git` is a file too, but only a worktree's leads to a `commondir`."""
    with suppress(OSError, ValueError):
        if (folder / ".git").is_file():
            target = os.fsdecode((folder / ".git").read_bytes()).removeprefix("gitdir:").strip()
            git_dir = folder / target
            # After a move, the target is missing until `git worktree repair`.
            is_moved = git_dir.parent.name == "worktrees" and not git_dir.exists()
            return is_moved or (git_dir / "commondir").is_file()
    return False
