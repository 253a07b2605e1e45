"""Resolves a git conflict in the registry, if its sides differ only in counts and dates.

Each side's count includes the uses from before the branches parted, so the merged count is
ours + theirs - base. The base comes from git, or from markers in the diff3 style.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from agentctl.system.git import GitError, repository_of, run_git

Content = dict[str, Any]
_USAGE_KEYS = ("usageCount", "lastUsed", "created")
_MARKER = re.compile(r"([<|=>])\1{6}")
# The part of the file that each marker begins.
_PARTS = {"<": "ours", "|": "base", "=": "theirs", ">": "shared"}
_GIT_TIMEOUT_SECONDS = 10


class ConflictSides(msgspec.Struct, frozen=True):
    """The whole file as each side has it. Lines are blanked, so that their numbers stay."""

    ours: str
    theirs: str
    base: str | None


class ResolvedConflict(msgspec.Struct, frozen=True):
    content: Content
    line: int
    """Of the first marker."""
    is_exact: bool
    """False if the base is unknown. Each agent then has the higher of its two counts."""

    @property
    def description(self) -> str:
        unknown = "Git no longer knows where the branches parted, so the higher count is taken."
        outcome = "Both sides' uses are counted." if self.is_exact else unknown
        return f"The registry has a git conflict in counts and dates only. {outcome}"


def split_sides(text: str) -> ConflictSides:
    lines: list[tuple[str, str]] = []
    part = "shared"
    for line in text.split("\n"):
        if marker := _MARKER.match(line):
            part, line = _PARTS[marker[1]], ""
        lines.append((part, line))

    def side(name: str) -> str:
        return "\n".join(line if part in (name, "shared") else "" for part, line in lines)

    has_base = any(part == "base" for part, _ in lines)
    return ConflictSides(side("ours"), side("theirs"), side("base") if has_base else None)


def differences(ours: Content, theirs: Content) -> list[str]:
    """The names whose entries differ in more than counts and dates."""
    names = ours | theirs
    return [n for n in names if _without_usage(ours.get(n)) != _without_usage(theirs.get(n))]


def merge_usage(
    path: Path, ours: Content, theirs: Content, marked_base: Content | None, line: int
) -> ResolvedConflict:
    """Merges two sides that have no other `differences`."""
    names = [name for name in ours if ours[name] != theirs.get(name, ours[name])]
    base = _base_from_git(path, names, ours, theirs)
    base = marked_base if base is None else base
    merged = dict(ours)
    for name in names:
        entries = ours[name], theirs[name]
        counts = _count(ours, name), _count(theirs, name)
        count = max(counts) if base is None else max(sum(counts) - _count(base, name), 0)
        merged[name] = entries[0] | entries[1] | {"usageCount": count}
        for key, choose in (("lastUsed", max), ("created", min)):
            if dates := [entry[key] for entry in entries if entry.get(key)]:
                merged[name][key] = choose(dates)
    return ResolvedConflict(merged, line, is_exact=base is not None)


def _without_usage(entry: object) -> object:
    if not isinstance(entry, dict):
        return entry
    return {key: value for key, value in entry.items() if key not in _USAGE_KEYS}


def _count(content: Content, name: str) -> int:
    entry = content.get(name)
    count = entry.get("usageCount") if isinstance(entry, dict) else None
    return int(count) if isinstance(count, int | float) else 0


def _base_from_git(path: Path, names: list[str], ours: Content, theirs: Content) -> Content | None:
    """The base of the merge that left these counts, if git still knows that merge."""
    path = Path(os.path.realpath(path))
    if (top := repository_of(path.parent)) is None:
        return None

    def git(*arguments: str) -> str:
        done = run_git(top, arguments, folder=path.parent, timeout=_GIT_TIMEOUT_SECONDS)
        return done.stdout.decode("utf-8-sig")

    def read(blob: str | None) -> Content:
        return dict(json.loads(git("cat-file", "blob", blob))) if blob else {}

    def merges() -> Iterator[list[str | None]]:
        """The blobs of the base, ours and theirs. A file that both sides added has no base."""
        # The merge is under way; or the markers were staged; or they were committed.
        for listing in ("--unmerged", "--resolve-undo"):
            rows = map(str.split, git("ls-files", listing, "--", path.name).splitlines())
            if blobs := {row[2]: row[1] for row in rows}:
                yield [blobs.get(stage) for stage in "123"]
        parents = git("rev-list", "--merges", "--parents", "-1", "HEAD", "--", path.name).split()
        if len(parents) == 3:
            commits = git("merge-base", *parents[1:]).strip(), *parents[1:]
            listed = (git("ls-tree", commit, "--", path.name).split() for commit in commits)
            yield [row[2] if row else None for row in listed]

    with suppress(GitError, ValueError, TypeError, OverflowError, RecursionError):
        for blobs in merges():
            base, *sides = map(read, blobs)
            pairs = zip(sides, (ours, theirs), strict=True)
            if all(_count(a, name) == _count(b, name) for a, b in pairs for name in names):
                return base
    return None
