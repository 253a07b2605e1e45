"""Makes commits of a checkout's files, merges them, and writes a difference back, with plumbing.

Nothing here writes a ref, or the index of the checkout that it reads.
"""

import os
import re
import stat
import subprocess
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath

import msgspec

from agentctl.core.text import join_first
from agentctl.system import file_tree
from agentctl.system.disk import encodable
from agentctl.system.git import GitError, run_git
from agentctl.system.nofollow import open_folder

_GITLINK = "160000"
_STATE_FOLDER = ".agentctl"
_MAX_NAMED_PATHS = 10
_SETTINGS = {
    "core.checkStat": "default",
    "core.ignoreStat": "false",
    "core.quotePath": "false",
    "core.safecrlf": "false",
    "core.sparseCheckout": "false",
    "core.splitIndex": "false",
    "core.trustctime": "true",
    "core.packedRefsTimeout": "10000",
    "merge.directoryRenames": "false",
    "submodule.recurse": "false",
}
_IDENTITY = {"user.name": "agentctl", "user.email": "agentctl@localhost"}

# By path, `MODE HASH`.
Entries = dict[str, str]


class WorktreeError(GitError):
    """A worktree could not be made, committed, merged or removed."""


class MergeConflict(WorktreeError):
    """Both sides changed the same part of these files. Nothing was written."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.paths = sorted(set(map(encodable, paths)))
        super().__init__(f"merge conflict in {join_first(self.paths, _MAX_NAMED_PATHS)}")


class Checkout(msgspec.Struct, frozen=True):
    """A working tree, and the folder that holds its HEAD and index."""

    top: Path
    git_dir: Path


def split_names(output: str) -> list[str]:
    return output.split("\0")[:-1]


def join_names(names: Iterable[str]) -> str:
    return "".join(f"{name}\0" for name in names)


class Repository:
    """The user's repository. Temporary files go to `scratch`."""

    def __init__(self, top: Path, scratch: Path) -> None:
        self._scratch = scratch
        self._settings = dict(_SETTINGS)
        self._top = top
        self._trees: dict[str, str] = {}
        """By commit. Asking git takes a process each time."""
        self.main = Checkout(top, self._find("--absolute-git-dir"))
        self.common_dir = self._find("--git-common-dir")
        keys = split_names(self.git("config", "--list", "--name-only", "-z"))
        self._settings |= {key: text for key, text in _IDENTITY.items() if key not in keys}
        self.filters = sorted({key[7:].rpartition(".")[0] for key in keys if key[:7] == "filter."})
        # Filters and merge drivers may name a script in the tree, which an agent can change.
        for key in keys:
            if key.startswith("filter."):
                self._settings[key] = ""
            elif key.startswith("merge.") and key.endswith(".driver"):
                self._settings[key] = "git merge-file -q %A %O %B"

    def git(
        self,
        *arguments: str,
        at: Checkout | None = None,
        index: Path | None = None,
        text: str = "",
        ok: Sequence[int] = (0,),
    ) -> str:
        """Runs git in a checkout, by default the user's. `ok` are the exit codes to accept."""
        return os.fsdecode(self.run(arguments, at, index, os.fsencode(text), ok).stdout)

    def run(
        self,
        arguments: Sequence[str],
        at: Checkout | None = None,
        index: Path | None = None,
        data: bytes = b"",
        ok: Sequence[int] = (0,),
    ) -> "subprocess.CompletedProcess[bytes]":
        """As `git`, with bytes and the exit code."""
        at = at or self.main
        # Named, so that a `.git` that a command has changed leads nowhere.
        env = {"GIT_DIR": str(at.git_dir), "GIT_WORK_TREE": str(at.top)}
        env |= {"GIT_INDEX_FILE": str(index)} if index else {}
        return run_git(
            self._top, arguments, self._settings, folder=at.top, variables=env, data=data, ok=ok
        )

    def _find(self, option: str) -> Path:
        found = os.fsdecode(run_git(self._top, ("rev-parse", option), _SETTINGS).stdout)
        return (self._top / found[:-1]).resolve()

    def resolve(self, name: str, at: Checkout | None = None) -> str | None:
        """The hash that a name stands for, if it exists."""
        return self.git("rev-parse", "-q", "--verify", name, at=at, ok=(0, 1)).strip() or None

    def tree_of(self, commit: str) -> str:
        """The tree of a commit, which is given by its hash."""
        if commit not in self._trees:
            found = self.git("rev-parse", "--verify", "--end-of-options", f"{commit}^{{tree}}")
            self._trees[commit] = found.strip()
        return self._trees[commit]

    def commit(self, tree: str, parents: Sequence[str], message: str) -> str:
        """A commit of the tree, or its only parent if that has the same files."""
        if len(parents) == 1 and self.tree_of(parents[0]) == tree:
            return parents[0]
        options = (word for parent in parents for word in ("-p", parent))
        made = self.git("commit-tree", "--no-gpg-sign", *options, tree, text=f"{message}\n").strip()
        self._trees[made] = tree
        return made

    @contextmanager
    def temporary_index(self, like: Checkout | None = None) -> Iterator[Path]:
        """An empty index, or a copy of a checkout's, which knows the files that are unchanged."""
        self._scratch.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            index = Path(folder, "index")
            if like:
                with suppress(FileNotFoundError), (like.git_dir / "index").open("rb") as file:
                    index.write_bytes(file.read())
                    # Git trusts only the entries that are older than the index.
                    written = os.fstat(file.fileno()).st_mtime_ns
                    os.utime(index, ns=(written, written))
            yield index

    def write_tree(self, at: Checkout, index: Path, left_out: Sequence[str] = ()) -> str:
        """Adds a checkout's files to the index, except ignored ones and nested repositories."""
        # Not `git add`, which runs `git status` in submodules, under their own settings.
        patterns = (f"--exclude={pattern}" for pattern in (_STATE_FOLDER, *left_out))
        listing = ("ls-files", "-z", "--modified", "--others", "--exclude-standard", *patterns)
        entered: set[str] = set()
        while True:
            names = set(split_names(self.git(*listing, at=at, index=index)))
            nested = {name for name in names if name.endswith("/")}
            self._add(at, index, names - nested)
            # A repository that was made in a worktree would be lost with it.
            if at == self.main or nested <= entered:
                return self.git("write-tree", at=at, index=index).strip()
            entered |= nested
            # Git enters a folder in which it knows a file. The next round finds that one deleted.
            empty = self.git("hash-object", "-w", "--stdin").strip()
            self._set(index, {f"{name}{_STATE_FOLDER}": f"100644 {empty}" for name in nested})

    def merge_trees(self, base: str, ours: str, theirs: str) -> str:
        """The three-way merge of three trees. Raises `MergeConflict`."""
        if base in (ours, theirs):
            return theirs if base == ours else ours
        # Git before 2.40 takes the base only from the history.
        root = self.commit(base, (), "base")
        sides = (self.commit(tree, [root], "side") for tree in (ours, theirs))
        options = ("--write-tree", "--name-only", "--no-messages", "-z")
        done = self.run(("merge-tree", *options, *sides), ok=(0, 1))
        tree, *paths = split_names(os.fsdecode(done.stdout))
        if done.returncode:
            raise MergeConflict(paths)
        return tree

    def apply(self, at: Checkout, before: str, after: str) -> list[Path]:
        """Merges the difference of two commits into the files as they are. Returns its paths."""
        old, new = self._difference(before, after)
        paths = sorted(old.keys() | new.keys())
        if inside := [path for path in paths if _STATE_FOLDER in PurePath(path.lower()).parts]:
            raise WorktreeError(f"{encodable(inside[0])} is among agentctl's own records.")
        found = {path: file_tree.read_entry(at.top, os.fsencode(path)) for path in paths}
        now = self._read(at, paths, old)
        if any(now.get(path) not in (old.get(path), new.get(path)) for path in paths):
            trees = [self._tree_from(entries) for entries in (old, now, new)]
            now, new = self._difference(trees[1], self.merge_trees(*trees))
        with self.temporary_index() as index:
            # Written by git first, which converts line ends as the repository asks.
            staged = index.with_name("files")
            self._set(index, new)
            self.git("checkout-index", "--all", f"--prefix={staged}/", at=at, index=index)
            changes = []
            for path in sorted(now.keys() | new.keys()):
                if now.get(path) != new.get(path):
                    name = os.fsencode(path)
                    entry = file_tree.read_entry(staged, name) if path in new else None
                    wanted = entry and file_tree.Entry(entry.mode, entry.content)
                    changes.append(
                        file_tree.FileChange(name, found[path] if path in now else None, wanted)
                    )
        try:
            if skipped := file_tree.write_changes(at.top, changes):
                raise MergeConflict(map(os.fsdecode, skipped))
        except file_tree.Conflict as conflict:
            raise MergeConflict(conflict.paths) from None
        return [at.top / path for path in paths]

    def _difference(self, before: str, after: str) -> tuple[Entries, Entries]:
        """The files that differ, on each side. A submodule's commit is not a file to write."""
        options = ("-r", "-z", "--no-renames", "--end-of-options")
        fields = split_names(self.git("diff-tree", *options, before, after))
        old: Entries = {}
        new: Entries = {}
        for record, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old_hash, new_hash, _ = record[1:].split()
            for side, mode, name in ((old, old_mode, old_hash), (new, new_mode, new_hash)):
                if int(mode) and mode != _GITLINK:
                    side[path] = f"{mode} {name}"
        return old, new

    def _read(self, at: Checkout, paths: Sequence[str], known: Entries) -> Entries:
        """Hashes these files afresh, also those that git ignores or assumes to be unchanged."""
        present = [path for path in paths if _is_file(at.top, path)]
        with self.temporary_index() as index:
            # What git knows of a file decides its mode and how its line ends are converted.
            self._set(index, {path: known[path] for path in present if path in known})
            self._add(at, index, present)
            listing = split_names(self.git("ls-files", "-z", "--stage", at=at, index=index))
        lines = (line.partition("\t") for line in listing)
        return {path: entry.rpartition(" ")[0] for entry, _, path in lines}

    def _tree_from(self, entries: Entries) -> str:
        with self.temporary_index() as index:
            self._set(index, entries)
            return self.git("write-tree", index=index).strip()

    def _set(self, index: Path, entries: Entries) -> None:
        if entries:
            lines = join_names(f"{entry}\t{path}" for path, entry in entries.items())
            self.git("update-index", "-z", "--index-info", index=index, text=lines)

    def _add(self, at: Checkout, index: Path, paths: Collection[str]) -> None:
        # Git refuses to look at a path behind a link, and a folder may now stand for a file.
        present = {path for path in paths if _is_file(at.top, path)}
        gone = {path for path in paths if not os.path.lexists(at.top / path / ".git")} - present
        for option, names in (("--force-remove", gone), ("--add", present)):
            if names:
                options = (option, "--remove", "--replace", "-z", "--stdin")
                self.git("update-index", *options, at=at, index=index, text=join_names(names))


def _is_file(top: Path, path: str) -> bool:
    """Whether a file or a link is there, and no link on the way to it."""
    with suppress(OSError), open_folder((top / path).parent, base=top, readable=False) as folder:
        mode = os.lstat(PurePath(path).name, dir_fd=folder).st_mode
        return stat.S_ISREG(mode) or stat.S_ISLNK(mode)
    return False


def git_version(top: Path) -> tuple[int, ...]:
    """The major and minor version, or nothing if git is not installed."""
    with suppress(GitError):
        text = run_git(top, ["version"]).stdout.decode(errors="replace")
        return tuple(map(int, re.findall(r"\d+", text)[:2]))
    return ()
