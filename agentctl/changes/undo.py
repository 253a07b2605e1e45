"""Works out what an undo or a redo must write, from what a run changed and what is there now."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from agentctl.core.errors import InvalidInput
from agentctl.core.events import Undone
from agentctl.journal.runs import RunRecord
from agentctl.project.pending_undo import PendingUndo
from agentctl.project.project import Project
from agentctl.project.provenance import Provenance
from agentctl.system.disk import encodable
from agentctl.system.file_tree import (
    EXECUTABLE,
    FILE,
    FOLDER,
    Conflict,
    Entry,
    FileChange,
    find_conflicts,
    is_writable_path,
    parents,
    read_entry,
)
from agentctl.system.git import merge_file


class ChangeHistory:
    """A run's changes by path: those in force, and those that each undo took back."""

    def __init__(self, root: Path, history: Iterable[FileChange | Undone]) -> None:
        """`history` is in the order in which it happened, and includes folders."""
        self.root = root
        self.active: dict[bytes, list[FileChange]] = defaultdict(list)
        self.undone: dict[bytes, list[list[FileChange]]] = defaultdict(list)
        for item in history:
            if isinstance(item, FileChange):
                changes = self.active[item.path]
                # Steps that follow on each other are one change, with fewer lines to overlap.
                is_next = bool(changes) and changes[-1].after == item.before
                before = changes.pop().before if is_next else item.before
                if before != item.after:
                    changes.append(FileChange(item.path, before, item.after))
                continue
            for path in item.paths:
                if item.redo and self.undone[path]:
                    self.active[path] += self.undone[path].pop()
                elif not item.redo and self.active[path]:
                    self.undone[path].append(self.active.pop(path))

    def steps(self, *, redo: bool) -> dict[bytes, list[FileChange]]:
        """By path, the changes to make in order."""
        if redo:
            return {path: groups[-1] for path, groups in self.undone.items() if groups}
        return {
            path: [change.inverse() for change in reversed(changes)]
            for path, changes in self.active.items()
            if changes
        }


class UndoPlan(msgspec.Struct):
    run: RunRecord
    root: Path
    redo: bool
    paths: list[bytes] = []
    """All that it covers, also those that are as they should be already."""
    changes: list[FileChange] = []
    merged: set[bytes] = set()
    """The files that keep edits from someone else."""
    conflicts: list[bytes] = []
    warnings: list[str] = []


def plan_undo(
    run: RunRecord, history: ChangeHistory, only: Sequence[str] = (), *, redo: bool = False
) -> UndoPlan:
    """Reads the files, and writes nothing. `only` has paths as the user typed them."""
    root, steps = history.root, history.steps(redo=redo)
    plan = UndoPlan(run, root, redo)
    selected = _select(run, history, steps, only) if only else set(steps)
    removed = set[bytes]()
    for path in sorted(selected, reverse=True):  # A folder comes after what is in it.
        if reason := _why_left_alone(root, path):
            plan.warnings.append(encodable(f"{os.fsdecode(path)} is left as it is: {reason}."))
            continue
        found = wanted = read_entry(root, path)
        try:
            for step in steps[path]:
                wanted = _replay(step, wanted)
        except Conflict:
            plan.conflicts.append(path)
            continue
        if wanted is None and found and found.mode == FOLDER:
            inside = (root / os.fsdecode(path)).iterdir()
            if any(path + b"/" + os.fsencode(each.name) not in removed for each in inside):
                continue
        plan.paths.append(path)
        if wanted != found:
            plan.changes.insert(0, FileChange(path, found, wanted))
            target = steps[path][-1].after
            if wanted is None:
                removed.add(path)
            elif target and wanted.content != target.content:
                plan.merged.add(path)
    plan.conflicts = sorted({*plan.conflicts, *find_conflicts(root, plan.changes)})
    return plan


def apply_undo(project: Project, plan: UndoPlan) -> None:
    """Writes all of a plan or none of it. After a kill, the next command finishes it."""
    workspace = project.workspace
    Provenance(workspace).require_own_journal("No file is changed")
    if plan.root not in (workspace.root, workspace.repository):
        raise InvalidInput(f"Run {plan.run.id} changed {plan.root}, which is not this workspace.")
    with project.transaction() as transaction:
        if conflicts := plan.conflicts or find_conflicts(plan.root, plan.changes):
            raise Conflict(conflicts)
        event = Undone(tuple(plan.paths), plan.redo, time=time.time())
        folder = os.path.relpath(plan.root, workspace.root)
        transaction.undo_run(PendingUndo(plan.run.number, event, folder), plan.changes)


def _select(
    run: RunRecord,
    history: ChangeHistory,
    steps: dict[bytes, list[FileChange]],
    only: Sequence[str],
) -> set[bytes]:
    selected, known = set[bytes](), {*history.active, *history.undone}
    for word in only:
        typed = Path(os.path.abspath(word))  # noqa: PTH100 (a link at its end is not resolved)
        name = os.fsencode(os.path.relpath(typed.parent.resolve() / typed.name, history.root))
        below = {path for path in known if name in (b".", path, *parents(path))}
        if not below:
            hint = "Add --dry-run, and name no path, to list what it changed."
            raise InvalidInput(encodable(f"Run {run.id} did not change {word}."), hint)
        selected |= below & steps.keys()
    for folder in {folder for path in selected for folder in parents(path)} & steps.keys():
        entries = (entry for step in steps[folder] for entry in (step.before, step.after) if entry)
        if all(entry.mode == FOLDER for entry in entries):
            selected.add(folder)
    return selected


def _why_left_alone(root: Path, path: bytes) -> str | None:
    if not is_writable_path(path) or b".agentctl" in path.lower().split(b"/"):
        return "it is not one of the project's files"
    if any(os.path.lexists(root / os.fsdecode(folder) / ".git") for folder in parents(path)):
        return "it is in a nested repository"
    return None


def _replay(step: FileChange, found: Entry | None) -> Entry | None:
    """What a path holds once the step is made on top of `found`."""
    base, target = step.before, step.after
    if found == target or (target and target.matches(found)):
        return found
    if found == base or (base and base.matches(found)):
        return target
    if found and found.mode == FOLDER and all(e.mode == FOLDER for e in (base, target) if e):
        return found if target else None
    if not (base and target and found) or {base.mode, target.mode, found.mode} - {FILE, EXECUTABLE}:
        raise Conflict([step.path])
    content: bytes | None
    if base.content == target.content or found.content == target.content:
        content = found.content
    elif found.content == base.content:
        content = target.content
    else:
        content = merge_file(base.content, found.content, target.content)
    if content is None:
        raise Conflict([step.path])
    keeps_mode = (base.mode, base.permissions) == (target.mode, target.permissions)
    source = found if keeps_mode else target
    return Entry(source.mode, content, source.permissions)
