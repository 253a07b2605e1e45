"""Takes into the journal the runs that a schedule started, or one that is asked for by its id."""

import re

import msgspec
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from agentctl.runs.options import Options
from agentctl.runs.project import Project
from agentctl.runs.run import journal_run
from agentctl.temporal.flow_workflow import run_id_of
from agentctl.temporal.jobs import ORIGIN, origin_of
from agentctl.temporal.messages import WORKFLOW, Job, Start
from agentctl.temporal.server import Server

_LATEST = 1000
_RUN_ID = re.compile(r"[0-9a-f]{8}")


async def adopt(project: Project, client: Client, server: Server, wanted: str | None) -> None:
    """Other workspaces' runs stay out unless they are named, since their calls would count here."""
    origin, found = origin_of(project), []
    async for listed in client.list_workflows(f"WorkflowType = '{WORKFLOW}'", limit=_LATEST):
        is_wanted = wanted and (run_id_of(listed.id) == wanted or f"-{wanted}" in listed.id)
        if is_wanted or await listed.memo_value(ORIGIN, None) == origin:
            found.append(listed.id)
    # The list lags behind a workflow that has just started.
    named = [f"agentctl-{wanted}"] if wanted and _RUN_ID.fullmatch(wanted) else []
    for workflow in dict.fromkeys([*named, *reversed(found)]):
        if not project.journal.links.knows(workflow):
            try:
                await _adopt(project, client, server, workflow)
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:
                    raise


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
    run = job.run if _RUN_ID.fullmatch(job.run) else run_id_of(workflow)
    options = Options(forced_model=job.forced_model, yes=job.yes, limits=job.limits)
    place = msgspec.structs.replace(
        server, namespace=client.namespace, task_queue=started.task_queue.name
    )
    with project.changing() as change:
        known = change.journal.runs.starting_with(run)
        links = change.journal.links
        # A later workflow of a run waits until the one before it has been copied whole.
        if links.knows(workflow) or any(link.run.id == run for link in links.open_ones()):
            return
        began = first.event_time.ToMicroseconds() / 1e6
        record = known[0] if known else journal_run(change, run, job.plan, options, began)
        links.open(record, place.to_store(), workflow)
