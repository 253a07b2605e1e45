"""A worker process: it interprets flows and carries out steps, until it is told to stop."""

import asyncio
import gc
import signal
from collections.abc import Callable
from datetime import timedelta

from temporalio.worker import Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from agentctl.core.errors import AgentctlError
from agentctl.core.settings import Settings
from agentctl.models.choice import choose_model
from agentctl.runs.project import Project
from agentctl.temporal.activities import LOOK_SECONDS, Activities
from agentctl.temporal.connection import connect, explained
from agentctl.temporal.flow_workflow import FlowWorkflow
from agentctl.temporal.messages import Errand, Report
from agentctl.temporal.server import Server
from agentctl.temporal.workshop import Terms, Workshop

# Importing these anew for each run would take a second. `flow/` is kept pure by its own rules.
SANDBOX = SandboxedWorkflowRunner(
    restrictions=SandboxRestrictions.default.with_passthrough_modules("agentctl", "msgspec")
)
GRACE = timedelta(seconds=10)
# How long a run's next move waits for the worker that has the run in memory.
_STICKINESS = timedelta(seconds=2)


async def work(
    project: Project,
    server: Server,
    terms: Terms,
    slots: int,
    *,
    on_ready: Callable[[str], None],
    on_step: Callable[[Errand, Report], None],
    warn: Callable[[str], None],
) -> None:
    """`on_ready` is given the namespace."""
    client = await connect(server, project.env)
    workshop, stop = Workshop(project, terms, warn), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
    worker = Worker(
        client,
        task_queue=server.queue,
        workflows=[FlowWorkflow],
        activities=Activities(workshop, on_step).every,
        workflow_runner=SANDBOX,
        max_concurrent_activities=slots,
        sticky_queue_schedule_to_start_timeout=_STICKINESS,
        max_heartbeat_throttle_interval=timedelta(seconds=LOOK_SECONDS / 2),
        graceful_shutdown_timeout=GRACE,
    )
    try:
        await _warm_up(workshop, warn)
        with explained(server):
            async with worker:
                on_ready(client.namespace)
                await stop.wait()
    finally:
        await workshop.aclose()


async def _warm_up(workshop: Workshop, warn: Callable[[str], None]) -> None:
    """A provider's library takes seconds to load, which the first steps would spend in slots."""
    project = workshop.project_for(Settings())
    try:
        choice = choose_model(
            forced=workshop.terms.model,
            requested=None,
            settings=project.settings,
            env=project.model_env,
        )
        if not (choice.embedded or choice.delegates):
            await workshop.surroundings(project).models.get(choice.ref)
            from pydantic_ai.messages import ModelResponse

            from agentctl.models.history import restored, stored

            restored(stored(ModelResponse(parts=[])))  # Pydantic builds a schema at its first use.
    except AgentctlError as error:
        warn(f"Steps cannot use this worker's default model: {error.message}")
    # What is loaded by now stays, and a collection that walks it holds up every step.
    gc.freeze()
