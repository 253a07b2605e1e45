"""Asks a copy of the user's git index which files need no copy, and which need no second look."""

from collections.abc import Mapping
from contextlib import suppress

import msgspec

from agentctl.changes.listing import SIZE, Status
from agentctl.changes.repository import Repository
from agentctl.system.file_tree import parents

# An entry is `TAG MODE BLOB STAGE<tab>PATH`. Other tags mean assumed unchanged, sparse or unmerged.
_PLAIN_FILE_OR_LINK = (b"H 100", b"H 120")
_BLOB = slice(len(b"H 100644 "), -len(b" 0"))


class Index(msgspec.Struct, frozen=True):
    content: bytes
    """The index file, which is empty before the first `git add`."""
    paths: set[bytes]
    """The tracked files, and the folders above them."""
    unmodified: dict[bytes, bytes]
    """The blobs of the files in which git has looked for a change, and found none."""


def read_index(repository: Repository) -> Index:
    content = b""
    with repository.temporary_index(repository.main) as copy:
        # A modified file is listed twice, the second time with its own tag.
        listing = ("ls-files", "-z", "-v", "--stage", "--cached", "--modified")
        output = repository.run(listing, index=copy).stdout
        with suppress(FileNotFoundError):
            content = copy.read_bytes()
    unmodified, others = {}, set()
    for line in output.split(b"\0")[:-1]:
        entry, _, path = line.partition(b"\t")
        if entry.startswith(_PLAIN_FILE_OR_LINK):
            unmodified[path] = entry[_BLOB]
        else:
            others.add(path)
            unmodified.pop(path, None)
    paths = others.union(unmodified)
    folders = {path.rpartition(b"/")[0] for path in paths}
    paths.update(folders, *map(parents, folders))
    return Index(content, paths, unmodified)


def exact_blobs(
    repository: Repository, index: Index, files: Mapping[bytes, Status]
) -> dict[bytes, bytes]:
    """The blobs that equal their file byte for byte, with no conversion between the two."""
    names = b"\n".join([*index.unmodified.values(), b""])
    command = ("cat-file", "--buffer", "--batch-check=%(objectsize)")
    sizes = repository.run(command, data=names).stdout.splitlines()
    blobs = dict(index.unmodified)
    for path, blob_size in zip(index.unmodified, sizes, strict=True):
        status = files.get(path)
        # Converted line ends and encodings change the size. A missing blob has none.
        if not (status and blob_size.isdigit() and int(blob_size) == status[SIZE]):
            del blobs[path]
    if filtered := [f":(attr:filter={name})" for name in repository.filters]:
        for path in repository.run(("ls-files", "-z", "--", *filtered)).stdout.split(b"\0"):
            blobs.pop(path, None)
    return blobs


def touched_paths(repository: Repository, content: bytes) -> list[bytes]:
    """The files whose times, size or inode are not those in an index. Git may compare seconds."""
    with repository.temporary_index() as copy:
        copy.write_bytes(content)
        command = ("diff-files", "-z", "--name-only", "--no-renames", "--ignore-submodules=all")
        return repository.run(command, index=copy).stdout.split(b"\0")[:-1]
