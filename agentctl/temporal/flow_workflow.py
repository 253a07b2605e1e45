"""The workflow: the one interpreter, on a Host whose effects are activities and signals."""

import asyncio
import hashlib
from datetime import timedelta

import msgspec
from temporalio import workflow
from temporalio.exceptions import ApplicationError

from agentctl.core.events import Notice, RunEnded, RunStarted
from agentctl.flow.interpreter import Ending, Interpreter
from agentctl.flow.plan import RUN_DIR, Plan
from agentctl.runs.secrets import placeholder
from agentctl.temporal import messages
from agentctl.temporal.host import TemporalHost
from agentctl.temporal.messages import Job, Order, Result, Start

_PARTS_TIMEOUT = timedelta(minutes=10)
_SHOWN_CHARACTERS = 10_000


def run_id_of(workflow_id: str) -> str:
    """For a run that a schedule starts."""
    return hashlib.sha256(workflow_id.encode()).hexdigest()[:8]


def stand_ins(plan: Plan, run: str) -> dict[str, str]:
    """For the values that only a worker knows."""
    return {
        **{name: placeholder(name) for name in plan.secrets},
        RUN_DIR: f"{messages.SCRATCH}/{run}",
    }


@workflow.defn(name=messages.WORKFLOW)
class FlowWorkflow:
    def __init__(self) -> None:
        self._parts: list[bytes] = []
        self._orders: list[Order] = []

    @workflow.signal(name=messages.PART)
    def part(self, part: bytes) -> None:
        self._parts.append(part)

    @workflow.signal(name=messages.ORDER)
    def order(self, order: Order) -> None:
        self._orders.append(order)

    @workflow.run
    async def run(self, start: Start) -> Result:
        job = start.job or await self._assembled(start.parts)
        job.run = job.run or run_id_of(workflow.info().workflow_id)
        host = TemporalHost(job)
        sending = asyncio.create_task(host.outbox.keep_sending())
        host.stream.publish(RunStarted(job.run, resumed=bool(job.past)))
        ending = await self._interpret(job, host)
        error = ending.error and ending.error[:_SHOWN_CHARACTERS]
        host.stream.publish(RunEnded(ending.status, error, ending.redo))
        await host.outbox.all_sent()
        sending.cancel()
        if ending.status == "interrupted":
            raise asyncio.CancelledError
        if ending.status == "failed":
            raise ApplicationError(error or "", type="RunFailed", non_retryable=True)
        return Result(run=job.run, status=ending.status, output=ending.output[:_SHOWN_CHARACTERS])

    async def _assembled(self, parts: int) -> Job:
        try:
            await workflow.wait_condition(lambda: len(self._parts) >= parts, timeout=_PARTS_TIMEOUT)
            return msgspec.json.decode(b"".join(self._parts), type=Job)
        except TimeoutError:
            raise ApplicationError("The client left before it had sent the flow.") from None
        except msgspec.DecodeError as error:
            raise ApplicationError(f"The worker cannot read the flow: {error}") from None

    async def _interpret(self, job: Job, host: TemporalHost) -> Ending:
        interpreter = Interpreter(job.plan, stand_ins(job.plan, job.run), host)
        work = asyncio.create_task(interpreter.run())
        try:
            await self._attend(job, host, interpreter, work)
            return work.result()
        except asyncio.CancelledError:
            ending = interpreter.ending("interrupted")
        except Exception as error:
            # Temporal would retry the workflow task for ever, and the run would only seem slow.
            ending = interpreter.ending("failed", f"the workflow cannot go on: {error!r}")
        host.dispatcher.stopping = True
        work.cancel()
        await workflow.wait_condition(lambda: not host.office.working)
        return ending

    async def _attend(
        self, job: Job, host: TemporalHost, interpreter: Interpreter, work: "asyncio.Task[Ending]"
    ) -> None:
        """Takes orders, and says when the run has paused and when it goes on."""
        office, paused = host.office, False

        def has_news() -> bool:
            return work.done() or bool(self._orders) or (office.is_stuck and not paused)

        while True:
            await workflow.wait_condition(has_news)
            if work.done():
                return
            if self._orders:
                order = self._orders.pop(0)
                _take(order, job, host)
                if paused and (order.resume or order.replies):
                    paused = False
                    host.stream.publish(RunStarted(job.run, resumed=True))
                    for asked in office.waiting.values():
                        host.stream.publish(msgspec.structs.replace(asked))
            elif interpreter.is_doomed:
                office.close()
            else:
                paused = True
                host.stream.publish(RunEnded("paused"))


def _take(order: Order, job: Job, host: TemporalHost) -> None:
    host.outbox.hear(order.id)
    job.forced_model = order.forced_model or job.forced_model
    job.settings = order.settings or job.settings
    host.desk.take(order)
    ledger = host.dispatcher.ledger
    before = ledger.limits
    ledger.change(order.limits, job.settings)
    if ledger.limits != before:
        host.stream.publish(Notice(f"New limits: {ledger.limits.describe()}"))
