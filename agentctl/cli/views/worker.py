"""A worker's log."""

import sys

from agentctl.cli import output
from agentctl.cli.views.lines import finish_text
from agentctl.core.events import StepFinished
from agentctl.runs.project import Project
from agentctl.temporal.messages import Errand, Report
from agentctl.temporal.server import Server
from agentctl.temporal.workshop import Terms


def show_ready(project: Project, server: Server, namespace: str, terms: Terms, slots: int) -> None:
    granted = ", ".join([*project.settings.allow, *terms.allow]) or "nothing beyond reading it"
    output.say(f"Folder: {project.workspace.root}")
    output.say(f"Granted: {granted}")
    if terms.ask:
        output.say(f"Left to each run's owner: {', '.join(terms.ask)}")
    place = f"queue {server.queue}, namespace {namespace}, at {server.address}"
    output.say(f"Worker ready with {slots} slots: {place}", "green")


def show_step(errand: Errand, report: Report) -> None:
    last = report.events[-1] if report.events else None
    if report.halt:
        how = f"halted: {report.halt}"
    elif isinstance(last, StepFinished):
        how = finish_text(last)
    elif report.permission:
        how = f"waits for {report.permission.leave.rule}"
    else:
        how = "waits" if report.query or report.shortfall else "stopped"
    request = errand.request
    print(output.one_line(f"{errand.run} [{request.key}] {request.label} {how}"), file=sys.stderr)
