"""Takes into the journal the runs that a schedule started, or one that is asked for by its id."""

import re
from datetime import UTC, datetime

import msgspec
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from agentctl.core.errors import InvalidInput
from agentctl.journal.links import SCHEDULED
from agentctl.runs.options import Options
from agentctl.runs.project import Project
from agentctl.runs.run import is_run_id, journal_run
from agentctl.temporal.flow_workflow import run_id_of
from agentctl.temporal.messages import WORKFLOW, Job, Start
from agentctl.temporal.schedules import workflow_prefix
from agentctl.temporal.server import Server

# Temporal's list lags behind its workflows, and not by the same time for each.
_LAG_SECONDS = 600
_MOST_SEARCHED = 10_000
_START_OF_ID = re.compile(r"[0-9a-f]{3,8}")


async def adopt(project: Project, client: Client, server: Server, wanted: str | None) -> None:
    """Other workspaces' runs stay out unless they are named, since their calls would count here."""
    server = msgspec.structs.replace(server, namespace=client.namespace)
    workflows = await _newly_scheduled(project, client, server)
    if wanted and _START_OF_ID.fullmatch(wanted):
        workflows += await _named(project, client, wanted, workflows)
    for workflow in workflows:
        if not project.journal.links.knows(workflow):
            try:
                await _adopt(project, client, server, workflow)
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:
                    raise


async def _newly_scheduled(project: Project, client: Client, server: Server) -> list[str]:
    prefix, since = workflow_prefix(project), 0.0
    for stored, started in project.journal.links.last_starts(prefix):
        place = Server.from_store(stored)
        if (place.address, place.namespace) == (server.address, server.namespace):
            since = max(since, started - _LAG_SECONDS)
    moment = datetime.fromtimestamp(since, UTC)
    return await _listed(client, prefix, f" AND StartTime > '{moment:%Y-%m-%dT%H:%M:%SZ}'")


async def _named(project: Project, client: Client, wanted: str, own: list[str]) -> list[str]:
    """The workflows of that run: its first, and one for each time that it went on in a new one."""
    found = await _listed(client, f"agentctl-{wanted}")
    is_own = any(run_id_of(workflow).startswith(wanted) for workflow in own)
    if is_own or project.journal.runs.starting_with(wanted) or found[:1] == [f"agentctl-{wanted}"]:
        return found
    # A scheduled run's id is a digest, by which the server cannot search.
    others = await _listed(client, SCHEDULED, limit=_MOST_SEARCHED)
    found = [*(each for each in others if run_id_of(each).startswith(wanted)), *found]
    if not found and await _has_just_started(client, f"agentctl-{wanted}"):
        return [f"agentctl-{wanted}"]
    if not found and len(others) == _MOST_SEARCHED:
        raise InvalidInput(
            f"There is no run {wanted!r} here, nor among the last {_MOST_SEARCHED:,} scheduled.",
            "Look for it in the workspace that made its schedule.",
        )
    return found


async def _listed(
    client: Client, prefix: str, more: str = "", limit: int | None = None
) -> list[str]:
    """Oldest first, so that a look which is cut short leaves no gap behind it."""
    query = f"WorkflowType = '{WORKFLOW}' AND WorkflowId STARTS_WITH '{prefix}'{more}"
    found = [(each.start_time, each.id) async for each in client.list_workflows(query, limit=limit)]
    return [workflow for _, workflow in sorted(found)]


async def _has_just_started(client: Client, workflow: str) -> bool:
    try:
        await client.get_workflow_handle(workflow).describe()
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return False
    return True


async def _adopt(project: Project, client: Client, server: Server, workflow: str) -> None:
    entries = aiter(client.get_workflow_handle(workflow).fetch_history_events())
    first = await anext(entries)
    started = first.workflow_execution_started_event_attributes
    start = msgspec.json.decode(started.input.payloads[0].data, type=Start)
    parts: list[bytes] = []
    while len(parts) < start.parts and (entry := await anext(entries, None)):
        parts += (p.data for p in entry.workflow_execution_signaled_event_attributes.input.payloads)
    if len(parts) < start.parts:
        return
    job = start.job or msgspec.json.decode(b"".join(parts), type=Job)
    run = job.run if is_run_id(job.run) else run_id_of(workflow)
    # The schedule's next run needs the temp agents, as it does from a crontab.
    options = Options(
        forced_model=job.forced_model, yes=job.yes, limits=job.limits, keep_temp=not job.run
    )
    place = msgspec.structs.replace(server, task_queue=started.task_queue.name)
    with project.changing() as change:
        links, runs = change.journal.links, change.journal.runs
        known = runs.starting_with(run)
        # A later workflow of a run waits until the one before it has been copied whole.
        if links.knows(workflow) or any((k := links.of(each)) and k.is_open for each in known):
            return
        began = first.event_time.ToMicroseconds() / 1e6
        record = known[0] if known else journal_run(change, run, job.plan, options, began)
        for event in () if known else job.past:
            runs.append_within(record, event)
        links.open(record, place.to_store(), workflow)
