"""Runs git so that it starts no program that the repository names, and asks it about files."""

import os
from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from agentctl.core.errors import AgentctlError
from agentctl.system.orphans import inherited_fds

if TYPE_CHECKING:
    from subprocess import CompletedProcess

_TIMEOUT_SECONDS = 30
_STATUS_TIMEOUT_SECONDS = 3
_NO_PROGRAMS = {"core.fsmonitor": "", "core.hooksPath": os.devnull}


class GitError(AgentctlError):
    """Git could not be started, or failed."""


def run_git(
    top: Path,
    arguments: Sequence[str],
    settings: Mapping[str, str] = {},
    *,
    folder: Path | None = None,
    variables: Mapping[str, str] = {},
    data: bytes = b"",
    ok: Container[int] = (0,),
    timeout: float | None = None,
) -> "CompletedProcess[bytes]":
    """Runs git in `folder`, by default the working tree `top`. `ok` are the exit codes to accept.

    `settings` override git's configuration, and `data` is its standard input.
    """
    import subprocess

    env = _environment(top) | {"GIT_CONFIG_COUNT": str(len(settings)), **variables}
    # In variables, because `-c` cannot take a name that holds an equals sign.
    for number, (key, value) in enumerate(settings.items()):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    no_programs = (word for item in _NO_PROGRAMS.items() for word in ("-c", "=".join(item)))
    try:
        done = subprocess.run(
            ["git", *no_programs, *arguments],
            cwd=folder or top,
            env=env,
            input=data,
            capture_output=True,
            check=False,
            timeout=timeout,
            pass_fds=inherited_fds.get(),
            start_new_session=True,  # Ctrl-C must not stop it in the middle of a write.
        )
    except OSError as error:
        raise GitError(f"git could not be started: {error.strerror}.") from error
    except subprocess.TimeoutExpired as error:
        raise GitError(f"git gave no answer in {timeout} seconds.") from error
    if done.returncode not in ok:
        command = next(word for word in arguments if not word.startswith("-"))
        problem = " ".join(done.stderr.decode(errors="replace").split()[-80:])
        raise GitError(f"git {command} failed: {problem}")
    return done


def repository_of(folder: Path) -> Path | None:
    """The top of the working tree that holds a folder."""
    return next(_repositories_of(folder), None)


def _repositories_of(folder: Path) -> Iterator[Path]:
    return (top for top in (folder, *folder.parents) if os.path.lexists(top / ".git"))


def tracked_entries(folder: Path, names: Sequence[str]) -> list[str]:
    """Git's index entries for exactly these names, as `MODE HASH STAGE<tab>NAME`."""
    # Every repository above: a folder with a `.git` of its own may hold the outer one's files too.
    return [entry for top in _repositories_of(folder) for entry in _entries_in(top, folder, names)]


def short_status(top: Path, folder: Path) -> str:
    """The branch and the changed files, as seen from `folder`. Empty if git gives no answer."""

    def git(*arguments: str, settings: Mapping[str, str] = {}) -> bytes:
        return run_git(
            top,
            ["--no-optional-locks", f"--work-tree={top.absolute()}", *arguments],
            settings,
            folder=folder,
            variables={"EMPTY": ""},
            timeout=_STATUS_TIMEOUT_SECONDS,
        ).stdout

    try:
        keys = os.fsdecode(git("config", "--list", "--name-only", "-z")).split("\0")
        settings = {key: "" for key in keys if key.startswith("filter.")}
        settings |= {"core.quotePath": "false", "color.status": "false"}
        status = git(
            # Git before 2.31 would ignore the settings, and so must fail on this option.
            "--config-env=core.fsmonitor=EMPTY",
            *("status", "--short", "--branch", "--no-renames"),
            "--ignore-submodules=all",  # A submodule has filters of its own.
            settings=settings | {"status.relativePaths": "true"},
        )
    except GitError:
        return ""
    return status.decode(errors="replace").rstrip()


def merge_file(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """Git's three-way merge of a file. None if the edits overlap, or if it is binary."""
    import tempfile

    with tempfile.TemporaryDirectory(prefix="agentctl-") as folder:
        versions = {"ours": ours, "base": base, "theirs": theirs}
        for name, content in versions.items():
            Path(folder, name).write_bytes(content)
        top = repository_of(Path.cwd()) or Path(folder)
        arguments = ("merge-file", "--stdout", "--quiet", *versions)
        merged = run_git(top, arguments, folder=Path(folder), ok=range(256))
    return None if merged.returncode else merged.stdout


def _environment(top: Path) -> dict[str, str]:
    # A `git` in the working tree may be an agent's, and `GIT_*` may name another index.
    programs = (entry for entry in os.get_exec_path() if Path(entry).is_absolute())
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    env["PATH"] = os.pathsep.join(
        entry for entry in programs if not Path(entry).is_relative_to(top)
    )
    # No protocol is allowed, since a partial clone fetches with a program that it names.
    return env | {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"}


def _entries_in(top: Path, folder: Path, names: Sequence[str]) -> list[str]:
    paths = [(folder / name).relative_to(top).as_posix() for name in names]
    command = [
        *("--git-dir=.git", "ls-files", "--stage", "-z", "--"),
        *(f":(literal,icase){path}" for path in paths),
    ]
    try:
        listed = run_git(top, command, timeout=_TIMEOUT_SECONDS)
    except GitError:
        return _search_index(top, paths)
    wanted = {path.casefold() for path in paths}
    entries = os.fsdecode(listed.stdout).split("\0")
    return [entry for entry in entries if entry.partition("\t")[2].casefold() in wanted]


def _search_index(top: Path, paths: Sequence[str]) -> list[str]:
    """Finds the paths in the index file itself, where git is missing or fails."""
    git_dir = top / ".git"
    try:
        if git_dir.is_file():
            git_dir = top / os.fsdecode(git_dir.read_bytes()).removeprefix("gitdir:").strip()
        index = (git_dir / "index").read_bytes().lower()
    except OSError:
        return []
    return [f"\t{path}" for path in paths if os.fsencode(path).lower() + b"\0" in index]
