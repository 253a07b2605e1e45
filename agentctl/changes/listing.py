"""Lists the files in a folder with their status. It follows no link and reads no file."""

import os
import stat
from collections.abc import Callable, Collection, Container, Iterable
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path

import msgspec

from agentctl.core.errors import AgentctlError
from agentctl.system.file_tree import parents

MAX_FILES = 500_000
_NEVER_LISTED = {b".git", b".agentctl"}

Status = tuple[int, int, int]
"""Mode, size, and the time in nanoseconds of the last change to either content or mode.

A plain tuple, because a named one takes much longer to make for each file of a large repository.
"""
MODE, SIZE, CHANGED_AT = range(3)


class Listing(msgspec.Struct):
    """What a walk found. Paths are relative to its root."""

    files: dict[bytes, Status] = {}
    """Files, links and folders."""
    ignored: set[bytes] = set()
    nested: set[bytes] = set()
    """The folders that are repositories of their own. They are not entered."""


def stat_paths(root: Path, paths: Iterable[bytes]) -> dict[bytes, Status]:
    """These paths and the folders above them, unless they lie behind a link."""
    files: dict[bytes, Status] = {}
    top, folders = os.fsencode(root) + b"/", {b""}
    wanted = {each for path in paths for each in (path, *parents(path))}
    for path in sorted(wanted):
        if path.rpartition(b"/")[0] in folders:
            with suppress(OSError):
                found = os.lstat(top + path)
                files[path] = found.st_mode, found.st_size, found.st_ctime_ns
                if stat.S_ISDIR(found.st_mode):
                    folders.add(path)
    return files


def walk(
    root: Path,
    *,
    skipped: Container[bytes],
    known: Container[bytes],
    find_ignored: Callable[[Collection[bytes]], list[bytes]],
    is_repository: bool,
) -> Listing:
    """Lists all but the `skipped` paths, and those not yet `known` that `find_ignored` returns.

    It goes level by level, so that git is asked once a level and no ignored folder is entered.
    """
    listing, outputs = Listing(), _redirected_outputs()
    top, prefixes, has_rules = os.fsencode(root) + b"/", [b""], is_repository
    while prefixes:
        unknown: list[bytes] = []
        folders = []
        for prefix in prefixes:
            with suppress(OSError):
                names = os.listdir(top + prefix)  # noqa: PTH208 - paths are bytes here
                if prefix and b".git" in names:
                    listing.nested.add(prefix[:-1])
                    continue
                has_rules = has_rules or b".gitignore" in names
                found, subfolders = _stat_entries(top, prefix, names, skipped, outputs)
                listing.files |= found
                unknown += filterfalse(known.__contains__, found)
                folders += subfolders
        if has_rules and unknown:
            for path in find_ignored(unknown):
                listing.ignored.add(path)
                del listing.files[path]
        if len(listing.files) > MAX_FILES:
            raise AgentctlError(f"The folder has over {MAX_FILES:,} files.")
        prefixes = [folder + b"/" for folder in folders if folder in listing.files]
    return listing


def _stat_entries(
    top: bytes, prefix: bytes, names: list[bytes], skipped: Container[bytes], outputs: set[int]
) -> tuple[dict[bytes, Status], list[bytes]]:
    """The files, links and folders among the names in one folder, and which are folders."""
    entries, folders = {}, []
    descriptor = os.open(top + prefix, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for name in names:
            path = prefix + name
            if path in skipped or name in _NEVER_LISTED:
                continue
            try:
                found = os.lstat(name, dir_fd=descriptor)
            except OSError:
                continue
            mode = found.st_mode
            if stat.S_ISDIR(mode):
                folders.append(path)
            elif not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)) or found.st_ino in outputs:
                continue
            entries[path] = mode, found.st_size, found.st_ctime_ns
    finally:
        os.close(descriptor)
    return entries, folders


def _redirected_outputs() -> set[int]:
    """The inodes of the files that take this process's standard output and error."""
    inodes = set()
    for descriptor in (1, 2):
        with suppress(OSError):
            if stat.S_ISREG((status := os.fstat(descriptor)).st_mode):
                inodes.add(status.st_ino)
    return inodes
