"""Packs a run into a job, and starts its workflow."""

import hashlib
import socket
from collections.abc import Iterable, Mapping

import msgspec
from temporalio.client import Client
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from agentctl.core import events
from agentctl.core.errors import InvalidInput
from agentctl.core.events import Event, Reply
from agentctl.core.settings import Limits, Settings
from agentctl.flow.plan import Plan
from agentctl.journal.links import Link
from agentctl.runs.options import Options
from agentctl.runs.project import Project
from agentctl.runs.run import Run
from agentctl.runs.secrets import Secrets
from agentctl.temporal import messages
from agentctl.temporal.messages import JOB_BYTES, PAYLOAD_BYTES, Job, Start
from agentctl.temporal.server import Server

ORIGIN = "agentctl.origin"
"""In a workflow's memo: which workspace it belongs to."""

NO_SECRETS = Secrets({}, {})

_SETTINGS = (*Limits.__struct_fields__, "model", "aliases", "prices", "agents")
_OF_A_STEP = (events.StepStarted, events.TurnFinished, events.ToolIntended, events.ToolCalled)


def origin_of(project: Project) -> str:
    place = f"{socket.gethostname()}:{project.workspace.root}"
    return hashlib.sha256(place.encode(errors="replace")).hexdigest()[:16]


def refuse_keys(project: Project, plan: Plan) -> None:
    """The Plan goes into the history whole, with its parameters and definitions."""
    text = msgspec.json.encode(plan).decode()
    if Secrets({}, project.env).hide(text) != text:
        raise InvalidInput(
            "The flow or a parameter holds a provider's API key, which Temporal would keep.",
            "Make it a secret parameter, such as {{MY_TOKEN}}, and give it to the workers.",
        )


def settings_for(project: Project) -> Settings:
    return Settings(**{name: getattr(project.settings, name) for name in _SETTINGS})


def job_for(project: Project, plan: Plan, options: Options) -> Job:
    refuse_keys(project, plan)
    return Job(
        plan=plan,
        settings=settings_for(project),
        limits=options.limits,
        forced_model=options.forced_model,
        yes=options.yes,
        library=project.catalog().lasting() if plan.uses_auto else [],
    )


def job_of(run: Run, replies: Mapping[str, Reply], *, attended: bool) -> Job:
    job = job_for(run.project, run.plan, run.options)
    job.run, job.replies, job.attended = run.record.id, dict(replies), attended
    job.past = _to_go_on_from(run.project.journal.runs.events(run.record))
    return job


def _to_go_on_from(history: Iterable[Event]) -> list[Event]:
    """Without the prompts and tool calls of the steps that have passed."""
    kept = [each for each in history if not isinstance(each, events.Notice | events.StepWaits)]
    last = {each.key: each for each in kept if isinstance(each, events.StepFinished)}
    passed = {key for key, each in last.items() if each.outcome.status != "failed"}
    return [each for each in kept if not (isinstance(each, _OF_A_STEP) and each.key in passed)]


async def start(client: Client, server: Server, run: Run, job: Job) -> tuple[Link, bool]:
    """False if another workspace has resumed the run first: its steps must not run twice."""
    encoded = msgspec.json.encode(job)
    if len(encoded) > JOB_BYTES:
        raise InvalidInput(
            f"The flow, its agents and its results so far are {len(encoded) / 1e6:.0f} MB, past "
            f"the {JOB_BYTES / 1e6:.0f} MB that one Temporal history has room for.",
            f"Go on here: agentctl resume {run.record.id} --local",
        )
    parts = [encoded[n : n + PAYLOAD_BYTES] for n in range(0, len(encoded), PAYLOAD_BYTES)]
    stored = msgspec.structs.replace(server, namespace=client.namespace).to_store()
    # Noted first: a client that dies now must not leave a workflow that nobody knows of.
    link = run.project.journal.links.open(run.record, stored)
    try:
        handle = await client.start_workflow(
            messages.WORKFLOW,
            Start(parts=len(parts)) if parts[1:] else Start(job=job),
            id=link.workflow,
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            task_queue=server.queue,
            memo={ORIGIN: origin_of(run.project)},
            static_summary=run.plan.file[:200],
        )
    except WorkflowAlreadyStartedError:
        return link, False
    for part in parts if parts[1:] else ():
        await handle.signal(messages.PART, part)
    return link, True
