"""`AgentCaller`: the one path from a prompt to a model's answer.

A call waits for a slot, publishes `StepStarted`, runs the model's tool loop under its timeout,
and publishes `StepFinished`. `request.py` builds what the model is given.
"""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial, reduce

from msgspec.structs import replace

from agentctl.calls.active_slots import ActiveSlots
from agentctl.calls.agent_tool import Delegator
from agentctl.calls.call import Call, CallResult, Parent, Script
from agentctl.calls.environment import CallEnvironment
from agentctl.calls.gate import RequestGate
from agentctl.calls.hooks import StepHooks
from agentctl.calls.limits import RunLimits, raise_open_file_limit
from agentctl.calls.missing_tools import missing_tools
from agentctl.calls.progress import StepProgress
from agentctl.calls.recorder import StepRecorder
from agentctl.calls.request import RequestBuilder
from agentctl.calls.schema_answer import answer_with_schema
from agentctl.calls.stalls import StallReporter
from agentctl.calls.subagents import Subagents
from agentctl.core.agent import AgentSpec
from agentctl.core.context import ProjectContext
from agentctl.core.events import Charged, Notice, Outcome, StepStalled, StepWaits
from agentctl.core.limits import REMOTE_SECONDS
from agentctl.core.model import Model, ModelError, Request, Usage
from agentctl.core.settings import Limits
from agentctl.flow.prompts import parse_judgement
from agentctl.models.selection import ModelChoice
from agentctl.permissions.grants import grant_for
from agentctl.permissions.guards import restrict
from agentctl.project.hooks import HookPolicy
from agentctl.project.ignored import agent_warnings, describe_missing_tools
from agentctl.runtime.deadline import Deadline
from agentctl.runtime.handler import MonitoredCall
from agentctl.runtime.policy import Amount, Policy
from agentctl.runtime.workflow import Member, current_workflow
from agentctl.system.descendants import RunProcesses
from agentctl.tools.mcp.config import McpStartError
from agentctl.tools.script import run_script

_SHELL = "Bash"
_NO_SLOT = nullcontext()
_USUAL_LOAD_SECONDS = 15


class AgentCaller:
    """Runs agent calls under shared limits. Use it from one event loop."""

    def __init__(
        self,
        environment: CallEnvironment,
        limits: RunLimits,
        spent: Mapping[str | None, Amount] | None = None,
        policies: Sequence[Policy] = (),
        *,
        context: ProjectContext | None,
        spent_by_children: Mapping[str | None, Amount] | None = None,
    ) -> None:
        """`spent` is by agent. `policies` replace the one that `limits` would give all calls."""
        raise_open_file_limit(limits.for_run.max_parallel or 0)
        self.environment = environment
        self.limits = limits
        self.context = context
        self.hook_policy = HookPolicy(environment.project, context) if context else None
        self._requests = RequestBuilder(environment, context)
        self._spent = spent or {}
        total = reduce(Amount.plus, self._spent.values(), Amount())
        self.policies = policies or [Policy(limits.for_run, total)]
        self._models = environment.connections.pool(limits.project)
        self._members: dict[str, Member] = {}
        self._spent_by_children = spent_by_children or {}
        self._active_slots: dict[Member, ActiveSlots] = {}
        self.subagents: Subagents | None = None
        """Set by an owner whose agents may delegate. Without it, no Agent tool is offered."""
        self.run_processes: RunProcesses | None = None
        """Set by a run that takes charge of what its `Bash` steps leave in the background."""

    async def call(self, call: Call) -> CallResult:
        """Run one agent to its answer. Raises `BudgetExceeded` if a request cannot fit."""
        member = call.member or self._member(call.agent, call.model.ref)
        limits = call.limits or self.limits.for_step(call.agent if call.callee else None)
        if call.default_limits:
            limits = limits.with_defaults(call.default_limits)
        return await self._run(call, member, limits, partial(self._answer, call, member, limits))

    async def run_script(self, script: Script) -> CallResult:
        """Run a flow's `Bash` step under the same slots and timeout."""

        def warn(problem: str) -> None:
            text = (
                f"In the output of step {script.step.key} ({script.step.label}), {problem}. "
                "A later Bash step gets them as they are, and an agent gets them as \\xNN."
            )
            script.observer.publish(Notice(text, warning=True))

        async def work(deadline: Deadline) -> CallResult:
            project = self.environment.project
            on_text = script.observer.text_receiver(script.step.key)
            folder = script.folder or project.workspace.root
            async with self.environment.tracking_command(folder), deadline.running():
                outcome = await run_script(
                    script.text,
                    folder,
                    project.env,
                    on_text,
                    run=self.run_processes,
                    on_invalid_text=warn,
                )
                return script.result(outcome)

        return await self._run(script, self._member(None, None), self.limits.for_step(None), work)

    async def load(self, model: ModelChoice) -> None:
        """Open a model ahead of its first call."""
        await self._models.get(model.ref)

    def check_budgets(self, call: Call) -> None:
        """Refuse a call whose model cannot be held to a budget that applies to it."""
        payers = _payers(call, call.member or self._member(call.agent, call.model.ref))
        for policy in (*self.policies, *(payer.policy for payer in payers)):
            self.limits.check_budget(policy, [call.model.ref])

    def close(self) -> None:
        """Remove its agents from their workflow. The environment is its owner's to close."""
        for member in self._members.values():
            member.leave()

    async def _run(
        self,
        call: Script,
        member: Member,
        limits: Limits,
        work: Callable[[Deadline], Awaitable[CallResult]],
    ) -> CallResult:
        observer, key = call.observer, call.step.key

        def on_wait(waiting: bool) -> None:
            member.wait(waiting)
            observer.publish(StepWaits(key, waiting))

        outer = call.parent.deadline if isinstance(call, Call) and call.parent else None
        # A child runs in the slots of its caller, which only waits.
        own, shared = (None, None) if outer else (member.policy.slots, self.policies[0].slots)
        active = self._active_slots.get(member)
        # The agent's own slot first, so that its waiting calls hold none of the shared ones.
        async with own or _NO_SLOT, shared or _NO_SLOT, active.held(outer) if active else _NO_SLOT:
            await observer.before_start()
            observer.publish(started := call.started_event())
            seconds = call.timeout or member.policy.timeout or limits.seconds
            deadline = Deadline(seconds, on_wait, outer)
            began, shown = time.monotonic(), observer.redact(started.prompt)
            instance = member.agent_id if isinstance(call, Call) and call.member else key
            with MonitoredCall(member, current_workflow(), instance, shown) as monitored:
                try:
                    result = await work(deadline)
                except TimeoutError:
                    if not deadline.expired:
                        raise
                    result = _timed_out(call, deadline, None)
                monitored.result, monitored.error = result.outcome.output, result.outcome.error
            result.event.seconds = round(time.monotonic() - began - deadline.excluded_seconds, 3)
            observer.publish(result.event)
            return result

    async def _answer(
        self, call: Call, member: Member, limits: Limits, deadline: Deadline
    ) -> CallResult:
        recorder = self._requests.recorder(call, deadline)
        stalls = StallReporter(
            lambda cause, seconds: call.observer.publish(StepStalled(call.step.key, cause, seconds))
        )
        try:
            async with deadline.running():
                model = await self._open_model(call.model, deadline, stalls)
                recorder.hooks = self._hooks(call)
                gate = self._gate(call, member, deadline, stalls)
                delegator = self._delegator(Parent(call, member, deadline), recorder)
                request = await self._requests.build(call, recorder, limits, gate, delegator)
                async with (
                    recorder.running_command() if _has_own_write_tools(call) else nullcontext()
                ):
                    if call.schema is None and (schema := call.agent.options.schema):
                        repair = partial(self._repair_request, call, limits, gate, deadline)
                        answer = await answer_with_schema(model, request, schema, repair)
                    else:
                        answer = await model.answer(request)
        except TimeoutError:
            if not deadline.expired:
                raise
            # The cost of the request that timed out is unknown; that of the finished turns is not.
            return _timed_out(call, deadline, Usage.total([Usage(), *recorder.usages]))
        except ModelError as error:
            outcome = Outcome("failed", error.partial, str(error), error.outage or error.halts)
            result = call.result(outcome, error.usage, halts=error.halts)
            result.event.restart = error.restart
            return result
        except McpStartError as error:
            return call.result(Outcome("failed", error=str(error)), Usage(cost=0.0))
        finally:
            stalls.waiting_for("")
        result = call.result(Outcome("passed", answer.text), answer.usage)
        if options := call.step.options:
            trusted = call.model.offers_tools
            result.event.judgement = parse_judgement(answer.text, options, trusted=trusted)
        return result

    async def _repair_request(
        self, call: Call, limits: Limits, gate: RequestGate, deadline: Deadline
    ) -> Request:
        """As for a flow's repair: no tools, and none of the call's turns."""
        repair = replace(call, step=replace(call.step, purpose="repair"), progress=StepProgress())
        recorder = self._requests.recorder(repair, deadline)
        request = await self._requests.build(repair, recorder, limits, gate, None)
        # Turns stored under the call's key would be taken for the call's own on a resume.
        return replace(request, on_turn=lambda turn: None)

    async def _open_model(
        self, choice: ModelChoice, deadline: Deadline, stalls: StallReporter
    ) -> Model:
        if choice.target is None and self._models.is_open(choice.ref):
            return await self._models.get(choice.ref)
        stalls.waiting_for(f"{choice.ref} to load", _USUAL_LOAD_SECONDS)
        # Loading a provider's library takes seconds, once, and is not charged to this call.
        with deadline.suspended(is_waiting=False):
            if choice.target is None:
                model = await self._models.get(choice.ref)
            else:
                seconds = None if deadline.seconds else REMOTE_SECONDS
                model = await self._models.remote(choice.target, seconds)
        stalls.waiting_for("")
        return model

    def _hooks(self, call: Call) -> StepHooks | None:
        policy = self.hook_policy
        return (
            StepHooks.of_call(policy, call, self.environment, self.run_processes)
            if policy
            else None
        )

    def _gate(
        self, call: Call, member: Member, deadline: Deadline, stalls: StallReporter
    ) -> RequestGate:
        observer, key = call.observer, call.step.key
        agent_id = callee.id if (callee := call.callee) else None
        return RequestGate(
            self.environment.connections.rate_limits,
            [member.policy, *self.policies],
            call.model.ref,
            deadline,
            on_charge=lambda amount: observer.publish(Charged(key, agent_id, *amount)),
            check=observer.before_request,
            payers=_payers(call, member),
            on_wait=stalls.waiting_for,
            warn=lambda text: observer.publish(Notice(text, warning=True)),
        )

    def _delegator(self, parent: Parent, recorder: StepRecorder) -> Delegator | None:
        if not self.subagents:
            return None

        async def run(child: Call) -> CallResult:
            active = self._active_slots.get(parent.member)
            async with active.released(parent.deadline) if active else _NO_SLOT:
                return await self.call(child)

        return Delegator(
            parent=parent,
            recorder=recorder,
            subagents=self.subagents,
            check=self._check_child,
            run=run,
        )

    def _check_child(self, child: Call) -> None:
        """Refuse, and warn of, what a run would at its start for an agent of its flow."""
        self.check_budgets(child)
        agent = restrict(child.agent, self._requests.guards(child))
        tools = self.environment.tools(child.folder)
        missing = missing_tools(tools, agent, child.model) if child.model.offers_tools else []
        for text in (*agent_warnings([child.agent]), *describe_missing_tools([(agent, missing)])):
            self.environment.warn_once(text)

    def _member(self, agent: AgentSpec | None, model: str | None) -> Member:
        """The state, usage and limits of an agent, or for None of the shell."""
        # A flow and its sub-flow may each define an agent of one name. They share a member.
        agent_id, name = (agent.id, agent.name) if agent else (_SHELL, _SHELL)
        if agent_id not in self._members:
            limits = self.limits.for_agent(agent) if agent else None
            spent = self._spent.get(agent_id, Amount())
            spent = spent.plus(self._spent_by_children.get(agent_id, Amount()))
            member = self._members[agent_id] = Member(name, model, Policy(limits, spent, name))
            if limits and limits.max_parallel:
                self._active_slots[member] = ActiveSlots(limits.max_parallel)
        return self._members[agent_id]


def _payers(call: Call, member: Member) -> list[Member]:
    """Those whose usage and budgets count the call: its agent, and whoever it works for."""
    payers = (member, *(caller.member for caller in call.callers), call.payer)
    return list(dict.fromkeys(filter(None, payers)))


def _has_own_write_tools(call: Call) -> bool:
    """Whether a back end with tools of its own may change files at any time during the call."""
    if not (call.model.delegates and call.step.purpose == "agent"):
        return False
    return any(grant_for(call.agent, tool) for tool in ("Write", "Edit", "Bash"))


def _timed_out(call: Script, deadline: Deadline, usage: Usage | None) -> CallResult:
    error = f"it did not end within its timeout of {deadline.seconds:g}s"
    result = call.result(Outcome("failed", error=error), usage)
    result.timed_out = True
    return result
