"""`schedule --temporal`."""

import re
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from agentctl.cli import output
from agentctl.cli.views.diagnostics import show_diagnostics
from agentctl.core.errors import InvalidInput
from agentctl.core.limits import EMBEDDED_CONTEXT_CHARACTERS
from agentctl.flow.plan import Plan
from agentctl.models.refs import is_claude_code, is_embedded
from agentctl.runs.choices import check_model_name
from agentctl.runs.crontab import pause_warnings, require_schedule
from agentctl.runs.flows import find_flow, read_flow
from agentctl.runs.options import Options
from agentctl.runs.parameters import given_values, prepare
from agentctl.runs.project import Project
from agentctl.temporal import schedules
from agentctl.temporal.jobs import job_for
from agentctl.temporal.server import Server
from agentctl.temporal.watching import Watch

_LONGEST_ID = 200
_WHILE_ONE_IS_OPEN = {
    "skip": "the next is skipped",
    "queue": "the next waits for it",
    "replace": "the next stops it",
    "allow": "the next starts beside it",
}


def place_schedule(
    project: Project,
    server: Server,
    flow: str,
    assignments: Sequence[str],
    options: Options,
    *,
    chosen_id: str | None,
    timezone: str | None,
    overlap: str,
    as_json: bool,
) -> None:
    name, zone = _name(flow, chosen_id), schedules.time_zone(timezone)
    plan = _plan(project, flow, assignments, options.forced_model)
    job = job_for(project, plan, options)
    schedule = schedules.schedule_of(project, name, job, server.queue, zone, overlap)
    with closing(Watch(project, server)) as watch:
        placed = watch.on_server(
            server, lambda client: schedules.place(project, client, name, plan.file, schedule)
        )
    times = [time.astimezone(zone) for time in placed.next_times]
    status = "created" if placed.is_new else "updated"
    if as_json:
        output.as_json(
            {
                "schedule": name.id,
                "status": status,
                "flow": plan.file,
                "schedules": plan.schedules,
                "timezone": zone.key,
                "overlap": overlap,
                "paused": placed.is_paused,
                "next": [time.isoformat() for time in times],
            }
        )
    else:
        output.result(f"Schedule {name.id} {status}. Next runs ({zone.key}):")
        output.result("\n".join(f"  {time:%a %Y-%m-%d %H:%M:%S}" for time in times))
        output.explain(
            f"While a run goes on or is paused, {_WHILE_ONE_IS_OPEN[overlap]} (--overlap). "
            "The schedule holds the flow and its agents as they are now; repeat this command "
            f"after a change. See its runs with: agentctl runs --temporal {server.address}"
        )
    if plan.secrets:
        names = ", ".join(plan.secrets)
        output.warn(f"Secrets are not sent: start each worker with {names} in -p or environment.")
    if placed.is_paused:
        output.warn(f"It is paused. Go on with: temporal schedule toggle --unpause -s {name.id}")
    for warning in [] if options.yes else pause_warnings(plan):
        output.warn(warning)


def remove_schedule(
    project: Project, server: Server, flow: str, chosen_id: str | None, *, as_json: bool
) -> None:
    name, file = _name(flow, chosen_id), None
    with suppress(InvalidInput):  # A schedule outlives its flow's file.
        file = read_flow(project, find_flow(project, flow, Path()).resolve()).file
    with closing(Watch(project, server)) as watch:
        watch.on_server(server, lambda client: schedules.remove(project, client, name, file))
    if as_json:
        output.as_json({"schedule": name.id, "status": "removed"})
    else:
        output.result(f"Schedule {name.id} removed. Runs that it has started go on.")


def _name(flow: str, chosen: str | None) -> schedules.Name:
    if chosen is None:
        stem = re.sub(r"[^\w.-]", "-", Path(flow).name.removesuffix(".flow"))
        return schedules.Name(f"agentctl-{stem}"[:_LONGEST_ID], is_chosen=False)
    if not re.fullmatch(r"[\w.-]+", chosen) or len(chosen) > _LONGEST_ID:
        hint = f"Use up to {_LONGEST_ID} letters, digits, dots, dashes and underscores."
        raise InvalidInput(f"{chosen!r} is no id for a schedule.", hint)
    return schedules.Name(chosen, is_chosen=True)


def _plan(project: Project, flow: str, assignments: Sequence[str], model: str | None) -> Plan:
    source = read_flow(project, find_flow(project, flow, Path()).resolve())
    prepared = prepare(project, source, given_values(assignments, project.env), needs_secrets=False)
    show_diagnostics(prepared.warnings, output.console(stderr=True))
    require_schedule(prepared.plan)
    if model and not is_claude_code(model):
        check_model_name(project, model)
    if is_embedded(model or project.settings.model or ""):
        prepared.plan.context_characters = EMBEDDED_CONTEXT_CHARACTERS
    return prepared.plan
