"""What `history` reports."""

from typing import Any

from agentctl.cli import output
from agentctl.cli.views.figures import duration, money
from agentctl.cli.views.signals import legend, signal_columns, tally_json
from agentctl.cli.views.tables import show_table
from agentctl.runs.clock import iso_time, local_time
from agentctl.runs.evidence.versions import Record, Version


def version_json(record: Record, version: Version) -> dict[str, Any]:
    tally = version.tally
    return {
        "version": version.hash,
        "number": version.number,
        "current": version is record.present,
        "firstSeen": iso_time(version.first_seen) if version.first_seen else None,
        **tally_json(tally),
        "passRate": tally.answered.rate,
        "meanSeconds": round(tally.seconds / tally.calls, 3) if tally.calls else None,
    }


def show_history(record: Record) -> None:
    versions, present = record.versions, record.present
    tallies = [version.tally for version in versions]
    columns = {
        "VERSION": [version.label + " *" * (version is present) for version in versions],
        "CALLS": [f"{tally.calls:,}" for tally in tallies],
        **signal_columns(tallies),
        "COST/CALL": [money(t.cost and t.cost / t.calls) if t.calls else "" for t in tallies],
        "TIME/CALL": [duration(t.seconds / t.calls) if t.calls else "" for t in tallies],
        "FIRST SEEN": [local_time(v.first_seen) if v.first_seen else "now" for v in versions],
    }
    headings = list(columns)
    rows = list(zip(*columns.values(), strict=True))
    show_table(headings, rows, right=headings[1:-1], optional=("FIRST SEEN", "CALLS", "TIME/CALL"))
    if output.console().is_terminal:
        marked = "*: the file as it is." if present else f"{record.name} has no usable file now."
        output.explain(f"{marked} {legend(headings)}")
