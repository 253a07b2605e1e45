"""Runs each attempt at a step as an activity. The counterpart of `LocalStepExecutor`."""

import asyncio
import hashlib
from collections import defaultdict
from contextlib import suppress
from datetime import timedelta
from typing import Any

import msgspec
from msgspec.structs import asdict, replace
from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from agentctl.core import events
from agentctl.core.errors import BudgetExceeded
from agentctl.core.events import Asked, Event, StepFinished
from agentctl.core.settings import Limits
from agentctl.core.subagents import is_child, root_key
from agentctl.flow.host import AgentCall, CommandCall, Halted, JudgeRequest
from agentctl.project.secrets import Secrets
from agentctl.runs.event_bus import EventBus
from agentctl.runs.replay import AnyStepRequest, ReplayState, request_text
from agentctl.runtime.policy import Amount
from agentctl.temporal import protocol
from agentctl.temporal.protocol import Job, StepInput, StepReport
from agentctl.temporal.workflow.budget import BudgetAllocator
from agentctl.temporal.workflow.human_input import RetryRequest, SignalHumanInput, WaitTracker
from agentctl.temporal.workflow.throttle import TaskThrottle

HEARTBEAT_TIMEOUT = timedelta(seconds=10)
# These retries are for lost workers. A step that fails reports it, and uses its own `retries`.
MAX_ATTEMPTS = 5
_RETRY_POLICY = RetryPolicy(maximum_attempts=MAX_ATTEMPTS, maximum_interval=timedelta(seconds=10))
_STEP_TIMEOUT = timedelta(days=30)
_PROGRESS_EVENTS = (
    *(events.TurnFinished, events.ToolIntended, events.ToolCalled, events.HookRan),
    StepFinished,
)


class ActivityStepExecutor:
    def __init__(
        self,
        job: Job,
        waits: WaitTracker,
        throttle: TaskThrottle,
        bus: EventBus,
        replay: ReplayState,
        human_input: SignalHumanInput,
        secrets: Secrets,
    ) -> None:
        self.halt_reason: str | None = None
        self.stopping = False
        self.budget = BudgetAllocator(job, replay.progress, lambda: bool(self.halt_reason))
        self._job = job
        self._secrets = secrets
        context = job.plan.project_context
        self._context = hashlib.sha256(msgspec.json.encode(context)).hexdigest() if context else ""
        self._waits = waits
        self._throttle = throttle
        self._bus = bus
        self._replay = replay
        self._human_input = human_input
        self._step_events: dict[str, list[Event]] = defaultdict(list)
        self._attempts_in_flight = self._bytes_in_flight = 0
        for event in job.past:
            self._remember(event)

    def model_for(self, request: AnyStepRequest) -> None:
        """Returns None, since the worker chooses the model."""

    async def execute(self, request: AnyStepRequest, text: str, *, last: bool) -> StepFinished:
        """Runs the step, again whenever it has stopped for an answer or for more budget."""
        need = Amount()
        while True:
            try:
                with self._waits.busy():
                    report = await self._attempt(request, need, last)
            except BudgetExceeded as error:
                key, label = request.key, request.label
                asked = Asked(key, label, str(error), kind="budget", rule=error.remedy)
                self._bus.publish(asked)
                await self._waits.wait(asked)
                need = Amount()
                continue
            if report.halt:
                self.halt_reason = self.halt_reason or report.halt
            if finished := report.result(request.key):
                return self._secrets.reveal_in(finished)
            need = Amount(*report.shortfall or ())
            if question := report.permission or report.query:
                with suppress(RetryRequest):
                    self._remember(await self._human_input.ask_for_worker(question))
            elif not report.shortfall:
                raise Halted(report.halt or f"step {request.key} was interrupted on its worker")

    async def _attempt(self, request: AnyStepRequest, need: Amount, last: bool) -> StepReport:
        agent = request.agent if isinstance(request, AgentCall) else None
        spends = not isinstance(request, CommandCall)
        async with self.budget.admit(agent, need, spends=spends) as limits:
            queue = None if isinstance(request, JudgeRequest) else request.queue
            self._attempts_in_flight += 1
            try:
                # Yields, so that the other lanes of a fan-out are counted too.
                await workflow.wait_condition(lambda: True)
                step, key = self._build_input(request, limits, last), request.key
                report = await self.run_activity(
                    protocol.STEP_ACTIVITY, step, key, request.label, queue
                )
            finally:
                self._attempts_in_flight -= 1
            for event in report.events:
                self._replay.track(event)
                self._remember(event)
            return report

    async def run_activity(
        self, activity: str, message: object, key: str, label: str, queue: str | None = None
    ) -> StepReport:
        size = protocol.check_payload_size(f"the input of step {key} ({label})", message)
        self._raise_if_halted()
        await self._throttle.reserve(size)
        self._raise_if_halted()
        self._bytes_in_flight += size
        try:
            report: StepReport = await workflow.execute_activity(
                activity,
                message,
                result_type=StepReport,
                activity_id=key,
                summary=label[:100],
                task_queue=queue,
                start_to_close_timeout=_STEP_TIMEOUT,
                heartbeat_timeout=HEARTBEAT_TIMEOUT,
                retry_policy=_RETRY_POLICY,
                # A run counts as stopped only once its child processes have exited.
                cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
            )
        except ActivityError as error:
            self._raise_if_stopping()
            cause = getattr(error.cause, "message", error.message)
            raise Halted(f"no worker finished step {key} ({label}): {cause}") from None
        finally:
            self._bytes_in_flight -= size
        self._raise_if_stopping()
        return report

    def _build_input(self, request: AnyStepRequest, limits: Limits, last: bool) -> StepInput:
        job, hide = self._job, self._secrets.hide
        secrets_at = self._secrets.hide_reversibly(request_text(request))[1]
        values = asdict(request)
        texts: dict[str, Any] = {k: hide(v) for k, v in values.items() if isinstance(v, str)}
        request = replace(request, **texts)
        heartbeat_share = protocol.MAX_HEARTBEAT_BYTES // self._attempts_in_flight
        step = StepInput(
            run=job.run,
            last=last,
            earlier=self._step_events.get(request.key, []),
            settings=replace(job.settings, agents={}),
            limits=limits,
            forced_model=job.forced_model,
            secrets=job.plan.secrets,
            secrets_at=secrets_at,
            context="" if isinstance(request, CommandCall) else self._context,
            always=self._human_input.always_allowed,
            heartbeat_bytes=min(heartbeat_share, protocol.MAX_PAYLOAD_BYTES),
        )
        if isinstance(request, AgentCall):
            # The workflow enforces the agent's own limits, across all its steps.
            agent = replace(protocol.without_path(request.agent), limits=Limits())
            step.call = replace(request, agent=agent)
        elif isinstance(request, CommandCall):
            step.command = request
        else:
            step.question = replace(request, about=None, evidence="")
        return step

    def _remember(self, event: Event) -> None:
        """Keeps the events that a later attempt at the same step continues from."""
        by_step = self._step_events
        match event:
            case StepFinished(key=key) if is_child(key) and event.final:
                # A finished child's turns would only fill the payload.
                earlier = by_step[root_key(key)]
                by_step[root_key(key)] = [e for e in earlier if not _is_work_of(key, e)] + [event]
            case StepFinished() if event.outcome.status != "failed" or event.restart:
                by_step.pop(event.key, None)
            case events.Answered() if "+tool" in event.key:
                by_step[root_key(event.key.partition("+tool")[0])].append(event)
            case events.StepStarted():
                started = replace(event, prompt="", attachments=[])
                by_step[root_key(event.key)].append(started)
            case events.AgentChosen() if event.callers:
                by_step[root_key(event.key)].append(event)
            case _ if isinstance(event, _PROGRESS_EVENTS):
                by_step[root_key(event.key)].append(event)

    def _raise_if_halted(self) -> None:
        self._raise_if_stopping()
        info = workflow.info()
        # A step's report repeats its prompt, so pending inputs will be stored again.
        size = info.get_current_history_size() + self._bytes_in_flight
        length = info.get_current_history_length()
        if length > self._job.history_events or size > protocol.MAX_HISTORY_BYTES:
            self.halt_reason = self.halt_reason or (
                "the workflow has reached Temporal's history limit (51,200 events or 50 MB). "
                "A resume continues in a new workflow."
            )
        if self.halt_reason:
            raise Halted(self.halt_reason)

    def _raise_if_stopping(self) -> None:
        """Raises the cancellation that a step swallows if it ends just as the run is stopped."""
        if self.stopping:
            raise asyncio.CancelledError


def _is_work_of(key: str, event: Event) -> bool:
    return isinstance(event, _PROGRESS_EVENTS) and event.key == key
