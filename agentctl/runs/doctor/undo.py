"""Keeps the bytes from before each `--fix`, and puts them back."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from agentctl.catalog.workspace import Workspace
from agentctl.core.errors import AgentctlError
from agentctl.runs.changes import Change
from agentctl.runs.project import Project


class Edit(msgspec.Struct, frozen=True):
    """None stands for no file."""

    path: str
    before: bytes | None
    after: bytes | None
    is_copy: bool = False
    """It only keeps a broken registry."""


class _Record(msgspec.Struct):
    origin: int
    """The inode of the folder that it was written in."""
    edits: list[Edit]


@dataclass(frozen=True)
class Undone:
    edits: list[Edit]
    changed_since: list[str]
    record: Path


def remember(change: Change, edits: list[Edit]) -> None:
    workspace = change.workspace
    if edits:
        number = max((int(path.stem) for path in _records(workspace)), default=0) + 1
        path = workspace.state_dir / "doctor" / f"{number:06}.undo"
        # Relative where they can be, so that the workspace may be moved.
        kept = [msgspec.structs.replace(e, path=workspace.display(e.path)) for e in edits]
        change.write(path, None, _encode(workspace, kept))


def undo(project: Project, *, dry_run: bool) -> Undone:
    """Takes back the latest fix, but for files that changed since. Those stay on its record."""
    preview = _plan(Change(project.workspace, project.journal, project.catalog()))
    if dry_run:
        return preview
    with project.changing() as change:
        return _plan(change)


def _plan(change: Change) -> Undone:
    workspace = change.workspace
    records = _records(workspace)
    if not records:
        raise AgentctlError("There is no fix to undo.", "Only `doctor --fix` makes one.")
    content = records[-1].read_bytes()
    edits = _decode(workspace, records[-1], content)
    now = {edit.path: _content(workspace.root / edit.path) for edit in edits}
    changed = [edit.path for edit in edits if now[edit.path] not in (edit.before, edit.after)]
    # The copy of a broken registry stays until that registry is back.
    left = [edit for edit in edits if edit.path in changed or (changed and edit.is_copy)]
    undone = [
        Edit(str(workspace.root / edit.path), edit.after, edit.before, edit.is_copy)
        for edit in reversed(edits)
        if edit not in left and now[edit.path] == edit.after
    ]
    for edit in undone:
        change.write(Path(edit.path), edit.before, edit.after)
    change.write(records[-1], content, _encode(workspace, left) if left else None)
    return Undone(undone, changed, records[-1])


def _records(workspace: Workspace) -> list[Path]:
    return sorted((workspace.state_dir / "doctor").glob(f"{'[0-9]' * 6}.undo"))


def _encode(workspace: Workspace, edits: list[Edit]) -> bytes:
    return msgspec.msgpack.encode(_Record(workspace.state_dir.stat().st_ino, edits))


def _decode(workspace: Workspace, path: Path, content: bytes) -> list[Edit]:
    shown, hint = workspace.display(path), "Remove that file to reach the fix before it."
    try:
        record = msgspec.msgpack.decode(content, type=_Record)
    except msgspec.DecodeError as error:
        raise AgentctlError(f"{shown} is damaged: {error}.", hint) from None
    # A record can come with a stranger's clone, and could name any file.
    if record.origin != workspace.state_dir.stat().st_ino:
        raise AgentctlError(f"{shown} is of a fix that was made in another folder.", hint)
    return record.edits


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None
