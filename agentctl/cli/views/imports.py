"""What an import did, or would do."""

import textwrap
from collections import Counter

import yaml

from agentctl.catalog.workspace import Workspace
from agentctl.cli import output
from agentctl.cli.views.notes import show_notes
from agentctl.runs.exchange.arrivals import Arrival
from agentctl.runs.exchange.importing import ImportReport, Outcome

_EXPLANATIONS = {
    "origin changed": "It has changed at its origin. --update takes the change.",
    "edited here": "It has been edited here, and not at its origin. --force undoes the edit.",
    "both changed": "It has changed both here and at its origin. --force takes the origin's.",
    "name taken": "Another file here has that name. Use --as NEW, or --force to replace it.",
    "ours": "It is this workspace's own agent, or an export of one.",
}
# Only counted: a second import of a large collection should be one line.
_QUIET = ("unchanged", "not an agent", "ours")


def show_powers(arrival: Arrival) -> None:
    output.warn(f"{arrival.name} ({arrival.found.file}) has settings that can run or allow things:")
    text = yaml.safe_dump(arrival.powers, sort_keys=False).rstrip()
    output.say(output.visible(textwrap.indent(text, "    ")))


def show_report(report: ImportReport, dry_run: bool) -> None:
    for each in report.outcomes:
        name = each.arrival.name if each.arrival else ""
        if each.status != "skipped" and each.arrival:
            verb = each.status.capitalize()
            verb = (
                {"added": "Would add", "replaced": "Would replace"}[each.status]
                if dry_run
                else verb
            )
            undo = "".join(
                f" (the old one: agentctl restore {old.name} --as {old.name}-old)"
                for old in ([] if dry_run else each.in_the_way[:1])
            )
            output.result(f"{verb} {name} from {each.file} [{each.arrival.found.format}]{undo}")
        elif each.reason not in _QUIET:
            what = f"{name} ({each.file})" if name else each.file
            output.result(f"Skipped {what}: {_detail(each) or each.reason}")
    taken = (each.arrival for each in report.outcomes if each.status != "skipped")
    show_notes((arrival.name, arrival.all_notes) for arrival in taken if arrival)
    counts = Counter(each.status for each in report.outcomes)
    why = ", ".join(f"{count} {reason}" for reason, count in _reasons(report).items())
    replaced = f", {counts['replaced']} replaced" if counts["replaced"] else ""
    output.result(
        f"{'Dry run: ' if dry_run else ''}{counts['added']} added{replaced}, "
        f"{counts['skipped']} skipped{f' ({why})' if why else ''}."
    )


def report_json(workspace: Workspace, report: ImportReport, dry_run: bool) -> dict[str, object]:
    lists: dict[str, list[object]] = {"added": [], "replaced": [], "skipped": []}
    for each in report.outcomes:
        arrival = each.arrival
        lists[each.status].append(
            {
                "name": arrival and arrival.name,
                "file": each.file,
                "format": arrival and arrival.found.format,
                "path": each.path and workspace.display(each.path),
                "reason": each.reason,
                "detail": _detail(each),
                "notes": arrival.all_notes if arrival else [],
                "powers": list(arrival.powers) if arrival else [],
            }
        )
    source = report.source
    return {"source": source.address, "commit": source.commit, "dryRun": dry_run, **lists}


def _detail(outcome: Outcome) -> str | None:
    is_skipped = outcome.status == "skipped"
    return outcome.detail or (_EXPLANATIONS.get(outcome.reason or "") if is_skipped else None)


def _reasons(report: ImportReport) -> Counter[str | None]:
    return Counter(each.reason for each in report.outcomes if each.status == "skipped")
