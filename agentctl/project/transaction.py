"""Atomic changes to agent files, the registry and the journal, using a write-ahead record.

The record is written to the journal first. Its file steps are then applied one by one, and its
journal effects commit together with the record's deletion. After a crash, the next command finishes
the steps. Each step is an atomic "replace X by Y if it is still X", so repeating one is harmless
and a concurrent edit is never lost. If a step fails, the record is replaced by one that undoes the
earlier steps.

Each path is resolved by `Provenance`, which refuses untrusted links, and its folder is then opened
without following any.
"""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from agentctl.catalog.catalog import Catalog
from agentctl.catalog.registry import Registry
from agentctl.catalog.workspace import Workspace
from agentctl.core.agent import NAMESPACE
from agentctl.core.errors import AgentctlError
from agentctl.journal.calls import CallTransfer
from agentctl.journal.errors import translate_decode_errors
from agentctl.journal.journal import Journal
from agentctl.journal.removals import Removal
from agentctl.project.pending_undo import PendingUndo, stage, unstage
from agentctl.project.provenance import Provenance
from agentctl.system.disk import remove_in, replace_in
from agentctl.system.file_tree import FileChange, PartlyWritten
from agentctl.system.nofollow import open_folder


class WorkspaceTransaction:
    """Collects changes, which take effect at `commit`. `catalog` is the state before them."""

    def __init__(
        self, workspace: Workspace, journal: Journal, catalog: Catalog, *, counts_in_registry: bool
    ) -> None:
        self.workspace = workspace
        self.journal = journal
        self.catalog = catalog
        self.counts_in_registry = counts_in_registry
        self.provenance = Provenance(workspace)
        self._record = _WriteAheadRecord()
        self._entries: dict[str, dict[str, Any] | None] = {}

    def write(self, path: Path, before: bytes | None, after: bytes | None) -> None:
        if before != after:
            self.provenance.resolve_parent(path)
            self._record.steps.append(_WriteFile(self.workspace.display(path), before, after))

    def move(self, source: Path, target: Path) -> None:
        if source != target:
            self.provenance.resolve_parent(source)
            self.provenance.resolve_parent(target)
            self._record.steps.append(_MoveFile(*map(self.workspace.display, (source, target))))

    def entry(self, name: str) -> dict[str, Any] | None:
        """Returns a registry entry, including this transaction's changes so far."""
        return self._entries[name] if name in self._entries else self._stored.get(name)

    def set_entry(self, name: str, entry: dict[str, Any] | None) -> None:
        if entry != self.entry(name):
            self._entries[name] = entry

    @property
    def changes_registry(self) -> bool:
        return bool(self._entries)

    def log_removal(self, removal: Removal) -> None:
        self._record.removals.append(removal)

    def mark_restored(self, removal: Removal) -> None:
        self._record.restored.append(removal.number)

    def transfer(self, transfer: CallTransfer) -> None:
        self._record.transfers.append(transfer)

    def undo_run(self, undo: PendingUndo, changes: Sequence[FileChange]) -> None:
        """Writes `changes` and adds the event to the run. The transaction must do nothing else."""
        stage(self.workspace, changes)
        self._record.run_undo = undo

    def commit(self) -> None:
        if self._entries:
            self.provenance.resolve(self.workspace.registry_path)
            pairs = {
                name: (json.dumps(self._stored.get(name)), json.dumps(entry))
                for name, entry in self._entries.items()
            }
            self._record.steps.append(_UpdateRegistry(pairs))
        if self._record != _WriteAheadRecord():
            self._record.origin = self.workspace.state_dir.stat().st_ino
            self.journal.begin_change(msgspec.msgpack.encode(self._record))
            _apply_record(self._record, 0, self.workspace, self.journal, self.provenance)

    @cached_property
    def _stored(self) -> dict[str, dict[str, Any]]:
        return self.catalog.registry.entries


def finish_pending(workspace: Workspace, journal: Journal) -> None:
    """Finishes the transaction that a crashed process left in the journal, if any."""
    if pending := journal.pending_change():
        with translate_decode_errors():
            record = msgspec.msgpack.decode(pending[0], type=_WriteAheadRecord)
        # A journal can come with a stranger's clone, and its record could name any file.
        provenance = Provenance(workspace)
        if record.origin != workspace.state_dir.stat().st_ino or provenance.is_journal_foreign:
            raise AgentctlError(
                f"{workspace.state_dir} was copied here in the middle of a change to files.",
                "Run any agentctl command in the original workspace and copy it again, "
                "or, if it came with a clone, remove that folder.",
            )
        _apply_record(record, pending[1], workspace, journal, provenance)


class _WriteFile(msgspec.Struct, tag="_Put"):
    """Creates, replaces or deletes a file. None means that there is no file."""

    path: str
    before: bytes | None
    after: bytes | None

    def apply(self, workspace: Workspace, provenance: Provenance) -> None:
        path = provenance.resolve_parent(workspace.root / self.path)
        if _read_if_exists(path) != self.before:
            return
        if self.after is None:
            with _folder_of(path) as folder:
                remove_in(folder, path.name)
                os.fsync(folder)
        else:
            _write_atomically(path, self.after)

    def inverse(self) -> "_WriteFile":
        return _WriteFile(self.path, self.after, self.before)


class _MoveFile(msgspec.Struct, tag="_Move"):
    source: str
    target: str

    def apply(self, workspace: Workspace, provenance: Provenance) -> None:
        source = provenance.resolve_parent(workspace.root / self.source)
        target = provenance.resolve_parent(workspace.root / self.target)
        if not os.path.lexists(source) or os.path.lexists(target):
            return
        with _folder_of(source) as old, _folder_of(target) as new:
            os.rename(source.name, target.name, src_dir_fd=old, dst_dir_fd=new)
            os.fsync(new)
            os.fsync(old)

    def inverse(self) -> "_MoveFile":
        return _MoveFile(self.target, self.source)


class _UpdateRegistry(msgspec.Struct, tag="_Entries"):
    """Replaces registry entries, each given as JSON before and after."""

    entries: dict[str, tuple[str, str]]

    def apply(self, workspace: Workspace, provenance: Provenance) -> None:
        path = provenance.resolve(workspace.registry_path)
        registry = Registry.load(workspace.registry_path)
        current = registry.entries
        for name, (before, after) in self.entries.items():
            if current.get(name) == json.loads(before):
                registry.put(name, json.loads(after))
        _write_atomically(path, registry.dump().encode())

    def inverse(self) -> "_UpdateRegistry":
        return _UpdateRegistry({name: (new, old) for name, (old, new) in self.entries.items()})


class _WriteAheadRecord(msgspec.Struct):
    steps: list[_WriteFile | _MoveFile | _UpdateRegistry] = []
    removals: list[Removal] = []
    restored: list[int] = []
    transfers: list[CallTransfer] = []
    is_undo: bool = False
    origin: int = 0
    """The inode of the folder that it was written in."""
    run_undo: PendingUndo | None = None


def _apply_record(
    record: _WriteAheadRecord,
    done: int,
    workspace: Workspace,
    journal: Journal,
    provenance: Provenance,
) -> None:
    if record.run_undo:
        _apply_run_undo(record.run_undo, workspace, journal)
        return
    for index in range(done, len(record.steps)):
        try:
            record.steps[index].apply(workspace, provenance)
        except (OSError, AgentctlError) as error:
            cause = _to_agentctl_error(error, workspace)
            if record.is_undo:
                # The record may hold the only copy of a file, so keep it until it is applied.
                raise AgentctlError(
                    f"{cause.message} A change that failed is not wholly undone yet.",
                    f"{cause.hint} The next command finishes it; the journal has every file.",
                ) from error
            inverses = [step.inverse() for step in reversed(record.steps[:index])]
            undo = _WriteAheadRecord(inverses, is_undo=True, origin=record.origin)
            journal.begin_change(msgspec.msgpack.encode(undo))
            _apply_record(undo, 0, workspace, journal, provenance)
            raise AgentctlError(f"{cause.message} Nothing was changed.", cause.hint) from error
        journal.advance_change(index + 1)
    with journal.transaction():
        for number in record.restored:
            journal.removals.mark_restored(number)
            journal.calls.bring_back(number)
        for removal in record.removals:
            number = journal.removals.add(removal)
            if removal.kind == "permanent" and (removal.reason == "deleted" or removal.entry):
                journal.calls.set_aside(NAMESPACE + removal.name, number)
        for transfer in record.transfers:
            journal.calls.transfer(transfer)
        journal.end_change()


def _apply_run_undo(undo: PendingUndo, workspace: Workspace, journal: Journal) -> None:
    try:
        event = undo.write(workspace)
    except PartlyWritten as error:
        raise AgentctlError(error.message, f"{error.hint} The next command finishes it.") from error
    except (OSError, AgentctlError) as error:
        journal.end_change()
        unstage(workspace)
        cause = _to_agentctl_error(error, workspace)
        outcome = " Nothing was changed." if isinstance(error, OSError) else ""
        raise AgentctlError(f"{cause.message}{outcome}", cause.hint) from error
    with journal.transaction():
        journal.runs.append_in_transaction(journal.runs.get(undo.run), event)
        journal.end_change()
    unstage(workspace)


def _to_agentctl_error(error: OSError | AgentctlError, workspace: Workspace) -> AgentctlError:
    if isinstance(error, AgentctlError):
        return error
    path = error.filename2 or error.filename
    return AgentctlError(
        f"{workspace.display(path) if path else 'A file'} cannot be written: {error.strerror}.",
        "Check the folder's permissions and the free space.",
    )


def _write_atomically(path: Path, content: bytes) -> None:
    """Replaces a file. The caller holds the workspace lock, so a fixed temp file name is safe."""
    with _folder_of(path) as folder:
        replace_in(folder, path.name, content, draft=f".{path.name}.tmp")


@contextmanager
def _folder_of(path: Path) -> Iterator[int]:
    """Holds the folder of a resolved path. An error names the whole path."""
    try:
        with open_folder(path.parent, create=True) as folder:
            yield folder
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def _read_if_exists(path: Path) -> bytes | None:
    return path.read_bytes() if os.path.lexists(path) else None
