"""Turns the findings that are certain into edits of files."""

import os
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from agentctl.catalog.agent_file import with_fields
from agentctl.catalog.catalog import Catalog
from agentctl.runs.doctor.examination import examine
from agentctl.runs.doctor.undo import Edit, remember
from agentctl.runs.project import Project


def repair(
    project: Project, *, project_only: bool, include_claude: bool, dry_run: bool
) -> list[Edit]:
    edits = list(_plan(project, project.catalog(), project_only, include_claude))
    if dry_run or not edits:
        return edits
    with project.changing() as change:
        # Again under the lock: a run may have counted calls since.
        edits = list(_plan(project, change.catalog, project_only, include_claude))
        remember(change, edits)
        for edit in edits:
            change.write(Path(edit.path), edit.before, edit.after)
    return edits


def _plan(
    project: Project, catalog: Catalog, project_only: bool, include_claude: bool
) -> Iterator[Edit]:
    examination = examine(project, catalog, project_only=project_only)
    fixable = [finding for finding in examination.findings if finding.fixable]
    fields: dict[Path, dict[str, object]] = defaultdict(dict)
    for finding in fixable:
        if finding.new_fields is not None:
            fields[finding.path].update(finding.new_fields)
    # A link is written through, not replaced, and a file that two links share is written once.
    targets = {
        file.path.resolve(): file
        for file in examination.files
        if file.path in fields and (include_claude or file.kind != "claude")
    }
    for path, file in targets.items():
        before = path.read_bytes()
        after = with_fields(before.decode("utf-8-sig"), fields[file.path]).encode()
        if after != before:
            yield Edit(str(path), before, after)
    if any(finding.new_fields is None for finding in fixable):
        path = project.workspace.registry_path.resolve()
        old = path.read_bytes() if path.exists() else None
        if catalog.registry_error():
            yield Edit(str(_free_name(path)), None, old, is_copy=True)
        yield Edit(str(path), old, examination.registry.mended())


def _free_name(registry: Path) -> Path:
    paths = (registry.with_name(f"{registry.name}.broken{n or ''}") for n in count())
    return next(path for path in paths if not os.path.lexists(path))
