"""One attempt at a step on a worker, by the same `LocalStepExecutor` as in a local run."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from agentctl.calls.caller import AgentCaller
from agentctl.calls.limits import RunLimits
from agentctl.calls.observer import AgentQuestion, PermissionPrompt
from agentctl.calls.progress import ProgressTracker
from agentctl.core import events
from agentctl.core.agent import AgentSpec
from agentctl.core.context import ProjectContext
from agentctl.core.errors import AgentctlError, InvalidInput
from agentctl.core.events import Event, Reply
from agentctl.core.model import PermissionRequest
from agentctl.flow.host import AgentCall, CommandCall, JudgeRequest, Paused
from agentctl.flow.shell import inline_values
from agentctl.models.selection import ModelChoice
from agentctl.permissions.rules import AllowRules
from agentctl.project.hooks import HookPolicy
from agentctl.project.model_selection import ModelAssignments, model_key
from agentctl.project.secrets import Secrets
from agentctl.runs.event_bus import EventBus
from agentctl.runs.foreign import event_skips_hook
from agentctl.runs.human_input import HumanInput
from agentctl.runs.questions import ONCE, InputRequest
from agentctl.runs.replay import ReplayState, request_text
from agentctl.runs.run import is_run_id
from agentctl.runs.step_executor import LocalStepExecutor, quote_in_script
from agentctl.runtime.policy import Policy
from agentctl.temporal.protocol import SCRATCH_PLACEHOLDER, StepInput, StepReport
from agentctl.temporal.worker.context import WorkerContext
from agentctl.temporal.worker.subagents import WorkflowSubagents


class StepAttempt:
    def __init__(self, context: WorkerContext, step: StepInput, lost: Sequence[Event]) -> None:
        """`lost` holds the events of attempts whose workers went away."""
        self.report = StepReport(events=list(lost))
        self._context = context
        self._input = step
        self._lost_events = lost
        self._project = context.project_for(step.settings)
        self._secrets = Secrets(
            context.values_to_hide(step.secrets),
            self._project.env,
            revealable=context.secret_values(step.secrets),
        )
        from_client = (event for event in step.earlier if not event_skips_hook(event))
        earlier = filter(_is_portable, (*from_client, *lost))
        self._replay = ReplayState(earlier, self._secrets, Path(SCRATCH_PLACEHOLDER, step.run))
        self._bus = EventBus(self._store, self._secrets, [self._track_text], self._replay.progress)

    def add_conversation(self, earlier: Iterable[Event]) -> None:
        """Take in the events of the steps before this one in its session."""
        for event in earlier:
            if isinstance(event, events.StepStarted):
                event.prompt = event.prompt.replace(SCRATCH_PLACEHOLDER, str(self._context.scratch))
            self._replay.conversations(event)

    async def run(self, project_context: ProjectContext | None) -> None:
        """Run the attempt, and fill in `report`."""
        request = self._input.request
        try:
            await self._execute(project_context)
        except AgentctlError as error:
            cause = self._secrets.hide(" ".join(str(error).splitlines()))
            self.report.halt = f"step {request.key} ({request.label}) cannot start: {cause}"
        except Exception as error:
            # Raised, its text would enter the history as it is, and the step would be repeated.
            cause = self._secrets.hide(f"{type(error).__name__}: {error}")
            self.report.halt = (
                f"step {request.key} ({request.label}) crashed on its worker: {cause}"
            )

    async def _execute(self, project_context: ProjectContext | None) -> None:
        step, request, context = self._input, self._input.request, self._context
        outgoing = self._resolve_text()
        limits = RunLimits(step.limits, self._project)
        models = await self._assign_model(limits)
        spent = ProgressTracker()
        for event in self._lost_events:
            spent(event)
        caller = AgentCaller(context.environment, limits, spent.spent(), context=project_context)
        own = context.environment.project
        caller.hook_policy = HookPolicy(own, project_context, on_worker=True)
        caller.subagents = WorkflowSubagents(partial(self._model_for_child, limits))
        human_input = _WorkerHumanInput(
            context, step, self._bus, self._secrets, self._replay, self.report
        )
        executor = LocalStepExecutor(
            caller=caller,
            models=models,
            bus=self._bus,
            secrets=self._secrets,
            replay=self._replay,
            human_input=human_input,
            outgoing=outgoing,
        )
        try:
            await executor.execute(request, request_text(request), last=step.last)
            self.report.halt = executor.halt_reason and self._secrets.hide(executor.halt_reason)
        except Paused:
            if need := executor.shortfall:
                self.report.shortfall = need.dollars, need.tokens
        finally:
            caller.close()

    def _resolve_text(self) -> str:
        """The prompt or script, with this worker's secrets and scratch folder filled in."""
        step, request, context = self._input, self._input.request, self._context
        quoted = quote_in_script if isinstance(request, CommandCall) else str
        text, missing = self._secrets.reveal(request_text(request), step.secrets_at, quoted)
        values = context.secret_values(step.secrets)
        for name in (name for name in missing if name in step.secrets and name not in values):
            raise InvalidInput(
                f"the worker has no value for the secret {name}.",
                f"Start it with {name} in its environment, and with -p {name}.",
            )
        if SCRATCH_PLACEHOLDER in text and is_run_id(step.run):
            (context.scratch / step.run).mkdir(parents=True, exist_ok=True)
            text = text.replace(SCRATCH_PLACEHOLDER, quoted(str(context.scratch)))
        if isinstance(request, CommandCall):
            self._require_command_allowed(text)
        return text

    def _require_command_allowed(self, script: str) -> None:
        if not self._context.environment.rules.allows(
            PermissionRequest("Bash", inline_values(script), "Bash")
        ):
            raise InvalidInput(
                "this worker does not run that command.",
                "Start it with --allow Bash. A client's --allow grants nothing on a worker.",
            )

    async def _assign_model(self, limits: RunLimits) -> ModelAssignments:
        request = self._input.request
        if isinstance(request, CommandCall):
            return {}
        model = await self._choose_model(limits, request)
        if isinstance(request, AgentCall):
            return {model_key(request.agent, request.model): model}
        return {request.model or "": model}

    async def _model_for_child(self, limits: RunLimits, agent: AgentSpec) -> ModelChoice:
        request = AgentCall(key="", label=agent.name, agent=agent, prompt="", model=agent.model)
        return await self._choose_model(limits, request)

    async def _choose_model(
        self, limits: RunLimits, request: AgentCall | JudgeRequest
    ) -> ModelChoice:
        model = await self._context.model_for(self._project, request, self._input.forced_model)
        policy = Policy(limits.for_run)
        if policy.has_budget and model.delegates:
            raise InvalidInput("claude-code cannot keep to a share of a budget.", "Run it locally.")
        limits.check_budget(policy, [model.ref])
        return model

    def _store(self, event: Event) -> None:
        # The workflow asks the question, since it alone knows the whole budget.
        if not isinstance(event, events.Asked):
            self.report.events.append(event)

    def _track_text(self, event: Event) -> None:
        if isinstance(event, events.StepText):
            self.report.text = event.text


class _WorkerHumanInput(HumanInput):
    """Passes questions to the workflow. A client may approve only what `--ask` lists."""

    def __init__(
        self,
        context: WorkerContext,
        step: StepInput,
        bus: EventBus,
        secrets: Secrets,
        replay: ReplayState,
        report: StepReport,
    ) -> None:
        super().__init__(
            bus=bus,
            secrets=secrets,
            replay=replay,
            prompter=None,
            replies={},
            approves_all=False,
            rules=context.environment.rules,
            grant=lambda _: None,
        )
        self._askable = context.askable
        self._always = AllowRules(step.always)
        self._report = report

    async def ask(self, request: InputRequest) -> Reply:
        hide = self._secrets.hide
        if isinstance(request, AgentQuestion):
            if reply := self._replay.reply(request):
                return reply
            self._report.query = replace(request, question=hide(request.question))
            raise Paused
        assert isinstance(request, PermissionPrompt)
        may_ask = self._client_may_approve(request.permission)
        if may_ask and self._always.allows(request.permission):
            return Reply("approve", ONCE)
        hidden = PermissionRequest(*map(hide, msgspec.structs.astuple(request.permission)))
        shown = replace(request, leave=hidden, grantable=may_ask)
        reply = self._replay.reply(shown)
        if reply and (may_ask or reply.action != "approve"):
            return reply
        self._report.permission = shown
        raise Paused

    def _client_may_approve(self, request: PermissionRequest) -> bool:
        """An ask rule adds a question to what the worker grants, and never grants more."""
        ordinary = replace(request, ask_reason="")
        is_granted = bool(request.ask_reason) and (not request.rule or self.rules.allows(ordinary))
        return is_granted or self._askable.allows(ordinary)


def _is_portable(event: Event) -> bool:
    """False for a file change's intent, whose paths belong to another worker."""
    return not (isinstance(event, events.ToolIntended) and event.intent.evidence)
