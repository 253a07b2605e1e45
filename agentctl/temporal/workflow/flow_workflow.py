"""The Temporal workflow: the usual interpreter, on a Host that uses activities and signals."""

import asyncio
from datetime import timedelta

import msgspec
from msgspec.structs import replace
from temporalio import workflow
from temporalio.exceptions import ApplicationError

from agentctl.core.agent import AgentSpec
from agentctl.core.context import ProjectContext
from agentctl.core.events import Notice, Outcome, RunEnded, RunStarted
from agentctl.flow.host import AgentCall, AgentSelectionRequest, CommandCall, Halted
from agentctl.flow.interpreter import Interpreter, RunOutcome
from agentctl.project.secrets import SecretTokens
from agentctl.runs.agent_choice import Candidate, Judge, candidates_needed, choose_among
from agentctl.runs.event_bus import EventBus
from agentctl.runs.host import DurableHost
from agentctl.runs.replay import ReplayState, ResultCache
from agentctl.temporal import protocol
from agentctl.temporal.protocol import (
    ControlSignal,
    ConversationPage,
    Job,
    SubagentReply,
    WorkflowInput,
    WorkflowResult,
)
from agentctl.temporal.workflow.human_input import SignalHumanInput, WaitTracker
from agentctl.temporal.workflow.outbox import Outbox
from agentctl.temporal.workflow.step_executor import ActivityStepExecutor
from agentctl.temporal.workflow.subagents import child_limits, find_child
from agentctl.temporal.workflow.throttle import TaskThrottle

# Search uses little more than the start of a prompt, and payloads are small.
_PROMPT_CHARACTERS = 500

_PARTS_TIMEOUT = timedelta(minutes=10)
_MAX_RESULT_LENGTH = 10_000


@workflow.defn(name=protocol.WORKFLOW_TYPE)
class FlowWorkflow:
    _host: "TemporalHost"
    """Set before any step starts, and so before a worker asks about a child."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []
        self._signals: list[ControlSignal] = []
        self._context: ProjectContext | None = None

    @workflow.signal(name=protocol.JOB_PART_SIGNAL)
    def receive_part(self, part: bytes) -> None:
        self._parts.append(part)

    @workflow.signal(name=protocol.CONTROL_SIGNAL)
    def receive_control(self, signal: ControlSignal) -> None:
        self._signals.append(signal)

    @workflow.query(name=protocol.CONTEXT_QUERY)
    def project_context(self) -> ProjectContext | None:
        """A query, since each step's input would store another copy in the history."""
        return self._context

    @workflow.query(name=protocol.CONVERSATION_QUERY)
    def conversation(self, key: str, start: int) -> ConversationPage:
        """A query, since in the steps' inputs a session would fill the history quadratically."""
        return ConversationPage.first_of(self._host.conversations.events(key)[start:])

    @workflow.query(name=protocol.SUBAGENT_QUERY)
    def subagent(self, name: str) -> SubagentReply:
        return find_child(self._host.job, name)

    @workflow.query(name=protocol.SUBAGENT_LIMITS_QUERY)
    def subagent_limits(self, agent: AgentSpec) -> SubagentReply:
        return child_limits(self._host.executor.budget.resolver, agent)

    @workflow.run
    async def run(self, start: WorkflowInput) -> WorkflowResult:
        job = start.job or await self._assemble_job(start.parts)
        job.run = job.run or protocol.scheduled_run_id(workflow.info().workflow_id)
        self._context = job.plan.project_context
        host = self._host = TemporalHost(job)
        sender = asyncio.create_task(host.outbox.send_forever())
        host.bus.publish(RunStarted(job.run, resumed=bool(job.past)))
        outcome = await self._interpret(job, host)
        error = outcome.error and host.secrets.hide(outcome.error)[:_MAX_RESULT_LENGTH]
        host.bus.publish(RunEnded(outcome.status, error, outcome.redo))
        await host.outbox.flush()
        sender.cancel()
        if outcome.status == "interrupted":
            raise asyncio.CancelledError
        if outcome.status == "failed":
            raise ApplicationError(error or "", type="RunFailed", non_retryable=True)
        output = host.secrets.hide(outcome.output)[:_MAX_RESULT_LENGTH]
        return WorkflowResult(
            run=job.run, status=outcome.status, output=output, exit_code=outcome.exit_code
        )

    async def _assemble_job(self, parts: int) -> Job:
        try:
            await workflow.wait_condition(lambda: len(self._parts) >= parts, timeout=_PARTS_TIMEOUT)
            return msgspec.json.decode(b"".join(self._parts), type=Job)
        except TimeoutError:
            raise ApplicationError("The client exited before sending the whole flow.") from None
        except msgspec.DecodeError as error:
            raise ApplicationError(f"The worker cannot read the flow: {error}") from None

    async def _interpret(self, job: Job, host: "TemporalHost") -> RunOutcome:
        values = protocol.worker_placeholders(job.plan, job.run, host.secrets.token)
        interpreter = Interpreter(job.plan, values, host)
        work = asyncio.create_task(interpreter.run())
        try:
            await self._handle_signals(host, interpreter, work)
            return work.result()
        except asyncio.CancelledError:
            outcome = interpreter.outcome("interrupted")
        except Exception as error:
            # Otherwise Temporal would retry the workflow task forever, and the run would hang.
            outcome = interpreter.outcome("failed", f"the workflow cannot continue: {error!r}")
        host.executor.stopping = True
        work.cancel()
        await workflow.wait_condition(lambda: not host.waits.working)
        return outcome

    async def _handle_signals(
        self, host: "TemporalHost", interpreter: Interpreter, work: "asyncio.Task[RunOutcome]"
    ) -> None:
        """Applies control signals, and publishes pauses and resumes, until `work` is done."""
        waits, paused = host.waits, False

        def needs_attention() -> bool:
            return work.done() or bool(self._signals) or (waits.is_blocked and not paused)

        while True:
            await workflow.wait_condition(needs_attention)
            if work.done():
                return
            if self._signals:
                signal = self._signals.pop(0)
                host.apply_signal(signal)
                if paused and (signal.resume or signal.replies):
                    paused = False
                    host.bus.publish(RunStarted(host.job.run, resumed=True))
                    for asked in waits.waiting.values():
                        host.bus.publish(replace(asked))
            elif interpreter.will_fail:
                waits.close()
            else:
                paused = True
                host.bus.publish(RunEnded("paused"))


class TemporalHost(DurableHost):
    """The Host inside a workflow. Replay, retries and failures work as in a local run."""

    def __init__(self, job: Job) -> None:
        self.waits, self._throttle = WaitTracker(), TaskThrottle()
        self.outbox = Outbox(self._throttle)
        self.secrets = secrets = SecretTokens(workflow.uuid4().bytes)
        replay = ReplayState(job.past, secrets, protocol.run_dir_placeholder(job.run))
        self.conversations = replay.conversations
        for step in job.continued:
            self.conversations(step)
        self.bus = EventBus(self.outbox.store, secrets, (), replay.track, workflow.time)
        self.human_input = SignalHumanInput(job, self.waits, self.bus, replay, secrets)
        self.executor = ActivityStepExecutor(
            job, self.waits, self._throttle, self.bus, replay, self.human_input, secrets
        )
        self.job = job
        self._search_lock = asyncio.Lock()
        empty_cache = ResultCache("", (), secrets)
        super().__init__(
            self.executor, self.human_input, self.bus, replay, empty_cache, self._choose_agent
        )

    def apply_signal(self, signal: ControlSignal) -> None:
        self.outbox.acknowledge(signal.id)
        self.job.forced_model = signal.forced_model or self.job.forced_model
        self.job.settings = signal.settings or self.job.settings
        self.human_input.apply_signal(signal)
        budget = self.executor.budget
        before = budget.limits
        budget.update_limits(signal.limits, self.job.settings)
        if budget.limits != before:
            self.bus.publish(Notice(f"New limits: {budget.limits.describe()}"))

    async def _run_step(self, request: AgentCall | CommandCall) -> Outcome:
        # Replayed steps are throttled too: a resume may pass thousands in a row.
        with self.waits.busy():
            await self._throttle.reserve()
        return await super()._run_step(request)

    async def _choose_agent(self, request: AgentSelectionRequest, judge: Judge) -> AgentSpec:
        if known := self._replay.chosen_agent(request.key):
            return known.agent
        summaries = [
            replace(agent, prompt=agent.prompt[:_PROMPT_CHARACTERS], path=None)
            for agent in self.job.library
        ]
        request = replace(request, task=self.secrets.hide(request.task))
        search = protocol.AgentSearchInput(
            task=request.task[:4000], library=summaries, limit=candidates_needed(request)
        )
        with self.waits.busy():
            async with self._search_lock:
                key = f"{request.key}+auto"
                report = await self.executor.run_activity(
                    protocol.CHOOSE_AGENT_ACTIVITY, search, key, "auto"
                )
        if report.choice is None:
            raise Halted(f"step {request.key} (auto) cannot start: {report.halt}")
        found = [] if report.choice == protocol.NO_MATCH else [report.choice, *report.runners_up]
        candidates = [Candidate(self.job.library[n], score, weak) for n, score, weak in found]
        choice = await choose_among(candidates, request, judge, self._replay, self.bus)
        protocol.check_payload_size(f"the agent {choice.agent.name}", choice.agent)
        self.bus.publish(choice)
        return choice.agent
