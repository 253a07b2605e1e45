"""What an export did or would do, and what `--check` found."""

from collections import Counter

from agentctl.catalog.workspace import Workspace
from agentctl.cli import output
from agentctl.cli.views.notes import show_notes
from agentctl.core.agent import NAMESPACE
from agentctl.core.text import counted
from agentctl.runs.exchange.exporting import Export

_EXPLANATIONS = {
    "missing": "it has not been exported",
    "stale": "the agent has changed since",
    "edited": "it was edited after the export; --force replaces it",
    "foreign": "it is not our export of this agent; --force replaces it",
    "orphaned": "its agent is gone; --prune removes it",
}
_VERBS = {"written": ("Wrote", "Would write"), "removed": ("Removed", "Would remove")}


def show_exports(workspace: Workspace, exports: list[Export], dry_run: bool) -> None:
    for each in exports:
        if each.action in _VERBS:
            kept = f" (the old file: {workspace.display(each.backup)})" if each.backup else ""
            output.result(f"{_VERBS[each.action][dry_run]} {_place(workspace, each)}{kept}")
        elif each.state != "current":
            output.result(f"Left {_place(workspace, each)}: {_why(each)}")
    written = (each for each in exports if each.action == "written")
    show_notes((each.agent_id.removeprefix(NAMESPACE), each.notes) for each in written)
    counts = Counter(each.state if each.action == "none" else each.action for each in exports)
    summary = ", ".join(f"{count} {word}" for word, count in counts.items())
    nothing = "Nothing to export: agents/ has no agent. Name one to export it from elsewhere"
    output.result(f"{'Dry run: ' if dry_run else ''}{summary or nothing}.")


def show_check(workspace: Workspace, exports: list[Export], to: str) -> None:
    behind = [each for each in exports if each.state != "current"]
    for each in behind:
        output.result(f"{each.state}: {_place(workspace, each)}: {_why(each)}")
    total = counted(len(exports), "export")
    output.result(
        f"{len(behind)} of {total} out of date. Run `agentctl export --to {to}`."
        if behind
        else f"{total} up to date."
    )


def exports_json(workspace: Workspace, exports: list[Export], *, check: bool) -> list[object]:
    return [
        {
            "id": each.agent_id,
            "path": each.path and workspace.display(each.path),
            "state": each.state,
            "action": "none" if check else each.action,
            "notes": each.notes,
            "backup": each.backup and workspace.display(each.backup),
        }
        for each in exports
    ]


def _place(workspace: Workspace, export: Export) -> str:
    return workspace.display(export.path) if export.path else export.agent_id


def _why(export: Export) -> str:
    if export.state in ("failed", "orphaned") and export.notes:
        return "; ".join(export.notes)
    return _EXPLANATIONS[export.state]
