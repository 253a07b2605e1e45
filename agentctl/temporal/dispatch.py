"""Delivers one attempt at a step as an activity. It stands where a local run has its `Courier`."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

import msgspec
from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from agentctl.core import events
from agentctl.core.errors import BudgetExceeded
from agentctl.core.events import Asked, Event, StepFinished
from agentctl.core.settings import Limits
from agentctl.flow.host import AgentCall, Command, Halted, Question
from agentctl.runs.past import Past, Request
from agentctl.runs.stream import Stream
from agentctl.runtime.policy import Amount
from agentctl.temporal import messages
from agentctl.temporal.desk import TryAgain, WaitingDesk
from agentctl.temporal.ledger import Ledger
from agentctl.temporal.messages import PAYLOAD_BYTES, Errand, Job, Report, refuse_if_too_large
from agentctl.temporal.office import Office
from agentctl.temporal.pace import Pace

HEARTBEAT_TIMEOUT = timedelta(seconds=10)
# For a worker that is lost. A step that fails has reported so, and takes its own `retries`.
ATTEMPTS = 5
_RETRY = RetryPolicy(maximum_attempts=ATTEMPTS, maximum_interval=timedelta(seconds=10))
_LONGEST_STEP = timedelta(days=30)
_PROGRESS = (
    *(events.StepStarted, events.TurnFinished, events.ToolIntended, events.ToolCalled),
    *(events.StepFinished, events.Answered),
)


class Dispatcher:
    def __init__(
        self, job: Job, office: Office, pace: Pace, stream: Stream, past: Past, desk: WaitingDesk
    ) -> None:
        self.halt: str | None = None
        self.stopping = False
        self.ledger = Ledger(job.limits, job.settings, past.progress, lambda: bool(self.halt))
        self._job = job
        self._office = office
        self._pace = pace
        self._stream = stream
        self._past = past
        self._desk = desk
        self._earlier: dict[str, list[Event]] = defaultdict(list)
        self._attempts_in_flight = self._bytes_in_flight = 0
        for event in job.past:
            self._remember(event)

    def model_for(self, request: Request) -> None:
        """A worker chooses it."""

    async def deliver(self, request: Request, text: str, *, last: bool) -> StepFinished:
        need = Amount()
        while True:
            try:
                with self._office.at_work():
                    report = await self._attempt(request, need, last)
            except BudgetExceeded as over:
                asked = Asked(
                    request.key, request.label, str(over), kind="budget", rule=over.remedy
                )
                self._stream.publish(asked)
                await self._office.wait(asked)
                need = Amount()
                continue
            if report.halt:
                self.halt = self.halt or report.halt
            if report.events and isinstance(finished := report.events[-1], StepFinished):
                return finished
            need = Amount(*report.shortfall or ())
            if inquiry := report.permission or report.query:
                with suppress(TryAgain):
                    self._remember(await self._desk.ask_for_worker(inquiry))
            elif not report.shortfall:
                raise Halted(report.halt or f"step {request.key} was cut short on its worker")

    async def _attempt(self, request: Request, need: Amount, last: bool) -> Report:
        agent = request.agent if isinstance(request, AgentCall) else None
        spends = not isinstance(request, Command)
        async with self.ledger.admit(agent, need, spends=spends) as limits:
            queue = None if isinstance(request, Question) else request.queue
            self._attempts_in_flight += 1
            try:
                # Lets the other lanes of a fan-out come this far, so that they are counted.
                await workflow.wait_condition(lambda: True)
                errand, key = self._errand(request, limits, last), request.key
                report = await self.carry_out(messages.STEP, errand, key, request.label, queue)
            finally:
                self._attempts_in_flight -= 1
            for event in report.events:
                self._past.progress(event)
                self._remember(event)
            return report

    async def carry_out(
        self, activity: str, message: object, key: str, label: str, queue: str | None = None
    ) -> Report:
        size = refuse_if_too_large(f"the input of step {key} ({label})", message)
        self._refuse_if_halted()
        await self._pace.make_room(size)
        self._refuse_if_halted()
        self._bytes_in_flight += size
        try:
            report: Report = await workflow.execute_activity(
                activity,
                message,
                result_type=Report,
                activity_id=key,
                summary=label[:100],
                task_queue=queue,
                start_to_close_timeout=_LONGEST_STEP,
                heartbeat_timeout=HEARTBEAT_TIMEOUT,
                retry_policy=_RETRY,
                # So that a run has stopped only when its child processes have.
                cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
            )
        except ActivityError as error:
            self._refuse_if_stopping()
            cause = getattr(error.cause, "message", error.message)
            raise Halted(f"no worker finished step {key} ({label}): {cause}") from None
        finally:
            self._bytes_in_flight -= size
        self._refuse_if_stopping()
        return report

    def _errand(self, request: Request, limits: Limits, last: bool) -> Errand:
        job = self._job
        errand = Errand(
            run=job.run,
            last=last,
            earlier=self._earlier.get(request.key, []),
            settings=msgspec.structs.replace(job.settings, agents={}),
            limits=limits,
            forced_model=job.forced_model,
            secrets=job.plan.secrets,
            always=self._desk.always,
            heartbeat_bytes=min(
                messages.HEARTBEAT_BYTES // self._attempts_in_flight, PAYLOAD_BYTES
            ),
        )
        if isinstance(request, AgentCall):
            # Its own limits are kept here, across all its steps.
            agent = msgspec.structs.replace(request.agent, limits=Limits(), path=None)
            errand.call = replace(request, agent=agent)
        elif isinstance(request, Command):
            errand.command = request
        else:
            errand.question = replace(request, about=None, evidence="")
        return errand

    def _remember(self, event: Event) -> None:
        """What a later attempt at a step goes on from."""
        if isinstance(event, StepFinished) and (event.outcome.status != "failed" or event.restart):
            self._earlier.pop(event.key, None)
        elif isinstance(event, events.Answered):
            if "+tool" in event.key:
                self._earlier[event.key.partition("+tool")[0]].append(event)
        elif isinstance(event, events.StepStarted):
            self._earlier[event.key].append(msgspec.structs.replace(event, prompt=""))
        elif isinstance(event, _PROGRESS):
            self._earlier[event.key].append(event)

    def _refuse_if_halted(self) -> None:
        self._refuse_if_stopping()
        info = workflow.info()
        # A step's report holds its prompt once more.
        size = info.get_current_history_size() + self._bytes_in_flight
        length = info.get_current_history_length()
        if length > self._job.history_events or size > messages.HISTORY_BYTES:
            self.halt = self.halt or (
                "the workflow has come to Temporal's history limit (51,200 events or 50 MB). "
                "A resume goes on in a new workflow."
            )
        if self.halt:
            raise Halted(self.halt)

    def _refuse_if_stopping(self) -> None:
        """A step that ends just as the run is stopped swallows its cancellation."""
        if self.stopping:
            raise asyncio.CancelledError
